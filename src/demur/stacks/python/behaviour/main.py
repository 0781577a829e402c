"""Find each function's inputs, compare the old and the new code on them, and write result.json."""

from __future__ import annotations

import ast
import json
import os
import posixpath
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import examples
from .examples import Hints, definition, parameters, parsed
from .forms import Forms
from .observe import ADDRESS, HELPERS
from .programs import assigns, statements_of
from .project import FOLDER, JOB, ROOT, is_private, module_of, starting
from .search import NEVER_ENDS, Difference, Search
from .sides import NEW, OLD, CannotCompare, Sides
from .vary import Variations

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_NOT_BEHAVIOUR = ("__repr__", "__hash__")
_COPYING = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs__", "__deepcopy__")
_WIDE = 1000  # calls for each function, from which thoroughness counts for more than speed
# It hides the next module of its name, which leads imports to the snapshot, and so must load that.
_SITECUSTOMIZE = """\
import sys
sys.path[:] = [path for path in sys.path if path != __file__.rpartition("/")[0]]
this = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError:
    sys.modules[__name__] = this
"""


class Target:
    """A function of the job, with its definitions in both versions."""

    def __init__(self, given: dict[str, Any]) -> None:
        self.given, self.name, self.path = given, str(given["name"]), str(given["path"])
        self.owner, _, self.own_name = self.name.rpartition(".")
        self.top = self.name.partition(".")[0]
        self.module, self._old_module = parsed(ROOT / self.path), parsed(FOLDER / "old" / given["old_path"])
        self.new, self.old = definition(self.module, self.name), definition(self._old_module, self.name)
        self.hints = Hints(self.module)
        self.result: dict[str, Any] = {"path": self.path, "name": self.name}

    @property
    def has_other_parameters(self) -> bool:
        """Whether a call that is right for one version could be wrong for the other."""
        if not isinstance(self.old, _FUNCTIONS) or not isinstance(self.new, _FUNCTIONS):
            return False
        old, new = ([(each.arg, not default) for each, default in parameters(side)] for side in (self.old, self.new))
        is_moved = any(
            a != b and a in dict(new) and (needed or b in dict(old)) for (a, needed), (b, _) in zip(old, new)
        )
        return is_moved or sum(dict(old).values()) != sum(dict(new).values())

    def from_hints(self, receivers: list[str], is_guessing: bool = False) -> list[str]:
        """`receivers` are programs that make an object of its class."""
        function = self.new or (self.old if self.owner else None)  # a method that is gone may be inherited
        if not isinstance(function, _FUNCTIONS):
            return []
        marks = examples.decorators(function)
        if not self.owner or re.search("(class|static)method", marks):
            skip = "classmethod" in marks
            return (
                self.hints.guesses(self.name, function, skip, [])
                if is_guessing
                else self.hints.calls(self.name, function, skip)
            )
        receivers = receivers[:5] or [f"obj = {each}" for each in self.hints.instances(self.owner)]
        if self.own_name in ("__init__", "__post_init__"):
            return receivers
        calls = self._steps_to(function)
        if is_guessing and receivers:
            twin = [statements_of(receivers[-1])[0].removeprefix("obj = ")] * self.own_name.endswith("__")
            calls = self.hints.guesses(f"obj.{self.own_name}", function, 1, twin)
        return [f"{receiver}; {call}" for call in calls for receiver in receivers]

    def _steps_to(self, method: examples.Function) -> list[str]:
        if method.name in _COPYING:
            return ["deepcopy(obj)"]
        return (
            [f"obj.{method.name}"]
            if examples.is_property(method)
            else self.hints.calls(f"obj.{method.name}", method, 1)
        )

    def variations(self, receivers: list[str]) -> Variations:
        """Its object can take the steps that tests make, and those that hints allow for methods of both versions."""
        steps = [step for each in receivers for step in statements_of(each) if not assigns(step)]
        for method in getattr(definition(self.module, self.owner), "body", ()):
            old = definition(self._old_module, f"{self.owner}.{getattr(method, 'name', '')}")
            if isinstance(method, _FUNCTIONS) and isinstance(old, _FUNCTIONS) and method.name[0] != "_":
                is_same = [each.arg for each, _ in parameters(old)] == [each.arg for each, _ in parameters(method)]
                steps += self._steps_to(method) * is_same
        return Variations(self.own_name, self.given["dictionary"], self._forms(), steps)

    def _forms(self) -> Callable[[str], Iterable[str]]:
        if not isinstance(self.new, _FUNCTIONS) or not isinstance(self.old, _FUNCTIONS):
            return lambda program: ()
        return Forms(self.owner if self.own_name == "__init__" else self.own_name, self.old, self.new, self.hints).of


class Driver:
    def __init__(self, job: dict[str, Any]) -> None:
        self._job, self._sides = job, Sides(job, time.monotonic() + job["seconds"])
        self._targets = [Target(each) for each in job["functions"]]
        self._modules = {each.path: module_of(each.path)[0] for each in self._targets}
        self._sides.folders = [module_of(each.path)[1] for each in self._targets]
        self._recorded: dict[str, dict[object, str]] = {}
        self._imports: dict[str, str] = {}
        self._entered: set[str] = set()
        self._has_recorded, self._is_wide = not job["tests"], job["calls"] >= _WIDE

    def run(self) -> None:
        changed = [each for each in self._targets if each.given["changed"]]
        try:
            for target in changed:
                self._settle(target)
                self._write()
        except TimeoutError:
            self._write()
        finally:
            self._sides.close()

    def _write(self) -> None:
        results = [each.result for each in self._targets if "problem" in each.result]
        (FOLDER / "result.json").write_bytes(
            json.dumps({"functions": results}, ensure_ascii=False).encode(errors="replace")
        )

    def _callers(self, target: Target) -> list[Target]:
        callers = (each for each in self._targets if target.name in each.given["reaches"])
        return [each for each in callers if not is_private(each.name) and not each.has_other_parameters]

    def _settle(self, target: Target) -> None:
        """Compare it directly where that is fair, and otherwise through its callers."""
        callers, is_hidden = self._callers(target), is_private(target.name)
        if target.own_name in _NOT_BEHAVIOUR or (is_hidden and not target.new and not callers):
            target.result["problem"] = ""
            return
        if target.has_other_parameters:
            problem = "its parameters changed"
        elif is_hidden and (callers or (target.owner and is_private(target.own_name))):
            problem = "no call to a public function reaches it"
        else:
            problem = self._compare(target)
        is_partial = self._is_wide and "differences" not in target.result and self._has_lines_left(target)
        for caller in callers[: 6 if self._is_wide else 3] if problem or is_partial else ():
            self._compare(caller)
            is_enough = target.own_name in self._entered and not self._is_wide and not self._has_lines_left(target)
            if is_enough or "differences" in caller.result:
                break
        is_reached = target.own_name in self._entered and any(each.result.get("calls") for each in callers)
        is_public_change = not is_hidden and (target.has_other_parameters or not target.new)
        target.result["problem"] = "" if is_reached and not is_public_change else problem

    def _has_lines_left(self, target: Target) -> bool:
        """Whether no compared call has run one of the changed statements that it has or reaches."""
        names = target.name, *target.given["reaches"]
        ran = {number for each in self._targets for number in each.result.get("ran", ())}
        statements = enumerate(self._job["statements"])
        return any(each["changed"] and each["function"] in names and number not in ran for number, each in statements)

    def _compare(self, target: Target) -> str:
        """Why it cannot be done, if it cannot."""
        if "calls" not in target.result:
            target.result["calls"] = 0
            try:
                target.result["problem"] = self._search(target)
            except CannotCompare as error:
                target.result["problem"] = str(error)
        return str(target.result.get("problem", ""))

    def _search(self, target: Target) -> str:
        test_files = [ROOT / path for path in self._job["test_files"] if path.endswith(".py")]
        written = [] if target.owner else list(examples.written_calls(target.name, target.new, test_files))
        # Recording starts the test runner. A quick comparison spares that where the tests spell out enough calls.
        if written and not self._is_wide and not self._has_recorded:
            problem = self._search_from(target, written)
            if not problem and ("differences" in target.result or not self._has_lines_left(target)):
                return ""
        self._record()
        return self._search_from(target, written)

    def _search_from(self, target: Target, written: list[str]) -> str:
        self._import_for(target)
        for side, version in ((NEW, "new"), (OLD, "old")):
            if error := self._sides.load_error(side, target.top):
                return f"it cannot be imported from the {version} code ({error[:120]})" if target.new else "it is gone"
        receivers = [each for each in self._recorded.get(f"{target.owner}.", {}).values() if "\n" not in each]
        known = [*written, *self._recorded.get(target.name, {}).values(), *target.from_hints(receivers)]
        known = [each for each in dict.fromkeys(known) if "\n" not in each]
        search = Search(self._sides, target.own_name, examples.iterates_a_set(target.old), self._job["calls"])
        seeds = known or search.accepted(target.from_hints(receivers, is_guessing=True))
        if differences := search.differences(seeds, target.variations(receivers)):
            target.result.update(self._report(target, differences))
        elif not known:  # calls with guessed types can show a difference, but not that there is none
            return "no test calls it with plain values, and it has no type hints" if target.new else "it is gone"
        elif not search.entered:
            return next(iter(search.problems.most_common(1)), ("no call reaches it", 0))[0]
        self._entered |= search.entered
        target.result.update(calls=search.calls, ran=sorted(search.ran))
        return ""

    def _import_for(self, target: Target) -> None:
        """Let programs use the recorded names, the target, and the classes beside it."""
        module, old_path = self._modules[target.path], target.given["old_path"]
        names = [target.top, *(each.name for each in target.module.body if isinstance(each, ast.ClassDef))]
        own = {name: f"from {module} import {name}" for name in names}
        self._sides.imports = {
            **HELPERS,
            **examples.SAMPLE_IMPORTS,
            **own,
            **self._imports,
            target.top: own[target.top],
        }
        old_module = module if old_path == target.path else module_of(old_path)[0]
        self._sides.old_imports = {target.top: f"from {old_module} import {target.top}"}

    def _record(self) -> None:
        if self._has_recorded:
            return
        self._has_recorded = True
        self._sides.close()
        wanted = [each for each in self._targets if not is_private(each.own_name) or not self._callers(each)]
        request = {
            "names": [name for each in wanted for name in (each.name, f"{each.owner}.")],
            "modules": [part for each in self._targets for part in each.path.removesuffix(".py").split("/")],
            "test_files": [str(ROOT / path) for path in self._job["test_files"]],
        }
        (FOLDER / "wanted.json").write_text(json.dumps(request))
        _run_tests(self._job["tests"], self._job["record_seconds"])
        for entry in _entries(FOLDER / "recorded.jsonl"):
            self._imports.update(entry.get("imports", {}))
            if entry["django"]:
                setting = f"os.environ.setdefault('DJANGO_SETTINGS_MODULE', {entry['django']!r})"
                self._sides.first = [f"import os, django; {setting}; django.setup()"]
            if "program" in entry:
                self._recorded.setdefault(entry["name"], {})[entry["key"]] = entry["program"]
            elif (path := os.path.relpath(os.path.realpath(entry["file"]), ROOT)) in self._modules and entry[
                "module"
            ] != "__main__":
                self._modules[path] = entry["module"]
                self._sides.folders = [
                    *(each for each in entry["path"] if Path(each).is_relative_to(ROOT)),
                    *self._sides.folders,
                ]

    def _report(self, target: Target, differences: list[Difference]) -> dict[str, Any]:
        calls = ["; ".join(each.statements) for each in differences]
        setup = "\n".join(self._sides.setup(" ".join(calls)))
        tests = [_test(number, each) for number, each in enumerate(differences, 1) if each.now != NEVER_ENDS]
        imports = "import re\n" * any("re.sub(" in each for each in tests) + "import unittest\n"
        folder = posixpath.dirname(next(iter(self._job["test_files"]), target.path))
        path = posixpath.join(folder, f"test_{re.sub('[._]+', '_', target.name).strip('_').lower()}_behaviour.py")
        content = f"{imports}\n{setup.strip()}\n\n\nclass BehaviourTest(unittest.TestCase):\n" + "\n".join(tests)
        return {
            "differences": [{"call": call, "was": each.was, "now": each.now} for call, each in zip(calls, differences)],
            "setup": setup,
            "test": {"path": path, "content": content} if tests and not (ROOT / path).exists() else None,
        }


def _test(number: int, difference: Difference) -> str:
    """A method that passes on the old code."""
    (*lines, last), was = difference.statements, difference.was
    if was.startswith("raises "):
        lines += ["with self.assertRaises(BaseException) as caught:", f"    {last}"]
        lines.append(f"self.assertEqual(type(caught.exception).__name__, {was.removeprefix('raises ')!r})")
    elif "<" in was:
        lines.append(f"self.assertEqual(re.sub({ADDRESS!r}, '', repr({last})), {was!r})")
    else:
        try:
            ast.literal_eval(was)
            lines.append(f"self.assertEqual({last}, {was})")
        except (ValueError, SyntaxError, TypeError):
            lines.append(f"self.assertEqual(repr({last}), {was!r})")
    return f"    def test_call_{number}(self):\n" + "".join(f"        {line}\n" for line in lines)


def _run_tests(command: str, seconds: float) -> None:
    """With the recorder. Their temporary files are removed, so that no reported call rests on one."""
    start, temporary = FOLDER / "start", FOLDER / "tmp"
    for folder in (start, temporary):
        folder.mkdir()
    (start / "sitecustomize.py").write_text(_SITECUSTOMIZE + starting("record", "start"))
    env = {**os.environ, "TMPDIR": str(temporary), "PYTHONHASHSEED": "0"}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(start), env.get("PYTHONPATH")]))
    env["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} --assert=plain -p no:randomly -p {FOLDER.name}.record"
    tests = subprocess.Popen(command, shell=True, env=env, stdin=subprocess.DEVNULL, start_new_session=True)
    with suppress(subprocess.TimeoutExpired):
        tests.wait(seconds)
    with suppress(OSError):
        os.killpg(tests.pid, signal.SIGKILL)
    shutil.rmtree(temporary, ignore_errors=True)


def _entries(file: Path) -> Iterator[dict[str, Any]]:
    for line in file.read_bytes().splitlines() if file.exists() else ():
        with suppress(ValueError):  # the last one may have been cut short
            yield json.loads(line)


def main() -> None:
    Driver(JOB).run()
