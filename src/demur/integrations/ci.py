"""One CI job: restore the case, hear the rulings, review, save and publish. The change is never checked out."""

import os
import re
import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from demur.backends.models import catalogue
from demur.change.git import Repository
from demur.config.policy import POLICY_FILE, load_policy, read_given
from demur.errors import UsageError
from demur.execution.environment import passed_through
from demur.execution.progress import Progress
from demur.execution.sandboxes import choose_sandbox, diagnose
from demur.integrations.case_ref import KEY, CaseRef
from demur.integrations.publishing import Published, publish, status_name, summaries
from demur.integrations.rulings import Ledger, Shown, hear, is_command
from demur.pipeline.recorded import facts_to_decide
from demur.pipeline.review import check, review
from demur.records import Record
from demur.records.objection import objection
from demur.records.options import Options
from demur.records.outcome import Outcome
from demur.records.pin import Tree
from demur.records.policy import Policy
from demur.scratch import scratch_folder
from demur.services.pulls import Pull, Pulls, fetch_commits, transfer
from demur.store.state import read_case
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


def run(repository: Repository, forge: Pulls, pull: Pull, progress: Progress) -> tuple[Outcome, Published]:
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
    repository: Repository, forge: Pulls, pull: Pull, state: Path, progress: Progress
) -> tuple[Outcome, Published]:
    kept, ledger_file = CaseRef(repository, forge, pull, state), state / "ledger.json"
    fetch_commits(repository, forge, pull)
    config, account = state / POLICY_FILE, state / "account.md"
    config.write_bytes(_trusted_policy(repository, forge))
    account.write_text(pull.account, encoding="utf-8")
    _require_sandbox(load_policy(repository, pull.base, config), forge)

    comments = forge.comments(pull)
    anchors = (re.search(r"<!-- case (\w+) -->\s*\Z", each.body) for each in summaries(comments, forge.login()))
    kept.restore(next((anchor[1] for anchor in anchors if anchor), None))
    ledger = msgspec.json.decode(ledger_file.read_bytes(), type=Ledger) if ledger_file.exists() else Ledger()

    def save() -> None:
        ledger_file.write_bytes(msgspec.json.encode(ledger))
        kept.save()

    options = Options(str(repository.root), pull.base, pull.head, str(config), handoff=str(account), case=pull.case)
    try:
        hear(repository, forge, read_case(state, pull.case), comments, ledger)
        waits = pull.is_fork and pull.head not in ledger.cleared
        outcome = check(options, progress, [_OF_A_FORK]) if waits else review(options, progress)
        case = read_case(state, pull.case)
        facts = case.keep(facts_to_decide(case))
    finally:
        save()
    answers = [f"- {inert_markdown(answer)}\n" for answer in ledger.heard.values() if answer][-_ANSWERS_SHOWN:]
    footer = f"{''.join(answers)}\n<!-- case {kept.tip} -->"

    def note_shown(at: datetime) -> None:
        ledger.shown.append(Shown(at, facts, outcome.pin.patch))
        save()

    return outcome, publish(repository, forge, forge.pull(pull.number), pull.case, footer, note_shown)


def _trusted_policy(repository: Repository, forge: Pulls) -> bytes:
    """The default branch's, as it is now: an author chooses the merge base, and may own the target branch."""
    ref = f"refs/heads/{forge.default_branch()}"
    transfer(repository, forge, "fetch", f"+{ref}:refs/demur/default")
    return repository.read(Tree("refs/demur/default"), POLICY_FILE) or b""


def _require_sandbox(policy: Policy, forge: Pulls) -> None:
    if choose_sandbox(policy.sandbox) == "none":
        usual = "sandbox-exec" if sys.platform == "darwin" else "bubblewrap"
        refusal = UsageError("In CI a change runs only in a sandbox.", f'Remove `kind = "none"` from {POLICY_FILE}.')
        raise (policy.sandbox.kind == "auto" and diagnose(usual, policy.sandbox)) or refusal
    keys = [key for vendor in catalogue().vendors.values() for key in vendor.keys]
    keys += [reviewer.api_key_env or "" for reviewer in policy.reviewers.values()]
    secrets = {os.environ.get(name, "").strip() for name in (KEY, *forge.api.login.split(" or "), *keys)} - {""}
    for name, value in passed_through(policy.sandbox).items():
        if any(secret in value for secret in secrets):
            cause = f"sandbox.env would hand {name}, which holds one of demur's own keys, to the change's code."
            raise UsageError(cause, f"Remove it from sandbox.env in {POLICY_FILE}.")
