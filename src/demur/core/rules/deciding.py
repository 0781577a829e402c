"""Turn a person's decision into one event of the case's log, or refuse it whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from demur.core.errors import UsageError
from demur.core.events import Directive, History, Ruled, Ruling, last_word
from demur.core.finding import Signal
from demur.core.objection import Objection
from demur.core.outcome import Facts, Outcome
from demur.core.rules.synthesis import MARKERS
from demur.core.rules.verdict import beyond_ruling, causes_of, settle, unruled

_FOR_A_PERSON = ("finding_unverified", "dangerous_operation", "oracle_rule", "build_stopped")


@dataclass(frozen=True)
class Decision:
    directive: Directive
    by: str
    reason: str = ""
    sustain: Sequence[str] = ()
    overrule: Sequence[str] = ()
    rule: Sequence[str] = ()
    """Each is ID=MARKER."""


def waiting(outcome: Outcome) -> list[Objection]:
    """The objections that only a person can settle."""
    undecided = (raised for raised in outcome.objections if raised.effect != "note" and not raised.ruling)
    return [raised for raised in undecided if raised.effect == "pending" or raised.code in _FOR_A_PERSON]


def decide(facts: Facts, history: History, decision: Decision) -> Ruled:
    outcome = settle(facts, history)
    rulings = [
        *_on_objections(outcome, decision.sustain, "SUSTAINED"),
        *_on_objections(outcome, decision.overrule, "OVERRULED"),
    ]
    if twice := [one.id for one in rulings for other in rulings if one.key == other.key and one.marker != other.marker]:
        raise UsageError(f"{twice[0]} is both sustained and overruled.", "Choose one.")
    if not decision.reason.strip() and (rulings or (decision.directive != "proceed" and not decision.rule)):
        raise UsageError("A ruling needs a reason, for the record.", 'Add one: --reason "...".')
    rulings += [ruling for given in decision.rule for ruling in _on_signals(outcome, given)]
    event = Ruled(
        decision.directive,
        facts.pin.patch,
        decision.by,
        decision.reason.strip(),
        tuple(rulings),
        contract=facts.pin.contract,
    )
    outcome = settle(facts, [*history, event])
    if decision.directive == "proceed" and any(raised.code == "sign_off" for raised in outcome.objections):
        event = replace(event, rulings=(*rulings, *_confirming(outcome.signals, decision)), signs_off=True)
        outcome = settle(facts, [*history, event])
    return replace(event, status=outcome.status, causes=causes_of(outcome)) if facts.mode == "review" else event


def borrowed_rulings(history: History, beneath: Sequence[History]) -> Iterator[Ruled]:
    """The rulings of the cases beneath that a case lacks. Its own come first, and then those of the first case.

    A rejection that stands is taken over once, so that a sign-off here can answer it.
    """
    standing = (event for event in map(last_word, beneath) if event and not event.signs_off)
    rejections = dict.fromkeys(Ruled("reject", event.patch, event.by, event.reason) for event in standing)
    own = {(event.directive, event.patch) for event in history if isinstance(event, Ruled)}
    yield from (event for event in rejections if ("reject", event.patch) not in own)
    latest = {key: pair for other in reversed(beneath) for key, pair in _latest_rulings(other).items()}
    known = _latest_rulings(history)
    for key, (ruling, event) in latest.items():
        if key not in known or (known[key][0] != ruling and not known[key][1].patch):
            yield Ruled("directed", "", event.by, event.reason, (ruling,))


def _latest_rulings(history: History) -> dict[str, tuple[Ruling, Ruled]]:
    return {ruling.key: (ruling, event) for event in history if isinstance(event, Ruled) for ruling in event.rulings}


def _on_objections(outcome: Outcome, names: Sequence[str], marker: str) -> Iterator[Ruling]:
    for name in names:
        by_id = [raised for raised in outcome.objections if raised.id.lower() == name.lower()]
        if not (found := by_id or [o for o in outcome.objections if o.code == name.lower() and o.effect != "note"]):
            raise UsageError(f"No objection has the id {name}.", "`demur show --all` lists them.")
        for raised in found:
            if why := beyond_ruling(raised):
                raise UsageError(f"{raised.id} ({raised.code}) cannot be {marker.lower()}.", why)
            yield Ruling(raised.key, raised.id, raised.code, marker, raised.parts)


def _on_signals(outcome: Outcome, given: str) -> Iterator[Ruling]:
    """A signal is named by its id, by the finding or seat that it is about, or by its kind."""
    name, _, said = given.partition("=")
    named = [
        s for s in outcome.signals if name.lower() in (s.id.lower(), s.about.lower(), s.kind) and s.kind in MARKERS
    ]
    if not named:
        raise UsageError(f"No signal that needs a ruling has the id {name}.", "`demur show --all` lists them.")
    sides = {side.upper() for seat in outcome.seats for side in (seat.id, seat.family)}
    marker = " ".join(said.upper().replace("_", " ").split()).replace("FALSE ", "FALSE_")
    if not (fitting := [signal for signal in named if is_marker(signal, marker, sides)]):
        choices = " or ".join(MARKERS[named[0].kind]).replace("WITH", "WITH a seat or family")
        raise UsageError(f"{said!r} is no ruling on {name}, which is {named[0].kind}.", f"Use {choices}.")
    yield from (Ruling(signal.key, signal.id, signal.kind, marker) for signal in fitting)


def is_marker(signal: Signal, marker: str, sides: set[str]) -> bool:
    if marker.startswith("SIDED WITH"):
        return signal.kind == "disagreement" and marker.removeprefix("SIDED WITH ") in sides
    return marker in MARKERS.get(signal.kind, ())


def _confirming(signals: Sequence[Signal], decision: Decision) -> list[Ruling]:
    """The judge's drafts. A person rules on a disagreement themself.

    Signing off says that they know of the seats that found nothing, unless they chose to rule on signals one by one.
    """
    left = unruled(signals)
    if not decision.rule:
        left = [replace(each, draft="ACKNOWLEDGED") if each.kind == "too_clean" else each for each in left]
    if own := [signal for signal in left if not signal.draft or signal.kind == "disagreement"]:
        flags = " ".join(f"--rule {signal.id}='{'|'.join(MARKERS[signal.kind])}'" for signal in own)
        raise UsageError(
            "Signing off needs a ruling on every signal.", f"Run `demur decide` on a terminal, or add: {flags}"
        )
    return [Ruling(signal.key, signal.id, signal.kind, signal.draft or "") for signal in left]
