"""Turn what a seat claims into candidate findings, with every citation checked."""

from collections.abc import Sequence

from msgspec.structs import replace

from demur.core.calls import Failure
from demur.core.contract import Contract
from demur.core.finding import Finding, Source
from demur.core.record import fields_of
from demur.core.report import Citation, Claim, Discovery, Statement
from demur.core.rules.resolution import SERIOUS
from demur.panel.calls import Reply
from demur.panel.citations import checked, locate
from demur.panel.convening import Chair
from demur.sandbox.bench import Bench


def candidates(
    bench: Bench, contract: Contract | None, chair: Chair, replies: Sequence[Reply[Discovery]]
) -> list[Finding]:
    """Their ids are for now only their places in the reports."""
    found = []
    for part, reply in enumerate(replies):
        claims = () if isinstance(reply.result, Failure) else reply.result.findings
        pass_number = reply.request.pass_number
        saw_peers = chair.plan.informed and pass_number == 2
        for number, claim in enumerate(claims):
            source = Source(chair.id, reply.family, claim.title, claim.severity, not saw_peers, pass_number=pass_number)
            id = f"{chair.id}-{part:03}{number:02}"
            found.append(_candidate(bench, contract, claim, id, source, reply.request.images))
    return found


def _candidate(
    bench: Bench, contract: Contract | None, claim: Claim, id: str, source: Source, pictures: Sequence[str]
) -> Finding:
    quoted = locate(bench.change, Citation(claim.path, claim.line or 0, claim.quote or "")) if claim.path else None
    is_omission = bool(contract and claim.criterion in [criterion.id for criterion in contract.criteria])
    claim = replace(
        claim,
        line=quoted.line if quoted else None,
        trace=checked(bench.change, claim.trace),
        design_change=bool(claim.design_change and contract and contract.design),
    )
    return Finding(
        **fields_of(claim, Statement),
        id=id,
        claimed_severity=claim.severity,
        seats=(source.seat,),
        sources=(source,),
        cited=bool(quoted) or is_omission or claim.path in pictures,  # a picture has no lines to quote
        material=claim.severity in (*SERIOUS, *bench.policy.review.material),
    )
