"""When the base branch has moved on, what must pass is the change merged with it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from msgspec.structs import replace

from demur.core.objection import Objection, objection
from demur.core.policy import Policy
from demur.core.runs import Evidence
from demur.experiments.checks import checks_for
from demur.experiments.results import gather
from demur.repo.commits import commit, merged_tree
from demur.repo.pin import Change, change_between
from demur.sandbox.runner import Runner


def try_merged(
    change: Change, policy: Policy, evidence: Evidence, open_runner: Callable[[Change], AbstractContextManager[Runner]]
) -> Iterator[Objection]:
    """The merge is judged against the branch's tip, so what that branch broke by itself is not the change's fault."""
    repository = change.repository
    if not change.target or not evidence.checks or "fail" in evidence.effects:
        return
    name, tip = change.target
    if not (tree := merged_tree(repository, tip, commit(repository, change.pin.tree, "The change", change.pin.head))):
        message = f"{name} has moved on, and git could not merge it with the change, which was tested alone"
        yield objection("not_analysed", message, f"Merge {name} or rebase on it, and run this again.", subject="merge")
        return
    theirs = checks_for(change_between(repository, change.pin, change.pin.base, tip), policy)
    if {check.name for check in theirs}.isdisjoint(check.name for check in evidence.checks):
        return
    with open_runner(merged := change_between(repository, change.pin, tip, tree)) as runner:
        runner.progress.say(f"{name} has moved on, so the checks run on the merge too")
        found = gather(merged, runner, base_name=f"{name} itself").objections
    known = {raised.key for raised in evidence.objections}
    for raised in (each for each in found if each.key not in known):
        if raised.code == "already_failing":
            yield raised
        elif raised.effect != "note":
            action = f"Merge {name} or rebase on it. {raised.action}"
            yield replace(raised, message=f"only once merged with {name}: {raised.message}", action=action)
