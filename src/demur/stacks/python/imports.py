"""The files of a tree that a Python file loads."""

import posixpath
import re

from demur.core.rules.paths import folders_above
from demur.stacks.common.locator import Locator

_IMPORT = r"(?m)(?:^|[;:])[ \t]*(?:from +([\w.]+) +)?import\b *(\([^)]*\)|(?:\\\n|[\w., *])+)"
_INDIRECT = r"""(?x) \b(?: importlib | __import__ | pkgutil | runpy | subprocess | pexpect | pytest_plugins | pytester
    | django | entry_points | ctypes | cffi | doctest | os\.(?:system|popen|exec\w+|spawn\w+) )\b | \bexec\("""


def imported(path: str, locator: Locator) -> set[str] | None:
    """Every file that an import could mean, wherever the search path starts, and the conftest files above it."""
    text = re.sub(r"(?m)#.*", "", locator.text(path))
    if re.search(_INDIRECT, text):
        return None
    # A module may also be named in a string, as for `patch` or `importorskip`.
    modules = re.findall(r"""(?:patch|setattr|importorskip)\(\s*["']([\w.]+)""", text)
    for package, names in re.findall(_IMPORT, text):
        modules += [f"{package}.{name}" for name in re.findall(r"[\w.*]+", names)]
    names = {name for module in modules for name in module.split(".")}
    found = {file for name in names for file in locator.named(f"{name}.py")}
    found |= {file for file in locator.named("__init__.py") if posixpath.basename(posixpath.dirname(file)) in names}
    above = (
        posixpath.normpath(f"{folder}/{name}")
        for folder in folders_above(posixpath.dirname(path) or ".")
        for name in ("conftest.py", "__init__.py")
    )
    return found | {file for file in above if file in locator.paths}
