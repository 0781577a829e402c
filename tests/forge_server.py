"""GitHub, GitLab and Jira on loopback, with the pages, errors and limits that their documentation describes."""

import json
import re
import threading
import time
from base64 import b64encode
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN = "made-up-token-0123456789"
Request = namedtuple("Request", "method path query headers body")


class Server:
    """`script` holds answers that come first: (status, body, headers), or a function of the request that gives one.

    A function that returns None hangs up without an answer.
    """

    authorization = f"Bearer {TOKEN}"

    def __init__(self):
        self.issues, self.requests, self.script = [], [], []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.service = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def answer(self, request):
        self.requests.append(request)
        step = self.script.pop(0) if self.script else self.serve
        return step(request) if callable(step) else step

    def serve(self, request):
        if request.headers.get("Authorization") != self.authorization:
            return 401, self.unauthorised, {}
        for method, pattern, route in self.routes():
            if method == request.method and (found := re.fullmatch(pattern, request.path)):
                return route(request, *found.groups())
        return 404, self.not_found, {}

    def page(self, request, items, usual_size):
        size, page = min(int(request.query.get("per_page", usual_size)), 100), int(request.query.get("page", 1))
        following = f"{self.url}{request.path}?{urlencode(request.query | {'page': page + 1})}"
        headers = {"Link": f'<{following}>; rel="next"'} if page * size < len(items) else {}
        return 200, items[(page - 1) * size : page * size], headers

    def one(self, request, number):
        return (200, self.issues[int(number) - 1], {}) if int(number) <= len(self.issues) else (404, self.not_found, {})


class GitHub(Server):
    unauthorised, not_found = {"message": "Bad credentials"}, {"message": "Not Found"}

    @property
    def env(self):
        return {"GITHUB_SERVER_URL": self.url, "GITHUB_TOKEN": TOKEN}

    def routes(self):
        issues = r"/api/v3/repos/acme/(?:shop|docs)/issues"
        return [("GET", rf"{issues}/(\d+)", self.one), ("GET", issues, self.listing), ("POST", issues, self.create)]

    def add(self, title, body=None):
        url = f"{self.url}/acme/shop/issues/{len(self.issues) + 1}"
        self.issues.append({"title": title, "body": body, "html_url": url, "state": "open"})
        return self.issues[-1]

    def listing(self, request):
        state = request.query.get("state", "open")
        return self.page(request, [issue for issue in self.issues[::-1] if state in ("all", issue["state"])], 30)

    def create(self, request):
        if not 0 < len(request.body["title"]) <= 256 or len(request.body["body"]) > 65_536:
            return 422, {"message": "Validation Failed", "errors": [{"resource": "Issue", "code": "invalid"}]}, {}
        return 201, self.add(request.body["title"], request.body["body"]), {}

    def limited(self, seconds):
        headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + seconds)}
        return 403, {"message": "API rate limit exceeded for user ID 1."}, headers


class GitLab(Server):
    unauthorised, not_found = {"message": "401 Unauthorized"}, {"message": "404 Not found"}

    @property
    def env(self):
        return {"GITLAB_HOST": self.url, "GITLAB_TOKEN": TOKEN}

    def routes(self):
        issues = r"/api/v4/projects/acme(?:%2Fweb)?%2Fshop/issues"
        return [("GET", rf"{issues}/(\d+)", self.one), ("GET", issues, self.listing), ("POST", issues, self.create)]

    def add(self, title, body=None):
        url = f"{self.url}/acme/shop/-/issues/{len(self.issues) + 1}"
        self.issues.append({"title": title, "description": body, "web_url": url, "state": "opened"})
        return self.issues[-1]

    def listing(self, request):
        return self.page(request, self.issues[::-1], 20)

    def create(self, request):
        if len(request.body["title"]) > 255 or len(request.body["description"]) > 1_048_576:
            return 400, {"message": {"title": ["is too long (maximum is 255 characters)"]}}, {}
        return 201, self.add(request.body["title"], request.body["description"]), {}

    def limited(self, seconds):
        return 429, b"Retry later\n", {"Retry-After": str(seconds), "RateLimit-Remaining": "0"}


class Jira(Server):
    """Jira Cloud. While `indexed` is false, its search has not caught up."""

    authorization = "Basic " + b64encode(f"dev@example.com:{TOKEN}".encode()).decode()
    unauthorised = b"Client must be authenticated to access this resource."
    not_found = {"errorMessages": ["Issue does not exist or you do not have permission to see it."]}  # noqa: RUF012
    api, search, rich_text, indexed = "/rest/api/3", "/search/jql", dict, True

    @property
    def env(self):
        return {"JIRA_URL": self.url, "JIRA_EMAIL": "dev@example.com", "JIRA_API_TOKEN": TOKEN, "JIRA_PROJECT": "PROJ"}

    def routes(self):
        return [
            ("GET", rf"{self.api}/issue/PROJ-(\d+)", self.one),
            ("GET", self.api + self.search, self.found),
            ("POST", f"{self.api}/issue", self.create),
        ]

    def add(self, title, body=None, criteria=None):
        fields = {"summary": title, "description": body, "customfield_10035": criteria}
        self.issues.append({"key": f"PROJ-{len(self.issues) + 1}", "fields": fields})
        return self.issues[-1]

    def one(self, request, number):
        status, issue, headers = super().one(request, number)
        names = {"summary": "Summary", "customfield_10035": "Acceptance Criteria"}
        return status, issue | ({"names": names} if request.query.get("expand") == "names" else {}), headers

    def found(self, request):
        word = re.match(r'description ~ "(\w+)"', request.query["jql"])[1]
        issues = [issue for issue in self.issues if self.indexed and word in str(issue["fields"]["description"])]
        return 200, {"issues": issues[: int(request.query.get("maxResults", 50))], "isLast": True}, {}

    def create(self, request):
        fields = request.body["fields"]
        faults = {
            "project": fields["project"] != {"key": "PROJ"},
            "issuetype": fields["issuetype"]["name"] not in ("Task", "Bug"),
            "summary": len(fields["summary"]) > 255 or "\n" in fields["summary"],
            "description": not isinstance(fields["description"], self.rich_text),
        }
        if errors := {field: f"Specify a valid {field}" for field, fault in faults.items() if fault}:
            return 400, {"errorMessages": [], "errors": errors}, {}
        return 201, {"id": "10000", "key": self.add(fields["summary"], fields["description"])["key"]}, {}

    def limited(self, seconds):
        return 429, b"", {"Retry-After": str(seconds), "X-RateLimit-Remaining": "0"}


class JiraGateway(Jira):
    """api.atlassian.com, the only address that takes a token with scopes. It serves no pages."""

    api = "/ex/jira/cloud-id/rest/api/3"

    @property
    def env(self):
        return super().env | {"JIRA_URL": "https://acme.example", "JIRA_API_URL": f"{self.url}/ex/jira/cloud-id"}


class JiraDataCenter(Jira):
    authorization = Server.authorization
    api, search, rich_text = "/rest/api/2", "/search", str

    @property
    def env(self):
        return super().env | {"JIRA_EMAIL": ""}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        url, content = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = content if "git" in self.headers.get("Content-Type", "") else json.loads(content or "{}")
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
        if answer := self.server.service.answer(request):
            status, body, headers = answer
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(content)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass
