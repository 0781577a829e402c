"""One CI job: restore the case, apply the rulings in comments, review, save and publish. Nothing is checked out."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from demur.core.errors import UsageError
from demur.core.objection import objection
from demur.core.options import Options
from demur.core.outcome import Outcome
from demur.core.pin import Tree
from demur.core.policy import Policy
from demur.integrations.ci.case_ref import KEY, CaseRef
from demur.integrations.ci.event import Queued
from demur.integrations.ci.rulings import SummaryVersion, apply_commands
from demur.integrations.forges.forge import Comment, Forge, Pull
from demur.integrations.forges.publishing import Published, publish, status_name, status_of, summaries
from demur.panel.backends.models import catalogue
from demur.pipeline.recorded import Stored, facts_to_decide
from demur.pipeline.review import check, review
from demur.repo.commits import merged_tree
from demur.repo.config.policy import POLICY_FILE, load_policy
from demur.repo.git import Repository
from demur.repo.pin import tree_of
from demur.repo.scratch import scratch_folder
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


def review_pull(repository: Repository, forge: Forge, pull: Pull, progress: Progress) -> tuple[Outcome, Published]:
    with _started(forge, pull) as state:
        kept, options = _restore(repository, forge, pull, state)
        try:
            case, facts, outcome = _review(pull, kept, options, progress)
            record = case.keep(facts)
        finally:
            kept.save()

        def note_shown(at: datetime) -> None:
            kept.ledger.shown.append(SummaryVersion(at, record, outcome.pin.patch))
            kept.save()

        return outcome, publish(repository, forge, forge.pull(pull.number), pull.case, _footer(kept), note_shown)


def review_queued(
    repository: Repository, forge: Forge, pull: Pull, queued: Queued, progress: Progress
) -> tuple[Outcome, Published]:
    """Review it again with the commits ahead of it in the queue. Only the queue's commit gets a status.

    Nothing is saved or said on the pull request, since what is ahead of it may yet leave the queue.
    """
    pull, entry = replace(pull, base=queued.base), replace(pull, head=queued.commit)
    with _started(forge, entry) as state:
        kept, options = _restore(repository, forge, pull, state)
        forge.fetch(repository, entry)
        if merged_tree(repository, pull.base, pull.head) != tree_of(repository, entry.head):
            cause = f"The queue's commit {entry.head[:8]} is not the merge of pull request {pull.number} as it is now."
            raise UsageError(cause, "Update its branch, and add it to the queue again.")
        reviewed = _review(pull, kept, options, progress)
        verdict, description = status_of(reviewed)
        verdict = "success" if verdict == "success" else "failure"  # a pending status would hold up the whole queue
        forge.set_status(entry, status_name(forge, entry), verdict, description)
        return reviewed.outcome, Published(pull.number, pull.url, entry.head, verdict, (), ())


@contextmanager
def _started(forge: Forge, pull: Pull) -> Iterator[Path]:
    """Yields an empty state folder. The commit's status is pending meanwhile, and a failure if the job breaks."""
    name = status_name(forge, pull)
    forge.set_status(pull, name, "pending", "Being reviewed.")
    try:
        with scratch_folder("ci") as folder:
            # Nothing that an earlier job left on this machine is believed.
            os.environ["DEMUR_STATE_DIR"] = str(folder)
            yield folder
    except Exception:
        with suppress(UsageError):
            forge.set_status(pull, name, "failure", "The job did not finish. Its log says why.")
        raise


def _restore(repository: Repository, forge: Forge, pull: Pull, state: Path) -> tuple[CaseRef, Options]:
    """Fill the state folder with the policy and the case, and apply the new rulings."""
    kept = CaseRef(repository, forge, pull, state)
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
    apply_commands(repository, forge, kept.case(), comments, kept.ledger)
    return kept, Options(str(repository.root), pull.base, pull.head, str(config), handoff=str(account), case=pull.case)


def _review(pull: Pull, kept: CaseRef, options: Options, progress: Progress) -> Stored:
    waits = pull.is_fork and pull.head not in kept.ledger.cleared
    outcome = check(options, progress, [_OF_A_FORK]) if waits else review(options, progress)
    case = kept.case()
    return Stored(case, facts_to_decide(case), outcome)


def _footer(kept: CaseRef) -> str:
    """The summary ends with the answers to the last commands, and the commit in which the case was saved."""
    answers = [f"- {inert_markdown(answer)}\n" for answer in kept.ledger.heard.values() if answer]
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
