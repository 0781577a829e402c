"""Pull requests on GitHub."""

import dataclasses
from datetime import datetime
from urllib.parse import quote

from demur.core.errors import UsageError
from demur.core.record import Record
from demur.integrations.services.forges import GitHub
from demur.integrations.services.pulls import Comment, Place, Pull, Sha, State


class _User(Record, frozen=True):
    login: str = ""
    id: int = 0
    type: str = ""


class _Repository(Record, frozen=True):
    id: int
    default_branch: str = ""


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

    def plain(self) -> Pull:
        return Pull(
            number=self.number,
            url=self.html_url,
            title=self.title,
            text=self.body or "",
            base=self.base.sha,
            head=self.head.sha,
            target=self.base.ref,
            branch=self.head.ref,
            is_fork=not (self.head.repo and self.base.repo and self.head.repo.id == self.base.repo.id),
            is_open=self.state == "open",
        )


class _Comment(Record, frozen=True):
    id: int
    user: _User | None
    created_at: datetime
    updated_at: datetime
    body: str = ""

    def plain(self) -> Comment:
        user = self.user or _User()
        return Comment(self.id, self.body, user.login, user.id, self.created_at, self.updated_at)


class _Access(Record, frozen=True):
    permission: str
    user: _User | None = None


class _Viewer(Record, frozen=True):
    data: dict[str, _User] | None = None


class GitHubPulls(GitHub):
    def login(self) -> str:
        # REST's /user refuses the token of a workflow or an app.
        graph = dataclasses.replace(self.api, url=self.api.url.removesuffix("/v3"))
        answer = graph.send("POST", "/graphql", _Viewer, {"query": "{ viewer { login } }"})
        if not (login := (answer.data or {}).get("viewer", _User()).login):
            raise UsageError("GitHub does not say whose token this is.", f"Check {self.api.login}, and try again.")
        return login

    def default_branch(self) -> str:
        return self.api.get(self.path(), _Repository).default_branch

    def pull(self, number: int) -> Pull:
        return self.api.get(f"{self.path()}/pulls/{number}", _Pull).plain()

    def pull_from(self, branch: str) -> Pull | None:
        head = f"{(self.project or '').partition('/')[0]}:{branch}"
        return next((each.plain() for each in self.api.pages(f"{self.path()}/pulls", _Pull, head=head)), None)

    def open_pull(self, branch: str, target: str, title: str, text: str) -> Pull:
        body = {"head": branch, "base": target, "title": title, "body": text}
        return self.api.send("POST", f"{self.path()}/pulls", _Pull, body).plain()

    def comments(self, pull: Pull) -> list[Comment]:
        return [each.plain() for each in self.api.pages(f"{self.path()}/issues/{pull.number}/comments", _Comment)]

    def inline_comments(self, pull: Pull) -> list[Comment]:
        return [each.plain() for each in self.api.pages(f"{self.path()}/pulls/{pull.number}/comments", _Comment)]

    def write_comment(self, pull: Pull, body: str, replacing: Comment | None) -> Comment:
        method, path = ("PATCH", f"comments/{replacing.id}") if replacing else ("POST", f"{pull.number}/comments")
        return self.api.send(method, f"{self.path()}/issues/{path}", _Comment, {"body": body}).plain()

    def delete_comment(self, pull: Pull, comment: Comment) -> None:
        self.api.send("DELETE", f"{self.path()}/issues/comments/{comment.id}", object, {})

    def comment_at(self, pull: Pull, place: Place, body: str) -> None:
        where: dict[str, object] = {"line": place.last, "side": "RIGHT"} if place.last else {"subject_type": "file"}
        if place.first != place.last:
            where |= {"start_line": place.first, "start_side": "RIGHT"}
        comment = {"body": body, "commit_id": pull.head, "path": place.path, **where}
        self.api.send("POST", f"{self.path()}/pulls/{pull.number}/comments", object, comment)

    def suggestion_tag(self, place: Place) -> str:
        return "suggestion"

    def set_status(self, pull: Pull, name: str, state: State, description: str) -> None:
        status = {"context": name, "state": state, "description": description, "target_url": pull.url}
        self.api.send("POST", f"{self.path()}/statuses/{pull.head}", object, status)

    def may_rule(self, comment: Comment) -> bool:
        if not comment.login:
            return False
        path = f"{self.path()}/collaborators/{quote(comment.login, safe='')}/permission"
        access = self.api.get_if_there(path, _Access)
        if not access or not access.user:
            return False
        return access.permission in ("admin", "write") and access.user.type == "User"
