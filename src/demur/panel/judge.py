"""A judge drafts the rulings on signals. If it fails, the drafting is only left to the person."""

from msgspec.structs import replace

from demur.kernel import seating
from demur.kernel.deciding import is_marker
from demur.kernel.synthesis import MARKERS
from demur.panel.briefs import Dossier
from demur.panel.calls import Caller
from demur.panel.parts import split
from demur.panel.summons import Summons
from demur.records.calls import Failure
from demur.records.outcome import Facts

_JUDGES_DIFF = 120_000


def with_drafts(caller: Caller, dossier: Dossier, summons: Summons, facts: Facts) -> Facts:
    signals = [signal for signal in facts.signals if signal.kind in MARKERS]
    used = {seat.family for seat in facts.seats}
    eligible = seating.eligible(summons.roster, summons.authors, summons.same_family)
    names = sorted(eligible, key=lambda name: summons.roster[name].family in used)
    if not (signals and names):
        return facts
    readable = [file for file in facts.files if not file.not_reviewed]
    brief = dossier.judging(signals, facts.findings, split(readable, caller.bench.change.diffs, _JUDGES_DIFF)[0])
    if not caller.recall(brief, names, summons.barred):
        caller.announce([(brief.request, names[0])])
    reply = caller.ask(brief, names, summons.barred)
    drafts = {} if isinstance(reply.result, Failure) else {draft.id: draft for draft in reply.result.drafts}
    aliases = {seat.id for seat in facts.seats}
    drafted = (
        replace(signal, draft=draft.marker.upper(), draft_reason=draft.reason)
        if (draft := drafts.get(signal.id)) and is_marker(signal, draft.marker.upper(), aliases)
        else signal
        for signal in facts.signals
    )
    return replace(facts, signals=tuple(drafted), seats=(*facts.seats, caller.seat_record([reply])))
