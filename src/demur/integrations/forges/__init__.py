"""GitHub and GitLab: read a pull request, open one, and publish a verdict on it."""

from demur.core.errors import UsageError
from demur.integrations.forges.forge import Forge, Pull
from demur.integrations.forges.github import GitHub
from demur.integrations.forges.gitlab import GitLab
from demur.repo.git import Repository


def forge_of(repository: Repository) -> Forge:
    for kind in (GitHub, GitLab):
        if (forge := kind(repository)).project:
            return forge
    remedy = "Add the project's remote. For a server of your own, set GH_HOST or GITLAB_HOST to its address."
    raise UsageError("No remote of this repository is on GitHub or GitLab.", remedy)


def read_pull(repository: Repository, number: int) -> Pull:
    """Its commits are fetched too."""
    forge = forge_of(repository)
    pull = forge.pull(number)
    forge.fetch(repository, pull)
    return pull
