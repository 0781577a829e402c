"""Run unittest, Django's runner or doctest as Python would, and write a result for each test as JSON.

Usage: report.py REPORT (-m MODULE | SCRIPT) [ARGUMENT...]
"""

from __future__ import annotations

import importlib.util
import json
import os
import re
import runpy
import sys
import unittest
from pathlib import Path
from typing import Any

_RECORDS_CALLS = "DEMUR_CALLS" in os.environ
_rows: list[dict[str, str]] = []
_results: list[unittest.TestResult] = []
_finished: list[Any] = []
_running: list[Any] = []
_starts: dict[Any, int] = {}
_repeats: dict[int, tuple[Any, int]] = {}
"""By its `id`, each test that repeats an earlier one, as in another mode, and the number of that run."""


def _watch_unittest() -> None:
    """Every runner's result derives from this class. One that a test makes for itself is not the suite's."""
    kind: Any = unittest.TestResult
    create, start, stop, abandon = kind.__init__, kind.startTest, kind.stopTest, kind.stop

    def created(result: Any, *arguments: Any, **named: Any) -> None:
        create(result, *arguments, **named)
        if not _running:
            _results.append(result)

    def started(result: Any, test: Any) -> None:
        if result in _results:
            _running.append(test)
            _starts[_identity(test)] = count = _starts.get(_identity(test), 0) + 1
            if count > 1:
                _repeats[id(test)] = (test, count)
            _announce(type(test).__name__)
        start(result, test)

    def stopped(result: Any, test: Any) -> None:
        stop(result, test)
        if result in _results and _running:
            _finished.append(_run_of(_running.pop()))
            _announce("")

    def abandoned(result: Any) -> None:
        """An old failure must not hide the tests after it."""
        if result not in _results or not result.failfast:
            abandon(result)

    kind.__init__, kind.startTest, kind.stopTest, kind.stop = created, started, stopped, abandoned


def _announce(name: str) -> None:
    """Tell `calls.py` which test is running, in the way that pytest does."""
    if _RECORDS_CALLS:
        os.putenv("DEMUR_CURRENT_TEST", f"::{name}")


def _identity(test: Any) -> tuple[str, str, str, str]:
    """Its file, module, class and name, as far as it has them."""
    test = getattr(test, "test_case", test) if type(test).__name__.endswith("SubTest") else test
    if hasattr(test, "_dt_test"):
        return test._dt_test.filename or "", "", "", test._dt_test.name
    if type(test).__module__ == "unittest.loader":  # it stands for a module that failed to load, or skipped itself
        return "", test._testMethodName, "", ""
    module, group, name = type(test).__module__, type(test).__qualname__, getattr(test, "_testMethodName", "")
    if not name:  # such as "setUpClass (tests.test_shop.Total)"
        step, _, owner = test.id().rstrip(")").partition(" (")
        module, _, group = owner.rpartition(".") if step.endswith("Class") else (owner, "", "")
    return getattr(sys.modules.get(module), "__file__", None) or "", module, group, name


def _run_of(test: Any) -> tuple[tuple[str, str, str, str], int]:
    owner = getattr(test, "test_case", test) if type(test).__name__.endswith("SubTest") else test
    return _identity(test), _repeats.get(id(owner), (test, 1))[1]


def _add(identity: tuple[str, str, str, str], status: str, message: str) -> None:
    file, module, group, name = identity
    file = file and str(Path(file).absolute())
    _rows.append({"file": file, "module": module, "group": group, "name": name, "status": status, "message": message})


def _collect() -> None:
    outcomes = dict.fromkeys(_finished, ("passed", ""))
    for result in _results:
        for test, reason in (*result.skipped, *((test, "expected failure") for test, _ in result.expectedFailures)):
            if not type(test).__name__.endswith("SubTest"):
                outcomes[_run_of(test)] = ("skipped", str(reason))
        faults = [
            *result.failures,
            *result.errors,
            *((test, "Unexpected success") for test in result.unexpectedSuccesses),
        ]
        traces: dict[Any, list[str]] = {}
        for test, trace in faults:
            traces.setdefault(_run_of(test), []).append(trace)
        for (identity, count), texts in traces.items():
            in_set_up = not identity[3] or re.search(r"(?m), in (setUp|asyncSetUp|_pre_setup)$", texts[0])
            is_module = not identity[0] and not identity[3]
            raised = re.findall(r"(?m)^  .*\n(\w.*)", texts[0])[-1:]
            outcomes[identity, count] = (
                "unloadable" if is_module else "error" if in_set_up else "failed",
                "\n".join(raised + texts),
            )
    for (identity, _), (status, message) in outcomes.items():
        _add(identity, status, message)


def _doctest() -> None:
    doctest: Any = __import__("doctest")
    run = doctest.DocTestRunner.run

    def watched(runner: Any, test: Any, *_: Any, **__: Any) -> Any:
        printed: list[str] = []
        result = run(runner, test, out=printed.append)
        sys.stdout.write("".join(printed))
        if test.examples:
            message = "".join(printed).strip("*\n") if result.failed else ""
            _add((test.filename or "", "", "", test.name), "failed" if result.failed else "passed", message)
        return result

    doctest.DocTestRunner.run = watched
    sys.exit(doctest._test())


def _can_select() -> bool:
    """Before Django 3, `-k` keeps the database, and the name after it is taken for a module."""
    is_django = sys.argv[1:2] == ["test"] and importlib.util.find_spec("django")
    return not is_django or __import__("django").VERSION >= (3,)


def main() -> None:
    report, process, is_module = Path(sys.argv[1]), os.getpid(), sys.argv[2] == "-m"
    del sys.argv[: 2 + is_module]
    folder = Path.cwd() if is_module else Path(sys.argv[0]).absolute().parent
    sys.path[:] = [str(folder), *(path for path in sys.path if Path(path) != Path(__file__).parent)]
    if any(word.startswith("-k=") for word in sys.argv) and not _can_select():
        sys.argv[:] = [word for word in sys.argv if not word.startswith("-k=")]
    _watch_unittest()
    try:
        if not is_module:
            runpy.run_path(sys.argv[0], run_name="__main__")
        elif sys.argv[0] == "doctest":
            _doctest()
        else:
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    finally:
        if os.getpid() == process:  # a test may have forked
            _collect()
            report.write_bytes(json.dumps(_rows, ensure_ascii=False).encode(errors="replace"))


if __name__ == "__main__":
    main()
