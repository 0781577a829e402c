"""Put a recorded outcome on its pull request. It writes no record, and a repeat writes only what is missing."""

from collections.abc import Callable
from datetime import datetime

from demur.change.git import Repository
from demur.change.pin import Change, pin_change, tree_of
from demur.errors import UsageError
from demur.integrations.inline import drafts, marker_of
from demur.kernel.verdict import settle
from demur.pipeline.recorded import current_case, facts_to_decide
from demur.records import Record
from demur.records.finding import Finding
from demur.records.outcome import Facts, Outcome, Status
from demur.services.forges import project_at
from demur.services.http import Refused
from demur.services.pulls import PACKET_END, PACKET_START, Comment, Pull, Pulls, State, fetch_commits, transfer
from demur.services.tracker import Draft
from demur.store.state import all_cases, read_case, state_folder
from demur.views.markdown import markdown_of
from demur.views.packet import packet_of
from demur.views.text import one_line

SUMMARY = "<!-- demur summary -->"
_STATES: dict[Status, State] = {"passed": "success", "failed": "failure", "incomplete": "failure", "pending": "pending"}


class Published(Record, frozen=True):
    pr: int
    url: str
    commit: str
    status: State
    inline: tuple[str, ...]
    """The findings that got their comment in this run."""
    summary_only: tuple[str, ...]
    """The blocking findings for which the diff has no place."""
    schema: int = 1


def publish(
    repository: Repository,
    forge: Pulls,
    pull: Pull,
    case_name: str | None,
    footer: str = "",
    on_shown: Callable[[datetime], None] = lambda at: None,
) -> Published:
    """`on_shown` is told when the summary last changed, by the service's clock."""
    fetch_commits(repository, forge, pull)
    change = pin_change(repository, pull.base, pull.head)
    facts, outcome = _review_of(change, pull, case_name)
    me = forge.login()
    # The status first: whatever fails after it, an earlier success does not outlive a rejection.
    state, description = _status(facts, outcome)
    forge.set_status(pull, status_name(forge, pull), state, one_line(description, 140))
    summary = _keep_summary(forge, pull, me, f"{SUMMARY}\n{markdown_of(outcome)}\n\n{footer}".strip())
    on_shown(summary.updated)

    said = {comment.body.partition("\n")[0].strip() for comment in forge.inline_comments(pull) if comment.login == me}
    blocking = {raised.id for raised in outcome.objections if raised.effect == "fail"}
    new = {marker_of(each): each for each in outcome.findings if each.id in blocking and marker_of(each) not in said}
    placed = tuple(finding.id for finding in new.values() if _comment_on(forge, pull, change, finding))
    unplaced = tuple(finding.id for finding in new.values() if finding.id not in placed)
    return Published(pull.number, pull.url, pull.head, state, placed, unplaced)


def status_name(forge: Pulls, pull: Pull) -> str:
    """A status belongs to the commit, so a review against another branch must not count for the default one."""
    return "demur" if pull.target == forge.default_branch() else f"demur/{pull.target}"


def summaries(comments: list[Comment], me: str) -> list[Comment]:
    """Anyone can write the marker, so it counts only in a comment of the token's own."""
    return [comment for comment in comments if comment.login == me and comment.body.startswith(SUMMARY)]


def find_pull(repository: Repository, forge: Pulls, case_name: str | None, may_open: bool) -> Pull:
    """That of the case which was used last."""
    case = current_case(repository, case_name)
    facts = facts_to_decide(case)
    if case.name.startswith("pr-") and case.name[3:].isdecimal() and not may_open:
        return forge.pull(int(case.name[3:]))
    is_branch = repository.commit(f"refs/heads/{case.name}")
    branch = case.name if is_branch else repository.ask("branch", "--show-current") or ""
    if may_open:
        return _open(repository, forge, branch, settle(facts, case.history))
    if pull := branch and forge.pull_from(branch):
        return pull
    raise UsageError(f"{branch or 'A detached head'} has no open pull request.", "Add `--pr N`, or `--open-pr`.")


def _open(repository: Repository, forge: Pulls, branch: str, outcome: Outcome) -> Pull:
    pin, target = outcome.pin, forge.default_branch()
    if branch in ("", target):
        raise UsageError("The change is on no branch of its own.", "Make one with `git switch -c NAME`, and review it.")
    if repository.commit(f"refs/heads/{branch}") != pin.head or tree_of(repository, pin.head) != pin.tree:
        remedy = "Commit the work and run `demur review` again, which repeats no finished job. Nothing was pushed."
        raise UsageError(f"The tip of {branch} is not what was reviewed.", remedy)
    if any(raised.code == "secret_added" and raised.effect != "note" for raised in outcome.objections):
        raise UsageError("The change adds a secret, which a push would give away.", "Remove it from its commits.")
    if project_at(repository.ask("remote", "get-url", "origin") or "", forge.site) != forge.project:
        remedy = "Push to your fork and open the pull request there, then run `demur publish --pr N`."
        raise UsageError(f"origin is not {forge.project}.", remedy)
    transfer(repository, forge, "push", f"{pin.head}:refs/heads/{branch}")
    if pull := forge.pull_from(branch):
        return pull
    subjects = repository.ask("log", "--no-show-signature", "--reverse", "--format=%s", f"{pin.base}..{pin.head}")
    title = Draft((subjects or branch).partition("\n")[0], "", "").quiet_title
    return forge.open_pull(branch, target, title, f"{PACKET_START}\n{markdown_of(outcome)}\n\n{PACKET_END}")


def _review_of(change: Change, pull: Pull, name: str | None) -> tuple[Facts, Outcome]:
    """Of this very commit against this very base. As at the gate, a rejection in any case stands."""
    state, pin = state_folder(change.repository), change.pin
    cases = [read_case(state, name)] if name else list(all_cases(state, mentioning=pin.head))
    latest = [(facts, case) for case in cases for mode in ("review", "check") if (facts := case.latest(mode))]
    found = [
        (facts, settle(facts, case.history))
        for facts, case in latest
        if (facts.pin.base, facts.pin.head, facts.pin.tree) == (pin.base, pin.head, pin.tree)
    ]
    if not found:
        cause = f"Pull request {pull.number} is at {pin.head[:8]} on the base {pin.base[:8]}, which was not reviewed."
        raise UsageError(cause, f"Run `demur review --pr {pull.number}`. Nothing was published.")
    return min(found, key=lambda each: (each[0].mode != "review", each[1].status != "failed"))


def _status(facts: Facts, outcome: Outcome) -> tuple[State, str]:
    if outcome.status == "passed" and outcome.verdict != "ACCEPT":
        return "pending", "The check passed, but nothing has reviewed the change."
    if outcome.status == "passed" and facts.checks_replaced:
        return "pending", "The review ran --test-command in place of the policy's checks."
    packet = packet_of(outcome)
    # GitHub refuses a description with a character of four bytes.
    return _STATES[outcome.status], "".join(char for char in f"{packet.word}: {packet.cause}" if char <= "\uffff")


def _keep_summary(forge: Pulls, pull: Pull, me: str, body: str) -> Comment:
    own = summaries(forge.comments(pull), me)
    kept = own[0] if own else None
    for double in own[1:]:  # left by two first runs at once
        forge.delete_comment(pull, double)
    return kept if kept and kept.body.strip() == body else forge.write_comment(pull, body, kept)


def _comment_on(forge: Pulls, pull: Pull, change: Change, finding: Finding) -> bool:
    for place, body in drafts(forge, change, finding):
        try:
            forge.comment_at(pull, place, body)
            return True
        except Refused as refusal:
            if refusal.status not in (400, 422):  # the service's diff has no such place
                raise
    return False
