"""Properties of the verdict, over any sequence of reviews and rulings."""

import contextlib

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from values import facts, reviewed

from demur.core.errors import UsageError
from demur.core.events import Ruled
from demur.core.finding import Signal
from demur.core.objection import EFFECTS, objection
from demur.core.outcome import Facts
from demur.core.rules.deciding import Decision, decide
from demur.core.rules.tier import TIERS, highest
from demur.core.rules.verdict import settle

SEEDED = settings(derandomize=True, deadline=None, max_examples=200)
CODES = ["tests_failed", "test_changed", "seat_failed", "finding_unverified", "criterion_failed", "suggestion"]
POOL = [objection(code, subject, "Mend it.") for code in CODES for subject in "ab"]
SIGNALS = [
    Signal(f"S-{n}", "too_clean", "", f"R{n}", f"key-{n}", draft) for n, draft in enumerate([None, "ACKNOWLEDGED"])
]


def some(values, most=2):
    return st.lists(st.sampled_from(values), max_size=most, unique=True)


FACTS = st.builds(
    lambda raised, **fields: facts(*raised, **fields),
    some(POOL, 3),
    patch=st.sampled_from("pq"),
    needs_sign_off=st.booleans(),
    signals=some(SIGNALS),
)
IDS = some([raised.id for raised in POOL] + CODES, 1)
DIRECTIVES = st.sampled_from(["proceed", "reject", "directed"])
SAYS = st.builds(
    Decision, DIRECTIVES, st.just("Dev"), st.just("Why."), IDS, IDS, some(["S-0=ACKNOWLEDGED", "S-1=REAL"], 1)
)


@SEEDED
@given(FACTS, st.lists(FACTS | SAYS, max_size=8))
def test_no_sequence_of_events_reaches_accept_with_an_open_objection(current, steps):
    history = [reviewed(current, [])]
    for step in steps:
        if isinstance(step, Facts):
            current = step
            history.append(reviewed(step, history))
        else:
            with contextlib.suppress(UsageError):
                history.append(decide(current, history, step))
        if settle(current, history).verdict != "ACCEPT":
            continue
        said = [event for event in history if isinstance(event, Ruled)]
        last = {ruling.key: ruling.marker for event in said for ruling in event.rulings}
        for raised in current.objections:
            assert raised.code not in ("seat_failed", "criterion_failed")
            assert last.get(raised.key, "OVERRULED" if EFFECTS[raised.code] == "note" else None) == "OVERRULED"
        on_this = [event for event in said if event.patch == current.pin.patch]
        assert all(event.directive != "reject" for event in on_this)
        if current.needs_sign_off:
            assert any(event.signs_off for event in on_this) and all(signal.key in last for signal in current.signals)


@settings(SEEDED, max_examples=50)
@given(FACTS, st.randoms(use_true_random=False))
def test_the_order_of_objections_changes_nothing(found, random):
    shuffled = replace(found, objections=tuple(random.sample(found.objections, len(found.objections))))
    one, other = settle(found, []), settle(shuffled, [])
    assert (one.status, set(one.objections)) == (other.status, set(other.objections))


@settings(SEEDED, max_examples=50)
@given(st.lists(st.lists(st.sampled_from([*TIERS, None])), min_size=1))
def test_the_tier_never_falls(rounds):
    tier = "S"
    for floors in rounds:
        earlier, (tier, _) = tier, highest([*((floor, "") for floor in floors), (tier, "earlier")])
        assert all(TIERS.index(tier) >= TIERS.index(floor) for floor in (earlier, *floors) if floor)
