"""Build tags: the test files that lie behind one, and the tags with which a project says to run them."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from itertools import chain

from demur.stacks.common.project import Project
from demur.stacks.common.stack import LeftOut
from demur.stacks.common.targets import Targets, targets_in
from demur.stacks.common.workflows import lines_anywhere

FLAG = r"""tags[= ](?:[\w,.]+|"[\w,. ]+"|'[\w,. ]+')"""
_NEEDS_MORE = r"\b(install|get|docker|podman|kind|kubectl)\b"
# Go sets these itself, or by custom nobody does.
_BUILT_IN = r"""(?x) go1[.\d]* | goexperiment\.\w+ | cgo | gc | gccgo | [am]san | race | ignore | tools | unix | aix
    | android | darwin | dragonfly | \w+bsd | hurd | illumos | ios | js | linux | nacl | plan9 | solaris | wasip1
    | windows | zos | 386 | (amd64|arm|loong|mips|ppc|riscv|s390|sparc|wasm)[\w.]*"""


def left_out(project: Project, commands: str) -> Iterator[LeftOut]:
    """Grouped by the project's own runs that take them in. The last group has those that none does."""
    tested = project.having(r"^(?!(.*/)?(testdata|vendor)/).*_test\.go$")
    made = (targets.own_lines(name) for targets in targets_in(project) for name in _made_by(commands, targets))
    used = _tags_in("\n".join(chain([commands], *made)))
    waiting = {path: rule for path in tested if not _holds(rule := _constraint(project.text(path)), used)}
    lines = lines_anywhere(project, "go test|gotestsum") if waiting else ()
    # The run with most tags comes first, since it may stand for others.
    for tags in sorted((_tags_in(line) for line in lines if "-bench" not in line), key=len, reverse=True):
        if files := [path for path, rule in waiting.items() if _holds(rule, tags)]:
            waiting = {path: rule for path, rule in waiting.items() if path not in files}
            yield LeftOut(files, _building_target(project, tags) or _command(project, tags, files))
    if waiting:
        yield LeftOut(list(waiting))


def _made_by(commands: str, targets: Targets) -> set[str]:
    return set(re.findall(rf"\b{targets.program} ([\w-]+)", commands)) & targets.by_name.keys()


def _building_target(project: Project, tags: set[str]) -> str:
    """The target that builds a program for these tests, unless it also needs the network or a container."""
    for targets in targets_in(project):
        for name in filter(re.compile(r"[\w-]+").fullmatch, targets.by_name):
            if any("go test" in line and _tags_in(line) == tags for line in targets.own_lines(name)):
                script = "\n".join(line for _, line in targets.likely_lines(name))
                if re.search(r"\b(go|make) build\b", script) and not re.search(_NEEDS_MORE, script):
                    return f"{targets.program} {name}"
    return ""


def _command(project: Project, tags: set[str], files: list[str]) -> str:
    """For the packages of these tests; or for all, if the tags choose source in another."""
    folders = set(map(posixpath.dirname, files))
    others = (path for path in project.having(r"\.go$") if posixpath.dirname(path) not in folders)
    is_wider = any(tags.intersection(re.findall(r"[\w.]+", _constraint(project.text(path)))) for path in others)
    packages = "./..." if is_wider else shlex.join(f"./{folder}" for folder in sorted(folders))
    return f"go test -tags {','.join(sorted(tags))} {packages}"


def _tags_in(command: str) -> set[str]:
    return {tag for flag in re.findall(rf"-({FLAG})", command) for tag in re.findall(r"[\w.]+", flag)[1:]}


def _constraint(source: str) -> str:
    header = source.partition("\npackage ")[0]
    if found := re.search(r"(?m)^\ufeff?//go:build (.{1,500})", header):
        return found[1]
    older = re.findall(r"(?m)^// *\+build (.{1,500})", header)
    return " && ".join(f"({' || '.join(line.split()).replace(',', ' && ')})" for line in older)


def _holds(constraint: str, tags: set[str]) -> bool:
    """Whether no missing tag stands in its way. Platforms and negations count as met."""

    def is_met(term: str) -> bool:
        return not term or term.startswith("!") or term in tags or bool(re.fullmatch(_BUILT_IN, term))

    def is_true(flat: str) -> bool:
        return any(all(is_met(term.strip()) for term in option.split("&&")) for option in flat.split("||"))

    while group := re.search(r"\(([^()]*)\)", constraint):
        constraint = constraint.replace(group[0], "gc" if is_true(group[1]) else "-")
    return is_true(constraint)
