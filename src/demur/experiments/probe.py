"""Break the changed lines on purpose, and report each break that no test notices."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from posixpath import basename, splitext
from typing import Literal

from demur.core.objection import Objection, objection
from demur.core.pin import Edit, Tree
from demur.core.policy import Check
from demur.core.rules.paths import words_of
from demur.core.runs import Evidence, SuiteRun, TestCase
from demur.experiments.checks import covered, is_suite
from demur.experiments.checks.suite import ended, is_sound, passes, run_check
from demur.experiments.mutants import Mutant, can_mutate, mutants_of
from demur.experiments.new_tests import NewTest, changed_source, results_of
from demur.repo.diff import added_lines
from demur.repo.pin import Change
from demur.sandbox.bench import Bench

Fate = Literal["killed", "survived", "not reached"]


@dataclass
class Probe:
    bench: Bench
    evidence: Evidence
    new: Collection[NewTest]
    seconds: float
    fates: dict[Mutant, Fate] = field(default_factory=dict)
    _deadline: float = 0

    def run(self) -> Iterator[Objection]:
        self._deadline = time.monotonic() + self.seconds
        self.fates = dict.fromkeys(_mutants(self.bench.change), "not reached")
        seen: Counter[tuple[str, str]] = Counter()
        for mutant in self.fates:
            if time.monotonic() >= self._deadline:
                return
            self.fates[mutant] = self._try(mutant)
            if self.fates[mutant] == "survived":
                seen[mutant.lines] += 1
                yield _survivor(mutant, seen[mutant.lines])

    @property
    def disclosure(self) -> str:
        fates, total = Counter(self.fates.values()), len(self.fates)
        if not total:
            return "probe: no changed line to mutate"
        rest = "".join(f", {fates[fate]} {fate}" for fate in ("survived", "not reached") if fates[fate])
        return f"probe: {fates['killed']} of {total} mutant{'s' * (total > 1)} killed{rest}"

    def _try(self, mutant: Mutant) -> Fate:
        suites = [
            (check, head)
            for check, head in zip(self.evidence.checks, self.evidence.head, strict=True)
            if is_suite(check) and covered(check, [mutant.path]) and _can_kill(head)
        ]
        fates = (self._against(mutant, check, head) for check, head in suites)
        return next((fate for fate in fates if fate != "survived"), "survived") if suites else "not reached"

    def _against(self, mutant: Mutant, check: Check, head: SuiteRun) -> Fate:
        pristine = self.bench.change.head
        tree = pristine.edited(Edit(mutant.path, mutant.text.encode(_encoding(self.bench.change, mutant.path))))
        label = f"probing {mutant.path}:{mutant.line}"
        if relevant := self._relevant(mutant.path, head):
            # A test that leans on earlier ones fails when it is run alone, which must not pass for a kill.
            control, _ = self._run(check, head, pristine, relevant, f"the tests of {mutant.path}, unmutated")
            if passes(control) and passes(control) < passes(head):
                fate = _fate(control, *self._run(check, head, tree, relevant, label))
                if fate != "survived":
                    return fate
        return _fate(head, *self._run(check, head, tree, (), f"{label} with every test"))

    def _run(
        self, check: Check, head: SuiteRun, tree: Tree, only: Collection[TestCase], label: str
    ) -> tuple[SuiteRun, bool]:
        """The run, and whether it hung, as against running out of the time box."""
        patience = min(3 * head.run.seconds + 3, self.bench.policy.tests.timeout)
        seconds = max(min(patience, self._deadline - time.monotonic()), 0.01)
        suite = run_check(self.bench, check, tree, only=only, timeout=seconds, label=label)
        return suite, suite.run.timed_out and seconds == patience

    def _relevant(self, path: str, head: SuiteRun) -> list[TestCase]:
        """The new tests and those named after a changed function; else those named after the file."""
        passing = [test for test in head.tests or () if test.status == "passed"]
        functions = {mutant.function for mutant in self.fates if mutant.path == path}
        found = results_of(self.new, head) + _named_after(functions, passing)
        found = list(dict.fromkeys(found or _named_after([splitext(basename(path))[0]], passing)))
        return found if len(found) < len(passing) else []


def _can_kill(head: SuiteRun) -> bool:
    return ended(head) and (head.run.exit_code == 0 if head.tests is None else bool(passes(head)))


def _fate(control: SuiteRun, mutated: SuiteRun, hung: bool) -> Fate:
    if not ended(mutated):
        return "killed" if hung else "not reached"
    noticed = passes(control) - passes(mutated) or (is_sound(control) and not is_sound(mutated))
    return "killed" if noticed else "survived"


def _named_after(names: Iterable[str], tests: list[TestCase]) -> list[TestCase]:
    phrases = [f" {' '.join(words)} " for words in map(words_of, names) if words]
    titles = (f" {' '.join(words_of(test.id))} " for test in tests)
    return [test for test, title in zip(tests, titles, strict=True) if any(phrase in title for phrase in phrases)]


def _mutants(change: Change) -> list[Mutant]:
    """Every line gets its first mutant before any gets a second, and the files take turns."""
    rounds: dict[int, dict[str, list[Mutant]]] = defaultdict(lambda: defaultdict(list))
    for file in changed_source(change):
        if file.blob and not file.not_reviewed and can_mutate(file.path):
            source = (change.repository.blob(file.blob) or b"").decode(_encoding(change, file.path))
            earlier: Counter[int] = Counter()
            for mutant in mutants_of(file.path, source, added_lines(change.diffs.get(file.path, ""))):
                rounds[earlier[mutant.line]][file.path].append(mutant)
                earlier[mutant.line] += 1
    turns = (turn for _, files in sorted(rounds.items()) for turn in zip_longest(*files.values()))
    return [mutant for turn in turns for mutant in turn if mutant]


def _encoding(change: Change, path: str) -> str:
    """One that gives the file's bytes back unchanged."""
    content = change.repository.read(change.head, path) or b""
    return "utf-8" if content.decode(errors="replace").encode() == content else "latin-1"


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
