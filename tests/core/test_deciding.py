"""What a person says becomes one event, or is refused whole."""

import pytest
from values import facts, seat, signal

from demur.core.errors import UsageError
from demur.core.events import Ruled, Ruling
from demur.core.objection import objection
from demur.core.rules.deciding import Decision, decide, waiting
from demur.core.rules.verdict import settle

ONE, TWO = (objection("test_changed", name, "", id=name) for name in ("T-1", "T-2"))
NOTE = objection("test_changed", "a note", "", effect="note", id="T-3")
SIGNALS = (*map(signal, ("convergent", "disagreement", "naive_catch", "near_miss")), signal("too_clean", "R2"))
FOUND = facts(ONE, TWO, NOTE, objection("seat_failed", "", ""), signals=SIGNALS, seats=(seat("r1", "openai"),))


def said(found=FOUND, directive="directed", reason="Why.", **fields):
    return decide(found, [], Decision(directive, "Dev", reason, **fields))


def markers(event):
    return {ruling.id: ruling.marker for ruling in event.rulings}


def test_the_event_records_the_ruling_and_what_came_of_it():
    event = said(facts(ONE, TWO, contract_hash="c"), reason=" Why. ", sustain=["T-1"], overrule=["t-2"])
    rulings = Ruling(ONE.key, "T-1", "test_changed", "SUSTAINED"), Ruling(TWO.key, "T-2", "test_changed", "OVERRULED")
    assert event == Ruled("directed", "p", "Dev", "Why.", rulings, contract="c", status="failed", causes=(ONE.key,))


def test_a_ruling_on_a_check_is_no_round():
    assert said(facts(ONE, mode="check"), sustain=["T-1"]).status is None


def test_a_code_names_all_its_objections_but_the_notes():
    assert markers(said(overrule=["TEST_CHANGED"])) == {"T-1": "OVERRULED", "T-2": "OVERRULED"}
    assert markers(said(sustain=["T-3"])) == {"T-3": "SUSTAINED"}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"overrule": ["T-9"]}, "No objection has the id T-9"),
        ({"overrule": ["seat_failed"]}, "cannot be overruled"),
        ({"sustain": ["T-1"], "overrule": ["T-1"]}, "T-1 is both sustained and overruled"),
        ({"directive": "proceed", "overrule": ["T-1"], "reason": " "}, "needs a reason"),
        ({"directive": "reject", "reason": ""}, "needs a reason"),
        ({"rule": ["S-9=REAL"]}, "No signal that needs a ruling"),
        ({"rule": ["S-nea=REAL"]}, "No signal that needs a ruling"),
        ({"rule": ["S-too=REAL"]}, "which is too_clean.\nUse ACKNOWLEDGED"),
        ({"rule": ["S-con=SIDED WITH R1"]}, "Use SUSTAINED or OVERRULED"),
        ({"rule": ["S-dis=SIDED WITH R7"]}, "Use SIDED WITH a seat or family or SPLIT"),
        ({"rule": ["S-dis=SIDED WITH"]}, "is no ruling"),
    ],
)
def test_what_makes_no_sense_is_refused(fields, cause):
    with pytest.raises(UsageError, match=cause):
        said(**fields)


@pytest.mark.parametrize(
    ("rule", "result"),
    [
        ("s-CON=overruled", {"S-con": "OVERRULED"}),
        ("S-dis=sided_with r1", {"S-dis": "SIDED WITH R1"}),
        ("S-dis=Sided  with OpenAI", {"S-dis": "SIDED WITH OPENAI"}),
        ("R1-F1=SPLIT", {"S-dis": "SPLIT"}),
        ("naive_catch=false positive", {"S-nai": "FALSE_POSITIVE"}),
        ("S-nai=REAL", {"S-nai": "REAL"}),
        ("R2=ACKNOWLEDGED", {"S-too": "ACKNOWLEDGED"}),
    ],
)
def test_a_signal_is_named_by_id_subject_or_kind_and_needs_no_reason(rule, result):
    assert markers(said(rule=[rule], reason="")) == result


def test_to_proceed_signs_off_and_overrules_nothing():
    event = said(facts(ONE, needs_sign_off=True), "proceed", "")
    assert (event.signs_off, event.rulings, event.status) == (True, (), "pending")


@pytest.mark.parametrize(
    ("found", "directive"),
    [
        (facts(needs_sign_off=True), "directed"),
        (facts(objection("tests_failed", "", ""), needs_sign_off=True), "proceed"),
        (facts(), "proceed"),
    ],
)
def test_nothing_else_signs_off(found, directive):
    assert not said(found, directive).signs_off


def test_signing_off_confirms_the_drafts_that_the_person_left_alone():
    drafted = signal("too_clean", draft="ACKNOWLEDGED"), signal("naive_catch", draft="REAL")
    event = said(facts(needs_sign_off=True, signals=drafted), "proceed", rule=["S-nai=FALSE_POSITIVE"])
    assert (markers(event), event.status) == ({"S-too": "ACKNOWLEDGED", "S-nai": "FALSE_POSITIVE"}, "passed")


def test_a_clean_change_is_signed_off_in_one_step():
    event = said(facts(needs_sign_off=True, signals=(signal("too_clean"),)), "proceed")
    assert (markers(event), event.status) == ({"S-too": "ACKNOWLEDGED"}, "passed")


@pytest.mark.parametrize("left", [signal("naive_catch"), signal("disagreement", draft="SPLIT")])
def test_a_person_rules_on_what_has_no_draft_and_on_every_disagreement(left):
    with pytest.raises(UsageError, match=f"--rule {left.id}="):
        said(facts(needs_sign_off=True, signals=(left,)), "proceed")


def test_what_waits_for_a_person():
    codes = ["dangerous_operation", "oracle_rule", "build_stopped", "finding_unverified", "policy_changed"]
    others = ONE, objection("tests_failed", "", ""), objection("dangerous_operation", "in a test", "", effect="note")
    found = facts(
        *(objection(code, "", "") for code in codes), *others, objection("oracle_rule", "", "", id="O-1", path="a")
    )
    outcome = settle(found, [said(found, sustain=["O-1"], overrule=["T-1"])])
    assert [raised.code for raised in waiting(outcome)] == codes
