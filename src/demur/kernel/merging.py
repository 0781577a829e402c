"""Tell when two findings are about one defect."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from demur.kernel.paths import words_of
from demur.records.finding import Finding

_COMMON = frozenset(
    """a an the is are was be been being to of in on for with and or not no that this it its as at by from when if
    but than then so can could may might will would should does do has have which into instead without any""".split()  # noqa: SIM905
)


def similarity(one: str, other: str) -> float:
    first, second = _terms(one), _terms(other)
    return len(first & second) / (len(first) * len(second)) ** 0.5 if first and second else 0.0


def closeness(one: Finding, other: Finding) -> float:
    """At 1 or more they are one defect. The further apart they stand, the closer their wording must be."""
    if one.path != other.path:
        needed = 0.8
    else:
        distance = abs((one.line or 0) - (other.line or 0))
        needed = 0.35 if distance <= 3 else 0.5 if distance <= 30 else 0.8
    return similarity(_wording(one), _wording(other)) / needed


def merge(known: Sequence[Finding], new: Iterable[Finding]) -> list[list[Finding]]:
    """Groups that are one defect each: first those of the known findings, each led by it, then the rest."""
    groups = [[finding] for finding in known]
    for finding in sorted(new, key=_strength):
        # A seat that lists two findings in one report is saying that they are two defects.
        open_groups = [group for group in groups if not any(_one_report(finding, member) for member in group)]
        best = max(open_groups, key=lambda group: closeness(group[0], finding), default=None)
        if best and closeness(best[0], finding) >= 1:
            best.append(finding)
        else:
            groups.append([finding])
    return groups


def lead(group: Sequence[Finding]) -> Finding:
    """The group's first finding, with every source and the gravest claim."""
    sources = {(source.seat, source.title): source for finding in group for source in finding.sources}
    return replace(
        group[0],
        claimed_severity=min(finding.claimed_severity for finding in group if finding.cited or finding is group[0]),
        material=any(finding.material for finding in group),
        sources=tuple(sources.values()),
        seats=tuple(sorted({source.seat for source in sources.values()})),
        convergent=len({source.seat for source in sources.values() if source.independent}) > 1,
    )


def _strength(finding: Finding) -> tuple[object, ...]:
    return not finding.cited, finding.claimed_severity, finding.reproduction is None, finding.id, finding.title


def _one_report(one: Finding, other: Finding) -> bool:
    fresh = not (one.patch or other.patch)
    return fresh and one.seats == other.seats and (one.title, one.line) != (other.title, other.line)


def _wording(finding: Finding) -> str:
    return f"{finding.title} {finding.expected} {finding.actual}"


def _terms(text: str) -> set[str]:
    return {word[:5] for word in words_of(text) if word not in _COMMON}
