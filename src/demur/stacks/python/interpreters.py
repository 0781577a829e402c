"""The Pythons and virtual environments on this machine, found without starting any of them."""

import base64
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from demur.stacks.common.environment import Place
from demur.stacks.common.parsing import read_file
from demur.stacks.common.project import Project

UV_PYTHONS = ".local/share/uv/python"

_IN_TREE = (".venv", "venv", "env", ".env")
_CONDAS = (".conda", "miniconda3", "anaconda3", "miniforge3", "mambaforge", "micromamba")


class Interpreter(NamedTuple):
    program: Path
    place: Place
    """The checkout that it was installed for."""
    is_on_path: bool = False

    @property
    def prefix(self) -> Path:
        return self.program.parents[1] if self.is_venv else self.program.resolve().parents[1]

    @property
    def is_venv(self) -> bool:
        return os.access(self.program.parent.parent / "pyvenv.cfg", os.R_OK)

    @property
    def version(self) -> str:
        """Its version, such as 3.12. For a launcher that does not show it, demur's own is the guess."""
        names = (self.program.resolve().name, *sorted(path.name for path in self.prefix.glob("lib/python3.*")))
        found = (re.search(r"3\.\d+", name) for name in names)
        return next((match[0] for match in found if match), f"3.{sys.version_info[1]}")

    def sites(self, homes: Iterable[Path] = ()) -> list[Path]:
        """Its folders of packages, in the order of import."""
        library = f"python{self.version}*/*-packages"
        own = [*self.prefix.glob(f"lib*/{library}")]
        if not self.is_venv:
            places = (f".local/lib/{library}", f"Library/Python/{self.version}/lib/python/site-packages")
            user = (site for home in homes for place in places for site in home.glob(place))
            local, debian = self.prefix.glob(f"local/lib*/{library}"), self.prefix.glob("lib/python3/dist-packages")
            own = [*user, *local, *own, *debian]
        elif re.search(r"(?im)^include-system-site-packages *= *true", read_file(self.prefix / "pyvenv.cfg")):
            bases = (Interpreter(base, self.place) for base in base_pythons(self.prefix))
            own += (site for base in bases if not base.is_venv for site in base.sites(homes))
        return list({site.resolve(): site for site in reversed(own)}.values())[::-1]


def base_pythons(venv: Path) -> Iterator[Path]:
    """The Python that a virtual environment was made from."""
    return (Path(home.strip(), "python3") for home in re.findall(r"(?m)^home *= *(.+)", read_file(venv / "pyvenv.cfg")))


def in_checkouts(project: Project, places: Sequence[Place], names: Sequence[str] = ()) -> Iterator[Interpreter]:
    """The project's own virtual environments and then the active one, or only those with these names."""
    folders = [above.path(venv) for above in project.above() for venv in names or _IN_TREE if ".." not in venv]
    for place in places:
        yield from _at(map(place.folder, folders), place)
    for place in [place for place in places if not place.is_made and not names][:1]:
        yield from _at([_variable("VIRTUAL_ENV")], place)


def of_tools(project: Project, name: str, places: Sequence[Place]) -> Iterator[Interpreter]:
    """The environments that Poetry, PDM, Pipenv, Hatch, conda, tox and nox keep for a project."""
    for place in places:
        folder, home = Path(os.path.normpath(place.origin / project.folder)), place.home

        def moved(variable: str, otherwise: Path, place: Place = place) -> Path:
            return (not place.is_made and _variable(variable)) or otherwise

        on_mac = sys.platform == "darwin"
        cache = home / "Library/Caches" if on_mac else moved("XDG_CACHE_HOME", home / ".cache")
        shared = moved("XDG_DATA_HOME", home / ".local/share")
        data = home / "Library/Application Support" if on_mac else shared
        mark = base64.urlsafe_b64encode(hashlib.sha256(bytes(folder)).digest()).decode()[:8]
        poetry = moved("POETRY_VIRTUALENVS_PATH", moved("POETRY_CACHE_DIR", cache / "pypoetry") / "virtualenvs")
        found = _named(poetry, rf"{re.escape(name[:42])}-.{{8}}-py[\d.]+", mark) if name else []
        if project.has("pdm.lock"):
            chosen = "" if place.is_made else read_file(folder / ".pdm-python").strip()
            found += [Path(chosen).parent.parent] * chosen.startswith("/")
            found += _named(data / "pdm/venvs", rf"{re.escape(folder.name)}-.{{8}}-.+")
        for parent in (moved("WORKON_HOME", shared / "virtualenvs"), home / ".virtualenvs"):
            found += (venv for venv in _named(parent, ".+") if read_file(venv / ".project").strip() == str(folder))
        hatch = moved("HATCH_DATA_DIR", data / "hatch") / "env/virtual" / name / mark
        found += _named(hatch, ".+", "test")
        if conda := re.search(r"(?m)^name: *[\"']?(\w[\w.-]*)", project.text("environment.yml", "environment.yaml")):
            found += (home / root / "envs" / conda[1] for root in _CONDAS)
        for tool, pattern in ((".tox", r"py[\d.]*(-.+)?|3[\d.]+|tests?"), (".nox", r"tests?(-.+)?")):
            found += _named(place.tree / project.path(tool), pattern)
        yield from _at((at for at in found if not place.is_made or at.resolve() == at), place)


def on_path(project: Project, place: Place) -> Iterator[Interpreter]:
    """What `python3` is in a run."""
    programs = (folder / "python3" for folder in _path() if not folder.is_relative_to(place.tree))
    for program in filter(_is_program, programs):
        wanted = os.environ.get("PYENV_VERSION") or pinned_version(project) or read_file(program.parents[1] / "version")
        if program.parent.name != "shims" or not (versions := program.parents[1] / "versions").is_dir():
            yield Interpreter(program, place, True)
            return
        if (first := re.split(r"[:\s]", wanted.strip())[0]) not in ("", "system"):
            chosen = _named(versions, rf"{re.escape(first)}(\.\d+)*")[:1]
            yield from (Interpreter(prefix / "bin/python3", place, True) for prefix in chosen)
            return


def pinned_version(project: Project) -> str:
    return next(filter(None, (each.text(".python-version") for each in project.above())), "").strip()


def installed_pythons(project: Project, place: Place) -> Iterator[Interpreter]:
    """Each Python that a run can start and that is no virtual environment, the one on PATH first."""
    programs = [each.program for each in on_path(project, place)]
    for folder in _path():
        if folder.name == "shims":
            programs.append(folder.parent / "versions" / read_file(folder.parent / "version").strip() / "bin/python3")
            for name in ("versions", "installs/python"):
                programs += (prefix / "bin/python3" for prefix in _named(folder.parent / name, r"3[\d.]+"))
        else:
            programs += _named(folder, r"python3(\.\d+)?")
    store = _variable("UV_PYTHON_INSTALL_DIR") or place.home / UV_PYTHONS
    programs += (prefix / "bin/python3" for prefix in _named(store, r"cpython-3[\d.]+-.+"))
    for program in programs:
        bases = base_pythons(program.parent.parent) if Interpreter(program, place).is_venv else [program]
        usable = (base for base in bases if _is_program(base) and not base.is_relative_to(place.tree))
        yield from (Interpreter(base.resolve(), place) for base in usable)


def _path() -> list[Path]:
    return [Path(entry) for entry in os.get_exec_path() if entry.startswith("/")]


def _is_program(path: Path) -> bool:
    return os.access(path, os.X_OK)


def _variable(name: str) -> Path | None:
    return Path(value) if (value := os.environ.get(name, "")).startswith("/") else None


def _named(folder: Path, pattern: str, preferred: str = "") -> list[Path]:
    """The entries whose names match, the highest version first."""
    entries = folder.iterdir() if os.access(folder, os.R_OK) and folder.is_dir() else ()
    names = (entry.name for entry in entries if re.fullmatch(pattern, entry.name))
    ordered = sorted(names, key=lambda name: (preferred in name, [*map(int, re.findall(r"\d+", name))], name))
    return [folder / name for name in reversed(ordered)]


def _at(prefixes: Iterable[Path | None], place: Place) -> Iterator[Interpreter]:
    for prefix in filter(None, prefixes):
        python = Interpreter(prefix / "bin/python", place)
        # What demur made may be for a container's Python, which is not on this machine.
        if python.is_venv if place.is_made else _is_program(python.program):
            yield python
