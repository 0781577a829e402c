"""Waits, limits and errors, and where a token may go."""

import os
import socket
import time
from email.utils import formatdate
from types import SimpleNamespace
from unittest import mock

import pytest
from forge_server import TOKEN, GitHub, GitLab, Jira, JiraGateway

from demur.core.errors import UsageError
from demur.integrations import forges, http
from demur.integrations.tickets import jira


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr(http, "time", SimpleNamespace(sleep=slept.append, time=time.time, monotonic=time.monotonic))
    with mock.patch.dict(os.environ, clear=True, PATH=os.environ["PATH"]):
        yield slept


@pytest.mark.parametrize(("kind", "reference"), [(GitHub, "#1"), (GitLab, "#1"), (Jira, "PROJ-1")])
def test_a_short_rate_limit_is_waited_out_and_a_long_one_is_not(serve, ticket, waits, kind, reference):
    server = serve(kind)
    server.add("Refunds")
    server.script = [server.limited(40)]
    assert ticket(reference).title == "Refunds" and waits == [pytest.approx(40, abs=10)]
    server.script = [server.limited(3050)]
    with pytest.raises(UsageError, match=r"rate limit. Try again in 30\d\d s"):
        ticket(reference)
    assert len(waits) == 1


def test_a_jira_token_with_scopes_goes_to_the_gateway_and_links_to_the_site(serve, ticket, bare):
    serve(JiraGateway).add("Refunds")
    assert ticket("https://acme.example/browse/PROJ-1").title == "Refunds"
    with mock.patch.dict(os.environ, bare.env):
        assert jira.Jira(None, "Task").destination == "https://acme.example/browse/PROJ"


def test_other_waits(serve, ticket, waits):
    server = serve(GitHub)
    server.add("Refunds")
    server.script = [
        (403, {"message": "You have exceeded a secondary rate limit."}, {}),
        (503, b"", {"Retry-After": formatdate(0, usegmt=True)}),
        (502, b"<html>", {}),
    ]
    assert ticket("#1").title == "Refunds" and waits == [60, 0, 2]
    server.script = [(500, b"", {})] * 9
    with pytest.raises(UsageError, match="answered 500"):
        ticket("#1")
    assert len(server.script) == 5


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((401, {"message": f"Bad credentials: {TOKEN}"}, {}), r"Bad credentials: \[secret\]\nSet a valid token in GH_"),
        ((403, {"message": "Resource not accessible"}, {}), "allowed to do this"),
        ((404, {"message": "Not Found"}, {}), "GET /api/v3/repos/acme/shop/issues/1: Not Found\n.*private"),
        ((200, b"<html>Sign in", {}), "login page"),
        ((200, {"title": 1}, {}), "cannot be read"),
        ((200, b" " * 2000, {}), "over 1,000 bytes"),
        (lambda request: None, "No answer from GitHub"),
    ],
)
def test_errors_have_a_cause_and_a_remedy(serve, ticket, monkeypatch, answer, message):
    monkeypatch.setattr(http, "MAX_BYTES", 1000)
    server = serve(GitHub)
    server.script = [answer]
    with pytest.raises(UsageError, match=message) as raised:
        ticket("#1")
    assert TOKEN not in str(raised.value) and len(server.requests) == 1


def test_a_server_that_is_down_certainly_did_nothing():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        service = http.Api("GitHub", f"http://127.0.0.1:{closed.getsockname()[1]}", "GH_TOKEN", TOKEN)
        with pytest.raises(http.NotDone, match="No answer"):
            service.send("POST", "/issues", dict, {})


def test_redirects_and_pages_stay_on_the_host():
    with GitHub() as server, GitHub() as other:
        for number in range(250):
            server.add(f"Issue {number}")
        service, path = http.Api("GitHub", f"{server.url}/api/v3", "GH_TOKEN", TOKEN), "/repos/acme/shop/issues"
        assert len(list(service.pages(path, dict))) == 250 and len(server.requests) == 3
        server.script = [(301, {}, {"Location": f"{server.url}/api/v3{path}/2"})]
        assert service.get("/repos/acme/old/issues/2", dict)["title"] == "Issue 1"
        for answer in ((302, {}, {"Location": other.url}), (200, [], {"Link": f'<{other.url}>; rel="next"'})):
            server.script = [answer]
            with pytest.raises(UsageError, match="may not see its token"):
                list(service.pages(path, dict))
        assert other.requests == [] and TOKEN not in repr(service)


@pytest.mark.parametrize(
    ("env", "url", "token"),
    [
        ({"GH_TOKEN": "a\n"}, "https://api.github.com", "a"),
        ({"GH_HOST": "acme.ghe.com", "GITHUB_TOKEN": "a"}, "https://api.acme.ghe.com", "a"),
        ({"GH_HOST": "git.example", "GH_TOKEN": "a"}, "https://git.example/api/v3", ""),
        ({"GH_HOST": "git.example/", "GH_ENTERPRISE_TOKEN": "b"}, "https://git.example/api/v3", "b"),
    ],
)
def test_each_token_belongs_to_one_host(env, url, token):
    os.environ.update(env)
    api = forges.GitHub(None).api
    assert (api.url, api.token) == (url, token)


@pytest.mark.parametrize("env", [{"GITLAB_TOKEN": "hidden word"}, {"GITLAB_HOST": "https://me:hidden@git.example"}])
def test_a_bad_setting_is_named_and_not_shown(env):
    os.environ.update(env)
    with pytest.raises(UsageError, match=next(iter(env))) as raised:
        forges.GitLab(None)
    assert "hidden" not in str(raised.value)
