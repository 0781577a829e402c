"""GitHub and GitLab: read a pull request, open one, and publish a verdict on it."""

from pathlib import Path

from msgspec.structs import replace

from demur.core.errors import UsageError
from demur.core.options import Options
from demur.integrations.forges.forge import Forge
from demur.integrations.forges.github import GitHub
from demur.integrations.forges.gitlab import GitLab
from demur.repo.git import Repository


def forge_of(repository: Repository) -> Forge:
    for kind in (GitHub, GitLab):
        if (forge := kind(repository)).project:
            return forge
    remedy = "Add the project's remote. For a server of your own, set GH_HOST or GITLAB_HOST to its address."
    raise UsageError("No remote of this repository is on GitHub or GitLab.", remedy)


def with_pull_request(options: Options, number: int) -> Options:
    """The flags that `--pr` stands for. Its commits are fetched too."""
    if flag := next((flag for flag in ("base", "head", "artifact", "case") if getattr(options, flag)), None):
        raise UsageError(f"--{flag} does not go with --pr, which says what is reviewed.", "Leave one of them out.")
    with Repository(Path(options.cwd)) as repository:
        forge = forge_of(repository)
        pull = forge.pull(number)
        forge.fetch(repository, pull)
    return replace(options, base=pull.base, head=pull.head, case=pull.case, description=pull.account)
