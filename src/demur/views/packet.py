"""The packet, which is the short form of an outcome: the verdict, a few objections, the next step and disclosures."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from click import style

from demur.core.grouping import grouped
from demur.core.objection import Objection
from demur.core.outcome import Outcome
from demur.views.text import cells, clipped, count, duration, one_line, wrapped

COLOURS = {"passed": "green", "failed": "red", "incomplete": "red", "pending": "yellow"}
_LONGEST_MESSAGE = 140
_MOST_LISTED, _MOST_BUGS = 3, 12
# How line 1 counts each code. One with no number is said once.
_CAUSES = {
    "reproduced": "{n} bug{s} reproduced",
    "regression": "{n} regression{s} reproduced",
    "finding_confirmed": "{n} bug{s} confirmed",
    "finding_disputed": "{n} finding{s} disputed",
    "finding_unverified": "{n} finding{s} unverified",
    "tests_failed": "{n} new failure{s}",
    "test_tampering": "{n} test{s} weakened to hide a failure",
    "test_changed": "{n} test change{s} to confirm",
    "behaviour_changed": "{n} function{s} changed in behaviour",
    "behaviour_not_compared": "{n} change{s} not compared",
    "test_flaky": "{n} flaky test{s}",
    "hardcoded_answer": "{n} hard-coded answer{s}",
    "dangerous_operation": "{n} dangerous operation{s}",
    "secret_added": "{n} secret{s} added",
    "seat_failed": "{n} seat{s} failed",
    "seat_waiting": "{n} answer{s} awaited",
    "unreviewable_file": "{n} unreviewable file{s}",
    "not_covered": "changed lines that no test ran",
    "empty_change": "nothing changed",
    "drift": "the work moved",
    "sign_off": "waiting for sign-off",
}
_DISCLOSED = ("not_evaluated", "no_tests", "not_covered", "already_failing", "other_packages")


@dataclass(frozen=True)
class Packet:
    word: str
    cause: str
    facts: str
    objections: list[tuple[str, str, str]]
    """Id, place and message."""
    next: str
    disclosures: str


def packet_of(outcome: Outcome) -> Packet:
    # The halt follows from another objection, so it is news only when it stands alone.
    blocking = [raised for raised in outcome.standing if raised.code != "review_halted"] or outcome.standing
    reproduced = {finding.id for finding in outcome.findings if finding.evidence == "reproduced"}
    bugs = [raised for raised in blocking if raised.id in reproduced]
    blocking = [*bugs, *_varied([raised for raised in blocking if raised.id not in reproduced])]
    notes = [each for each in outcome.objections if each.effect == "note" and not (each.ruling or _is_disclosed(each))]
    notes.sort(key=lambda note: note.code == "not_covered")
    listed = blocking[: max(_MOST_LISTED, len(bugs[:_MOST_BUGS]))] if blocking else notes[:2]
    cause = _cause(outcome, blocking, reproduced) if blocking else _joined(_basis(outcome), _criteria(outcome))
    return Packet(
        word=outcome.verdict or outcome.status.upper(),
        cause=cause,
        facts=" · ".join(_facts(outcome)),
        objections=[(one_line(raised.id), place_of(outcome, raised), _message(raised)) for raised in listed],
        next=one_line(_next(outcome, blocking, len(blocking or notes) - len(listed))),
        disclosures=one_line(" · ".join(_disclosures(outcome, blocking)), 600),
    )


def packet_text(outcome: Outcome, width: int | None = None) -> str:
    """For a terminal. A message that does not fit beside its place goes below it. The next step is never cut."""
    packet = packet_of(outcome)
    lines = [_first_line(packet, COLOURS[outcome.status], width)]
    column = max((len(id) for id, _, _ in packet.objections), default=0)
    for id, place, message in packet.objections:
        lead = f"  {style(id.ljust(column), bold=True)}  "
        if place:
            lead += style(place, fg="cyan") + "  "
        if not width or cells(lead + message) <= width:
            lines.append(lead + message)
        else:
            lines += [lead, f"    {clipped(message, _LONGEST_MESSAGE)}"]
    if packet.next:
        lines.append(f"  {packet.next}")
    if packet.disclosures:
        lines.append(style(f"  {packet.disclosures}", dim=True))
    return wrapped("\n".join(lines), width)


def _first_line(packet: Packet, colour: str, width: int | None) -> str:
    """The facts stand at the right end of the verdict's last row, or below it if they do not fit."""
    verdict = wrapped(f"{style(packet.word, fg=colour, bold=True)}  {packet.cause}", width)
    gap = "   "
    if width:
        used = cells(verdict.rpartition("\n")[2] + packet.facts)
        gap = "\n  " if used + len(gap) > width else gap.ljust(min(width, 100) - used)
    return verdict + gap + style(packet.facts, dim=True)


def place_of(outcome: Outcome, raised: Objection) -> str:
    """Its file and line, after its severity if it is a reviewer's finding."""
    severity = [each.confirmed_severity or each.claimed_severity for each in outcome.findings if each.id == raised.id]
    place = [one_line(raised.path) + (f":{raised.line}" if raised.line else "")] if raised.path else []
    return "  ".join([*severity, *place])


def _message(raised: Objection) -> str:
    """Without the id that stands before it anyway, as a criterion's does."""
    return one_line(raised.message.removeprefix(f"{raised.id} is "))


def _varied(objections: list[Objection]) -> list[Objection]:
    """The first of each code before the second of any."""
    ranks: dict[str, Iterator[int]] = defaultdict(itertools.count)
    return sorted(objections, key=lambda raised: next(ranks[raised.code]))


def _cause(outcome: Outcome, blocking: list[Objection], reproduced: set[str]) -> str:
    as_reproduced = {"finding_confirmed": "reproduced", "behaviour_changed": "regression"}
    codes = Counter(
        as_reproduced.get(raised.code, raised.code) if raised.id in reproduced else raised.code
        for raised in blocking
        if not raised.code.startswith("criterion_")
    )
    causes = [_CAUSES.get(code, code.replace("_", " ")).format(n=n, s="s" * (n > 1)) for code, n in codes.items()]
    at = 0 if blocking[0].code.startswith("criterion_") else 3  # the gravest cause comes first
    said = _joined(*causes[:at], _criteria(outcome), *causes[at:3])
    return _joined("validation incomplete", said, between=": ") if outcome.status == "incomplete" else said


def _joined(*parts: str, between: str = ", ") -> str:
    return between.join(filter(None, parts))


def _basis(outcome: Outcome) -> str:
    """What an outcome with no blocking objection rests on."""
    passed = sum(check.passed for check in outcome.checks)
    commands = sum(check.by_exit_code and check.exit_code == 0 for check in outcome.checks)
    seats = [seat for seat in outcome.seats if seat.role == "discover"]
    basis = [f"{count(passed, 'test')} passed"] if passed else []
    basis += [f"{count(commands, 'command')} exited with 0"] if commands else []
    has_tests = not outcome.pin.artifact and all(raised.code != "no_tests" for raised in outcome.objections)
    if not basis and has_tests and not outcome.verdict and not outcome.refactoring:
        # The line starts with PASSED, which must not be taken to speak of the tests.
        return f"the scans alone, on {count(len(outcome.files), 'file')}"
    basis = basis or ["no tests run"]
    basis += filter(None, [outcome.lines_ran, _calls(outcome)])
    if seats:
        basis.append(f"{count(len(seats), 'reviewer')} heard ({', '.join(dict.fromkeys(s.family for s in seats))})")
    elif outcome.mode == "check":
        basis.append("scans clear")
    return one_line(", ".join(basis))


def _calls(outcome: Outcome) -> str:
    differs = any(raised.code == "behaviour_changed" for raised in outcome.objections)
    if not (compared := outcome.refactoring or outcome.compared):
        return ""
    if not compared.calls:
        return "no function compared" if outcome.refactoring else ""
    if differs or not outcome.refactoring:
        return f"{count(compared.calls, 'call')} compared"
    return f"no difference in {count(compared.calls, 'call')} to {count(compared.functions, 'function')}"


def _criteria(outcome: Outcome) -> str:
    met = sum(criterion.status == "pass" for criterion in outcome.criteria)
    return f"{met} of {count(len(outcome.criteria), 'criterion', 'criteria')} met" if outcome.criteria else ""


def _facts(outcome: Outcome) -> Iterator[str]:
    yield f"tier {outcome.tier}"
    if outcome.round > 1 and outcome.mode == "review":
        yield f"round {outcome.round}"
    yield duration(outcome.seconds)
    if outcome.cost:
        yield f"${outcome.cost:.2f}"


def _disclosures(outcome: Outcome, blocking: list[Objection]) -> Iterator[str]:
    if any(raised.code == "review_halted" and raised not in blocking for raised in outcome.objections):
        yield "halted before any reviewer"
    for raised in outcome.objections:
        if _is_disclosed(raised):
            yield f"not evaluated: {raised.message}" if raised.code == "not_evaluated" else raised.message
    rulings = [raised.ruled_as for raised in outcome.objections]
    if confirmed := rulings.count("confirmed"):
        yield f"{count(confirmed, 'test change')} confirmed"
    if lowered := rulings.count("overruled") + rulings.count("waived"):
        yield f"{count(lowered, 'objection')} overruled or waived"
    if blocking and outcome.lines_ran:
        yield outcome.lines_ran
    for reason, paths in grouped((file.unmeasured, file.path) for file in outcome.lines if file.unmeasured).items():
        yield f"lines not measured in {paths[0] if len(paths) == 1 else count(len(paths), 'file')}: {reason}"
    # How a check is judged is the same for every change to the project, and `doctor` says it.
    yield from (each for each in outcome.disclosures if each not in outcome.exit_code_disclosures)


def _is_disclosed(raised: Objection) -> bool:
    """Lines that no test ran are listed with their place instead."""
    return raised.code in _DISCLOSED and not (raised.code == "not_covered" and raised.line)


def _next(outcome: Outcome, blocking: list[Objection], unlisted: int) -> str:
    more = f" {unlisted} more: `demur show --all`" if unlisted else ""
    if not blocking:
        return more.strip()
    if outcome.escalation:
        return outcome.escalation.message.partition("\n")[0] + more
    first = blocking[0]
    has_detail = first.detail or any(finding.id == first.id for finding in outcome.findings)
    if has_detail and not more:
        more = f" See `demur show {first.id}`"
    return f"Next: {one_line(first.action, 200)}{more}"
