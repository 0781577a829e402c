"""What a change still answers to: its case's earlier findings, and what is open on the branches beneath it."""

from collections.abc import Iterator, Sequence
from itertools import chain, count

from msgspec.structs import replace

from demur.core.finding import Finding
from demur.core.objection import Objection, objection
from demur.core.outcome import Facts
from demur.core.rules.deciding import borrowed_rulings
from demur.core.rules.verdict import has_new_contract, settle
from demur.repo.store.case import Case


def earlier_findings(case: Case, beneath: Sequence[Case]) -> tuple[Finding, ...]:
    """Those of the case's last review, and the serious ones of the cases beneath it."""
    findings = {finding.id: finding for finding in _findings_of(case)}
    for other in (finding for lower in beneath for finding in _findings_of(lower)):
        if _is_new(other, list(findings.values())):
            ids = chain([other.id], (f"{other.id.partition('-')[0]}-F{number}" for number in count(1)))
            id = next(id for id in ids if id not in findings)
            findings[id] = replace(other, id=id)
    return tuple(findings.values())


def unmet_beneath(facts: Facts, beneath: Sequence[Case]) -> Iterator[Objection]:
    """A merge of the change would merge the work beneath it too, whatever contract the change has of its own."""
    for lower in beneath:
        if not has_new_contract(facts, lower.history):
            continue
        outcomes = map(lower.outcome, filter(None, (lower.latest("review"), lower.latest("check"))))
        for unmet in (each for outcome in outcomes for each in outcome.objections if each.code == "criterion_failed"):
            message = f"it contains the work of {lower.name}, whose {unmet.message}"
            action = f"Meet it on {lower.name} and review that, or allow this if the change meets it."
            yield objection("unmet_beneath", message, action, subject=unmet.key, detail=unmet.detail)


def overtaken_by(facts: Facts, case: Case, beneath: Sequence[Case]) -> Case | None:
    """The case beneath an accepted review that has since raised something, which that review did not have before it."""
    raised = {each.key for each in facts.objections}
    for lower in beneath:
        history = [*case.history, *borrowed_rulings(case.history, [lower.history])]
        if (
            any(_is_new(finding, facts.findings) and not finding.closed for finding in _findings_of(lower))
            or any(each.key not in raised for each in unmet_beneath(facts, [lower]))
            or settle(facts, history).status != "passed"
        ):
            return lower
    return None


def _is_new(other: Finding, known: Sequence[Finding]) -> bool:
    is_known = any((each.path, each.title) == (other.path, other.title) for each in known)
    return (other.material or other.sustained) and not is_known


def _findings_of(case: Case) -> list[Finding]:
    if not (earlier := case.latest("review")):
        return []
    sustained = {raised.id for raised in case.outcome(earlier).objections if raised.ruling == "SUSTAINED"}
    return [replace(found, sustained=True) if found.id in sustained else found for found in earlier.findings]
