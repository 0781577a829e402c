"""Check findings: merge those about one defect, run their reproductions, and have another model verify them.

Findings from earlier rounds are checked again here too.
"""

import itertools
import math
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from demur.core.finding import Finding, Opinion, Proof
from demur.core.objection import Objection
from demur.core.outcome import Seat
from demur.core.report import Citation, Reproduction, Verification
from demur.core.rules import seating
from demur.core.rules.duplicates import lead, merge, successor
from demur.core.rules.resolution import OPEN_CODES, SERIOUS, is_proven, needs_verifier, resolve, was_cut_short
from demur.core.runs import Evidence
from demur.experiments.reproduction import attempt_again, fails_alike, prove, same_defect
from demur.panel.backends.models import sees_images
from demur.panel.citations import locate
from demur.panel.client import Question, Reply, ReviewerClient
from demur.panel.mending import Mender
from demur.panel.parts import part_about
from demur.panel.prompts import Prompter
from demur.repo.pin import Change
from demur.sandbox.runner import Runner
from demur.sandbox.threads import side_by_side


class Verifier:
    def __init__(
        self,
        change: Change,
        runner: Runner,
        evidence: Evidence,
        prompter: Prompter,
        client: ReviewerClient,
        mender: Mender,
        seated: Sequence[str],
    ) -> None:
        """`seated` are the families that have a seat already. A verifier comes from another if it can."""
        self.seats: list[Seat] = []
        """One for each verifier that was asked."""
        self._change, self._runner, self._evidence = change, runner, evidence
        self._prompter, self._client, self._mender, self._seated = prompter, client, mender, seated
        self._same_defect = partial(same_defect, change, runner)
        self._panel, self._patch = prompter.panel, prompter.facts.pin.patch
        self._changed = {file.path for file in prompter.facts.files}
        self._numbers = itertools.count(1)
        self._mended: list[Reproduction] = []
        """The reproductions of earlier rounds that pass now, and that no fix may break."""
        self._dropped: list[Finding] = []
        """The last round's notes and rejected findings, whose ids are kept for them."""

    def recheck(self, earlier: Sequence[Finding]) -> list[Finding]:
        """An earlier round's findings as they stand on this patch, without mere notes and rejected ones."""
        rechecked = side_by_side(self._rechecked, earlier)
        findings = list(filter(None, rechecked))
        self._dropped = [before for before, now in zip(earlier, rechecked, strict=True) if not now]
        self._mended = [finding.reproduction for finding in findings if finding.closed and finding.reproduction]
        return findings

    def add(self, known: Sequence[Finding], claims: Sequence[Finding]) -> list[Finding]:
        """The known findings and the new claims, merged so that one defect is one finding with one verifier."""
        standing, closed = [each for each in known if not each.closed], [each for each in known if each.closed]
        groups = merge(standing, claims, self._same_defect)
        new = {group[0].id: group for group in groups[len(standing) :]}
        ids = self._ids([group[0] for group in new.values()], standing, [*closed, *self._dropped])
        for place, group in new.items():
            group[0] = replace(group[0], id=ids[place])
        self._mender.leave_calls(sum(lead(group).material for group in groups))
        return side_by_side(self._checked, groups) + [finding for finding in closed if finding.id not in ids.values()]

    def objection_of(self, finding: Finding) -> Objection | None:
        return resolve(finding, self._changed)[1]

    def _ids(self, claims: Sequence[Finding], standing: Sequence[Finding], former: Sequence[Finding]) -> dict[str, str]:
        """An id for each claim, by its place in the reports: that of the finding which it brings back, or a new one."""
        ids: dict[str, str] = {}
        taken = {finding.id for finding in standing}
        for finding in former:
            unnamed = [claim for claim in claims if claim.id not in ids]
            if finding.id not in taken and (claim := successor(finding, unnamed, self._same_defect)):
                ids[claim.id] = finding.id
            taken.add(finding.id)
        for claim in sorted(claims, key=lambda claim: claim.id):
            free = (id for number in itertools.count(1) if (id := f"{claim.seats[0]}-F{number}") not in taken)
            taken.add(ids.setdefault(claim.id, next(free)))
        return ids

    def _checked(self, group: Sequence[Finding], may_mend: bool = True) -> Finding:
        """One finding for all the claims of a defect. Only a claim that brings something new reopens a known one."""
        first, finding = group[0], lead(group)
        if first.patch:  # it is known already
            group = [claim for claim in group[1:] if claim.reproduction != first.reproduction]
            may_prove = not is_proven(first) and any(claim.reproduction for claim in group)
            is_graver = finding.material and not first.material
            if self._code_of(first) == "finding_confirmed" or not (may_prove or is_graver):
                return finding
        unproven = []
        for claim in group:
            if claim.reproduction and not is_proven(finding):
                finding, proof = self._tried(finding, claim.reproduction)
                unproven.append((claim, proof))
        for claim, proof in unproven:
            if may_mend and not is_proven(finding):
                finding = self._after_mending(finding, replace(claim, id=finding.id), proof)
        if finding.id in self._mender.awaited:
            return self._resolved(finding)
        finding = replace(finding, patch=self._patch)
        return self._resolved(finding if finding.opinion else self._verified(finding))

    def _tried(self, finding: Finding, reproduction: Reproduction) -> tuple[Finding, Proof]:
        """A known finding takes only a reproduction that works, or a repeat would ask the verifier anew."""
        proof = self._proof(finding, reproduction)
        is_taken = proof.flips or not finding.patch
        return replace(finding, reproduction=reproduction, proof=proof) if is_taken else finding, proof

    def _after_mending(self, finding: Finding, claim: Finding, proof: Proof) -> Finding:
        restated = self._mender.ask(claim, proof)
        if restated is None:
            return finding
        if not restated:
            sources = (replace(each, retracted=True) if each.seat in claim.seats else each for each in finding.sources)
            return replace(finding, sources=tuple(sources))
        return self._tried(finding, mended)[0] if (mended := restated[0].reproduction) else finding

    def _resolved(self, finding: Finding) -> Finding:
        return resolve(finding, self._changed)[0]

    def _code_of(self, finding: Finding) -> str | None:
        raised = self.objection_of(finding)
        return raised.code if raised else None

    def _proof(self, finding: Finding, reproduction: Reproduction) -> Proof:
        label, is_minor = f"{finding.id}'s reproduction", finding.claimed_severity not in SERIOUS
        return prove(self._change, self._runner, self._evidence, reproduction, label, self._mended, is_minor)

    def _verified(self, finding: Finding) -> Finding:
        """With a verifier's opinion, if it needs one and one can be had."""
        panel, finders = self._panel, [source.family for source in finding.sources]
        names = seating.verifiers(panel.roster, finders, self._seated, panel.authors, panel.same_family)
        pictures = tuple(path for path in panel.pictures if path == finding.path)
        if pictures:
            names = [name for name in names if sees_images(panel.roster[name])]
        if not (names and panel.authors and needs_verifier(finding, self._changed)):
            return finding
        part = part_about(self._change, self._prompter.facts.files, finding.path, finding.quote or "")
        prompt = self._prompter.verification(f"V{next(self._numbers)}", finding, part, pictures)
        question = Question(prompt, names, () if panel.same_family else finders[:1])
        if not self._client.begin([question]):
            return finding
        reply = self._client.ask(question)
        self.seats.append(self._client.seat_record([reply]))
        return self._with_opinion(finding, reply)

    def _with_opinion(self, finding: Finding, reply: Reply[Verification]) -> Finding:
        """A ruling has evidence if every quote in its trace is found, or if it brings a reproduction that works."""
        if not reply.report or reply.report.status != "COMPLETE":
            return finding
        (judgement,) = reply.report.rulings
        pictures = reply.request.images  # which have no lines to quote
        trace = [step if step.path in pictures else locate(self._change, step) for step in judgement.trace or ()]
        has_evidence = bool(trace) and all(trace)
        if judgement.resolution == "confirmed" and judgement.reproduction and not is_proven(finding):
            proof = self._proof(finding, judgement.reproduction)
            if proof.flips:
                finding, has_evidence = replace(finding, reproduction=judgement.reproduction, proof=proof), True
        judgement = replace(judgement, trace=tuple(filter(None, trace)), reproduction=None)
        from_author = reply.family in self._panel.barred
        return replace(finding, opinion=Opinion(reply.request.seat, reply.family, judgement, has_evidence, from_author))

    def _rechecked(self, finding: Finding) -> Finding | None:
        patch = self._patch
        if not finding.patch:  # it awaited its mending, and comes again with its seat's report
            return None
        if opinion := finding.opinion:  # the author's family may have been named since
            finding = replace(finding, opinion=replace(opinion, from_author=opinion.family in self._panel.barred))
        if finding.closed:
            if finding.patch == patch or not self._fails_as_before(finding):
                return finding
            finding = replace(finding, closed=False)
        code = self._code_of(finding)
        finding = self._relocated(finding)
        if finding.patch == patch:
            return self._resolved(self._completed(finding, code))
        if finding.sustained or (code in OPEN_CODES and code != "finding_unverified"):
            return self._resolved(self._retried(replace(finding, carried=True, patch=patch)))
        if code == "finding_unverified" and (finding.cited or was_cut_short(finding, finding.proof)):
            return self._checked([replace(finding, patch="", proof=None, opinion=None)], may_mend=False)
        return None

    def _relocated(self, finding: Finding) -> Finding:
        """With the line on which its quote now stands."""
        if not (finding.path and finding.quote and finding.cited):
            return finding
        moved = locate(self._change, Citation(finding.path, finding.line or 0, finding.quote), math.inf)
        return replace(finding, line=moved.line if moved else finding.line, cited=bool(moved))

    def _completed(self, finding: Finding, code: str | None) -> Finding:
        """The patch is the same, so only what could not be done last time is tried again."""
        runs = (finding.proof.head, finding.proof.control) if finding.proof and not finding.proof.flips else ()
        if finding.reproduction and any(run and not run.is_settled for run in runs):
            finding = replace(finding, proof=self._proof(finding, finding.reproduction))
        is_ruled_on = finding.sustained and not finding.carried
        is_undecided = not finding.opinion or code == "finding_unverified"
        return self._verified(finding) if is_undecided and not is_ruled_on else finding

    def _retried(self, finding: Finding) -> Finding:
        """On a new patch, an open finding stands until its reproduction passes or a verifier closes it."""
        before, reproduction = finding.proof, finding.reproduction
        if before and before.flips and before.head and reproduction:
            run = attempt_again(self._change, self._runner, reproduction, finding.id)
            if run.exit_code == 0:
                return replace(finding, closed=True)
            if fails_alike(before.head, run):
                return finding
            proof = self._proof(finding, reproduction)
            finding = replace(finding, proof=proof)
            if proof.flips == before.flips == "fix":
                return finding
        return self._verified(replace(finding, opinion=None))

    def _fails_as_before(self, finding: Finding) -> bool:
        if not (finding.proof and finding.proof.head and finding.reproduction):
            return False
        run = attempt_again(self._change, self._runner, finding.reproduction, finding.id)
        return fails_alike(finding.proof.head, run)
