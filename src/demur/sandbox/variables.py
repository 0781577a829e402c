"""The variables of a run, and the paths that the policy grants it. It inherits nothing that is not named here."""

import os
import sys
from pathlib import Path

from demur.core.pin import Tree
from demur.core.policy import SandboxPolicy
from demur.repo.git import Repository
from demur.sandbox.sandbox import Sandbox
from demur.sandbox.toolchains import Toolchains, registry_variables
from demur.stacks import all_stacks, kind_of

# NO_COLOR is not among them: it fails suites that test their own colours. Escapes are stripped afterwards.
_ALWAYS = {"CI": "true", "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8", "TERM": "dumb"}


def passed_through(settings: SandboxPolicy) -> dict[str, str]:
    return {name: os.environ[name] for name in settings.env if name in os.environ}


def tests_ask_for_ci(repository: Repository, base: Tree) -> bool:
    """Whether a test reads `CI` where the developer has none. Setting it could then skip what they run."""
    reads = [r"""[Ee][Nn][Vv].*([."'{]CI\b)""", r"""["']CI["'].*[Ee]nv"""]
    among = [":(icase)*test*", ":(icase)*spec*"]
    return not os.environ.get("CI") and "test" in map(kind_of, repository.matching(base.hash, reads, among))


def granted_paths(settings: SandboxPolicy, root: Path) -> list[Path]:
    return [Path(os.path.normpath(root / os.path.expanduser(name))) for name in settings.read]  # noqa: PTH111


def set_variables(sandbox: Sandbox, tools: Toolchains) -> None:
    """What every run gets, an installer's included. A wrapper brings its own toolchains, and with them its own PATH."""
    sandbox.env |= _ALWAYS | {"HOME": str(sandbox.inside("home")), "TMPDIR": str(sandbox.inside("tmp"))}
    sandbox.env["GIT_CEILING_DIRECTORIES"] = str(sandbox.inside("tree").parent)
    if sandbox.kind != "wrapper":
        sandbox.tools += tools.readable
        sandbox.env |= tools.env | {"PATH": os.pathsep.join(str(_seen(sandbox, folder)) for folder in tools.path)}
    if sandbox.network:
        sandbox.env |= (network := registry_variables())
        sandbox.readable += [Path(value) for value in network.values() if value.startswith("/")]
    for toolchain in (stack.toolchain for stack in all_stacks()):
        sandbox.apply(toolchain.always | toolchain.by_sandbox.get(sandbox.kind, {}))
        sandbox.apply({} if sandbox.network else toolchain.offline)
    sandbox.env |= passed_through(sandbox.settings)


def grant_paths(sandbox: Sandbox) -> None:
    """Let the run read the paths of `sandbox.read`. One that lies in the repository appears in the snapshot."""
    for path in granted_paths(sandbox.settings, sandbox.root):
        if not path.is_relative_to(sandbox.root):
            sandbox.readable.append(path)
        elif path.exists() and sandbox.is_vacant(name := path.relative_to(sandbox.root)):
            if sandbox.can_mount:
                (sandbox.snapshot / name).parent.mkdir(parents=True, exist_ok=True)
                sandbox.mounts.append((path, path))
            else:
                sandbox.link(f"./{name}", path)


def _seen(sandbox: Sandbox, folder: Path) -> Path:
    return sandbox.inside("tree") / folder.relative_to(sandbox.root) if folder.is_relative_to(sandbox.root) else folder
