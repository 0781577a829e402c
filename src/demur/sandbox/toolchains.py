"""What a run gets of the host: compilers, interpreters and downloaded packages, and no login that lies beside them."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from demur.stacks import all_stacks, any_of

SYSTEM = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/nix/store", "/snap")))

_TOOLCHAINS = [stack.toolchain for stack in all_stacks()]
# Never the whole folder around `bin`, since tools often keep a login there.
_PARTS = {marker: parts for toolchain in _TOOLCHAINS for marker, parts in toolchain.parts.items()}
_STORES = {place: moved for toolchain in _TOOLCHAINS for place, moved in toolchain.stores.items()}


@dataclass(frozen=True)
class Toolchains:
    path: tuple[Path, ...]
    env: dict[str, str]
    readable: tuple[Path, ...]
    stores: dict[str, Path]

    def fingerprint(self) -> object:
        """Changes when a program or a package is installed. Resolved, as fnm gives every shell a PATH of its own."""
        folders = {folder.resolve() for folder in (*self.path, *self.readable, *self.stores.values())} - {*SYSTEM}
        folders |= {folder.parent / "lib" for folder in folders if folder.name == "bin"}
        return stamps(folders), [folder.resolve() for folder in self.path], self.env


def stamps(paths: Iterable[Path]) -> list[tuple[Path, int, int]]:
    """The size and time of each path that exists, and of the folders in it to which packages are installed."""
    globs = [glob for toolchain in _TOOLCHAINS for glob in toolchain.installs]
    present = {path for path in paths if os.access(path, os.F_OK)}
    for path, (name, _, rest) in product(list(present), (glob.partition("/") for glob in globs)):
        if path.name == name or os.access(f"{path}/{name}", os.F_OK):
            present.update(path.glob(rest if path.name == name else f"{name}/{rest}"))
    return [(path, (status := path.lstat()).st_size, status.st_mtime_ns) for path in sorted(present)]


def all_stores() -> list[str]:
    return list(_STORES)


def find_toolchains(root: Path) -> Toolchains:
    entries = [Path(os.path.normpath(entry)) for entry in os.get_exec_path() if entry.startswith("/")]
    path = tuple(folder for folder in dict.fromkeys(entries) if os.access(folder, os.R_OK) and folder.is_dir())
    env: dict[str, str] = {}
    programs, readable = list(path), list[Path]()
    for toolchain in _TOOLCHAINS:
        names = (*toolchain.managers, *toolchain.prefixes, *toolchain.variables)
        env |= {name: os.environ[name] for name in names if os.environ.get(name)}
        for name, place in toolchain.managers.items():
            # PATH can lead into a home that is not $HOME.
            homes = (Path.home(), *(folder.parent.parent for folder in path if folder.match(".*/bin")))
            if found := next((home / place for home in homes if os.access(home / place, os.R_OK)), None):
                env.setdefault(name, str(found))
        programs += [Path(env[name], "bin") for name in toolchain.prefixes if name in env]
        readable += [Path(env[name]) for name in toolchain.readable if name in env]
        readable += filter(Path.is_dir, map(Path, toolchain.system))
    readable += installations(folder for folder in programs if not folder.is_relative_to(root))
    stores = {place: store for place in _STORES if os.access(store := _store(place), os.R_OK)}
    return Toolchains(path, env, tuple(readable), stores)


def installations(folders: Iterable[Path]) -> Iterator[Path]:
    """What the programs in these folders need in order to start, following links and the installations behind them."""
    waiting, seen = list(folders), set()
    while waiting:
        folder = waiting.pop()
        if folder in seen or _too_wide(folder) or not os.access(folder, os.R_OK) or not folder.is_dir():
            continue
        seen.add(folder)
        waiting.append(folder.resolve())
        # The system's folders are readable anyway, and only /usr/local/bin is where people put links of their own.
        if folder != Path("/usr/local/bin") and any(folder.is_relative_to(system) for system in SYSTEM):
            continue
        yield folder
        if folder.name in ("bin", "shims") and not _too_wide(folder.parent):
            yield from _parts(folder.parent)
        for program in _programs_behind(folder):
            if program.parent.name == "bin":
                waiting.append(program.parent)
            elif program.is_file() and os.access(program, os.X_OK):
                yield program


def _programs_behind(folder: Path) -> Iterator[Path]:
    """Where the links in a folder of programs lead."""
    with os.scandir(folder) as entries:
        links = [Path(entry) for entry in entries if entry.is_symlink()]
    yield from (Path(os.path.normpath(folder / link.readlink())) for link in links)
    yield from (program for stack in all_stacks() for program in stack.programs_behind(folder))


def registry_variables(with_logins: bool = False) -> dict[str, str]:
    """How to reach proxies and registries; by default less any user name and password in their addresses."""
    wanted = any_of((toolchain.registry_variables for toolchain in _TOOLCHAINS), re.IGNORECASE)
    named = {name: value for name, value in os.environ.items() if wanted.fullmatch(name)}
    return named if with_logins else {name: re.sub(r"(^|://)[^/\s,|]*@", r"\1", value) for name, value in named.items()}


def _parts(prefix: Path) -> Iterator[Path]:
    for marker, parts in _PARTS.items():
        if os.access(prefix / marker, os.F_OK):
            for part in parts.split():
                yield from prefix.glob(part) if "*" in part else [prefix / part]


def _too_wide(folder: Path) -> bool:
    return Path.home().is_relative_to(folder) or folder == Path("/tmp")


def _store(place: str) -> Path:
    for moved in _STORES[place]:
        name, _, rest = moved.partition("/")
        if (value := os.environ.get(name, "")).startswith("/"):
            return Path(value.partition(os.pathsep)[0], rest)
    return Path.home() / place
