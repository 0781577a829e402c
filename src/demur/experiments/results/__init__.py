"""Run the checks that concern a change, and say what stands in its way."""

from collections import Counter
from collections.abc import Iterator

from demur.core.objection import Objection, objection
from demur.core.pin import Edit
from demur.core.runs import CheckSummary, Evidence
from demur.experiments.checks import checks_for, is_suite, untested
from demur.experiments.checks.causes import DOCTOR, more
from demur.experiments.checks.suite import ended, failures, is_sound, passes, run_check
from demur.experiments.results.blame import judge
from demur.experiments.results.findings import Findings
from demur.experiments.results.snapshots import snapshot_objections
from demur.sandbox.bench import Bench


def gather(bench: Bench) -> Evidence:
    checks = checks_for(bench)
    # One after another: suites already use every core, and may share a database.
    judged = [found for check in checks for found in judge(bench, check)]
    raised = [*(raised for found in judged for raised in found.objections), *_notes(bench, judged)]
    raised += [each for found in judged for each in snapshot_objections(bench, found.check, found.head)]
    return Evidence(
        objections=tuple({each.key: each for each in raised}.values()),
        checks=tuple(found.check for found in judged),
        head=tuple(found.head for found in judged),
        summaries=tuple(map(_summary, judged)),
        has_tests=any(map(is_suite, checks)),
    )


def broken_by(bench: Bench, evidence: Evidence, edits: tuple[Edit, ...]) -> tuple[str, ...]:
    """The tests and commands that passed on the head and no longer do with these edits by a reviewer."""
    tree = bench.change.head.edited(*edits)
    broken = []
    for check, head in zip(evidence.checks, evidence.head, strict=True):
        passed = passes(head)
        if not passed and (head.tests is not None or head.run.exit_code != 0):
            continue
        edited = run_check(bench, check, tree, untrusted=True)
        lost = sorted(passed - passes(edited)) if ended(edited) and edited.tests else []
        worse = not ended(edited) or edited.tests == () or (is_sound(head) and not is_sound(edited))
        broken += lost or [check.name] * worse
    return tuple(broken)


def _notes(bench: Bench, judged: list[Findings]) -> Iterator[Objection]:
    if old := [name for found in judged for name in found.already_failing]:
        message = f"{len(old)} already failing on the base: {_some(old)}"
        yield objection("already_failing", message, "Mend them in a change of their own.", detail="\n".join(old))
    if unseen := [blind for found in judged for blind in found.unseen]:
        message = f"{_some([each.test.id for each in unseen])}, which the change does not reach: it {unseen[0].cause}"
        detail = "\n".join(f"{each.test.id} {each.cause}" for each in unseen)
        yield objection("not_evaluated", message, DOCTOR, detail=detail)
    if listed := [name for found in judged for name in found.never_run]:
        message = f"{len(listed)} listed in `tests.never_run`: {_some(listed)}"
        yield objection("not_evaluated", message, "Run them where they can run.", detail="\n".join(listed))
    yield from untested(bench)


def _some(names: list[str]) -> str:
    return " ".join(names[0].split()) + more(names)


def _summary(found: Findings) -> CheckSummary:
    head = found.head
    counts = Counter(test.status for test in head.tests or ())
    return CheckSummary(
        head.check,
        head.command,
        head.run.exit_code,
        by_exit_code=head.tests is None,
        passed=counts["passed"],
        failed=len(failures(head)),
        skipped=counts["skipped"],
        already_failing=len(found.already_failing),
        seconds=head.run.seconds,
    )
