"""The files that the acceptance phase adds to an engagement's folder."""

import re
from datetime import UTC, datetime

from demur.contracts.exports import Export, Target, pages
from demur.contracts.exports.pages import block, block_key, is_untouched, keys_in
from demur.contracts.exports.verify import finding_entry, open_findings
from demur.core.events import History, Ruled, last_ruling
from demur.core.finding import Finding
from demur.core.outcome import Outcome, Seat
from demur.core.rules.resolution import SERIOUS
from demur.repo.files import decode

_VERDICT = re.compile(r"^[#*_ ]*verdict[*_ ]*:[*_ ]*(.*?)[*_\s]*$", re.IGNORECASE | re.MULTILINE)


def export_engagement(target: Target, outcome: Outcome, history: History) -> Export:
    ruled = last_ruling(history, outcome.pin.patch)
    _replace(target, "consilium-summary.md", "\n".join(pages.summary(outcome)) if outcome.seats else None)
    _replace(target, "human-directive.md", "\n".join(pages.directive(ruled)) if ruled else None)
    for seat in outcome.seats:
        _write_seat(target, outcome, seat)
    for note in pages.scope_notes(history):
        if block_key(note) not in keys_in(decode(target.read("scope-sync.md"))):
            target.append("scope-sync.md", block(note))
    _log(target, outcome, ruled)
    if re.fullmatch(r"\d*", decode(target.read("iteration")).strip()):
        target.write("iteration", f"{outcome.round}\n".encode())
    else:
        target.kept.append("iteration")
    return target.report(f"round {outcome.round}: {outcome.verdict or 'no verdict yet'}")


def _log(target: Target, outcome: Outcome, ruled: Ruled | None) -> None:
    log = decode(target.read("acceptance-log.md"))
    verdicts, keys = _VERDICT.findall(log), keys_in(log)
    last_verdict = verdicts[-1] if verdicts else ""
    if outcome.verdict:
        body = "\n".join(pages.log_entry(outcome, ruled))
    elif last_verdict.upper().startswith("ACCEPT"):
        # Nothing is taken out of the log, and its last word may not be an acceptance that has lapsed.
        body = "### Verdict: REJECT\n\nvalidation incomplete: this round has no verdict yet"
    else:
        return
    key = block_key(outcome.round, body)
    if keys and keys[-1] == key and last_verdict == outcome.verdict:
        return
    heading = f"## Iteration {outcome.round} — {target.now:%Y-%m-%d %H:%M}"
    target.append("acceptance-log.md", block(f"{heading}\n\n{body}\n", key))


def _replace(target: Target, name: str, body: str | None) -> None:
    if not is_untouched(decode(target.read(name))):
        target.kept.append(name)
    elif body:
        target.write(name, block(body).encode())
    else:
        target.remove(name)


def _write_seat(target: Target, outcome: Outcome, seat: Seat) -> None:
    """Named after the time of its call, so that a repeat writes the same files."""
    started = datetime.fromtimestamp(seat.attempts[0].started if seat.attempts else 0, UTC)
    name, time = f"validation-outputs/{seat.id}-iter-{outcome.round}", f"{started:%Y%m%dT%H%M%SZ}.json"
    own = open_findings(outcome, seat)
    who = {
        "role": seat.id,
        "iteration": outcome.round,
        "family": seat.family,
        "model": seat.model,
        "lenses": seat.lenses,
    }
    result = {"status": seat.status, "verdict": _seat_verdict(outcome, own), "findings": _entries(own)}
    target.write_json(f"{name}-{time}", who | result)
    if any(attempt.purpose == "pass 2" for attempt in seat.attempts):
        blind = [one for one in own if any(made.seat == seat.id and made.pass_number == 1 for made in one.sources)]
        target.write_json(f"{name}-preliminary-{time}", who | {"findings": _entries(blind)})


def _seat_verdict(outcome: Outcome, own: list[Finding]) -> str:
    if outcome.status == "failed" and any(finding.confirmed_severity in SERIOUS for finding in own):
        return "rework_required"
    return "satisfied" if outcome.verdict == "ACCEPT" else "director_review_required"


def _entries(findings: list[Finding]) -> list[object]:
    return [finding_entry(finding, pages.SEVERITIES) for finding in findings]
