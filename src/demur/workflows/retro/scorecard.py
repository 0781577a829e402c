"""For each reviewer, how its serious claims ended and what they cost."""

from collections import Counter
from dataclasses import dataclass, field

from demur.repo.store.metrics import SeatUsage
from demur.workflows.retro.log import Log, claims, total


@dataclass
class Score:
    reviewer: str
    model: str | None
    calls: int = 0
    failures: int = 0
    reproduced: int = 0
    claims: Counter[str] = field(default_factory=Counter)
    """Its serious claims, by how they ended."""
    finding_cost: float | None = None
    other_cost: float | None = None
    """Verifying and judging, which can find nothing."""

    @property
    def cost_per_confirmed(self) -> float | None:
        confirmed = self.claims["confirmed"]
        return self.finding_cost / confirmed if confirmed and self.finding_cost is not None else None


def scorecard(log: Log) -> list[Score]:
    """A row for each reviewer and model, those with the most confirmed claims first."""
    scores: dict[tuple[str, str | None], Score] = {}
    seats = [seat for each in log.rounds for seat in each.seats]
    # A reviewer that failed and lost its seat names no model. It is taken for the one that it last had.
    models = {seat.reviewer: seat.model for seat in reversed(seats) if seat.model}

    def score_of(seat: SeatUsage) -> Score:
        key = seat.reviewer, seat.model or models.get(seat.reviewer)
        return scores.setdefault(key, Score(*key))

    for seat in seats:
        if seat.model:
            models[seat.reviewer] = seat.model
        score = score_of(seat)
        score.calls += seat.calls
        score.failures += len(seat.failures)
        if seat.role in ("verify", "judge"):
            score.other_cost = total([score.other_cost, seat.cost])
        else:
            score.finding_cost = total([score.finding_cost, seat.cost])
    for claim, by, _ in claims(log.rounds):
        score_of(by).claims[claim.fate] += 1
        score_of(by).reproduced += claim.reproduced
    return sorted(scores.values(), key=lambda score: (-score.claims["confirmed"], score.reviewer))
