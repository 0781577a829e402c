"""Results from whatever a test target prints or writes."""

import re

from msgspec.structs import replace

from demur.core.runs import TestCase
from demur.stacks.c.reports import ctest, googletest, plain_tap
from demur.stacks.common import junit
from demur.stacks.common.locator import Locator, id_of
from demur.stacks.common.runner import Status

JUNIT_FILES = ("**/*junit*.xml", "**/TEST-*.xml", "**/test[-_]re[sp]*.xml", "**/test[-_]re[sp]*/*.xml", "report.xml")
_AUTOMAKE_STATUS: dict[str, Status] = {"PASS": "passed", "XFAIL": "passed", "SKIP": "skipped", "ERROR": "error"}
_AUTOMAKE_TARGETS = r"test-suite\.log|check(-TESTS|-am|-recursive)?"


def read(text: str, locator: Locator) -> list[TestCase]:
    if re.match(r"\s*(<\?xml[^>]*>\s*)?<testsuite", text):
        return junit.read(text, locator)
    return next(filter(None, (each(text, locator) for each in (_automake, ctest, _prove, googletest, plain_tap))), [])


def _automake(text: str, locator: Locator) -> list[TestCase]:
    if not re.search(r"(?m)^Testsuite summary|^(All \d+|\d+ of \d+|1) tests? (passed|failed)", text):
        return []
    # With VERBOSE=1, the log of each test that did not pass follows, under an underlined heading.
    log = r"(?ms)^(?:FAIL|XFAIL|XPASS|SKIP|ERROR): ([^\n]+)\n=+\n\n(.*?)(?=^[A-Z]+: [^\n]+\n=+\n\n|^={70}|\Z)"
    logs = dict(re.findall(log, text))
    cases = []
    for result, title in re.findall(r"(?m)^(X?PASS|X?FAIL|SKIP|ERROR): (\S.*)$", re.sub(log, "", text)):
        script, _, point = title.partition(" ")
        name = re.sub(r"^\d+ (- )?| # (SKIP|TODO).*", "", point)
        message = logs.get(script) or logs.get(script.rpartition(".")[0], "")
        status = _AUTOMAKE_STATUS.get(result, "failed")
        cases.append(TestCase(id_of(script, name), name or script, status, locator.file(script), message))
    for line, target in re.findall(r"(?m)^(g?make\S*: \*\*\* \[(?:\S+ )?(\S+)\].*)", text):
        if not re.fullmatch(_AUTOMAKE_TARGETS, target):  # such as a test program that does not compile
            cases.append(TestCase(target, target, "unloadable", None, line))
    return cases


def _prove(text: str, locator: Locator) -> list[TestCase]:
    """Perl's harness names each file, repeats its TAP if it is verbose, and ends with its own verdict on it."""
    if not (end := re.search(r"(?m)^(Test Summary Report|All tests successful\.|Files=\d+, Tests=)", text)):
        return []
    # Diagnostics go to standard error, so they do not follow their test's line.
    notes = dict(re.findall(r"# +Failed test '(.*)'\n((?:#(?! +Failed test).*\n)*)", text))
    notes = {title: " ".join(note.replace("\n#", " ").removeprefix("#").split()) for title, note in notes.items()}
    parts = re.split(r"(?m)^(?:\[[\d:]+\] )?(\S+\.t) \.{2,} ?", text[: end.start()])
    cases = []
    for name, said in zip(parts[1::2], parts[2::2], strict=True):
        path = locator.file(name)
        verdict = list(re.finditer(r"(?m)^(?:ok(?: +\d+ ms.*)?|skipped: (.*))$", said))[-1:]
        points = plain_tap(said[: verdict[0].start()] if verdict else said, locator)
        cases += [
            replace(case, id=id_of(path or name, case.id), path=path, message=case.message or notes.get(case.name, ""))
            for case in points
        ]
        if verdict and not points:
            reason = verdict[0][1] or ""
            cases.append(TestCase(path or name, name, "skipped" if reason else "passed", path, reason))
        elif not verdict and all(case.status in ("passed", "skipped") for case in points):
            cases.append(TestCase(path or name, name, "unloadable", path, said))
    return cases
