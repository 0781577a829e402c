"""What counts as a round, and when repairing should stop."""

import pytest
from values import facts, reviewed

from demur.core.events import Frozen, Promoted, Ruled
from demur.core.objection import objection
from demur.core.record import digest
from demur.core.rules.rounds import escalation
from demur.core.rules.verdict import settle

CONTRACT = Frozen("record", "hash")


def failing(patch, cause=None, **fields):
    return facts(objection("tests_failed", cause or f"test {patch}", ""), patch=patch, **fields)


def failed(patch, cause=None, **fields):
    return reviewed(failing(patch, cause, **fields))


def incomplete(patch):
    return reviewed(facts(objection("seat_failed", "", ""), patch=patch))


def ruled(patch, status):
    return Ruled("directed", patch, "Dev", status=status)


def reason(found, *history):
    return (escalated := settle(found, history).escalation) and escalated.reason


@pytest.mark.parametrize(
    ("history", "number"),
    [
        ([], 1),
        ([failed("now")], 1),
        ([failed("a"), failed("b"), failed("now")], 3),
        ([failed("a"), failed("b"), failed("b"), ruled("b", "passed")], 3),
        ([failed("now"), failed("a")], 3),
        ([incomplete("a")], 1),
        ([failed("a"), incomplete("a")], 2),
        ([failed("a"), ruled("a", "incomplete")], 1),
        ([incomplete("a"), ruled("a", "failed")], 2),
        ([failed("a", mode="check"), ruled("a", None)], 1),
        ([failed(digest([]))], 1),
        ([CONTRACT, failed("a"), CONTRACT], 2),
    ],
)
def test_each_new_patch_that_was_fully_reviewed_is_a_round(history, number):
    assert settle(facts(patch="now"), history).round == number


@pytest.mark.parametrize(
    ("tier", "promotions", "reasons"),
    [
        ("S", [], [None, "budget_spent", "budget_spent"]),
        ("M", [], [None, "not_converging", "budget_spent"]),
        ("L", [], [None, None, "not_converging", "budget_spent"]),
        ("M", [Promoted("S", "M", "size")], [None, None, "not_converging", "budget_spent"]),
    ],
)
def test_escalation_follows_the_budget(tier, promotions, reasons):
    rounds = [failed(str(number)) for number in range(len(reasons))]
    assert [reason(failing("now", tier=tier), *promotions, *rounds[:done]) for done in range(len(rounds))] == reasons


def test_only_rounds_that_answer_a_rejection_count():
    assert reason(failing("now"), reviewed(facts(patch="a"))) is None


def test_only_a_failure_escalates():
    assert reason(facts(objection("seat_failed", "", "")), failed("a"), failed("b")) is None


def test_one_cause_in_two_rounds_running_escalates_at_once():
    found = facts(*(objection("tests_failed", cause, "") for cause in ("same", "new")), tier="L")
    assert reason(found, reviewed(facts(patch="a")), reviewed(facts(patch="b")), failed("c", "same")) == "same_cause"
    assert reason(found, failed("a", "same"), reviewed(facts(patch="b"))) is None


def test_amending_the_contract_resets_the_count_and_freezing_it_does_not():
    assert reason(failing("now"), CONTRACT, CONTRACT, failed("a"), CONTRACT) is None
    assert reason(failing("now"), failed("a"), CONTRACT) == "budget_spent"
    assert reason(failing("now"), CONTRACT, failed("a"), CONTRACT) is None


@pytest.mark.parametrize(
    ("language", "word", "title"), [("en", "Choose", "Blockers:"), ("ru", "Выберите", "Что мешает:")]
)
@pytest.mark.parametrize("why", ["same_cause", "not_converging", "budget_spent"])
def test_the_message_gives_ten_blockers_and_three_choices_and_counts_nothing_down(why, language, word, title):
    blockers = [objection("tests_failed", f"test {number}", "") for number in range(11)]
    escalated = escalation(why, blockers, language)
    opening, *listed = escalated.message.split("\n")
    assert all(part in opening for part in (word, "demur review", "demur case amend", "demur case archive"))
    assert "last" not in opening and not any(map(str.isdigit, opening))
    assert listed == [title, *(f"- {raised.id} (tests_failed): {raised.message}" for raised in blockers[:10])]
    assert escalated.blockers == tuple(raised.id for raised in blockers)
    assert "demur resume" in escalation(why, blockers, language, is_build=True).message
