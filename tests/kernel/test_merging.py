"""Which findings become one, and what the merged finding keeps."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from demur.kernel.merging import closeness, lead, merge, similarity
from demur.records.finding import Finding, Source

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
    assert count(claim("R1", BOUNDARY, line=2), claim("R2", BOUNDARY, **place)) == 2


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


@pytest.mark.parametrize("independent", [True, False])
def test_only_independent_seats_converge(independent):
    assert lead([claim("R1", BOUNDARY), claim("R2", PARAPHRASE, independent=independent)]).convergent is independent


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
