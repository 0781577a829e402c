"""The command that gives a snapshot the files that installing the project would make."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator

from demur.core.rules.paths import is_within
from demur.stacks.common.project import Project
from demur.stacks.python.manifest import Manifest
from demur.stacks.python.needs import Installed, Needs
from demur.stacks.python.runners import INSIDE

_REBUILDING_ON_IMPORT = ("mesonpy", "scikit_build_core")


def generating(needs: Needs, installed: Installed, python: str, is_copy: bool, can_build: bool) -> str:
    """The shell lines, if any are needed. `is_copy` says that the run has its own copy of the venv's folders."""
    here, packages = needs.project.folder, needs.declared.packages.values()
    stale = [package for package in packages if _is_stale(package, installed) or (can_build and package.needs_backend)]
    roots = [posixpath.relpath(package.project.path(root), here) for package in packages for root in package.roots]
    described = [_described(package, here, installed, can_build) for package in stale]
    plan = {"is_copy": is_copy, "roots": roots, "packages": described}
    start = f'"$python" -I "$HOME"/{INSIDE}/generate.py {shlex.quote(json.dumps(plan))} || exit'
    steps = [*[start] * bool(stale), *_static_files(needs.project)]
    # A container's image has its Python elsewhere, or none.
    found = f"python=$(command -v {shlex.quote(python)} || command -v python3) || exit 0"
    return "\n".join([found, *steps]) if steps else ""


def _is_stale(package: Manifest, installed: Installed) -> bool:
    """Whether the environment lacks the package's metadata as this tree has it."""
    if package.version_files or not package.name:
        return bool(package.version_files)
    points = installed.text(package.name, "entry_points.txt").replace(" ", "").splitlines()
    wanted = {f"{name}={at}".replace(" ", "") for group in package.entry_points.values() for name, at in group.items()}
    version = installed.version(package.name)
    return not version or package.version not in ("", version) or wanted != {line for line in points if "=" in line}


def _described(package: Manifest, here: str, installed: Installed, can_build: bool) -> dict[str, object]:
    """What `inside/generate.py` is told about a package."""
    project, builds = package.project, can_build and package.needs_backend
    # The installed copy's other fields are seldom out of date, and say more than the manifest plainly does.
    known = installed.text(package.name, "METADATA").partition("\n\n")[0].splitlines()
    stated = [f"Summary: {package.summary}"]
    stated += (f"Requires-Dist: {line}" for line in package.pyproject["project.dependencies"].lines)
    return {
        "folder": posixpath.relpath(project.folder, here),
        "name": package.name,
        "version": package.version,
        "version_files": package.version_files,
        "metadata": [line for line in known if re.match(r"Author|License:|Summary|Home|Project|Requires", line)]
        or stated,
        "entry_points": package.entry_points,
        "backend": package.backend if builds else "",
        "path": package.pyproject["build-system.backend-path"].lines,
        "hook": "build_wheel" if package.backend.startswith(_REBUILDING_ON_IMPORT) else "build_editable",
        "compiles": package.compiles,
        "committed": Project.at(*project[:2]).having(r"\.so$"),
    }


def _static_files(project: Project) -> Iterator[str]:
    """With a storage that keeps a manifest, Django renders no page until its static files are collected."""
    for manage in (path for path in project.sources.files_named("manage.py") if is_within(path, project.folder)):
        site = Project.at(project.sources, posixpath.dirname(manage) or ".")
        if re.search(r"Manifest\w*Storage", site.text(*site.having(r"(^|/)settings(/\w+)?\.py$"))):
            folder = shlex.quote(f"./{posixpath.relpath(site.folder, project.folder)}")
            yield f'(cd {folder} && "$python" manage.py collectstatic --noinput) >/dev/null 2>&1 || true'
