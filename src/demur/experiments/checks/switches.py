"""The options and variables with which a project switches on tests that its usual command skips."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from demur.experiments.checks.scripts import variables_in
from demur.stacks import any_of, is_code, kind_of
from demur.stacks.common.project import Project
from demur.stacks.common.stack import Stack

# These describe CI's machine or its reports, or lead to a service.
_NO_SWITCH = (
    r"(CI|TERM|TZ|LANG|HOME|OS|NODE_\w+|PYTHON\w*|RUST\w+|CARGO_\w+|GITHUB_\w+|LC_\w+|\w*(COLORS?|PATH|DIR|DEBUG"
    r"|VERSION|TOKEN|SECRET|KEY|PASSWORD|USER|URL|URI|DSN|HOST|PORT)|COV\w*)$"
)
_OPTION = r" (-[\w.-]{3,}(?:[= ][^\s-]\S*)?)"
_QUOTED = r"""["'`]([A-Z][A-Z\d_]+)["'`]|\benv\.([A-Z][A-Z\d_]+)"""


class Switches:
    """Those that the project's tests read, and that `commands` lack."""

    def __init__(self, project: Project, stacks: Sequence[Stack], commands: str) -> None:
        self._project, self._stacks, self._commands = project, stacks, commands

    def variables(self, step: str, env: Mapping[str, str]) -> str:
        """Those of a step and of its surroundings, as the start of a command."""
        given = {**env, **variables_in(step)}
        plain = (name for name, value in given.items() if re.fullmatch(r"[\w.,:+-]+", value))
        words = {name: f"{name}={given[name]} " for name in plain if not re.match(_NO_SWITCH, name)}
        return "".join(word for name, word in words.items() if word not in self._commands and name in self._read)

    def has_option(self, step: str) -> bool:
        options = [each for each in re.findall(_OPTION, step) if each not in self._commands]
        return any(
            re.match(rf"(-D|\S*-){re.escape(name)}\w*(?![\w.-])", at) for at in options for name in self._defined
        )

    @cached_property
    def _tests(self) -> str:
        inline = {stack.files.source for stack in self._stacks if stack.files.inline_tests}
        files = (path for path in self._project.files if kind_of(path) == "test" or path.rpartition(".")[2] in inline)
        return self._project.text(*filter(is_code, files))

    @cached_property
    def _read(self) -> set[str]:
        return set(map("".join, re.findall(_QUOTED, self._tests)))

    @cached_property
    def _defined(self) -> set[str]:
        found = any_of(stack.own_options for stack in self._stacks).finditer(self._tests)
        return {each[each.lastindex or 0] for each in found}
