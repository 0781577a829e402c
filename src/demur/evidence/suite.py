"""Run one check on one tree, and read its results."""

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass, field

from msgspec.structs import replace

from demur.evidence.causes import cut_short
from demur.evidence.frameworks import NODE, PYTEST, Framework, Reader, framework_in
from demur.evidence.identity import Locator, unique
from demur.evidence.reports import junit
from demur.evidence.stacks import scripts_of
from demur.execution.bench import Bench
from demur.records.pin import Tree
from demur.records.policy import Check
from demur.records.runs import JUNIT, Run, RunJob, SuiteRun, TestCase

_MAX_SELECTION = 8000  # characters; past this, running everything costs little more and meets no limit of the system
_MAX_MESSAGE = 4000
_MAX_DELEGATIONS = 3
_SCRIPT = re.compile(r"(npm|pnpm|yarn) (?:run )?([\w:-]+)(?: +--[\w-]+)*")
_BARE_NODE = re.compile(r"node --test(?: --[\w=-]+)*(?= *(?:&&|$))")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_SET_UP = re.compile(
    r"(?m)\Afailed on setup|^ +def (async)?[sS]etUp|^hookFailed$|(?i:connection ?refused)|ECONNREFUSED"
)


@dataclass(frozen=True)
class _Plan:
    command: str
    read: Reader | None
    env: dict[str, str] = field(default_factory=dict)
    collect: tuple[str, ...] = ()


def run_check(
    bench: Bench,
    check: Check,
    tree: Tree,
    *,
    only: Collection[TestCase] = (),
    attempt: int = 1,
    untrusted: bool = False,
    timeout: float | None = None,
    label: str = "",
) -> SuiteRun:
    """`only` narrows the run where the runner allows it, so the result may hold further tests.

    Its `tests` are empty when a report was due and is missing or unreadable, and None when none was due.
    """
    locator = Locator(bench.change.repository, tree, check.cwd)
    plan = _plan(check.command, locator, only)
    seconds = timeout or bench.policy.tests.timeout
    job = RunJob(tree, plan.command, seconds, check.cwd, plan.env, plan.collect, untrusted, attempt)
    read: dict[int, tuple[TestCase, ...] | None] = {}

    def tests_of(run: Run) -> tuple[TestCase, ...] | None:
        key = hash(tuple(run.reports.items()))
        if key not in read:
            read[key] = _results(plan.read, run, locator) if plan.read else None
        return read[key]

    def keep(run: Run) -> bool:
        tests = tests_of(run)
        if tests is None:
            return run.exit_code == 0
        statuses = {test.status for test in tests}
        # A failure of set-up is often the machine's, and may be mended by the next run.
        return bool(statuses & {"passed", "failed"}) and "error" not in statuses and not cut_short(run, tests)

    side = " on the base" if tree == bench.change.base else " with edits" if tree.edits else ""
    run = bench.runner.run(job, label or f"{check.name}{side}{', again' * (attempt > 1)}", keep)
    return SuiteRun(check.name, check.command, replace(run, reports={}), tests_of(run))


def _results(read: Reader, run: Run, locator: Locator) -> tuple[TestCase, ...]:
    # A report that was committed is the author's account, and not this run's.
    texts = [
        text for name, text in sorted(run.reports.items()) if not locator.paths.keys() & {name, locator.under_cwd(name)}
    ]
    try:
        return unique(_tidy(case) for text in texts for case in read(text, locator))
    except (ValueError, RecursionError):
        return ()


def _tidy(case: TestCase) -> TestCase:
    message = _COLOUR.sub("", case.message).strip()
    status = "error" if case.status == "failed" and _SET_UP.search(message) else case.status
    if len(message) > _MAX_MESSAGE:
        message = f"{message[: _MAX_MESSAGE // 2]}\n[...]\n{message[-_MAX_MESSAGE // 2 :]}"
    return replace(case, status=status, message=message)


def _plan(command: str, locator: Locator, only: Collection[TestCase]) -> _Plan:
    command = command.strip()
    if found := framework_in(command):
        return _direct(command, *found, locator, only)
    if (call := _SCRIPT.fullmatch(command)) and (plan := _through_script(call, locator, only)):
        return plan
    # pytest may be behind make or a script. Nothing else reads this variable.
    python = all(not test.path or test.path.endswith(".py") for test in only)
    options = [*PYTEST.always, *(_selection(PYTEST, only, locator) if python else ())]
    return _Plan(command, junit.read if JUNIT in command else None, {"PYTEST_ADDOPTS": shlex.join(options)})


def _through_script(call: re.Match[str], locator: Locator, only: Collection[TestCase]) -> _Plan | None:
    """A script of package.json that starts a known runner, itself or through other scripts."""
    scripts = scripts_of(locator.text(locator.under_cwd("package.json")))
    script, calls = scripts.get(call[2], "").strip(), [call]
    while (inner := _SCRIPT.fullmatch(script)) and len(calls) < _MAX_DELEGATIONS:
        script, calls = scripts.get(inner[2], "").strip(), [*calls, inner]
    whole = _SCRIPT.sub(lambda inner: scripts.get(inner[2], inner[0]), script)
    if not (found := framework_in(whole)):
        return None
    framework, end = found
    # No argument reaches the first command of a script, so to select files it is run without npm.
    bare = _BARE_NODE.match(script)
    if bare and all(f"pre{each[2]}" not in scripts for each in calls) and _selection(NODE, only, locator):
        return _direct(bare[0], NODE, end, locator, only)
    if framework is NODE and "NODE_OPTIONS" not in whole:
        return _Plan(call[0], NODE.read, {"NODE_OPTIONS": " ".join(_report(NODE, whole))})
    takes_arguments = (whole, end) == (script, len(script)) and all(each[1] == call[1] for each in calls)
    if takes_arguments and framework.name in ("jest", "vitest"):
        arguments = [*_report(framework, script), *_selection(framework, only, locator)]
        dashes = " --" * len(calls) * (call[1] == "npm")  # each npm keeps one for itself
        return _Plan(f"{call[0]}{dashes} {_join(arguments)}", framework.read)
    return None


def _direct(command: str, framework: Framework, end: int, locator: Locator, only: Collection[TestCase]) -> _Plan:
    given = JUNIT in command
    before, after = command[:end], command[end:]
    arguments = [word for word in framework.always if word not in command.split()]
    arguments += () if given else _report(framework, command)
    selection = _selection(framework, only, locator)
    if framework is NODE:
        # Its files come last, and add to any that the command names.
        if re.fullmatch(r"( +--[^\s;&|]+)*", after):
            after += f" {_join(selection)}"
    elif "--" not in after.split():
        arguments += selection
    command = f"{before} {_join(arguments)}{after}".strip()
    if given:
        return _Plan(command, junit.read)
    if framework.prints:
        command = f"({command}\n) >{JUNIT} 2>&1; code=$?; tail -n 60 {JUNIT}; exit $code"
    return _Plan(command, framework.read, {"CARGO_TERM_COLOR": "never"} if framework.prints else {}, framework.collect)


def _report(framework: Framework, command: str) -> list[str]:
    arguments = list(framework.report())
    # Node lets a lone reporter go without a destination, but not one of two.
    if framework is NODE and "--test-reporter" in command and "--test-reporter-destination" not in command:
        arguments.append("--test-reporter-destination=stdout")
    return arguments


def _selection(framework: Framework, only: Collection[TestCase], locator: Locator) -> list[str]:
    arguments = framework.select(only, locator) if only else []
    return arguments if sum(map(len, arguments)) <= _MAX_SELECTION else []


def _join(arguments: list[str]) -> str:
    return " ".join(word if word.endswith(f"={JUNIT}") else shlex.quote(word) for word in arguments)
