"""Gather what demur knows of a change for its reviewers. What is large becomes a file of their snapshot."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from demur.core.errors import UsageError
from demur.core.finding import Finding
from demur.core.outcome import Facts, Outcome
from demur.core.pin import Edit
from demur.core.runs import Evidence
from demur.experiments.checks.causes import headline
from demur.panel.packages import Installed, installed_packages, lock_summary
from demur.panel.parts import whole_diff
from demur.panel.snapshot import BASE, attachment, old_versions
from demur.repo.diff import changed_files
from demur.repo.pin import Change
from demur.sandbox.runner import Runner

_IN_THEIR_OWN_SECTIONS = ("behaviour_changed", "not_covered")


@dataclass(frozen=True)
class Context:
    """Nothing is gathered until a prompt needs it."""

    change: Change
    runner: Runner
    facts: Facts
    evidence: Evidence

    @property
    def checks(self) -> str:
        ran = (
            f"`{check.command}`: "
            + (f"exit {check.exit_code}" if check.by_exit_code else f"{check.passed} passed, {check.failed} failed")
            for check in self.facts.checks
        )
        noticed = (each for each in self.facts.objections if each.code not in _IN_THEIR_OWN_SECTIONS)
        lines = [*ran, *self.facts.disclosures, *(f"{each.code} {each.path or ''}: {each.message}" for each in noticed)]
        return "\n".join(lines)

    @property
    def blind_tests(self) -> str:
        """Every test that did not pass. A new failure would have halted the review."""
        changed = {file.path for file in self.facts.files}
        tests = [test for suite in self.evidence.head for test in suite.tests or () if test.status != "passed"]
        tests.sort(key=lambda test: test.path not in changed)
        return "\n".join(f"{test.id} {test.status}: {headline(test.message)}" for test in tests)

    @property
    def unrun_lines(self) -> str:
        missed = (f"{file.path}: {_ranges(file.missed)}" for file in self.facts.lines if file.missed)
        unknown = (f"{file.path}: not measured ({file.unmeasured})" for file in self.facts.lines if file.unmeasured)
        return "\n".join([*missed, *unknown])

    @property
    def differences(self) -> str:
        return "\n".join(f"{o.path}:\n{o.detail}" for o in self.facts.objections if o.code == "behaviour_changed")

    @cached_property
    def locks(self) -> str:
        unread = (file for file in self.facts.files if file.kind == "lock" and file.not_reviewed)
        return "\n".join(filter(None, (lock_summary(self.change, file) for file in unread)))

    @cached_property
    def installed(self) -> Installed:
        return installed_packages(self.change, self.runner, self.evidence)

    @cached_property
    def files(self) -> dict[str, tuple[Edit, ...]]:
        """The files that every call's snapshot gains, under the line that tells of them."""
        return dict(self._files())

    def _files(self) -> Iterator[tuple[str, tuple[Edit, ...]]]:
        if old := tuple(old_versions(self.change)):
            says = "is the base's copy of each changed file. The base's other files are as in the folder."
            yield f"`{BASE}/` {says}", old
        shown = [file for file in self.facts.files if not file.not_reviewed or file.kind == "lock"]
        if any(file.not_reviewed for file in shown) or len(shown) > 1:
            diff = attachment("change.diff", whole_diff(shown, self.change.diffs))
            yield f"`{diff.path}` is the diff of the whole change, lock files included.", (diff,)
        if self.installed.listing:
            packages = attachment("packages.txt", self.installed.listing)
            says = "lists each installed package, its version, and the folder in which you may read its source."
            yield f"`{packages.path}` {says}", (packages,)


class EarlierRound(NamedTuple):
    patch: str
    findings: list[Finding]
    """Those that stopped it."""
    edits: str
    """The diff from it to this round. Empty if git no longer has that version."""


def earlier_round(change: Change, earlier: Outcome) -> EarlierRound | None:
    """None if no finding stopped it."""
    standing = {raised.id for raised in earlier.standing}
    if not (findings := [finding for finding in earlier.findings if finding.id in standing]):
        return None
    reviewed, edits = {file.path for file in (*earlier.files, *change.files) if not file.not_reviewed}, ""
    with suppress(UsageError):
        files, diffs = changed_files(change.repository, earlier.pin.tree, change.pin.tree)
        edits = whole_diff([file for file in files if file.path in reviewed], diffs)
    return EarlierRound(earlier.pin.patch, findings, edits)


def _ranges(lines: tuple[int, ...]) -> str:
    """Such as `3, 7-9`."""
    runs = ([line for _, line in run] for _, run in groupby(enumerate(lines), lambda each: each[1] - each[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
