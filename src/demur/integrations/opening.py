"""Find the pull request of a case, or push its branch and open one."""

from demur.core.errors import UsageError
from demur.core.outcome import Outcome
from demur.core.rules.verdict import settle
from demur.integrations.services.forges import project_at
from demur.integrations.services.pulls import PACKET_END, PACKET_START, Pull, Pulls
from demur.integrations.services.remotes import transfer
from demur.integrations.services.tracker import quiet_title
from demur.pipeline.recorded import current_case, facts_to_decide
from demur.repo.git import Repository
from demur.repo.pin import tree_of
from demur.views.markdown import markdown_of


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
    _refuse_secrets(outcome)
    if project_at(repository.ask("remote", "get-url", "origin") or "", forge.site) != forge.project:
        remedy = "Push to your fork and open the pull request there, then run `demur publish --pr N`."
        raise UsageError(f"origin is not {forge.project}.", remedy)
    transfer(repository, forge, "push", f"{pin.head}:refs/heads/{branch}")
    if pull := forge.pull_from(branch):
        return pull
    subjects = repository.ask("log", "--no-show-signature", "--reverse", "--format=%s", f"{pin.base}..{pin.head}")
    title = quiet_title((subjects or branch).partition("\n")[0])
    return forge.open_pull(branch, target, title, f"{PACKET_START}\n{markdown_of(outcome)}\n\n{PACKET_END}")


def _refuse_secrets(outcome: Outcome) -> None:
    for raised in outcome.standing:
        if raised.code == "secret_added":
            raise UsageError("The change adds a secret, which a push would give away.", "Remove it from its commits.")
        if raised.code == "gate_error" and raised.message.startswith("the secrets gate"):
            raise UsageError(
                "The change could not be searched for secrets.", "`demur show` says why. Nothing was pushed."
            )
