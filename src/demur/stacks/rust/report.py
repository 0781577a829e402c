"""The output of `cargo test`, which has no stable machine-readable form, and nextest's JUnit."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from demur.core.runs import TestCase
from demur.stacks.common import junit
from demur.stacks.common.locator import Locator, id_of
from demur.stacks.common.runner import Status

_STATUS: dict[str, Status] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
# The second form is that of --verbose, where the compiler's own command lines start the same way.
_TARGET = (
    r"(?m)^ +(?:Running (?!`)(?:unittests )?(?>(.+?) \().*/([^/\n]+)-\w+\)"
    r"|Running `(?:\w+=(?:'[^'\n]*'|[^\s'])*+ )*+'?(?!\S*rust(?:c|doc) )(?>.*?/deps/)([\w-]+)-\w+'?(?: .*)?`"
    r"|Doc-tests (\S+))$"
)
# What a test prints past the capture can stand before its name, and between that and its result.
_RESULT = (
    r"(?m)(?:^test (.+?)|test ([\w:]+))(?: - (?:should panic|compile fail|compile))? \.\.\. (ok$|FAILED$|ignored\b)?"
)
_MESSAGE = r"(?ms)^---- ([^\n]+) stdout ----\n(.*?)(?=^---- |^failures:|\Z)"
_DOCTEST = r"(?>(.+?) - )(.*?) ?\(line (\d{1,9})\)"


def read(text: str, locator: Locator) -> list[TestCase]:
    build, *targets = re.split(_TARGET, text)
    if "error: could not compile" in build:
        manifest = locator.under_cwd("Cargo.toml")
        complaint = re.split(r"(?m)^(?=error)", build, maxsplit=1)[-1]
        return [TestCase(manifest, manifest, "unloadable", manifest, complaint.strip())]
    return [
        case
        for entry, binary, verbose, library, output in zip(*[iter(targets)] * 5, strict=True)
        for case in _target(entry or "", binary or verbose or "", library, output, locator)
    ]


def read_nextest(text: str, locator: Locator) -> list[TestCase]:
    """Read nextest's JUnit, in which an id is a crate, a target and the test's path in that."""
    sources, cases = locator.with_extension("rs"), []
    for case in junit.read(text, locator):
        path = _home(case.id, "", "", sources, locator)
        message = re.sub(r"\A(.+)\n(?=\1)", "", _steady(case.message))  # it repeats the first line
        cases.append(replace(case, name=case.id.rpartition("::")[2], path=path, message=message))
    return cases


def _target(entry: str, binary: str, library: str | None, output: str, locator: Locator) -> Iterator[TestCase]:
    sources, messages = locator.with_extension("rs"), dict(re.findall(_MESSAGE, output))
    words, has_ended = _results(output)
    for title in sorted(words, key=_in_order):
        if doctest := re.fullmatch(_DOCTEST, title):  # its line number moves with every edit, so the id omits it
            path, name = locator.file(doctest[1]), doctest[2] or "doctest"
            identity = id_of(library, doctest[1], name)
        else:
            path, name = _home(title, entry, binary, sources, locator), title.rpartition("::")[2]
            identity = id_of(binary, entry, title)
        yield TestCase(identity, name, _STATUS[words[title]], path, _steady(messages.get(title, "")))
    whole = id_of(library, binary, entry)
    if not has_ended:  # a test that calls `process::exit(0)` leaves the others unrun, and Cargo content
        why = f"it ended before its last test\n{_steady(output[-2000:])}"
        yield TestCase(whole, whole, "error", locator.file(entry), why)
    elif "FAILED" not in words.values() and re.search(r"(?m)^error: (doc)?test failed, to rerun", output):
        # It has a harness of its own.
        own = re.split(r"(?m)^error: (?:doc)?test failed, to rerun", output)[0]
        yield TestCase(whole, whole, "failed", locator.file(entry), _steady(own))


def _results(output: str) -> tuple[dict[str, str], bool]:
    """The word that each test ended with, and whether every harness that started came to its summary."""
    words: dict[str, str] = {}
    started: list[str] = []
    listed: list[str] | None = None  # the names under the last "failures:", while nothing else has followed
    is_running = in_failures = False
    for line in output.split("\n"):
        if line == "failures:":
            in_failures, listed = True, []
        elif re.search(r"test result: (ok|FAILED)\. \d+ passed", line) and (listed or not in_failures):
            words |= {title: "ok" for title in started if title not in words}
            words |= dict.fromkeys(listed or (), "FAILED")
            is_running, in_failures, started, listed = False, False, [], None
        elif in_failures:  # what a failing test printed is here, and is no result however it looks
            if line.startswith("    ") and listed is not None:
                listed.append(line[4:])
            elif line:
                listed = None
        elif re.fullmatch(r"running \d+ tests?", line):
            is_running = True
        elif result := re.search(_RESULT, line[:2000]):
            title = result[1] or result[2]
            if result[3] and words.get(title) != "FAILED":
                words[title] = result[3]
            elif re.fullmatch(r"[\w:#]+", title) or re.fullmatch(_DOCTEST, title):
                started.append(title)
    return words, not is_running


def _steady(message: str) -> str:
    """The message without the thread's number, which differs on each run, and without a doctest's heading."""
    message = re.sub(r"\ATest executable failed .*\s+stderr:(?=\s+thread )", "", message)
    return re.sub(r"(?<=') \(\d+\)(?= panicked| has overflowed)", "", message).strip()


def _in_order(title: str) -> tuple[str, int]:
    doctest = re.fullmatch(_DOCTEST, title)
    return (doctest[1], int(doctest[3])) if doctest else (title, 0)


def _home(title: str, entry: str, binary: str, sources: list[str], locator: Locator) -> str | None:
    """A test's file: of those that declare its function, the one whose path has most of its crate and modules."""
    *modules, name = title.replace("-", "_").split("::")
    words = {binary, *modules, entry.partition("/")[0]}

    def likeness(path: str) -> tuple[int, bool]:
        return len(words & set(path.removesuffix(".rs").replace("-", "_").split("/"))), path.endswith(entry)

    declaring = [path for path in sources if name in locator.declares(path, r"\bfn (?P<name>\w+)")]
    # A macro may have declared it.
    of_module = (path for path in sources if path.removesuffix(".rs").removesuffix("/mod").split("/")[-1] in modules)
    return max(declaring or of_module, key=likeness, default=locator.file(entry))
