"""Break the changed lines on purpose, and report each break that no test notices."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import zip_longest
from posixpath import basename, splitext
from typing import Literal

from demur.core.objection import Objection, objection
from demur.core.pin import Edit
from demur.core.rules.paths import words_of
from demur.core.runs import SuiteRun, TestCase
from demur.experiments.checks.suite import ended, passes
from demur.experiments.compare import Difference, Suite, Tests, compare, passing
from demur.experiments.mutants import Mutant, can_mutate, mutants_of
from demur.experiments.new_tests import changed_source, results_of
from demur.repo.diff import added_lines
from demur.repo.pin import Change
from demur.scans.tests.units import Unit

_Result = Literal["killed", "survived", "not reached"]


def probe(
    change: Change, suites: Sequence[Suite], new: Collection[Unit], seconds: float
) -> tuple[list[Objection], str]:
    """An objection for each mutant that survives, and a line that counts them all."""
    deadline, mutants = time.monotonic() + seconds, _mutants(change)
    if not mutants:
        return [], "probe: no changed line to mutate"

    def result_of(mutant: Mutant) -> _Result:
        able = [suite for suite in suites if suite.covers(mutant.path) and _can_kill(suite.head)]
        if not able or time.monotonic() >= deadline:
            return "not reached"
        functions = {each.function for each in mutants if each.path == mutant.path}
        for suite in able:
            likely = _likely_killers(mutant.path, functions, new, suite.head)
            for result in _tries(change, mutant, suite, likely, deadline):
                if result != "survived":
                    return result
        return "survived"

    found = {mutant: result_of(mutant) for mutant in mutants}
    counts, seen, survivors = Counter(found.values()), Counter[tuple[str, str]](), []
    for mutant in (each for each in mutants if found[each] == "survived"):
        seen[mutant.lines] += 1
        survivors.append(_survivor(mutant, seen[mutant.lines]))
    rest = "".join(f", {counts[result]} {result}" for result in ("survived", "not reached") if counts[result])
    return survivors, f"probe: {counts['killed']} of {len(found)} mutant{'s' * (len(found) > 1)} killed{rest}"


def _tries(change: Change, mutant: Mutant, suite: Suite, likely: list[TestCase], deadline: float) -> Iterator[_Result]:
    """First against the tests that are likely to notice it, then against the whole suite."""
    tree = change.head.edited(Edit(mutant.path, mutant.text.encode()))
    patience = min(3 * suite.head.run.seconds + 3, suite.tests.runner.policy.tests.timeout)
    label = f"probing {mutant.path}:{mutant.line}"

    def in_time(only: list[TestCase]) -> Tests:
        return suite.tests.only(only).within(max(min(patience, deadline - time.monotonic()), 0.01))

    def result(difference: Difference) -> _Result:
        if not ended(after := difference.after):  # a mutant that hangs is noticed, unless time ran out first
            return "killed" if after.run.timed_out and difference.tests.timeout == patience else "not reached"
        return "killed" if difference.is_worse else "survived"

    if likely:
        # A test that depends on earlier ones fails when it is run alone, which must not pass for a kill.
        control = in_time(likely).on(change.head, f"the tests of {mutant.path}, unmutated")
        if _can_kill(control) and passes(control) < passes(suite.head):
            yield result(compare(control, tree, in_time(likely), label))
    yield result(compare(suite.head, tree, in_time([]), f"{label} with every test"))


def _likely_killers(path: str, functions: set[str], new: Collection[Unit], head: SuiteRun) -> list[TestCase]:
    """The new tests and those named after a changed function; else those named after the file."""
    passed = passing(head) if head.tests else []
    found = results_of(new, head) + _named_after(functions, passed)
    found = list(dict.fromkeys(found or _named_after([splitext(basename(path))[0]], passed)))
    return found if len(found) < len(passed) else []


def _can_kill(control: SuiteRun) -> bool:
    return ended(control) and bool(passing(control))


def _named_after(names: Iterable[str], tests: list[TestCase]) -> list[TestCase]:
    phrases = [f" {' '.join(words)} " for words in map(words_of, names) if words]
    titles = (f" {' '.join(words_of(test.id))} " for test in tests)
    return [test for test, title in zip(tests, titles, strict=True) if any(phrase in title for phrase in phrases)]


def _mutants(change: Change) -> list[Mutant]:
    """Every line gets its first mutant before any gets a second, and the files take turns."""
    rounds: dict[int, dict[str, list[Mutant]]] = defaultdict(lambda: defaultdict(list))
    for file in changed_source(change):
        if file.blob and not file.not_reviewed and can_mutate(file.path):
            content = change.repository.blob(file.blob) or b""
            if (source := content.decode(errors="replace")).encode() != content:
                continue  # it is not UTF-8, so a mutant would differ in more than its one place
            earlier: Counter[int] = Counter()
            for mutant in mutants_of(file.path, source, added_lines(change.diffs.get(file.path, ""))):
                rounds[earlier[mutant.line]][file.path].append(mutant)
                earlier[mutant.line] += 1
    turns = (turn for _, files in sorted(rounds.items()) for turn in zip_longest(*files.values()))
    return [mutant for turn in turns for mutant in turn if mutant]


def _survivor(mutant: Mutant, occurrence: int) -> Objection:
    old, new = mutant.lines
    before, after = (" ".join(text.split()) for text in (old, new))
    diff = [f"{sign} {line}" for sign, text in (("-", old), ("+", new)) for line in text.splitlines()]
    return objection(
        "mutant_survived",
        f"the tests still pass with `{after}` in place of `{before}`",
        "Add a test that fails with this edit, unless the edit changes no behaviour.",
        path=mutant.path,
        line=mutant.line,
        subject=f"{before} {after} {occurrence}",
        detail="\n".join(diff),
    )
