"""What a failure's message says, apart from the frames, quoted source and progress that runners put around it."""

import posixpath
import re
from collections.abc import Iterator

from demur.stacks import sign

# These differ from run to run, or move with any edit.
INCIDENTAL = r"""(?x) (?<![\w.])/[\w.+@/-]+(?::\d+)* | (?<=[a-z])(?::\d+)+ | \bline\ \d+ | \b0x[0-9a-fA-F]+
    | (?<!\d\.)\b[0-9a-f]{8}[0-9a-f-]{8,}\b  # an id, and not a number's decimals
    | \d{4}-\d\d-\d\d[T\ ][\d:.]+ | \([\d.]+\ ?m?s(?:\ total)?\) | (?<='\ )\(\d+\)"""
_FRAMES = (
    r"^\s*(?:at .*(?::\d+\)?|\))(?: \{)?|\.\.\. \d+ (?:more|lines matching).*)$",  # the most common form of a frame
    r"^\s*>? *\d* ?\|.*|^[\s^~]+$",  # source in a frame
    r"^ok \d+.*",  # a program's other tests
)
_EXCEPTION = r"^\s*[\w.:$]*\w(?:Error|Exception)\b(?!\.)"
_EXPECTED_AND_GOT = r"(?m)^Expected(?::\n +(.*)(?:\n .*)*| nothing)\nGot(?::\n +(.*)| nothing)"
_CONTINUES = r"message:$|validation errors? for \w+$"
_ASSERTION = r"(?i:assert|\bexpect)"
# One test's verdict, as a hand-written runner prints it, or a count of such verdicts that is not zero.
FAILURE_COUNT = r"""(?ix: \bfail(?:ed|ures?)\ *[:=]\ *([1-9]\d{0,8})\s*(?:$|[,;])
    | (?<!test\ )(?<!case\ )(?<![\w\#])([1-9]\d{0,8})\ (?:tests?\ )?(?:failed|failures?)\b )"""
_FAILURE = (
    rf"\bFAIL(?:ED|URE)?\b(?! to\b)|^\W*F:|^\s*not ok\b|(?i:\b(?:test|case) #?\d+ failed\b)|{FAILURE_COUNT}"
    r"|^AssertionError\b|\b[Aa]ssertion (?:.* )?failed"
)
_NO_FAILURE = r"(?i)\b0 (tests? )?fail\w*|\bfail\w* *[:=] *0\b"


def said(message: str) -> list[str]:
    """The lines that state what went wrong."""
    lines = _marked(message) or sign("frames", *_FRAMES).sub("", message).splitlines()
    return [" ".join(line.split()) for line in lines if line.strip()]


def first_line(message: str) -> str:
    """The message in one line: its first, unless that is only a heading."""
    if example := re.search(_EXPECTED_AND_GOT, message):
        return f"expected {example[1] or 'nothing'}, got {example[2] or 'nothing'}"
    lines = [line.strip() for line in message.splitlines() if line.strip()]
    if lines and sign("heading").match(lines[0]):
        lines = _marked(message)[-1:] or lines[1:] or lines
    return " ".join(lines[: 3 if lines and re.search(_CONTINUES, lines[0]) else 1])


def reasons(message: str) -> list[str]:
    """What a skip's message may quote from the source, without what runners put around it."""
    around = sign("around_reason", r"^\S+:\d+: ")
    return [reason for line in message.splitlines()[:3] if len(reason := around.sub("", line.strip())) > 3]


def lines_in(message: str, path: str) -> list[int]:
    """The lines of a file that a message points at."""
    name = re.escape(posixpath.basename(path))
    return [int(line) for line in re.findall(rf'(?<![\w.-]){name}(?::|", line |\()(\d{{1,9}})', message)]


def precedes_assertions(message: str) -> bool:
    """Whether it tells of an exception, and of no assertion that was reached."""
    statement = "\n".join(said(message))
    # The name of a frame, such as a runner's own `assertion/rewrite`, is no assertion.
    shown = re.findall(r"(?m)^[> ] {3,}(?!at |File )\S.*", message)
    is_raised = sign("exception", _EXCEPTION).search(statement) or sign("exception_by_frames").search(message)
    return bool(is_raised) and not sign("assertion", _ASSERTION).search("\n".join([statement, *shown]))


def failure_lines(output: str) -> Iterator[str]:
    """The lines in which a runner without a report tells of a failure."""
    # The plain words come first, since a log can be long and the patterns are slow.
    lines = output.splitlines()
    likely = (line for line in lines if "fail" in line.lower() or "not ok" in line or "F:" in line or "Assert" in line)
    return (line.strip() for line in likely if re.search(_FAILURE, re.sub(_NO_FAILURE, "", line[:500])))


def _marked(message: str) -> list[str]:
    return [found[found.lastindex or 0].strip() for found in sign("statement").finditer(message)]
