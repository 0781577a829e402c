"""The pull requests of forge_server's GitHub and GitLab, over a real git repository that they serve by HTTP."""

import os
import re
import subprocess
from base64 import b64decode
from datetime import UTC, datetime, timedelta
from itertools import count
from urllib.parse import urlencode

import forge_server
from forge_server import TOKEN

# By login: write access, and being a bot.
PEOPLE = {"demur[bot]": (True, True), "maintainer": (True, False), "agent": (True, True), "visitor": (False, False)}
IDS = {login: id for id, login in enumerate(PEOPLE, 1)}
ME = "demur[bot]"


class Hosting:
    """`pulls` holds each one's branch, target and text. The clock goes `pace` seconds on with every comment."""

    def __init__(self, project):
        super().__init__()
        self.project, self.folder = project, project.folder / "hosted/acme/shop.git"
        self.pulls, self.comments, self.inline, self.statuses = [], [], [], []
        self.read_only, self.hides_lines, self.pace = False, False, 100
        self._ids, self._now = count(1), datetime(2030, 1, 1, tzinfo=UTC)
        project.git("clone", "-q", "--bare", ".", str(self.folder))
        self.git("symbolic-ref", "HEAD", "refs/heads/main")
        self.git("config", "uploadpack.allowAnySHA1InWant", "true")
        project.git("remote", "add", "origin", f"{self.url}/acme/shop.git")
        project.env |= self.env

    def git(self, *args):
        return self.project.git("-C", str(self.folder), *args)

    def push(self, branch="work"):
        self.project.git("push", "-q", "--force", str(self.folder), branch)

    def open(self, branch="work", target="main", title="Add shipping", text=None, fork=False):
        self.pulls.append({"branch": branch, "target": target, "title": title, "text": text, "fork": fork, "bases": {}})
        return self.shown(len(self.pulls))

    def now(self):
        self._now += timedelta(seconds=self.pace)
        return f"{self._now:%Y-%m-%dT%H:%M:%SZ}"

    def say(self, login, body, **more):
        at, user = self.now(), {"id": IDS[login], "login": login, "username": login}
        comment = {"id": next(self._ids), "body": body, self.by: user, "created_at": at, "updated_at": at, **more}
        (self.inline if more else self.comments).append(comment)
        return comment

    @property
    def summaries(self):
        return [comment["body"] for comment in self.comments if comment[self.by]["login"] == ME]

    @property
    def status(self):
        return self.statuses[-1]["state"].replace("failed", "failure")

    def ends(self, number):
        pull = self.pulls[int(number) - 1]
        base, head = self.git("rev-parse", pull["target"], pull["branch"]).split()
        return pull["bases"].setdefault(head, base), head  # both services note the base only when the head moves

    def merged(self, base):
        tree = self.git("merge-tree", "--write-tree", base, "work")
        return self.git("commit-tree", tree, "-p", base, "-p", "work", "-m", "Merge")

    def lines(self, number, path):
        """What a comment may stand on, as (old, new); None for a file outside the diff."""
        diff, found = self.git("diff", "...".join(self.ends(number)), "--", path), set()
        for old, new, hunk in re.findall(r"(?m)^@@ -(\d+)\S* \+(\d+).*((?:\n[-+ \\].*)*)", diff):
            olds, news = count(int(old)), count(int(new))
            signs = (line[0] for line in hunk.split("\n")[1:] if line[0] != "\\")
            found |= {(next(olds) if sign != "+" else None, next(news) if sign != "-" else None) for sign in signs}
        return (set() if self.hides_lines else found) if diff else None

    def serve(self, request):
        if request.path.startswith("/acme/shop.git/"):
            return self.serve_git(request)
        if self.read_only and request.method != "GET" and not request.path.endswith("graphql"):
            return 403, self.forbidden, {}
        if any(len(request.body.get(key) or "") > most for key, most in self.limits(request).items()):
            return self.invalid, {"message": "is too long"}, {}
        return super().serve(request)

    def serve_git(self, request):
        login = b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if not login.endswith(f":{TOKEN}"):
            return 401, b"", {"WWW-Authenticate": 'Basic realm="git"'}
        if self.read_only and "receive-pack" in f"{request.path}{request.query}":
            return 403, b"Write access to repository not granted.", {}
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder.parents[1]),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": ME,
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": urlencode(request.query),
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        done = subprocess.run(["git", "http-backend"], input=request.body or b"", env=env, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return int(headers.pop("Status", "200")[:3]), body, headers

    def pull(self, request, number):
        return (200, self.shown(number), {}) if int(number) <= len(self.pulls) else (404, self.not_found, {})

    def from_branch(self, request, branch):
        found = [self.shown(number) for number, pull in enumerate(self.pulls, 1) if pull["branch"] == branch]
        return self.page(request, found, 20)

    def edit(self, request, id):
        comment = next(comment for comment in self.comments if comment["id"] == int(id))
        comment |= {"body": request.body["body"], "updated_at": self.now(), "editor": {"id": IDS[ME]}}
        return 200, comment, {}

    def delete(self, request, id):
        self.comments = [comment for comment in self.comments if comment["id"] != int(id)]
        return 204, b"", {}

    def add_comment(self, request):
        return 201, self.say(ME, request.body["body"]), {}

    def add_status(self, request, sha):
        self.statuses.append({"sha": sha, "name": request.body.get("context"), **request.body})
        return 201, self.statuses[-1], {}


class GitHub(Hosting, forge_server.GitHub):
    by, invalid, forbidden = "user", 422, {"message": "Resource not accessible by integration"}

    def limits(self, request):
        return {"body": 65_536, "title": 256, "description": 140}

    def routes(self):
        repo = "/api/v3/repos/acme/shop"
        return [
            ("POST", "/api/graphql", lambda _: (200, {"data": {"viewer": {"login": ME}}}, {})),
            ("GET", repo, lambda _: (200, {"id": 1, "default_branch": "main"}, {})),
            ("GET", rf"{repo}/branches/(.+)", self.branch),
            ("GET", rf"{repo}/pulls/(\d+)", self.pull),
            ("GET", f"{repo}/pulls", lambda r: self.from_branch(r, r.query["head"].removeprefix("acme:"))),
            ("POST", f"{repo}/pulls", self.add_pull),
            ("GET", rf"{repo}/issues/\d+/comments", lambda request: self.page(request, self.comments, 30)),
            ("POST", rf"{repo}/issues/\d+/comments", self.add_comment),
            ("PATCH", rf"{repo}/issues/comments/(\d+)", self.edit),
            ("DELETE", rf"{repo}/issues/comments/(\d+)", self.delete),
            ("GET", rf"{repo}/pulls/\d+/comments", lambda request: self.page(request, self.inline, 30)),
            ("POST", rf"{repo}/pulls/(\d+)/comments", self.add_inline),
            ("POST", rf"{repo}/statuses/(\w+)", self.add_status),
            ("GET", rf"{repo}/collaborators/(\w+)/permission", self.permission),
        ]

    def shown(self, number):
        pull, (base, head) = self.pulls[int(number) - 1], self.ends(number)
        return {
            "number": int(number),
            "html_url": f"{self.url}/acme/shop/pull/{number}",
            "state": pull.get("state", "open"),
            "title": pull["title"],
            "body": pull["text"],
            "base": {"sha": base, "ref": pull["target"], "repo": {"id": 1}},
            "head": {"sha": head, "ref": pull["branch"], "repo": {"id": 2 if pull["fork"] else 1}},
        }

    def add_pull(self, request):
        return 201, self.open(*(request.body[key] for key in ("head", "base", "title", "body"))), {}

    def add_inline(self, request, number):
        said, lines = request.body, self.lines(number, request.body["path"])
        wanted = set() if said.get("subject_type") == "file" else {said["line"], said.get("start_line", said["line"])}
        if lines is None or said["commit_id"] != self.ends(number)[1] or wanted - {new for _, new in lines}:
            return 422, {"message": "Validation Failed", "errors": ["line must be part of the diff"]}, {}
        return 201, self.say(ME, said["body"], path=said["path"], line=said.get("line")), {}

    def branch(self, request, name):
        return 200, {"name": name, "commit": {"sha": self.git("rev-parse", name)}}, {}

    def enqueue(self, base):
        """Merge pull request 1 as the merge queue does. Gives the event that `demur-start` then causes."""
        commit = self.merged(base)
        self.git("branch", branch := f"gh-readonly-queue/main/pr-1-{base}", commit)
        run = {"event": "merge_group", "display_title": branch, "head_branch": branch, "head_sha": commit}
        return {"workflow_run": run}

    def permission(self, request, login):
        writes, is_bot = PEOPLE[login]
        return 200, {"permission": "write" if writes else "read", "user": {"type": "Bot" if is_bot else "User"}}, {}


class GitLab(Hosting, forge_server.GitLab):
    """`pipeline` is the merge request's head pipeline, the only one that "Pipelines must succeed" looks at."""

    by, invalid, forbidden = "author", 400, {"error": "insufficient_scope"}
    pipeline = None

    def run_pipeline(self, ref, project_id=1):
        sha = self.merged("main") if ref.endswith("/merge") else self.git("rev-parse", "work")
        self.pipeline = {"id": next(self._ids), "project_id": project_id, "sha": sha, "ref": ref}
        self._earlier_statuses = len(self.statuses)  # two merges within one second are the same commit

    @property
    def pipeline_status(self):
        place = {"sha": self.pipeline["sha"], "ref": self.pipeline["ref"]}
        statuses = self.statuses[self._earlier_statuses :]
        return next((status["state"] for status in statuses[::-1] if place.items() <= status.items()), None)

    def limits(self, request):
        return {"body": 1_000_000, "title": 255, "description": 255 if "statuses" in request.path else 1_048_576}

    def routes(self):
        project = "/api/v4/projects/acme%2Fshop"
        requests = f"{project}/merge_requests"
        return [
            ("GET", "/api/v4/user", lambda request: self.user(request, IDS[ME])),
            ("POST", "/api/graphql", self.last_editor),
            ("GET", rf"{project}/repository/commits/(\w+)", self.commit),
            ("GET", r"/api/v4/users/(\d+)", self.user),
            ("GET", project, lambda _: (200, {"default_branch": "main"}, {})),
            ("GET", rf"{project}/repository/branches/(\w+)", self.branch),
            ("GET", rf"{project}/members/all/(\d+)", self.member),
            ("GET", rf"{requests}/(\d+)", self.pull),
            ("GET", requests, lambda request: self.from_branch(request, request.query["source_branch"])),
            ("POST", requests, self.add_pull),
            ("GET", rf"{requests}/\d+/notes", self.notes),
            ("POST", rf"{requests}/\d+/notes", self.add_comment),
            ("PUT", rf"{requests}/\d+/notes/(\d+)", self.edit),
            ("DELETE", rf"{requests}/\d+/notes/(\d+)", self.delete),
            ("GET", rf"{requests}/\d+/discussions", self.threads),
            ("POST", rf"{requests}/(\d+)/discussions", self.add_thread),
            ("PUT", rf"{requests}/\d+/discussions/t(\d+)", self.resolve),
            ("POST", rf"{project}/statuses/(\w+)", self.add_status),
        ]

    def shown(self, number):
        pull, (base, head) = self.pulls[int(number) - 1], self.ends(number)
        return {
            "iid": int(number),
            "web_url": f"{self.url}/acme/shop/-/merge_requests/{number}",
            "state": pull.get("state", "opened"),
            "title": pull["title"],
            "description": pull["text"],
            "sha": head,
            "source_branch": pull["branch"],
            "target_branch": pull["target"],
            "source_project_id": 2 if pull["fork"] else 1,
            "target_project_id": 1,
            "diff_refs": {"base_sha": self.git("merge-base", base, head), "start_sha": base, "head_sha": head},
            "head_pipeline": self.pipeline,
        }

    def branch(self, request, name):
        return 200, {"commit": {"id": self.git("rev-parse", name)}}, {}

    def commit(self, request, sha):
        return 200, {"id": sha, "parent_ids": self.git("rev-parse", f"{sha}^@").split()}, {}

    def note(self, id):
        return next(note for note in self.comments if note["id"] == int(id))

    def last_editor(self, request):
        note = self.note(re.search(r"gid://gitlab/Note/(\d+)", request.body["query"])[1])
        return 200, {"data": {"note": {"lastEditedBy": note.get("editor")}}}, {}

    def threads(self, request):
        return self.page(request, [{"id": f"t{note['id']}", "notes": [note]} for note in self.comments], 20)

    def resolve(self, request, id):
        self.note(id)["resolved"] = request.body["resolved"]
        return 200, {}, {}

    def user(self, request, id):
        login = list(PEOPLE)[int(id) - 1]
        return 200, {"id": int(id), "username": login, "bot": PEOPLE[login][1]}, {}

    def member(self, request, id):
        login = list(PEOPLE)[int(id) - 1]
        member = {"id": int(id), "username": login, "access_level": 30}
        return (200, member, {}) if PEOPLE[login][0] else (404, self.not_found, {})

    def notes(self, request):
        newest_first = request.query.get("sort") != "asc"
        return self.page(request, sorted(self.comments + self.inline, key=lambda c: c["id"], reverse=newest_first), 20)

    def add_pull(self, request):
        keys = ("source_branch", "target_branch", "title", "description")
        return 201, self.open(*(request.body[key] for key in keys)) | {"diff_refs": None}, {}

    def add_thread(self, request, number):
        if not (at := request.body.get("position")):
            (note := self.say(ME, request.body["body"]))["resolved"] = False
            return 201, {"id": f"t{note['id']}", "notes": [note]}, {}
        lines, refs = self.lines(number, at["new_path"]), self.shown(number)["diff_refs"]
        fits = lines is not None and (at["position_type"] == "file" or (at.get("old_line"), at["new_line"]) in lines)
        if not fits or refs.items() - at.items():
            return 400, {"message": '400 Bad request - Note {:line_code=>["must be a valid line code"]}'}, {}
        return 201, {"notes": [self.say(ME, request.body["body"], path=at["new_path"], line=at.get("new_line"))]}, {}

    def add_status(self, request, sha):
        if request.body["state"] not in ("pending", "running", "success", "failed", "canceled"):
            return 400, {"error": "state does not have a valid value"}, {}
        named = {"id": request.body.get("pipeline_id"), "project_id": 1, "sha": sha, "ref": request.body["ref"]}
        if named["id"] and named != self.pipeline:
            return 404, {"message": "404 Pipeline for pipeline_id, sha and ref Not Found"}, {}
        if self.statuses and (self.statuses[-1]["sha"], self.status, request.body["state"]) == (sha, *["pending"] * 2):
            return 400, {"message": "Cannot transition status via :enqueue from :pending"}, {}
        return super().add_status(request, sha)
