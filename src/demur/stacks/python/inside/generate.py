"""Do for a snapshot what an editable install does for a checkout: version files, extensions, metadata and scripts.

Its one argument is JSON, written by `environment.py`.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_VERSION_FILE = """__version__ = version = VERSION = {version!r}
__version_tuple__ = version_tuple = {version_tuple!r}
__commit_id__ = commit_id = None
"""
_SCRIPT = """#!{python}
import sys
from {module} import {first}
if __name__ == "__main__":
    sys.exit({function}())
"""
_COMPILER_ERROR = rb"\.[ch]\w{0,2}:\d+:\d+: (fatal )?error"
_BUILD = """
import functools, importlib, os, site, sys
backend, hook, wheels, tools, *folders = sys.argv[1:]
sys.path[:1] = [*map(os.path.abspath, folders), tools]
site.addsitedir(tools)
module, _, inner = backend.partition(":")
found = functools.reduce(getattr, inner.split(".") if inner else (), importlib.import_module(module))
getattr(found, hook, found.build_wheel)(wheels)
"""


def _version_from_tags() -> str:
    """As setuptools_scm counts: a commit after a tag leads up to the next version."""
    with os.popen("git describe --tags --long --match '*[0-9]*' 2>/dev/null") as git:
        found = re.search(r"(\d+(?:\.\d+)*(?:(?:a|b|rc|\.post)\d+)?)\S*-(\d+)-(g\w+)$", git.read())
    if not found:
        return "0.1.dev1"
    following = re.sub(r"\d+$", lambda last: str(int(last[0]) + 1), found[1])
    return found[1] if found[2] == "0" else f"{following}.dev{found[2]}+{found[3]}"


def _write(path: Path, text: str) -> None:
    """Never through a link, which may lead to the user's own environment."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(path):
        path.unlink()
    path.write_text(text, "utf-8")


def _write_version(path: Path, template: str, version: str) -> None:
    parts = tuple(int(part) if part.isdigit() else part for part in re.split(r"[.+]", version))
    template = template or (_VERSION_FILE if path.suffix == ".py" else "{version}")
    try:
        _write(path, template.format(version, version=version, version_tuple=parts))
    except (KeyError, IndexError, ValueError):  # the template asks for more than a version
        _write_version(path, "", version)


def _sources() -> Iterator[Path]:
    for folder, folders, files in os.walk("."):
        if "pyvenv.cfg" in files or "conda-meta" in folders or folder.endswith("node_modules"):
            folders.clear()
        else:
            yield from (Path(folder, name) for name in files)


def _outdate(committed: list[str]) -> None:
    """A binary that was carried in, or C that Cython wrote earlier, would be used if the build left it alone."""
    for path in _sources():
        if path.suffix == ".so" and str(path) not in committed:
            path.unlink()
        elif path.suffix == ".pyx":
            path.touch()


def _add_plain_names() -> None:
    """Python imports an extension with or without its tag, and code that loads it by path often leaves that out."""
    for path in list(_sources()):
        plain = path.with_name(path.name.partition(".")[0] + ".so")
        if path.suffix == ".so" and not os.path.lexists(plain):
            plain.symlink_to(path.name)


def _build(package: Any, installed: Path, tools: str, version: str) -> bool:
    import subprocess
    import tempfile
    import zipfile

    env = {**os.environ, "PATH": os.pathsep.join([f"{tools}/bin", os.environ["PATH"]])}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [tools, env.get("PYTHONPATH")]))
    env.update(dict.fromkeys(("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION"), version))
    _outdate(package["committed"])
    with tempfile.TemporaryDirectory() as wheels:
        command = [sys.executable, "-c", _BUILD, package["backend"], package["hook"], wheels, tools, *package["path"]]
        done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if done.returncode and (package["compiles"] or re.search(_COMPILER_ERROR, done.stdout)):
            sys.exit(f"{done.stdout.decode(errors='replace')[-6000:]}\nBuilding {Path.cwd().name} failed.")
        for wheel in Path(wheels).glob("*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(installed)
    _add_plain_names()
    return not done.returncode


def _write_metadata(package: Any, installed: Path, version: str) -> None:
    folder = installed / f"{package['name'].replace('-', '_')}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {package['name']}", f"Version: {version}", *package["metadata"]]
    _write(folder / "METADATA", "".join(f"{line}\n" for line in lines))
    groups = package["entry_points"].items()
    sections = (f"[{group}]\n" + "".join(f"{name} = {at}\n" for name, at in points.items()) for group, points in groups)
    _write(folder / "entry_points.txt", "\n".join(sections))
    _write(folder / "RECORD", "")


def _write_scripts(package: Any, programs: Path) -> None:
    for name, target in package["entry_points"].get("console_scripts", {}).items():
        module, _, function = target.partition("[")[0].strip().partition(":")
        python = "/usr/bin/env python3" if " " in sys.executable else sys.executable
        _write(
            programs / name,
            _SCRIPT.format(python=python, module=module, first=function.split(".")[0], function=function),
        )
        (programs / name).chmod(0o755)


def main() -> None:
    plan, start = json.loads(sys.argv[1]), Path.cwd()
    own = Path(__file__).parent
    installed = own / "installed"
    installed.mkdir(exist_ok=True)
    # A run's own copy of a venv can be added to, which also serves a test that starts Python with no variables.
    programs = Path(sys.executable).parent if plan["is_copy"] else own / "bin"
    for site in programs.parent.glob("lib/python*/site-packages"):
        _write(site / "_snapshot.pth", "\n".join([str(installed), *(str(start / root) for root in plan["roots"])]))
    for package in plan["packages"]:
        os.chdir(start / package["folder"])
        version = package["version"] or _version_from_tags()
        for path, template in package["version_files"].items():
            _write_version(Path(path), template, version)
        is_built = package["backend"] and _build(
            package, installed, str(Path(sys.executable).parents[1] / "build"), version
        )
        if package["name"] and not is_built:
            _write_metadata(package, installed, version)
        _write_scripts(package, programs)


if __name__ == "__main__":
    main()
