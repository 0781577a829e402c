"""The variables, home folder and readable paths of a run. It inherits nothing that is not named here."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from demur.core.pin import Tree
from demur.core.policy import SandboxPolicy
from demur.repo.git import Repository
from demur.sandbox.sandboxes import Cell
from demur.sandbox.toolchains import Toolchains, registry_variables
from demur.stacks import all_stacks, kind_of

# NO_COLOR is not among them: it fails suites that test their own colours. Escapes are stripped afterwards.
_ALWAYS = {"CI": "true", "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8", "TERM": "dumb"}


def passed_through(settings: SandboxPolicy) -> dict[str, str]:
    return {name: os.environ[name] for name in settings.env if name in os.environ}


def tests_ask_for_ci(repository: Repository, base: Tree) -> bool:
    """Whether a test reads `CI` where the developer has none. Setting it could then skip what they run."""
    reads = [r"""[Ee][Nn][Vv].*([."'{]CI\b)""", r"""["']CI["'].*[Ee]nv"""]
    files = repository.matching(base.hash, reads, [":(icase)*test*", ":(icase)*spec*"])
    return not os.environ.get("CI") and any(kind_of(path) == "test" for path in files)


def granted_paths(settings: SandboxPolicy, root: Path) -> list[Path]:
    return [Path(os.path.normpath(root / os.path.expanduser(name))) for name in settings.read]  # noqa: PTH111


def base_variables(cell: Cell, settings: SandboxPolicy, tools: Toolchains) -> dict[str, str]:
    """What every run gets, an installer's included. A wrapper brings its own toolchains, and with them its own PATH."""
    env = _ALWAYS | {"HOME": str(cell.inside("home")), "TMPDIR": str(cell.inside("tmp"))}
    env["GIT_CEILING_DIRECTORIES"] = str(cell.inside("tree").parent)
    if cell.kind != "wrapper":
        cell.tools += tools.readable
        env |= tools.env | {"PATH": os.pathsep.join(str(_seen(cell, folder)) for folder in tools.path)}
    if cell.network:
        env |= (network := registry_variables())
        cell.readable += [Path(value) for value in network.values() if value.startswith("/")]
    for toolchain in (stack.toolchain for stack in all_stacks()):
        apply(toolchain.always | toolchain.by_sandbox.get(cell.kind, {}), cell, env)
        apply({} if cell.network else toolchain.offline, cell, env)
    return env | passed_through(settings)


def apply(values: Mapping[str, str], cell: Cell, env: dict[str, str]) -> None:
    """Set a stack's variables and write its files. A list of paths goes before the one that is already set."""
    for name, template in values.items():
        value = template.replace("{tree}", str(cell.inside("tree"))).replace("{home}", str(cell.inside("home")))
        if name.startswith("~/"):
            cell.write(name, value.encode())
        else:
            env[name] = os.pathsep.join([value, env[name]]) if name.endswith("PATH") and env.get(name) else value


def grant(cell: Cell, settings: SandboxPolicy) -> None:
    for path in granted_paths(settings, cell.root):
        if not path.is_relative_to(cell.root):
            cell.readable.append(path)
        elif path.exists() and cell.is_vacant(name := path.relative_to(cell.root)):
            (cell.snapshot / name).parent.mkdir(parents=True, exist_ok=True)
            if cell.can_mount:
                cell.mounts.append((path, path))
            else:
                cell.readable.append(path)
                (cell.snapshot / name).symlink_to(path)


def link_stores(cell: Cell, places: Iterable[str], tools: Toolchains, made: Iterable[Path] = ()) -> None:
    """Put downloaded packages where their tools look in the run's home: from a home that demur made, or the user's."""
    for place in places:
        # Code has run in such a home, and a link that it left must not choose what is mounted.
        own = (home / place for home in made if (home / place).is_dir() and (home / place).resolve() == home / place)
        link = cell.outside(f"~/{place}")
        if (store := next(own, tools.stores.get(place))) and cell.is_vacant(link):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(store)
            cell.readable.append(store)


def _seen(cell: Cell, folder: Path) -> Path:
    return cell.inside("tree") / folder.relative_to(cell.root) if folder.is_relative_to(cell.root) else folder
