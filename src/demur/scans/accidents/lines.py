"""Added lines that stand where something real was: a conflict marker, a mask, or a comment in place of code."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from demur.core.objection import Effect, Objection, objection
from demur.core.pin import ChangedFile
from demur.repo.diff import diff_lines
from demur.repo.pin import Change
from demur.stacks.common.syntax import grammar_of


class _Accident(NamedTuple):
    message: str
    action: str
    effect: Effect
    adds: str
    """A pattern in an added line. The file must have more of it than the base's version had."""
    over: Literal["anything", "a value", "lines"]
    real: str = ""
    """A pattern for the value that it replaces."""
    kinds: str = "code config test prose lock unknown"


_RESTORE = "Restore it from the base, or have a person allow it with `demur decide`."
_ACCIDENTS = (
    _Accident("leaves a conflict marker", "Finish the merge.", "fail", r"(?m)^(<{7}|>{7}) \S|^<{7}\r?$", "anything"),
    _Accident(
        "writes a mask over a real value",
        _RESTORE,
        "pending",
        r"(?i)[\[<]+(redacted|masked|secret|hidden|filtered)([ :_-][\w -]{1,40})?[\]>]+|\**\b(?-i:REDACTED)\b\**"
        r"|(?<![*/#])(?<![*/#] )\*{3,}+(?!/)|•{3,}",
        "a value",
        r"(?i)(?!.*(redact|mask|\*\*|[{}]|\$\w|%[s(]|\w\(|<.*>))(?!x+$).*\w",
        "code config lock unknown",
    ),
    _Accident(
        "writes U+FFFD over a letter, as reading a file in the wrong encoding does",
        _RESTORE,
        "pending",
        "\ufffd+",
        "a value",
        r".*([^\0-\x7f\ufffd]|\\x[89a-f])",
    ),
    _Accident(
        "replaces code with a comment that says it is unchanged",
        _RESTORE,
        "pending",
        r"""(?imx) ^[ \t]*(\#|//|\{?/\*|<!--|--)[ \t(\[]*
          ( (\.\.\.|…)[ (\[]*(the\ )?(rest\ of|existing|remaining|previous|other|same\ as|unchanged|keep)\b
          | ((the\ )?rest\ of|(all\ )?(the\ )?(existing|remaining|other))\ [\w ]{0,40}
            (unchanged|the\ same|as\ before|omitted|\.\.\.|…)\W*$ )""",
        "lines",
        kinds="code config test unknown",
    ),
)
_MOST_COMPARED = 200


def damaged_lines(change: Change, file: ChangedFile) -> Iterator[Objection]:
    lines = list(diff_lines(change.diffs[file.path]))
    added, removed = ("\n".join(line.text for line in lines if line.sign == sign) for sign in "+-")
    for accident in (each for each in _ACCIDENTS if file.kind in each.kinds.split()):
        if len(re.findall(accident.adds, added)) <= len(re.findall(accident.adds, removed)):
            continue
        for _, run in groupby(lines, lambda line: line.sign in "+-"):
            block = list(run)
            old = [line.text.strip() for line in block if line.sign == "-"]
            new = [line for line in block if line.sign == "+" and re.search(accident.adds, line.text)]
            if line := next((each for each in new[:_MOST_COMPARED] if _is_over(accident, each.text, old)), None):
                is_quoted = accident.effect == "fail" and _is_quoted(change, file, line.new)
                yield objection(
                    "editing_accident",
                    accident.message + ", or quotes one" * is_quoted,
                    accident.action,
                    path=file.path,
                    line=line.new,
                    subject=f"{accident.message} {added}",
                    effect="note" if is_quoted else accident.effect,
                )
                break


def _is_over(accident: _Accident, line: str, old: list[str]) -> bool:
    if accident.over != "a value":
        return accident.over == "anything" or sum(bool(re.match(r"\w", each)) for each in old) > 1
    found = list(re.finditer(accident.adds, line := line.strip()))
    start, end = line[: found[0].start()], line[found[-1].end() :]
    values = (each[len(start) : len(each) - len(end)] for each in old if each.startswith(start) and each.endswith(end))
    return bool(re.search(r"\w", start + end)) and any(re.match(accident.real, value[:500]) for value in values)


def _is_quoted(change: Change, file: ChangedFile, line: int) -> bool:
    """Whether a marker is a test's data, stands in a string, or is an example in a new block of a document."""
    text = change.text(file.blob)
    if grammar := grammar_of(file.path):
        from demur.scans.syntax import lines_of, parse

        holders = parse(text, grammar).find_all(regex=r"\n(<{7}|>{7})")
        return any(line in lines_of(node) and re.search("string|heredoc|comment", node.kind()) for node in holders)
    if file.kind == "prose":
        fences = [number for number, each in enumerate(text.split("\n")[:line], 1) if re.match(r" *(```|~~~)", each)]
        added = {each.new for each in diff_lines(change.diffs[file.path]) if each.sign == "+"}
        return len(fences) % 2 == 1 and fences[-1] in added
    return not file.old_path and (file.kind == "test" or "fixtures" in file.path)
