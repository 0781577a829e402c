"""Which findings become one, and what the merged finding keeps."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from demur.core.finding import Finding, Source
from demur.core.report import Reproduction
from demur.core.rules.duplicates import closeness, lead, merge, similarity

BOUNDARY = ("An order of exactly 50 is charged for shipping", "Shipping is free at 50.", "Shipping costs 5 at 50.")
PARAPHRASE = (
    "Shipping is not free when the order amount is exactly 50",
    "No shipping charge for an order of 50.",
    "An order of 50 is charged 5 for shipping.",
)
EMPTY = (
    "An order with no prices is totalled without any check",
    "An empty order is refused.",
    "An empty order totals 0.",
)
NEGATIVE = ("A negative order amount is charged for shipping", "It raises ValueError.", "It returns 5.")
MISSING = ("shipping() crashes when the amount is None", "An order with no amount is refused.", "It raises TypeError.")


def claim(seat, wording, severity="P1", independent=True, **fields):
    title, expected, actual = wording
    return Finding(
        id="F1",
        title=title,
        expected=expected,
        actual=actual,
        claimed_severity=severity,
        seats=(seat,),
        sources=(Source(seat, "family", title, severity, independent),),
        **{"path": "shop.py", "line": 7, "cited": True} | fields,
    )


def count(*claims):
    return len(merge([], claims))


@pytest.mark.parametrize("line", [7, 9, 20])
def test_a_paraphrase_is_merged(line):
    assert count(claim("R1", BOUNDARY), claim("R2", PARAPHRASE, line=line)) == 1


@pytest.mark.parametrize(("wording", "line"), [(EMPTY, 2), (EMPTY, 7), (MISSING, 7), (NEGATIVE, 7)])
def test_another_defect_stays_apart_even_on_the_same_line(wording, line):
    assert count(claim("R1", BOUNDARY), claim("R2", wording, line=line)) == 2


@pytest.mark.parametrize("place", [{"path": "export.py"}, {"line": 200}, {"line": None}, {"path": None, "line": None}])
def test_the_same_words_about_another_place_stay_apart(place):
    one, other = claim("R1", BOUNDARY, line=2), claim("R2", BOUNDARY, **place)
    assert len(merge([one], [other])) == len(merge([other], [one])) == 2


@pytest.mark.parametrize(("criterion", "groups"), [("AC-1", 1), ("AC-2", 2)])
def test_an_omission_is_placed_by_its_criterion(criterion, groups):
    nowhere = {"path": None, "line": None}
    first = claim("R1", BOUNDARY, criterion="AC-1", **nowhere)
    assert count(first, claim("R2", PARAPHRASE, criterion=criterion, **nowhere)) == groups


def test_two_findings_in_one_report_are_two_defects():
    assert count(claim("R1", BOUNDARY), claim("R1", PARAPHRASE)) == 2


def test_a_lookalike_does_not_take_the_place_of_the_real_repeat():
    known = claim("R1", BOUNDARY, patch="earlier")
    express = claim(
        "R2", ("An express order of exactly 80 is charged for shipping", "It is free.", "It costs 9."), "P0"
    )
    repeat = claim("R2", BOUNDARY)
    assert closeness(known, express) >= 1
    assert merge([known], [express, repeat]) == [[known, repeat], [express]]


def test_the_lead_takes_the_gravest_cited_claim():
    claims = [claim("R2", PARAPHRASE, "P1", material=True), claim("R3", BOUNDARY, "P0", cited=False)]
    (group,) = merge([claim("R1", BOUNDARY, "P2", patch="earlier")], claims)
    merged = lead(group)
    assert (merged.claimed_severity, merged.material, merged.seats) == ("P1", True, ("R1", "R2", "R3"))


def test_a_seats_claim_is_kept_once_as_first_made():
    blind, informed = claim("R1", BOUNDARY), claim("R1", BOUNDARY, independent=False)
    other = claim("R2", PARAPHRASE)
    assert lead([blind, informed, other]).sources == blind.sources + other.sources


def test_an_uncited_claim_keeps_its_own_severity():
    assert (
        lead([claim("R1", BOUNDARY, "P2", cited=False), claim("R2", BOUNDARY, "P0", cited=False)]).claimed_severity
        == "P2"
    )


@pytest.mark.parametrize("independent", [True, False])
def test_only_independent_seats_converge(independent):
    assert lead([claim("R1", BOUNDARY), claim("R2", PARAPHRASE, independent=independent)]).convergent is independent


def sharing(common, seat, **fields):
    """Ten words, of which so many are the same in every such claim."""
    words = [str(number) if number < common else f"{seat[1:]}0{number}" for number in range(10)]
    return claim(seat, (" ".join(words), "", ""), **fields)


@pytest.mark.parametrize(("distance", "needed"), [(0, 4), (3, 4), (4, 6), (30, 6), (31, 11)])
def test_the_further_apart_the_closer_the_wording_must_be(distance, needed):
    merged = [n for n in range(11) if count(sharing(n, "R1"), sharing(n, "R2", line=7 + distance)) == 1]
    assert merged == list(range(needed, 11))


def test_words_are_compared_by_their_stems_without_the_common_ones():
    assert similarity("the charge of an order", "orders are charged") == similarity("totals", "totalled") == 1
    assert similarity("parse", "parsing") == similarity("the", "order") == 0


@pytest.mark.parametrize(("behaviour", "groups"), [("", 1), ("1 6 7 8", 1), ("1 6 7 8 9", 2)])
def test_one_title_with_another_behaviour_is_another_defect(behaviour, groups):
    one, other = claim("R1", (BOUNDARY[0], "1 2 3 4", "")), claim("R2", (BOUNDARY[0], behaviour, ""))
    assert len(merge([one], [other])) == len(merge([other], [one])) == groups


def test_a_claim_joins_the_group_whose_first_finding_is_closest():
    far, near = sharing(5, "R1", patch="earlier"), sharing(8, "R2", patch="earlier")
    first, second = sharing(5, "R3", severity="P0"), sharing(10, "R4")
    assert merge([far, near], [second]) == [[far], [near, second]]
    other = sharing(7, "R5", patch="earlier")
    assert merge([near, other], [first, second]) == [[near, first, second], [other]]


def test_a_group_does_not_drift_from_its_first_finding():
    first, second, third = (claim(f"R{n}", BOUNDARY, line=line) for n, line in enumerate((1, 25, 50)))
    assert merge([first], [second, third]) == [[first, second], [third]]


def test_the_better_of_two_in_a_report_joins_a_group_that_has_grown():
    known, other = sharing(8, "R1", patch="earlier"), sharing(5, "R2", severity="P0")
    worse, better = sharing(6, "R3"), sharing(8, "R3", severity="P2")
    assert merge([known], [other, worse, better]) == [[known, other, better], [worse]]


def test_of_two_equally_close_in_one_report_only_one_joins():
    known, other = claim("R1", BOUNDARY, patch="earlier"), claim("R2", BOUNDARY, "P0")
    first, second = claim("R3", BOUNDARY), claim("R3", BOUNDARY, "P2", line=8)
    assert merge([known], [other, first, second]) == [[known, other, first], [second]]


def test_a_seat_may_repeat_itself_in_a_later_pass_or_round():
    assert count(claim("R1", BOUNDARY), claim("R1", BOUNDARY, "P2")) == 1
    old, new = claim("R1", BOUNDARY, patch="earlier"), claim("R1", PARAPHRASE)
    assert len(merge([old], [new])) == len(merge([new], [old])) == 1


@pytest.mark.parametrize(
    ("stronger", "weaker"),
    [({"severity": "P2"}, {"cited": False}), ({"severity": "P0"}, {}), ({"reproduction": Reproduction("false")}, {})],
)
def test_the_strongest_claim_leads(stronger, weaker):
    first = claim("R2", PARAPHRASE, **stronger)
    ((head, _),) = merge([], [claim("R1", BOUNDARY, **weaker), first])
    assert lead([head, claim("R1", BOUNDARY)]).title == first.title


CLAIMS = st.lists(
    st.builds(
        claim,
        st.sampled_from(["R1", "R2", "R3"]),
        st.sampled_from([BOUNDARY, PARAPHRASE, EMPTY, NEGATIVE]),
        st.sampled_from(["P1", "P2"]),
        path=st.sampled_from(["shop.py", "shop.py", None]),
        line=st.sampled_from([7, 9, 30, 55, None]),
        cited=st.booleans(),
    ),
    max_size=8,
)
KNOWN = CLAIMS.map(lambda claims: [replace(finding, patch="earlier") for finding in claims[:2]])


@settings(derandomize=True, deadline=None)
@given(KNOWN, CLAIMS, st.data())
def test_the_order_of_the_claims_changes_nothing(known, claims, data):
    assert merge(known, data.draw(st.permutations(claims))) == merge(known, claims)


@settings(derandomize=True, deadline=None)
@given(KNOWN, CLAIMS)
def test_no_source_is_lost(known, claims):
    groups = merge(known, claims)
    assert [group[0] for group in groups[: len(known)]] == known
    assert Counter(finding for group in groups for finding in group) == Counter(known + claims)
    for group in groups:
        kept = {(source.seat, source.title) for source in lead(group).sources}
        assert kept == {(finding.seats[0], finding.title) for finding in group}


@settings(derandomize=True, deadline=None)
@given(st.text(), st.text())
def test_similarity_is_symmetric_and_bounded(one, other):
    assert 0 <= similarity(one, other) == similarity(other, one) <= 1
