"""Build tags: the test files that lie behind one, and the tags with which a project says to run them."""

import re
from collections.abc import Iterator

from demur.stacks.common.project import Project
from demur.stacks.common.stack import LeftOut
from demur.stacks.common.workflows import lines_anywhere

FLAG = r"""tags[= ](?:[\w,.]+|"[\w,. ]+"|'[\w,. ]+')"""
# Go sets these itself, or by custom nobody does.
_BUILT_IN = r"""(?x) go1[.\d]* | goexperiment\.\w+ | cgo | gc | gccgo | [am]san | race | ignore | tools | unix | aix
    | android | darwin | dragonfly | \w+bsd | hurd | illumos | ios | js | linux | nacl | plan9 | solaris | wasip1
    | windows | zos | 386 | (amd64|arm|loong|mips|ppc|riscv|s390|sparc|wasm)[\w.]*"""


def left_out(project: Project, commands: str) -> Iterator[LeftOut]:
    """Grouped by the project's own runs that take them in. The last group has those that none does."""
    tested = project.having(r"^(?!(.*/)?(testdata|vendor)/).*_test\.go$")
    used = _tags_in(commands)
    waiting = {path: rule for path in tested if not _holds(rule := _constraint(project.text(path)), used)}
    lines = lines_anywhere(project, "go test|gotestsum") if waiting else ()
    # The run with most tags comes first, since it may stand for others.
    for tags in sorted((_tags_in(line) for line in lines if "-bench" not in line), key=len, reverse=True):
        if files := [path for path, rule in waiting.items() if _holds(rule, tags)]:
            waiting = {path: rule for path, rule in waiting.items() if path not in files}
            yield LeftOut(files, f"go test -tags {','.join(sorted(tags))} ./...")
    if waiting:
        yield LeftOut(list(waiting))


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
