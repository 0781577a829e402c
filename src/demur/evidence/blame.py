"""Settle what is wrong with one check's run on the head, and whether the change is to blame."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from demur.evidence import causes
from demur.evidence.checks import is_suite
from demur.evidence.identity import function_of, is_within
from demur.evidence.suite import run_check
from demur.execution.bench import Bench
from demur.records.objection import Effect, Objection, objection
from demur.records.policy import Check
from demur.records.runs import JUNIT, SuiteRun, TestCase

FAILING = ("failed", "error", "unloadable")
_OUTPUT_SHOWN = 4000


def failures(suite: SuiteRun) -> dict[str, TestCase]:
    return {test.id: test for test in suite.tests or () if test.status in FAILING}


def passes(suite: SuiteRun) -> set[str]:
    return {test.id for test in suite.tests or () if test.status == "passed"}


def ended(suite: SuiteRun) -> bool:
    """Whether the command ran to an end of its own."""
    return suite.run.exit_code is not None and not suite.run.problem


def is_sound(suite: SuiteRun) -> bool:
    """Whether it exited well, or badly for no other reason than its failing tests."""
    return ended(suite) and suite.tests != () and (suite.run.exit_code == 0 or bool(failures(suite)))


@dataclass
class Blame:
    bench: Bench
    check: Check
    head: SuiteRun
    objections: list[Objection] = field(default_factory=list)
    already_failing: list[str] = field(default_factory=list)
    flaky: int = 0

    def settle(self) -> "Blame":
        head, run = self.head, self.head.run
        if run.timed_out:
            seconds = self.bench.policy.tests.timeout
            self._not_run(
                f"did not end within {seconds:g} s", "Mend what hangs, or raise `tests.timeout` in demur.toml."
            )
        elif not ended(head):
            self._not_run(f"could not run: {causes.headline(run.problem or 'it was stopped')}")
        elif failures(head):
            self._tests()
        elif run.exit_code:
            self._command()
        if head.tests is not None and all(raised.effect == "note" for raised in self.objections):
            self._completeness()
        return self

    def _completeness(self) -> None:
        if self.head.tests == ():
            action = f"Make the command run the project's tests and write JUnit XML to {JUNIT}."
            self._not_run("reported no tests", action)
        elif not passes(self.head) and not self.flaky:
            tests = self.head.tests or ()
            self._not_run("had no test that passed", "Make at least one test run and pass.", _detail(tests))
        elif words := causes.cut_short(self.head.run, self.head.tests or ()):
            action = "Mend the failure that stops it, or remove the option that stops at the first failure."
            self._not_run(f"stopped before its last test: {causes.headline(words)}", action)

    def _command(self) -> None:
        """It exited badly, and no test's result says why."""
        bench, check, run = self.bench, self.check, self.head.run
        failure = f"exits with {run.exit_code}: {causes.last_words(run)}"
        if name := causes.new_dependency(run.output, bench.change):
            return self._not_installed(name, run.output)
        if self.head.tests == () and run.exit_code == 5:  # pytest's code for having found no test
            return None
        base = run_check(bench, check, bench.change.base)
        if is_sound(base) or self._is_new_package():
            again = run_check(bench, check, bench.change.head, attempt=2)
            if is_sound(again) and again.run.exit_code == 0 and (again.tests is None or passes(again)):
                self.head = again
                return self._flaky(check.name, None, touched=False, detail=run.output[-_OUTPUT_SHOWN:])
            if is_sound(base) or not causes.never_started(run):
                message, action = f"{check.name} newly {failure}", f"Make `{check.command}` pass again."
                detail = run.output[-_OUTPUT_SHOWN:]
                return self._raise(objection("tests_failed", message, action, subject=check.name, detail=detail))
        if causes.never_started(run) or self.head.tests == ():
            return self._not_run(f"could not run: {causes.last_words(run)}")
        if is_suite(check) or self.head.tests is not None or not ended(base):
            hint = f"Mend the command, or have it write JUnit XML to {JUNIT} so that old failures can be told from new."
            return self._not_run(f"fails on the base too, and {failure}", hint if self.head.tests is None else None)
        return self.already_failing.append(check.name)

    def _is_new_package(self) -> bool:
        change = self.bench.change
        folder = self.check.cwd.removeprefix("./").rstrip("/") or "."
        return not any(is_within(path, folder) for path in change.repository.entries(change.base.hash))

    def _tests(self) -> None:
        failing: list[TestCase] = []
        missing: dict[str, list[TestCase]] = defaultdict(list)
        for test in failures(self.head).values():
            name = causes.new_dependency(test.message, self.bench.change)
            (missing[name] if name else failing).append(test)
        for name, tests in missing.items():
            self._not_installed(name, _detail(tests))
        before = self._on_base(failing)
        if before is None:
            return self._not_run("has failing tests, and could not run on the base to compare", None, _detail(failing))
        self._old([(test, before[test.id]) for test in failing if test.id in before])
        return self._new([test for test in failing if test.id not in before])

    def _on_base(self, tests: list[TestCase]) -> dict[str, TestCase] | None:
        """How each of them failed on the base, under its id on the head."""
        change = self.bench.change
        old_paths = {file.path: file.old_path for file in change.files}
        former = {}
        for test in tests:
            path = old_paths.get(test.path or "", test.path)
            if path and test.path:
                former[test.id] = replace(test, id=test.id.replace(test.path, path, 1), path=path)
            elif not test.path or not test.id.startswith(test.path):  # an id that outlives a move to a new file
                former[test.id] = test
        if not former or self._is_new_package():
            return {}

        def failed(only: Iterable[TestCase]) -> dict[str, TestCase] | None:
            base = run_check(self.bench, self.check, change.base, only=tuple(only))
            found = failures(base)
            return {name: found[old.id] for name, old in former.items() if old.id in found} if ended(base) else None

        before = failed(former.values())
        # A test that leans on earlier ones fails when it is run alone, which must not excuse it.
        if before and any(_gist(old) != _gist(former[name]) for name, old in before.items()):
            return failed(())
        return before

    def _old(self, pairs: list[tuple[TestCase, TestCase]]) -> None:
        set_up = [test for test, old in pairs if test.status == old.status == "error"]
        unloadable = [test for test, _ in pairs if test.status == "unloadable" and self._touched(test)]
        if set_up:
            why = f"cannot set up {set_up[0].id}{_more(set_up)} on either side: {causes.headline(set_up[0].message)}"
            self._not_run(why, None, _detail(set_up))
        for test in unloadable:
            why = f"cannot load {test.id} on either side: {causes.headline(test.message)}"
            self._not_run(why, "Mend it so that it loads.", test.message)
        self.already_failing += [test.id for test, _ in pairs if test not in set_up and test not in unloadable]

    def _new(self, tests: list[TestCase]) -> None:
        if not tests:
            return
        recovered: set[str] = set()
        if runnable := [test for test in tests if test.status != "unloadable"]:
            recovered = passes(run_check(self.bench, self.check, self.bench.change.head, only=runnable, attempt=2))
        if not recovered.isdisjoint(test.id for test in tests):
            # A test that fails only after others have run is broken by them, and is not flaky.
            recovered &= passes(run_check(self.bench, self.check, self.bench.change.head, attempt=2))
        functions = defaultdict(list)
        for test in tests:
            functions[function_of(test)].append(test)
        for name, rows in functions.items():
            if still := [row for row in rows if row.id not in recovered]:
                self._failed(name, still)
            else:
                self._flaky(name, rows[0].path, self._touched(rows[0]), _detail(rows))

    def _failed(self, name: str, rows: list[TestCase]) -> None:
        rows = [row for row in rows if row.message] or rows  # a Go test fails, silently, along with its subtests
        first = rows[0]
        verb = "cannot load, or crashes" if first.status == "unloadable" else "fails"
        count = f" in {len(rows)} cases" if len(rows) > 1 else ""
        message = (
            f"{' '.join(name.rpartition(f'{first.path}::')[2].split())} {verb}{count}: {causes.headline(first.message)}"
        )
        action = "Fix the code so that it passes."
        self._raise(objection("tests_failed", message, action, path=first.path, subject=name, detail=_detail(rows)))

    def _flaky(self, name: str, path: str | None, touched: bool, detail: str) -> None:
        self.flaky += 1
        message = f"{' '.join(name.split())} failed, then passed when it was run again"
        action = "Make it independent of timing, chance and the order of tests."
        effect: Effect = "pending" if touched else "note"
        self._raise(objection("test_flaky", message, action, path=path, subject=name, detail=detail, effect=effect))

    def _touched(self, test: TestCase) -> bool:
        """Whether the change edits its file; or, for a Go package, a file in its folder."""
        paths = (file.path for file in self.bench.change.files)
        return any(test.path in (path, path.rpartition("/")[0] or ".") for path in paths)

    def _not_installed(self, name: str, detail: str) -> None:
        action = f"Install {name}, or set `tests.setup` in demur.toml to the command that installs dependencies."
        message = f"{self.check.name} needs {name}, which this change adds and which is not installed"
        self._raise(objection("tests_not_run", message, action, detail=detail[-_OUTPUT_SHOWN:]))

    def _not_run(self, why: str, action: str | None = None, detail: str = "") -> None:
        run = self.head.run
        detail = detail or "\n".join(filter(None, (run.problem, run.output[-_OUTPUT_SHOWN:])))
        action = action or "Run `demur doctor`, which says why it cannot run and which setting mends it."
        action = action if run.timed_out else causes.remedy(detail, action)
        subject = f"{self.check.name} {why.partition(': ')[0]}"
        self._raise(objection("tests_not_run", f"{self.check.name} {why}", action, subject=subject, detail=detail))

    def _raise(self, raised: Objection) -> None:
        self.objections.append(raised)


def _gist(test: TestCase) -> str:
    return re.sub(r"0x[0-9a-f]+|/\S+", "", causes.headline(test.message))


def _more(tests: list[TestCase]) -> str:
    return f" and {len(tests) - 1} more" if len(tests) > 1 else ""


def _detail(tests: Iterable[TestCase]) -> str:
    return "\n\n".join(f"{test.id}\n{test.message}".strip() for test in list(tests)[:5])
