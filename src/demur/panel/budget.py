"""The caps on one review's calls, and on what its metered calls cost."""

import math
import threading
from collections.abc import Iterable
from typing import NamedTuple

from demur.core.calls import Failure
from demur.core.policy import Reviewer, ReviewPolicy
from demur.core.record import Tier
from demur.panel.backends import backend_of
from demur.panel.backends.models import estimate
from demur.panel.backends.spending import margin


class Reservation(NamedTuple):
    estimated: float
    held: float
    """The most that the call may spend of what a build has left; 0 where that does not apply."""


class Budget:
    """A call reserves its estimated cost beforehand, which is corrected once the real cost is known."""

    def __init__(self, review: ReviewPolicy, tier: Tier, left: float = math.inf) -> None:
        """`left` is what a build has left. Unlike the tier's cap, it also ends a call that is under way."""
        self._tier = tier
        self.most_dollars, self._most_calls = review.max_cost[tier], review.max_calls[tier]
        self._dollars, self._calls = 0.0, 0
        self._left, self._running = left, 0
        self._lock = threading.Condition()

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

    def reserve(self, reviewer: Reviewer, estimated: float) -> Reservation | Failure:
        """In a build, calls run side by side only while each of them could spend the tier's whole cap."""
        extra = metered_margin(reviewer) if self._left < math.inf else 0
        with self._lock:
            self._lock.wait_for(lambda: not (extra and self._running) or self._left >= self.most_dollars + extra)
            if refusal := self.refusal([estimated]):
                return refusal
            if extra and estimated + extra > self._left:
                cause = f"its next call may cost ${estimated + extra:.2f}, and the build has ${self._left:.2f} left"
                return Failure("budget", cause, "Raise `build.max_cost`.")
            held = min(self._left, self.most_dollars + extra) if extra else 0
            self._calls, self._running = self._calls + 1, self._running + 1
            self._dollars, self._left = self._dollars + estimated, self._left - held
            return Reservation(estimated, held)

    def settle(self, reviewer: Reviewer, reserved: Reservation, cost: float | None) -> None:
        paid = cost if cost is not None and backend_of(reviewer).is_metered(reviewer) else reserved.estimated
        with self._lock:
            self._dollars += paid - reserved.estimated
            self._left += reserved.held - paid
            self._running -= 1
            self._lock.notify_all()


def metered_margin(reviewer: Reviewer) -> float:
    return margin(reviewer) if backend_of(reviewer).is_metered(reviewer) else 0


def metered_estimate(reviewer: Reviewer, prompt: str) -> float:
    return (estimate(reviewer, len(prompt)) or 0) if backend_of(reviewer).is_metered(reviewer) else 0
