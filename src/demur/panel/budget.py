"""The caps on one review's calls, and on what its metered calls cost."""

import threading
from collections.abc import Iterable

from demur.core.calls import Failure
from demur.core.policy import Reviewer, ReviewPolicy
from demur.core.record import Tier
from demur.panel.backends import backend_of
from demur.panel.backends.models import estimate


class Budget:
    """A call reserves its estimated cost beforehand, which is corrected once the real cost is known."""

    def __init__(self, review: ReviewPolicy, tier: Tier) -> None:
        self._tier = tier
        self.most_dollars, self._most_calls = review.max_cost[tier], review.max_calls[tier]
        self._dollars, self._calls = 0.0, 0
        self._lock = threading.Lock()

    @property
    def calls_left(self) -> int:
        return self._most_calls - self._calls

    def refusal(self, estimates: Iterable[float]) -> Failure | None:
        """Why these further calls cannot be made, if they cannot."""
        costs = list(estimates)
        if len(costs) > self.calls_left:
            cause = f"it needs more than the {self._most_calls} calls that tier {self._tier} allows"
            return Failure("budget", cause, f"Split the change, or raise `review.max_calls.{self._tier}`.")
        if sum(costs) and (total := self._dollars + sum(costs)) > self.most_dollars:
            cause = f"it would cost about ${total:.2f}, and tier {self._tier} allows ${self.most_dollars:.2f}"
            return Failure("budget", cause, f"Split the change, or raise `review.max_cost.{self._tier}`.")
        return None

    def reserve(self, estimated: float) -> Failure | None:
        with self._lock:
            refusal = self.refusal([estimated])
            if not refusal:
                self._calls += 1
                self._dollars += estimated
            return refusal

    def correct(self, reviewer: Reviewer, estimated: float, cost: float | None) -> None:
        if cost is not None and backend_of(reviewer).is_metered(reviewer):
            with self._lock:
                self._dollars += cost - estimated


def metered_estimate(reviewer: Reviewer, prompt: str) -> float:
    return (estimate(reviewer, len(prompt)) or 0) if backend_of(reviewer).is_metered(reviewer) else 0
