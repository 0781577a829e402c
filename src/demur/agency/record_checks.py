"""Checks of verdicts, directives and rulings. The records decide; a file can only agree with them or not."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from demur.agency.citations import Cited, citations
from demur.agency.engagement import Engagement, NotYetDue
from demur.agency.reading import labelled, passages
from demur.formats.exports.engagement import DECISIONS
from demur.formats.markdown import lines_of, sections
from demur.kernel.rounds import repairs
from demur.kernel.synthesis import MARKERS
from demur.records.events import DIRECTIVES, Directive, Ruled
from demur.records.finding import Signal
from demur.records.outcome import Outcome

_MARKER = re.compile(r"\b(SUSTAINED|OVERRULED|SIDED WITH [\w-]+|SPLIT|REAL|FALSE_POSITIVE|ACKNOWLEDGED)\b")
_EXPORT = "Run `demur case export --as engagement`."
_DECIDE = "Run `demur decide`."


@dataclass(frozen=True)
class _Entry:
    """The last iteration of acceptance-log.md."""

    round: int | None
    verdict: str | None
    text: str


def danger_scan(it: Engagement) -> Iterator[str]:
    for raised in it.reviewed().objections:
        if raised.code == "dangerous_operation" and raised.effect != "note":
            yield f"{raised.id} has no approval: {raised.message}"
        elif raised.code == "gate_error" and "danger" in raised.message:
            yield raised.message


def verdict_canonical(it: Engagement) -> Iterator[str]:
    if it.reviewing:
        it.reviewed()
    logged, verdict = _last_entry(it), it.outcome and it.outcome.verdict
    behind = logged is not None and (logged.round or it.round) < it.round
    if logged and logged.verdict not in ("ACCEPT", "REJECT"):
        yield f"the last verdict in acceptance-log.md is {logged.verdict or 'missing'}"
    elif logged and not behind and logged.verdict != (verdict or "REJECT"):
        yield f"acceptance-log.md says {logged.verdict}, and the records say {verdict or 'that there is no verdict'}"
    elif verdict == "ACCEPT" and "reject" in map(_directive_of, labelled(it.text("human-directive.md"), "decision")):
        yield "the verdict is ACCEPT, and human-directive.md rejects"
    elif not it.reviewed().verdict:
        raise NotYetDue("a person has still to decide", _DECIDE)
    elif behind:
        raise NotYetDue(f"acceptance-log.md has no entry for round {it.round}", _EXPORT)


def human_directive(it: Engagement) -> Iterator[str]:
    if it.reviewing:
        it.reviewed()
    text, ruled = it.text("human-directive.md"), it.ruled
    said = {_directive_of(value) for value in labelled(text, "decision")}
    recorded = [event.directive for event in ([ruled] if ruled else it.history) if isinstance(event, Ruled)]
    if text.strip() and (len(said) != 1 or None in said):
        yield f"human-directive.md needs one `Decision:` line, with one of {', '.join(DECISIONS.values())}"
    elif said and not said.intersection(recorded):
        has = DECISIONS[ruled.directive] if ruled else "no such decision"
        yield f"human-directive.md says {DECISIONS[said.pop() or 'proceed']}, and the records have {has}"
    else:
        _decided(it)


def director_verdict(it: Engagement) -> Iterator[str]:
    outcome, ruled = _decided(it)
    if ruled.directive == "reject":
        return
    logged = _last_entry(it)
    for signal in (signal for signal in outcome.signals if signal.kind in MARKERS):
        if not signal.ruling:
            yield f"{signal.id} has no ruling"
        elif logged and (logged.round or it.round) == it.round and not _is_logged(signal, logged.text):
            yield f"acceptance-log.md does not rule {signal.id} as {signal.ruling}"
    if "ACCEPT" in (outcome.verdict, logged and (logged.round or it.round) == it.round and logged.verdict):
        sustained = (one for one in outcome.objections if one.ruling == "SUSTAINED" and one.effect != "note")
        yield from (f"{raised.id} was sustained, and stands under an ACCEPT" for raised in sustained)


def acceptance_log_paths(it: Engagement) -> Iterator[str]:
    outcome, logged = it.reviewed(), _last_entry(it)
    if not outcome.verdict:
        raise NotYetDue("there is no verdict yet", _DECIDE)
    cited = evidence_paths(outcome, "file", "test") if outcome.verdict == "ACCEPT" else []
    if logged and logged.verdict == "ACCEPT":
        cited += [one for text in _evidence_cells(logged.text) for one in citations(text)]
    yield from it.phantoms(cited)


def evidence_paths(outcome: Outcome, *kinds: str) -> list[Cited]:
    held = (shown for criterion in outcome.criteria for shown in criterion.evidence if shown.holds)
    return [cited for shown in held if shown.kind in kinds for cited in citations(f"`{shown.text}`")]


def iteration_counter(it: Engagement) -> Iterator[str]:
    claimed = re.search(r"\d{1,9}", " ".join(passage.text for passage in passages(it.section("10"))))
    if "10" in it.handoff and not (claimed and int(claimed[0]) == it.round):
        yield f"the handoff gives iteration {claimed[0] if claimed else 'no number'}, and this is round {it.round}"
    counter, logged = it.text("iteration").strip(), _last_entry(it)
    if counter and not re.fullmatch("[0-9]{1,9}", counter):
        yield "the file `iteration` does not hold a number"
        return
    for name, number in {
        "the file `iteration`": int(counter or 0),
        "acceptance-log.md": logged and logged.round,
    }.items():
        if (number or 0) > it.round:
            yield f"{name} is at {number}, and this is round {it.round}"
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


def _directive_of(value: str) -> Directive | None:
    """A remark may follow in brackets or after a dash, but no second choice and no condition."""
    return DIRECTIVES.get(re.split(r"\s*[(:]|\s+[-\u2013\u2014]", value)[0].rstrip(". ").lower().replace(" ", "_"))


def _last_entry(it: Engagement) -> _Entry | None:
    text = it.text("acceptance-log.md")
    rounds = [(one.line, found) for one in sections(text) if (found := re.match(r"iteration\W*(\d{1,9})", one.name))]
    # The first entry may give its verdict above its heading.
    own = "".join(lines_of(text)[rounds[-1][0] - 1 :]) if len(rounds) > 1 else text
    verdicts = labelled(own, "verdict")
    if not rounds and not verdicts:
        return None
    return _Entry(int(rounds[-1][1][1]) if rounds else None, verdicts[-1].upper() if verdicts else None, own)


def _is_logged(signal: Signal, text: str) -> bool:
    """Whether an item that starts with its id ends in the recorded marker."""
    items = (one.text.partition("\n")[0] for one in passages(text) if one.leads)
    own = [line for line in items if re.match(rf"\W*{signal.id}\b", line, re.IGNORECASE)]
    markers = (_MARKER.findall(line) or _MARKER.findall(line.upper()) for line in own)
    return {"".join(found[-1:]).upper() for found in markers} == {signal.ruling}


def _evidence_cells(text: str) -> Iterator[str]:
    """The evidence column of the criteria trace, or where that is a list its items."""
    header, column = list[str](), 0
    for passage in passages(text):
        column = 0 if passage.leads else column + 1
        if passage.kind == "th":
            header[column:] = [passage.text.lower()]
        elif passage.kind == "td" and "evidence" in header[column]:
            yield passage.text
    for section in sections(text):
        if section.name.startswith("criteria"):
            yield from (passage.text for passage in passages(section.body) if passage.kind == "p")
