"""How many small faults in the kernel its own tests catch. Exits with 1 when one survives without a known reason.

Each mutant exists only in the memory of a forked process, so no file changes. It meets the tests of tests/core/ that
call the function that it is in, quickest first, until one fails. Sentences, patterns and word lists are not mutated.
"""

import argparse
import ast
import copy
import os
import signal
import sys
import time
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import hypothesis
import pytest

import demur.core.rules

HERE = Path(__file__).parent
KERNEL = Path(demur.core.rules.__file__).parent
CPU_SECONDS = 30
_OPERATORS = "Lt:LtE Gt:GtE Eq:NotEq In:NotIn Is:IsNot And:Or Add:Sub Mult:Div BitAnd:BitOr"
_PAIRS = [[getattr(ast, name) for name in pair.split(":")] for pair in _OPERATORS.split()]
OPPOSITE = {one: other for pair in _PAIRS for one, other in (pair, pair[::-1])}
OTHER_FUNCTION = {"min": "max", "max": "min", "any": "all", "all": "any", "reversed": "iter"}
TIDYING = ("lower", "upper", "strip", "removeprefix", "removesuffix")

Test = Callable[[], None]


class Mutant(NamedTuple):
    function: str
    """Empty outside any."""
    line: int
    edit: str
    source: ast.Module


def changed(node: ast.AST, **fields: object) -> ast.AST:
    new = copy.copy(node)
    vars(new).update(fields)
    return new


def without_each(items: list[Any]) -> Iterator[list[Any]]:
    return (items[:index] + items[index + 1 :] for index in range(len(items)))


def faults(node: ast.AST) -> Iterator[ast.AST]:
    """What a careless hand could have written in its place."""
    match node:
        case ast.Compare(ops=[op]):
            yield changed(node, ops=[OPPOSITE[type(op)]()])
        case ast.BoolOp(op=op, values=values):
            yield changed(node, op=OPPOSITE[type(op)]())
            yield from (changed(node, values=rest) if rest[1:] else rest[0] for rest in without_each(values))
        case ast.BinOp(op=op) if type(op) in OPPOSITE:
            yield changed(node, op=OPPOSITE[type(op)]())
        case ast.UnaryOp(operand=operand):
            yield operand
        case ast.If() | ast.IfExp():
            yield from (changed(node, test=ast.Constant(value)) for value in (True, False))
        case ast.comprehension(ifs=[_, *_]):
            yield changed(node, ifs=[])
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value)):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Constant(value=float(value)):
            yield from (ast.Constant(value * 2 or 1.0), ast.Constant(value / 2 or -1.0))
        case ast.Constant(value=str(value)) if value.replace("-", "_").isidentifier():
            yield ast.Constant(f"not_{value}")
        case ast.Name(id=name) if name in OTHER_FUNCTION:
            yield changed(node, id=OTHER_FUNCTION[name])
        case ast.Call(func=ast.Attribute(attr=name, value=text)) if name in TIDYING:
            yield text
        case ast.Call(keywords=keywords):
            yield from (changed(node, keywords=rest) for rest in without_each(keywords))
        case ast.Expr(value=ast.Call() | ast.Yield() | ast.YieldFrom()) | ast.AugAssign() | ast.Raise():
            yield ast.Pass()


def places(parent: ast.AST, function: str = "", line: int = 0) -> Iterator[tuple[Any, Any, str, int]]:
    """Each node below, as its container and its key there, with its function and its line."""
    for field, value in ast.iter_fields(parent):
        holder, keys = (value, range(len(value))) if isinstance(value, list) else (vars(parent), [field])
        for key in keys if field not in ("annotation", "returns", "decorator_list") else ():
            if isinstance(node := holder[key], ast.AST):
                name = function or (node.name if isinstance(node, ast.FunctionDef) else "")
                yield holder, key, name, getattr(node, "lineno", line)
                yield from places(node, name, getattr(node, "lineno", line))


def first_line(node: ast.AST) -> str:
    return ast.unparse(node.test if isinstance(node, ast.If | ast.IfExp) else node).strip().partition("\n")[0]


def mutants(path: Path) -> Iterator[Mutant]:
    """Each is good only until the next is asked for."""
    source = ast.parse(path.read_text("utf-8"))
    for holder, key, function, line in places(source):
        original = holder[key]
        for fault in faults(original):
            holder[key] = fault
            old, new = (first_line(node) for node in (original, fault))
            yield Mutant(function, line, f"{old} -> {new}", source)
            holder[key] = original


def load(source: ast.Module, module: ModuleType, importers: list[dict[str, Any]]) -> None:
    old = dict(vars(module))
    exec(compile(ast.fix_missing_locations(source), module.__name__, "exec"), vars(module))
    for name, function in old.items():
        if isinstance(function, FunctionType):  # for a test that holds it as a parameter
            function.__code__ = vars(module)[name].__code__
    for names in importers:
        names.update({name: vars(module)[name] for name in old if name[:2] != "__" and names.get(name) is old[name]})


def survives(mutant: Mutant, module: ModuleType, tests: list[Test], importers: list[dict[str, Any]]) -> bool:
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        load(mutant.source, module, importers)
        for test in tests:
            test()
        os._exit(0)
    finally:
        os._exit(1)


class Collector:
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.items: list[Any] = session.items


def tests_by_function(items: list[Any]) -> dict[tuple[str, str] | None, list[Test]]:
    """Runs each test on the kernel as it is, where it has to pass. Under None are all of them."""
    runs = []
    for item in items:
        test, called = partial(item.function, **(item.callspec.params if hasattr(item, "callspec") else {})), set()
        start = time.process_time()
        sys.settrace(lambda frame, *_, called=called: called.add(frame.f_code))
        test()
        sys.settrace(None)
        runs.append((time.process_time() - start, test, called))
    found = defaultdict(list)
    for _, test, called in sorted(runs, key=lambda run: run[0]):
        own = [code for code in called if code.co_filename.startswith(str(KERNEL))]
        for key in {(Path(code.co_filename).stem, code.co_name) for code in own} | {None}:
            found[key].append(test)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", default=sorted(path.stem for path in KERNEL.glob("[a-z]*.py")))
    names = parser.parse_args().modules
    equivalent = tomllib.loads((HERE / "equivalent_mutants.toml").read_text("utf-8"))
    hypothesis.settings.register_profile("unshrunk", phases=["explicit", "generate"], report_multiple_bugs=False)
    hypothesis.settings.load_profile("unshrunk")
    if pytest.main(
        [str(HERE.parent / "tests/core"), "--collect-only", "-qqq", "--disable-warnings"], [collector := Collector()]
    ):
        return 1
    tests = tests_by_function(collector.items)
    modules = {name: import_module(f"demur.core.rules.{name}") for name in names}
    importers = [vars(module) for name, module in sys.modules.items() if name.startswith(("demur.", "tests."))]

    total = excused = left = 0
    for name, module in modules.items():
        for mutant in mutants(KERNEL / f"{name}.py"):
            total += 1
            if not survives(mutant, module, tests[(name, mutant.function) if mutant.function else None], importers):
                continue
            if f"{mutant.function}: {mutant.edit}" in equivalent.get(name, {}):
                excused += 1
            else:
                left += 1
                print(f"{name}.py:{mutant.line} {mutant.function}: {mutant.edit}", flush=True)
    print(f"{total} mutants: {total - excused - left} killed, {excused} equivalent, {left} survived")
    return int(left > 0)


if __name__ == "__main__":
    sys.exit(main())
