"""From a repository's remotes to its forge, and commits to and from there."""

import os
import re

from demur.core.errors import UsageError
from demur.integrations.services.forges import project_at, remote_urls
from demur.integrations.services.github_pulls import GitHubPulls
from demur.integrations.services.gitlab_pulls import GitLabPulls
from demur.integrations.services.pulls import Pull, Pulls
from demur.repo.git import Repository

_FLAGS = {
    "fetch": ("--quiet", "--no-recurse-submodules", "--no-tags", "--no-write-fetch-head"),
    "push": ("--quiet", "--no-recurse-submodules"),
    "ls-remote": (),
}
_OVER_SSH = re.compile(r"(ssh://)?\w+@[^/]+[:/].*")


def forge_of(repository: Repository) -> Pulls:
    for kind in (GitHubPulls, GitLabPulls):
        if (forge := kind(repository)).project:
            return forge
    remedy = "Add the project's remote. For a server of your own, set GH_HOST or GITLAB_HOST to its address."
    raise UsageError("No remote of this repository is on GitHub or GitLab.", remedy)


def transfer(repository: Repository, forge: Pulls, verb: str, *args: str) -> str:
    """`git fetch`, `push` or `ls-remote`."""
    try:
        options = (*repository.apart(), *_login(forge))
        return repository.run(*options, verb, *_FLAGS[verb], _remote(repository, forge), *args).decode()
    except UsageError as error:
        remedy = f"Check the branch, and that the token in {forge.api.login} may {verb}. Then run this again."
        raise UsageError(error.cause, remedy) from None


def _login(forge: Pulls) -> tuple[str, ...]:
    """Git reads the token from the environment, and only for the forge's host."""
    if not (variable := next(filter(os.environ.get, forge.variables), None)):
        return ()
    key = f"credential.{forge.site}.helper"
    helper = f'!f() {{ echo username=x-access-token; echo "password=${variable}"; }}; f'
    return "-c", f"{key}=", "-c", f"{key}={helper}"


def _remote(repository: Repository, forge: Pulls) -> str:
    """A person's SSH remote as it is. A CI job's holds a login of its own, which may not push."""
    for url in remote_urls(repository):
        if _OVER_SSH.fullmatch(url) and project_at(url, forge.site) == forge.project:
            return url
    return f"{forge.site}/{forge.project}.git"


def fetch_commits(repository: Repository, forge: Pulls, pull: Pull) -> None:
    """Objects only: no branch or file of the user's changes."""
    if absent := [commit for commit in (pull.base, pull.head) if not repository.commit(commit)]:
        transfer(repository, forge, "fetch", *absent)


def read_pull(repository: Repository, number: int) -> Pull:
    forge = forge_of(repository)
    pull = forge.pull(number)
    fetch_commits(repository, forge, pull)
    return pull
