"""A suite with no report can exit with 0 having run nothing, as when a filter matches no package."""

from demur.core.pin import Edit
from demur.core.record import digest
from demur.core.rules.paths import is_within
from demur.experiments.checks import causes, is_suite
from demur.experiments.results.check_result import CheckResult
from demur.stacks import is_code, kind_of

_NOT_A_PROGRAM = b"this is ) not ( a program\n"


def judge_idle_suites(results: list[CheckResult]) -> None:
    """Object where none of a folder's suites notices that all of its code is gone."""
    suites = [each for each in results if is_suite(each.check)]
    for folder in dict.fromkeys(each.check.cwd for each in suites):
        here = [each for each in suites if each.check.cwd == folder]
        shows_work = any(
            each.head.tests is not None or each.head.run.exit_code != 0 or each.head.lines for each in here
        )
        if not shows_work and all(map(_is_idle, here)):
            why = f"passes even with all code broken, so it tests nothing: {causes.last_words(here[0].head.run)}"
            here[0].not_run(why, "Set `tests.command` in demur.toml to a command that runs the tests.")


def _is_idle(result: CheckResult) -> bool:
    change, cache = result.change, result.tests.runner.cache
    tree = change.head if result.is_new_package else change.base
    if cache.get(key := digest("can fail", result.check, tree), bool):
        return False
    paths = [path for path in change.repository.modes(tree) if is_code(path) and is_within(path, result.check.cwd)]
    if "test" not in map(kind_of, paths):  # its command may only be a placeholder
        return False
    broken = tree.edited(*(Edit(path, _NOT_A_PROGRAM) for path in paths))
    run = result.tests.on(broken, f"{result.check.name} on broken code").run
    if run.exit_code != 0 or causes.complaint(run) != causes.complaint(result.head.run):
        cache.put(key, True)
        return False
    return True
