"""What a project's test target does beyond the suites that the stacks run."""

import re
from collections.abc import Iterator, Sequence

from demur.core.rules.paths import extension_of
from demur.stacks import all_stacks, any_of, is_code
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


def has_further_step(project: Project) -> bool:
    """Whether its test target starts a known runner and also one of the project's own files, as a smoke test is."""
    for targets in targets_in(project):
        lines = targets.plain_lines(name) if (name := targets.for_tests()) else []
        steps = [step.strip(" @") for line in lines for step in line.split("&&")]
        programs = (word for step in steps if not runner_in(step) for word in step.split()[:2])
        if any(map(runner_in, steps)) and any(project.has(word) and is_code(word) for word in programs):
            return True
    return False


def target_beyond(project: Project, suites: Sequence[tuple[Stack, str]]) -> str | None:
    """The command for the test target, if one of its steps could catch what these suites and their linters miss."""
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
            return " ".join([targets.program, name, *skipped * (targets.program == "make")])
    return None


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
