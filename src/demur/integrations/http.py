"""The HTTP client for forges and trackers. It keeps a token to its own host, and bounds waits, pages and answers."""

import os
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cache
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode, urljoin, urlsplit

import msgspec

from demur.core.errors import UsageError
from demur.repo.masking import learn, masked

T = TypeVar("T")

MAX_BYTES = 20_000_000
MAX_PAGES = 100
MAX_WAIT = 90
"""Seconds of waiting for one call, over all of its attempts."""
_ATTEMPTS = 4
_TIMEOUT = 30


class NotDone(UsageError):
    """The service certainly did nothing. After any other error, a write may have happened."""

    def __init__(self, cause: str, remedy: str, status: int | None = None) -> None:
        super().__init__(cause, remedy)
        self.status = status


class _Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes
    next_page: str | None


def first_set(*variables: str) -> str:
    return next(filter(os.environ.get, variables), "")


def address(*variables: str, default: str = "") -> str:
    """The first of these variables that is set, as a URL. A bare host means HTTPS."""
    name = first_set(*variables)
    value = os.environ.get(name, default).strip().rstrip("/")
    url = value if "://" in value or not value else f"https://{value}"
    if url and not re.fullmatch(r"(?i)https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[\w./~%-]*)?", url):
        raise UsageError(f"{name} is not the address of a server.", "Give it as https://HOST, with no login in it.")
    return url


def token(*variables: str) -> str:
    name = first_set(*variables)
    value = os.environ.get(name, "").strip()
    if not re.fullmatch(r"[!-~]*", value):
        raise UsageError(f"{name} holds a character that no token has.", "Copy the token into it again.")
    return value


@dataclass(frozen=True)
class Api:
    """A service's JSON API. Each call decodes the answer as `kind`, or raises UsageError."""

    name: str
    url: str
    login: str
    """The variables that hold its token, for messages."""
    token: str = field(repr=False)
    scheme: str = "Bearer"
    headers: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        learn([self.token])

    def get(self, path: str, kind: type[T], **query: str | int) -> T:
        return self._decoded(self._call("GET", self._url(path, query)), kind)

    def get_if_there(self, path: str, kind: type[T]) -> T | None:
        try:
            return self.get(path, kind)
        except NotDone as refusal:
            if refusal.status != 404:
                raise
            return None

    def send(self, method: str, path: str, kind: type[T], body: object) -> T:
        if not self.token:
            raise NotDone(f"There is no token for {self.name}.", f"Set {self.login}.")
        return self._decoded(self._call(method, self.url + path, msgspec.json.encode(masked(body))), kind)

    def pages(self, path: str, kind: type[T], **query: str | int) -> Iterator[T]:
        """The items of a list that `Link` headers divide into pages."""
        url = self._url(path, {"per_page": 100, **query})
        for _ in range(MAX_PAGES):
            reply = self._call("GET", url)
            yield from self._decoded(reply, list[kind])  # type: ignore[valid-type]
            if not reply.next_page:
                return
            url = urljoin(url, reply.next_page)
        raise UsageError(f"{self.name} lists over {MAX_PAGES} pages at {path}.", "Look it up there yourself.")

    def _url(self, path: str, query: Mapping[str, str | int]) -> str:
        return f"{self.url}{path}?{urlencode(query)}".removesuffix("?")

    def _call(self, method: str, url: str, body: bytes | None = None) -> _Reply:
        waited = 0.0
        for attempt in range(1, _ATTEMPTS + 1):
            reply = self._exchange(method, url, body)
            if reply.status < 300:
                return reply
            if reply.status in (307, 308) or (reply.status in (301, 302) and method == "GET"):
                url = urljoin(url, reply.headers.get("location", ""))
                continue
            wait = _wait(reply, method, attempt)
            if wait is None or waited + wait > MAX_WAIT or attempt == _ATTEMPTS:
                break
            time.sleep(wait)
            waited += wait
        raise self._error(method, url, reply)

    def _exchange(self, method: str, url: str, body: bytes | None) -> _Reply:
        import httpx2 as httpx  # slow to load, and most builds and `demur gaps` make no request

        if _origin(url) != _origin(self.url):
            cause = f"{self.name} points from {self.url} to {_origin(url)}, which may not see its token."
            raise NotDone(cause, "If the service has moved, set its new address; docs/build.md has the variables.")
        headers = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "demur"}
        headers |= self.headers
        if self.token:
            headers["Authorization"] = f"{self.scheme} {self.token}"
        content, deadline = bytearray(), time.monotonic() + 2 * _TIMEOUT
        try:
            with httpx.stream(method, url, headers=headers, content=body, timeout=_TIMEOUT, verify=_tls()) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > MAX_BYTES or time.monotonic() > deadline:
                        cause = f"{self.name}'s answer took over {MAX_BYTES:,} bytes or {2 * _TIMEOUT} s."
                        raise UsageError(cause, f"Check that {self.url} is its API.")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.InvalidURL)
            cause = f"No answer from {self.name} at {self.url}: {str(error) or type(error).__name__}"
            raise (NotDone if unsent else UsageError)(cause, "Check the address and the network, and retry.") from None
        return _Reply(response.status_code, response.headers, bytes(content), response.links.get("next", {}).get("url"))

    def _decoded(self, reply: _Reply, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(reply.body or b"null", type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            cause = f"{self.name}'s answer cannot be read: {error}."
            raise UsageError(cause, f"Check that {self.url} is its API, with no login page in front.") from None

    def _error(self, method: str, url: str, reply: _Reply) -> UsageError:
        said = masked(_complaint(reply.body))[:300]
        cause = f"{self.name} answered {reply.status} to {method} {urlsplit(url).path}"
        cause += f": {said}" if said else "."
        if reply.status >= 500:
            return UsageError(cause, "The fault is at the service. Try again later.")
        remedy = {
            401: f"Set a valid token in {self.login}.",
            403: f"Set a token that is allowed to do this in {self.login}.",
            404: f"Check the name. What is private also needs a token that can see it, in {self.login}.",
        }.get(reply.status, "Mend what it reports, and run the same command again.")
        if reply.status != 409 and (wait := _wait(reply, method, 1)) is not None:
            remedy = f"That is its rate limit. Try again in {wait:.0f} s"
            remedy += "." if self.token else f", or set {self.login} for a higher one."
        return NotDone(cause, remedy, reply.status)


@cache
def _tls() -> ssl.SSLContext:
    """Loading the certificates takes longer than most calls."""
    import httpx2 as httpx

    return httpx.create_ssl_context()


def _origin(url: str) -> str:
    parts = urlsplit(url)
    usual_port = {"https": ":443", "http": ":80"}.get(parts.scheme, "")
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(usual_port)}"


def _wait(reply: _Reply, method: str, attempt: int) -> float | None:
    """Seconds until a call may be repeated. A POST that met a server's fault may have worked, so it never is."""
    is_spent = reply.headers.get("x-ratelimit-remaining") == "0"
    says_limit = is_spent or "retry-after" in reply.headers or b"rate limit" in reply.body.lower()
    is_limited = reply.status == 429 or (reply.status == 403 and says_limit)
    # GitLab answers 409, and does nothing, while another update of a commit's status is under way.
    may_pass = reply.status == 409 or (reply.status in (500, 502, 503, 504) and method != "POST")
    if not is_limited and not may_pass:
        return None
    asked = reply.headers.get("retry-after", "")
    with suppress(ValueError):
        return int(asked) if asked.isdecimal() else max(0, parsedate_to_datetime(asked).timestamp() - time.time())
    if not is_limited:
        return 2.0**attempt / 4
    reset = reply.headers.get("x-ratelimit-reset" if is_spent else "ratelimit-reset", "")
    return max(0, int(reset) - time.time()) + 1 if reset.isdecimal() else 60


def _complaint(body: bytes) -> str:
    """The error message in an answer. GitHub, GitLab and Jira each keep it under other keys."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        answer = msgspec.json.decode(body, type=dict[str, object])
        keys = ("message", "error", "error_description", "errorMessages", "errors")
        return " ".join(str(answer[key]) for key in keys if answer.get(key))
    return ""
