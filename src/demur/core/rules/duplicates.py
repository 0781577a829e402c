"""Tell when two findings are about one defect: by running their reproductions where that tells, else by wording."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache, partial

from msgspec.structs import replace

from demur.core.finding import Finding, Source
from demur.core.report import Reproduction
from demur.core.rules.paths import words_of

SameDefect = Callable[[Reproduction, Reproduction], bool | None]
"""Runs two reproductions with each other's fixes, and says whether they show one defect. None if that does not tell."""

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
    if _have_one_script(one, other):
        return 1
    first, second = _behaviour(one), _behaviour(other)
    overall = similarity(f"{one.title} {first}", f"{other.title} {second}") / _needed(one, other)
    return min(overall, similarity(first, second) / _IN_BEHAVIOUR) if _terms(first) and _terms(second) else overall


def merge(
    known: Sequence[Finding], new: Iterable[Finding], same_defect: SameDefect = lambda *_: None
) -> list[list[Finding]]:
    """Groups that are one defect each: first those of the known findings, each led by it, then the rest."""
    groups = [[finding] for finding in known]
    claims, shown_same = sorted(new, key=_strength), partial(_shown_same, cache(same_defect))
    for claim in claims:
        shown = [({shown_same(member, claim) for member in group}, group) for group in groups]
        by_runs = [group for answers, group in shown if True in answers and False not in answers]
        by_wording = [group for answers, group in shown if False not in answers and _fits(claim, group, claims)]
        if fitting := by_runs or by_wording:
            max(fitting, key=lambda group: closeness(group[0], claim)).append(claim)
        else:
            groups.append([claim])
    return groups


def successor(former: Finding, claims: Sequence[Finding], same_defect: SameDefect) -> Finding | None:
    """The claim that brings back a finding of an earlier round. Only runs can show that a mended one is back."""
    if former.closed:
        return next((claim for claim in claims if _shown_same(same_defect, former, claim)), None)
    return next(iter(merge([former], claims, same_defect)[0][1:]), None)


def lead(group: Sequence[Finding]) -> Finding:
    """The group's first finding, with every source and the gravest claim."""
    sources: dict[tuple[str, str], Source] = {}
    for source in (source for finding in group for source in finding.sources):
        sources.setdefault((source.seat, source.title), source)  # as first said, which may have been blind
    return replace(
        group[0],
        claimed_severity=min(finding.claimed_severity for finding in group if finding.cited or finding is group[0]),
        criterion=next((finding.criterion for finding in group if finding.criterion), None),
        material=any(finding.material for finding in group),
        sources=tuple(sources.values()),
        seats=tuple(sorted({source.seat for source in sources.values()})),
        convergent=len({source.seat for source in sources.values() if source.independent}) > 1,
    )


def _have_one_script(one: Finding, other: Finding) -> bool:
    first, second = one.reproduction, other.reproduction
    if not (first and second):
        return False
    return first.script_hash == second.script_hash if first.files else bool(first.fix) and first == second


def _shown_same(same_defect: SameDefect, one: Finding, other: Finding) -> bool | None:
    """Runs are slow, so they are made only for findings that are worded alike or would mend the same place."""
    first, second = one.reproduction, other.reproduction
    if not (first and second) or (_one_report(one, other) and first != second):
        return None
    fixes = ((a, b) for a in first.fix or () for b in second.fix or () if a.path == b.path)
    is_same_place = any(a.old in b.old or b.old in a.old or _needed(one, other) == _AT_ONE_PLACE for a, b in fixes)
    return same_defect(first, second) if is_same_place or closeness(one, other) >= 1 else None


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
