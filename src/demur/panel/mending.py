"""Give the author of a reproduction that proves nothing its output, and one chance to mend or withdraw it."""

import itertools
import threading
from collections.abc import Sequence

from msgspec.structs import replace

from demur.core.finding import Finding, Proof
from demur.core.outcome import Seat
from demur.core.report import Claim
from demur.core.rules.resolution import was_cut_short
from demur.panel.client import Question, ReviewerClient
from demur.panel.parts import part_about
from demur.panel.prompts import Prompter
from demur.panel.seats import Assignment
from demur.repo.pin import Change


class Mender:
    """May be called from several threads."""

    def __init__(self, change: Change, prompter: Prompter, client: ReviewerClient, seats: Sequence[Assignment]) -> None:
        self.seats: list[Seat] = []
        """One for each question, apart from its author's own, since a seat does not fail if this goes unanswered."""
        self.awaited: set[str] = set()
        """The ids of the claims whose question lies unanswered in an inbox."""
        self._change, self._prompter, self._client = change, prompter, client
        self._reviewers = {seat.id: seat.questions[0].reviewers for seat in seats}
        self._numbers, self._allowance = itertools.count(1), threading.Semaphore(0)

    def leave_calls(self, verifiers: int) -> None:
        """Keep enough of the budget's calls for so many verifiers, and for each seat's next pass."""
        self._allowance = threading.Semaphore(max(0, self._client.budget.calls_left - verifiers - len(self._reviewers)))

    def ask(self, claim: Finding, proof: Proof) -> tuple[Claim, ...] | None:
        """The claim as its author now states it, or an empty tuple if it is withdrawn. None if there is no answer."""
        panel, source = self._prompter.panel, claim.sources[0]
        # A run that was cut short must not talk the author out of the finding.
        if claim.id in self.awaited or was_cut_short(claim, proof) or not self._allowance.acquire(blocking=False):
            return None
        reviewers = sorted(self._reviewers[source.seat], key=lambda name: panel.roster[name].family != source.family)
        part = part_about(self._change, self._prompter.facts.files, claim.path, claim.quote or "")
        question = Question(self._prompter.mending(claim, proof, part), reviewers, panel.barred)
        if not self._client.begin([question]):
            return None
        reply = self._client.ask(question)
        self.seats.append(replace(self._client.seat_record([reply]), id=f"M{next(self._numbers)}"))
        if reply.failure and reply.failure.code == "waiting":
            self.awaited.add(claim.id)
        if not reply.report or reply.gaps:
            return None
        stated = sorted(reply.report.findings, key=lambda each: (each.title != claim.title, each.id != claim.id))
        return tuple(stated[:1])
