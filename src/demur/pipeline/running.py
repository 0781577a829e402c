"""The stages that run a change: its checks, the experiments and the behaviour diff. `--no-run` never loads them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from demur.core.errors import UsageError
from demur.core.events import History
from demur.core.objection import Objection
from demur.core.outcome import Facts
from demur.core.rules.verdict import halts, settle
from demur.core.runs import Evidence, SuiteRun
from demur.experiments.compare import Tests, suites_of, tests_for
from demur.experiments.coverage.lines import covered_lines, not_covered
from demur.experiments.earlier import EarlierRuns, Latest, recall
from demur.experiments.every import every_experiment
from demur.experiments.results import gather
from demur.pipeline.settings import Settings
from demur.pipeline.stages import guarded, with_evidence
from demur.pipeline.submission import Submission
from demur.repo.pin import Change
from demur.sandbox.runner import Runner
from demur.sandbox.threads import Background, side_by_side

_MANY_TESTS = 20  # a suite with fewer ends too soon for anything to be started ahead of its result


def run_looking_ahead(
    facts: Facts, submission: Submission, settings: Settings, runner: Runner, renews_calls: bool
) -> tuple[Facts, Evidence]:
    """Every stage in order. Meanwhile show a likely failure, and make the behaviour diff's runs.

    No result is used from what starts early. A later stage that asks for the very same run has it recalled.
    """
    suites = list(_long_suites(facts, submission.change, runner))

    def compare_ahead(evidence: Evidence) -> None:
        is_large = sum(len(run.tests or ()) for run in evidence.head) >= _MANY_TESTS
        if is_large and runner.keeps_runs_apart and evidence.effects <= {"note"}:
            compare_behaviour(facts, submission, settings, runner, evidence)

    def look_ahead() -> None:
        from demur.experiments.quick import show_first_failure

        with suppress(UsageError, OSError):
            if not any(show_first_failure(submission.change, *suite) for suite in suites):
                checks, runs = tuple(tests.check for tests, _, _ in suites), tuple(whole for _, _, whole in suites)
                compare_ahead(Evidence((), checks, runs, has_tests=True))

    ahead = Background(look_ahead) if suites else None
    if ahead and not runner.keeps_runs_apart:
        ahead.result()
    # With no earlier run to go by, the behaviour diff has to wait until the tests are known.
    beside = None if ahead else compare_ahead
    found, evidence = run_tests(facts, submission.change, runner, submission.case.history, renews_calls, beside)
    if evidence.has_tests and not halts(submission.case.outcome(found)):
        found = _try_new_tests(found, submission.change, runner, evidence)
    if ahead:
        ahead.result()
    return compare_behaviour(found, submission, settings, runner, evidence), evidence


def _long_suites(facts: Facts, change: Change, runner: Runner) -> Iterator[tuple[Tests, Latest, SuiteRun]]:
    """Those that are known to have many tests, and have not run on this tree."""
    for tests in tests_for(change, runner):
        latest = EarlierRuns(facts.case).latest(tests, or_any_case=True)
        whole = recall(tests, latest.tree)
        if whole and len(whole.tests or ()) >= _MANY_TESTS and not recall(tests, change.pin.tree):
            yield tests, latest, whole


def run_tests(
    facts: Facts,
    change: Change,
    runner: Runner,
    history: History = (),
    renews_calls: bool = False,
    beside: Callable[[Evidence], None] | None = None,
) -> tuple[Facts, Evidence]:
    """Run the checks on the head, and then the experiments, with any other work `beside` those."""
    evidence = gather(change, runner, earlier=EarlierRuns(facts.case, renews_calls))
    if evidence.has_failed:
        ruled = settle(facts.adding(evidence.objections), history).objections
        evidence = replace(evidence, overruled=frozenset(each.key for each in ruled if each.effect == "note"))
    uncovered, evidence = _cover_lines(change, runner, evidence)
    every = [guarded(f"{name} experiment", each) for name, each in every_experiment(change, runner, evidence).items()]
    other = Background(partial(beside, evidence)) if beside else None
    for raised in side_by_side(list, every) if runner.keeps_runs_apart else every:
        facts = facts.adding(raised)
    if other:
        other.result()
    return with_evidence(facts, runner.policy, evidence).adding(uncovered), evidence


def _cover_lines(change: Change, runner: Runner, evidence: Evidence) -> tuple[list[Objection], Evidence]:
    """A suite that fails stops short of lines that it would run, so nothing is said of them then."""
    mode = runner.policy.tests.coverage
    if mode == "off" or evidence.has_failed:
        return [], evidence
    lines = covered_lines(change, suites_of(runner, evidence), blocks := mode == "block")
    return list(not_covered(change, lines, blocks)), replace(evidence, lines=lines)


def _try_new_tests(facts: Facts, change: Change, runner: Runner, evidence: Evidence) -> Facts:
    """Find out whether the tests would notice a mistake. All that comes of it is notes."""
    seconds, disclosures = runner.policy.probe.seconds, list[str]()

    def notes() -> Iterator[Objection]:
        from demur.experiments.new_tests import try_on_old_source
        from demur.scans.tests.inventory import new_tests

        new, suites = list(new_tests(change)), suites_of(runner, evidence)
        yield from try_on_old_source(change, suites, new)
        if seconds:
            from demur.experiments.probe import probe

            survivors, disclosure = probe(change, suites, new, seconds)
            yield from survivors
            disclosures.append(disclosure)

    return facts.adding(list(guarded("trial of the new tests", notes)), disclosures)


def compare_behaviour(
    facts: Facts, submission: Submission, settings: Settings, runner: Runner, evidence: Evidence
) -> Facts:
    """Call the changed functions in the old and the new code. Only in a refactoring can that stop the change."""
    change = submission.change
    is_refactoring = settings.refactor or bool(facts.contract and facts.contract.is_refactoring)
    is_edited = any(file.kind == "code" and file.old_blob for file in change.files)
    is_due = is_refactoring or (is_edited and evidence.has_tests and settings.policy.behaviour.calls)
    if not is_due or halts(submission.case.outcome(facts)):
        return facts

    def compare() -> Iterator[Objection]:
        nonlocal facts
        from demur.experiments.behaviour import diff_behaviour

        is_wide = is_refactoring or settings.max_effort
        found = diff_behaviour(change, runner, suites_of(runner, evidence), is_refactoring, is_wide)
        counts = {"refactoring" if is_refactoring else "compared": found.comparison}
        facts = replace(facts, **counts).adding((), found.disclosures)
        yield from found.objections

    objections = list(guarded("behaviour diff", compare))
    if not is_refactoring and (errors := [raised.message for raised in objections if raised.code == "gate_error"]):
        return facts.adding((), errors)
    return facts.adding(objections)
