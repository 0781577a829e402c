"""What a finding amounts to, given demur's runs and the verifier's judgement."""

from collections.abc import Collection

from msgspec.structs import replace

from demur.core.finding import Finding, Opinion, Proof
from demur.core.objection import Objection, objection
from demur.core.record import Severity

SERIOUS: tuple[Severity, ...] = ("P0", "P1")
OPEN_CODES = ("finding_confirmed", "finding_disputed", "finding_unverified", "design_change", "behaviour_changed")

_Standing = tuple[str | None, str, Severity | None]
"""The objection's code (None when it is rejected), the reason, and the severity if it is confirmed."""


def is_proven(finding: Finding) -> bool:
    return bool(finding.proof and finding.proof.flips)


def was_cut_short(finding: Finding, proof: Proof | None) -> bool:
    """Whether its reproduction was stopped by something that its author cannot mend, such as a full disk."""
    own = [file.path for file in finding.reproduction.files] if finding.reproduction else []
    runs = (proof.head, proof.control) if proof else ()
    stopped = (run for run in runs if run and not run.is_settled and not run.timed_out)
    return any(not any(path in (run.problem or "") for path in own) for run in stopped)


def needs_verifier(finding: Finding, changed: Collection[str]) -> bool:
    has_standing = finding.cited or finding.carried or is_proven(finding)
    return (finding.material or finding.sustained) and has_standing and not _pre_existing(finding, changed)


def resolve(finding: Finding, changed: Collection[str]) -> tuple[Finding, Objection | None]:
    code, why, severity = _standing(finding, changed)
    if code == "finding_confirmed" and finding.design_change:
        code = "design_change"
    elif code == "suggestion" and _is_regression(finding):
        code, why = "behaviour_changed", "fails now, passes on the base"
    backed = "trace-backed" if severity or code is None else "unverified"
    resolved = replace(
        finding,
        confirmed_severity=severity,
        resolution="confirmed" if severity else "candidate" if code else "rejected",
        evidence="reproduced" if is_proven(finding) else backed,
    )
    if code is None or finding.closed or (code == "suggestion" and _has_lapsed(resolved)):
        return resolved, None
    actions = {
        "finding_confirmed": f"Fix it: {finding.minimal_fix or finding.expected}",
        "finding_disputed": f"Read both sides with `demur show {finding.id}`, then `demur decide`.",
        "finding_unverified": "List a reviewer of another family to verify it, fix it, or rule with `demur decide`.",
        "design_change": f"Its remedy leaves the contract's design. Read `demur show {finding.id}`, then decide.",
        "behaviour_changed": "Restore the old behaviour, or have a person accept the new with `demur decide`.",
        "pre_existing": "Fix it in a change of its own.",
        "suggestion": f"If you agree: {finding.minimal_fix or finding.expected}",
    }
    return resolved, objection(
        code,
        f"{resolved.basis}: {finding.title} ({why})",
        actions[code],
        path=finding.path,
        line=finding.line,
        subject=f"{finding.quote} {finding.title}",
        effect="pending" if code == "behaviour_changed" else None,
        id=finding.id,
    )


def _is_regression(finding: Finding) -> bool:
    return bool(finding.proof and (finding.proof.flips == "base" or finding.proof.passes_on_base))


def _has_lapsed(finding: Finding) -> bool:
    """Whether a suggestion is not even worth a note, because it was disproved or nobody stands by it."""
    is_withdrawn = not is_proven(finding) and all(source.withdrawn or source.retracted for source in finding.sources)
    return (is_withdrawn or finding.is_disproved) and not finding.sustained


def _pre_existing(finding: Finding, changed: Collection[str]) -> bool:
    return bool(finding.proof and finding.proof.also_on_base and finding.path not in changed)


def _standing(finding: Finding, changed: Collection[str]) -> _Standing:
    proof = finding.proof if is_proven(finding) else None
    claimed, tried = finding.claimed_severity, finding.proof.reason if finding.proof else ""
    if not (finding.cited or proof or finding.carried):
        if claimed in SERIOUS and was_cut_short(finding, finding.proof):  # the run might have proven it
            return "finding_unverified", tried, None
        return "suggestion", "its citation is not in the code", None
    if _pre_existing(finding, changed):
        return "pre_existing", "the base does the same", claimed
    if not finding.material and not (finding.sustained and finding.opinion):
        return "suggestion", tried or "not verified", claimed if proof else None

    if finding.opinion and (judged := _judged(finding.opinion, claimed, proof, tried)):
        return judged
    if proof and (proof.flips == "base" or proof.breaks):
        return "finding_disputed", f"{proof.reason}; it may be intended", None
    if proof or (finding.carried and finding.confirmed_severity):
        why = proof.reason if proof else "confirmed earlier, and not shown to be mended"
        return _confirmed(why, min(claimed, (finding.carried and finding.confirmed_severity) or claimed))
    is_pressed = claimed in SERIOUS and not all(source.retracted for source in finding.sources)
    return ("finding_unverified" if is_pressed else "suggestion"), tried or "neither proven nor refuted", None


def _judged(opinion: Opinion, claimed: Severity, proof: Proof | None, tried: str) -> _Standing | None:
    """None when the verifier's word does not count. `tried` is what came of a reproduction, proven or not."""
    said, severity = opinion.judgement.resolution, opinion.judgement.severity or claimed
    if said == "confirmed" and (severity in SERIOUS or claimed not in SERIOUS):
        why = tried if proof else "; ".join(filter(None, [f"confirmed by {opinion.seat}", tried]))
        return _confirmed(why, severity) if opinion.has_evidence or proof else None
    if said == "unresolved" or not opinion.has_evidence:
        return None
    if proof or opinion.from_author:
        why = f"{proof.reason}, but {opinion.seat} objects" if proof else "only the author's family dismisses it"
        return "finding_disputed", why, None
    return (None, "", None) if said == "rejected" else ("suggestion", f"lowered to {severity}", severity)


def _confirmed(why: str, severity: Severity) -> _Standing:
    return ("finding_confirmed" if severity in SERIOUS else "suggestion"), why, severity
