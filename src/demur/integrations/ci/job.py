"""One CI job: restore the case, apply the rulings in comments, review, save and publish. Nothing is checked out."""

import os
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from demur.core.errors import UsageError
from demur.core.objection import objection
from demur.core.options import Options
from demur.core.outcome import Outcome
from demur.core.pin import Tree
from demur.core.policy import Policy
from demur.core.record import Record
from demur.integrations.ci.case_ref import KEY, CaseRef
from demur.integrations.ci.rulings import Ledger, SummaryVersion, apply_commands, is_command
from demur.integrations.forges.forge import Comment, Forge, Pull
from demur.integrations.forges.publishing import Published, publish, status_name, summaries
from demur.panel.backends.models import catalogue
from demur.pipeline.recorded import facts_to_decide
from demur.pipeline.review import check, review
from demur.repo.config.policy import POLICY_FILE, load_policy
from demur.repo.files import read_given
from demur.repo.git import Repository
from demur.repo.scratch import scratch_folder
from demur.repo.store.state import read_case
from demur.sandbox.isolation import choose_sandbox
from demur.sandbox.progress import Progress
from demur.sandbox.variables import passed_through
from demur.views.markdown import inert_markdown

_ANSWERS_SHOWN = 5
_OF_A_FORK = objection(
    "no_reviewer",
    "no reviewer was seated, because the change comes from a fork",
    "Someone with write access comments `/demur review`.",
)


class _Part(Record, frozen=True):
    number: int | None = None
    iid: int | None = None
    body: str | None = None
    note: str | None = None
    pull_request: object = None


class _Event(Record, frozen=True):
    """GitHub's event or GitLab's webhook. Only the number is believed: the rest is asked of the service."""

    pull_request: _Part = _Part()
    issue: _Part = _Part()
    comment: _Part = _Part()
    object_kind: str = ""
    object_attributes: _Part = _Part()
    merge_request: _Part = _Part()


def number_in_event() -> int | None:
    """None when the event asks for nothing, as demur's own comments do."""
    if not (path := os.environ.get("GITHUB_EVENT_PATH") or os.environ.get("TRIGGER_PAYLOAD")):
        raise UsageError("No CI event names a pull request.", "Add `--pr N`.")
    try:
        event = msgspec.json.decode(read_given(Path(path), "the event's variable"), type=_Event)
    except msgspec.DecodeError as error:
        raise UsageError(f"The event in {path} cannot be read: {error}.", "Add `--pr N`.") from None
    if is_command(event.comment.body or event.object_attributes.note or ""):
        return event.issue.number if event.issue.pull_request else event.merge_request.iid
    return event.object_attributes.iid if event.object_kind == "merge_request" else event.pull_request.number


def run(repository: Repository, forge: Forge, pull: Pull, progress: Progress) -> tuple[Outcome, Published]:
    """The commit's status is pending meanwhile, and a failure if the job breaks."""
    name = status_name(forge, pull)
    forge.set_status(pull, name, "pending", "Being reviewed.")
    try:
        with scratch_folder("ci") as folder:
            # Nothing that an earlier job left on this machine is believed.
            os.environ["DEMUR_STATE_DIR"] = str(folder)
            return _run(repository, forge, pull, folder, progress)
    except Exception:
        with suppress(UsageError):
            forge.set_status(pull, name, "failure", "The job did not finish. Its log says why.")
        raise


def _run(
    repository: Repository, forge: Forge, pull: Pull, state: Path, progress: Progress
) -> tuple[Outcome, Published]:
    kept, ledger_file = CaseRef(repository, forge, pull, state), state / "ledger.json"
    forge.fetch(repository, pull)
    config, account = state / POLICY_FILE, state / "account.md"
    config.write_bytes(_trusted_policy(repository, forge))
    account.write_text(pull.account, encoding="utf-8")
    policy = load_policy(repository, pull.base, config)
    if choose_sandbox(policy.sandbox) == "none":
        raise UsageError("In CI a change runs only in a sandbox.", f'Remove `kind = "none"` from {POLICY_FILE}.')
    _refuse_exposed_keys(policy, forge)

    comments = forge.comments(pull)
    kept.restore(_case_named(summaries(comments, forge.login())))
    ledger = msgspec.json.decode(ledger_file.read_bytes(), type=Ledger) if ledger_file.exists() else Ledger()

    def save() -> None:
        ledger_file.write_bytes(msgspec.json.encode(ledger))
        kept.save()

    options = Options(str(repository.root), pull.base, pull.head, str(config), handoff=str(account), case=pull.case)
    try:
        apply_commands(repository, forge, read_case(state, pull.case), comments, ledger)
        waits = pull.is_fork and pull.head not in ledger.cleared
        outcome = check(options, progress, [_OF_A_FORK]) if waits else review(options, progress)
        case = read_case(state, pull.case)
        facts = case.keep(facts_to_decide(case))
    finally:
        save()

    def note_shown(at: datetime) -> None:
        ledger.shown.append(SummaryVersion(at, facts, outcome.pin.patch))
        save()

    return outcome, publish(repository, forge, forge.pull(pull.number), pull.case, _footer(ledger, kept), note_shown)


def _footer(ledger: Ledger, kept: CaseRef) -> str:
    """The summary ends with the answers to the last commands, and the commit in which the case was saved."""
    answers = [f"- {inert_markdown(answer)}\n" for answer in ledger.heard.values() if answer]
    return f"{''.join(answers[-_ANSWERS_SHOWN:])}\n<!-- case {kept.tip} -->"


def _case_named(own_summaries: list[Comment]) -> str | None:
    """The commit of the saved case, as `_footer` wrote it."""
    found = (re.search(r"<!-- case (\w+) -->\s*\Z", summary.body) for summary in own_summaries)
    return next((match[1] for match in found if match), None)


def _trusted_policy(repository: Repository, forge: Forge) -> bytes:
    """The default branch's present policy. An author chooses the merge base, and may own the target branch."""
    return repository.read(Tree(forge.remote(repository).fetch_branch(forge.default_branch())), POLICY_FILE) or b""


def _refuse_exposed_keys(policy: Policy, forge: Forge) -> None:
    keys = [key for vendor in catalogue().vendors.values() for key in vendor.keys]
    keys += [reviewer.api_key_env or "" for reviewer in policy.reviewers.values()]
    secrets = {os.environ.get(name, "").strip() for name in (KEY, *forge.variables, *keys)} - {""}
    for name, value in passed_through(policy.sandbox).items():
        if any(secret in value for secret in secrets):
            cause = f"sandbox.env would hand {name}, which holds one of demur's own keys, to the change's code."
            raise UsageError(cause, f"Remove it from sandbox.env in {POLICY_FILE}.")
