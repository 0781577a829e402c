"""From objections and what people said to a status."""

import pytest
from values import facts, finding, seat, signal

from demur.core.contract import Contract, Waiver
from demur.core.events import Ruled, Ruling
from demur.core.objection import objection
from demur.core.outcome import Attempt, Escalation
from demur.core.rules.verdict import ORACLE_CODES, beyond_ruling, causes_of, halts, settle

FAIL, INCOMPLETE, PENDING, NOTE = (
    objection(code, code, "Mend it.") for code in ("tests_failed", "seat_failed", "test_changed", "suggestion")
)
SIGNED = Ruled("proceed", "p", "Dev", signs_off=True)
REJECTED = Ruled("reject", "p", "Dev", "Wrong approach.")


def ruled(marker, *subjects, patch="p"):
    return Ruled("directed", patch, "Dev", "Why.", tuple(Ruling(each.key, each.id, "", marker) for each in subjects))


def standing(found, *history):
    return [(raised.code, raised.effect, raised.ruling) for raised in settle(found, history).objections]


@pytest.mark.parametrize(
    ("objections", "status", "verdict"),
    [
        ((), "passed", "ACCEPT"),
        ((NOTE,), "passed", "ACCEPT"),
        ((NOTE, PENDING), "pending", None),
        ((NOTE, PENDING, INCOMPLETE), "incomplete", "REJECT"),
        ((NOTE, PENDING, INCOMPLETE, FAIL), "failed", "REJECT"),
    ],
)
def test_the_gravest_objection_decides_and_comes_first(objections, status, verdict):
    outcome = settle(facts(*objections), [])
    assert (outcome.status, outcome.verdict, outcome.objections) == (status, verdict, objections[::-1])


def test_a_check_has_a_status_but_no_verdict_and_no_sign_off():
    outcome = settle(facts(mode="check", needs_sign_off=True), [])
    assert (outcome.status, outcome.verdict) == ("passed", None)


def test_an_objection_raised_twice_counts_once_at_its_gravest():
    mild = objection("tests_failed", "tests_failed", "", effect="note")
    assert settle(facts(mild, FAIL, mild), []).objections == (FAIL,)


def test_the_oracles_codes_are_those_that_can_stop_a_change():
    assert {objection(code, "", "").effect for code in ORACLE_CODES} == {"fail", "pending"}


def test_only_failures_are_causes():
    assert causes_of(settle(facts(FAIL, INCOMPLETE, PENDING, NOTE), [])) == (FAIL.key,)


def test_an_outcome_holds_no_raw_answer():
    asked = seat("R1", "openai", attempts=(Attempt("reviewer", "discover", 0, 1, answer="raw"),))
    assert settle(facts(seats=(asked,)), []).seats[0].attempts == (Attempt("reviewer", "discover", 0, 1),)


def test_the_latest_ruling_holds_on_any_patch():
    assert standing(facts(FAIL), ruled("OVERRULED", FAIL, patch="older")) == [("tests_failed", "note", "OVERRULED")]
    history = ruled("OVERRULED", PENDING), ruled("SUSTAINED", PENDING)
    assert standing(facts(PENDING), *history) == [("test_changed", "fail", "SUSTAINED")]


def test_a_ruling_lapses_when_the_content_changes():
    other = objection("tests_failed", "another test", "")
    assert settle(facts(other), [ruled("OVERRULED", FAIL)]).status == "failed"


@pytest.mark.parametrize(
    "code", ["seat_failed", "drift", "criterion_failed", "empty_change", "sign_off", "build_stopped", "approval"]
)
def test_some_objections_are_beyond_any_ruling(code):
    raised = objection(code, "", "")
    assert beyond_ruling(raised)
    assert settle(facts(raised), [ruled("OVERRULED", raised)]).objections == (raised,)


def test_an_unverified_finding_can_be_overruled():
    raised = objection("finding_unverified", "", "")
    assert settle(facts(raised), [ruled("OVERRULED", raised)]).status == "passed"


@pytest.mark.parametrize(
    ("waivable", "effect", "from_author", "result"),
    [
        ("snapshot", "pending", False, ("note", "WAIVED")),
        ("snapshot", "pending", True, ("pending", None)),
        ("fixture", "pending", False, ("pending", None)),
        ("snapshot", "note", False, ("note", None)),
    ],
)
def test_a_waiver_from_outside_the_change_lowers_its_own_class(waivable, effect, from_author, result):
    contract = Contract(criteria=(), waiver=Waiver(("snapshot",), "New design.", "Dev"), from_author=from_author)
    raised = objection("test_changed", "", "", effect=effect, waivable=waivable)
    assert standing(facts(raised, contract=contract)) == [("test_changed", *result)]


@pytest.mark.parametrize("code", ["test_tampering", "tests_failed", "secret_added", "oracle_rule"])
def test_some_failures_halt_the_review_until_they_are_overruled(code):
    raised = objection(code, "", "")
    found = facts(raised, objection("dangerous_operation", "", ""))
    assert halts(settle(found, [])) == [raised]
    assert halts(settle(found, [ruled("OVERRULED", raised)])) == []


@pytest.mark.parametrize(
    ("objections", "codes"),
    [
        ((NOTE,), ["sign_off", "suggestion"]),
        ((PENDING,), ["test_changed", "sign_off"]),
        ((INCOMPLETE,), ["seat_failed"]),
        ((FAIL,), ["tests_failed"]),
    ],
)
def test_sign_off_is_asked_only_of_work_that_could_pass(objections, codes):
    assert [raised.code for raised in settle(facts(*objections, needs_sign_off=True), []).objections] == codes


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({}, "passed"),
        ({"patch": "q"}, "pending"),
        ({"contract_hash": "amended"}, "pending"),
        ({"signals": (signal("too_clean"),)}, "pending"),
        ({"signals": (signal("near_miss"),)}, "passed"),
    ],
)
def test_a_sign_off_is_for_one_patch_and_contract_with_every_signal_ruled(fields, status):
    assert settle(facts(needs_sign_off=True, **fields), [SIGNED]).status == status


def test_another_ruling_is_no_sign_off():
    (raised,) = settle(facts(needs_sign_off=True, tier="L"), [ruled("OVERRULED")]).objections
    assert raised.message == "tier L needs a person's sign-off"


def test_each_rejection_fails_its_patch_until_it_is_overruled():
    (raised,) = settle(facts(), [REJECTED]).objections
    assert (raised.code, raised.message) == ("rejected_by_person", "Dev rejected it: Wrong approach.")
    history = [REJECTED, ruled("OVERRULED", raised)]
    assert settle(facts(), history).status == "passed"
    assert settle(facts(), [*history, REJECTED]).status == "failed"


def test_rejected_work_goes_back_to_a_person_until_one_signs_it_off():
    (raised,) = settle(facts(patch="q"), [SIGNED, REJECTED, ruled("OVERRULED", patch="q")]).objections
    assert (raised.code, raised.message) == ("sign_off", "a person rejected the last version")
    assert raised.id == settle(facts(needs_sign_off=True), []).objections[0].id
    assert settle(facts(patch="r"), [REJECTED, Ruled("proceed", "q", "Dev", signs_off=True)]).status == "passed"


@pytest.mark.parametrize("code", ["approval", "build_stopped"])
def test_an_answer_to_a_build_accepts_nothing(code):
    asked = objection(code, "Go on?", "")
    answered, other = settle(facts(asked, NOTE, mode="build"), [ruled("", patch="older"), SIGNED]).objections
    assert (answered.effect, answered.ruling, answered.message) == (asked.effect, "ANSWERED", "answered: Go on?")
    assert "demur resume" in answered.action and other == NOTE
    assert settle(facts(asked, mode="build"), [ruled("", patch="older")]).objections == (asked,)


def test_a_build_escalates_for_its_own_reason():
    stalled = Escalation("same_cause", "", ())
    assert settle(facts(FAIL, mode="build", stalled=stalled), []).escalation == stalled


CAUGHT = signal("naive_catch")
DISPUTED = objection("finding_disputed", "", "", id="R1-F1")


def upheld(*objections):
    return facts(*objections, findings=(finding(),), signals=(signal("too_clean", "R2"), CAUGHT))


def test_a_person_who_upholds_a_finding_outranks_its_verifier():
    raised, other = settle(upheld(NOTE), [ruled("REAL", CAUGHT)]).objections
    assert (raised.id, raised.code, raised.path, raised.line) == ("R1-F1", "finding_confirmed", "shop.py", 7)
    assert (raised.effect, other) == ("fail", NOTE)
    assert standing(upheld(DISPUTED), ruled("REAL", CAUGHT)) == [("finding_disputed", "fail", "SUSTAINED")]
    assert standing(upheld(), ruled("FALSE_POSITIVE", CAUGHT)) == []


def test_a_finding_that_was_upheld_can_still_be_overruled():
    (raised,) = settle(upheld(), [ruled("REAL", CAUGHT)]).objections
    assert settle(upheld(), [ruled("REAL", CAUGHT), ruled("OVERRULED", raised)]).status == "passed"


def test_a_ruling_on_the_finding_itself_outranks_one_on_its_signal():
    history = ruled("OVERRULED", DISPUTED), ruled("REAL", CAUGHT)
    assert standing(upheld(DISPUTED), *history) == [("finding_disputed", "note", "OVERRULED")]
