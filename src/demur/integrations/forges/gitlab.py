"""GitLab's API, in which a pull request is a merge request and a comment is a note."""

import dataclasses
from urllib.parse import quote

from msgspec import field

from demur.core.errors import UsageError
from demur.core.record import Record
from demur.integrations.forges.forge import Comment, DiffRange, Forge, Issue, Pull, Sha, State, User
from demur.integrations.http import Api, NotDone, address, token
from demur.repo.git import Repository

_DEVELOPER = 30


class _User(User, frozen=True):
    login: str = field(default="", name="username")
    bot: bool | None = None
    access_level: int = 0


class _Note(Comment, frozen=True):
    user: _User | None = field(default=None, name="author")
    system: bool = False
    resolved: bool | None = None
    """None if it cannot be resolved."""


class _Thread(Record, frozen=True):
    id: str
    notes: list[_Note]


class _Edit(Record, frozen=True):
    editor: object = field(name="lastEditedBy")


class _EditAnswer(Record, frozen=True):
    data: dict[str, _Edit]


class _Issue(Issue, frozen=True):
    url: str = field(name="web_url")
    body: str | None = field(default=None, name="description")


class _Refs(Record, frozen=True):
    base_sha: Sha
    start_sha: Sha
    head_sha: Sha


class _Pipeline(Record, frozen=True):
    id: int
    project_id: int
    sha: Sha
    ref: str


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
    head_pipeline: _Pipeline | None = None


class _Commit(Record, frozen=True):
    id: Sha
    parent_ids: tuple[Sha, ...] = ()


class _Branch(Record, frozen=True):
    commit: _Commit


class GitLab(Forge):
    variables = ("GITLAB_TOKEN",)
    _id_prefix = "gl"
    _issue = _Issue
    _comment = _Note
    _body_key = "description"
    _edit_method = "PUT"

    def __init__(self, repository: Repository | None, project: str | None = None) -> None:
        site = address("GITLAB_HOST", "CI_SERVER_URL", default="https://gitlab.com")
        api = Api("GitLab", f"{site}/api/v4", "GITLAB_TOKEN", token(*self.variables))
        super().__init__(api, site, repository, project)

    def login(self) -> str:
        if not (login := self.api.get("/user", _User).login):
            raise UsageError("GitLab does not say whose token this is.", f"Check {self.api.login}, and try again.")
        return login

    def pull(self, number: int) -> Pull:
        return self._as_pull(self.api.get(self._at(number), _Request))

    def pull_from(self, branch: str) -> Pull | None:
        listed = self.api.pages(f"{self.path()}/merge_requests", _Request, source_branch=branch, state="opened")
        return next((self.pull(each.iid) for each in listed if each.source_project_id == each.target_project_id), None)

    def open_pull(self, branch: str, target: str, title: str, text: str) -> Pull:
        body = {"source_branch": branch, "target_branch": target, "title": title, "description": text}
        return self._as_pull(self.api.send("POST", f"{self.path()}/merge_requests", _Request, body))

    def comments(self, pull: Pull, *, inline: bool = False) -> list[Comment]:
        notes = self.api.pages(self._comment_path(pull, None), _Note, sort="asc", order_by="created_at")
        return [note for note in notes if not note.system]

    def write_comment(self, pull: Pull, body: str, replacing: Comment | None) -> Comment:
        """A new one starts a thread, which can block a merge whichever pipeline GitLab looks at."""
        if replacing:
            return super().write_comment(pull, body, replacing)
        return self.api.send("POST", f"{self._at(pull.number)}/discussions", _Thread, {"body": body}).notes[0]

    def set_resolved(self, pull: Pull, comment: Comment, resolved: bool) -> None:
        threads = f"{self._at(pull.number)}/discussions"
        for thread in self.api.pages(threads, _Thread):
            if any(note.id == comment.id and note.resolved is (not resolved) for note in thread.notes):
                self.api.send("PUT", f"{threads}/{thread.id}", object, {"resolved": resolved})

    def is_edited(self, comment: Comment) -> bool:
        """A reaction moves a note's time too, and only GraphQL tells the two apart."""
        if not super().is_edited(comment):
            return False
        query = f'{{ note(id: "gid://gitlab/Note/{comment.id}") {{ lastEditedBy {{ id }} }} }}'
        graph = dataclasses.replace(self.api, url=f"{self.site}/api")
        return graph.send("POST", "/graphql", _EditAnswer, {"query": query}).data["note"].editor is not None

    def comment_at(self, pull: Pull, place: DiffRange, body: str) -> None:
        refs = self.api.get(self._at(pull.number), _Request).diff_refs
        if not refs or refs.head_sha != pull.head:
            raise UsageError(f"GitLab has no diff of {pull.head[:8]} yet.", "Run the same command again in a moment.")
        lines = {key: line for key, line in (("new_line", place.last), ("old_line", place.old_last)) if line}
        position = {"base_sha": refs.base_sha, "start_sha": refs.start_sha, "head_sha": refs.head_sha, **lines}
        position |= {"position_type": "text" if lines else "file", "new_path": place.path, "old_path": place.old_path}
        self.api.send("POST", f"{self._at(pull.number)}/discussions", object, {"body": body, "position": position})

    def suggestion_tag(self, place: DiffRange) -> str:
        return f"suggestion:-{(place.last or 0) - (place.first or 0)}+0"

    def set_status(self, pull: Pull, name: str, state: State, description: str) -> None:
        status: dict[str, object] = {"name": name, "state": state.replace("failure", "failed")}
        status |= {"description": description, "target_url": pull.url}
        if pipeline := self._pipeline_of(pull):
            commit, place = pipeline.sha, {"ref": pipeline.ref, "pipeline_id": pipeline.id}
        else:
            commit, place = pull.head, {"ref": _request_ref(pull, "head") if pull.is_fork else pull.branch}
        try:
            self.api.send("POST", f"{self.path()}/statuses/{commit}", object, status | place)
        except NotDone as refusal:
            if state != "pending" or "Cannot transition status" not in refusal.cause:  # it is pending already
                raise

    def may_rule(self, user: User) -> bool:
        member = self.api.get_if_there(f"{self.path()}/members/all/{user.id}", _User)
        if not member or member.access_level < _DEVELOPER:
            return False
        return self.api.get(f"/users/{user.id}", _User).bot is False

    def _project_path(self, project: str) -> str:
        return f"/projects/{quote(project, safe='')}"

    def _comment_path(self, pull: Pull, comment: Comment | None) -> str:
        return f"{self._at(pull.number)}/notes" + (f"/{comment.id}" if comment else "")

    def _issues_since(self, time: str) -> dict[str, str]:
        return {"created_after": time}

    def _at(self, number: int) -> str:
        return f"{self.path()}/merge_requests/{number}"

    def _pipeline_of(self, pull: Pull) -> _Pipeline | None:
        """The one that "Pipelines must succeed" looks at, if it is this project's and tests this very head."""
        request = self.api.get(self._at(pull.number), _Request)
        if not (pipeline := request.head_pipeline) or pipeline.project_id != request.target_project_id:
            return None
        tested: tuple[str, ...] = (pipeline.sha,)
        if pipeline.ref == _request_ref(pull, "merge"):
            tested = self.api.get(f"{self.path()}/repository/commits/{pipeline.sha}", _Commit).parent_ids[1:]
        return pipeline if pull.head in tested else None

    def _as_pull(self, request: _Request) -> Pull:
        if request.diff_refs and request.state != "opened":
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


def _request_ref(pull: Pull, end: str) -> str:
    return f"refs/merge-requests/{pull.number}/{end}"
