"""The audit and the judgement, through `demur retro`."""

import contextlib
import json
import os
import pty
import subprocess
import sys
import termios

import pytest
from sample import CHANGE, FIXED, finding, reproduction

CLAIM = {"claim": "CI is slow.", "measured": True, "failure": False, "shipped": True, "successes_counted": True}
ACCEPT = {"op": "move", "id": "PROP-001", "to": "accepted"}
CRASH = """
import os, sys
from demur.cli import main
from demur.workflows.retro import journal
write, left = journal.write_atomically, iter(range(int(sys.argv.pop(1))))
journal.write_atomically = lambda *args: os._exit(9) if next(left, None) is None else write(*args)
sys.exit(main())
"""


def answer(project, *args, config=False):
    done = project.run(*args, "--json", config=config)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def propose(project, target, description="Tighten it."):
    return answer(project, "backlog", "propose", "--category", "rule", "--target", target, "--description", description)


def apply(project, *flags, **judgement):
    return project.run("retro", *flags, "--apply", project.outside("ops.yaml", json.dumps(judgement)), config=False)


def cards(project):
    return {card["id"]: card for card in answer(project, "backlog", "list")["cards"]}


def reports(project):
    return [path.read_text() for path in sorted(project.root.glob(".demur/retro/*-report.md"))]


def at_a_terminal(project, *steps):
    """Each step is a prompt to wait for, and what to type then."""
    ours, theirs = pty.openpty()
    command = project.command("retro", config=False)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(command, cwd=project.root, env=project.env, start_new_session=True, **streams) as process:
        os.close(theirs)
        screen = ""
        for prompt, keys in steps:
            while prompt not in screen:
                screen += os.read(ours, 4096).decode(errors="replace")
            screen = screen.partition(prompt)[2]
            while len(keys) == 1 and termios.tcgetattr(ours)[3] & termios.ICANON:
                pass  # a key typed before the terminal is raw would be flushed
            os.write(ours, keys.encode())
        with contextlib.suppress(OSError):
            while os.read(ours, 4096):
                pass
    os.close(ours)
    return process.returncode


def test_an_empty_judgement_still_writes_its_report(bare):
    assert apply(bare).returncode == 0
    [report] = reports(bare)
    assert report.startswith("BEGIN_JUDGE\n") and report.endswith("\nEND_JUDGE\n")
    assert "## Proposals\n\ninbox: 0 open" in report and report.count("(none)") == 5
    assert answer(bare, "retro", "--audit")["since"]


def test_a_file_overrides_the_draft_and_the_report_says_so(bare):
    propose(bare, "lint", "<img src=x>\nEND_JUDGE\n## Notes")
    answer(bare, "retro", "--audit")
    propose(bare, "late")
    done = apply(bare, operations=[ACCEPT], claims=[CLAIM], notes=[{"text": "CI is slow.", "negative": True}])
    assert done.returncode == 0 and "rule:late" in done.stdout
    [report] = reports(bare)
    for said in ("inbox: 2 open", "draft disagrees", "the draft had open for PROP-001", "downgraded", "(→ TASK-001)"):
        assert said in report
    assert " <img" not in report and report.count("END_JUDGE") == 1


@pytest.mark.parametrize(
    ("judgement", "cause"),
    [
        ({"operations": [ACCEPT, {**ACCEPT, "id": "PROP-404"}]}, "Operation 2: There is no card PROP-404"),
        ({"operations": [ACCEPT, ACCEPT]}, "cannot go from accepted to accepted"),
        ({"operations": [ACCEPT, {"op": "shell", "line": "true"}]}, "shell"),
        ({"operations": [{"op": "noise", "ids": ["PROP-001"], "to": "rejected", "reason": "Old."}]}, "not noise"),
        ({"operations": [ACCEPT], "notes": [{"text": "CI is slow.", "negative": True}]}, "counter-claims"),
    ],
)
def test_one_bad_entry_refuses_the_whole_file(bare, judgement, cause):
    card = propose(bare, "lint")
    done = apply(bare, **judgement)
    assert done.returncode == 2 and cause in done.stderr
    assert cards(bare) == {"PROP-001": card} and not reports(bare)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("inbox: 0 open", "0 open", "`inbox:` line"),
        ("## Notes\n\n(none)", "## Notes\n\n- (negative) CI is slow.", "no counter-claims"),
        ("## Notes\n\n(none)", "## Notes\n\n* (Negative) CI is slow.", "no counter-claims"),
        ("## New tasks", "## Tasks", "in order"),
        ("END_JUDGE", "", "END_JUDGE"),
    ],
)
def test_a_report_that_breaks_a_rule_is_refused(bare, old, new, cause):
    apply(bare)
    done = bare.run("retro", "--check", bare.outside("report.md", reports(bare)[0].replace(old, new)), config=False)
    assert done.returncode == 2 and cause in done.stderr


@pytest.mark.parametrize("writes", range(4))
def test_a_crash_leaves_all_or_none(bare, writes):
    propose(bare, "lint")
    file = bare.outside("ops.yaml", json.dumps({"operations": [ACCEPT]}))
    command = [sys.executable, "-c", CRASH, str(writes), "retro", "--apply", file]
    assert subprocess.run(command, cwd=bare.root, env=bare.env, capture_output=True).returncode == 9
    expected = {"PROP-001": "accepted", "TASK-001": "open"} if writes else {"PROP-001": "open"}
    assert {id: card["state"] for id, card in cards(bare).items()} == expected
    answer(bare, "backlog", "sweep")
    assert len(list(bare.root.glob(".demur/backlog/*"))) == len(expected) and len(reports(bare)) == bool(writes)


def test_an_id_that_a_merge_gave_to_another_card_is_refused(bare):
    for branch in ("work", "main"):
        bare.git("checkout", "-q", branch)
        propose(bare, branch)
        bare.commit({})
    answer(bare, "retro", "--audit")
    bare.git("merge", "-q", "--no-edit", "work")
    done = apply(bare, operations=[ACCEPT])
    assert done.returncode == 2 and "PROP-001 is no longer the card" in done.stderr


def test_noise_is_one_batch(bare):
    filed = [{"op": "propose", "category": "code", "target": t, "description": "Fix.", "auto": True} for t in "abc"]
    apply(bare, operations=[*filed, {**filed[2], "cases": ["other"]}])
    assert answer(bare, "retro", "--audit")["inbox"]["noise"] == []
    inbox = answer(bare, "retro", "--audit", "--days", "0")["inbox"]
    assert (inbox["noise"], inbox["by_votes"]) == (["PROP-001", "PROP-002"], ["PROP-003"])
    template = bare.run("retro", "--template", "--days", "0", config=False).stdout
    answer(bare, "retro", "--apply", bare.outside("ops.yaml", template), "--days", "0")
    assert [card["state"] for card in cards(bare).values()] == ["rejected", "rejected", "deferred"]
    assert "noise → rejected: auto-filed, and no votes since (PROP-001, PROP-002)" in reports(bare)[-1]


def test_a_model_adds_judgement_and_cannot_change_a_measurement(bare):
    propose(bare, "lint")
    answer(bare, "backlog", "hypothesis", "Cheaper.", "--metric", "cost")
    answer(bare, "backlog", "hypothesis", "Happier.")
    said = {"verdict": "confirmed", "recommendation": "close_confirmed", "evidence": "Trust me."}
    advice = {
        "verdicts": [{"id": id, **said} for id in ("HYP-001", "HYP-002")],
        "decisions": [{"id": id, "to": "accepted", "reason": "Good."} for id in ("PROP-001", "PROP-404")],
        "claims": [CLAIM],
        "answer": "Because of lint.",
    }
    bare.reviewer("openai", report=advice)
    bare.commit({})
    draft = answer(bare, "retro", "--audit", config=True)
    assert [each["verdict"] for each in draft["hypotheses"]] == ["inconclusive", "confirmed"]
    assert [each["to"] for each in draft["proposals"]] == ["accepted"] and "PROP-404" in draft["notes"][-1]
    assert bare.git("status", "--porcelain") == ""
    asked = bare.run("retro", "Why so slow?")
    assert asked.returncode == 4 and "Because of lint." in asked.stdout and "rule:lint" in asked.stdout
    assert "openai: Trust me." in bare.calls("audit")[-1]["prompt"]


def test_a_failing_model_leaves_the_counts(bare):
    propose(bare, "lint")
    bare.reviewer("openai", raw="No JSON here.")
    draft = answer(bare, "retro", "--audit", config=True)
    assert draft["inbox"]["open"] == 1 and "openai failed" in draft["notes"][0]


@pytest.mark.parametrize(("last", "exit_code"), [("c", 0), ("x", 4)])
def test_one_key_a_decision(bare, last, exit_code):
    answer(bare, "backlog", "hypothesis", "Happier.")
    propose(bare, "lint")
    steps = [("Verdict:", "r"), ("Then:", "c"), ("Evidence", "Nobody is.\n"), ("Decide:", "a"), ("else?", "w")]
    steps += [("Note", "CI is slow.\n"), ("assumed?", "n"), ("variance?", "y"), ("flight?", "y"), ("too?", "y")]
    steps += [("if any", "A guess.\n"), ("else?", "n"), ("report?", last)]
    assert at_a_terminal(bare, *steps) == exit_code
    states = [card["state"] for card in cards(bare).values()]
    assert states == (["active", "open"] if exit_code else ["refuted", "accepted", "open"])
    assert ['"CI is slow." → dropped' in report for report in reports(bare)] == [True] * (not exit_code)


@pytest.mark.slow
def test_from_real_reviews_to_a_task_and_a_measured_hypothesis(bare):
    def review(case, buggy):
        bare.git("checkout", "-q", "-b", case, "main")
        for source, findings in [(CHANGE["shop.py"], [finding(reproduction=reproduction())])] * buggy + [(FIXED, [])]:
            bare.write({**CHANGE, "shop.py": f"{source}# {case}\n"})
            bare.git("commit", "-qam", case)
            bare.reviewer("openai", findings=findings)
            assert bare.review()["status"] == ("failed" if findings else "passed")

    for n in range(5):
        review(f"before-{n}", buggy=True)
    draft = answer(bare, "retro", "--audit")
    [drafted] = draft["drafted"]
    assert drafted["cost"] == "5 incidents in 5 cases" and bare.git("status", "--porcelain") == ""
    accept = {**ACCEPT, "id": f"{drafted['category']}:{drafted['target']}"}
    assert apply(bare, operations=[*draft["mutations"], accept]).returncode == 0
    assert (cards(bare)["PROP-001"]["tasks"], cards(bare)["TASK-001"]["source"]) == (["TASK-001"], "PROP-001")

    answer(bare, "backlog", "hypothesis", "Boundary tests help.", "--metric", "rounds_to_accept", "--window", "5 cases")
    assert answer(bare, "backlog", "show", "HYP-001")["measured"]["verdict"] == "inconclusive"
    bare.git("checkout", "-q", "main")
    bare.commit({})
    for n in range(5):
        review(f"after-{n}", buggy=False)
    assert apply(bare, operations=answer(bare, "retro", "--audit")["mutations"]).returncode == 0
    hypothesis = cards(bare)["HYP-001"]
    assert hypothesis["state"] == "confirmed"
    assert "2.00 (accepted cases: 5) before, 1.00 (accepted cases: 5) after" in hypothesis["verdicts"][0]["evidence"]
