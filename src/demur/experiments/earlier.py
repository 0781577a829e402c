"""Remember each whole run of a suite, and which ones a case made last, so that a later check can start from them."""

import os
from dataclasses import dataclass

from msgspec.structs import replace

from demur.core.record import Record, digest
from demur.core.runs import Run, SuiteRun
from demur.experiments.checks.causes import cut_short
from demur.experiments.checks.suite import ended, is_sound
from demur.experiments.compare import Tests


def recall(tests: Tests, tree: str) -> SuiteRun | None:
    """It has no output, messages or lines, and may come from other surroundings."""
    return tests.runner.cache.get(_key(tests, tree), SuiteRun)


def remember(tests: Tests, tree: str, suite: SuiteRun) -> None:
    cases = tuple(replace(test, message="") for test in suite.tests or ())
    run = Run(suite.run.exit_code, seconds=suite.run.seconds)
    brief = SuiteRun(suite.check, suite.command, run, cases, calls=suite.calls)
    if cases and ended(suite) and recall(tests, tree) != brief:
        tests.runner.cache.put(_key(tests, tree), brief)


def _key(tests: Tests, subject: object) -> str:
    return digest("whole run", subject, tests.check.command, tests.check.cwd)


class Latest(Record, frozen=True):
    """The trees on which a suite last ran to its end, and on which it last did so with its calls recorded."""

    tree: str = ""
    with_calls: str = ""


@dataclass(frozen=True)
class EarlierRuns:
    case: str
    renews_calls: bool = False
    """Otherwise only the case's first run records its calls, and not in CI, where no later check would read them."""

    def wants_calls(self, tests: Tests) -> bool:
        return self.renews_calls or not (os.environ.get("CI") or self.latest(tests).with_calls)

    def latest(self, tests: Tests, or_any_case: bool = False) -> Latest:
        """Another case's may only guide what is shown sooner: that change's code wrote it."""
        found = (tests.runner.cache.get(_key(tests, [case]), Latest) for case in (self.case, None)[: 1 + or_any_case])
        return next(filter(None, found), Latest())

    def note(self, tests: Tests, tree: str, suite: SuiteRun) -> None:
        if not suite.tests or not is_sound(suite) or cut_short(suite.run, suite.tests):
            return
        before = self.latest(tests)
        if (now := Latest(tree, before.with_calls if suite.calls is None else tree)) != before:
            for case in (self.case, None) if before == Latest() else (self.case,):
                tests.runner.cache.put(_key(tests, [case]), now)
