"""What a finding amounts to, by its reproduction and its verifier."""

import pytest
from values import finding

from demur.core.finding import Opinion, Proof, Source
from demur.core.report import Judgement
from demur.core.rules.resolution import OPEN_CODES, needs_verifier, resolve
from demur.core.runs import Run

PROVEN, NOT_PROVEN = Proof("fix", "it flips"), Proof(None, "it fails everywhere")
ON_BASE, BREAKING = Proof("base", "it flips"), Proof("fix", "it flips", breaks=("test_total",))
OLD, NEW = Proof("fix", "it flips", also_on_base=True), Proof("fix", "it flips", passes_on_base=True)
DISPROVED = Proof(None, "it passes", head=Run(0))
RETRACTED = (Source("R1", "openai", "", "P1", retracted=True),)
CONFIRMED, DISPUTED, UNVERIFIED = "finding_confirmed", "finding_disputed", "finding_unverified"


def says(resolution, severity=None, has_evidence=True, from_author=False):
    return Opinion("V1", "google", Judgement("R1-F1", resolution, "", severity), has_evidence, from_author)


def result(severity="P1", **fields):
    resolved, raised = resolve(finding(severity, **fields), ["shop.py"])
    return raised and raised.code, resolved.resolution, resolved.confirmed_severity, resolved.evidence


@pytest.mark.parametrize(
    ("proof", "opinion", "expected"),
    [
        (PROVEN, None, (CONFIRMED, "confirmed", "P1", "reproduced")),
        (PROVEN, says("unresolved", "P3"), (CONFIRMED, "confirmed", "P1", "reproduced")),
        (PROVEN, says("confirmed", "P0", has_evidence=False), (CONFIRMED, "confirmed", "P0", "reproduced")),
        (PROVEN, says("rejected", has_evidence=False), (CONFIRMED, "confirmed", "P1", "reproduced")),
        (PROVEN, says("confirmed", "P2", has_evidence=False), (CONFIRMED, "confirmed", "P1", "reproduced")),
        (PROVEN, says("rejected"), (DISPUTED, "candidate", None, "reproduced")),
        (PROVEN, says("confirmed", "P2"), (DISPUTED, "candidate", None, "reproduced")),
        (ON_BASE, None, (DISPUTED, "candidate", None, "reproduced")),
        (BREAKING, says("unresolved"), (DISPUTED, "candidate", None, "reproduced")),
        (ON_BASE, says("confirmed"), (CONFIRMED, "confirmed", "P1", "reproduced")),
        (None, says("confirmed"), (CONFIRMED, "confirmed", "P1", "trace-backed")),
        (None, says("confirmed", "P2"), ("suggestion", "confirmed", "P2", "trace-backed")),
        (NOT_PROVEN, says("rejected"), (None, "rejected", None, "trace-backed")),
        (None, says("rejected", from_author=True), (DISPUTED, "candidate", None, "unverified")),
        (None, says("rejected", has_evidence=False), (UNVERIFIED, "candidate", None, "unverified")),
        (None, says("confirmed", has_evidence=False), (UNVERIFIED, "candidate", None, "unverified")),
        (NOT_PROVEN, None, (UNVERIFIED, "candidate", None, "unverified")),
    ],
)
def test_a_serious_claim(proof, opinion, expected):
    assert result(proof=proof, opinion=opinion) == expected


@pytest.mark.parametrize(
    ("severity", "fields", "code", "confirmed"),
    [
        ("P0", {"cited": False, "opinion": says("confirmed")}, "suggestion", None),
        ("P0", {"cited": False, "proof": PROVEN}, CONFIRMED, "P0"),
        ("P0", {"cited": False, "proof": Proof(None, "", Run(None, problem="the disk is full"))}, UNVERIFIED, None),
        ("P0", {"cited": False, "proof": Proof(None, "", Run(None, timed_out=True))}, "suggestion", None),
        ("P2", {}, "suggestion", None),
        ("P2", {"proof": PROVEN}, "suggestion", "P2"),
        ("P2", {"proof": ON_BASE}, "behaviour_changed", "P2"),
        ("P3", {"proof": NEW}, "behaviour_changed", "P3"),
        ("P2", {"proof": NOT_PROVEN}, "suggestion", None),
        ("P2", {"proof": DISPROVED}, None, None),
        ("P1", {"proof": DISPROVED}, UNVERIFIED, None),
        ("P1", {"proof": NOT_PROVEN, "sources": RETRACTED}, None, None),
        ("P1", {"proof": DISPROVED, "sources": RETRACTED, "opinion": says("confirmed")}, CONFIRMED, "P1"),
        ("P2", {"material": True}, "suggestion", None),
        ("P2", {"material": True, "proof": PROVEN, "opinion": says("confirmed")}, "suggestion", "P2"),
        ("P2", {"material": True, "opinion": says("confirmed", "P1")}, CONFIRMED, "P1"),
        ("P2", {"sustained": True, "opinion": says("rejected")}, None, None),
        ("P2", {"sustained": True, "proof": PROVEN}, "suggestion", "P2"),
        ("P2", {"opinion": says("rejected")}, "suggestion", None),
        ("P1", {"proof": OLD, "path": "other.py"}, "pre_existing", "P1"),
        ("P1", {"proof": OLD}, CONFIRMED, "P1"),
        ("P1", {"proof": PROVEN, "path": "other.py"}, CONFIRMED, "P1"),
        ("P1", {"proof": PROVEN, "design_change": True}, "design_change", "P1"),
        ("P1", {"design_change": True}, UNVERIFIED, None),
        ("P1", {"carried": True, "confirmed_severity": "P0", "cited": False}, CONFIRMED, "P0"),
        ("P1", {"carried": True}, UNVERIFIED, None),
        ("P1", {"confirmed_severity": "P0"}, UNVERIFIED, None),
        ("P1", {"confirmed_severity": "P0", "proof": PROVEN}, CONFIRMED, "P1"),
        ("P1", {"carried": True, "confirmed_severity": "P1", "closed": True}, None, "P1"),
    ],
)
def test_citation_severity_place_and_history_count_too(severity, fields, code, confirmed):
    assert result(severity, **fields)[::2] == (code, confirmed)


@pytest.mark.parametrize(
    ("severity", "withdrawn", "fields", "code"),
    [
        ("P2", [True, True], {}, None),
        ("P2", [True, False], {}, "suggestion"),
        ("P2", [True], {"proof": PROVEN}, "suggestion"),
        ("P2", [True], {"sustained": True}, "suggestion"),
        ("P1", [True], {}, UNVERIFIED),
    ],
)
def test_only_a_mere_suggestion_can_be_withdrawn(severity, withdrawn, fields, code):
    sources = tuple(Source("R1", "openai", "", severity, withdrawn=each) for each in withdrawn)
    assert result(severity, sources=sources, **fields)[0] == code


@pytest.mark.parametrize(
    ("severity", "fields", "needed"),
    [
        ("P1", {}, True),
        ("P2", {}, False),
        ("P2", {"sustained": True}, True),
        ("P1", {"cited": False}, False),
        ("P1", {"cited": False, "proof": PROVEN}, True),
        ("P1", {"cited": False, "carried": True}, True),
        ("P1", {"proof": OLD, "path": "other.py"}, False),
    ],
)
def test_what_gets_a_verifier(severity, fields, needed):
    assert needs_verifier(finding(severity, **fields), ["shop.py"]) is needed


@pytest.mark.parametrize(
    ("severity", "fields", "basis", "why"),
    [
        ("P1", {"proof": PROVEN}, "reproduced", "it flips"),
        ("P1", {"proof": PROVEN, "opinion": says("confirmed")}, "reproduced", "it flips"),
        ("P1", {"opinion": says("confirmed")}, "traced", "confirmed by V1"),
        ("P1", {"proof": DISPROVED, "opinion": says("confirmed")}, "traced", "confirmed by V1; it passes"),
        ("P1", {"proof": DISPROVED}, "only claimed", "it passes"),
        ("P1", {"proof": PROVEN, "opinion": says("rejected")}, "reproduced", "it flips, but V1 objects"),
        ("P2", {"proof": PROVEN}, "reproduced", "it flips"),
        ("P2", {}, "only claimed", "not verified"),
    ],
)
def test_the_objection_says_where_and_why(severity, fields, basis, why):
    _, raised = resolve(finding(severity, **fields), [])
    assert (raised.id, raised.path, raised.line) == ("R1-F1", "shop.py", 7)
    assert raised.message == f"{basis}: 50 pays for shipping ({why})"


@pytest.mark.parametrize("severity", ["P1", "P2"])
@pytest.mark.parametrize(("fix", "action"), [("Use >=.", ": Use >=."), ("", ": It is free.")])
def test_the_action_is_the_fix_or_else_what_is_expected(severity, fix, action):
    assert resolve(finding(severity, proof=PROVEN, minimal_fix=fix), [])[1].action.endswith(action)


def test_a_ruling_outlives_a_new_line_number_and_new_evidence():
    traced, proven = finding(opinion=says("confirmed")), finding(proof=PROVEN, line=70)
    assert resolve(traced, [])[1].key == resolve(proven, [])[1].key


def test_a_finding_is_open_while_it_is_more_than_a_note():
    cases = [{}, {"proof": PROVEN}, {"proof": ON_BASE}, {"proof": PROVEN, "design_change": True}]
    cases.append({"severity": "P2", "proof": NEW})
    assert {result(**fields)[0] for fields in cases} == set(OPEN_CODES)
