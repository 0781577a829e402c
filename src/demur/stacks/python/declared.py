"""The packages that a Python project declares, for whatever purpose."""

import posixpath
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from demur.stacks.common.declared import Declared
from demur.stacks.common.project import Project
from demur.stacks.python.dependencies import Dependencies, extras_of, groups_of, workspace_of
from demur.stacks.python.locks import LOCKS
from demur.stacks.python.manifest import canonical, name_in

_OWN_PYTHON = r"""(?<![^\s;&|(])(["']?)([^\s"';&|=]*/)(?:(python[\d.]*)|py\.?test)(?![\w./-])"""


def declared_by(project: Project, command: str) -> Declared | None:
    root = workspace_of(project)
    stated = Dependencies(Project.at(root.sources, root.folder))
    packages, everything = stated.packages.values(), stated.project
    lists = everything.having(r"requirements.*\.(txt|in)$")
    is_computed = "install_requires" in everything.text("setup.py") and not stated.wanted["run"]
    if is_computed or not (stated.manifest.name or lists or stated.all):
        return None
    required = _names(stated.wanted["run"])
    shipped = required | _names(line for each in packages for lines in extras_of(each).values() for line in lines)
    others = [line for each in packages for lines in groups_of(each).values() for line in lines]
    others += [*stated.all, *stated.manifest.pyproject["build-system.requires"].lines]
    others += everything.text(*lists).splitlines()
    lock = next((root.path(name) for name in LOCKS if root.has(name)), "")
    own = re.search(_OWN_PYTHON, command)
    python = shlex.quote(posixpath.join(own[2], own[3] or "python3")) if own else "python3"
    script = (Path(__file__).with_name("inside") / "installed.py").read_text()
    return Declared(required, shipped, shipped | _names(others), lock, f"{python} -c {shlex.quote(script)}")


def _names(lines: Iterable[str]) -> set[str]:
    found = set()
    for line in lines:
        if re.match(r"\w", name := name_in(line)):
            extras = re.findall(r"[\w.-]+", "".join(re.findall(r"^[^;#]*?\[(.*?)\]", line)))
            found |= {name, *(f"{name}[{canonical(extra)}]" for extra in extras)}
    return found
