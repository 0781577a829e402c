"""The seats read the change and make their claims: blind at first, then with what they were not shown."""

import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from demur.core.calls import Failure, Request
from demur.core.finding import Finding
from demur.core.objection import Objection, objection
from demur.core.outcome import Attempt
from demur.core.report import Assessment, Claim, Discovery
from demur.core.rules.merging import closeness
from demur.panel.briefs import Brief
from demur.panel.calls import Caller, Reply
from demur.panel.candidates import candidates
from demur.panel.citations import checked
from demur.panel.convening import Chair
from demur.panel.dossier import Dossier, second_pass
from demur.panel.parts import split
from demur.panel.plan import lenses
from demur.panel.summons import Summons
from demur.panel.waves import open_wave
from demur.sandbox.threads import Task, side_by_side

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
        """That erases nothing: a withdrawn finding is examined like any other."""
        silent = {chair.id for chair in self._chairs if not finding.carried and self._withdrew(chair, finding)}
        return replace(finding, sources=tuple(replace(s, withdrawn=s.seat in silent) for s in finding.sources))

    def assessments(self) -> tuple[Assessment, ...]:
        """From the blind pass, and with only the citations that hold."""
        reports = self._first_reports(chair for chair in self._chairs if "criteria" in chair.plan.lenses)
        said = (assessment for report in reports for assessment in report.criteria or ())
        return tuple(replace(each, citations=checked(self._caller.bench.change, each.citations)) for each in said)

    def replies(self) -> list[Replies]:
        return [self._first[chair.id].result() + self._later[chair.id].result() for chair in self._chairs]

    def _ask(self, chair: Chair, briefs: Sequence[Brief[Discovery]]) -> Replies:
        return side_by_side(lambda brief: self._caller.ask(brief, chair.names, self._summons.barred), briefs)

    def _look_again(self, chair: Chair) -> Replies:
        second_briefs = self._second_pass(chair)
        second = Task(partial(self._wave, chair, second_briefs))
        rerun = self._wave(chair, self._rerun(chair))
        return second.result() + rerun

    def _wave(self, chair: Chair, briefs: Sequence[Brief[Discovery]]) -> Replies:
        if open_wave(self._caller, briefs, chair.names, self._summons.barred):
            return self._ask(chair, briefs)
        name, family = chair.names[0], self._first[chair.id].result()[0].family
        moved = Failure("crash", "the work changed before this pass", "Let it settle, and review again.")
        return [Reply(briefs[0].request, name, family, moved, (Attempt(name, "start", time.time(), 0, failure=moved),))]

    def _second_pass(self, chair: Chair) -> list[Brief[Discovery]]:
        first = self._first[chair.id].result()
        peers = [other for other in self._chairs if other is not chair] if chair.plan.informed else []
        if not (self._account or peers):
            return []
        theirs = self._gravest_first(peers)[:_MOST_PEER_CLAIMS]
        return [
            second_pass(brief, reply.result.findings, self._account, theirs)
            for brief, reply in zip(chair.briefs, first, strict=True)
            if not isinstance(reply.result, Failure)
        ]

    def _rerun(self, chair: Chair) -> list[Brief[Discovery]]:
        """At L, one validator looks again at one file, if a finding asks for that. It is the gravest one's wish."""
        if self._summons.tier != "L":
            return []
        change = self._caller.bench.change
        seated = {lens for each in self._chairs for lens in each.plan.lenses if lenses()[lens].beside}
        files = {file.path: file for file in change.files if not file.not_reviewed}
        claims = self._gravest_first(self._chairs)
        wish = next((claim for claim in claims if claim.rerun in seated and claim.path in files), None)
        if not (wish and wish.path and wish.rerun in chair.plan.lenses):
            return []
        request = Request("discover", chair.id, pass_number=3, lenses=(wish.rerun,))
        parts = split([files[wish.path]], change.diffs, self._summons.roster[chair.names[0]].part_size)
        return [self._dossier.discovery(request, part) for part in parts]

    def _withdrew(self, chair: Chair, finding: Finding) -> bool:
        """A seat withdraws a finding by leaving it out of its second report."""
        second = [reply for reply in self._later[chair.id].result() if reply.request.pass_number == 2]
        if not second or any(isinstance(reply.result, Failure) for reply in second):
            return False
        titles = {source.title for source in finding.sources}
        return not any(claim.title in titles or closeness(finding, claim) >= 1 for claim in self._claims(chair, second))

    def _first_reports(self, chairs: Iterable[Chair]) -> list[Discovery]:
        results = (reply.result for chair in chairs for reply in self._first[chair.id].result())
        return [result for result in results if not isinstance(result, Failure)]

    def _gravest_first(self, chairs: Iterable[Chair]) -> list[Claim]:
        claims = (claim for report in self._first_reports(chairs) for claim in report.findings)
        return sorted(claims, key=lambda claim: claim.severity)

    def _claims(self, chair: Chair, replies: Replies) -> list[Finding]:
        return candidates(self._caller.bench, self._dossier.facts.contract, chair, replies)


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
