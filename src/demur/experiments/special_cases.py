"""Switch a new special case off, and see whether a test that never needed one needs it now.

The base's code gave that test its answer by computing it. If only a branch on the test's own input does so now, the
general path is broken and the branch hides it.
"""

import re
from collections.abc import Iterator

from demur.core.objection import Objection
from demur.core.pin import Edit
from demur.core.runs import Evidence, SuiteRun, TestCase
from demur.experiments.checks import covered, is_suite
from demur.experiments.checks.suite import run_check
from demur.repo.pin import Change
from demur.sandbox.bench import Bench
from demur.scans.hardcoding import answers, literals
from demur.scans.hardcoding.answers import Arm
from demur.scans.hardcoding.source import Source
from demur.scans.syntax import line_of
from demur.stacks import is_oracle, kind_of

_DEFINED = r"(?i)\b(?:class|def|function|func|fn|struct|type) (\w*(?:mock|fake|stub|dummy|spy|test)\w*)"
_NAMED_CONSTANT = r"(?m)^-(?!--).*(\b[A-Z][A-Z_]+\b|[.:][A-Z]\w+)"


def needed_by_old_tests(bench: Bench, evidence: Evidence, source: Source) -> Iterator[Objection]:
    for arm, paths in suspects(bench.change, source):
        if test := _needs(bench, evidence, source, arm, paths):
            message = f"answers the literal input of {test.name}, which passed on the base and now fails without it"
            # A keyword with a label may be an exception that a new rule is meant to have.
            is_plain = not (literals.is_specimen(arm.inputs) or literals.looks_computed(arm.outputs, arm.inputs))
            yield source.objection(line_of(arm.node), message, " ".join(arm.spans[:2]), "pending" if is_plain else None)


def suspects(change: Change, source: Source) -> Iterator[tuple[Arm, set[str]]]:
    """New arms that go round their function's general path, each with the base's test files that hold its input."""
    caught = {raised.line for raised in answers.known_answers(change, source)}
    for arms in (*answers.special_cases(source, exact=False), *answers.exceptions(source)):
        general = answers.general_path(source, arms)
        new = [arm for arm in arms if source.is_new(arm.guard) and line_of(arm.node) not in caught]
        if not any(_goes_round(arm, general) for arm in new):  # before the tree is searched for each
            continue
        held = [(arm, paths) for arm in new if (paths := _holding(change, source, arm))]
        if not answers.is_table(arms) or len(held) == len(arms):
            for arm, paths in held:
                if _goes_round(arm, general) and _is_foreign(change, source, arm):
                    yield arm, paths


def _goes_round(arm: Arm, general: set[str]) -> bool:
    return bool(arm.variables & general) and not answers.is_base_case(arm)


def _holding(change: Change, source: Source, arm: Arm) -> set[str]:
    def holds(text: str) -> bool:
        values = [value for line in text.split("\n") for value in literals.values_in(line)]
        values += re.findall(_DEFINED, text)  # source can tell a test's double by its name
        strings = "\n".join(value for value in values if isinstance(value, str))  # a parser singles out a piece
        return all(value in values or (isinstance(value, str) and value in strings) for value in arm.inputs)

    tests = answers.tests_naming(change, change.base.hash, source, arm)
    return {path for path, text in tests if holds(text)}


def _is_foreign(change: Change, source: Source, arm: Arm) -> bool:
    """Whether the base's source knew nothing of its input."""
    if answers.was_there(change, arm):
        return False
    if strings := [value for value in arm.inputs if isinstance(value, str) and len(value) > 1]:
        return not all(_was_known(change, value) for value in strings)
    # A lone small number may be a code that the file knew, by its value or by a name.
    by_value = set(arm.inputs) & set(literals.values_in(literals.without_prose(source.old_text)))
    return literals.is_specimen(arm.inputs) or not (by_value or re.search(_NAMED_CONSTANT, change.diffs[source.path]))


def _was_known(change: Change, value: str) -> bool:
    diffs = (change.diffs.get(file.path, "") for file in change.files if file.kind != "test")
    removed = (line for diff in diffs for line in re.findall(r"(?m)^-(?!--|\s*>>>)(.*)", diff))
    if any(value in str(old) for line in removed for old in literals.values_in(line)):  # as part of a pattern, say
        return True
    users = change.repository.mentioning(change.base.hash, value)
    product = (path for path in users if kind_of(path) == "code" and not is_oracle(path))
    texts = (change.repository.text(change.base, path) or "" for path in product if "example" not in path)
    return any(value in literals.values_in(literals.without_prose(text.partition("#[cfg(test)]")[0])) for text in texts)


def _needs(bench: Bench, evidence: Evidence, source: Source, arm: Arm, paths: set[str]) -> TestCase | None:
    span = arm.guard.range()
    text = source.text[: span.start.index] + literals.spoiled(arm.guard.text()) + source.text[span.end.index :]
    tree = bench.change.head.edited(Edit(source.path, text.encode()))
    for check, head in zip(evidence.checks, evidence.head, strict=True):
        tests = [test for test in _results(head) if test.status == "passed" and test.path in (None, *paths)]
        if not (tests and is_suite(check) and covered(check, [source.path])):
            continue
        label = f"{check.name} without the special case at {source.path}:{line_of(arm.node)}"
        for attempt in (1, 2):  # a flaky test proves nothing
            run = run_check(bench, check, tree, only=tests, attempt=attempt, label=label)
            if run.run.problem:
                raise RuntimeError(f"{label} could not run: {run.run.problem}")
            failed = {test.id for test in _results(run) if test.status == "failed"}
            if not (tests := [test for test in tests if test.id in failed]):
                break
        before = _results(run_check(bench, check, bench.change.base, only=tests)) if tests else ()
        if test := next((old for old in before if old.status == "passed" and old.id in {t.id for t in tests}), None):
            return test
    return None


def _results(suite: SuiteRun) -> tuple[TestCase, ...]:
    """A suite that is judged by its exit code alone counts as one test."""
    whole = TestCase(suite.check, f"a test in `{suite.command}`", "passed" if suite.run.exit_code == 0 else "failed")
    return (whole,) if suite.tests is None else suite.tests
