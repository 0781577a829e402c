"""What a project's test target does beyond the suites that the stacks run."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from demur.core.rules.paths import extension_of, is_within
from demur.experiments.checks.scripts import bare, own_program, starts_a_suite, steps_in, without_launcher, words_in
from demur.stacks import all_stacks, any_of, kind_of
from demur.stacks.common.planning import runner_in
from demur.stacks.common.project import Project
from demur.stacks.common.stack import Stack
from demur.stacks.common.targets import Targets, targets_in

_INSTALLS = r"^(\S+ ){1,3}(install|get|sync|ci|download|tidy|venv|fetch)\b|^\S*virtualenv "
_NAMED_AS_TESTS = r"(?!.*(data|fixture|prep|set-?up|build|deps|env|db))[\w-]*(test|smoke|e2e|check)[\w-]*"
_JUDGES_NOTHING = (
    r"(echo|printf|cd|mkdir|rm|cp|mv|ln|touch|chmod|cat|tee|sed|tail|head|find|export|set|source|exit|true|which|open"
    r"|command|for|if|fi|done|(\S+ -m )?coverage (?!run)\w+|go (tool cover|build|version|clean|fmt)|cargo build"
    r"|codecov|goveralls|coveralls|[.:#})])(\s|$)|[-#]|\$\((info|warning) "
)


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
        made = (each for names in re.findall(r"\bmake ([\w./ -]+)", commands) for each in names.split())
        done = {target for each in made for target, _ in targets.likely_lines(each)}
        steps = [(target, step) for target, step in _steps(project, targets, name) if target not in done]
        installing = sorted({target for target, step in steps if re.search(_INSTALLS, step)} - {name})
        kept = {step for target, step in steps if target not in installing and not re.search(_INSTALLS, step)}
        kept = {step for step in kept if not re.match(_JUDGES_NOTHING, bare(step)) and not linters.search(step)}
        runs = set(filter(starts_a_suite, kept))
        different = {without_launcher(step, (stack for stack, _ in suites)) for step in runs}
        is_varied = any(found[0] not in commands for step in runs for found in variants.finditer(step))
        others = {step for step in kept - runs if bare(step) and bare(step) not in commands}
        runs_more = is_varied or len(different) > len(suites)
        only_lints = name == "check" and not runs
        if (others or runs_more) and not only_lints:
            names = [name] if runs_more else _apart_from_runs(targets, steps, others, runs) or [name]
            skipped = [f"-o {target}" for target in installing if re.fullmatch(r"[\w./-]+", target)]
            command = " ".join([targets.program, *names, *skipped * (targets.program == "make")])
            return Target(command, any(_is_own_test(project, step) for step in others))
    return None


def _apart_from_runs(targets: Targets, steps: list[tuple[str, str]], others: set[str], runs: set[str]) -> list[str]:
    """The targets with the other steps, if those are tests of their own, and can be made without the suite."""
    names = list(dict.fromkeys(target for target, step in steps if step in others))
    made = {target for name in names for target, _ in targets.likely_lines(name)}
    are_tests = all(re.fullmatch(_NAMED_AS_TESTS, name) for name in names)
    return names if are_tests and not any(target in made for target, step in steps if step in runs) else []


def _is_own_test(project: Project, step: str) -> bool:
    if own_program(project, step):
        return True
    tests = [path for path in project.files if kind_of(path) == "test"]
    named = {word.rstrip("/") for word in words_in(step)[1:]} - {"", ".", "*"}
    return any(is_within(path, word) or fnmatchcase(path, word) for word in named for path in tests)


def _steps(project: Project, targets: Targets, name: str) -> Iterator[tuple[str, str]]:
    """Each simple command, with its target. A shell script of the project's that starts a runner stands for its own."""
    for target, line in targets.likely_lines(name):
        for step in steps_in(line):
            paths = (word for word in bare(step).split()[:2] if extension_of(word) in ("sh", "bash", ""))
            inner = steps_in(project.text(*paths))
            yield from ((target, each) for each in (inner if any(map(runner_in, inner)) else [step]))
