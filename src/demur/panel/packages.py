"""Tell reviewers about the project's dependencies: which are installed, and what a change does to a lock file."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from demur.core.grouping import grouped
from demur.core.pin import ChangedFile
from demur.core.runs import Evidence, Run, RunJob
from demur.repo.pin import Change
from demur.sandbox.packages import Chosen
from demur.sandbox.runner import Runner
from demur.sandbox.toolchains import find_toolchains
from demur.stacks import all_stacks, kind_of
from demur.stacks.common.declared import Package
from demur.stacks.common.parsing import without_logins

_HOST = re.compile(r"://([\w.-]+)")
_MOST_TELLING_FIRST = ("moved", "added", "downgraded", "upgraded", "changed", "removed")


class Installed(NamedTuple):
    listing: str
    """A line for each package: its name, its version and the folder of its source."""
    folders: tuple[Path, ...]
    """Those that hold them. A run of the tests may read each too."""


def installed_packages(change: Change, runner: Runner, evidence: Evidence) -> Installed:
    """Those with which the checks ran. A fleet's are on other machines."""
    lines, folders = set[str](), set[Path]()
    for check, suite in zip(evidence.checks, evidence.head, strict=True):
        if runner.engine or suite.run.problem:
            continue
        chosen = runner.environments(RunJob(change.head, check.command, runner.policy.tests.timeout, check.cwd))
        for each in () if isinstance(chosen, Run) else chosen:
            locked = list(_locked_in(each))
            for folder in _folders_of(each, change.repository.root) if each.is_needed else ():
                # A link out of the folder leads to the project's own code, or to where no reviewer may look.
                for package, source in each.stack.installed(folder, locked):
                    if source.resolve().is_relative_to(folder):
                        lines.add(f"{package.name} {package.version} {source}")
                        folders.add(folder)
    return Installed("\n".join(sorted(lines)), tuple(sorted(folders)))


def _folders_of(chosen: Chosen, root: Path) -> list[Path]:
    environment, places = chosen.environment, chosen.stack.toolchain.package_stores
    folders = [*(folder.source for folder in environment.folders), *environment.watched]
    if places and chosen.built:
        made = (chosen.built.folder.resolve() / "home" / place for place in places)
        folders += (store for store in made if store.resolve() == store)  # code has run there, and may have left a link
    elif places:
        folders += (store for place, store in find_toolchains(root).stores.items() if place in places)
    return [folder.resolve() for folder in folders]


def _locked_in(chosen: Chosen) -> Iterator[Package]:
    sources = chosen.project.sources
    for path in sources.paths:
        if (posixpath.dirname(path) or ".") == chosen.project.folder and kind_of(path) == "lock":
            yield from chosen.stack.locked(posixpath.basename(path), sources.text(path))


def lock_summary(change: Change, file: ChangedFile) -> str:
    """What was added, removed, upgraded or moved to another source. The diff itself, if it shows none of those."""
    old, new = (without_logins(change.text(blob)).replace("\r\n", "\n") for blob in (file.old_blob, file.blob))
    before, after = (_packages_by_name(posixpath.basename(file.path), text) for text in (old, new))
    found = [each for name in {*before, *after} for each in _differences(name, {*before[name]}, {*after[name]})]
    found.sort(key=lambda each: (_MOST_TELLING_FIRST.index(each[0]), each))
    lines = [f"{verb} {what}" for verb, what in found] or change.diffs.get(file.path, "").splitlines()
    if hosts := sorted({*_HOST.findall(new)} - {*_HOST.findall(old)}):
        lines.insert(0, f"hosts that it did not name before: {', '.join(hosts)}")
    return "\n".join([f"=== {file.path!r} ({file.change})", *lines]) if lines else ""


def _packages_by_name(name: str, text: str) -> dict[str, list[Package]]:
    return grouped((package.name, package) for stack in all_stacks() for package in stack.locked(name, text))


def _differences(name: str, before: set[Package], after: set[Package]) -> Iterator[tuple[str, str]]:
    """Each as a verb and the rest of its line. A package may be locked in several versions."""
    if not (before and after):
        source = f" from {_sources(after)}" if any(package.source for package in after) else ""
        yield "added" if after else "removed", f"{name} {_versions(before | after)}{source}"
        return
    if _sources(before) != _sources(after):
        yield "moved", f"{name} from {_sources(before)} to {_sources(after)}"
    if _versions(before) != _versions(after):
        was, now = (max(_numbers(package.version) for package in side) for side in (before, after))
        verb = "upgraded" if now > was else "downgraded" if now < was else "changed"
        yield verb, f"{name} from {_versions(before)} to {_versions(after)}"


def _versions(packages: Iterable[Package]) -> str:
    return " and ".join(sorted({package.version for package in packages}))


def _sources(packages: Iterable[Package]) -> str:
    return " and ".join(sorted({package.source or "the default registry" for package in packages}))


def _numbers(version: str) -> tuple[int, ...]:
    """Those of the release, without a suffix such as `rc1`."""
    release = re.search(r"\d[\d.]*", version)
    return tuple(map(int, re.findall(r"\d{1,9}", release[0]))) if release else ()
