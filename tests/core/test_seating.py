"""Who may review and verify. A name here is a family, and then perhaps a size or a number."""

import pytest

from demur.core.policy import Reviewer, SeatPlan
from demur.core.rules.seating import eligible, seat, verifiers


def roster(names):
    sizes = {name: size for name in names.split() for size in ("strong", "mid", "small") if name.endswith(size)}
    return {name: Reviewer("api", family=name.partition("-")[0], size=sizes.get(name)) for name in names.split()}


@pytest.mark.parametrize(
    ("listed", "same_family", "expected"),
    [("c author b", False, "c b"), ("author b", True, "b"), ("author", False, ""), ("author", True, "author")],
)
def test_the_authors_family_sits_only_by_choice_and_as_a_last_resort(listed, same_family, expected):
    assert eligible(roster(listed), ["author"], same_family) == expected.split()


@pytest.mark.parametrize(
    ("listed", "sizes", "expected"),
    [
        ("a-1 a-2 b", "strong strong strong strong", "a-1 b a-2 b"),
        ("a-small b-mid a", "strong strong mid small", "a a b-mid a-small"),
        ("a-small", "strong", "a-small"),
    ],
)
def test_seats_go_by_size_and_then_to_the_least_used(listed, sizes, expected):
    plans = [SeatPlan(("correctness",), size) for size in sizes.split()]
    assert seat(plans, roster(listed), listed.split()) == expected.split()


@pytest.mark.parametrize(("same_family", "last"), [(False, []), (True, ["finder"])])
def test_the_best_verifier_is_the_furthest_from_the_finding(same_family, last):
    listed = roster("finder author seconder used fresh-small fresh fresh-strong")
    best = ["fresh", "fresh-strong", "fresh-small", "used", "seconder", "author"]
    assert verifiers(listed, ["finder", "seconder"], ["used"], ["author"], same_family) == best + last
