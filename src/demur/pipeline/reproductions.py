"""`check` runs the reproductions of a case's open findings again. That needs no model."""

from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from demur.core.finding import Finding
from demur.core.objection import Objection, objection
from demur.core.outcome import Facts
from demur.core.rules.resolution import is_proven, resolve
from demur.core.runs import Evidence
from demur.pipeline.earlier import earlier_findings
from demur.pipeline.submission import Submission
from demur.repo.pin import Change

if TYPE_CHECKING:  # `--no-run` starts faster without it
    from demur.sandbox.runner import Runner


def rerun_reproductions(facts: Facts, submission: Submission, runner: "Runner | None", evidence: Evidence) -> Facts:
    """A mended finding is run too, in case its bug is back. Only a review closes one for the case."""
    changed = {file.path for file in facts.files}

    def is_held(finding: Finding) -> bool:
        raised = resolve(replace(finding, closed=False), changed)[1]
        settled = raised and submission.case.outcome(replace(facts, objections=(raised,))).standing
        return is_proven(finding) and any(each.id == finding.id for each in settled or ())

    findings = list(filter(is_held, earlier_findings(submission.case, submission.beneath)))
    if not runner:
        unmended = tuple(finding for finding in findings if not finding.closed)
        ids = ", ".join(finding.id for finding in unmended)
        return replace(facts, findings=unmended).adding((), [f"still open, and not run again: {ids}"] if ids else [])
    from demur.sandbox.threads import side_by_side

    results = side_by_side(partial(_rerun, submission.change, runner, evidence), findings)
    facts = replace(facts, findings=tuple(finding for finding, _ in results))
    return facts.adding(raised for _, raised in results if raised)


def _rerun(change: Change, runner: "Runner", evidence: Evidence, finding: Finding) -> tuple[Finding, Objection | None]:
    from demur.experiments.reproduction import attempt_again, fails_alike, prove

    reproduction, before, label = finding.reproduction, finding.proof, f"{finding.id}'s reproduction"
    assert reproduction and before and before.head
    run = attempt_again(change, runner, reproduction, finding.id)
    is_alike = fails_alike(before.head, run)
    if run.exit_code == 0 or (finding.closed and not is_alike):
        return replace(finding, closed=True), None
    if is_alike or prove(change, runner, evidence, reproduction, label).flips == "fix":
        return resolve(replace(finding, closed=False, carried=True), {file.path for file in change.files})
    message = f"{finding.title} (its reproduction {'could not run' if run.problem else 'now fails in another way'})"
    action = "Run `demur review`, where a verifier says whether it is mended."
    return finding, objection(
        "finding_unverified", message, action, path=finding.path, id=finding.id, detail=run.output
    )
