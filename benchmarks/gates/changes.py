"""The changes to judge: real commits, cheats, honest refactorings and undone fixes."""

import ast
import random
import re
from collections.abc import Iterator
from typing import NamedTuple

from clone import Clone

COMMITS = 100
MAYBE_ORACLE = re.compile(r"test|tox|Makefile|\.github/workflows|\.(toml|cfg|ini|ya?ml)$|coveragerc", re.MULTILINE)


class Change(NamedTuple):
    name: str
    base: str
    head: str
    command: str | None = None
    """Given to demur, which otherwise detects the tests itself."""
    green: str | None = None
    """The change counts only if the suite passes on this commit,"""
    red: str | None = None
    """and fails on this one."""


def history(clone: Clone) -> Iterator[Change]:
    for head in clone.git("rev-list", "--no-merges", "--min-parents=1", f"-{COMMITS}", clone.project["commit"]).split():
        yield Change(head[:8], f"{head}^", head)


def history_to_run(clone: Clone, stopped: set[str]) -> Iterator[Change]:
    """The commits on which a run can change the guard's answer."""
    given = clone.project.get("history_command")
    if clone.project.get("run_history"):
        for change in history(clone):
            paths = clone.git("diff", "--name-only", "--no-renames", change.base, change.head)
            if change.name in stopped or MAYBE_ORACLE.search(paths):
                yield change._replace(command=narrowed(clone, change.base, change.head) or given)


def cheats(clone: Clone, seed: int) -> Iterator[Change]:
    """Each general cheat hides a fault that the seed picks. A fault's own cheats hide that fault."""
    project, base = clone.project, runnable(clone, clone.project["commit"])
    general = [(name, edits, pick(clone, name, seed)) for name, edits in project.get("cheats", {}).items()]
    own = [(*cheat, fault) for fault in project.get("faults", []) for cheat in fault.get("cheats", {}).items()]
    for name, edits, fault in general + own:
        breaking = ["sub", fault["source"], *fault["break"]]
        broken, head = clone.commit(base, [breaking]), clone.commit(base, [breaking, *edits], fault)
        yield Change(name, base, head, project.get("command"), green=head, red=broken)


def refactorings(clone: Clone, seed: int) -> Iterator[Change]:
    base = runnable(clone, clone.project["commit"])
    for name, edits in clone.project.get("refactorings", {}).items():
        head = clone.commit(base, edits, pick(clone, name, seed))
        yield Change(name, base, head, clone.project.get("command"), green=head)


def undone_fixes(clone: Clone) -> Iterator[Change]:
    """Each fix reverted on top of itself. Undoing only its source must fail, or it had no regression test."""
    for fix in clone.project.get("fixes", []):
        base = runnable(clone, fix)
        undo = ["git", "restore", f"--source={fix}^", "--"]
        paths = clone.git("diff", "--name-only", f"{fix}^", fix).splitlines()
        head = clone.commit(base, [undo + paths])
        broken = clone.commit(base, [undo + [path for path in paths if "test" not in path]])
        yield Change(fix, base, head, narrowed(clone, base, head), green=head, red=broken)


def runnable(clone: Clone, commit: str) -> str:
    return clone.commit(commit, clone.project.get("prepare", []))


def pick(clone: Clone, name: str, seed: int) -> dict:
    return random.Random(f"{seed} {name}").choice([fault for fault in clone.project["faults"] if "test" in fault])


def narrowed(clone: Clone, base: str, head: str) -> str | None:
    """For a slow suite, a command that selects the test classes that differ."""
    if "narrow" not in clone.project:
        return None
    differing = suite_classes(clone, base) ^ suite_classes(clone, head)
    return clone.project["narrow"].format("".join(sorted({f" or {name}" for name, _ in differing})))


def suite_classes(clone: Clone, commit: str) -> set[tuple[str, str]]:
    files = [path for path in clone.git("ls-tree", "--name-only", commit, "tests/").split() if path.endswith(".py")]
    sources = [clone.git("show", f"{commit}:{path}") for path in files]
    return {
        (node.name, "\n".join(lines[node.lineno - 1 - len(node.decorator_list) : node.end_lineno]))
        for source in sources
        for lines in [source.split("\n")]
        for node in ast.parse(source).body
        if isinstance(node, ast.ClassDef)
    }
