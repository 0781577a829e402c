"""What a project's test target does beyond the suites that the stacks run."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from demur.core.rules.paths import extension_of, is_within
from demur.stacks import all_stacks, any_of, declares_dependencies, is_code, kind_of
from demur.stacks.common.planning import runner_in
from demur.stacks.common.project import Project
from demur.stacks.common.stack import Stack
from demur.stacks.common.targets import Targets, targets_in

_LEADING = r"""^(?:[\s@+({]+|(?:do|then|else|time|env|exec)\s|\w+=(?:"[^"]*"|'[^']*'|\S)*(?:\s|$))*"""
_STEP = r"""(?:"[^"\n]*"|'[^'\n]*'|\$\([^()\n]*\)|`[^`\n]*`|[<>]&|[^;&|\n])+"""
_INSTALLS = r"^(\S+ ){1,3}(install|get|sync|ci|download|tidy|venv|fetch)\b|^\S*virtualenv "
_JUDGES_NOTHING = (
    r"(echo|printf|cd|mkdir|rm|cp|mv|ln|touch|chmod|cat|tee|sed|tail|head|find|export|set|source|exit|true|which|open"
    r"|command|for|if|fi|done|(\S+ -m )?coverage (?!run)\w+|go (tool cover|build|version|clean|fmt)|cargo build"
    r"|codecov|goveralls|coveralls|[.:#})])(\s|$)|[-#]|\$\((info|warning) "
)
# These start the same tests as a stack's own command does.
_STARTS_A_SUITE = r"\b(tox|nox|py\.?test|gotestsum|ctest|rspec|rake|(npm|pnpm|yarn|bun|hatch|\w+\.py)( run)? test)\b"


class Target(NamedTuple):
    command: str
    has_own_tests: bool
    """A further step names tests, or starts a program of the project's. Other steps repeat the suite, or prepare it."""


def target_beyond(project: Project, suites: Sequence[tuple[Stack, str]]) -> Target | None:
    """The test target, if one of its steps could catch what these suites and their linters miss."""
    commands = " ".join(command for _, command in suites)
    linters = any_of(stack.linters for stack in (*(stack for stack, _ in suites), all_stacks()[-1]))
    variants = any_of(stack.variants for stack, _ in suites)
    for targets in targets_in(project):
        if not (name := targets.for_tests()):
            continue
        steps = list(_steps(project, targets, name))
        installing = sorted({target for target, step in steps if re.search(_INSTALLS, step)} - {name})
        kept = {step for target, step in steps if target not in installing and not re.search(_INSTALLS, step)}
        kept = {step for step in kept if not re.match(_JUDGES_NOTHING, _bare(step)) and not linters.search(step)}
        runs = {step for step in kept if runner_in(step) or re.search(_STARTS_A_SUITE, step)}
        is_varied = any(found[0] not in commands for step in runs for found in variants.finditer(step))
        others = {step for step in kept - runs if _bare(step) and _bare(step) not in commands}
        if (others or is_varied or len(runs) > len(suites)) and (runs or name != "check"):  # that one may only lint
            skipped = [f"-o {target}" for target in installing if re.fullmatch(r"[\w./-]+", target)]
            command = " ".join([targets.program, name, *skipped * (targets.program == "make")])
            return Target(command, any(_is_own_test(project, step) for step in others))
    return None


def _is_own_test(project: Project, step: str) -> bool:
    words = [word.strip("'\"").removeprefix("./") for word in _bare(step).split()]
    programs = [words[0], *filter(is_code, words[1:2])]
    if any(project.has(word) and not declares_dependencies(word) for word in programs):
        return True
    tests = [path for path in project.files if kind_of(path) == "test"]
    named = {word.rstrip("/") for word in words[1:]} - {"", ".", "*"}
    return any(is_within(path, word) or fnmatchcase(path, word) for word in named for path in tests)


def _steps(project: Project, targets: Targets, name: str) -> Iterator[tuple[str, str]]:
    """Each simple command, with its target. A shell script of the project's that starts a runner stands for its own."""
    for target, line in targets.likely_lines(name):
        for step in _split(line):
            paths = (word for word in _bare(step).split()[:2] if extension_of(word) in ("sh", "bash", ""))
            inner = _split(project.text(*paths).replace("\\\n", " "))
            yield from ((target, each) for each in (inner if any(map(runner_in, inner)) else [step]))


def _split(script: str) -> list[str]:
    steps = re.findall(_STEP, re.sub(r"(?m)^\s*#.*", "", script))
    return [step.strip() for step in steps if step.strip()]


def _bare(step: str) -> str:
    return re.sub(_LEADING, "", step)
