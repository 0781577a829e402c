"""From a request to a ticket."""

import json
import re
import subprocess
import sys

import pytest
from forge_server import TOKEN, GitHub, GitLab, Jira, JiraDataCenter
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.contracts.formats.contract import read_contract
from demur.core.errors import UsageError
from demur.core.rules.paths import is_settings
from demur.integrations.tickets.jira_text import to_markdown

BODY = "Buyers ask.\r\n\r\n## Acceptance criteria\r\n- Paid back.\r\n"


def criteria(ticket):
    return [criterion.text for criterion in read_contract(ticket.text.encode(), "ticket.md").criteria]


def sidecar(name, script=None, **keys):
    commands = {"command": [sys.executable, "-c", script, "{id}"]} if script else {}
    return {f".demur/providers/{name}.json": json.dumps({"version": 1, **commands, **keys})}


def node(kind, *content, **attrs):
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]
    return {"type": kind, "attrs": attrs, "content": parts}


def marked(text, mark):
    return {"type": "text", "text": text, "marks": [{"type": mark}]}


@pytest.mark.parametrize(
    ("kind", "remote", "words", "id"),
    [
        (GitHub, "{url}/acme/shop.git", "#1", "gh-1"),
        (GitHub, "git@127.0.0.1:acme/shop.git", "Fix #1, gently", "gh-1"),
        (GitHub, "ssh://git@127.0.0.1:22/acme/shop", "acme/docs#1", "acme-docs-1"),
        (GitHub, None, "see {url}/acme/docs/issues/1#issuecomment-7", "acme-docs-1"),
        (GitLab, "https://me:secret@127.0.0.1/acme/web/shop.git/", "refunds (#1)", "gl-1"),
        (GitLab, "{url}/acme/shop", "acme/web/shop#1", "acme-web-shop-1"),
        (GitLab, "{url}/acme/shop", "{url}/acme/shop/-/issues/1", "gl-1"),
        (GitLab, None, "{url}/acme/web/shop/-/work_items/1", "acme-web-shop-1"),
    ],
)
def test_a_forge(serve, ticket, kind, remote, words, id):
    server = serve(kind, remote)
    server.add("Refunds", BODY)
    found = ticket(words := words.format(url=server.url))
    assert (found.id, found.title, criteria(found)) == (id, "Refunds", ["Paid back."])
    assert found.text.startswith(f"{words}\n\n# Refunds\n\nBuyers ask.\n")


def test_jira_cloud(serve, ticket):
    server = serve(Jira)
    first = node("listItem", node("paragraph", "Paid back. ", marked("test: test_refund", "code")))
    description = node(
        "doc",
        node("paragraph", "Asked by ", node("mention", text="@Support")),
        node("table", *(node("tableRow", node("tableCell", node("paragraph", cell))) for cell in ("Fee", "a|b"))),
        node("paragraph", marked("Acceptance criteria: ", "strong")),
        node("orderedList", first, node("listItem", node("paragraph", "Once", node("hardBreak"), "only."))),
        node("taskList", node("taskItem", "Logged.", state="TODO")),
        node("heading", "Notes", level=2),
        node("codeBlock", "- no criterion\n```", language="sh"),
    )
    server.add("Refunds", description, criteria=node("doc", node("paragraph", "Mailed."), node("paragraph", "Fast.")))
    found = ticket("In UTF-8, PROJ-1 add refunds")
    assert found.id == "PROJ-1" and criteria(found) == ["Paid back.", "Once only.", "Logged.", "Mailed.", "Fast."]
    assert (
        "Asked by @Support\n\n|  |\n| --- |\n| Fee |\n| a\\|b |" in found.text and "`test: test_refund`" in found.text
    )
    assert ticket(f"{server.url}/browse/PROJ-1").id == "PROJ-1"
    with pytest.raises(UsageError, match=r"(?s)does not exist.*start the request with `text:`"):
        ticket("Support FOO-9")
    assert ticket("text: Support FOO-9").text == "Support FOO-9"


def test_jira_data_center(serve, ticket):
    wiki = "{code:sh}\n# a *comment*\n{code}\nh3. Acceptance Criteria\r\n# Paid *back* by {{pay}}.\n#* Whole.\n# Once."
    serve(JiraDataCenter).add("Refunds", wiki)
    found = ticket("PROJ-1")
    assert criteria(found) == ["Paid **back** by `pay`. Whole.", "Once."] and "```\n# a *comment*\n```" in found.text


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["{code}", "{noformat}", "{{", "}}", "* ", "#", "h1. ", "\n", "*", "`", "[", "word"])))
def test_wiki_markup_loses_no_word(pieces):
    assert to_markdown("".join(pieces)).count("word") == pieces.count("word")


@pytest.mark.parametrize(
    "words",
    [
        "Accept UTF-8",
        "PROJ-1 with no Jira",
        "Make it #333",
        "See https://git.example/a/b/issues/1",
        "long " * 2000 + ".",
    ],
    ids=lambda words: words[:20],
)
def test_plain_text(serve, ticket, words):
    server = serve(GitHub)
    found = ticket(words)
    assert (found.id, found.title, found.text, server.requests) == (None, words[:200].strip(), words, [])


def test_a_file_and_what_is_refused(bare, serve, ticket):
    serve(GitHub).add("Long", "x" * 150_000)
    bare.write({"a.md": "\ufeff# Refunds\r\nFix #1\r\n", "b.md": "é".encode("utf-16"), "c.md": "é" * 80_000})
    found = ticket("a.md")
    assert (found.id, found.title, found.text) == (None, "Refunds", "# Refunds\nFix #1")
    refusals = {"b.md": "UTF-8", "c.md": "150,000", "#1": "150,000", " ": "empty", "PROJ-1": "no tracker here"}
    for words, message in refusals.items():
        with pytest.raises(UsageError, match=message):
            ticket(words)


def test_a_command_and_its_script_come_from_the_base(bare, ticket):
    provider = sidecar("own", match=[r"own:(?P<id>\S+)"], command=["./show.sh", "{id}"])
    bare.commit(provider | {".demur/providers/show.sh": '#!/bin/sh\necho "# About $1"\n'})
    base = bare.git("rev-parse", "HEAD")
    bare.commit(
        sidecar("new", "print('new')", match=["(?P<id>.+)"]) | {".demur/providers/show.sh": "#!/bin/sh\nexit 1"}
    )
    found = ticket("own:../$(date);.lock", base)
    assert (found.id, found.title) == ("date-lock", "About ../$(date);.lock")
    assert is_settings(".demur/providers/show.sh")
    with pytest.raises(UsageError, match="cannot be an argument"):
        ticket("own:--help", base)


def test_the_project_overrides_the_user_who_overrides_what_is_built_in(bare, serve, ticket):
    server = serve(Jira)
    own = bare.folder / "home/.config/demur/providers/Jira.JSON"
    own.parent.mkdir(parents=True)
    own.write_text("\ufeff" + next(iter(sidecar("jira", "print('Mine')").values())))
    assert ticket("PROJ-1").title == "Mine" and server.requests == []
    bare.commit(sidecar("jira", match=[]))
    assert ticket("PROJ-1").id is None


def test_enrichment_is_bounded_masked_and_holds_no_criteria(bare, serve, ticket):
    links = " ".join(f"wiki/{number}" for number in (1, *range(1, 8)))
    serve(GitHub).add("Refunds", f"{links}\n\n# Done when\n- Paid back.")
    script = "import os; print(os.environ['GITHUB_TOKEN'], '\\n## Done when\\n- Other.\\n', 'x' * 30000)"
    bare.commit(sidecar("wiki", script, kind="enrichment", match=[r"wiki/(?P<id>\d+)"]))
    found = ticket("#1")
    assert re.findall(r"# Context from wiki: (\d)", found.text) == list("12345") and "not fetched: 2" in found.text
    assert criteria(found) == ["Paid back."] and TOKEN not in found.text and len(found.text) < 102_000


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"script": "exit('no login')"}, "exited with 1. no login"),
        ({"script": "exit(2)", "kind": "enrichment"}, "exited with 2"),
        ({"script": "pass"}, "printed nothing"),
        ({"script": "import time; time.sleep(60)", "timeout": 0.1}, "no answer within 0.1 s"),
        ({"command": ["./absent"]}, "cannot start"),
        ({"script": "1", "version": 2}, "upgrade demur"),
        ({"script": "1", "comand": []}, "own.json at the base commit .*unknown field `comand`"),
        ({"script": "1", "match": ["("]}, "no regular expression"),
        ({"script": "1", "match": ["x"]}, "needs a group"),
        ({"script": "1", "create": ["x"]}, "go together"),
        ({"command": "show {id}"}, "Expected `array`"),
        ({}, "either `client` or `command`"),
    ],
)
def test_a_provider_that_fails_stops_the_build(bare, ticket, keys, message):
    bare.commit(sidecar("own", **{"match": [r"(?P<id>T\d)"], **keys}))
    with pytest.raises(UsageError, match=message):
        ticket("T1")


def test_plain_text_loads_no_http_library(bare):
    script = """import sys; from pathlib import Path
from demur.integrations.tickets.request import Repository, ticket_for
with Repository(Path()) as here: print(ticket_for(here, "HEAD", "Add it", Path()).title, "httpx2" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=bare.root, env=bare.env) == b"Add it False\n"


def test_a_provider_that_is_not_utf8_is_named(bare, ticket):
    (folder := bare.root / ".demur/providers").mkdir(parents=True)
    (folder / "own.json").write_bytes('{"version": 1, "match": ["é(?P<id>T)"], "command": ["true"]}'.encode("latin-1"))
    bare.commit({})
    with pytest.raises(UsageError, match=r"own\.json .* is not UTF-8"):
        ticket("T1")


def cell(text):
    return {"type": "tableCell", "content": [{"type": "text", "text": text}]}


@pytest.mark.parametrize(
    "value",
    [
        "||id||criterion||\n|AC-1|Paid back|\n|AC-2|Logged|",
        {
            "type": "table",
            "content": [{"type": "tableRow", "content": [cell(text)]} for text in ("Paid back", "Logged")],
        },
        [{"name": "Paid back", "checked": True}, {"value": "Logged"}],
    ],
)
def test_jiras_tables_and_checklists_lose_no_criterion(value):
    contract = read_contract(f"## Done when\n\n{to_markdown(value)}".encode(), "ticket.md")
    assert [criterion.text for criterion in contract.criteria] == ["Paid back", "Logged"]
