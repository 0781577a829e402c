"""The merge gate: may this commit be merged? It reads records, and runs nothing."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from demur.core.events import frozen_contract, reviews
from demur.core.objection import objection
from demur.core.options import Options
from demur.core.outcome import Facts, Outcome
from demur.core.pin import Pin
from demur.core.rules.verdict import settle
from demur.pipeline.policy import policy_for, policy_hash
from demur.repo.git import Repository, decode
from demur.repo.pin import resolve, tree_of
from demur.repo.store.case import Case, DamagedRecords
from demur.repo.store.state import all_cases, case_name, read_case, state_folder
from demur.sandbox.progress import Progress
from demur.scans.secrets import in_commits

_MOST_NAMED = 10
_REVIEW = "Run `demur review`."


def gate(options: Options) -> Outcome:
    with Repository(Path(options.cwd)) as repository:
        base, head = resolve(repository, options.base, options.head)
        policy = policy_hash(policy_for(repository, base, options, Progress()))
        pin = Pin(str(repository.root), base, head, tree_of(repository, head), "", policy)
        working = pin.tree if options.head else repository.working_tree(base)
        uncommitted = _differences(repository, pin.tree, working)
        secrets = list(in_commits(repository, base, head, set()))
        state, name = state_folder(repository), options.case or case_name(repository, base, options.head)
    blank = settle(Facts(mode="gate", case=name, pin=pin, tier="S", risk="low"), ())
    try:
        own = read_case(state, name)
        found = _reviews(state, pin)
        is_later = found and uncommitted and not _reviews(state, replace(pin, tree=working))
    except DamagedRecords as damage:
        return _closed(blank, damage.cause, damage.remedy)
    if uncommitted:
        names = ", ".join(uncommitted[:_MOST_NAMED]) + ", ..." * (len(uncommitted) > _MOST_NAMED)
        action = "Commit them or set them aside. `demur gate --head HEAD` asks about the commit alone."
        why = "the work changed after its review, and this" if is_later else "a merge would leave out what"
        return _closed(blank, f"{why} is not committed: {names}", action, "\n".join(uncommitted))
    if not found:
        return _closed(blank, _what_differs(pin, own), _REVIEW)
    # A rejection in one case is not undone by asking again in another.
    case, facts, outcome = next((each for each in found if each[2].status == "failed"), found[0])
    frozen = frozen_contract(case.history)
    if outcome.verdict != "ACCEPT":
        return _closed(outcome, f"the review of this tree is {outcome.status}", "`demur show` says why.")
    if facts.checks_replaced:
        return _closed(outcome, "the review ran --test-command in place of the policy's checks", _REVIEW)
    if (frozen and frozen.hash) != facts.pin.contract:
        return _closed(outcome, "the contract changed after the review", _REVIEW)
    ruled = {raised.key for raised in outcome.objections}
    if head != facts.pin.head and (unseen := [raised for raised in secrets if raised.key not in ruled]):
        outcome = replace(outcome, objections=(*unseen, *outcome.objections))
        return _closed(outcome, "a commit that was made after the review holds a secret", unseen[0].action)
    return replace(outcome, mode="gate")


def _differences(repository: Repository, old: str, new: str) -> list[str]:
    listing = repository.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new) if old != new else b""
    return decode(listing).split("\0")[:-1]


def _reviews(state: Path, pin: Pin) -> list[tuple[Case, Facts, Outcome]]:
    return [each for case in all_cases(state, mentioning=pin.tree) for each in _reviews_of(pin, case)]


def _reviews_of(pin: Pin, case: Case) -> Iterator[tuple[Case, Facts, Outcome]]:
    """The case's newest, if it has one."""
    for event in reversed(reviews(case.history)):
        if (event.tree, event.base, event.policy) == (pin.tree, pin.base, pin.policy):
            facts = case.record(event.facts, Facts)
            yield case, facts, settle(facts, case.history)
            return


def _what_differs(pin: Pin, case: Case) -> str:
    if not (past := reviews(case.history)):
        return "this work has not been reviewed"
    if past[-1].tree != pin.tree:
        return "the work changed after its last review"
    return f"this tree was reviewed against another {'base' if past[-1].base != pin.base else 'policy'}"


def _closed(outcome: Outcome, cause: str, action: str, detail: str = "") -> Outcome:
    objections = (objection("not_accepted", cause, action, detail=detail), *outcome.objections)
    return replace(outcome, mode="gate", status="failed", verdict="REJECT", objections=objections, escalation=None)
