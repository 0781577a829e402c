"""Give runs the bytecode of the Python files that are as in the base, with the test modules as pytest rewrites them.

What a run compiles is never kept: the names of its files only say what is worth compiling. That is done in a sandbox
of its own, which holds nothing of the change and runs nothing of the tree. So no run can decide what another executes.
"""

import json
import os
import re
import shlex
import struct
import threading
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from posixpath import dirname

from demur.core.pin import Tree
from demur.core.record import Record, digest
from demur.core.runs import RunJob
from demur.repo.git import Repository
from demur.repo.snapshot import Snapshot
from demur.repo.store.cache import Cache
from demur.sandbox.command import Workspace, run_program
from demur.sandbox.sandbox import Sandbox
from demur.stacks.python import runners

_OUTPUT = re.compile(r"([^.]+)\.\w+-?\d+(-pytest-[\w.]+)?\.pyc")
_COMPILER = Path(runners.__file__).with_name("inside") / "compile.py"
_LEAST_BYTES = 30_000  # of source; less is compiled in the time that it takes to start a sandbox
_BY_TIME = bytes(4)  # the flags of a file that is checked by its source's time, as before pytest 9.2


class _Compiled(Record, frozen=True):
    source: str
    blob: str
    code: bytes
    """Empty if it could not be compiled."""
    origin: str
    """The snapshot's path, as the compiler saw it."""


class Bytecode:
    """For the runs that have one set of installed packages. May be called from several threads."""

    def __init__(self, repository: Repository, base: Tree, cache: Cache, packages: str) -> None:
        self._repository, self._base, self._cache = repository, base, cache
        self._key, self._compiling = digest("bytecode", packages), threading.Lock()

    def give(self, workspace: Workspace, snapshot: Snapshot, job: RunJob) -> None:
        sandbox, tree = workspace.sandbox, str(workspace.sandbox.inside("tree"))
        usable = self._usable(workspace)
        if usable and not self._is_rewritten_plainly(job):
            usable = {path: each for path, each in usable.items() if "-pytest-" not in path}
        folders = set(filter(sandbox.is_vacant, {dirname(path) for path, each in usable.items() if each.code}))
        wanted = {path: each for path, each in usable.items() if each.code and dirname(path) in folders}
        # One that is checked by time names its source's time and path, which may both have changed.
        lasting = {path: each.blob for path, each in wanted.items() if each.code[4:8] != _BY_TIME}
        missing = wanted.keys() - snapshot.take(lasting)
        for folder in folders:
            (sandbox.snapshot / folder).mkdir(exist_ok=True)
        for path in missing:
            (sandbox.snapshot / path).write_bytes(_fitted(wanted[path], sandbox.snapshot, tree))
        snapshot.note({path: lasting[path] for path in missing & lasting.keys()})

    def lacked(self, workspace: Workspace, spared: Collection[str]) -> dict[str, str]:
        """The files that a run had to compile for itself, each with its source."""
        had, files = self._usable(workspace), workspace.checkout.files
        sources = {path for path, blob in self._sources.items() if path in files and files[path].blob == blob}
        found = _outputs(workspace.sandbox.snapshot, sources.difference(spared))
        lacked = {path: source for path, source in found if path not in had}
        size = sum(stamp.size for source in lacked.values() if (stamp := files[source].stamp))
        return lacked if size >= _LEAST_BYTES else {}

    def compile(self, wanted: dict[str, str], job: RunJob, empty: AbstractContextManager[Sandbox]) -> None:
        """`empty` opens a sandbox with the job's packages and no tree. Where this fails, runs are only slower."""
        with self._compiling, suppress(OSError, ValueError), empty as sandbox:
            tree = str(sandbox.inside("tree"))
            for source in set(wanted.values()):
                sandbox.write(f"~/sources/{source}", self._repository.blob(self._sources[source]) or b"")
            (python,) = shlex.split(runners.python_in(job.command))
            python = os.path.normpath(f"{tree}/{job.cwd}/{python}") if re.match(r"[^/]+/", python) else python
            run_program(sandbox, [python, "-I", "-c", _COMPILER.read_text(), tree], {}, json.dumps(wanted))
            known = {path: each for path, each in self._known.items() if self._sources.get(each.source) == each.blob}
            for path, source in wanted.items():
                code = output.read_bytes() if (output := sandbox.snapshot / path).is_file() else b""
                known[path] = _Compiled(source, self._sources[source], code, tree)
            self._known = known
            self._cache.put(self._key, known)

    @cached_property
    def _known(self) -> dict[str, _Compiled]:
        return self._cache.get(self._key, dict[str, _Compiled]) or {}

    @cached_property
    def _sources(self) -> dict[str, str]:
        entries = self._repository.entries(self._base.hash)
        return {path: entry.blob for path, entry in entries.items() if path.endswith(".py")}

    def _usable(self, workspace: Workspace) -> dict[str, _Compiled]:
        """Those whose source is in the snapshot, with the very bytes that were compiled."""
        files, length = workspace.checkout.files, len(bytes(workspace.sandbox.inside("tree")))
        return {
            path: each
            for path, each in self._known.items()
            if each.source in files and files[each.source].blob == each.blob
            if each.code[4:8] != _BY_TIME or len(os.fsencode(each.origin)) == length
        }

    def _is_rewritten_plainly(self, job: RunJob) -> bool:
        """One setting changes how pytest rewrites, and so may the tree of pytest itself."""
        paths = self._repository.modes(job.tree)
        settings = (self._repository.text(job.tree, path) or "" for path in paths if path.endswith(runners.SETTINGS))
        is_hooked = any("enable_assertion_pass_hook" in text for text in (job.command, *settings))
        return not is_hooked and not any(path.endswith("_pytest/assertion/rewrite.py") for path in paths)


def _outputs(snapshot: Path, sources: set[str]) -> Iterator[tuple[str, str]]:
    for folder in {path[: path.rfind("/") + 1] for path in sources}:
        with suppress(OSError):
            for name in os.listdir(f"{snapshot}/{folder}__pycache__"):  # noqa: PTH208
                if (found := _OUTPUT.fullmatch(name)) and (source := f"{folder}{found[1]}.py") in sources:
                    yield f"{folder}__pycache__/{name}", source


def _fitted(compiled: _Compiled, snapshot: Path, tree: str) -> bytes:
    """A path in bytecode follows its length, so it can be replaced only by one that is as long."""
    if (code := compiled.code)[4:8] != _BY_TIME:
        return code
    written = struct.pack("<I", int((snapshot / compiled.source).stat().st_mtime) % 2**32)
    return code[:8] + written + code[12:].replace(os.fsencode(compiled.origin), os.fsencode(tree))
