"""Count a case's rounds of review, and tell when repairs should stop and a person choose how to go on."""

from collections.abc import Sequence
from typing import NamedTuple

from demur.core.events import NO_PATCH, Frozen, History, Promoted, Reviewed, Ruled
from demur.core.objection import Objection
from demur.core.outcome import Escalation, EscalationReason, Facts, Status
from demur.core.record import Tier

_BUDGET: dict[Tier, int] = {"S": 1, "M": 2, "L": 3}
# None of these counts down attempts: an author who is told that it has one left starts to cut corners.
_WORDS = {
    "en": {
        "same_cause": "The same cause has blocked this work twice running.",
        "not_converging": "Repairs are not converging.",
        "budget_spent": "Repairs have not got this work accepted.",
        "choices": "Choose: another round ({again}), revise the criteria (`demur case amend`), or close it "
        "(`demur case archive`).",
        "blockers": "Blockers",
    },
    "ru": {
        "same_cause": "Одна и та же причина блокирует работу два раунда подряд.",
        "not_converging": "Исправления не сходятся.",
        "budget_spent": "Исправления не привели к приёмке работы.",
        "choices": "Выберите: ещё один раунд ({again}), пересмотреть критерии (`demur case amend`) или закрыть "
        "(`demur case archive`).",
        "blockers": "Что мешает",
    },
}


class Round(NamedTuple):
    patch: str
    status: Status
    causes: tuple[str, ...]


def rounds_before(patch: str, history: History) -> list[Round]:
    """Each new patch is a round. A review that was left incomplete is none, and nor is one of nothing."""
    rounds: list[Round] = []
    for event in history:
        if isinstance(event, Reviewed) and (event.mode != "review" or event.status == "incomplete"):
            continue
        if isinstance(event, Reviewed | Ruled) and event.status:
            if rounds and rounds[-1].patch == event.patch:
                rounds.pop()
            if event.status != "incomplete" and event.patch != NO_PATCH:
                rounds.append(Round(event.patch, event.status, event.causes))
    return rounds[:-1] if rounds and rounds[-1].patch == patch else rounds


def repairs(tier: Tier, patch: str, history: History) -> tuple[list[Round], int]:
    """The earlier rounds under the present contract, and how many of them may be rejections."""
    frozen = [index for index, event in enumerate(history) if isinstance(event, Frozen)]
    earlier = rounds_before(patch, history[frozen[-1] :] if len(frozen) > 1 else history)
    return earlier, _BUDGET[tier] + sum(isinstance(event, Promoted) for event in history)


def escalation_of(facts: Facts, blockers: Sequence[Objection], history: History) -> Escalation | None:
    """`blockers` are the objections that fail this round."""
    earlier, budget = repairs(facts.tier, facts.pin.patch, history)
    if not blockers or not earlier:
        return None
    answers = sum(past.status == "failed" for past in earlier)
    reason: EscalationReason
    if any(raised.key in earlier[-1].causes for raised in blockers):
        reason = "same_cause"
    elif answers >= budget:
        reason = "budget_spent"
    elif answers and answers == budget - 1:
        reason = "not_converging"
    else:
        return None
    return escalation(reason, blockers, facts.language)


def escalation(
    reason: EscalationReason, blockers: Sequence[Objection], language: str, is_build: bool = False
) -> Escalation:
    words = _WORDS[language]
    choices = words["choices"].format(again="`demur decide`, `demur resume`" if is_build else "`demur review`")
    listed = "".join(f"\n- {raised.id} ({raised.code}): {raised.message}" for raised in blockers[:10])
    message = f"{words[reason]} {choices}\n{words['blockers']}:{listed}"
    return Escalation(reason, message, tuple(raised.id for raised in blockers))
