"""A repository's remotes, and transfers to and from one."""

from dataclasses import dataclass

from demur.core.errors import UsageError
from demur.repo.git import Repository


def remote_urls(repository: Repository) -> dict[str, str]:
    """By name. A fork's tickets and pull requests are kept upstream, so that remote comes first, and then `origin`."""
    names = sorted(repository.line("remote").split(), key=lambda name: (name != "upstream", name != "origin"))
    return {name: repository.ask("remote", "get-url", "--", name, no=(2,)) or "" for name in names}


@dataclass(frozen=True)
class Remote:
    repository: Repository
    url: str
    site: str
    """The only host that is given the token."""
    token_variable: str
    """Git reads the token from it, so that it is on no command line. Empty when there is no token."""
    login: str
    """Where a token is set, for messages."""

    def fetch(self, *refspecs: str) -> None:
        flags = ("--quiet", "--no-recurse-submodules", "--no-tags", "--no-write-fetch-head")
        self._run("fetch", *flags, self.url, *refspecs)

    def fetch_branch(self, branch: str) -> str:
        """Returns the ref of demur's own that now holds its tip."""
        self.fetch(f"+refs/heads/{branch}:refs/demur/default")
        return "refs/demur/default"

    def push(self, commit: str, ref: str) -> None:
        """Never by force."""
        self._run("push", "--quiet", "--no-recurse-submodules", self.url, f"{commit}:{ref}")

    def tip(self, ref: str) -> str | None:
        listed = (line.split("\t") for line in self._run("ls-remote", self.url, ref).splitlines())
        return next((tip for tip, name in listed if name == ref), None)

    def _run(self, verb: str, *args: str) -> str:
        key = f"credential.{self.site}.helper"
        helper = f'!f() {{ echo username=x-access-token; echo "password=${self.token_variable}"; }}; f'
        login = ("-c", f"{key}=", "-c", f"{key}={helper}") if self.token_variable else ()
        try:
            return self.repository.line(*self.repository.apart(), *login, verb, *args)
        except UsageError as error:
            remedy = f"Check the branch, and that the token in {self.login} may {verb}. Then run this again."
            raise UsageError(error.cause, remedy) from None
