"""One run of `review` or `check`: what it opens at the start, and what it records at the end."""

import dataclasses
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from demur.core.calls import Usage
from demur.core.events import Promoted, Reviewed, reviews
from demur.core.objection import Objection, objection
from demur.core.options import Options
from demur.core.outcome import Facts, Outcome
from demur.core.pin import PAPERWORK, ChangedFile
from demur.core.policy import Policy
from demur.core.record import Record, digest
from demur.core.rules.paths import is_build_document, is_paperwork
from demur.core.rules.tier import TIERS
from demur.core.rules.verdict import causes_of, settle
from demur.pipeline.policy import flagged, policy_for, under
from demur.pipeline.terms import Terms, engagement_in, given_contract, terms_of, with_its_engagement
from demur.repo.config.policy import read_given
from demur.repo.git import Repository, decode
from demur.repo.masking import masked
from demur.repo.pin import Change, patch_of, pin_change
from demur.repo.store.case import Case
from demur.repo.store.metrics import append_metrics
from demur.repo.store.state import case_name, open_case, state_folder
from demur.sandbox.bench import Bench, open_bench
from demur.sandbox.progress import Progress


class Sitting(Record, frozen=True):
    options: Options
    bench: Bench
    case: Case
    account: str
    """The author's own story, which no first pass may see."""
    started: float
    terms: Terms = Terms()

    def settle(self, facts: Facts) -> Outcome:
        return settle(facts, self.case.history)

    def drift(self) -> Objection | None:
        if not self.bench.change.has_moved():
            return None
        return objection("drift", "the work changed while it was being reviewed", "Let it settle, and run this again.")

    def conclude(self, facts: Facts) -> Outcome:
        paid = [attempt.usage for seat in facts.seats for attempt in seat.attempts if not attempt.cached]
        facts = replace(facts, seconds=round(time.monotonic() - self.started, 2), cost=sum(paid, Usage()).cost)
        facts = replace(facts, target=target[1] if (target := self.bench.change.target) else None)
        facts = masked(facts.adding(filter(None, [self.drift()])))
        pin, last = facts.pin, next(reversed(reviews(self.case.history)), None)
        before = last.tier if last else facts.contract.tier if facts.contract else None
        # A run that crashed may have logged it, and each promotion adds a round.
        is_logged = any(isinstance(event, Promoted) and event.new == facts.tier for event in self.case.history)
        if facts.mode == "review" and before and TIERS.index(facts.tier) > TIERS.index(before) and not is_logged:
            self.case.append(Promoted(before, facts.tier, facts.tier_reason))
        outcome = self.settle(facts)
        if facts.mode == "review" and (paid or not last or (last.patch, last.status) != (pin.patch, outcome.status)):
            append_metrics(self.bench.state, self.case, outcome, facts.contract.domain if facts.contract else "dev")
        pinned = pin.base, pin.head, pin.tree, pin.patch, pin.policy
        stored = self.case.keep(facts)
        self.case.append(Reviewed(facts.mode, stored, *pinned, facts.tier, outcome.status, causes_of(outcome)))
        return outcome


@contextmanager
def open_sitting(options: Options, progress: Progress, budget: float = math.inf) -> Iterator[Sitting]:
    started = time.monotonic()
    with ExitStack() as stack:
        change, policy, state, name = (_artifact if options.artifact else _change)(stack, options, progress)
        change = with_its_engagement(stack, change) if options.head else change
        engagement = None if options.artifact else engagement_in(change.on_disk, policy)
        contract, handoff = given_contract(options, change, engagement), _handoff(options, engagement)
        account = decode(read_given(handoff, "--handoff")) if handoff else ""
        account = "\n\n".join(filter(None, (options.description, account)))
        change = _without_paperwork(under(policy, change), handoff, bool(engagement))
        waiting = partial(progress.say, f"waiting for another run on {name}")
        case = stack.enter_context(open_case(change.repository, state, options.case or name, waiting, change.pin.base))
        policy, fleet = flagged(policy, options, budget), None
        if policy.engine.address and not options.no_run:
            from demur.sandbox.fleet.client import open_fleet

            fleet = stack.enter_context(open_fleet(change, policy, progress))
        bench = stack.enter_context(open_bench(change, policy, state, progress, not options.no_run, fleet))
        yield Sitting(options, bench, case, account, started, terms_of(case, contract, engagement))


def _handoff(options: Options, engagement: Path | None) -> Path | None:
    if options.handoff:
        return Path(options.cwd, options.handoff).resolve()
    return engagement / "handoff.md" if engagement and (engagement / "handoff.md").is_file() else None


def _without_paperwork(change: Change, handoff: Path | None, agency: bool) -> Change:
    """The account of the work is not the work: no first pass reads it, and editing it starts no round."""

    def is_about_the_work(file: ChangedFile) -> bool:
        is_handoff = file.kind == "prose" and handoff in (Path(change.pin.root, file.path), change.on_disk / file.path)
        return file.change != "renamed" and (
            is_handoff or is_build_document(file.path) or (agency and is_paperwork(file.path))
        )

    files = tuple(replace(file, not_reviewed=PAPERWORK) if is_about_the_work(file) else file for file in change.files)
    if files == change.files:
        return change
    patch = patch_of([file for file in files if file.not_reviewed != PAPERWORK], change.diffs)
    return dataclasses.replace(change, files=files, pin=replace(change.pin, patch=patch))


def _change(stack: ExitStack, options: Options, progress: Progress) -> tuple[Change, Policy, Path, str]:
    repository = stack.enter_context(Repository(Path(options.cwd)))
    change = pin_change(repository, options.base, options.head)
    policy = policy_for(repository, change.pin.base, options, progress)
    name = options.case or case_name(repository, change.pin.base, options.head)
    return change, policy, state_folder(repository), name


def _artifact(stack: ExitStack, options: Options, progress: Progress) -> tuple[Change, Policy, Path, str]:
    """Under the policy of the repository that demur is run in, if there is one."""
    from demur.repo.artifact import find_artifact, pin_artifact

    path = find_artifact(Path(options.cwd), options.artifact or "")
    home = stack.enter_context(Repository.around(Path(options.cwd)))
    state = state_folder(home)
    change = pin_artifact(stack.enter_context(Repository.create(state / "artifacts")), path)
    base = home and home.commit(options.base or home.default_branch() or "HEAD")
    source = (home, base) if home and base else (change.repository, change.pin.base)
    return change, policy_for(*source, options, progress), state, f"artifact-{path.name}-{digest(str(path))[:6]}"
