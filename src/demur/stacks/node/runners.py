"""Node's test runners. Wherever one stands in a command, the files in hook/ find it as it starts."""

import re

from demur.core.runs import TestCase
from demur.stacks.common.locator import Locator
from demur.stacks.common.runner import WORD, Plan, TestRunner, Tests

_LAUNCHERS = "cross-env|c8|nyc|npx|bunx|yarn|pnpm|exec|node"
_PROGRAMS = {
    "node": rf"(?:node|tsx)(?: +(?:--import|--require|--loader|-r) +(?!-){WORD}| +-{WORD})*? +--test",
    "jest": r"(?:jest(?:\.js)?|(?:react-scripts|craco|react-app-rewired) +test)",
    "vitest": "vitest",
    "mocha": "_?mocha",
    "ava": "ava",
    "tap": "(?:tape?|borp)",
    "bun": "bun +test",
}


class _Hooked(TestRunner, frozen=True):
    def plan(self, command: str, end: int, locator: Locator, only: Tests) -> Plan:
        from demur.stacks.node.planning import plan

        return plan(command, locator, only)


def _read(text: str, locator: Locator) -> list[TestCase]:
    from demur.stacks.node.reports import read

    return read(text, locator)


RUNNERS = tuple(
    _Hooked(name, rf"{program}(?![^\s;&|)])", _read, launchers=_LAUNCHERS) for name, program in _PROGRAMS.items()
)


def runners_named(text: str) -> list[str]:
    """Once for each time that these commands seem to start a runner, behind whatever wrapper."""
    return [runner.name for runner in RUNNERS for _ in re.finditer(rf"""(?<![^\s;&|(/'"]){runner.program}""", text)]
