"""A judge drafts the rulings on signals. If it fails, the drafting is only left to the person."""

from msgspec.structs import replace

from demur.core.calls import Failure
from demur.core.finding import Signal
from demur.core.outcome import Facts
from demur.core.report import Draft
from demur.core.rules import seating
from demur.core.rules.deciding import is_marker
from demur.core.rules.synthesis import MARKERS
from demur.panel.calls import Caller
from demur.panel.dossier import Dossier
from demur.panel.parts import part_about
from demur.panel.summons import Summons
from demur.panel.waves import open_wave


def with_drafts(caller: Caller, dossier: Dossier, summons: Summons, facts: Facts) -> Facts:
    signals = [signal for signal in facts.signals if signal.kind in MARKERS]
    used = {seat.family for seat in facts.seats}
    eligible = seating.eligible(summons.roster, summons.authors, summons.same_family)
    names = sorted(eligible, key=lambda name: summons.roster[name].family in used)
    if not (signals and names):
        return facts
    brief = dossier.judging(signals, facts.findings, part_about(caller.bench.change, facts.files))
    if not open_wave(caller, [brief], names, summons.barred):
        return facts
    reply = caller.ask(brief, names, summons.barred)
    drafts = {} if isinstance(reply.result, Failure) else {draft.id: draft for draft in reply.result.drafts}
    aliases = {seat.id for seat in facts.seats}
    drafted = tuple(_drafted(signal, drafts.get(signal.id), aliases) for signal in facts.signals)
    return replace(facts, signals=drafted, seats=(*facts.seats, caller.seat_record([reply])))


def _drafted(signal: Signal, draft: Draft | None, aliases: set[str]) -> Signal:
    if draft and is_marker(signal, draft.marker.upper(), aliases):
        return replace(signal, draft=draft.marker.upper(), draft_reason=draft.reason)
    return signal
