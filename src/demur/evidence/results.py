"""Run the checks that concern a change, and say what stands in its way."""

from collections import Counter
from collections.abc import Iterator

from demur.evidence.blame import Blame, ended, failures, is_sound, passes
from demur.evidence.checks import all_checks, checks_for, covered, is_suite
from demur.evidence.suite import run_check
from demur.execution.bench import Bench
from demur.records.objection import Objection, objection
from demur.records.pin import Edit
from demur.records.policy import Check
from demur.records.runs import CheckSummary, Evidence


def gather(bench: Bench) -> Evidence:
    checks = checks_for(bench)
    # One after another: suites already use every core, and may share a database.
    blames = [Blame(bench, check, run_check(bench, check, bench.change.head)).settle() for check in checks]
    raised = [*(raised for blame in blames for raised in blame.objections), *_notes(bench, checks, blames)]
    return Evidence(
        objections=tuple({each.key: each for each in raised}.values()),
        checks=checks,
        head=tuple(blame.head for blame in blames),
        summaries=tuple(map(_summary, blames)),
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


def _notes(bench: Bench, checks: tuple[Check, ...], blames: list[Blame]) -> Iterator[Objection]:
    if old := [name for blame in blames for name in blame.already_failing]:
        message = f"{len(old)} already failing on the base: {_some(old)}"
        yield objection("already_failing", message, "Mend them in a change of their own.", detail="\n".join(old))
    suites = list(filter(is_suite, checks))
    source = [file.path for file in bench.change.files if file.kind == "code" and file.change != "deleted"]
    if not suites and not any(map(is_suite, all_checks(bench))):
        yield objection("no_tests", "The project has no tests", "Add tests, or set `tests.command` in demur.toml.")
    elif bare := sorted(set(source).difference(*(covered(check, source) for check in suites))):
        action = "Add a [[checks]] entry to demur.toml whose `paths` include it."
        yield objection("not_covered", f"No tests cover {_some(bare)}", action, path=bare[0], detail="\n".join(bare))


def _some(names: list[str]) -> str:
    first = " ".join(names[0].split())
    return f"{first} and {len(names) - 1} more" if len(names) > 1 else first


def _summary(blame: Blame) -> CheckSummary:
    head = blame.head
    counts = Counter(test.status for test in head.tests or ())
    return CheckSummary(
        head.check,
        head.command,
        head.run.exit_code,
        by_exit_code=head.tests is None,
        passed=counts["passed"],
        failed=len(failures(head)),
        skipped=counts["skipped"],
        already_failing=len(blame.already_failing),
        seconds=head.run.seconds,
    )
