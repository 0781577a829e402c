"""GitHub and GitLab. The environment names the one host of each, and a remote on that host names the project."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import datetime
from typing import ClassVar
from urllib.parse import quote, urlsplit

from msgspec import field

from demur.core.errors import UsageError
from demur.core.record import Record
from demur.integrations.services.http import Service, address, token
from demur.integrations.services.tracker import Draft, Ticket
from demur.repo.git import Repository


class _Issue(Record, frozen=True):
    title: str
    url: str = field(name="html_url")
    body: str | None = None


class _GitLabIssue(_Issue, frozen=True):
    url: str = field(name="web_url")
    body: str | None = field(default=None, name="description")


class _Forge(ABC):
    lag = 60
    variables: tuple[str, ...]
    _id_prefix: ClassVar[str]
    _issue: ClassVar[type[_Issue]]
    _body_key: ClassVar[str]

    def __init__(self, api: Service, site: str, repository: Repository | None, project: str | None) -> None:
        self.api, self.site = api, site
        self.project = project or (_remote_project(repository, site) if repository else None)

    @abstractmethod
    def path(self, project: str | None = None) -> str:
        """Of a project in the API; by default, of its own."""

    @abstractmethod
    def _issues_since(self, time: str) -> dict[str, str]:
        """The query that lists them, open or closed."""

    @property
    def destination(self) -> str | None:
        return self.project and f"{self.site}/{self.project}"

    def serves(self, reference: re.Match[str]) -> bool:
        return self._project_of(reference) is not None

    def read(self, reference: re.Match[str]) -> Ticket:
        project, number = self._project_of(reference) or "", reference["id"]
        issue = self.api.get(f"{self.path(project)}/issues/{quote(number, safe='')}", self._issue)
        is_own = project.lower() == (self.project or "").lower()
        return Ticket(f"{self._id_prefix if is_own else project}-{number}", issue.title, issue.body or "")

    def create(self, draft: Draft) -> str:
        body = {"title": draft.quiet_title, self._body_key: draft.markdown}
        return self.api.send("POST", f"{self.path()}/issues", self._issue, body).url

    def find(self, marker: str, since: datetime) -> str | None:
        # The list and not the search, whose index lags.
        query = self._issues_since(f"{since:%Y-%m-%dT%H:%M:%SZ}")
        issues = self.api.pages(f"{self.path()}/issues", self._issue, **query)
        return next((issue.url for issue in issues if marker in (issue.body or "")), None)

    def _project_of(self, reference: re.Match[str]) -> str | None:
        named = reference.groupdict()
        if named.get("url"):
            return project_at(named["url"], self.site)
        return self.project and (named.get("project") or self.project)


class GitHub(_Forge):
    _id_prefix, _issue, _body_key = "gh", _Issue, "body"

    def __init__(self, repository: Repository | None, project: str | None = None) -> None:
        site = address("GITHUB_SERVER_URL", "GH_HOST", default="https://github.com")
        hosted = site.endswith(("//github.com", ".ghe.com"))
        url = address("GITHUB_API_URL", default=site.replace("//", "//api.") if hosted else f"{site}/api/v3")
        # As for `gh`, a person's GH_TOKEN is not for a server of their company's. In Actions the job's token is.
        own = hosted or address("GITHUB_SERVER_URL")
        self.variables = ("GH_TOKEN", "GITHUB_TOKEN") if own else ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        api = Service("GitHub", url, " or ".join(self.variables), token(*self.variables), headers=headers)
        super().__init__(api, site, repository, project)

    def path(self, project: str | None = None) -> str:
        return f"/repos/{quote(_checked(project or self.project))}"

    def _issues_since(self, time: str) -> dict[str, str]:
        return {"state": "all", "since": time}


class GitLab(_Forge):
    _id_prefix, _issue, _body_key = "gl", _GitLabIssue, "description"

    def __init__(self, repository: Repository | None, project: str | None = None) -> None:
        site = address("GITLAB_HOST", "CI_SERVER_URL", default="https://gitlab.com")
        self.variables = ("GITLAB_TOKEN",)
        api = Service("GitLab", f"{site}/api/v4", "GITLAB_TOKEN", token(*self.variables))
        super().__init__(api, site, repository, project)

    def path(self, project: str | None = None) -> str:
        return f"/projects/{quote(_checked(project or self.project), safe='')}"

    def _issues_since(self, time: str) -> dict[str, str]:
        return {"created_after": time}


def remote_urls(repository: Repository) -> Iterator[str]:
    """A fork's tickets and pull requests are kept upstream, so that remote comes before `origin`."""
    names = sorted((repository.ask("remote") or "").split(), key=lambda name: (name != "upstream", name != "origin"))
    return (repository.ask("remote", "get-url", "--", name) or "" for name in names)


def _remote_project(repository: Repository, site: str) -> str | None:
    return next(filter(None, (project_at(url, site) for url in remote_urls(repository))), None)


def project_at(url: str, site: str) -> str | None:
    """From a page's address, or a remote in any of git's spellings."""
    parts = re.fullmatch(r"(?:[\w+]+://)?(?:[^/]*@)?(?:www\.|ssh\.)?([^/:]+)(?::\d+(?=/))?[:/]/?(.+?)(\.git)?/?", url)
    home = urlsplit(site)
    if not parts or home.hostname not in (parts[1].lower(), f"www.{parts[1].lower()}", f"ssh.{parts[1].lower()}"):
        return None
    return parts[2].removeprefix(f"{home.path[1:]}/")


def _checked(project: str | None) -> str:
    if not project or {"", ".", ".."} & set(project.split("/")):
        raise UsageError(f"{project or 'Nothing here'} names no project.", "Name it as OWNER/NAME, or add its remote.")
    return project
