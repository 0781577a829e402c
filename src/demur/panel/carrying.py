"""What an earlier review found, as it stands on this patch."""

import math

from msgspec.structs import replace

from demur.core.finding import Finding
from demur.core.report import Citation
from demur.core.rules.resolution import OPEN_CODES
from demur.experiments.reproduction import fails_alike
from demur.panel.citations import locate
from demur.panel.examination import Examiner
from demur.sandbox.threads import side_by_side


def carry(examiner: Examiner) -> list[Finding]:
    results = side_by_side(lambda finding: _carried(examiner, finding), examiner.facts.findings)
    carried = [finding for finding in results if finding]
    examiner.mended = [finding.reproduction for finding in carried if finding.closed and finding.reproduction]
    return carried


def _carried(examiner: Examiner, finding: Finding) -> Finding | None:
    """None for one that was only ever a note, or was rejected."""
    patch = examiner.facts.pin.patch
    if opinion := finding.opinion:  # the author's family may have been named since
        finding = replace(finding, opinion=replace(opinion, from_author=opinion.family in examiner.summons.barred))
    if finding.closed:
        if finding.patch == patch or not _fails_as_before(examiner, finding):
            return finding
        finding = replace(finding, closed=False)
    code = examiner.code_of(finding)
    finding = _relocated(examiner, finding)
    if finding.patch == patch:
        return examiner.resolved(_completed(examiner, finding, code))
    if finding.sustained or (code in OPEN_CODES and code != "finding_unverified"):
        return examiner.resolved(_rechecked(examiner, replace(finding, carried=True, patch=patch)))
    if code == "finding_unverified" and finding.cited:
        return examiner.examined([replace(finding, patch="", proof=None, opinion=None)])
    return None


def _relocated(examiner: Examiner, finding: Finding) -> Finding:
    if not (finding.path and finding.quote and finding.cited):
        return finding
    moved = locate(examiner.change, Citation(finding.path, finding.line or 0, finding.quote), math.inf)
    return replace(finding, line=moved.line if moved else finding.line, cited=bool(moved))


def _completed(examiner: Examiner, finding: Finding, code: str | None) -> Finding:
    """The patch is the same, so only what could not be done last time is tried again."""
    runs = (finding.proof.head, finding.proof.control) if finding.proof and not finding.proof.flips else ()
    if finding.reproduction and any(run and not run.is_settled for run in runs):
        finding = replace(finding, proof=examiner.proof(finding, finding.reproduction))
    is_ruled_on = finding.sustained and not finding.carried
    is_undecided = not finding.opinion or code == "finding_unverified"
    return examiner.verified(finding) if is_undecided and not is_ruled_on else finding


def _rechecked(examiner: Examiner, finding: Finding) -> Finding:
    """It stands until its reproduction passes or a verifier closes it."""
    before, reproduction = finding.proof, finding.reproduction
    if before and before.flips and before.head and reproduction:
        run = examiner.run_again(finding, reproduction)
        if run.exit_code == 0:
            return replace(finding, closed=True)
        if fails_alike(before.head, run):
            return finding
        proof = examiner.proof(finding, reproduction)
        finding = replace(finding, proof=proof)
        if proof.flips == before.flips == "fix":
            return finding
    return examiner.verified(replace(finding, opinion=None))


def _fails_as_before(examiner: Examiner, finding: Finding) -> bool:
    if not (finding.proof and finding.proof.head and finding.reproduction):
        return False
    return fails_alike(finding.proof.head, examiner.run_again(finding, finding.reproduction))
