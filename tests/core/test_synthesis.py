"""The patterns across the seats that a person sees at sign-off."""

import pytest
from values import facts, finding, seat, signal

from demur.core.rules.synthesis import signals_of, upholds

R1, R2 = ("R1", "openai"), ("R2", "google")
PANEL = seat(*R1), seat(*R2)


def signals(*findings, seats=PANEL, **fields):
    return signals_of(facts(findings=findings, seats=seats, **fields))


def kinds(*findings, **fields):
    return [(each.kind, each.about) for each in signals(*findings, **fields)]


def test_agreement_is_a_signal_while_the_finding_is_open():
    assert kinds(finding(by=[R1, R2], convergent=True)) == [("convergent", "R1-F1")]
    assert kinds(finding(by=[R1, R2], convergent=True, closed=True)) == []


def test_a_serious_finding_where_another_family_passed_the_file_is_a_disagreement():
    elsewhere = finding("P3", [R2], id="R2-F1", path="other.py", title="A typo")
    (found,) = signals(finding(), elsewhere, seats=(*PANEL, seat("R3", "google")))
    assert (found.kind, found.about) == ("disagreement", "R1-F1")
    assert found.message.startswith("R2 passed shop.py")
    assert kinds(finding(), finding("P3", [R2], id="R2-F1", line=200, title="A typo")) == []


@pytest.mark.parametrize("found", [finding("P2"), finding(cited=False), finding(carried=True)])
def test_a_minor_uncited_or_old_finding_is_no_disagreement(found):
    assert kinds(found) == []


@pytest.mark.parametrize("other", [seat("R2", "openai"), seat(*R2, status="failed"), seat(*R2, role="verify")])
def test_only_another_familys_complete_review_can_disagree(other):
    assert kinds(finding(), seats=(seat(*R1), other)) == []


@pytest.mark.parametrize("lens", ["plain-reading", "obvious-miss"])
def test_what_only_a_plain_look_saw_is_a_naive_catch(lens):
    seats = seat(*R1, lens), seat(*R2, "security")
    assert kinds(finding("P2"), seats=seats) == [("naive_catch", "R1-F1")]
    assert kinds(finding("P2", [R1, R2]), seats=seats) == []


@pytest.mark.parametrize(("tier", "risk", "is_odd"), [("L", "low", True), ("M", "high", True), ("M", "medium", False)])
def test_silence_on_a_large_or_risky_change_is_too_clean(tier, risk, is_odd):
    assert kinds(finding("P3"), tier=tier, risk=risk) == [("too_clean", "R2")] * is_odd


def test_each_signal_has_its_own_id_and_silence_is_ruled_on_for_each_patch():
    ids = [each.id for patch in "pq" for each in signals(tier="L", patch=patch)]
    assert len(set(ids)) == 4 and {len(id) for id in ids} == {len("S-12345")}


def test_the_same_words_about_two_files_are_a_near_miss_unless_one_seat_said_both():
    (found,) = signals(finding("P2"), finding("P2", [R2], id="R2-F1", path="other.py"))
    assert (found.kind, found.message[:39]) == ("near_miss", "R1-F1 and R2-F1 were kept apart, at 91%")
    assert kinds(finding("P2"), finding("P2", id="R1-F2", path="other.py")) == []


def test_only_the_ten_nearest_misses_are_shown():
    alike = [finding("P2", [(f"R{n}", "openai")], id=f"F{n}", path=f"{n}.py") for n in range(5)]
    further = finding("P2", [("R9", "openai")], id="F9", title="50 pays for delivery")
    assert len(signals(alike[0], further)) == 1
    assert [each.message.count("91%") for each in signals(*alike, further)] == [1] * 10


@pytest.mark.parametrize(
    ("ruling", "expected"),
    [
        *((ruling, True) for ruling in ("SUSTAINED", "REAL", "SIDED WITH R1", "SIDED WITH OPENAI")),
        *((ruling, False) for ruling in (None, "OVERRULED", "FALSE_POSITIVE", "SPLIT", "SIDED WITH R2")),
    ],
)
def test_which_rulings_uphold_a_finding(ruling, expected):
    assert upholds(signal("disagreement", ruling=ruling), finding()) is expected


@pytest.mark.parametrize("found", [finding("P2"), finding(closed=True), finding(id="R1-F2")])
def test_no_ruling_upholds_a_minor_a_mended_or_another_finding(found):
    assert not upholds(signal("convergent", ruling="SUSTAINED"), found)
