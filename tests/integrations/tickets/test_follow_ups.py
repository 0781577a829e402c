"""`demur gaps --tickets`."""

import json
import os
import pty
import re
import subprocess

import pytest
from forge_server import GitHub, GitLab, Jira, JiraDataCenter
from hypothesis import given, settings
from hypothesis import strategies as st
from sample import CHANGE

from demur.contracts.formats.markdown import parser
from demur.integrations.tickets.tracker import NewTicket
from demur.views.markdown import inert_title

pytestmark = pytest.mark.slow

CONTRACT = """## Done when
- Tell @all about #1 ``` ![x](y) {noformat} [~admin]. `file: absent.md`
- Refunds work. `file: refunds.py`
"""
APPROVE = ("gaps", "--tickets", "--approve", "ac-1")


@pytest.fixture
def shop(bare):
    bare.commit(CHANGE)
    bare.check("--no-run", "--contract", bare.outside("contract.md", CONTRACT))
    return bare


def posts(server):
    return [request.body for request in server.requests if request.method == "POST"]


def ledger(shop):
    return next(shop.root.glob(".git/demur/cases/*/follow-ups.json"))


def test_only_what_is_approved_is_created_and_only_once(shop, serve):
    server = serve(GitHub)
    shown = shop.run("gaps", "--tickets")
    assert "Follow up on AC-2: Refunds work." in shown.stdout and "--approve ID" in shown.stdout
    assert "AC-1, AC-2. Nothing was created" in shop.run(*APPROVE, "--approve", "AC-9").stderr
    assert "Add --tickets" in shop.run("gaps", "--approve", "AC-1").stderr and server.requests == []
    command = shop.command(*APPROVE, "--json")
    runs = [subprocess.Popen(command, cwd=shop.root, env=shop.env, stdout=subprocess.PIPE) for _ in range(2)]
    for run in runs:
        urls = [ticket["url"] for ticket in json.loads(run.communicate()[0])["tickets"]]
        assert urls == [f"{server.url}/acme/shop/issues/1", None]
    assert "Created: http" in shop.run(*APPROVE).stdout and len(server.requests) == 1


def test_a_terminal_is_asked(shop, serve):
    server = serve(GitLab)
    ours, theirs = pty.openpty()
    os.write(ours, b"\ny\n")
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    subprocess.run(shop.command("gaps", "--tickets"), cwd=shop.root, env=shop.env, check=True, timeout=60, **streams)
    assert f"AC-1 in {server.url}/acme/shop?".encode() in os.read(ours, 1 << 16)
    assert [issue["title"] for issue in server.issues] == ["Follow up on AC-2: Refunds work."]


@pytest.mark.parametrize("kind", [GitHub, GitLab, Jira, JiraDataCenter])
def test_killed_between_creating_and_recording(shop, serve, kind):
    server = serve(kind)

    def create_and_kill(request):
        server.serve(request)
        first.kill()

    server.script = [create_and_kill]
    first = subprocess.Popen(shop.command(*APPROVE), cwd=shop.root, env=shop.env, stdout=subprocess.DEVNULL)
    assert first.wait() == -9
    server.issues[0]["state"] = "closed"
    for number in range(120):
        server.add(f"Later {number}")
    again = shop.run(*APPROVE)
    assert re.search(r"AC-1: http\S+[/-]1\n", again.stdout), again.stderr
    [body] = posts(server)
    assert "@all" not in (body.get("title") or body["fields"]["summary"])
    if kind is JiraDataCenter:
        assert body["fields"]["description"].count("{noformat}") == 2 and "[~" not in body["fields"]["description"]


def test_a_lost_answer_waits_for_the_search_to_catch_up(shop, serve):
    server = serve(Jira)
    server.indexed, server.script = False, [lambda request: server.serve(request) and (504, b"", {})]
    assert "504" in shop.run(*APPROVE).stderr and "may yet appear" in shop.run(*APPROVE).stderr
    server.indexed = True
    assert "browse/PROJ-1" in shop.run(*APPROVE).stdout and len(posts(server)) == 1


def test_what_never_arrived_is_sent_again(shop, serve):
    server = serve(GitHub)
    server.script = [(410, {"message": "Issues are disabled for this repo"}, {}), (502, b"", {})]
    assert "Issues are disabled" in shop.run(*APPROVE).stderr and "502" in shop.run(*APPROVE).stderr
    ledger(shop).write_text(re.sub(r'"at":"\d{4}', '"at":"2020', ledger(shop).read_text()))
    assert shop.run(*APPROVE).returncode == 0 and len(server.issues) == 1
    for content, message in (('{"schema": 2, "follow_ups": []}', "newer demur"), ("{", "cannot be read")):
        ledger(shop).write_text(content)
        assert message in shop.run(*APPROVE).stderr and len(server.issues) == 1


def test_choosing_a_tracker(shop, serve):
    assert "No tracker is set up" in shop.run(*APPROVE).stderr
    server, folder = serve(GitHub), shop.folder / "home/.config/demur/providers"
    folder.mkdir(parents=True)
    commands = {"command": ["true"], "find": ["true"], "create": ["sh", "-c", "cat > made; echo T-1"]}
    (folder / "own.json").write_text(json.dumps({"version": 1, "match": [], **commands}))
    assert "--provider: github, own" in shop.run(*APPROVE).stderr
    assert "AC-1: T-1" in shop.run(*APPROVE, "--provider", "own").stdout
    assert "absent.md" in (folder / "made").read_text() and server.requests == []


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["```", "`", "~~~", "\n", "\r", "/close", "@all", "#1", "<img>", " "])).map("".join))
def test_untrusted_text_stays_text(text):
    draft = NewTicket(text * 20, text, "demur0")
    blocks = [token for token in parser().parse(draft.markdown) if token.content or token.type == "fence"]
    assert [block.type for block in blocks] == ["fence", "inline"] and blocks[1].content == draft.footer
    assert not re.search(r"(?m)^/", draft.markdown) and not re.search(r"[@#]\w|\n", inert_title(draft.title))
    assert len(inert_title(draft.title)) <= 255
