"""Ask the seats for findings, in up to three passes.

In the first, a seat sees only the change. In the second it also sees the author's account, what stopped the last
round and, if its plan says so, what the others found. At tier L, one seat may take a third look at one file.
"""

import dataclasses
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from demur.core.calls import Failure, Request
from demur.core.finding import Finding, Source
from demur.core.objection import Objection, objection
from demur.core.outcome import Attempt, Seat
from demur.core.record import fields_of
from demur.core.report import Assessment, Citation, Claim, Discovery, Statement
from demur.core.rules.duplicates import closeness
from demur.core.rules.resolution import SERIOUS
from demur.panel.citations import locate, valid_citations
from demur.panel.client import Reply, ReviewerClient
from demur.panel.context import EarlierRound
from demur.panel.parts import split
from demur.panel.prompts import Prompt, Prompter, second_pass
from demur.panel.seats import Assignment
from demur.repo.pin import Change
from demur.sandbox.threads import Background, side_by_side

Replies = list[Reply[Discovery]]

_MOST_PEER_CLAIMS = 80


class Passes:
    """The passes of all seats, which start in the background at once. A method waits for the replies that it needs."""

    def __init__(
        self,
        change: Change,
        prompter: Prompter,
        client: ReviewerClient,
        seats: Sequence[Assignment],
        account: str,
        earlier: EarlierRound | None,
    ) -> None:
        self._change, self._prompter, self._client, self._seats = change, prompter, client, seats
        self._account = account if prompter.panel.tier != "S" else ""
        self._earlier, self._material = earlier, (*SERIOUS, *prompter.panel.policy.material)
        self._first = {seat.id: Background(partial(side_by_side, client.ask, seat.questions)) for seat in seats}
        self._later = {seat.id: Background(partial(self._later_passes, seat)) for seat in seats}

    def first_findings(self) -> list[Finding]:
        return [found for seat in self._seats for found in self._findings(seat, self._first[seat.id].result())]

    def later_findings(self) -> list[Finding]:
        """Without those that a seat only repeats."""
        said = set(map(_gist, self.first_findings()))
        later = (found for seat in self._seats for found in self._findings(seat, self._later[seat.id].result()))
        return [found for found in later if _gist(found) not in said]

    def with_withdrawals(self, finding: Finding) -> Finding:
        """Note which seats withdrew the finding. It is verified all the same."""
        silent = {seat.id for seat in self._seats if not finding.carried and self._withdrew(seat, finding)}
        return replace(finding, sources=tuple(replace(s, withdrawn=s.seat in silent) for s in finding.sources))

    def assessments(self) -> tuple[Assessment, ...]:
        """What the first pass says of the contract's criteria, with only the valid citations."""
        reports = self._first_reports(seat for seat in self._seats if "criteria" in seat.plan.lenses)
        said = (assessment for report in reports for assessment in report.criteria or ())
        return tuple(replace(each, citations=valid_citations(self._change, each.citations)) for each in said)

    def replies(self) -> list[Replies]:
        """One list for each seat."""
        return [self._first[seat.id].result() + self._later[seat.id].result() for seat in self._seats]

    def _later_passes(self, seat: Assignment) -> Replies:
        second = Background(partial(self._ask, seat, self._second_pass(seat)))
        third = self._ask(seat, self._third_pass(seat))
        return second.result() + third

    def _ask(self, seat: Assignment, prompts: Sequence[Prompt[Discovery]]) -> Replies:
        questions = [dataclasses.replace(seat.questions[0], prompt=prompt) for prompt in prompts]
        if self._client.begin(questions):
            return side_by_side(self._client.ask, questions)
        moved = Failure("crash", "the work changed before this pass", "Let it settle, and review again.")
        attempt = Attempt(seat.reviewer, "start", time.time(), 0, failure=moved)
        return [Reply(prompts[0].request, seat.reviewer, self._first[seat.id].result()[0].family, moved, (attempt,))]

    def _second_pass(self, seat: Assignment) -> list[Prompt[Discovery]]:
        first = self._first[seat.id].result()
        peers = [other for other in self._seats if other is not seat] if seat.plan.informed else []
        if not (self._account or peers or seat.id in self._followers()):
            return []
        theirs = self._gravest_first(peers)[:_MOST_PEER_CLAIMS]
        return [
            second_pass(question.prompt, reply.report.findings, self._account, theirs, self._earlier)
            for question, reply in zip(seat.questions, first, strict=True)
            if reply.report
        ]

    def _followers(self) -> list[str]:
        """The seats that look at how the last round's findings were answered: those that found them, else the first."""
        if not self._earlier:
            return []
        finders = {seat for finding in self._earlier.findings for seat in finding.seats}
        return [seat.id for seat in self._seats if seat.id in finders] or [self._seats[0].id]

    def _third_pass(self, seat: Assignment) -> list[Prompt[Discovery]]:
        """The gravest finding that asks for another lens on its file gets it, from the seat that has that lens."""
        panel = self._prompter.panel
        files = {file.path: file for file in self._change.files if not file.not_reviewed}
        claims = self._gravest_first(self._seats) if panel.rerun_lenses else []
        asking = next((claim for claim in claims if claim.rerun in panel.rerun_lenses and claim.path in files), None)
        if not (asking and asking.path and asking.rerun in seat.plan.lenses):
            return []
        request = Request("discover", seat.id, pass_number=3, lenses=(asking.rerun,))
        parts = split([files[asking.path]], self._change.diffs, panel.roster[seat.reviewer].part_size)
        return [self._prompter.discovery(request, part) for part in parts]

    def _withdrew(self, seat: Assignment, finding: Finding) -> bool:
        """A seat withdraws a finding by leaving it out of its second report."""
        second = [reply for reply in self._later[seat.id].result() if reply.request.pass_number == 2]
        if not second or any(reply.failure for reply in second):
            return False
        titles = {source.title for source in finding.sources}
        return not any(each.title in titles or closeness(finding, each) >= 1 for each in self._findings(seat, second))

    def _first_reports(self, seats: Iterable[Assignment]) -> list[Discovery]:
        return [reply.report for seat in seats for reply in self._first[seat.id].result() if reply.report]

    def _gravest_first(self, seats: Iterable[Assignment]) -> list[Claim]:
        claims = (claim for report in self._first_reports(seats) for claim in report.findings)
        return sorted(claims, key=lambda claim: claim.severity)

    def _findings(self, seat: Assignment, replies: Replies) -> Iterator[Finding]:
        """Until they are merged, their ids are only their places in the reports."""
        for part, reply in enumerate(replies):
            pass_number = reply.request.pass_number
            is_blind = not (seat.plan.informed and pass_number == 2)
            for number, claim in enumerate(reply.report.findings if reply.report else ()):
                source = Source(seat.id, reply.family, claim.title, claim.severity, is_blind, pass_number=pass_number)
                yield self._finding(claim, f"{seat.id}-{part:03}{number:02}", source, reply.request.images)

    def _finding(self, claim: Claim, id: str, source: Source, pictures: Sequence[str]) -> Finding:
        """The claim, with its citations checked."""
        change, contract = self._change, self._prompter.facts.contract
        quoted = locate(change, Citation(claim.path, claim.line or 0, claim.quote or "")) if claim.path else None
        is_omission = bool(contract and claim.criterion in [criterion.id for criterion in contract.criteria])
        claim = replace(
            claim,
            line=quoted.line if quoted else None,
            trace=valid_citations(change, claim.trace),
            design_change=bool(claim.design_change and contract and contract.design),
        )
        return Finding(
            **fields_of(claim, Statement),
            id=id,
            claimed_severity=claim.severity,
            seats=(source.seat,),
            sources=(source,),
            cited=bool(quoted) or is_omission or claim.path in pictures,  # a picture has no lines to quote
            material=claim.severity in self._material,
        )


def shortfalls(replies: Replies) -> Iterator[Objection]:
    """An objection for each call that failed, and for each part of the change that a seat did not review."""
    for reply in replies:
        seat, failure = f"{reply.request.seat} ({reply.reviewer})", reply.failure
        if failure and failure.code != "waiting":
            code = "budget_exhausted" if failure.code == "budget" else "seat_failed"
            retry = "Trying again may help." if failure.transient or failure.code in ("timeout", "malformed") else ""
            detail = f"Code: {failure.code}. {retry}\n{failure.excerpt}".strip()
            yield objection(code, f"{seat}: {failure.message}", failure.remedy or "Review again.", detail=detail)
        for gap in reply.gaps:
            yield objection("coverage_gap", f"{seat}: {gap}", "Review again; only this seat is asked again.")


def awaited(seats: Iterable[Seat]) -> Iterator[Objection]:
    """An objection for each question that lies unanswered in an inbox."""
    for seat in seats:
        for failure in (attempt.failure for attempt in seat.attempts):
            if failure and failure.code == "waiting":
                yield objection("seat_waiting", f"{seat.id}: {failure.message}", failure.remedy)


def _gist(claim: Finding) -> tuple[object, ...]:
    """The same for a claim that its seat only repeats."""
    return claim.seats, claim.title, claim.path, claim.cited, claim.claimed_severity, claim.reproduction
