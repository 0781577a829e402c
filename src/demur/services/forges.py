"""GitHub and GitLab. The environment names the one host of each, and a remote on that host names the project."""

import re
from datetime import datetime
from urllib.parse import quote, urlsplit

from demur.change.git import Repository
from demur.errors import UsageError
from demur.records import Record
from demur.services.http import Service, address, token
from demur.services.tracker import Draft, Ticket


class _Forge:
    lag = 60

    def __init__(self, api: Service, site: str, repository: Repository | None, project: str | None) -> None:
        self.api, self.site = api, site
        self.project = project or (remote_project(repository, site) if repository else None)

    @property
    def destination(self) -> str | None:
        return self.project and f"{self.site}/{self.project}"

    def serves(self, reference: re.Match[str]) -> bool:
        return self._project_of(reference) is not None

    def _project_of(self, reference: re.Match[str]) -> str | None:
        named = reference.groupdict()
        if named.get("url"):
            return project_at(named["url"], self.site)
        return self.project and (named.get("project") or self.project)

    def _id(self, prefix: str, reference: re.Match[str]) -> str:
        project = self._project_of(reference) or ""
        return f"{prefix if project.lower() == (self.project or '').lower() else project}-{reference['id']}"


class _GitHubIssue(Record, frozen=True):
    title: str
    html_url: str
    body: str | None = None


class GitHub(_Forge):
    def __init__(self, repository: Repository | None, project: str | None = None) -> None:
        site = address("GITHUB_SERVER_URL", "GH_HOST", default="https://github.com")
        hosted = site.endswith(("//github.com", ".ghe.com"))
        url = address("GITHUB_API_URL", default=site.replace("//", "//api.") if hosted else f"{site}/api/v3")
        # As for `gh`, a person's GH_TOKEN is not for a server of their company's. In Actions the job's token is.
        own = hosted or address("GITHUB_SERVER_URL")
        variables = ("GH_TOKEN", "GITHUB_TOKEN") if own else ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        api = Service("GitHub", url, " or ".join(variables), token(*variables), headers=headers)
        super().__init__(api, site, repository, project)

    def path(self, project: str | None = None) -> str:
        return f"/repos/{quote(_checked(project or self.project))}"

    def read(self, reference: re.Match[str]) -> Ticket:
        path = f"{self.path(self._project_of(reference))}/issues/{quote(reference['id'], safe='')}"
        issue = self.api.get(path, _GitHubIssue)
        return Ticket(self._id("gh", reference), issue.title, issue.body or "")

    def create(self, draft: Draft) -> str:
        body = {"title": draft.quiet_title, "body": draft.markdown}
        return self.api.send("POST", f"{self.path()}/issues", _GitHubIssue, body).html_url

    def find(self, marker: str, since: datetime) -> str | None:
        # The list and not the search, whose index lags.
        issues = self.api.pages(f"{self.path()}/issues", _GitHubIssue, state="all", since=f"{since:%Y-%m-%dT%H:%M:%SZ}")
        return next((issue.html_url for issue in issues if marker in (issue.body or "")), None)


class _GitLabIssue(Record, frozen=True):
    title: str
    web_url: str
    description: str | None = None


class GitLab(_Forge):
    def __init__(self, repository: Repository | None, project: str | None = None) -> None:
        site = address("GITLAB_HOST", "CI_SERVER_URL", default="https://gitlab.com")
        api = Service("GitLab", f"{site}/api/v4", "GITLAB_TOKEN", token("GITLAB_TOKEN"))
        super().__init__(api, site, repository, project)

    def path(self, project: str | None = None) -> str:
        return f"/projects/{quote(_checked(project or self.project), safe='')}"

    def read(self, reference: re.Match[str]) -> Ticket:
        path = f"{self.path(self._project_of(reference))}/issues/{quote(reference['id'], safe='')}"
        issue = self.api.get(path, _GitLabIssue)
        return Ticket(self._id("gl", reference), issue.title, issue.description or "")

    def create(self, draft: Draft) -> str:
        body = {"title": draft.quiet_title, "description": draft.markdown}
        return self.api.send("POST", f"{self.path()}/issues", _GitLabIssue, body).web_url

    def find(self, marker: str, since: datetime) -> str | None:
        issues = self.api.pages(f"{self.path()}/issues", _GitLabIssue, created_after=f"{since:%Y-%m-%dT%H:%M:%SZ}")
        return next((issue.web_url for issue in issues if marker in (issue.description or "")), None)


def remote_project(repository: Repository, site: str) -> str | None:
    """A fork's tickets are kept upstream, so that remote comes before `origin`."""
    remotes = sorted((repository.ask("remote") or "").split(), key=lambda name: (name != "upstream", name != "origin"))
    urls = (repository.ask("remote", "get-url", "--", name) or "" for name in remotes)
    return next(filter(None, (project_at(url, site) for url in urls)), None)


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
