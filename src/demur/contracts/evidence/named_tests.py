"""Find the tests that a contract or a reviewer names, in demur's own run."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cache, cached_property

from demur.core.contract import Shown
from demur.core.policy import Check
from demur.core.rules.paths import words_of
from demur.core.runs import Evidence, TestCase
from demur.experiments.checks import is_suite
from demur.experiments.checks.suite import ended, is_sound
from demur.stacks.common.locator import function_of, id_of


class NamedTests:
    def __init__(self, checks: Sequence[Check], evidence: Evidence, is_written: Callable[[TestCase], bool]) -> None:
        """`checks` are all that the project has. `is_written` tells whether the change adds or edits a test."""
        self._checks, self._runs, self._is_written = checks, evidence.head, is_written
        self._cases = [case for run in evidence.head if ended(run) for case in run.tests or ()]

    def named(self, name: str, tag: str = "") -> Shown:
        """The name is a test's id or the end of it, its bare name, its file or group, or a glob.

        A glob that holds the criterion's id, `tag`, matches only the change's own tests, as a tag does.
        """
        if cases := self._called(name):
            return _shown(name, cases)
        pattern = name.replace("[", "[[]")  # brackets hold a test's parameters
        cases = [case for case, names in self._names if any(fnmatchcase(each, pattern) for each in names)]
        if cases and _has_tag(_words(name), tag):
            cases = list(filter(self._is_written, cases))
            if not cases:
                return Shown("test", name, False, detail="matches only tests that the change neither adds nor edits")
        if cases:
            return _shown(name, cases)
        if self._saw_every_test:
            return Shown("test", name, False, detail="is not among the tests")
        return Shown("test", name, None, detail="was not seen to run")

    def proposed(self, name: str) -> Shown:
        """A reviewer has to name a test exactly, and its mistake is not the change's failure."""
        cases = self._called(name.strip())
        return _shown(name, cases) if cases else Shown("test", name, None, detail="was proposed, but not seen to run")

    def is_left_over(self, name: str, id: str) -> bool:
        """Whether the name stands only for tests that got this tag for an earlier contract."""
        cases = self._called(name.strip())
        return bool(cases) and set(cases) <= set(self._with_tag(id)) and not any(map(self._is_written, cases))

    def tagged(self, id: str) -> list[Shown]:
        """The change's own tests with the id in their name or group, since ids repeat from one contract to the next."""
        cases = list(filter(self._is_written, self._with_tag(id)))
        return [_shown(cases[0].id if len(cases) == 1 else f"tagged {id}", cases)] if cases else []

    def _with_tag(self, id: str) -> list[TestCase]:
        """Such as `test_ac_1_expired`, `testAC1` or "AC-1: expired"."""
        return [case for case, words in self._titles if _has_tag(words, id)]

    def _called(self, name: str) -> list[TestCase]:
        name = name.removeprefix("./").replace(" > ", "::")
        return [case for case, names in self._names if name in names]

    @cached_property
    def _names(self) -> list[tuple[TestCase, set[str]]]:
        return [(case, _names_of(case)) for case in self._cases]

    @cached_property
    def _titles(self) -> list[tuple[TestCase, str]]:
        return [(case, _words(case.id.removeprefix(case.path or ""))) for case in self._cases]

    @cached_property
    def _saw_every_test(self) -> bool:
        reported = {run.check for run in self._runs if run.tests and is_sound(run)}
        return bool(reported) and all(check.name in reported for check in self._checks if is_suite(check))


def _names_of(case: TestCase) -> set[str]:
    """Every run of whole parts of its id: `a/b.py::C::t` is also `b.py`, `C::t` and `t`."""
    names = {case.name}
    for id in {case.id, function_of(case), id_of(case.path, case.name), re.sub(r" #\d+$", "", case.id)}:
        id = id.replace(" > ", "::")
        ends = [separator.start() for separator in re.finditer("::", id)]
        starts = [0, *(separator.end() for separator in re.finditer("/", id.partition("::")[0]))]
        names |= {id[start:end] for start in (*starts, *(end + 2 for end in ends)) for end in (*ends, len(id))}
    return names - {""}


def _has_tag(words: str, id: str) -> bool:
    return bool(tag := _tag(id)) and tag in words


@cache
def _tag(id: str) -> str:
    """The id as words. Empty for a bare number, which would be found in too many names."""
    return _words(id) if re.search(r"[^\W\d]\D*\d", id) else ""


def _words(text: str) -> str:
    """Between spaces, so that AC-1 is found in neither AC-10 nor AC-1.2."""
    words = " ".join(words_of(re.sub(r"(?<=\d)\.(?=\d)", " dot ", text)))
    return f" {words} ".replace(" dot ", ".")


def _shown(name: str, cases: list[TestCase]) -> Shown:
    if failed := [case for case in cases if case.status not in ("passed", "skipped")]:
        return Shown("test", name, False, detail="failed" if failed[0].id == name else f"failed: {failed[0].id}")
    if passed := sum(case.status == "passed" for case in cases):
        return Shown("test", name, True, detail="passed" if len(cases) == 1 else f"passed: {passed} of {len(cases)}")
    return Shown("test", name, None, detail="was skipped")
