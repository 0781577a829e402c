"""Tell when two findings are about one defect."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec.structs import replace

from demur.core.finding import Finding, Source
from demur.core.rules.paths import words_of

_COMMON = frozenset(
    """a an the is are was be been being to of in on for with and or not no that this it its as at by from when if
    but than then so can could may might will would should does do has have which into instead without any""".split()  # noqa: SIM905
)

# The similarity that makes two findings one. A wrong merge can hide a real defect behind a rejected one, while a
# missed merge costs one more verifier, so these favour precision (see benchmarks/merging.py).
_AT_ONE_PLACE = 0.4
_NEARBY = 0.55
_ELSEWHERE = 1.1  # out of reach: one mistake made in two places needs two fixes, but still shows as a near miss
# Two defects on one line have much of a title in common. What is expected and what happens tell them apart.
_IN_BEHAVIOUR = 0.25


def similarity(one: str, other: str) -> float:
    """From 0 to 1: the cosine of the two texts' sets of word stems."""
    first, second = _terms(one), _terms(other)
    return len(first & second) / (len(first) * len(second)) ** 0.5 if first & second else 0.0


def closeness(one: Finding, other: Finding) -> float:
    """At 1 or more they are one defect. The further apart they stand, the closer their wording must be."""
    first, second = _behaviour(one), _behaviour(other)
    overall = similarity(f"{one.title} {first}", f"{other.title} {second}") / _needed(one, other)
    return min(overall, similarity(first, second) / _IN_BEHAVIOUR) if _terms(first) and _terms(second) else overall


def merge(known: Sequence[Finding], new: Iterable[Finding]) -> list[list[Finding]]:
    """Groups that are one defect each: first those of the known findings, each led by it, then the rest."""
    groups = [[finding] for finding in known]
    claims = sorted(new, key=_strength)
    for claim in claims:
        fitting = [group for group in groups if _fits(claim, group, claims)]
        if fitting:
            max(fitting, key=lambda group: closeness(group[0], claim)).append(claim)
        else:
            groups.append([claim])
    return groups


def lead(group: Sequence[Finding]) -> Finding:
    """The group's first finding, with every source and the gravest claim."""
    sources: dict[tuple[str, str], Source] = {}
    for source in (source for finding in group for source in finding.sources):
        sources.setdefault((source.seat, source.title), source)  # as first said, which may have been blind
    return replace(
        group[0],
        claimed_severity=min(finding.claimed_severity for finding in group if finding.cited or finding is group[0]),
        material=any(finding.material for finding in group),
        sources=tuple(sources.values()),
        seats=tuple(sorted({source.seat for source in sources.values()})),
        convergent=len({source.seat for source in sources.values() if source.independent}) > 1,
    )


def _needed(one: Finding, other: Finding) -> float:
    if one.path != other.path:
        return _ELSEWHERE
    if one.line is None or other.line is None:
        # An omission has no line, and its criterion says where it belongs.
        return _NEARBY if (one.line, one.criterion) == (other.line, other.criterion) else _ELSEWHERE
    distance = abs(one.line - other.line)
    return _AT_ONE_PLACE if distance <= 3 else _NEARBY if distance <= 30 else _ELSEWHERE


def _fits(claim: Finding, group: Sequence[Finding], claims: Sequence[Finding]) -> bool:
    """Two findings in one report are two defects, so only the closer of them may join a group."""
    fit = closeness(group[0], claim)
    return (
        fit >= 1
        and not any(_one_report(claim, member) for member in group)
        and not any(_one_report(claim, rival) and closeness(group[0], rival) > fit for rival in claims)
    )


def _strength(finding: Finding) -> tuple[object, ...]:
    # The last key settles every tie, so that the order in which the seats answered decides nothing.
    return not finding.cited, finding.claimed_severity, finding.reproduction is None, finding.id, repr(finding)


def _one_report(one: Finding, other: Finding) -> bool:
    fresh = not (one.patch or other.patch)
    return fresh and one.seats == other.seats and (one.title, one.line) != (other.title, other.line)


def _behaviour(finding: Finding) -> str:
    return f"{finding.expected} {finding.actual}"


@lru_cache(maxsize=1024)
def _terms(text: str) -> frozenset[str]:
    return frozenset(word[:5] for word in words_of(text) if word not in _COMMON)
