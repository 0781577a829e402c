"""GitHub's API."""

import dataclasses
from urllib.parse import quote

from demur.core.errors import UsageError
from demur.core.record import Record
from demur.integrations.forges.forge import Comment, DiffRange, Forge, Pull, Sha, State, User
from demur.integrations.http import Api, address, token
from demur.repo.git import Repository


class _User(User, frozen=True):
    type: str = ""


class _Repository(Record, frozen=True):
    id: int


class _End(Record, frozen=True):
    sha: Sha
    ref: str
    repo: _Repository | None
    """None once a fork is deleted."""


class _Pull(Record, frozen=True):
    number: int
    html_url: str
    state: str
    title: str
    body: str | None
    base: _End
    head: _End


class _Commit(Record, frozen=True):
    sha: Sha


class _Branch(Record, frozen=True):
    commit: _Commit | None = None


class _Access(Record, frozen=True):
    permission: str
    user: _User | None = None


class _Viewer(Record, frozen=True):
    data: dict[str, _User] | None = None


class GitHub(Forge):
    _id_prefix = "gh"

    def __init__(self, repository: Repository | None, project: str | None = None) -> None:
        site = address("GITHUB_SERVER_URL", "GH_HOST", default="https://github.com")
        hosted = site.endswith(("//github.com", ".ghe.com"))
        url = address("GITHUB_API_URL", default=site.replace("//", "//api.") if hosted else f"{site}/api/v3")
        # As for `gh`, a person's GH_TOKEN is not for a server of their company's. In Actions the job's token is.
        own = hosted or address("GITHUB_SERVER_URL")
        self.variables = ("GH_TOKEN", "GITHUB_TOKEN") if own else ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        api = Api("GitHub", url, " or ".join(self.variables), token(*self.variables), headers=headers)
        super().__init__(api, site, repository, project)

    def login(self) -> str:
        # REST's /user refuses the token of a workflow or an app.
        graph = dataclasses.replace(self.api, url=self.api.url.removesuffix("/v3"))
        answer = graph.send("POST", "/graphql", _Viewer, {"query": "{ viewer { login } }"})
        if not (login := (answer.data or {}).get("viewer", _User()).login):
            raise UsageError("GitHub does not say whose token this is.", f"Check {self.api.login}, and try again.")
        return login

    def pull(self, number: int) -> Pull:
        return self._as_pull(self.api.get(f"{self.path()}/pulls/{number}", _Pull))

    def pull_from(self, branch: str) -> Pull | None:
        head = f"{(self.project or '').partition('/')[0]}:{branch}"
        return next(map(self._as_pull, self.api.pages(f"{self.path()}/pulls", _Pull, head=head)), None)

    def open_pull(self, branch: str, target: str, title: str, text: str) -> Pull:
        body = {"head": branch, "base": target, "title": title, "body": text}
        return self._as_pull(self.api.send("POST", f"{self.path()}/pulls", _Pull, body))

    def comments(self, pull: Pull, *, inline: bool = False) -> list[Comment]:
        return list(self.api.pages(f"{self.path()}/{'pulls' if inline else 'issues'}/{pull.number}/comments", Comment))

    def comment_at(self, pull: Pull, place: DiffRange, body: str) -> None:
        where: dict[str, object] = {"line": place.last, "side": "RIGHT"} if place.last else {"subject_type": "file"}
        if place.first != place.last:
            where |= {"start_line": place.first, "start_side": "RIGHT"}
        comment = {"body": body, "commit_id": pull.head, "path": place.path, **where}
        self.api.send("POST", f"{self.path()}/pulls/{pull.number}/comments", object, comment)

    def suggestion_tag(self, place: DiffRange) -> str:
        return "suggestion"

    def set_status(self, pull: Pull, name: str, state: State, description: str) -> None:
        status = {"context": name, "state": state, "description": description, "target_url": pull.url}
        self.api.send("POST", f"{self.path()}/statuses/{pull.head}", object, status)

    def may_rule(self, user: User) -> bool:
        access = self.api.get_if_there(f"{self.path()}/collaborators/{quote(user.login, safe='')}/permission", _Access)
        return bool(access and access.permission in ("admin", "write") and access.user and access.user.type == "User")

    def _project_path(self, project: str) -> str:
        return f"/repos/{quote(project)}"

    def _comment_path(self, pull: Pull, comment: Comment | None) -> str:
        return f"{self.path()}/issues/" + (f"comments/{comment.id}" if comment else f"{pull.number}/comments")

    def _issues_since(self, time: str) -> dict[str, str]:
        return {"state": "all", "since": time}

    def _as_pull(self, pull: _Pull) -> Pull:
        # `base.sha` stays where it was at the pull request's last push.
        is_open, target = pull.state == "open", quote(pull.base.ref)
        branch = self.api.get_if_there(f"{self.path()}/branches/{target}", _Branch) if is_open else None
        return Pull(
            number=pull.number,
            url=pull.html_url,
            title=pull.title,
            text=pull.body or "",
            base=branch.commit.sha if branch and branch.commit else pull.base.sha,
            head=pull.head.sha,
            target=pull.base.ref,
            branch=pull.head.ref,
            is_fork=not pull.head.repo or pull.head.repo != pull.base.repo,
            is_open=is_open,
        )
