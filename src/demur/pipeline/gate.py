"""The merge gate: may this commit be merged? It reads records, and runs nothing."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from demur.core.events import reviews
from demur.core.objection import Objection, objection
from demur.core.options import Options
from demur.core.outcome import Facts, Outcome
from demur.core.pin import Pin
from demur.core.policy import Policy
from demur.core.rules.verdict import at_the_gate, merge_obstacle, settle
from demur.pipeline.earlier import overtaken_by
from demur.pipeline.recorded import Stored, decisive
from demur.pipeline.settings import policy_for, policy_hash
from demur.repo.branches import target_of
from demur.repo.diff import changed_paths
from demur.repo.git import Repository
from demur.repo.pin import change_between, moved_target, resolve, tree_of
from demur.repo.store.case import Case, DamagedRecords
from demur.repo.store.identity import case_name, cases_beneath
from demur.repo.store.state import all_cases, read_case, state_folder
from demur.repo.worktree import WorkingTree
from demur.sandbox.progress import Progress
from demur.scans.secrets import in_commits

_MOST_NAMED = 10


def gate(options: Options) -> Outcome:
    with Repository(Path(options.cwd)) as repository:
        branch = options.base or target_of(repository, options.head or "HEAD")
        base, head = resolve(repository, branch, options.head)
        policy = policy_for(repository, base, options, Progress())
        pin = Pin(str(repository.root), base, head, tree_of(repository, head), "", policy_hash(policy))
        working = replace(pin, tree=pin.tree if options.head else WorkingTree(repository, base).tree())
        secrets = list(in_commits(repository, base, head, set()))
        state, name = state_folder(repository), options.case or case_name(repository, base, options.head)
        unreviewed = settle(Facts(mode="gate", case=name, pin=pin, tier="S", risk="low"), ())
        try:
            own, review = read_case(state, name), decisive(_reviews(state, pin))
            if paths := changed_paths(repository, pin.tree, working.tree):
                is_later = bool(review) and not any(_reviews(state, working))
                return at_the_gate(unreviewed, _uncommitted(paths, is_later))
        except DamagedRecords as damage:
            return at_the_gate(unreviewed, _closed(damage.cause, damage.remedy))
        if not review:
            return at_the_gate(unreviewed, _closed(_what_differs(pin, own)))

        case, facts, outcome = review
        if why := merge_obstacle(facts, case.history):
            is_accepted = outcome.status == "passed"
            return at_the_gate(outcome, _closed(why) if is_accepted else _closed(why, "`demur show` says why."))
        beneath = cases_beneath(change_between(repository, pin, base, head), state, name, options.head)
        if lower := overtaken_by(facts, case, [each for each in beneath if each.folder != case.folder]):
            return at_the_gate(
                outcome, _closed(f"it contains the work of {lower.name}, which has met an objection since this review")
            )
        ruled = {raised.key for raised in outcome.objections}
        if head != facts.pin.head and (unseen := [raised for raised in secrets if raised.key not in ruled]):
            why = "a commit that was made after the review holds a secret"
            return at_the_gate(outcome, _closed(why, unseen[0].action), *unseen)
        target = moved_target(repository, branch, base)
        if target and _is_merge_untested(repository, policy, facts, target[1]):
            why = f"{target[0]} has moved on since the review, and the merge with it has not been tested"
            return at_the_gate(outcome, _closed(why))
        return at_the_gate(outcome)


def _reviews(state: Path, pin: Pin) -> Iterator[Stored]:
    """Each case's newest review of this tree, against this base and under this policy."""
    for case in all_cases(state, mentioning=pin.tree):
        for event in reversed(reviews(case.history)):
            if (event.tree, event.base, event.policy) == (pin.tree, pin.base, pin.policy):
                facts = case.record(event.facts, Facts)
                yield Stored(case, facts, settle(facts, case.history))
                break


def _is_merge_untested(repository: Repository, policy: Policy, facts: Facts, tip: str) -> bool:
    """Whether the base branch has gained, since the review, something that concerns one of the review's checks."""
    from demur.experiments.checks import checks_for

    tested = facts.target if facts.target and repository.commit(facts.target) else facts.pin.base
    gained = change_between(repository, facts.pin, tested, tip)
    ran = {check.name for check in facts.checks}
    return bool(gained.files) and any(check.name in ran for check in checks_for(gained, policy))


def _uncommitted(paths: list[str], is_later: bool) -> Objection:
    names = ", ".join(paths[:_MOST_NAMED]) + ", ..." * (len(paths) > _MOST_NAMED)
    why = "the work changed after its review, and this" if is_later else "a merge would leave out what"
    action = "Commit them or set them aside. `demur gate --head HEAD` asks about the commit alone."
    return _closed(f"{why} is not committed: {names}", action, "\n".join(paths))


def _what_differs(pin: Pin, case: Case) -> str:
    if not (past := reviews(case.history)):
        return "this work has not been reviewed"
    if past[-1].tree != pin.tree:
        return "the work changed after its last review"
    return f"this tree was reviewed against another {'base' if past[-1].base != pin.base else 'policy'}"


def _closed(cause: str, action: str = "Run `demur review`.", detail: str = "") -> Objection:
    return objection("not_accepted", cause, action, detail=detail)
