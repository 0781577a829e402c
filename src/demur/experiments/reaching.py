"""Find the tests that reach what was edited since a suite last ran whole. The others would end as they did then."""

import dataclasses
from collections.abc import Iterator
from pathlib import PurePosixPath

from demur.core.pin import ChangedFile
from demur.core.runs import ANY_TEST, SuiteRun, TestCase, whole_file
from demur.experiments.checks import unread_prose
from demur.experiments.checks.suite import failures
from demur.experiments.compare import Tests
from demur.experiments.earlier import Latest, recall
from demur.experiments.results.blind import Reach
from demur.repo.pin import Change, change_between
from demur.stacks import is_test_module, stack_of
from demur.stacks.common.locator import Locator
from demur.stacks.python.calls import edited_functions


@dataclasses.dataclass
class Reaching:
    tree: str
    """On which the suite ran whole."""
    whole: SuiteRun
    tests: list[TestCase] = dataclasses.field(default_factory=list)
    doubt: str = ""
    """Why other tests may be affected too."""


def reaching(change: Change, tests: Tests, latest: Latest) -> Reaching | None:
    """None if no whole run is known."""
    found = None
    for tree in dict.fromkeys(filter(None, (latest.tree, latest.with_calls))):
        if (whole := recall(tests, tree)) and change.repository.peeled(tree, "tree"):
            since = change_between(change.repository, change.pin, tree, change.pin.tree)
            found = Reaching(tree, whole)
            for each in _reached(since, whole, tests.check.cwd):
                if isinstance(each, str):
                    found.doubt = found.doubt or each
                else:
                    found.tests.append(each)
            found.tests = list(dict.fromkeys(found.tests))
            found.doubt = found.doubt or _why_all_run(change, tests, found.tests)
            if not found.doubt or not since.files:
                break
    return found


def _reached(since: Change, whole: SuiteRun, cwd: str) -> Iterator[TestCase | str]:
    """The tests, and a reason for each file whose reach cannot be told."""
    tested, others = {test.path for test in whole.tests or ()}, []
    spared = unread_prose(since, (file.path for file in since.files)) - tested
    if not since.files:
        yield "it had already done so on this tree"
    for file in (file for file in since.files if file.path not in spared):
        stack = stack_of(file.path)
        if file.kind not in ("code", "test") or not stack:
            yield f"any test may read {file.path}"
        elif file.kind == "test":
            is_module = file.blob and is_test_module(file.path)
            users = since.repository.mentioning(since.pin.tree, PurePosixPath(file.path).stem) if is_module else []
            is_alone = is_module and all(path == file.path or stack_of(path) is not stack for path in users)
            yield whole_file(file.path) if is_alone else f"other tests may use {file.path}"
        elif file.path.endswith(".py"):
            yield from _callers(since, file, whole)
        else:
            others.append(file)
    if others:
        yield from _importers(dataclasses.replace(since, files=tuple(others)), whole, cwd)
    yield from failures(whole).values()


def _callers(since: Change, file: ChangedFile, whole: SuiteRun) -> Iterator[TestCase | str]:
    if not whole.calls:
        yield "demur has not seen which tests call each function"
        return
    old, new = ((blob and since.repository.blob(blob)) or b"" for blob in (file.old_blob, file.blob))
    edited, is_all = edited_functions(old, new)
    callers = whole.calls.get(file.path, {})
    names = [name for line in edited for name in callers.get(line, ())]
    if not is_all or file.change != "modified" or file.mode != file.old_mode:
        yield f"{file.path} has an edit outside the body of a function"
    if not callers or 0 in callers:
        yield f"demur did not see which tests run {file.path}"
    if ANY_TEST in names:
        yield f"any test may depend on what is edited in {file.path}"
    # If no test calls the function, one must still load its file.
    names = names or [name for each in callers.values() for name in each if name != ANY_TEST][:1]
    names += whole.calls.get("", {}).get(0, ())
    yield from (TestCase(f"::{name}", name, "passed") for name in names if name != ANY_TEST)


def _importers(since: Change, whole: SuiteRun, cwd: str) -> Iterator[TestCase | str]:
    reach = Reach(since, cwd)
    paths = set(filter(reach.meets_change, {test.path for test in whole.tests or ()}))
    found = [test for test in whole.tests or () if test.path in paths]
    if not found or len(found) == len(whole.tests or ()):
        yield f"imports rule out no test of {since.files[0].path}"
    yield from found


def _why_all_run(change: Change, tests: Tests, chosen: list[TestCase]) -> str:
    if not chosen:
        return "no test is known to reach the edit"
    return "" if narrows(change, tests.only(chosen)) else "its runner cannot be told to run just these tests"


def narrows(change: Change, tests: Tests) -> bool:
    locator = Locator(change.repository, change.head, tests.check.cwd)
    some, every = tests.plan(locator), tests.only(()).plan(locator)
    return (some.command, some.env) != (every.command, every.env)
