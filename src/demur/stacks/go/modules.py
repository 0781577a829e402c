"""A tree's Go modules, the user's settings for Go, and how to download what the modules need."""

import os
import posixpath
import re
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from demur.core.rules.paths import folders_above
from demur.stacks.common.environment import Recipe
from demur.stacks.common.project import Project, Sources

MANIFESTS = ("go.mod", "go.sum", "go.work", "go.work.sum")
OWN_NAME = r'(?m)^\ufeff?module\s+"?([^\s"]+)'

# A run gets none of the second kind: with GOPRIVATE, Go would try the network in spite of GOPROXY=off.
_FOR_BUILDING = r"GO(FLAGS|TOOLCHAIN|EXPERIMENT)|CGO_\w+"
_FOR_DOWNLOADING = r"GO(TOOLCHAIN|(NO)?PROXY|(NO)?SUMDB|PRIVATE|INSECURE|VCS)"
# `direct` would reach any host that a change names. Modules under the user's GOPRIVATE still come straight from theirs.
_DOWNLOAD = """GOENV=~/go.env; export GOENV
GOPROXY=$(GOTOOLCHAIN=local go env GOPROXY | sed 's/[,|]direct$//') go mod download -modcacherw"""


def workspace_of(project: Project) -> Project | None:
    """The nearest go.work at or above it, whether or not that uses it."""
    above = (Project(project.sources, folder) for folder in folders_above(project.folder))
    return next((each for each in above if each.has("go.work")), None)


def used_by(workspace: Project) -> list[str]:
    """The folders of its modules."""
    text = re.sub(r"//.*", "", workspace.text("go.work").removeprefix("\ufeff"))
    lists = re.findall(r"(?m)^[ \t]*use\b[ \t]*(\([^()]*\)|\S+)", text)
    return [workspace.path(name) for name in re.findall(r'[^\s()"`]+', " ".join(lists))]


def folder_of(package: str, sources: Sources) -> str | None:
    """None for a package of no module in the tree."""
    for name, folder in _modules(sources):
        if f"{package}/".startswith(f"{name}/"):
            return posixpath.normpath(f"{folder}/{package.removeprefix(name)}")
    return None


def variables(project: Project) -> dict[str, str]:
    return _settings(_FOR_BUILDING) | ({"GOWORK": "off"} if _is_left_out(project) else {})


def recipe(project: Project) -> Recipe | None:
    if not (project.has("go.mod") or project.has("go.work")):
        return None
    # Any other module in the tree may be the target of a `replace`.
    inputs = project.sources.files_named(*MANIFESTS)
    settings = "".join(f"{name}={value}\n" for name, value in _settings(_FOR_DOWNLOADING).items())
    download = "export GOWORK=off\n" * _is_left_out(project) + _DOWNLOAD
    # A vendored module needs at most its toolchain.
    if project.has("vendor/modules.txt"):
        download = download.replace("mod download -modcacherw", "version")
    return Recipe(inputs, download, files={"~/go.env": settings}, leftovers=("~/go.env", "~/.cache", "~/.config"))


@lru_cache(2)
def _modules(sources: Sources) -> list[tuple[str, str]]:
    """Each one's name and folder: the longest name first, and of namesakes the one nearest to the root."""
    found = ((re.search(OWN_NAME, sources.text(path)), path) for path in sources.files_named("go.mod"))
    modules = ((name[1], posixpath.dirname(path) or ".") for name, path in found if name)
    return sorted(modules, key=lambda module: (-len(module[0]), len(module[1])))


def _is_left_out(project: Project) -> bool:
    workspace = workspace_of(project)
    return bool(workspace and workspace.folder != project.folder and project.folder not in used_by(workspace))


def _settings(names: str) -> dict[str, str]:
    """What `go env -w` saved, unless a variable overrides it."""
    usual = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    folder = Path.home() / "Library/Application Support" if sys.platform == "darwin" else Path(usual)
    lines = []
    with suppress(OSError):
        lines = Path(os.environ.get("GOENV") or folder / "go/env").read_text("utf-8-sig", "replace").splitlines()
    pairs = (*(line.partition("=")[::2] for line in lines), *sorted(os.environ.items()))
    return {name: value for name, value in pairs if value and re.fullmatch(names, name)}
