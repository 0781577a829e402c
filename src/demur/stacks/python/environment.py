"""Choose a project's Python, make its imports lead to the snapshot, and generate what installing the project would."""

import json
import os
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from demur.core.rules.paths import is_within
from demur.stacks import rust
from demur.stacks.common.environment import Environment, Folder, Place
from demur.stacks.common.project import Project
from demur.stacks.python import interpreters
from demur.stacks.python.interpreters import Interpreter
from demur.stacks.python.manifest import Manifest, canonical, name_in
from demur.stacks.python.needs import Installed, Needs, allows, applying
from demur.stacks.python.runners import INSIDE

_OPENED = ("bin", "lib", "lib/python*", "lib/python*/site-packages", "build", "build/bin")
_REWRITTEN = ("bin/*", "*.pth", "*.egg-link", "__editable__*.py", "_editable_impl_*.py", "pyvenv.cfg")
_ABSOLUTE = r"""(?<![^\s;&|(])(?:["'](/[^"']*)|(/[^\s"';&|]*))/(python[\d.]*|py\.?test)(?![\w./-])"""
_RELATIVE = r"(?<![^\s;&|(])(?:\.\.?/)*([\w.][\w./-]*)/bin/(?:python[\d.]*|py\.?test|activate)(?![\w./-])"
_BYTECODE = ("__pycache__",)
_REBUILDING_ON_IMPORT = ("mesonpy", "scikit_build_core")


def checked(project: Project, places: Sequence[Place]) -> Environment:
    needs = Needs(project)
    return _first_fitting(needs, _candidates(needs, places), places)


def _first_fitting(needs: Needs, candidates: Iterable[Interpreter], places: Sequence[Place]) -> Environment:
    """The environment of the first Python that has what is needed, or else what the likeliest one lacks."""
    lacks = []
    for python in candidates:
        installed = Installed(python.sites(place.home for place in places))
        # What was made for this very tree is not judged again: `tests.setup` may choose other groups than demur would.
        if python.place.is_made or not (lack := needs.lack(installed, python.version, not python.is_on_path)):
            return _using(python, needs, installed, can_build=True)
        lacks.append(lack)
    wanted = needs.declared.python
    if not any(allows(wanted, each.version) for each in interpreters.installed_pythons(needs.project, places[-1])):
        return Environment(lacks=f"Python {wanted or 3} is not installed (`uv python install '{wanted or 3}'` adds it)")
    return Environment(lacks=lacks[0] if lacks else "the project has no environment")


def for_command(project: Project, places: Sequence[Place], command: str, is_needed: bool) -> Environment | None:
    """The unchecked environment of a Python that the command or sandbox chooses. None if demur must choose."""
    needs = Needs(project)
    own = next(interpreters.in_checkouts(needs.project, places), None)
    checkout = next(place for place in places if not place.is_made)
    if found := re.search(_ABSOLUTE, command):
        program = Path(found[1] or found[2], found[3] if found[3].startswith("python") else "python3")
        if not own or not program.is_relative_to(own.place.origin):
            named = _unchecked(Interpreter(program, checkout, True), needs, places)
            beside = _unchecked(own, needs, places) if own else named
            watched = named.watched if needs.declared.all else ()
            return replace(named, folders=beside.folders, tools=beside.tools, watched=watched)
    elif found := re.search(_RELATIVE, command):
        own = next(interpreters.in_checkouts(needs.project, places, [found[1]]), None)
        if found[1] == ".venv":  # where a recipe puts its own
            return _first_fitting(needs, filter(None, [own]), places)
    elif is_needed and not checkout.is_wrapped:
        return None
    python = own or next(interpreters.on_path(needs.project, checkout), None)
    return _unchecked(python, needs, places) if python else Environment(env=_scripts())


def _unchecked(python: Interpreter, needs: Needs, places: Sequence[Place]) -> Environment:
    installed = Installed(python.sites(place.home for place in places))
    tools = applying(needs.to_build, python.version)
    return _using(python, needs, installed, all(installed.has(canonical(tool.name)) for tool in tools))


def _candidates(needs: Needs, places: Sequence[Place]) -> Iterator[Interpreter]:
    """The Pythons that may be the project's, the likeliest first."""
    project, name = needs.project, needs.declared.manifest.name
    for is_made in (True, False):
        these = [place for place in places if place.is_made == is_made]
        yield from interpreters.in_checkouts(project, these)
        yield from interpreters.of_tools(project, name, these)
    for place in [place for place in places if not place.is_made][:1]:
        yield from interpreters.on_path(project, place)
        if (conda := Path(os.environ.get("CONDA_PREFIX", ""), "bin/python")).is_absolute() and conda.exists():
            yield Interpreter(conda, place)


def _using(python: Interpreter, needs: Needs, installed: Installed, can_build: bool) -> Environment:
    folder = _folder(python, needs) if python.is_venv and not python.is_on_path else None
    is_inside = python.prefix.is_relative_to(python.place.tree)
    if not folder and is_inside:  # a conda environment in the checkout, which cannot be moved
        folder = Folder(str(python.prefix.relative_to(python.place.tree)), python.prefix, "read", "bin", _BYTECODE)
    programs = [] if python.is_on_path else [f"{_in_run(folder.place)}/bin" if folder else str(python.program.parent)]
    program = str(python.program) if python.is_on_path else "python"
    is_copy = bool(folder and folder.origin)
    generate = _generating(needs, installed, program, is_copy, can_build)
    programs += [f"{{home}}/{INSIDE}/bin"] * bool(generate and not is_copy)
    env = _scripts() | _imports(needs, installed, python.place)
    env |= {"PATH": os.pathsep.join(programs)} if programs else {}
    if folder and python.is_venv:
        # Installed packages are read-only, so uv must not try to bring them up to date first.
        env |= dict.fromkeys(("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), _in_run(folder.place)) | {"UV_NO_SYNC": "1"}
    # Code has run in what was made, so its links do not choose what a run may read. The user's PATH has that Python.
    behind = (*interpreters.base_pythons(python.prefix), python.program.resolve())
    sites = () if python.place.is_made else dict.fromkeys(entry.parent for entry in installed.entries.values())
    left_out = python.place.text(needs.project.path(".venv/left-out.txt")) if python.place.is_made else ""
    names = ", ".join(sorted(set(map(name_in, left_out.splitlines()))))
    caveats = [f"without {names}, which could not be installed and which no test names"] * bool(names)
    if installed.has("pytest-checkdocs"):
        env["PYTEST_ADDOPTS"] = "-p no:checkdocs"
        caveats.append("without pytest-checkdocs, which needs the network to check the package's description")
    return Environment(
        folders=(folder,) if folder else (),
        env=env,
        tools=() if python.place.is_made or python.is_on_path else tuple(each.parent for each in behind),
        watched=tuple(site for site in sites if not folder or not site.is_relative_to(folder.source)),
        unwatched=_BYTECODE,
        generate=generate,
        generates_with=(rust.STACK.name,) if re.search("maturin|setuptools.rust", " ".join(needs.to_build)) else (),
        caveats=tuple(caveats),
        interpreter=f"Python {python.version}",
    )


def _folder(python: Interpreter, needs: Needs) -> Folder:
    venv, place = python.prefix, python.place
    is_inside = venv.is_relative_to(place.tree)
    name = posixpath.normpath(venv.relative_to(place.tree) if is_inside else f"~/venvs/{needs.project.folder}/venv")
    # Its scripts name their own path, so one outside the tree is always rewritten.
    origin = None if place.is_mounted and is_inside and not place.is_made else place.origin
    leads = is_inside and is_within(needs.project.folder, posixpath.dirname(name) or ".")
    return Folder(name, venv, "read", "bin" * leads, _BYTECODE, origin, _OPENED, _REWRITTEN)


def _in_run(place: str) -> str:
    """A place in a run, as the value of a variable."""
    return f"{{home}}/{place[2:]}" if place.startswith("~/") else f"{{tree}}/{place}"


@cache
def _scripts() -> dict[str, str]:
    inside = Path(__file__).with_name("inside")
    places = ("report.py", "generate.py", "start/sitecustomize.py")
    return {f"~/{INSIDE}/{place}": (inside / posixpath.basename(place)).read_text() for place in places}


def _imports(needs: Needs, installed: Installed, place: Place) -> dict[str, str]:
    """The variables that `inside/sitecustomize.py` acts on."""
    env = {} if place.is_mounted else {"DEMUR_CHECKOUT": str(place.origin), "DEMUR_SNAPSHOT": "{tree}"}
    packages = needs.declared.packages.values()
    roots = [each.project.path(root) for each in packages for root in each.roots if each.name or root != "."]
    if roots or any(package.needs_backend for package in packages):
        folders = (f"{{home}}/{INSIDE}/installed", *(_in_run(root).removesuffix("/.") for root in roots))
        env["DEMUR_IMPORT_PATH"] = os.pathsep.join(folders)
    if hidden := sorted(_only_in_copies(needs, installed)):
        env["DEMUR_HIDDEN_MODULES"] = " ".join(hidden)
    return env | {"PYTHONPATH": f"{{home}}/{INSIDE}/start"} if env else {}


def _only_in_copies(needs: Needs, installed: Installed) -> set[str]:
    """The modules that an installed copy of the project has and this tree has not, as when a change deletes one."""
    records = "\n".join(installed.text(name, "RECORD") for name in needs.own)
    modules = set(re.findall(r"(?m)^([A-Za-z]\w*)(?:/__init__)?\.py,", records))
    parts = (part for path in needs.project.sources.paths for part in path.split("/"))
    return modules and modules - {part.partition(".")[0] for part in parts}


def _generating(needs: Needs, installed: Installed, python: str, is_copy: bool, can_build: bool) -> str:
    """Shell lines that make what installing the project would. With `is_copy`, the run has its own copy of the venv."""
    here, packages = needs.project.folder, needs.declared.packages.values()
    stale = [package for package in packages if _is_stale(package, installed) or (can_build and package.needs_backend)]
    roots = [posixpath.relpath(package.project.path(root), here) for package in packages for root in package.roots]
    described = [_described(package, here, installed, can_build) for package in stale]
    plan = {"is_copy": is_copy, "roots": roots, "packages": described}
    start = f'"$python" -I "$HOME"/{INSIDE}/generate.py {shlex.quote(json.dumps(plan))} || exit'
    steps = [*_sample_settings(needs.project), *[start] * bool(stale), *_static_files(needs.project)]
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
    # The version that an editable install took from the tags is the one that the developer's tests see everywhere.
    is_editable = re.search(r'"editable": *true', installed.text(package.name, "direct_url.json"))
    kept = installed.version(package.name) if is_editable and package.version_files else ""
    return {
        "folder": posixpath.relpath(project.folder, here),
        "name": package.name,
        "version": package.version or kept,
        "version_files": package.version_files,
        "metadata": [line for line in known if re.match(r"Author|License:|Summary|Home|Project|Requires", line)]
        or list(_stated_metadata(package)),
        "entry_points": package.entry_points,
        "backend": package.backend if builds else "",
        "path": package.pyproject["build-system.backend-path"].lines,
        "hook": "build_wheel" if package.backend.startswith(_REBUILDING_ON_IMPORT) else "build_editable",
        "compiles": package.compiles,
        "committed": Project.at(*project[:2]).having(r"\.so$"),
    }


def _stated_metadata(package: Manifest) -> Iterator[str]:
    """The fields that a package may read about itself, as a backend would write them."""
    table = package.pyproject["project"]
    yield f"Summary: {package.summary}"
    yield from (f"Requires-Dist: {line}" for line in table["dependencies"].lines)
    yield from (f"Project-URL: {name}, {url}" for name, url in table["urls"].texts.items())
    if licence := table["license"].text or table["license.text"].text:
        yield f"License: {licence.splitlines()[0]}"
    for role in ("Author", "Maintainer"):
        people = [(each["name"].text, each["email"].text) for each in table[f"{role.lower()}s"]]
        if names := [name for name, address in people if not address]:
            yield f"{role}: {', '.join(names)}"
        if addresses := [f"{name} <{address}>" if name else address for name, address in people if address]:
            yield f"{role}-email: {', '.join(addresses)}"


def _sample_settings(project: Project) -> Iterator[str]:
    """Copy a sample such as `.env.example` if the settings cannot load without it. Else its values might only harm."""
    for sample in project.having(r"^\.?env[._-](example|sample|template|dist)$")[:1]:
        settings = project.text(*project.having(r"(^|/)(settings|config)(/\w+)?\.py$"))
        required = re.findall(r"""\b(?:environ\[|(?:config|env(?:\.\w+)?)\()["'](\w+)["'][\])]""", settings)
        if set(required) & set(re.findall(r"(?m)^(?:export )?(\w+) *=", project.text(sample))):
            yield f"test -e .env || cp ./{sample} .env"


def _static_files(project: Project) -> Iterator[str]:
    """With a storage that keeps a manifest, Django renders no page until its static files are collected."""
    for manage in (path for path in project.sources.files_named("manage.py") if is_within(path, project.folder)):
        site = Project.at(project.sources, posixpath.dirname(manage) or ".")
        if re.search(r"Manifest\w*Storage", site.text(*site.having(r"(^|/)settings(/\w+)?\.py$"))):
            folder = shlex.quote(f"./{posixpath.relpath(site.folder, project.folder)}")
            yield f'(cd {folder} && "$python" manage.py collectstatic --noinput) >/dev/null 2>&1 || true'
