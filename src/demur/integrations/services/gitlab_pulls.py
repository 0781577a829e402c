"""Merge requests on GitLab."""

from datetime import datetime
from urllib.parse import quote

from demur.core.errors import UsageError
from demur.core.record import Record
from demur.integrations.services.forges import GitLab
from demur.integrations.services.http import Refused
from demur.integrations.services.pulls import Comment, Place, Pull, Sha, State

_DEVELOPER = 30


class _User(Record, frozen=True):
    id: int
    username: str
    bot: bool | None = None
    access_level: int = 0


class _Project(Record, frozen=True):
    default_branch: str


class _Refs(Record, frozen=True):
    base_sha: Sha
    start_sha: Sha
    head_sha: Sha


class _Request(Record, frozen=True):
    iid: int
    web_url: str
    state: str
    title: str
    description: str | None
    sha: Sha
    source_branch: str
    target_branch: str
    source_project_id: int | None
    target_project_id: int
    diff_refs: _Refs | None = None
    """Absent from lists, and empty for some moments after the request is opened."""


class _Commit(Record, frozen=True):
    id: Sha


class _Branch(Record, frozen=True):
    commit: _Commit


class _Note(Record, frozen=True):
    id: int
    body: str
    author: _User
    created_at: datetime
    updated_at: datetime
    system: bool = False

    def plain(self) -> Comment:
        return Comment(self.id, self.body, self.author.username, self.author.id, self.created_at, self.updated_at)


class GitLabPulls(GitLab):
    def login(self) -> str:
        return self.api.get("/user", _User).username

    def default_branch(self) -> str:
        return self.api.get(self.path(), _Project).default_branch

    def pull(self, number: int) -> Pull:
        return self._plain(self.api.get(self._at(number), _Request))

    def pull_from(self, branch: str) -> Pull | None:
        listed = self.api.pages(f"{self.path()}/merge_requests", _Request, source_branch=branch, state="opened")
        return next((self.pull(each.iid) for each in listed if each.source_project_id == each.target_project_id), None)

    def open_pull(self, branch: str, target: str, title: str, text: str) -> Pull:
        body = {"source_branch": branch, "target_branch": target, "title": title, "description": text}
        return self._plain(self.api.send("POST", f"{self.path()}/merge_requests", _Request, body))

    def comments(self, pull: Pull) -> list[Comment]:
        notes = self.api.pages(f"{self._at(pull.number)}/notes", _Note, sort="asc", order_by="created_at")
        return [note.plain() for note in notes if not note.system]

    def inline_comments(self, pull: Pull) -> list[Comment]:
        return self.comments(pull)

    def write_comment(self, pull: Pull, body: str, replacing: Comment | None) -> Comment:
        method, path = ("PUT", f"notes/{replacing.id}") if replacing else ("POST", "notes")
        return self.api.send(method, f"{self._at(pull.number)}/{path}", _Note, {"body": body}).plain()

    def delete_comment(self, pull: Pull, comment: Comment) -> None:
        self.api.send("DELETE", f"{self._at(pull.number)}/notes/{comment.id}", object, {})

    def comment_at(self, pull: Pull, place: Place, body: str) -> None:
        refs = self.api.get(self._at(pull.number), _Request).diff_refs
        if not refs or refs.head_sha != pull.head:
            raise UsageError(f"GitLab has no diff of {pull.head[:8]} yet.", "Run the same command again in a moment.")
        lines = {key: line for key, line in (("new_line", place.last), ("old_line", place.old_last)) if line}
        position = {"base_sha": refs.base_sha, "start_sha": refs.start_sha, "head_sha": refs.head_sha, **lines}
        position |= {"position_type": "text" if lines else "file", "new_path": place.path, "old_path": place.old_path}
        self.api.send("POST", f"{self._at(pull.number)}/discussions", object, {"body": body, "position": position})

    def suggestion_tag(self, place: Place) -> str:
        return f"suggestion:-{(place.last or 0) - (place.first or 0)}+0"

    def set_status(self, pull: Pull, name: str, state: State, description: str) -> None:
        ref = f"refs/merge-requests/{pull.number}/head" if pull.is_fork else pull.branch
        status = {"name": name, "state": state.replace("failure", "failed"), "description": description, "ref": ref}
        try:
            self.api.send("POST", f"{self.path()}/statuses/{pull.head}", object, status | {"target_url": pull.url})
        except Refused as refusal:
            if state != "pending" or "Cannot transition status" not in refusal.cause:  # it is pending already
                raise

    def may_rule(self, comment: Comment) -> bool:
        member = self.api.get_if_there(f"{self.path()}/members/all/{comment.user}", _User)
        if not member or member.access_level < _DEVELOPER:
            return False
        return self.api.get(f"/users/{comment.user}", _User).bot is False

    def _at(self, number: int) -> str:
        return f"{self.path()}/merge_requests/{number}"

    def _plain(self, request: _Request) -> Pull:
        if request.diff_refs and request.diff_refs.head_sha == request.sha:
            base = request.diff_refs.start_sha
        else:
            target = quote(request.target_branch, safe="")
            base = self.api.get(f"{self.path()}/repository/branches/{target}", _Branch).commit.id
        return Pull(
            number=request.iid,
            url=request.web_url,
            title=request.title,
            text=request.description or "",
            base=base,
            head=request.sha,
            target=request.target_branch,
            branch=request.source_branch,
            is_fork=request.source_project_id != request.target_project_id,
            is_open=request.state == "opened",
        )
