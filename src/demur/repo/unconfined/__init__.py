"""The environment of every program that starts outside the sandbox: nothing in it leads to a file of the change.

The Stop hook loads this on every turn of an agent, so it imports little.
"""

import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

# Variables that list places to load from, and those that give an interpreter options, such as a module to load first.
_PLACES = re.compile(
    r"(|PYTHON|NODE_|CLASS|GEM_|GO|GIT_EXEC_|RIPGREP_CONFIG_|(DY)?LD_\w+_)PATH|(RUBY|PERL5?)LIB|LD_(PRELOAD|AUDIT)"
    r"|PYTHON(HOME|USERBASE|PYCACHEPREFIX)|VIRTUAL_ENV|CONDA_PREFIX|UV_(PROJECT\w*|CONFIG_FILE|ENV_FILE)"
    r"|BASH_ENV|ZDOTDIR|BUNDLE_GEMFILE|GEM_HOME|INIT_CWD|npm_config_local_prefix"
)
_OPTIONS = re.compile(r"NODE_OPTIONS|BUN_OPTIONS|RUBYOPT|PERL5OPT|JAVA_TOOL_OPTIONS|_JAVA_OPTIONS")
_SITE = str(Path(__file__).with_name("site"))
_checkouts: set[Path] = set()


def distrust(folder: Path) -> Path | None:
    """From now on, keep programs from the checkout that holds this folder, and give its root.

    A repository of dotfiles is not one: every program that the user has installed lies in it.
    """
    folder, home = Path(os.path.realpath(folder)), Path(os.path.realpath(Path.home()))
    root = next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)
    if not root or home.is_relative_to(root):
        return None
    _checkouts.add(root)
    return root


def in_checkout(path: str | Path) -> Path | None:
    """The place of an absolute path within a checkout, if it lies in one or a link leads it there."""
    if not (path := Path(path)).is_absolute():
        return None
    for root in tuple(_checkouts):
        for step in (path, *path.parents):  # a link in the checkout may lead out of it again
            if (real := Path(os.path.realpath(step))).is_relative_to(root):
                return real.relative_to(root) / path.relative_to(step)
    return None


def environment(given: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Without the places that are relative or lie in a checkout."""
    env = dict(given)
    for name, value in given.items():
        if _PLACES.fullmatch(name):
            env[name] = _places_outside(value, frozenset(_checkouts))
            if not env[name]:
                del env[name]
        elif _OPTIONS.fullmatch(name):
            paths = re.findall(r"""(?:^|[\s='":]|-[Ir])(\.{0,2}/[^\s'"]*)""", value)
            if any(path.startswith(".") or in_checkout(path) for path in paths):
                del env[name]
    env["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(filter(None, (_SITE, *env.get("PYTHONPATH", "").split(":")))))
    return env | {"DEMUR_CHECKOUTS": os.pathsep.join(map(str, tuple(_checkouts)))}


@cache
def _places_outside(places: str, checkouts: frozenset[Path]) -> str:
    """Remembered, since git starts dozens of times in one command."""
    return os.pathsep.join(at for at in places.split(os.pathsep) if at.startswith("/") and not in_checkout(at))


def which(name: str) -> str | None:
    import shutil

    return shutil.which(name, path=environment().get("PATH", os.defpath))
