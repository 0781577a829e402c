"""Put findings to the proof: demur runs their reproductions, and a verifier judges them."""

import itertools
from collections.abc import Sequence

from msgspec.structs import replace

from demur.core.calls import Failure
from demur.core.finding import Finding, Opinion, Proof
from demur.core.objection import Objection
from demur.core.outcome import Seat
from demur.core.pin import Edit
from demur.core.report import Reproduction, Verification
from demur.core.rules import seating
from demur.core.rules.merging import lead, merge
from demur.core.rules.resolution import is_proven, needs_verifier, resolve
from demur.core.runs import Evidence, Run
from demur.experiments.reproduction import attempt, prove
from demur.panel.backends.models import sees_images
from demur.panel.calls import Caller, Reply
from demur.panel.citations import locate
from demur.panel.dossier import Dossier
from demur.panel.parts import part_about
from demur.panel.summons import Summons
from demur.panel.waves import open_wave
from demur.sandbox.threads import side_by_side


class Examiner:
    def __init__(
        self, caller: Caller, dossier: Dossier, evidence: Evidence, summons: Summons, used: Sequence[str]
    ) -> None:
        """`used` are the families that have a seat already."""
        self.facts, self.change, self.summons = dossier.facts, caller.bench.change, summons
        self.seats: list[Seat] = []
        self.mended: list[Reproduction] = []
        """Those of earlier rounds that pass now, and that no fix may break."""
        self._caller, self._dossier, self._evidence, self._used = caller, dossier, evidence, used
        self._changed = {file.path for file in dossier.facts.files}
        self._numbers = itertools.count(1)

    def absorb(self, known: Sequence[Finding], claims: Sequence[Finding]) -> list[Finding]:
        """The known findings and the new claims, merged so that one defect is one finding with one verifier."""
        standing = [finding for finding in known if not finding.closed]
        groups = merge(standing, claims)
        new_groups, taken = groups[len(standing) :], {finding.id for finding in known}
        for group in sorted(new_groups, key=lambda group: group[0].id):
            ids = (f"{group[0].seats[0]}-F{number}" for number in itertools.count(1))
            group[0] = replace(group[0], id=next(id for id in ids if id not in taken))
            taken.add(group[0].id)
        return side_by_side(self.examined, groups) + [finding for finding in known if finding.closed]

    def examined(self, group: Sequence[Finding]) -> Finding:
        """One finding for all the claims of a defect. Only a claim that brings something new reopens a known one."""
        first, finding = group[0], lead(group)
        is_known = bool(first.patch)
        if is_known:
            group = [claim for claim in group[1:] if claim.reproduction != first.reproduction]
            may_prove = not is_proven(first) and any(claim.reproduction for claim in group)
            is_graver = finding.material and not first.material
            if self.code_of(first) == "finding_confirmed" or not (may_prove or is_graver):
                return finding
        for reproduction in dict.fromkeys(claim.reproduction for claim in group if claim.reproduction):
            if is_proven(finding):
                break
            proof = self.proof(finding, reproduction)
            if proof.flips or not is_known:  # or a repeat would put another question to the verifier
                finding = replace(finding, reproduction=reproduction, proof=proof)
        finding = replace(finding, patch=self.facts.pin.patch)
        return self.resolved(finding if finding.opinion else self.verified(finding))

    def resolved(self, finding: Finding) -> Finding:
        return resolve(finding, self._changed)[0]

    def objection_of(self, finding: Finding) -> Objection | None:
        return resolve(finding, self._changed)[1]

    def code_of(self, finding: Finding) -> str | None:
        raised = self.objection_of(finding)
        return raised.code if raised else None

    def proof(self, finding: Finding, reproduction: Reproduction) -> Proof:
        return prove(self._caller.bench, self._evidence, reproduction, f"{finding.id}'s reproduction", self.mended)

    def run_again(self, finding: Finding, reproduction: Reproduction) -> Run:
        # The author may have added the reproduction to the project. It is the reviewer's version that counts.
        tree = self.change.head.edited(*(Edit(file.path, None) for file in reproduction.files))
        return attempt(self._caller.bench, reproduction, tree, f"{finding.id}'s reproduction")

    def verified(self, finding: Finding) -> Finding:
        """With a verifier's opinion, if it needs one and one can be had."""
        roster, authors, same_family = self.summons.roster, self.summons.authors, self.summons.same_family
        finders = [source.family for source in finding.sources]
        names = seating.verifiers(roster, finders, self._used, authors, same_family)
        pictures = tuple(path for path in self.summons.pictures if path == finding.path)
        if pictures:
            names = [name for name in names if sees_images(roster[name])]
        if not (names and authors and needs_verifier(finding, self._changed)):
            return finding
        part = part_about(self.change, self.facts.files, finding.path, finding.quote or "")
        brief = self._dossier.verification(f"V{next(self._numbers)}", finding, part, pictures)
        barred = () if same_family else finders[:1]
        if not open_wave(self._caller, [brief], names, barred):
            return finding
        reply = self._caller.ask(brief, names, barred)
        self.seats.append(self._caller.seat_record([reply]))
        return self._judged(finding, reply, reply.family in self.summons.barred)

    def _judged(self, finding: Finding, reply: Reply[Verification], from_author: bool) -> Finding:
        if isinstance(reply.result, Failure) or reply.result.status != "COMPLETE":
            return finding
        (judgement,) = reply.result.rulings
        pictures = reply.request.images  # which have no lines to quote
        trace = [step if step.path in pictures else locate(self.change, step) for step in judgement.trace or ()]
        has_evidence = bool(trace) and all(trace)
        if judgement.resolution == "confirmed" and judgement.reproduction and not is_proven(finding):
            proof = self.proof(finding, judgement.reproduction)
            if proof.flips:
                finding, has_evidence = replace(finding, reproduction=judgement.reproduction, proof=proof), True
        judgement = replace(judgement, trace=tuple(filter(None, trace)), reproduction=None)
        return replace(finding, opinion=Opinion(reply.request.seat, reply.family, judgement, has_evidence, from_author))
