"""The tasks for tests that a project of any stack may have: a shell script, or one in a Taskfile."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from demur.stacks.common.parsing import Parsed, parse_yaml
from demur.stacks.common.project import Project

TEST_SCRIPT = r"^((scripts?|bin|tools|hack)/)?(run[-_]?)?tests?(\.sh)?$"
_TO_THE_ROOT = r"(?m)^\s*cd .*(dirname|rev-parse|\$\{0%).*"
_DEEPEST_CALL = 3


class ToolTask(NamedTuple):
    """The command lines that a tool runs for the tests, and the variables that it sets."""

    lines: list[str]
    env: dict[str, str]


def common_tasks(project: Project) -> Iterator[ToolTask]:
    """Without those whose lines would mean something else if each ran alone in the project's folder."""
    for path in project.having(TEST_SCRIPT):
        text = re.sub(_TO_THE_ROOT, "", re.sub(r"\\\n\s*", " ", project.text(path)))
        if not re.search(r"(?m)^\s*(cd|pushd) |<<", text):
            exports = re.findall(r"""(?m)^export (\w+)=(["']?)([^"'`\s]*)\2$""", text)
            yield ToolTask(text.splitlines(), {name: value for name, _, value in exports})
    for path in project.having(r"(?i)^taskfile(\.dist)?\.ya?ml$"):
        file = parse_yaml(project.text(path))
        yield ToolTask(list(_lines_of("test", file["tasks"])), file["env"].texts | file["tasks.test.env"].texts)


def _lines_of(name: str, tasks: Parsed, depth: int = _DEEPEST_CALL) -> Iterator[str]:
    task = dict(tasks.items()).get(name, Parsed())
    if not depth or task["dir"]:
        return
    for needed in task["deps"].lines:
        yield from _lines_of(needed, tasks, depth - 1)
    for step in task["cmds"] or [task]:
        yield from (step.text or step["cmd"].text).replace("{{.CLI_ARGS}}", "").splitlines()
        yield from _lines_of(step["task"].text, tasks, depth - 1)
