"""Patterns across the seats that a person should see before signing off. None of them decides anything."""

from collections.abc import Iterator
from itertools import combinations

from demur.core.finding import Finding, Signal, SignalKind
from demur.core.outcome import Facts, Seat
from demur.core.record import digest
from demur.core.rules.duplicates import closeness
from demur.core.rules.resolution import SERIOUS

MARKERS: dict[SignalKind, tuple[str, ...]] = {
    "convergent": ("SUSTAINED", "OVERRULED"),
    "disagreement": ("SIDED WITH", "SPLIT"),
    "naive_catch": ("REAL", "FALSE_POSITIVE"),
    "too_clean": ("ACKNOWLEDGED",),
}
_NAIVE_LENSES = {"plain-reading", "obvious-miss"}
_NEAR = 0.7
_MOST_NEAR_MISSES = 10


def signals_of(facts: Facts) -> tuple[Signal, ...]:
    seats = [seat for seat in facts.seats if seat.role == "discover" and seat.status == "complete"]
    findings = [finding for finding in facts.findings if not finding.closed]
    spoke = {seat for finding in facts.findings for seat in finding.seats}
    quiet = [seat for seat in seats if seat.id not in spoke and (facts.tier == "L" or facts.risk == "high")]
    return (
        *(signal for finding in findings for signal in _about(finding, findings, seats)),
        *(_signal("too_clean", f"{seat.id} found nothing at all", seat.id, facts.pin.patch) for seat in quiet),
        *_near_misses(findings),
    )


def upholds(signal: Signal, finding: Finding) -> bool:
    """Whether a person's ruling on the signal says that this serious finding is real."""
    finders = (f"SIDED WITH {side.upper()}" for source in finding.sources for side in (source.seat, source.family))
    is_serious = finding.claimed_severity in SERIOUS and not finding.closed
    return signal.about == finding.id and is_serious and signal.ruling in ("SUSTAINED", "REAL", *finders)


def _about(finding: Finding, findings: list[Finding], seats: list[Seat]) -> Iterator[Signal]:
    def signal(kind: SignalKind, message: str) -> Signal:
        return _signal(kind, f"{message}: {finding.title}", finding.id, finding.title)

    if finding.convergent:
        yield signal("convergent", f"{' and '.join(finding.seats)} agree on {finding.id}")
    on_the_file = {source.family for other in findings if other.path == finding.path for source in other.sources}
    passed = [seat.id for seat in seats if seat.family not in on_the_file]
    if passed and finding.cited and not finding.carried and finding.claimed_severity in SERIOUS:
        yield signal("disagreement", f"{passed[0]} passed {finding.path}, where another family found {finding.id}")
    if {*finding.seats} <= {seat.id for seat in seats if _NAIVE_LENSES & {*seat.lenses}}:
        yield signal("naive_catch", f"only a plain look caught {finding.id}")


def _near_misses(findings: list[Finding]) -> list[Signal]:
    pairs = [
        (closeness(one, other), one.id, other.id)
        for one, other in combinations(findings, 2)
        if one.seats != other.seats
    ]
    message = "{} and {} were kept apart, at {:.0%} of the likeness that merges"
    return [
        _signal("near_miss", message.format(one, other, near), one, other)
        for near, one, other in sorted(pairs, reverse=True)[:_MOST_NEAR_MISSES]
        if near >= _NEAR
    ]


def _signal(kind: SignalKind, message: str, about: str, content: str) -> Signal:
    key = digest(kind, about, content)
    return Signal(f"S-{key[:5]}", kind, message, about, key)
