"""A suite with no report can exit with 0 having run nothing, as when a filter matches no package."""

from itertools import takewhile

from demur.core.pin import Edit
from demur.core.record import digest
from demur.core.rules.paths import is_within
from demur.experiments.checks import causes, is_suite
from demur.experiments.results.check_result import CheckResult
from demur.stacks import is_code, kind_of

_NOT_A_PROGRAM = b"this is ) not ( a program\n"


def judge_idle_suites(results: list[CheckResult]) -> None:
    """Object where none of a folder's suites is seen to notice that all of its code is broken."""
    suites = [each for each in results if is_suite(each.check)]
    for folder in dict.fromkeys(each.check.cwd for each in suites):
        here = [each for each in suites if each.check.cwd == folder]
        shows_work = any(
            each.head.tests is not None or each.head.run.exit_code != 0 or each.head.lines for each in here
        )
        doubts = [] if shows_work else list(takewhile(bool, map(_doubt, here)))
        if len(doubts) == len(here):
            here[0].not_run(doubts[0], "Set `tests.command` in demur.toml to a command that runs the tests.")


def _doubt(result: CheckResult) -> str:
    """Why the suite may run nothing. It is empty if there is no reason to think so."""
    change, cache = result.change, result.tests.runner.cache
    tree = change.head if result.is_new_package else change.base
    if cache.get(key := digest("can fail", result.check, tree), bool):
        return ""
    paths = [path for path in change.repository.modes(tree) if is_code(path) and is_within(path, result.check.cwd)]
    if "test" not in map(kind_of, paths):  # its command may only be a placeholder
        return ""
    broken = tree.edited(*(Edit(path, _NOT_A_PROGRAM) for path in paths))
    run = result.tests.on(broken, f"{result.check.name} on broken code").run
    if not run.is_settled:
        return f"is not known to test anything, since its run on broken code did not end: {run.ending}"
    if run.exit_code != 0 or causes.complaint(run) != causes.complaint(result.head.run):
        cache.put(key, True)
        return ""
    return f"passes even with all code broken, so it tests nothing: {causes.last_words(result.head.run)}"
