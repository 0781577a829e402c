"""Find or open a case's pull request, and put its outcome there. A repeat writes only what is missing."""

from collections.abc import Callable
from datetime import datetime

from demur.core.errors import UsageError
from demur.core.finding import Finding
from demur.core.outcome import Outcome, Status
from demur.core.record import Record
from demur.core.rules.verdict import merge_obstacle
from demur.integrations.forges.forge import PACKET_END, PACKET_START, Comment, Forge, Pull, State
from demur.integrations.forges.inline import drafts, uncommented
from demur.integrations.http import NotDone
from demur.pipeline.recorded import Stored, current_case, decisive, facts_to_decide
from demur.repo.commits import log
from demur.repo.git import Repository
from demur.repo.pin import Change, pin_change, tree_of
from demur.repo.remote import remote_urls
from demur.repo.store.state import all_cases, read_case, state_folder
from demur.views.markdown import inert_title, markdown_of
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
    forge: Forge,
    pull: Pull,
    case_name: str | None,
    footer: str = "",
    on_shown: Callable[[datetime], None] = lambda at: None,
) -> Published:
    """`on_shown` is told when the summary last changed, by the service's clock."""
    forge.fetch(repository, pull)
    change = pin_change(repository, pull.base, pull.head)
    reviewed = _review_of(change, pull, case_name)
    outcome, me = reviewed.outcome, forge.login()
    # The status first: whatever fails after it, an earlier success does not outlive a rejection.
    state, description = status_of(reviewed)
    forge.set_status(pull, status_name(forge, pull), state, description)
    summary = _keep_summary(forge, pull, me, f"{SUMMARY}\n{markdown_of(outcome)}\n\n{footer}".strip())
    on_shown(summary.updated_at)
    forge.set_resolved(pull, summary, state == "success")
    placed, unplaced = _comment_on_findings(forge, pull, me, change, outcome)
    return Published(pull.number, pull.url, pull.head, state, placed, unplaced)


def status_name(forge: Forge, pull: Pull) -> str:
    """A status belongs to the commit, so a review against another branch must not count for the default one."""
    return "demur" if pull.target == forge.default_branch() else f"demur/{pull.target}"


def summaries(comments: list[Comment], me: str) -> list[Comment]:
    """demur's summary comments. Anyone can write the marker, so the token's own account must be the author."""
    return [comment for comment in comments if comment.login == me and comment.body.startswith(SUMMARY)]


def _review_of(change: Change, pull: Pull, name: str | None) -> Stored:
    """The recorded review, or else check, of exactly this commit against this base."""
    state, pin = state_folder(change.repository), change.pin
    cases = [read_case(state, name)] if name else list(all_cases(state, mentioning=pin.head))
    for mode in ("review", "check"):
        found = [
            Stored(case, facts, case.outcome(facts))
            for case in cases
            if (facts := case.latest(mode))
            and (facts.pin.base, facts.pin.head, facts.pin.tree) == (pin.base, pin.head, pin.tree)
        ]
        if review := decisive(found):
            return review
    cause = f"Pull request {pull.number} is at {pin.head[:8]} on the base {pin.base[:8]}, which was not reviewed."
    raise UsageError(cause, f"Run `demur review --pr {pull.number}`. Nothing was published.")


def status_of(reviewed: Stored) -> tuple[State, str]:
    """The state and the description of its commit status."""
    case, facts, outcome = reviewed
    if outcome.status == "passed" and (why := merge_obstacle(facts, case.history)):
        return "pending", f"{why.capitalize()}."
    packet = packet_of(outcome)
    # GitHub refuses a description of over 140 characters, or with a character of four bytes.
    description = "".join(char for char in f"{packet.word}: {packet.cause}" if char <= "\uffff")
    return _STATES[outcome.status], one_line(description, 140)


def _keep_summary(forge: Forge, pull: Pull, me: str, body: str) -> Comment:
    """Leave exactly one summary, with this text."""
    own = summaries(forge.comments(pull), me)
    kept = own[0] if own else None
    for double in own[1:]:  # left by two first runs at once
        forge.delete_comment(pull, double)
    return kept if kept and kept.body.strip() == body else forge.write_comment(pull, body, kept)


def _comment_on_findings(
    forge: Forge, pull: Pull, me: str, change: Change, outcome: Outcome
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The ids of the blocking findings that got their comment now, and of those for which there is no place."""
    said = [each.body for each in forge.comments(pull, inline=True) if each.login == me]
    blocking = {raised.id for raised in outcome.objections if raised.effect == "fail"}
    new = uncommented((each for each in outcome.findings if each.id in blocking), said)
    placed = tuple(finding.id for finding in new if _comment_on(forge, pull, change, finding))
    return placed, tuple(finding.id for finding in new if finding.id not in placed)


def _comment_on(forge: Forge, pull: Pull, change: Change, finding: Finding) -> bool:
    for place, body in drafts(forge, change, finding):
        try:
            forge.comment_at(pull, place, body)
            return True
        except NotDone as refusal:
            if refusal.status not in (400, 422):  # the service's diff has no such place
                raise
    return False


def find_pull(repository: Repository, forge: Forge, case_name: str | None, may_open: bool) -> Pull:
    """The pull request of the named case, or of the one that was used last."""
    case = current_case(repository, case_name)
    facts = facts_to_decide(case)
    if case.name.startswith("pr-") and case.name[3:].isdecimal() and not may_open:
        return forge.pull(int(case.name[3:]))
    is_branch = repository.commit(f"refs/heads/{case.name}")
    branch = case.name if is_branch else repository.current_branch() or ""
    if may_open:
        return _open(repository, forge, branch, case.outcome(facts))
    if pull := branch and forge.pull_from(branch):
        return pull
    raise UsageError(f"{branch or 'A detached head'} has no open pull request.", "Add `--pr N`, or `--open-pr`.")


def _open(repository: Repository, forge: Forge, branch: str, outcome: Outcome) -> Pull:
    pin, target = outcome.pin, forge.default_branch()
    if branch in ("", target):
        raise UsageError("The change is on no branch of its own.", "Make one with `git switch -c NAME`, and review it.")
    if repository.commit(f"refs/heads/{branch}") != pin.head or tree_of(repository, pin.head) != pin.tree:
        remedy = "Commit the work and run `demur review` again, which repeats no finished job. Nothing was pushed."
        raise UsageError(f"The tip of {branch} is not what was reviewed.", remedy)
    _refuse_secrets(outcome)
    if forge.project_at(remote_urls(repository).get("origin", "")) != forge.project:
        remedy = "Push to your fork and open the pull request there, then run `demur publish --pr N`."
        raise UsageError(f"origin is not {forge.project}.", remedy)
    forge.remote(repository).push(pin.head, f"refs/heads/{branch}")
    if pull := forge.pull_from(branch):
        return pull
    commits = log(repository, f"{pin.base}..{pin.head}")
    title = inert_title(commits[-1].subject if commits else branch)
    return forge.open_pull(branch, target, title, f"{PACKET_START}\n{markdown_of(outcome)}\n\n{PACKET_END}")


def _refuse_secrets(outcome: Outcome) -> None:
    for raised in outcome.standing:
        if raised.code == "secret_added":
            raise UsageError("The change adds a secret, which a push would give away.", "Remove it from its commits.")
        if raised.code == "gate_error":
            remedy = "`demur show` says why. Nothing was pushed."
            raise UsageError("A scan broke, so the change may not have been searched for secrets.", remedy)
