"""The seats read the change and make their claims: blind at first, then with what they were not shown."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from demur.execution.threads import Task, side_by_side
from demur.kernel.merging import closeness
from demur.kernel.resolution import SERIOUS
from demur.panel.briefs import Brief, Dossier, second_pass
from demur.panel.calls import Caller, Reply
from demur.panel.citations import locate
from demur.panel.convening import Chair
from demur.panel.parts import split
from demur.panel.plan import lenses
from demur.panel.summons import Summons
from demur.records import fields_of
from demur.records.calls import Failure, Request
from demur.records.finding import Finding, Source
from demur.records.objection import Objection, objection
from demur.records.outcome import Attempt
from demur.records.report import Assessment, Citation, Claim, Discovery, Statement

Replies = list[Reply[Discovery]]

_MOST_PEER_CLAIMS = 80


class Passes:
    """Starts at once. Each seat goes on to its second pass as soon as what that needs is ready."""

    def __init__(
        self, caller: Caller, dossier: Dossier, summons: Summons, chairs: Sequence[Chair], account: str
    ) -> None:
        self._caller, self._dossier, self._summons, self._chairs = caller, dossier, summons, chairs
        self._account = account if summons.tier != "S" else ""
        self._first = {chair.id: Task(partial(self._ask, chair, chair.briefs)) for chair in chairs}
        self._later = {chair.id: Task(partial(self._look_again, chair)) for chair in chairs}

    def first_claims(self) -> list[Finding]:
        return [claim for chair in self._chairs for claim in self._claims(chair, self._first[chair.id].result())]

    def later_claims(self) -> list[Finding]:
        """Without those that a seat only repeats."""
        said = set(map(_gist, self.first_claims()))
        later = (claim for chair in self._chairs for claim in self._claims(chair, self._later[chair.id].result()))
        return [claim for claim in later if _gist(claim) not in said]

    def with_withdrawals(self, finding: Finding) -> Finding:
        """A seat withdraws a finding by leaving it out of its second report. That erases nothing."""
        silent = set()
        for chair in self._chairs:
            second = [reply for reply in self._later[chair.id].result() if reply.request.pass_number == 2]
            titles = {source.title for source in finding.sources}
            upheld = any(
                claim.title in titles or closeness(finding, claim) >= 1 for claim in self._claims(chair, second)
            )
            if second and not upheld and not finding.carried and not any(map(_failed, second)):
                silent.add(chair.id)
        return replace(finding, sources=tuple(replace(s, withdrawn=s.seat in silent) for s in finding.sources))

    def assessments(self) -> tuple[Assessment, ...]:
        """From the blind pass, and with only the citations that hold."""
        change, seats = self._caller.bench.change, (chair for chair in self._chairs if "criteria" in chair.plan.lenses)
        reports = (reply.result for chair in seats for reply in self._first[chair.id].result())
        return tuple(
            replace(said, citations=tuple(filter(None, (locate(change, cited) for cited in said.citations or ()))))
            for report in reports
            if not isinstance(report, Failure)
            for said in report.criteria or ()
        )

    def replies(self) -> list[Replies]:
        return [self._first[chair.id].result() + self._later[chair.id].result() for chair in self._chairs]

    def _ask(self, chair: Chair, briefs: Sequence[Brief[Discovery]]) -> Replies:
        return side_by_side(lambda brief: self._caller.ask(brief, chair.names, self._summons.barred), briefs)

    def _look_again(self, chair: Chair) -> Replies:
        first = self._first[chair.id].result()
        peers = sorted(self._raw_claims(but=chair.id), key=lambda claim: claim.severity) if chair.plan.informed else []
        informed = chair.plan.informed and len(self._chairs) > 1
        briefs = [
            second_pass(brief, reply.result.findings, self._account, peers[:_MOST_PEER_CLAIMS])
            for brief, reply in zip(chair.briefs, first, strict=True)
            if (self._account or informed) and not isinstance(reply.result, Failure)
        ]
        second = Task(partial(self._wave, chair, briefs))
        rerun = self._wave(chair, self._rerun(chair))
        return second.result() + rerun

    def _wave(self, chair: Chair, briefs: Sequence[Brief[Discovery]]) -> Replies:
        if due := [brief for brief in briefs if not self._caller.recall(brief, chair.names, ())]:
            if self._caller.bench.change.has_moved():
                moved = Failure("crash", "the work changed before this pass", "Let it settle, and review again.")
                attempts = (Attempt(chair.names[0], "start", time.time(), 0, failure=moved),)
                return [
                    Reply(due[0].request, chair.names[0], self._first[chair.id].result()[0].family, moved, attempts)
                ]
            self._caller.announce([(due[0].request, chair.names[0])])
        return self._ask(chair, briefs)

    def _rerun(self, chair: Chair) -> list[Brief[Discovery]]:
        """At L, one validator looks again at one file, if a finding asks for that. It is the gravest one's wish."""
        if self._summons.tier != "L":
            return []
        change = self._caller.bench.change
        seated = {lens for each in self._chairs for lens in each.plan.lenses if lenses()[lens].beside}
        files = {file.path: file for file in change.files if not file.not_reviewed}
        wishes = [claim for claim in self._raw_claims() if claim.rerun in seated and claim.path in files]
        wish = min(wishes, key=lambda claim: claim.severity, default=None)
        if not (wish and wish.path and wish.rerun in chair.plan.lenses):
            return []
        request = Request("discover", chair.id, pass_number=3, lenses=(wish.rerun,))
        parts = split([files[wish.path]], change.diffs, self._summons.roster[chair.names[0]].part_size)
        return [self._dossier.discovery(request, part) for part in parts]

    def _raw_claims(self, but: str = "") -> list[Claim]:
        reports = (reply.result for seat, task in self._first.items() if seat != but for reply in task.result())
        return [claim for report in reports if not isinstance(report, Failure) for claim in report.findings]

    def _claims(self, chair: Chair, replies: Replies) -> list[Finding]:
        """Each claim as a candidate with its citations checked. Its id is for now only its place in the report."""
        return [
            self._candidate(chair, claim, f"{chair.id}-{part:03}{number:02}", reply)
            for part, reply in enumerate(replies)
            if not isinstance(reply.result, Failure)
            for number, claim in enumerate(reply.result.findings)
        ]

    def _candidate(self, chair: Chair, claim: Claim, place: str, reply: Reply[Discovery]) -> Finding:
        bench = self._caller.bench
        cited = locate(bench.change, Citation(claim.path, claim.line or 0, claim.quote or "")) if claim.path else None
        trace = tuple(filter(None, (locate(bench.change, step) for step in claim.trace or ())))
        independent = not (chair.plan.informed and reply.request.pass_number == 2)
        contract = self._dossier.facts.contract
        omission = bool(contract and claim.criterion in [criterion.id for criterion in contract.criteria])
        redesign = bool(claim.design_change and contract and contract.design)
        source = Source(chair.id, reply.family, claim.title, claim.severity, independent)
        checked = replace(claim, line=cited.line if cited else None, trace=trace, design_change=redesign)
        return Finding(
            **fields_of(checked, Statement),
            id=place,
            claimed_severity=claim.severity,
            seats=(chair.id,),
            sources=(replace(source, pass_number=reply.request.pass_number),),
            cited=bool(cited) or omission or claim.path in reply.request.images,  # a picture has no lines to quote
            material=claim.severity in (*SERIOUS, *bench.policy.review.material),
        )


def shortfalls(replies: Replies) -> Iterator[Objection]:
    for reply in replies:
        seat, failure = f"{reply.request.seat} ({reply.reviewer})", reply.result
        if isinstance(failure, Failure):
            code = "budget_exhausted" if failure.code == "budget" else "seat_failed"
            retry = "Trying again may help." if failure.transient or failure.code in ("timeout", "malformed") else ""
            detail = f"Code: {failure.code}. {retry}\n{failure.excerpt}".strip()
            yield objection(code, f"{seat}: {failure.message}", failure.remedy or "Review again.", detail=detail)
        for gap in reply.gaps:
            yield objection("coverage_gap", f"{seat}: {gap}", "Review again; only this seat is asked again.")


def _gist(claim: Finding) -> tuple[object, ...]:
    return claim.seats, claim.title, claim.path, claim.cited, claim.claimed_severity, claim.reproduction


def _failed(reply: Reply[Discovery]) -> bool:
    return isinstance(reply.result, Failure)
