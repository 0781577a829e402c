"""Run `tests.setup`, note which files it read, and reuse what it wrote for each tree in which those are the same."""

import os
import posixpath
import re
import shutil
import stat
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec

from demur.core.pin import EXECUTABLE, REGULAR, Tree
from demur.core.record import Record, digest
from demur.core.runs import Run, RunJob
from demur.repo.checkout import Checkout
from demur.repo.scratch import remove
from demur.repo.store.cache import Cache
from demur.sandbox.access import AccessWatch
from demur.sandbox.build_cache import CachedBuild
from demur.sandbox.checkouts import HISTORY_FILES
from demur.sandbox.packages.folders import repointed, small_text
from demur.sandbox.packages.installer import Installer
from demur.sandbox.sandbox import Sandbox
from demur.sandbox.variables import passed_through
from demur.stacks import all_stacks, declares_dependencies, is_code, is_stale_output, kind_of

_REMEMBERED = 8
_TRACE = "trace.json"
_MOST_COPIED_BYTES = 64_000


class Trace(Record, frozen=True):
    """What one run of the command was given, and what it did."""

    files: dict[str, str]
    """The mode and hash of every path of its tree."""
    read: frozenset[str]
    """The files that it read and the folders that it listed."""
    history: str | None
    """Set if it asked git, which can tell it of every file."""
    written: tuple[str, ...]
    """The outermost paths that it added."""
    edited: tuple[str, ...]


class Setup(NamedTuple):
    built: CachedBuild
    trace: Trace

    def give(self, sandbox: Sandbox, checkout: Checkout, spared: Collection[str]) -> list[str]:
        """Copy what it wrote, except to the `spared` paths. Gives the paths that it added to the snapshot."""
        tree, home = self.built.folder / "tree", self.built.folder / "home"
        # Where nothing can be mounted, each run has other paths, and what was written may name the old ones.
        moves = {
            self.built.origin.with_name(part): sandbox.inside(part)
            for part in ("tree", "home")
            if not sandbox.can_mount
        }
        copy = partial(_copy, skipped={sandbox.outside(place) for place in spared}, moves=moves)
        edited = [path for path in self.trace.edited if path in checkout.files and path not in spared]
        for path in edited:
            (sandbox.snapshot / path).unlink()
            if _has_no_linked_parent(tree / path) and os.path.lexists(tree / path):
                copy(tree / path, sandbox.snapshot / path)
        checkout.note_rewritten(edited)
        sandbox.readable.append(home)
        copy(home, sandbox.folder / "home", is_home=True)
        written = (path for path in self.trace.written if _has_no_linked_parent(sandbox.snapshot / path))
        added = (new for path in written for new in copy(tree / path, sandbox.snapshot / path))
        return [str(path.relative_to(sandbox.snapshot)) for path in added]


class Setups:
    def __init__(self, installer: Installer, cache: Cache, command: str) -> None:
        self._installer, self._repository, self._cache, self._command = installer, installer.repository, cache, command
        self._known: dict[tuple[Tree, bool], Setup] = {}

    def for_job(self, job: RunJob) -> Setup | Run:
        """A reviewer's edits never get the network. If they alter a source that it builds from, it is tried offline."""
        setup = self._for_tree(job.trusted_tree, network=True)
        if isinstance(setup, Run) or not job.untrusted:
            return setup
        sources = setup.trace.read & setup.trace.files.keys()
        if any(edit.path in sources and is_code(edit.path) for edit in job.tree.edits):
            offline = self._for_tree(job.tree, network=False)
            return setup if isinstance(offline, Run) else offline
        return setup

    def _for_tree(self, tree: Tree, network: bool) -> Setup | Run:
        if known := self._known.get((tree, network)):
            return known
        installer, files = self._installer, self._files(tree)
        settings = installer.policy.sandbox
        family = installer.key("setup", self._command, network, installer.checkouts.key(tree), passed_through(settings))
        earlier = self._cache.get(family, list[str]) or []
        for key in earlier:
            if (setup := _opened(installer.cache.find(key))) and self._serves(setup.trace, tree, files):
                return self._known.setdefault((tree, network), setup)
        key = digest(family, files, self._history(tree))
        built = installer.get(key, "Installing dependencies", partial(self._build, tree, files, network))
        if isinstance(built, Run):
            return built
        if not (setup := _opened(built)):
            raise OSError(f"what tests.setup made is damaged; remove {built.folder}")
        self._cache.put(family, list(dict.fromkeys([key, *earlier]))[:_REMEMBERED])
        return self._known.setdefault((tree, network), setup)

    def _files(self, tree: Tree) -> dict[str, str]:
        blobs = {path: entry.blob for path, entry in self._repository.entries(tree.hash).items()}
        blobs |= {edit.path: digest(edit.content) for edit in tree.edits}
        return {path: f"{mode} {blobs[path]}" for path, mode in self._repository.modes(tree).items()}

    def _history(self, tree: Tree) -> str:
        return digest(tree.hash, self._installer.checkouts.history(tree))

    def _serves(self, trace: Trace, tree: Tree, files: dict[str, str]) -> bool:
        """Whether the command would do the same on this tree as it did in the trace."""
        if trace.history and trace.history != self._history(tree):
            return False
        appeared = set()
        for path in {path for path, _ in trace.files.items() ^ files.items()}:
            modes = {each.get(path, "")[:6] for each in (trace.files, files)}
            if path in trace.read or not modes <= {"", REGULAR, EXECUTABLE} or modes == {REGULAR, EXECUTABLE}:
                return False
            if "" in modes:
                appeared.add(path)
        return not appeared or not self._could_notice(trace, tree, appeared, _folders(trace.files) & _folders(files))

    def _could_notice(self, trace: Trace, tree: Tree, paths: set[str], lasting: set[str]) -> bool:
        """Whether the command could tell that these paths came or went.

        Asking whether a file exists leaves no trace, so its name and kind must decide.
        """
        names = set()
        for path in paths:
            if kind_of(path) not in ("code", "test", "prose", "asset") or declares_dependencies(path):
                return True
            while (folder := posixpath.dirname(path) or ".") not in lasting:
                path = folder
            if folder in trace.read:
                return True
            names.add(posixpath.basename(path))
        texts = (self._repository.text(tree, path) or "" for path in trace.read if path in trace.files)
        return any(not names.isdisjoint(re.findall(r"[\w.-]+", text)) for text in (self._command, *texts))

    def _build(self, tree: Tree, files: dict[str, str], network: bool, folder: Path) -> Run:
        sandbox = self._installer.new_sandbox(folder, network)
        checkout = self._installer.checkouts.write(tree, sandbox)
        folders = _folders(checkout.files) | _folders(files)
        # Git reads again each file that is as new as its index, which would make them all count as read.
        os.utime(sandbox.snapshot / ".git/index", (0, time.time() + 2))
        watch = AccessWatch(sandbox, [*checkout.files, *folders, *HISTORY_FILES])
        sandbox.programs += [sandbox.seen(name) for stack in all_stacks() for name in stack.toolchain.project_programs]
        run = self._installer.execute(sandbox, tree, self._command)
        if run.exit_code != 0 or sandbox.snapshot.is_symlink() or (folder / "home").is_symlink():
            return run
        read, edited = frozenset(watch.read()), tuple(checkout.edited())
        history = None if read.isdisjoint(HISTORY_FILES) else self._history(tree)
        tracked = {*files, *checkout.files, *folders}
        trace = Trace(files, read, history, tuple(_added(sandbox.snapshot, folders, tracked)), edited)
        # The command may have left anything under this name.
        remove(own := sandbox.snapshot / ".git")
        own.unlink(missing_ok=True)
        own.mkdir()
        (own / _TRACE).write_bytes(msgspec.json.encode(trace))
        return run


def _opened(built: CachedBuild | None) -> Setup | None:
    with suppress(OSError, msgspec.DecodeError):
        if built:
            return Setup(built, msgspec.json.decode((built.folder / "tree/.git" / _TRACE).read_bytes(), type=Trace))
    return None


def _folders(paths: Collection[str]) -> set[str]:
    nearest = {PurePosixPath(posixpath.dirname(path)) for path in paths}
    return {".", *(str(folder) for each in nearest for folder in (each, *each.parents))}


def _added(snapshot: Path, folders: set[str], tracked: set[str]) -> Iterator[str]:
    for folder in (snapshot / name for name in sorted(folders)):
        if folder.resolve() == folder and folder.is_dir():
            paths = (str(entry.relative_to(snapshot)) for entry in folder.iterdir() if entry.name != ".git")
            yield from (path for path in paths if path not in tracked)


def _has_no_linked_parent(path: Path) -> bool:
    return path.parent.resolve() == path.parent


def _copy(
    source: Path, target: Path, skipped: Collection[Path], moves: Mapping[Path, Path], is_home: bool = False
) -> list[Path]:
    """Copy, but never over anything nor through a link. Gives the outermost paths that it made.

    A home can hold gigabytes of downloads, so its large files are linked, and what is marked as a cache is left out.
    """
    status, is_new = source.lstat(), not os.path.lexists(target)
    if target in skipped or target.is_symlink() or is_stale_output(str(source)):
        return []
    if stat.S_ISDIR(status.st_mode):
        if not (is_new or target.is_dir()) or (is_home and os.path.lexists(source / "CACHEDIR.TAG")):
            return []
        target.mkdir(parents=True, exist_ok=True)
        inner = [
            new for entry in source.iterdir() for new in _copy(entry, target / entry.name, skipped, moves, is_home)
        ]
        return [target] if is_new else inner
    if not is_new or not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
        return []
    target.parent.mkdir(parents=True, exist_ok=True)
    if stat.S_ISLNK(status.st_mode):
        leads = bytes(source.readlink())
        target.symlink_to(os.fsdecode(repointed(leads, moves) if moves else leads))
    elif is_home and status.st_size > _MOST_COPIED_BYTES:
        target.symlink_to(source)
    elif moves and (text := small_text(source)) and any(bytes(old) in text for old in moves):
        target.write_bytes(repointed(text, moves))
        shutil.copystat(source, target)
    else:
        shutil.copy2(source, target)
    return [target]
