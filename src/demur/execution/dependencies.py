"""Give a snapshot what git does not hold: installed packages and carried files."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from demur.change.git import Repository
from demur.errors import UsageError
from demur.execution.sandboxes import Cell, can_overlay
from demur.execution.toolchains import installations, programs_behind
from demur.kernel.paths import stays_inside

NODE_MODULES = "node_modules"
# Tools write these as they run, and what is in them may have been built from other code.
_CACHES = {"__pycache__", ".cache", ".vite", ".vite-temp", ".vitest", ".tmp"}
# In a mirror these folders are real, because they hold links or absolute paths that lead back to the checkout.
_OPENED = ("@*", ".bin", "bin", "lib", "lib/python*", "lib/python*/site-packages")
_REWRITTEN = ("bin/*", "*.pth", "*.egg-link", "__editable__*.py", "_editable_impl_*.py", "pyvenv.cfg")
_MAX_SCRIPT_BYTES = 200_000
_FEW_MOUNTS = 30
_LONG_AGO = 1_000_000_000


@dataclass(frozen=True)
class Installed:
    """The venvs and node_modules of a checkout or of a finished set-up."""

    source: Path
    origin: Path
    """The path that `source` had when they were installed, which their scripts and editable installs name."""
    folders: tuple[str, ...]

    @classmethod
    def find(cls, source: Path, origin: Path, tracked: Iterable[str]) -> "Installed":
        parents = {""}
        for path in tracked:
            while (path := path.rpartition("/")[0]) and f"{path}/" not in parents:
                parents.add(f"{path}/")
        venvs = [f"{parent}{name}" for parent in parents for name in (".venv", "venv")]
        if (active := Path(os.environ.get("VIRTUAL_ENV", ""))).parent.is_relative_to(source):
            venvs.append(str(active.relative_to(source)))
        found = {name for name in venvs if os.access(f"{source}/{name}/pyvenv.cfg", os.R_OK)}
        found |= {
            parent + NODE_MODULES for parent in parents if os.access(f"{source}/{parent}{NODE_MODULES}/", os.R_OK)
        }
        return cls(source, origin, tuple(sorted(name for name in found if f"{name}/" not in parents)))

    def without_links(self) -> "Installed":
        """A set-up is the change's code, and a link that it left must not choose what is mounted."""
        real = (name for name in self.folders if (self.source / name).resolve() == self.source / name)
        return Installed(self.source, self.origin, tuple(real))

    def fingerprint(self) -> object:
        folders = [self.source / name for name in self.folders]
        folders += [packages for folder in folders for packages in folder.glob("lib/python*/site-packages")]
        return [stamps(entry for entry in folder.iterdir() if entry.name not in _CACHES) for folder in folders]

    def leading(self, cwd: str) -> list[str]:
        """The folders whose programs a command in `cwd` should find, the nearest first."""
        near = [name for name in self.folders if PurePosixPath(cwd).is_relative_to(PurePosixPath(name).parent)]
        return sorted(near, key=lambda name: -name.count("/"))

    def place(self, cell: Cell) -> None:
        for name in filter(cell.is_vacant, self.folders):
            source = self.source / name
            if not cell.can_mount:
                cell.readable.append(source)
                mirror(source, cell.snapshot / name, {self.origin: cell.snapshot})
            elif source.name == NODE_MODULES:
                _mount_node_modules(source, cell, name)
            else:
                (cell.snapshot / name).mkdir(parents=True)
                cell.mounts.append((source, cell.root / name))

    def base_pythons(self) -> Iterator[Path]:
        scripts = [self.source / name / "bin" for name in self.folders]
        bases = {program.parent for folder in scripts if folder.is_dir() for program in programs_behind(folder)}
        return installations(base for base in bases if base.name == "bin" and not base.is_relative_to(self.source))


def _mount_node_modules(source: Path, cell: Cell, name: str) -> None:
    """The folder itself must take the caches of Vite and Jest, so without an overlay each package is a mount."""
    (cell.snapshot / name).mkdir(parents=True)
    entries, target = list(source.iterdir()), cell.root / name
    if len(entries) > _FEW_MOUNTS and can_overlay(source):
        cell.overlays.append((source, target))
        cell.blanks += [
            target / at.name for at in entries if at.name in _CACHES and at.is_dir() and not at.is_symlink()
        ]
        return
    for entry in entries:
        if entry.is_symlink():
            (cell.snapshot / name / entry.name).symlink_to(entry.readlink())
        elif entry.name not in _CACHES:
            cell.mounts.append((entry, target / entry.name))


def mirror(source: Path, target: Path, moves: Mapping[Path, Path], within: str = "") -> None:
    """Stand in for a folder of packages with links to them, pointing whatever named a moved folder at its new place."""
    target.mkdir(parents=True)
    for entry in source.iterdir():
        if entry.name in _CACHES:
            continue
        copy, name = target / entry.name, PurePosixPath(within, entry.name)
        if entry.is_symlink():
            leads = Path(os.path.normpath(source / entry.readlink()))
            copy.symlink_to(os.fsdecode(repointed(bytes(leads), moves)))
        elif entry.is_dir() and any(("/" / name).match(f"/{pattern}") for pattern in _OPENED):
            mirror(entry, copy, moves, str(name))
        elif any(map(name.match, _REWRITTEN)) and (text := _script(entry)):
            copy.write_bytes(repointed(text, moves))
            shutil.copymode(entry, copy)
        else:
            copy.symlink_to(entry)


def _script(path: Path) -> bytes | None:
    content = path.read_bytes() if path.is_file() and path.stat().st_size < _MAX_SCRIPT_BYTES else b"\0"
    return None if b"\0" in content else content


def repointed(text: bytes, moves: Mapping[Path, Path]) -> bytes:
    """Whole paths only: /srv/shop is no part of /srv/shop-lib, nor of /home/srv/shop."""
    olds = b"|".join(re.escape(bytes(old)) for old in sorted(moves, reverse=True))
    text = re.sub(rb"(%s)(/\.\.)+(?=/)" % olds, lambda climb: os.path.normpath(climb[0]), text)
    return re.sub(rb"(?<![\w./-])(%s)(?![\w.-])" % olds, lambda old: bytes(moves[Path(os.fsdecode(old[0]))]), text)


def frozen_copies(venv: Path, origin: Path) -> Iterator[Path]:
    """Folders of the project that `pip install .` copied into a venv, where the copy would hide the snapshot's code."""
    for record in venv.glob("lib/python*/site-packages/*.dist-info/direct_url.json"):
        source = json.loads(record.read_bytes())
        folder = Path(unquote(source.get("url", "").removeprefix("file://")))
        copied = "dir_info" in source and not source["dir_info"].get("editable")
        if copied and folder.is_relative_to(origin) and b"Purelib: true" in record.with_name("WHEEL").read_bytes():
            yield folder.relative_to(origin)


def carried_files(repository: Repository, patterns: Iterable[str]) -> list[str]:
    """Only ignored files are carried: the tree alone says which others exist."""
    root, files = repository.root, set()
    for pattern in patterns:
        if not stays_inside(plain := pattern.removeprefix("./").strip("/")):
            raise UsageError(f"tests.carry names {pattern!r}.", "Give a path or glob from the repository's root.")
        for match in root.glob(plain):
            files |= {path.relative_to(root) for path in (match, *match.rglob("*")) if path.is_file()}
    ignored = set(map(Path, repository.ignored())) if files else set()
    return sorted(str(file) for file in files if ignored & {file, *file.parents} and "__pycache__" not in file.parts)


def carry(root: Path, files: Iterable[str], cell: Cell) -> None:
    """Copies, so that a command may generate them afresh. They are dated long ago, so that a build tool does."""
    for name in filter(cell.is_vacant, files):
        (cell.snapshot / name).parent.mkdir(parents=True, exist_ok=True)
        os.utime(shutil.copy(root / name, cell.snapshot / name), (_LONG_AGO, _LONG_AGO))


def stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    return sorted((path.name, (status := path.lstat()).st_size, status.st_mtime_ns) for path in paths)
