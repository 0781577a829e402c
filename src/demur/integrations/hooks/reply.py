"""What the Stop hook says of a tree that has changed, and whether to the agent or to the person."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from demur.core.errors import UsageError
from demur.core.objection import Objection
from demur.core.options import Options
from demur.core.outcome import Escalation, Facts, Outcome
from demur.core.policy import Policy
from demur.core.record import Record, digest
from demur.integrations.hooks.turn import end_turn, merged_turn
from demur.pipeline.review import check, review
from demur.pipeline.settings import policy_for, policy_hash
from demur.repo.files import write_atomically
from demur.repo.git import Repository
from demur.repo.pin import resolve
from demur.repo.secrets import secrets_in_commits
from demur.repo.store.case import Case
from demur.repo.store.identity import case_name
from demur.repo.store.state import read_case, state_folder
from demur.repo.worktree import WorkingTree, refuse_merge_in_progress
from demur.sandbox.progress import Progress
from demur.views.packet import place_of
from demur.views.text import one_line

# An agent that answers each objection with a new one would otherwise never stop.
MOST_BLOCKS_IN_A_ROW = 5
_MOST_LISTED = 10
_MOST_REMEMBERED = 5000
_UNSAID = ("empty_change", "drift", "review_halted")
_FOR_A_PERSON = ("dangerous_operation",)
_CLOSING = (
    "`demur show ID` has the details. If a change is what you were asked for, keep it and tell the user why. "
    "Only a person may run `demur decide`."
)


class _Memory(Record, frozen=True):
    """What the hook has said already, so that it says nothing twice."""

    keys: tuple[str, ...] = ()
    blocks_in_a_row: int = 0
    trouble: str = ""
    blocked: tuple[str, ...] = ()
    """The keys for which the agent was sent back in this turn."""


class _Examined(NamedTuple):
    outcome: Outcome
    standing: dict[str, Objection]
    """What stands against the agent's own work, by a key that lasts as long as the case."""
    escalation: Escalation | None
    """That of the case's last review."""


def reply_to(event: dict[str, object], root: str, config: str | None, folder: Path) -> tuple[dict[str, str], bool]:
    """The hook's output, and whether there is no more to say of this tree."""
    memory = folder / "told.json"
    told = _recall(memory)
    if not event.get("stop_hook_active"):
        told = replace(told, blocks_in_a_row=0, blocked=())
    try:
        with Repository(Path(root)) as repository:
            reply, told = _reply(_examine(repository, Options(cwd=root, config=config), event), told)
            if "decision" not in reply:
                end_turn(repository)
    except UsageError as error:
        trouble = one_line(f"demur could not check this work. {error}", 1000)
        write_atomically(memory, msgspec.json.encode(replace(told, trouble=trouble)))
        return ({} if trouble == told.trouble else {"systemMessage": trouble}), False
    write_atomically(memory, msgspec.json.encode(told))
    return reply, "decision" not in reply


def _recall(memory: Path) -> _Memory:
    try:
        return msgspec.json.decode(memory.read_bytes(), type=_Memory)
    except (FileNotFoundError, msgspec.DecodeError):
        return _Memory()  # the worst that follows is something said twice


def _examine(repository: Repository, options: Options, event: dict[str, object]) -> _Examined:
    base, head = resolve(repository, None, None)
    if turn := merged_turn(repository, base, event):
        base, options = turn.base, replace(options, base=turn.base)
    policy = policy_for(repository, base, options, Progress())
    state, name = state_folder(repository), case_name(repository, base, None)
    refuse_merge_in_progress(repository)
    tree, case = WorkingTree(repository, base).tree(), read_case(state, name)
    if known := _checked_already(repository, case, policy, base, head, tree):
        outcome = case.outcome(known)
    elif policy.hook.run == "review":
        from demur.panel.backends.models import family_of  # the default hook starts faster without it

        author = policy.review.author or family_of(str(event.get("model") or ""))
        outcome = review(replace(options, author=author), Progress())
    else:
        runs_tests = policy.hook.run == "check"
        outcome = check(replace(options, no_run=not runs_tests, quick=runs_tests), Progress())
    case, pulled = read_case(state, name), turn.pulled_paths(repository, tree) if turn else ()
    own = (raised for raised in outcome.standing if raised.code not in _UNSAID and raised.path not in pulled)
    standing = {digest(case.id, raised.key)[:16]: raised for raised in own}
    reviewed = case.latest("review")
    return _Examined(outcome, standing, case.outcome(reviewed).escalation if reviewed else None)


def _checked_already(
    repository: Repository, case: Case, policy: Policy, base: str, head: str, tree: str
) -> Facts | None:
    """A closer look at this very tree than the hook would take. A new one would only replace it in `demur show`."""
    for facts in map(case.latest, ("review", "check") if policy.hook.run == "no-run" else ("review",)):
        if facts and (facts.pin.base, facts.pin.tree, facts.pin.policy) == (base, tree, policy_hash(policy)):
            old = facts.pin.head
            return facts if old == head or _secrets(repository, base, old) == _secrets(repository, base, head) else None
    return None


def _secrets(repository: Repository, base: str, head: str) -> set[str] | None:
    """The secrets in the commits, which can differ for the same tree. None when git has pruned the commits."""
    if not repository.commit(head):
        return None
    return {each.secret.fingerprint for each in secrets_in_commits(repository, base, head)}


def _reply(examined: _Examined, told: _Memory) -> tuple[dict[str, str], _Memory]:
    outcome, standing, escalation = examined
    news = {key: raised for key, raised in standing.items() if key not in told.keys}
    may_block = not escalation and told.blocks_in_a_row < MOST_BLOCKS_IN_A_ROW
    for_agent = {key: raised for key, raised in news.items() if may_block and _is_for_the_agent(raised)}
    for_person = [raised for key, raised in news.items() if key not in for_agent]
    ignored = [] if for_agent else [raised for key, raised in standing.items() if key in told.blocked]
    reply: dict[str, str] = {}
    if for_agent:
        listed = _listed(outcome, list(for_agent.values()))
        reason = f"demur objects to this work. Settle these before you stop:\n{listed}\n{_CLOSING}"
        reply |= {"decision": "block", "reason": reason}
    lead = one_line(escalation.message.partition("\n")[0]) if escalation else "this needs you"
    sections = {"the agent was sent back for this, and stopped without settling it": ignored, lead: for_person}
    if messages := [f"demur: {title}\n{_listed(outcome, each)}" for title, each in sections.items() if each]:
        reply["systemMessage"] = "\n".join(messages)
    keys, blocked = (*told.keys, *news)[-_MOST_REMEMBERED:], (*told.blocked, *for_agent) if for_agent else ()
    return reply, _Memory(keys, told.blocks_in_a_row + bool(for_agent), blocked=blocked)


def _is_for_the_agent(raised: Objection) -> bool:
    """Until the tests are run, a weakened one is only `test_changed`."""
    return raised.code not in _FOR_A_PERSON and (raised.effect == "fail" or raised.code == "test_changed")


def _listed(outcome: Outcome, objections: Sequence[Objection]) -> str:
    lines = [
        f"- {one_line(f'{raised.id} {place_of(outcome, raised)} {raised.message}', 400)}\n  {one_line(raised.action)}"
        for raised in objections[:_MOST_LISTED]
    ]
    if unlisted := len(objections) - len(lines):
        lines.append(f"- {unlisted} more: `demur show --all`")
    return "\n".join(lines)
