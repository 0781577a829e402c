"""Put findings to the proof: demur runs their reproductions, and a verifier judges them."""

import itertools
import math
from collections.abc import Sequence

from msgspec.structs import replace

from demur.backends.models import sees_images
from demur.evidence.reproduction import attempt, fails_alike, prove
from demur.execution.threads import side_by_side
from demur.kernel import seating
from demur.kernel.merging import lead, merge
from demur.kernel.resolution import OPEN_CODES, is_proven, needs_verifier, resolve
from demur.panel.briefs import Dossier
from demur.panel.calls import Caller, Reply
from demur.panel.citations import locate
from demur.panel.parts import Part, split
from demur.panel.summons import Summons
from demur.records.calls import Failure
from demur.records.finding import Finding, Opinion, Proof
from demur.records.outcome import Seat
from demur.records.pin import Edit
from demur.records.report import Citation, Reproduction, Verification
from demur.records.runs import Evidence, Run

_VERIFIERS_DIFF = 120_000


class Examiner:
    def __init__(
        self, caller: Caller, dossier: Dossier, evidence: Evidence, summons: Summons, used: Sequence[str]
    ) -> None:
        """`used` are the families that have a seat already."""
        self._caller, self._dossier, self._facts = caller, dossier, dossier.facts
        self._evidence, self._summons, self._used = evidence, summons, used
        self._bench, self._change = caller.bench, caller.bench.change
        self._changed = {file.path for file in dossier.facts.files}
        self._numbers = itertools.count(1)
        self._mended: list[Reproduction] = []
        self.seats: list[Seat] = []

    def carry(self, earlier: Sequence[Finding]) -> list[Finding]:
        """What an earlier review found, as it stands on this patch."""
        carried = [finding for finding in side_by_side(self._carried, earlier) if finding]
        self._mended = [finding.reproduction for finding in carried if finding.closed and finding.reproduction]
        return carried

    def absorb(self, known: Sequence[Finding], claims: Sequence[Finding]) -> list[Finding]:
        """The known findings and the new claims, merged so that one defect is one finding with one verifier."""
        closed = [finding for finding in known if finding.closed]
        groups = merge([finding for finding in known if not finding.closed], claims)
        taken = {finding.id for finding in known}
        for group in sorted(groups[len(known) - len(closed) :], key=lambda group: group[0].id):
            free = (f"{group[0].seats[0]}-F{number}" for number in itertools.count(1))
            group[0] = replace(group[0], id=next(id for id in free if id not in taken))
            taken.add(group[0].id)
        return side_by_side(self._examined, groups) + closed

    def _examined(self, group: Sequence[Finding]) -> Finding:
        first, finding = group[0], lead(group)
        if first.patch:
            # Known already. Only a claim that brings something new reopens it.
            group = [claim for claim in group[1:] if claim.reproduction != first.reproduction]
            may_prove = not is_proven(first) and any(claim.reproduction for claim in group)
            if self._code(first) == "finding_confirmed" or not (may_prove or finding.material > first.material):
                return finding
        for reproduction in dict.fromkeys(claim.reproduction for claim in group if claim.reproduction):
            if not is_proven(finding):
                proof = self._proof(finding, reproduction)
                if proof.flips or not first.patch:  # or a repeat would put another question to the verifier
                    finding = replace(finding, reproduction=reproduction, proof=proof)
        finding = replace(finding, patch=self._facts.pin.patch)
        return resolve(finding if finding.opinion else self._verified(finding), self._changed)[0]

    def _carried(self, finding: Finding) -> Finding | None:
        if opinion := finding.opinion:  # the author's family may have been named since
            finding = replace(finding, opinion=replace(opinion, from_author=opinion.family in self._summons.barred))
        code, patch = self._code(finding), self._facts.pin.patch
        if finding.closed:
            if finding.patch == patch or not self._fails_as_before(finding):
                return finding
            finding = replace(finding, closed=False)
            code = self._code(finding)
        if finding.path and finding.quote and finding.cited:
            moved = locate(self._change, Citation(finding.path, finding.line or 0, finding.quote), math.inf)
            finding = replace(finding, line=moved.line if moved else finding.line, cited=bool(moved))
        if finding.patch == patch:
            if finding.reproduction and finding.proof and finding.proof.head and finding.proof.head.problem:
                finding = replace(finding, proof=self._proof(finding, finding.reproduction))
            is_ruled_on = finding.sustained and not finding.carried
            undecided = (not finding.opinion or code == "finding_unverified") and not is_ruled_on
            return resolve(self._verified(finding) if undecided else finding, self._changed)[0]
        if finding.sustained or (code in OPEN_CODES and code != "finding_unverified"):
            return resolve(self._rechecked(replace(finding, carried=True, patch=patch)), self._changed)[0]
        if code == "finding_unverified" and finding.cited:
            return self._examined([replace(finding, patch="", proof=None, opinion=None)])
        return None

    def _rechecked(self, finding: Finding) -> Finding:
        """It stands until its reproduction passes or a verifier closes it."""
        before, reproduction = finding.proof, finding.reproduction
        if before and before.flips and before.head and reproduction:
            run = self._run_again(finding, reproduction)
            if run.exit_code == 0:
                return replace(finding, closed=True)
            if fails_alike(before.head, run):
                return finding
            finding = replace(finding, proof=self._proof(finding, reproduction))
            if finding.proof and finding.proof.flips == before.flips == "fix":
                return finding
        return self._verified(replace(finding, opinion=None))

    def _fails_as_before(self, finding: Finding) -> bool:
        before, reproduction = finding.proof and finding.proof.head, finding.reproduction
        return bool(before and reproduction and fails_alike(before, self._run_again(finding, reproduction)))

    def _run_again(self, finding: Finding, reproduction: Reproduction) -> Run:
        # The author may have added the reproduction to the project. It is the reviewer's version that counts.
        tree = self._change.head.edited(*(Edit(file.path, None) for file in reproduction.files))
        return attempt(self._bench, reproduction, tree, f"{finding.id}'s reproduction")

    def _proof(self, finding: Finding, reproduction: Reproduction) -> Proof:
        return prove(self._bench, self._evidence, reproduction, f"{finding.id}'s reproduction", self._mended)

    def _verified(self, finding: Finding) -> Finding:
        authors, same_family = self._summons.authors, self._summons.same_family
        finders = [source.family for source in finding.sources]
        names = seating.verifiers(self._caller.roster, finders, self._used, authors, same_family)
        pictures = tuple(path for path in self._summons.pictures if path == finding.path)
        names = [name for name in names if not pictures or sees_images(self._caller.roster[name])]
        if not (names and authors and needs_verifier(finding, self._changed)):
            return finding
        brief = self._dossier.verification(f"V{next(self._numbers)}", finding, self._part_for(finding), pictures)
        barred = () if same_family else finders[:1]
        if not self._caller.recall(brief, names, barred):
            if self._change.has_moved():
                return finding
            self._caller.announce([(brief.request, names[0])])
        reply = self._caller.ask(brief, names, barred)
        self.seats.append(self._caller.seat_record([reply]))
        return self._judged(finding, reply, reply.family in authors and not same_family)

    def _judged(self, finding: Finding, reply: Reply[Verification], from_author: bool) -> Finding:
        if isinstance(reply.result, Failure) or reply.result.status != "COMPLETE":
            return finding
        (judgement,) = reply.result.rulings
        pictures = reply.request.images  # which have no lines to quote
        trace = [step if step.path in pictures else locate(self._change, step) for step in judgement.trace or ()]
        has_evidence = bool(trace) and all(trace)
        if judgement.resolution == "confirmed" and judgement.reproduction and not is_proven(finding):
            proof = self._proof(finding, judgement.reproduction)
            if proof.flips:
                finding, has_evidence = replace(finding, reproduction=judgement.reproduction, proof=proof), True
        judgement = replace(judgement, trace=tuple(filter(None, trace)), reproduction=None)
        return replace(finding, opinion=Opinion(reply.request.seat, reply.family, judgement, has_evidence, from_author))

    def _part_for(self, finding: Finding) -> Part:
        readable = [file for file in self._facts.files if not file.not_reviewed]
        parts = split(readable, self._change.diffs, _VERIFIERS_DIFF)
        return max(parts, key=lambda part: (finding.path in part.paths, (finding.quote or "") in part.diff))

    def _code(self, finding: Finding) -> str | None:
        raised = resolve(finding, self._changed)[1]
        return raised.code if raised else None
