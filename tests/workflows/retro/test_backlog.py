"""Cards, through `demur backlog`."""

import json

import pytest


def backlog(project, *args):
    done = project.run("backlog", *args, "--json", config=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def propose(project, target, *args):
    return backlog(project, "propose", "--category", "rule", "--target", target, "--description", "Tighten it.", *args)


def refusal(project, *args):
    before = files(project)
    done = project.run("backlog", *args, config=False)
    assert done.returncode == 2 and files(project) == before
    return done.stderr


def files(project):
    return {path: path.read_bytes() for path in project.root.glob(".demur/*/*")}


def states(project):
    return {card["id"]: card["state"] for card in backlog(project, "list")["cards"]}


def test_a_case_votes_once_and_may_bring_a_cost(bare):
    propose(bare, "lint")
    assert propose(bare, "lint")["votes"] == []
    propose(bare, " Lint ", "--case", "other", "--cost", "3 hours")
    card = propose(bare, "lint", "--case", "other")
    assert (card["id"], card["votes"], card["cost"]) == ("PROP-001", ["other"], "3 hours")


def test_bad_requests_are_named_and_change_nothing(bare):
    propose(bare, "lint")
    assert backlog(bare, "move", "prop-1", "accepted")["tasks"] == ["TASK-001"]
    assert "PROP-001 cannot go from accepted to open" in refusal(bare, "move", "PROP-001", "open")
    assert "no card TASK-009" in refusal(bare, "link", "PROP-001", "TASK-009")
    assert "no card PROP-009" in refusal(bare, "task", "Do it", "--source", "PROP-009")
    assert "not a hypothesis" in refusal(bare, "verdict", "PROP-001", "refuted", "--evidence", "None.")
    assert "title" in refusal(bare, "task", " ")
    assert "not a window" in refusal(bare, "hypothesis", "Faster.", "--window", "soon")


def test_the_sweep_spares_a_cost_and_never_confirms(bare):
    propose(bare, "costly", "--cost", "2 rounds")
    propose(bare, "voted"), propose(bare, "voted", "--case", "other"), propose(bare, "alone")
    for id, verdict, cases in (
        ("HYP-001", "refuted", "abc"),
        ("HYP-002", "refuted", "aab"),
        ("HYP-003", "confirmed", "abc"),
    ):
        backlog(bare, "hypothesis", "It helps.")
        for case in cases:
            flags = "--evidence", "Seen.", "--case", case, "--recommendation", f"close_{verdict}"
            assert backlog(bare, "verdict", id, verdict, *flags)["state"] == "active"
    assert [card["id"] for card in backlog(bare, "sweep")["cards"]] == ["HYP-001"]
    backlog(bare, "sweep", "--days", "0")
    assert list(states(bare).values()) == ["refuted", "active", "active", "open", "deferred", "rejected"]


def test_two_branches_that_took_the_same_ids_lose_no_card_or_link(bare):
    for branch in ("work", "main"):
        bare.git("checkout", "-q", branch)
        propose(bare, branch)
        backlog(bare, "move", "PROP-001", "accepted")
        bare.commit({})
    bare.git("merge", "-q", "--no-edit", "work")
    for _ in ("as merged", "once the new ids are written"):
        cards = {card["id"]: card for card in backlog(bare, "list")["cards"]}
        assert [(cards[id]["target"], cards[id]["tasks"]) for id in ("PROP-001", "PROP-002")] == [
            ("work", ["TASK-001"]),
            ("main", ["TASK-002"]),
        ]
        assert cards["TASK-002"]["source"] == "PROP-002"
        propose(bare, "third")
    assert sorted(path.name[:8] for path in files(bare)) == ["PROP-001", "PROP-002", "PROP-003", "TASK-001", "TASK-002"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("state: open", "<<<<<<< HEAD\nstate: open\n=======\nstate: rejected\n>>>>>>> work", "merge conflict"),
        ("state: open", "state: open\nstate: rejected", "`state` is given twice"),
        ("state: open", "state: opne", "opne"),
        ("rationale:", "rational:", "rational"),
        ("target: lint", "target: [lint", "line"),
        ("schema: 1", "schema: 2", "schema"),
        ("id: PROP", "id: TASK", "PROP id"),
    ],
)
def test_a_broken_card_is_named(bare, old, new, cause):
    propose(bare, "lint")
    [path] = files(bare)
    path.write_text(path.read_text().replace(old, new))
    message = refusal(bare, "task", "Another")
    assert path.name in message and cause in message


def test_a_card_as_windows_saves_it_reads_the_same(bare):
    card = propose(bare, "no", "--rationale", "Zwölf\nZeilen: 1.10")
    [path] = files(bare)
    path.write_bytes(b"\xef\xbb\xbf# My card\r\n" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert backlog(bare, "show", "PROP-001") == card


def test_text_stays_text(bare):
    propose(bare, "\x1b[2Jlint\u202e")
    for args in (["backlog", "list"], ["backlog", "show", "PROP-001"], ["retro"]):
        shown = bare.run(*args, config=False).stdout
        assert "lint" in shown and "\x1b" not in shown and "\u202e" not in shown
