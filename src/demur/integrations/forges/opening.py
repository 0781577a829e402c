"""Find the pull request of a case, or push its branch and open one."""

from demur.core.errors import UsageError
from demur.core.outcome import Outcome
from demur.integrations.forges.forge import PACKET_END, PACKET_START, Forge, Pull
from demur.pipeline.recorded import current_case, facts_to_decide
from demur.repo.commits import log
from demur.repo.git import Repository
from demur.repo.pin import tree_of
from demur.repo.remote import remote_urls
from demur.views.markdown import inert_title, markdown_of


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
