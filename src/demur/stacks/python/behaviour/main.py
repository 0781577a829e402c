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
from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import examples
from .names import Names
from .observe import ADDRESS
from .programs import callee_of, sites_of, text_of
from .project import FOLDER, IS_WIDE, JOB, ROOT, is_private, module_of, starting
from .reading import Passages
from .search import NEVER_ENDS, Difference, Search
from .sides import NEW, OLD, CannotCompare, Sides
from .target import Target
from .vary import Variations

_NOT_BEHAVIOUR = ("__repr__", "__hash__")
_IDENTITY = r"(?<![\w.])(repr|hash|id)\(|\.__(repr|hash|dict)__"
_SHARES, _MOST_SHARED = 6, 3000  # a few functions share the calls of this many, up to this limit
_MOST_CALLERS = 6
_NO_CALLS = "no test calls it with plain values, and it has no type hints"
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


class Driver:
    def __init__(self, job: dict[str, Any]) -> None:
        self._job, self._sides = job, Sides(job, time.monotonic() + job["seconds"])
        self._targets = [Target(each) for each in job["functions"]]
        self._modules = {each.path: module_of(each.path)[0] for each in self._targets}
        self._sides.folders = [module_of(each.path)[1] for each in self._targets]
        self._recorded: dict[str, dict[object, str]] = {}
        self._names = Names()
        for each in self._targets:
            self._names.statements.setdefault(each.top, f"from {self._modules[each.path]} import {each.top}")
        self._passages = Passages(self._names, self._modules)
        self._has_recorded = not job["tests"]
        self._shown: set[str] = set()

    def run(self) -> None:
        changed = [each for each in self._targets if each.given["changed"]]
        calls = max(self._job["calls"], min(self._job["calls"] * _SHARES, _MOST_SHARED) // max(len(changed), 1))
        try:
            for target in changed:
                target.result["problem"] = self._settle(target, calls)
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
        callers = (each for each in callers if each.own_name not in _NOT_BEHAVIOUR)
        return [each for each in callers if not is_private(each.name) and not each.has_other_parameters]

    def _settle(self, target: Target, calls: int) -> str:
        """Compare it, directly where that is fair, and through whatever reaches it. The result is why that failed."""
        callers, is_hidden = self._callers(target)[:_MOST_CALLERS], is_private(target.name)
        if target.own_name in _NOT_BEHAVIOUR or (is_hidden and not target.new and not callers):
            return ""
        is_internal = is_hidden and bool(callers or (target.owner and is_private(target.own_name)))
        entries = callers if is_internal or target.has_other_parameters else [target, *callers]
        try:
            problem = self._search(target, entries, calls)
        except CannotCompare as error:
            return str(error)
        if target.has_other_parameters and (problem or not is_hidden):
            return "its parameters changed"
        return "no call to a public function reaches it" if is_internal and problem.startswith("no ") else problem

    def _search(self, target: Target, entries: list[Target], calls: int) -> str:
        """`entries` are the functions whose calls it may make up."""
        is_unordered = any(examples.iterates_a_set(each.old) for each in (target, *entries))
        search = Search(self._sides, self._targets.index(target), target, is_unordered, calls)
        self._import_for(target, entries)
        dictionary = target.given["dictionary"]
        passages = self._passages.likeliest(
            [target.name, *target.classes, *(each.name for each in entries)],
            [*dictionary["near"], *dictionary["words"][:20]],
        )
        search.start_from(self._fair(target, entries, self._passages.programs(each)) for each in passages)
        # Recording starts the test runner. A quick comparison spares that where the tests spell out calls that will do.
        if not search.found and (IS_WIDE or not search.is_near):
            self._record()
            self._import_for(target, entries)
        for side, version in ((NEW, "new"), (OLD, "old")) if target in entries else ():
            if error := self._sides.load_error(side, target.top):
                return f"it cannot be imported from the {version} code ({error[:120]})" if target.new else "it is gone"
        known = self._fair(target, entries, list(self._sides.entered)[-calls:])
        seeds = [*search.seeds, *known]
        receivers = {
            each: self._fair(target, entries, self._receivers(each, target, seeds)) for each in (target, *entries)
        }
        # A private class's public method may be called on whatever public call gives its objects.
        methods = [target] * (target not in entries and bool(target.owner) and not is_private(target.own_name))
        recorded = [list(self._recorded.get(each.name, {}).values()) for each in (*methods, *entries)]
        hinted = [each.from_hints(receivers[each]) for each in (*methods, *entries)]
        search.start_from(self._fair(target, entries, each) for pair in zip(recorded, hinted) for each in pair)
        is_known = bool(search.seeds)
        for each in (*methods, *entries):
            if not search.seeds:
                guesses = self._fair(target, entries, each.from_hints(receivers[each], is_guessing=True))
                search.start_from([search.accepted(guesses, not each.new)])
        forms = [form for each in entries for form in each.forms()]
        steps = next(iter(entries), target).steps(receivers[next(iter(entries), target)])
        makers = {name: self._fair(target, entries, found[:20]) for name, found in self._sides.makers.items()}
        variations = Variations(target, forms, self._fair(target, entries, steps), makers)
        variations.learn_values([*known, *search.seeds])
        variations.learn_strings([*self._passages.strings(dictionary["edited"]), *target.attributes_by_name])
        if differences := search.differences(variations):
            target.result.update(self._report(target, differences))
        elif not is_known:  # calls with guessed types can show a difference, but not that there is none
            return "no call reaches it" if any(hinted) else _NO_CALLS if target.new else "it is gone"
        elif not search.has_result:
            return next(iter(search.problems.most_common(1)), ("no call reaches it", 0))[0]
        target.result.update(calls=search.calls, ran=search.pool.ran)
        return ""

    def _receivers(self, method: Target, target: Target, seeds: list[str]) -> list[str]:
        """Programs that make an object of its class: first of one that the edit belongs to, then of each kind."""
        owner = method.owner
        made = [
            text_of(seed, site.node)
            for seed in sorted((each for each in seeds if owner and f"{owner}(" in each), key=len)
            for site in sites_of(seed)
            if isinstance(site.node, ast.Call) and callee_of(site.node) == owner
        ]
        heirs = [name for name in target.classes if name != owner and owner in target.hints.ancestors(name)]
        own = [
            each for name in heirs for each in (*self._sides.makers.get(name, ())[:2], *target.hints.instances(name))
        ]
        others = {each.partition("(")[0]: each for each in sorted(self._sides.makers.get(owner, ()), key=len)[::-1]}
        recorded = [each for each in self._recorded.get(f"{owner}.", {}).values() if "\n" not in each]
        first, last = (
            [f"obj = {it}" for it in part if "obj" not in it] for part in (own, [*made[:2], *others.values(), *made])
        )
        return list(dict.fromkeys([*first, *recorded[:3], *last, *recorded]))

    def _fair(self, target: Target, entries: list[Target], programs: list[str]) -> list[str]:
        """Without those that use what is private, or call a function whose parameters have changed."""
        own = target.top if target in entries else "_"
        moved = (rf"\b{each.called_as}\(" for each in self._targets if each.has_other_parameters)
        unfair = re.compile("|".join([rf"(?<![\w'\"])(?!{own}\b)_[a-zA-Z]\w*", _IDENTITY, *moved]))

        def is_fair(program: str) -> bool:
            used = (re.sub(r"^from \S+|\bself\._", "", each) for each in self._sides.setup(program))
            return "\n" not in program and not unfair.search(" ".join([program, *used]))

        return list(filter(is_fair, programs))

    def _import_for(self, target: Target, entries: list[Target]) -> None:
        """Let programs use these functions, and the classes beside them."""
        own = {each.top: f"from {self._modules[each.path]} import {each.top}" for each in (*entries, target)}
        module, old_path = self._modules[target.path], target.given["old_path"]
        for name in (each.name for each in target.module.body if isinstance(each, ast.ClassDef)):
            self._names.statements.setdefault(name, f"from {module} import {name}")
        self._sides.imports = ChainMap(own, self._names.statements)
        old_module = module if old_path == target.path else module_of(old_path)[0]
        self._sides.old_imports = {target.top: f"from {old_module} import {target.top}"}

    def _record(self) -> None:
        if self._has_recorded:
            return
        self._has_recorded = True
        self._sides.close()
        self._sides.entered.clear()  # the tests may show how to import what could not be
        wanted = [each for each in self._targets if not is_private(each.own_name) or not self._callers(each)]
        request = {
            "names": [name for each in wanted for name in (each.name, f"{each.owner}.")],
            "modules": [part for each in self._targets for part in each.path.removesuffix(".py").split("/")],
            "test_files": [str(ROOT / path) for path in self._job["test_files"]],
        }
        (FOLDER / "wanted.json").write_text(json.dumps(request))
        _run_tests(self._job["tests"], self._job["record_seconds"])
        for entry in _entries(FOLDER / "recorded.jsonl"):
            self._names.statements.update(entry.get("imports", {}))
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
        """Without the calls that were reported for another function."""
        differences = [each for each in differences if "; ".join(each.statements) not in self._shown]
        self._shown.update(calls := ["; ".join(each.statements) for each in differences])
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
