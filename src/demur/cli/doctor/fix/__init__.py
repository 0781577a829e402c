"""`demur doctor --fix`: find what the tests lack in the sandbox, ask for it, and save the answers."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from demur.cli.doctor.diagnosis import CHECK_SECONDS
from demur.cli.doctor.fix.blindness import Obstacle, causes_of, never_run_entries
from demur.cli.doctor.fix.candidates import Candidates
from demur.cli.doctor.fix.search import SearchResult, search
from demur.cli.doctor.fix.trials import WHOLE_CHECK, TrialResult, Trials
from demur.core.policy import Check, Policy
from demur.core.record import Record
from demur.core.runs import Run, RunJob
from demur.experiments.checks import all_checks
from demur.experiments.compare import Tests
from demur.experiments.results.services import sockets_in
from demur.repo.config.grants import Grant, as_toml, grants_file, save_grants, saved_grants, with_grants
from demur.repo.config.policy import load_policy
from demur.repo.config.user import inline_toml
from demur.repo.git import Repository
from demur.repo.pin import Change, pin_change
from demur.repo.scratch import scratch_folder
from demur.sandbox.isolation import choose_sandbox
from demur.sandbox.progress import Progress
from demur.sandbox.startup import open_runner
from demur.stacks import declares_dependencies, is_code, kind_of
from demur.stacks.common.project import Sources
from demur.views.text import count

Consent = Literal["agreed", "declined", "waiting"]


class Offer(Record, frozen=True):
    """Something that the tests need, put to a person."""

    what: str
    exposes: str = ""
    effect: str = ""
    wins: int = 0
    """The tests that would not pass without it."""
    secret: bool = False
    """Then `--yes` does not agree to it."""


class Answered(Record, frozen=True):
    offer: Offer
    answer: Consent


class Tally(Record, frozen=True):
    """How many tests of one check pass on the base, before and after the grants."""

    check: str
    passed_before: int
    passed: int
    failed: int
    """Those that are not blind."""
    blind: int
    by_exit_code: bool


@dataclass
class FixReport:
    checks: list[Tally] = field(default_factory=list)
    offers: list[Answered] = field(default_factory=list)
    causes: list[Obstacle] = field(default_factory=list)
    saved_in: str | None = None
    to_share: str = ""
    never_run: str = ""

    @property
    def ok(self) -> bool:
        return not self.causes and all(each.answer != "waiting" for each in self.offers)


Ask = Callable[[Offer], bool | None]
"""The answer to an offer; None when there is nobody to give one."""


def run_fix(folder: Path, base: str | None, config: Path | None, ask: Ask, progress: Progress) -> FixReport:
    with Repository(folder) as repository, scratch_folder("doctor") as state:
        change = pin_change(repository, base)
        policy = load_policy(repository, change.pin.base, config)
        choose_sandbox(policy.sandbox)
        return _Fixing(change, policy, state, ask, progress).run()


class _Fixing(Progress):
    """One run of `doctor --fix`. It is the runs' `Progress`, so that their questions become offers too."""

    def __init__(self, change: Change, policy: Policy, state: Path, ask: Ask, progress: Progress) -> None:
        self._change, self._policy, self._state, self._ask, self._progress = change, policy, state, ask, progress
        self._repository = change.repository
        self._base = pin_change(change.repository, change.pin.base, change.pin.base)
        self._report, self._never_run = FixReport(), list[str]()
        self._answers: dict[str, Answered] = {}
        self._unsaved: list[Grant] = []

    def say(self, line: str) -> None:
        self._progress.say(line)

    def step(self, label: str, last: float | None = None) -> AbstractContextManager[None]:  # type: ignore[override]
        return self._progress.step(label, last)

    def agrees(self, need: str) -> bool:
        offer = Offer(need, "The change's author then chooses where demur connects, and what it downloads.")
        return self._answer(offer) == "agreed"

    def run(self) -> FixReport:
        report = self._report
        report.causes += self._make_environments()
        checks = all_checks(self._base, self._policy)
        for check in checks:
            self._mend(check)
        if not checks:
            report.causes.append(Obstacle("tests", (), "none were found", "Set `tests.command` in demur.toml."))
        saved = saved_grants(self._repository)
        report.offers = list(self._answers.values())
        report.saved_in = str(grants_file(self._repository)) if saved else None
        report.to_share = as_toml([*saved, *self._unsaved])
        if entries := "".join(f"    {inline_toml(entry)},\n" for entry in dict.fromkeys(self._never_run)):
            report.never_run = f"[tests]\nnever_run = [\n{entries}]"
        return report

    def _make_environments(self) -> Iterator[Obstacle]:
        """Install the change's dependencies, which may need consent. No grant that is on trial applies to this."""
        change = self._change
        edited = {file.path for file in change.files}
        if not any(declares_dependencies(path) or kind_of(path) in ("lock", "config", "unknown") for path in edited):
            return
        with open_runner(change, self._policy, self._state, self) as runner:
            for check in all_checks(change, self._policy):
                chosen = runner.environments(RunJob(change.head, check.command, CHECK_SECONDS, check.cwd))
                if isinstance(chosen, Run):
                    yield Obstacle(f"{check.name} of the change", (), chosen.problem or "", chosen.remedy)
                    continue
                # Some tools find only by running that a dependency is not downloaded.
                unsure = (each for each in chosen if each.is_needed and each.stack.signs.not_downloaded)
                recipes = filter(None, (each.stack.recipe(each.project) for each in unsure))
                if any(edited.intersection(recipe.inputs) for recipe in recipes):
                    Tests(runner, check).within(CHECK_SECONDS).on(change.head)

    def _mend(self, check: Check) -> None:
        trials = Trials(self._base, self._policy, check, self._state, self).in_fitting_environment()
        candidates = Candidates(self._base, self._policy, check)
        found, refused = self._search_and_ask(trials, candidates)
        if agreed := [grant for grant in found.gains if self._answers[str(grant)].answer == "agreed"]:
            save_grants(self._repository, agreed)
        self._unsaved += [grant for grant in found.gains if grant not in agreed]
        self._policy = with_grants(self._policy, found.gains)
        result = found.result
        failed = [test for test in result.troubled if test.status != "skipped" and test.id not in result.blind]
        counts = len(trials.whole().passed), len(result.passed), len(failed), len(result.blind)
        self._report.checks.append(Tally(check.name, *counts, by_exit_code=set(result.tests) == {WHOLE_CHECK}))
        sources = Sources(self._repository, self._base.base)
        self._report.causes += causes_of(check.name, found, refused, candidates, sources)
        self._never_run += never_run_entries(result)

    def _search_and_ask(self, trials: Trials, candidates: Candidates) -> tuple[SearchResult, dict[Grant, TrialResult]]:
        """After a refusal it searches again: other grants may then be useless, or a narrower one may do."""
        asked: set[Grant] = set()
        refused: dict[Grant, TrialResult] = {}

        def offered(what: str, grant: Grant, effect: str, wins: int = 0) -> Consent:
            exposes = _exposure(grant, candidates, self._policy)
            return self._answer(Offer(what, exposes, effect, wins, candidates.holds_secret(grant)))

        def may_try(grant: Grant) -> bool:
            """A trial is harmless, unless it migrates a database or takes a secret onto the network."""
            may_leak = _reaches_the_network(grant, self._policy) and candidates.holds_secret(grant)
            if not (may_leak or candidates.migrates(grant)):
                return True
            return offered(f"a trial of {grant}", grant, "It runs on the base, to see whether it helps.") == "agreed"

        def first_declined(found: SearchResult) -> Grant | None:
            """Offer the grants in turn, secrets first."""
            for grant in sorted(found.gains, key=lambda grant: not candidates.holds_secret(grant)):
                passed, sighted = found.gains[grant]
                effect = _effect(passed, sighted, WHOLE_CHECK in found.result.passed)
                asked.add(grant)
                if offered(str(grant), grant, effect, passed) == "declined":
                    return grant
            return None

        while declined := first_declined(found := search(trials, candidates, refused, may_try)):
            refused[declined] = found.result
        for grant in asked.difference(found.gains, refused):
            self._answers.pop(str(grant))
        return found, refused

    def _answer(self, offer: Offer) -> Consent:
        """Nobody is asked the same thing twice."""
        if earlier := self._answers.get(offer.what):
            answer = earlier.answer
        else:
            agrees = self._ask(offer)
            answer = "waiting" if agrees is None else "agreed" if agrees else "declined"
        self._answers[offer.what] = Answered(offer, answer)
        return answer


def _effect(passed: int, sighted: int, by_exit_code: bool) -> str:
    if by_exit_code:
        return "Without it, the check fails."
    return f"It wins {count(passed, 'test')}." if passed else f"It leaves {count(sighted, 'test')} no longer blind."


def _exposure(grant: Grant, candidates: Candidates, policy: Policy) -> str:
    """What a grant gives to the code under review, in words that a person can decide on."""
    if grant.key == "ports":
        return "A change's code can use the server there, and alter its data. The rest of the network stays closed."
    if grant.key == "prepare":
        effect = "can alter any database that a run reaches" if candidates.migrates(grant) else "gets nothing more"
        return f"The change's version of it runs before the tests, in their sandbox. It {effect}."
    if sockets_in(str(grant.value)):
        return "A change's code can use the database server behind this socket as you, and alter its data."
    what = {"env": "its value", "carry": "a copy of it", "read": "it, but not write to it"}[grant.key]
    sentences = [f"A change's code can read {what}."]
    if candidates.holds_secret(grant):
        sentences.append("It holds a secret, which demur masks in what it prints and stores.")
    if grant.key == "carry" and is_code(str(grant.value)):
        sentences.append("It is code, and is not generated again for a change.")
    if _reaches_the_network(grant, policy):
        who = "That code" if policy.sandbox.network else "`tests.setup` gets it too, and"
        sentences.append(f"{who} has the network.")
    return " ".join(sentences)


def _reaches_the_network(grant: Grant, policy: Policy) -> bool:
    return bool(policy.sandbox.network or (grant.key != "carry" and policy.tests.setup))
