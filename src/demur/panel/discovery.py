"""The seats read the change and make their claims."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from demur.change.pin import Change
from demur.execution.threads import side_by_side
from demur.kernel.resolution import SERIOUS
from demur.panel.briefs import Brief
from demur.panel.calls import Caller, Reply
from demur.panel.citations import locate
from demur.records import fields_of
from demur.records.calls import Failure
from demur.records.finding import Finding, Source
from demur.records.objection import Objection, objection
from demur.records.policy import SeatPlan
from demur.records.report import Citation, Claim, Discovery, Statement


@dataclass(frozen=True)
class Chair:
    """A seat before it has spoken."""

    id: str
    plan: SeatPlan
    names: Sequence[str]
    """Its reviewer, then those that may stand in."""
    briefs: Sequence[Brief[Discovery]]
    """One for each part of the diff."""


def first_pass(caller: Caller, chair: Chair, barred: Collection[str]) -> list[Reply[Discovery]]:
    return side_by_side(lambda brief: caller.ask(brief, chair.names, barred), chair.briefs)


def claims_of(change: Change, replies: Sequence[Reply[Discovery]]) -> list[Finding]:
    """Each claim as a candidate with its citations checked. Its id is for now only its place in the report."""
    return [
        _candidate(change, claim, f"{reply.request.seat}-{part:03}{number:02}", reply)
        for part, reply in enumerate(replies)
        if not isinstance(reply.result, Failure)
        for number, claim in enumerate(reply.result.findings)
    ]


def shortfalls(replies: Sequence[Reply[Discovery]]) -> Iterator[Objection]:
    for reply in replies:
        seat, failure = f"{reply.request.seat} ({reply.reviewer})", reply.result
        if isinstance(failure, Failure):
            code = "budget_exhausted" if failure.code == "budget" else "seat_failed"
            retry = "Trying again may help." if failure.transient or failure.code in ("timeout", "malformed") else ""
            detail = f"Code: {failure.code}. {retry}\n{failure.excerpt}".strip()
            yield objection(code, f"{seat}: {failure.message}", failure.remedy or "Review again.", detail=detail)
        for gap in reply.gaps:
            yield objection("coverage_gap", f"{seat}: {gap}", "Review again; only this seat is asked again.")


def _candidate(change: Change, claim: Claim, place: str, reply: Reply[Discovery]) -> Finding:
    cited = locate(change, Citation(claim.path, claim.line or 0, claim.quote)) if claim.path and claim.quote else None
    trace = tuple(filter(None, (locate(change, step) for step in claim.trace or ())))
    seat = reply.request.seat
    return Finding(
        **fields_of(replace(claim, line=cited.line if cited else None, trace=trace), Statement),
        id=place,
        claimed_severity=claim.severity,
        seats=(seat,),
        sources=(Source(seat, reply.family, claim.title, claim.severity),),
        cited=bool(cited),
        material=claim.severity in SERIOUS,
    )
