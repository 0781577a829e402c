"""Checks of verdicts, directives and rulings. The records decide; a file can only agree with them or not."""

import re
from collections.abc import Iterator

from demur.contracts.agency.citations import Cited, citations
from demur.contracts.agency.engagement import Engagement, NotYetDue
from demur.contracts.agency.reading import labelled, passages
from demur.contracts.exports.pages import DECISIONS
from demur.core.events import DIRECTIVES, Directive, Ruled
from demur.core.outcome import Outcome
from demur.core.rules.rounds import repairs
from demur.core.rules.synthesis import MARKERS

_EXPORT = "Run `demur case export --as engagement`."
_DECIDE = "Run `demur decide`."


def danger_scan(it: Engagement) -> Iterator[str]:
    for raised in it.reviewed().objections:
        if raised.code == "dangerous_operation" and raised.effect != "note":
            yield f"{raised.id} has no approval: {raised.message}"
        elif raised.code == "gate_error":
            yield raised.message


def verdict_canonical(it: Engagement) -> Iterator[str]:
    it.wait_for_the_review()
    logged, verdict = it.logged, it.outcome and it.outcome.verdict
    behind = logged is not None and 0 < logged.round < it.round
    if logged and logged.verdict not in ("ACCEPT", "REJECT"):
        yield f"the last verdict in acceptance-log.md is {logged.verdict or 'missing'}"
    elif logged and not behind and logged.verdict != (verdict or "REJECT"):
        yield f"acceptance-log.md says {logged.verdict}, and the records say {verdict or 'that there is no verdict'}"
    elif verdict == "ACCEPT" and "reject" in _directives_said(it):
        yield "the verdict is ACCEPT, and human-directive.md rejects"
    elif not it.reviewed().verdict:
        raise NotYetDue("a person has still to decide", _DECIDE)
    elif behind:
        raise NotYetDue(f"acceptance-log.md has no entry for round {it.round}", _EXPORT)


def human_directive(it: Engagement) -> Iterator[str]:
    it.wait_for_the_review()
    if it.text("human-directive.md").strip():
        said = _directives_said(it)
        directive = said.pop() if len(said) == 1 else None
        if not directive:
            yield f"human-directive.md needs one `Decision:` line, with one of {', '.join(DECISIONS.values())}"
            return
        # With no ruling on this work, the file may be left from an earlier round.
        rulings = [it.ruled] if it.ruled else [event for event in it.history if isinstance(event, Ruled)]
        if all(ruled.directive != directive for ruled in rulings):
            recorded = DECISIONS[it.ruled.directive] if it.ruled else "no such decision"
            yield f"human-directive.md says {DECISIONS[directive]}, and the records have {recorded}"
            return
    _decided(it)


def director_verdict(it: Engagement) -> Iterator[str]:
    outcome, ruled = _decided(it)
    if ruled.directive == "reject":
        return
    logged = it.logged if it.logged and it.logged.is_of(it.round) else None
    for signal in (signal for signal in outcome.signals if signal.kind in MARKERS):
        if not signal.ruling:
            yield f"{signal.id} has no ruling"
        elif logged and logged.markers_of(signal.id) != {signal.ruling}:
            yield f"acceptance-log.md does not rule {signal.id} as {signal.ruling}"
    if outcome.verdict == "ACCEPT" or (logged and logged.verdict == "ACCEPT"):
        sustained = (raised for raised in outcome.standing if raised.ruling == "SUSTAINED")
        yield from (f"{raised.id} was sustained, and stands under an ACCEPT" for raised in sustained)


def acceptance_log_paths(it: Engagement) -> Iterator[str]:
    outcome = it.reviewed()
    if not outcome.verdict:
        raise NotYetDue("there is no verdict yet", _DECIDE)
    cited = evidence_paths(outcome, "file", "test") if outcome.verdict == "ACCEPT" else []
    if it.logged and it.logged.verdict == "ACCEPT":
        cited += it.logged.evidence()
    yield from it.broken_citations(cited)


def evidence_paths(outcome: Outcome, *kinds: str) -> list[Cited]:
    held = (shown for criterion in outcome.criteria for shown in criterion.evidence if shown.holds)
    return [cited for shown in held if shown.kind in kinds for cited in citations(f"`{shown.text}`")]


def iteration_counter(it: Engagement) -> Iterator[str]:
    claimed = re.search(r"\d{1,9}", " ".join(passage.text for passage in passages(it.section("10"))))
    if "10" in it.handoff and not (claimed and int(claimed[0]) == it.round):
        yield f"the handoff gives iteration {claimed[0] if claimed else 'no number'}, and this is round {it.round}"
    counter = it.text("iteration").strip()
    if counter and not re.fullmatch("[0-9]{1,9}", counter):
        yield "the file `iteration` does not hold a number"
        return
    if counter and int(counter) > it.round:
        yield f"the file `iteration` is at {int(counter)}, and this is round {it.round}"
    if it.logged and it.logged.round > it.round:
        yield f"acceptance-log.md is at {it.logged.round}, and this is round {it.round}"
    yield from _over_budget(it)
    if counter and int(counter) < it.round:
        raise NotYetDue(f"the file `iteration` is still at {counter}", _EXPORT)


def _over_budget(it: Engagement) -> Iterator[str]:
    if it.reviewing:  # a person may always review again, and says so afterwards
        return
    patch = it.outcome.pin.patch if it.outcome else ""
    earlier, budget = repairs(it.tier, patch, it.history)
    spoken = {event.patch for event in it.history if isinstance(event, Ruled)}
    if sum(past.status == "failed" for past in earlier) > budget and not spoken & {patch, earlier[-1].patch}:
        yield f"round {it.round} is past the budget of tier {it.tier}, and no person has chosen to go on"


def _decided(it: Engagement) -> tuple[Outcome, Ruled]:
    outcome = it.reviewed()
    if not it.ruled or not outcome.verdict:
        raise NotYetDue("a person has still to decide", _DECIDE)
    return outcome, it.ruled


def _directives_said(it: Engagement) -> set[Directive | None]:
    """None for a line that gives none. A remark may follow in brackets or after a dash, but no condition."""
    lines = labelled(it.text("human-directive.md"), "decision")
    choices = (re.split(r"\s*[(:]|\s+[-\u2013\u2014]", line)[0] for line in lines)
    return {DIRECTIVES.get(choice.rstrip(". ").lower().replace(" ", "_")) for choice in choices}
