"""Each check by itself, on an accepted engagement of tier L with one thing changed."""

import dataclasses
import json

import pytest
from engagements import CRITERIA, HANDOFF, RESULT, in_folder, paperwork
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from sample import CHANGE

from demur.contracts.agency.checks import CHECKS, run_checks
from demur.contracts.agency.citations import citations
from demur.contracts.agency.engagement import Engagement
from demur.contracts.agency.plan import planned_size
from demur.contracts.agency.reading import passages
from demur.core.events import Reviewed, Ruled, Ruling
from demur.core.finding import Signal
from demur.core.objection import objection
from demur.core.outcome import Facts
from demur.core.pin import ChangedFile, Pin
from demur.core.rules.verdict import settle

SIGNALS = (Signal("S-1", "too_clean", "R1 found nothing", "R1", "k1"), Signal("S-2", "convergent", "agreed", "F", "k2"))
FACTS = Facts(
    mode="review",
    case="work",
    pin=Pin("", "b", "h", "t", "p"),
    tier="L",
    risk="low",
    signals=SIGNALS,
    needs_sign_off=True,
)
RULINGS = (Ruling("k1", "S-1", "too_clean", "ACKNOWLEDGED"), Ruling("k2", "S-2", "convergent", "OVERRULED"))
SIGNED = Ruled("proceed", "p", "Dev", rulings=RULINGS, signs_off=True)
REJECTED = Ruled("reject", "p", "Dev", "Wrong approach.")
DANGER = objection("dangerous_operation", "drops a table", "Ask.")
LOG = """\
## Iteration 1 — 2026-01-01 10:00

- S-1: R1 found nothing — ACKNOWLEDGED
- S-2: agreed — OVERRULED

### Criteria trace

| # | Criterion | Evidence path |
|---|---|---|
| 1 | Writes out/report.csv | shop.py L1-L7 |

### Verdict: ACCEPT
"""
FILES = paperwork("L") | {"acceptance-log.md": LOG, "human-directive.md": "Decision: GO\n", "iteration": "1\n"}
FAILED = [Reviewed("review", "", "b", "h", "t", f"p{n}", "", "L", "failed") for n in range(4)]


def engagement(root, changed=None, facts=FACTS, history=(SIGNED,), **fields):
    files = {**CHANGE, **in_folder(FILES | (changed or {}))}
    for name, content in files.items():
        if content is not None:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content.encode())
    work = (ChangedFile("shop.py", "modified", "code", "shop.py", added=5),)
    made = Engagement(root / "engagement", root, "L", 1, work, [*files], history, outcome=settle(facts, history))
    return dataclasses.replace(made, **fields)


def results(*args, **fields):
    return {checked.name: checked for checked in run_checks(engagement(*args, **fields))}


def unmet(*args, **fields):
    return {name: one.status for name, one in results(*args, **fields).items() if one.status != "pass"}


def edit(name, old, new):
    assert old in FILES[name]
    return {"changed": {name: FILES[name].replace(old, new)}}


def put(name, content):
    return {"changed": {name: content}}


def step(verdict):
    return json.dumps({"steps": [{"action": "pay", "expected": "paid", "observed": "paid", "verdict": verdict}]})


FAILURES = [
    ("criteria-frontmatter", "tools_required is missing", edit("criteria.md", "tools_required: [git]\n", "")),
    ("criteria-frontmatter", "size is XL", edit("criteria.md", "size: L", "size: XL")),
    ("criteria-frontmatter", "line 3", edit("criteria.md", "domain: dev", "domain: sales")),
    ("criteria-frontmatter", "missing", put("criteria.md", None)),
    ("whitelist", "notes.md", put("notes.md", "x")),
    ("whitelist", "shop is", put("shop/a.md", "x")),
    ("preflight", "no-such-tool", edit("criteria.md", "[git]", "[git, no-such-tool]")),
    ("handoff-paths", "ghost.py does not exist", edit("handoff.md", "- `shop.py`", "- `ghost.py`")),
    ("handoff-paths", "docs/a b.md", edit("handoff.md", "- `shop.py`", "- [the guide](docs/a%20b.md)")),
    ("handoff-paths", "no line 80", edit("handoff.md", "test_shop.py:8", "test_shop.py:8-80")),
    ("handoff-paths", "missing", put("handoff.md", " \n")),
    ("handoff-paths", "no real concern", {"tier": "S", **put("handoff.md", "## Self-attestation\nAll good, I think.")}),
    ("danger-scan", DANGER.id, {"facts": FACTS.adding([DANGER])}),
    ("verdict-canonical", "CONDITIONAL", edit("acceptance-log.md", "ACCEPT", "ACCEPT CONDITIONAL")),
    ("verdict-canonical", "records say REJECT", {"history": [REJECTED]}),
    ("verdict-canonical", "no verdict", {"history": []}),
    ("verdict-canonical", "no verdict", {"outcome": None}),
    ("verdict-canonical", "rejects", put("human-directive.md", "**Decision:** RW")),
    ("handoff-sections", "section 8, Deploy log, is empty", edit("handoff.md", "Not deployed.", "")),
    ("handoff-sections", "section 9", edit("handoff.md", "## 9. Docs diff\nNone.", "")),
    ("handoff-sections", "section 6", edit("criteria.md", "ux_heavy: false", "ux_heavy: true")),
    (
        "self-acceptance",
        "one real",
        edit("handoff.md", "Negative amounts are charged like small", "No other concerns,"),
    ),
    ("self-acceptance", "tied", edit("handoff.md", "- crit-1 is", "- crit-9 is")),
    ("iteration-counter", "is at 3", put("iteration", "3")),
    ("iteration-counter", "number", put("iteration", "one")),
    ("iteration-counter", "handoff gives iteration 1", {"round": 2}),
    ("iteration-counter", "budget", {"history": FAILED}),
    ("validator-outputs", "no result", put(RESULT, None)),
    ("validator-outputs", "cannot be read", put(RESULT, " \n")),
    ("validator-outputs", "no verdict", put(RESULT, "{}")),
    ("validator-outputs", "changes_required", put(RESULT, '{"status": "changes_required"}')),
    ("validator-outputs", "blocking", put(RESULT, '{"verdict": "pass", "findings": [{"severity": "Critical"}]}')),
    ("validator-outputs", "security-auditor", put("validation-log.md", "### Security-Auditor\nFine.\n")),
    ("size-drift", "size L", {"tier": "M", "files": (ChangedFile("a.py", "added", "code", added=501),)}),
    ("human-directive", "needs one", put("human-directive.md", "Decision: maybe")),
    ("human-directive", "needs one", put("human-directive.md", "Decision: GO\n\nDecision: NO\n")),
    ("human-directive", "have REJECT_NOW", {"history": [REJECTED]}),
    ("human-directive", "no such decision", {"history": []}),
    ("director-verdict", "S-2", edit("acceptance-log.md", "S-2", "S-7")),
    ("director-verdict", "S-2", edit("acceptance-log.md", "agreed — OVERRULED", "OVERRULED — SUSTAINED")),
    ("director-verdict", "no ruling", {"facts": FACTS.adding([DANGER]), "history": [replace(SIGNED, rulings=())]}),
    (
        "director-verdict",
        "sustained",
        {
            "facts": FACTS.adding([DANGER]),
            "history": [replace(SIGNED, rulings=(*RULINGS, Ruling(DANGER.key, DANGER.id, DANGER.code, "SUSTAINED")))],
        },
    ),
    ("acceptance-log-paths", "ui/hero.md", edit("acceptance-log.md", "shop.py L1", "engagement/ui/hero.md L1")),
    ("executor-iteration-structure", "iteration 2", {"round": 2}),
    ("specialist-criteria-ack", "no criterion", put("executor-reports/backend.md", "Done.")),
    ("specialist-criteria-ack", "crit-7", put("executor-reports/backend.md", "Serves crit-1 and crit-7.")),
    ("validator-output-freshness", "from round 1", {"round": 2}),
    ("cross-val-quotes", "shop.py:3", edit("handoff.md", "shop.py:6", "shop.py:3")),
    ("cross-val-quotes", "does not stand", edit("handoff.md", ' says "Free from 50 upwards."', ":\n\n  > Always free")),
    ("cross-val-quotes", "no path", edit("handoff.md", "`shop.py:6`", "The source")),
    ("trace-schema", "no traces", edit("criteria.md", "ux_heavy: false", "ux_heavy: true")),
    ("trace-schema", "verdict FAIL", put("traces/1/pay.json", step("FAIL"))),
    ("trace-schema", "verdict FAIL", put("traces/iter-1/pay.json", step("FAIL"))),
    ("slot-language", "Slot 1/2", put("plan.md", "Slot 1/2 is used.")),
    ("slot-language", "last attempt", put("tasks/1.md", "This is the **last**\nattempt.")),
    ("tasks-decomposition", "INDEX.md", put("tasks/INDEX.md", None)),
    ("tasks-decomposition", "no task", put("tasks/1.md", None)),
]


@pytest.mark.parametrize(("name", "words", "change"), FAILURES, ids=[row[0] for row in FAILURES])
def test_check_fails(tmp_path, name, words, change):
    checked = results(tmp_path, **change)[name]
    assert checked.status == "fail" and checked.remedy
    assert words in "\n".join(checked.problems)


def test_every_check_has_a_failing_case():
    assert {row[0] for row in FAILURES} == {check.name for check in CHECKS}


@pytest.mark.parametrize(("tier", "number"), [("S", 6), ("M", 13), ("L", 21)])
def test_sound_paperwork_passes(tmp_path, tier, number):
    assert [checked.status for checked in results(tmp_path, tier=tier).values()] == ["pass"] * number


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n- ", "\n* [x] ").replace("## ", "### "),
        lambda text: "\n".join(f"{line.upper()}:" if line[:3] == "## " else line for line in text.split("\n")),
        lambda text: text.replace("\n", "\r").replace("n 1", "n\xa01").replace("OVERRULED", "Overruled"),
        lambda text: "# Acme\n\n" + text.replace("## 7. Self-acceptance", "## §7 — **Self-attestation**"),
    ],
)
def test_markdown_as_people_save_it(tmp_path, saved):
    assert unmet(tmp_path, {name: saved(text) for name, text in FILES.items() if name.endswith(".md")}) == {}


def test_of_two_spellings_the_protocols_own_is_read(tmp_path):
    others = ("HANDOFF.md", "Handoff.md", "handoff.MD")
    for name in others:
        engagement(tmp_path, {name: "See `ghost.py`."})
    assert unmet(tmp_path) == {}


def test_honest_paperwork_is_not_stopped(tmp_path):
    files = {
        "criteria.md": CRITERIA.format(size="L").replace("- shop.py", "- `ui/hero.md`, on the last attempt"),
        "handoff.md": None,
        "Handoff.MD": HANDOFF.replace("- code-reviewer", "- pytest: 2 passed\n- ux-review: n/a\n- code-reviewer"),
        "ui/hero.md": "Your last chance!",
        ".DS_Store": "",
        "traces/1/pay.json": step("pass"),
    }
    assert unmet(tmp_path, files) == {}


def test_what_needs_a_verdict_is_not_due_in_a_later_review(tmp_path):
    files = {
        "handoff.md": HANDOFF.replace("counter\n1", "counter\n2"),
        "human-directive.md": "Decision: REJECT_NOW",
        "executor-reports/backend.md": "crit-1\n\n## Iteration 2\nMended the bound.",
        RESULT.replace("iter-1", "iter-2"): '{"verdict": "pass"}',
    }
    later = ["danger-scan", "verdict-canonical", "iteration-counter", "human-directive", "director-verdict"]
    expected = dict.fromkeys([*later, "acceptance-log-paths"], "not-yet-due")
    assert unmet(tmp_path, files, history=[REJECTED], round=2, outcome=None, reviewing=True) == expected


def test_an_overruled_check_passes_until_its_content_changes(tmp_path):
    raised = results(tmp_path, {"notes.md": "x"})["whitelist"].objection()
    history = [replace(SIGNED, rulings=(*RULINGS, Ruling(raised.key, raised.id, raised.code, "OVERRULED")))]
    assert unmet(tmp_path, facts=FACTS.adding([raised]), history=history) == {}
    assert unmet(tmp_path, {"more.md": "x"}, FACTS.adding([raised]), history) == {"whitelist": "fail"}


def cited(text):
    return [str(one) for passage in passages(text) for one in citations(passage.text)]


def test_what_is_not_a_path():
    text = """application/json `text/html` and/or https://example.com/a/b.html `/api/users.json` Node.js e.g. 1.5/2.0
    `response.json` `shop.total()` `src/*.py` `python tools/run.py` React/Next.js dev@example.org ~/.claude/x.py
    [site](https://example.com/x.md) [above](#diff) example.com/index.html `console.log` `src/{a,b}.py`"""
    assert cited(text) == []


def test_what_is_a_path():
    text = "See src/a.py:3, (b/c.ts#L4-L9), `t/test_a.py::test_b`, `app/[id]/page.tsx`, `docs/` and ![x](s/1.png)."
    assert cited(text) == ["src/a.py:3", "b/c.ts:9", "t/test_a.py", "app/[id]/page.tsx", "docs/", "s/1.png"]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sampled_from([*HANDOFF.split("\n"), *LOG.split("\n"), "`", "> ", "| a |", "`a/\0.py:0`"])))
def test_any_text_gets_an_answer(tmp_path_factory, lines):
    text = "\n".join(lines)
    found = results(tmp_path_factory.mktemp("any"), {"handoff.md": text, "acceptance-log.md": text}, history=[REJECTED])
    assert len(found) == 21


@pytest.mark.parametrize(
    ("plan", "tier"),
    [
        ("Specialists: 1\nTasks: none\nUI surfaces: 0\nDeploy: no\nDomain: dev\n", None),
        ("## Tasks\nNone.\n\n## Deploy log\nThis was not deployed.\n", None),
        ("- **Specialists:** backend, frontend\n", "M"),
        ("\ufeff---\r\nui_surfaces:\r\n  - cart\r\n---\r\n", "M"),
        ("## Tasks:\n" + "1. A task\n   - a step\n" * 8, "M"),
        ("## Tasks\n| id |\n|---|\n" + "| t |\n" * 9, "L"),
        ("Domain: shipping and billing\nDeploy: out of scope\n", None),
        ("# Plan\rUI surfaces: 5\r", "L"),
        ("## Domains\n- dev\n- design\n", "L"),
        ("specialists: 4\n", "L"),
        ("domains: [dev, design]\n", "L"),
        ("## 8. Deploy log\nReleased to production.\n", "L"),
        ("Deployment: staging\n", "L"),
        ("## Deploy log\nDeployed to production with no downtime.\n", "L"),
        ("Deploy: yes, but not on a Friday\n", "L"),
        ("Deploy: released to no environment\n", None),
    ],
)
def test_planned_size(tmp_path, plan, tier):
    (tmp_path / "plan.md").write_bytes(plan.encode())
    size, reason = planned_size(tmp_path)
    assert (size, "plan.md" in reason) == (tier, bool(tier))
