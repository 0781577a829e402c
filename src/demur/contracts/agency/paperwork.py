"""The objections that an engagement's paperwork raises in a review."""

from collections.abc import Iterator
from pathlib import Path

from demur.contracts.agency.checks import run_checks
from demur.contracts.agency.engagement import Engagement
from demur.core.events import History, Synced
from demur.core.objection import Objection, objection
from demur.core.outcome import Facts
from demur.core.pin import PAPERWORK
from demur.core.rules.scope import sync_needed
from demur.core.rules.verdict import settle
from demur.repo.pin import Change


def objections(change: Change, facts: Facts, history: History) -> Iterator[Objection]:
    if not facts.engagement:
        return
    repository, contract = change.repository, facts.contract
    engagement = Engagement(
        folder=change.on_disk / Path(facts.engagement).name,
        root=change.on_disk,
        tier=facts.tier,
        round=settle(facts, history).round,
        files=tuple(file for file in facts.files if file.not_reviewed != PAPERWORK),
        tree=repository.entries(facts.pin.tree),
        history=history,
        frozen=contract,
        reviewing=True,
    )
    # A missing tool has its own objection, which spends no round.
    lacks_a_tool = any(raised.code == "tool_missing" for raised in facts.objections)
    for checked in run_checks(engagement):
        if checked.status == "fail" and not (checked.name == "preflight" and lacks_a_tool):
            yield checked.objection()
    synced = {event.hash for event in history if isinstance(event, Synced)}
    if contract and facts.tier != "S" and contract.hash not in synced and (why := sync_needed(contract)):
        yield objection("paperwork", f"scope sync is required: {why}", "A person runs `demur case sync`.")
