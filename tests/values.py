"""Records for the kernel's tests, with plain defaults."""

from demur.core.events import Reviewed
from demur.core.finding import Finding, Signal, Source
from demur.core.outcome import Facts, Seat
from demur.core.pin import Pin
from demur.core.rules.verdict import causes_of, settle


def facts(*objections, patch="p", contract_hash=None, **fields):
    pin = Pin("/", "base", "head", f"tree-{patch}", patch, contract=contract_hash)
    return Facts(
        **{"mode": "review", "case": "work", "tier": "S", "risk": "low"} | fields, pin=pin, objections=objections
    )


def reviewed(found, history=()):
    outcome, pin = settle(found, history), found.pin
    return Reviewed(
        found.mode, "", pin.base, pin.head, pin.tree, pin.patch, "", found.tier, outcome.status, causes_of(outcome)
    )


def finding(severity="P1", by=(("R1", "openai"),), **fields):
    """`by` holds each finder's seat and family."""
    usual = {"id": "R1-F1", "title": "50 pays for shipping", "expected": "It is free.", "actual": "It costs 5."}
    usual |= {"path": "shop.py", "line": 7, "cited": True, "material": severity in ("P0", "P1")}
    usual["sources"] = tuple(Source(seat, family, "", severity) for seat, family in by)
    return Finding(claimed_severity=severity, seats=tuple(seat for seat, _ in by), **usual | fields)


def seat(id, family, *lenses, role="discover", status="complete", **fields):
    return Seat(id, role, "reviewer", "api", family, None, status, lenses, **fields)


def signal(kind, about="R1-F1", **fields):
    return Signal(f"S-{kind[:3]}", kind, "", about, f"{kind} {about}", **fields)
