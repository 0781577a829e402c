"""Keep a call under its cap on cost.

A model's request cannot be taken back, and its price is known only afterwards. So a call ends while the dearest
request still fits under the cap.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from demur.core.calls import Failure, Usage
from demur.core.policy import Reviewer
from demur.panel.backends import Call
from demur.panel.backends.models import priced

_LONGEST_INPUT, _LONGEST_OUTPUT = 200_000, 128_000


def margin(reviewer: Reviewer, context: int = 0) -> float:
    """Dollars for the dearest request, and for the input of another that begins before a CLI has been stopped."""
    inputs = 2 * max(_LONGEST_INPUT, 2 * context)
    dearest = priced([reviewer.model], inputs=inputs, cached=0, written=inputs, outputs=_LONGEST_OUTPUT, requests=2)
    return dearest.cost or 0


def is_at_cap(call: Call, spent: Usage, context: int) -> bool:
    """`context` is the number of tokens that the last request sent."""
    return call.max_cost is not None and (spent.cost or 0) + margin(call.reviewer, context) > call.max_cost


def stopped_at_cap(spent: Usage) -> Failure:
    return Failure("budget", "it was stopped near the cap on cost", "Raise `build.max_cost`.", usage=spent)


class UsageLog(NamedTuple):
    """Where a CLI that prints its usage only at the end notes each request as it goes."""

    pattern: str
    """Matches files of JSON lines in its home folder."""
    request_in: Callable[[Reviewer, Any], tuple[object, Usage]]
    """What identifies the request on a line, and its usage. Raises LookupError or TypeError for any other line."""


@dataclass
class Meter:
    """Follows a CLI's log while it runs."""

    _call: Call
    _home: Path
    _log: UsageLog | None
    has_stopped: bool = False
    _requests: dict[object, Usage] = field(default_factory=dict)
    _read: dict[Path, int] = field(default_factory=dict)

    def must_stop(self) -> bool:
        if self._call.max_cost is not None and (spent := self.spent()).input_tokens:
            context = max(each.input_tokens for each in self._requests.values())
            self.has_stopped |= is_at_cap(self._call, spent, context)
        return self.has_stopped

    def spent(self) -> Usage:
        if self._log:
            for path in self._home.glob(self._log.pattern):
                for line in self._new_lines(path):
                    with suppress(ValueError, LookupError, TypeError):
                        self._requests.setdefault(*self._log.request_in(self._call.reviewer, json.loads(line)))
        return sum(list(self._requests.values()), Usage())

    def _new_lines(self, path: Path) -> list[bytes]:
        # A writer can put a pipe or a link in the log's place.
        with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:  # noqa: PTH123
            file.seek(self._read.get(path, 0))
            whole = file.read().rpartition(b"\n")[0]
            self._read[path] = self._read.get(path, 0) + len(whole)
            return whole.splitlines()
        return []
