"""The packages that a project's manifests ask for, in a form that is the same for every stack."""

from collections.abc import Set
from typing import NamedTuple

from demur.core.record import Record


class Declared(NamedTuple):
    """Packages by name. `a[b]` stands for what the extra `b` adds to the package `a`."""

    required: Set[str] = frozenset()
    """What every install brings, and so what a lock file must hold."""
    shipped: Set[str] = frozenset()
    """Those, and what a user can ask for."""
    named: Set[str] = frozenset()
    """Every one that any manifest names, for whatever purpose."""
    lock: str = ""
    """The path of the lock file, if there is one."""
    listing: str = ""
    """A shell command that prints a table of `InstalledPackage` by name, as JSON."""
    provided: Set[str] = frozenset()
    """What needs no package of its own: a workspace's members, and modules of which only the types are used."""


class Package(NamedTuple):
    name: str
    version: str
    source: str = ""
    """The registry, repository or folder that it comes from, where a lock file says."""


class InstalledPackage(Record, frozen=True):
    needs: frozenset[str]
    modules: frozenset[str]
    """The names by which it is imported."""
