"""Run a job on a disposable copy of a tree, or reuse its earlier result."""

import os
import posixpath
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from datetime import date
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from demur.core.calls import Answer, CallJob, Failure
from demur.core.errors import UsageError
from demur.core.pin import Pin, Tree
from demur.core.policy import Policy
from demur.core.record import digest
from demur.core.rules.paths import is_private
from demur.core.runs import STEP_FAILED, Run, RunJob
from demur.repo.checkout import ContentMissing
from demur.repo.git import Repository
from demur.repo.masking import masked
from demur.repo.masking.formats import RULES
from demur.repo.scratch import short_folder
from demur.repo.secrets import learn_tree
from demur.repo.snapshot import Snapshot
from demur.repo.store.cache import Cache
from demur.repo.store.state import note_grants
from demur.sandbox.access import AccessWatch
from demur.sandbox.bytecode import Bytecode
from demur.sandbox.carrying import IgnoredFiles, carried_files, is_as_carried
from demur.sandbox.checkouts import HISTORY_FILES, Checkouts, exclude
from demur.sandbox.command import Workspace, execute
from demur.sandbox.isolation import NoSandbox, choose_sandbox
from demur.sandbox.packages import Chosen, Packages
from demur.sandbox.packages.environments import Environments
from demur.sandbox.packages.folders import place
from demur.sandbox.packages.installer import Installer
from demur.sandbox.progress import Progress
from demur.sandbox.run_cache import RunCache
from demur.sandbox.run_folders import RunFolders
from demur.sandbox.sandbox import Sandbox
from demur.sandbox.toolchains import Toolchains, find_toolchains, stamps
from demur.sandbox.variables import grant_paths, granted_paths, passed_through, set_variables, tests_ask_for_ci

_BYTES_FOR_A_RUN = 2**30
_LONG_SECONDS = 10
_BUILD_IT = "Build it in the test command or in `tests.setup`, so that each tree gets its own."


class Engine(Protocol):
    """Somewhere else to do runs and model calls, such as a fleet. May be called from several threads."""

    def key(self, job: RunJob) -> str:
        """A hash of all that is known here to decide the run."""

    def run(self, job: RunJob) -> Run:
        """Raises UsageError when the engine cannot be used, as a broken sandbox does."""

    def call(self, job: CallJob) -> Answer | Failure:
        """Trouble with the engine fails this call alone."""


class Runner:
    """May be called from several threads. It looks at nothing until it is first used."""

    def __init__(
        self,
        repository: Repository,
        base: Tree,
        policy: Policy,
        state: Path,
        scratch: Path,
        progress: Progress,
        engine: Engine | None = None,
        pin: Pin | None = None,
        moved: Mapping[str, str] = {},
    ) -> None:
        """`base` is the tree whose manifests and registries need nobody's consent.

        With no `pin`, every tree is taken to have grown from it. `moved` gives the new path of each file that moved.
        """
        self.repository, self.base, self.policy, self.progress = repository, base, policy, progress
        self.cache, self._runs = Cache(state), RunCache(state)
        self.state, self.scratch, self.engine, self.moved = state, scratch, engine, moved
        self._head = Tree(pin.tree) if pin else base
        self._checkouts = Checkouts(repository, base.hash, pin.head if pin else base.hash)
        self._folders, self._slots = RunFolders(scratch), threading.Semaphore(_runs_at_once())
        self._bytecode = cache(partial(Bytecode, repository, base, self.cache))
        self._with_secrets: list[str] = []
        self._without_ci: set[str] = set()
        self._choosing, self._alone = threading.Lock(), threading.Lock()

    @cached_property
    def sandbox(self) -> str:
        """The kind in use. Raises UsageError if there is none that works."""
        return choose_sandbox(self.policy.sandbox)

    @property
    def keeps_runs_apart(self) -> bool:
        """Whether runs at the same time cannot meet, as on a port or in a database. Otherwise they take turns."""
        settings = self.policy.sandbox
        with suppress(UsageError):  # each run will tell of it
            return not (settings.network or settings.ports) and (bool(self.engine) or self.sandbox == "bubblewrap")
        return False

    def learn_secrets(self, tree: str) -> None:
        """Learn those that a run could print, so that masking also knows a part of one, which no pattern matches."""
        granted = list(carried_files(self.repository, self.policy.tests.carry).values())
        granted += granted_paths(self.policy.sandbox, self.repository.root)
        note_grants(self.state, self.policy.sandbox.env, filter(_holds_settings, granted))
        known = self.cache.get(key := digest("files with secrets", tree, RULES), list[str])
        self._with_secrets = learn_tree(self.repository, tree, known)
        if known is None:
            self.cache.put(key, self._with_secrets)

    def run(self, job: RunJob, label: str, keep: Callable[[Run], bool] = lambda run: True) -> Run:
        """Whatever the job does wrong is the run's `problem`. A completed run is cached if `keep` says so."""
        job = self._with_prepare_steps(job)
        try:
            run = self._on_engine(self.engine, job, label, keep) if self.engine else self._here(job, label, keep)
        except (NoSandbox, ContentMissing) as error:
            return Run(None, problem=error.cause, remedy=error.remedy)
        except (OSError, ValueError, NotImplementedError) as error:
            return Run(None, problem=f"it could not be run: {error}")
        return masked(run)

    def environments(self, job: RunJob) -> list[Chosen] | Run:
        """Those that the job would get, made if need be. A run says why one cannot be had."""
        try:
            packages = self._packages(self._with_prepare_steps(job))
        except (OSError, ValueError, ContentMissing) as error:
            return Run(None, problem=str(error))
        return packages if isinstance(packages, Run) else packages.chosen

    def use_packages_of(self, day: date | None, job: RunJob) -> bool:
        """From now on, runs in the job's folder get packages as of that day. False if that would change nothing."""
        with self._choosing, suppress(UsageError):  # each run tells of a broken sandbox
            return not self.engine and self._environments.use_packages_of(day, job)
        return False

    def use_ci(self, is_wanted: bool, cwd: str) -> bool:
        """From now on, runs in that folder get the variable `CI` or do not. False if that would change nothing."""
        before = self._has_ci(cwd)
        (self._without_ci.discard if is_wanted else self._without_ci.add)(cwd)
        return not self.engine and self._has_ci(cwd) != before

    @contextmanager
    def workspace(self, tree: Tree, timeout: float, network: bool) -> Iterator[Workspace]:
        """A copy of the tree, prepared as for a run, that does not count among the runs at once. Raises OSError."""
        job = RunJob(tree, "", timeout)
        if isinstance(packages := self._packages(job), Run):
            raise OSError(packages.problem)
        with self._new_sandbox(timeout, network) as (sandbox, snapshot):
            yield self._prepare(sandbox, snapshot, job, packages)

    def _with_prepare_steps(self, job: RunJob) -> RunJob:
        """With the policy's `[[prepare]]` steps for its folder before its command."""
        steps = (each for each in self.policy.prepare if posixpath.normpath(each.cwd) == posixpath.normpath(job.cwd))
        lines = (f"({each.command}\n) || {{ echo '{STEP_FAILED}'; exit 1; }}\n" for each in steps)
        return replace(job, command="".join(lines) + job.command)

    def _on_engine(self, engine: Engine, job: RunJob, label: str, keep: Callable[[Run], bool]) -> Run:
        key = engine.key(job)

        def run() -> tuple[Run, str]:
            with self._step(label, job):
                return engine.run(job), key

        return self._runs.get([key], run, keep)

    @contextmanager
    def _step(self, label: str, job: RunJob) -> Iterator[None]:
        """Show the run as in progress, and remember how long it took if that was long."""
        last = self.cache.get(key := digest("seconds", label, job.command, job.cwd), float)
        started = time.monotonic()
        with self.progress.step(label, last):
            yield
        if (seconds := time.monotonic() - started) >= _LONG_SECONDS or last:
            self.cache.put(key, seconds)

    def _here(self, job: RunJob, label: str, keep: Callable[[Run], bool]) -> Run:
        if isinstance(packages := self._packages(job), Run):
            return packages
        # A run that never asks git holds for the same files after a commit, an amendment or a new tag.
        key = self._key(job, packages)
        with_history = digest(key, self._checkouts.history(job.tree))

        def afresh() -> tuple[Run, str]:
            done, has_asked_git = self._afresh(job, label, packages)
            return replace(done, caveats=packages.caveats), with_history if has_asked_git else key

        run = self._runs.get([key, with_history], afresh, keep, packages.watched)
        return self._here(job, label, keep) if self._environments.has_another(job, packages.chosen, run) else run

    def _afresh(self, job: RunJob, label: str, packages: Packages) -> tuple[Run, bool]:
        """The run, and whether it read the git history."""
        compiled = list(self._environments.precompiled(job, packages))
        bytecode = self._bytecode(digest(self.sandbox, str(self.repository.root), packages.identity))
        # A build tool goes by times, so the sources must not be older than any build that the run is given.
        builds = repr((packages.homes, compiled))
        turn = self._slots if self.keeps_runs_apart else self._alone
        with turn, self._step(label, job), self._new_sandbox(job.timeout, builds=builds) as (sandbox, snapshot):
            workspace = self._prepare(sandbox, snapshot, job, packages)
            for folder in compiled:
                place(folder, sandbox)
            bytecode.give(workspace, snapshot, job)
            if self.sandbox in ("bubblewrap", "landlock"):  # elsewhere a process may outlive its run
                snapshot.seal()
            whole = replace(job, command="".join(packages.generating(sandbox)) + job.command)
            run, has_asked_git = self._execute(workspace, whole)
            lacked = {} if job.untrusted else bytecode.lacked(workspace, [*run.edited, *self._with_secrets])
        if lacked:
            bytecode.compile(lacked, job, partial(self._without_tree, packages))
        return run, has_asked_git

    @contextmanager
    def _without_tree(self, packages: Packages) -> Iterator[Sandbox]:
        timeout = self.policy.tests.timeout
        with self.progress.step("Compiling for later runs"), self._new_sandbox(timeout) as (sandbox, _):
            set_variables(sandbox, self._tools)
            packages.give(sandbox, self._tools)
            granted = granted_paths(sandbox.settings, sandbox.root)
            sandbox.readable += [path for path in granted if not path.is_relative_to(sandbox.root)]
            yield sandbox

    def _packages(self, job: RunJob) -> Packages | Run:
        with self._choosing:
            return self._environments.for_job(job)

    def _key(self, job: RunJob, packages: Packages) -> str:
        files = self._checkouts.key(job.tree), self._ignored.stale(job.tree)
        return digest("run", job, self._surroundings, self._has_ci(job.cwd), packages.identity, files)

    @contextmanager
    def _new_sandbox(
        self, timeout: float, network: bool = False, builds: str | None = None
    ) -> Iterator[tuple[Sandbox, Snapshot]]:
        settings = self.policy.sandbox
        with self._folders.new(builds) as snapshot:
            folder, has_network = snapshot.folder.parent, network or settings.network
            sandbox = Sandbox(self.sandbox, settings, folder, self.repository.root, timeout, has_network)
            # A wrapper without {mounts} promises to show only the run's own folder.
            has_own_tmp = sandbox.can_mount or (sandbox.kind == "wrapper" and "{mounts}" not in settings.wrapper)
            with nullcontext() if has_own_tmp else short_folder() as sandbox.tmp:
                yield sandbox, snapshot

    def _prepare(self, sandbox: Sandbox, snapshot: Snapshot, job: RunJob, packages: Packages) -> Workspace:
        checkout = self._checkouts.write(job.tree, sandbox, snapshot)
        places = [folder.place for folder in packages.folders]
        placed = list(filter(sandbox.is_vacant, (*places, *self._ignored.carried, *self._ignored.granted)))
        set_variables(sandbox, self._tools)
        if not self._has_ci(job.cwd):
            del sandbox.env["CI"]
        packages.give(sandbox, self._tools)
        if packages.setup:
            unseen = [edit.path for edit in job.tree.edits if job.untrusted]
            placed += packages.setup.give(sandbox, checkout, {*places, *unseen})
        self._ignored.copy_to(sandbox, job.tree)
        exclude(sandbox, placed)
        grant_paths(sandbox)
        return Workspace(sandbox, tuple(placed), checkout)

    def _execute(self, workspace: Workspace, job: RunJob) -> tuple[Run, bool]:
        sandbox, stale = workspace.sandbox, self._ignored.stale(job.tree)
        copies = [path for path in stale if is_as_carried(sandbox, path)]
        changed = self._changed if job.tree == self._head else []
        watch = AccessWatch(sandbox, [*HISTORY_FILES, *copies, *changed])
        run = execute(sandbox, job)
        read = set(watch.read())
        run = replace(
            run, edited=tuple(workspace.checkout.edited()), absent_submodules=self._checkouts.absent(job.tree)
        )
        run = replace(run, unread=tuple(path for path in changed if path not in read))
        if used := next((path for path in copies if path in read and is_as_carried(sandbox, path)), None):
            problem = f"it uses {used}, which git ignores and which was built from another version of {stale[used]}"
            run = Run(None, run.output, run.seconds, problem=problem, remedy=_BUILD_IT)
        return run, not read.isdisjoint(HISTORY_FILES)

    @cached_property
    def _changed(self) -> list[str]:
        """The head's files that differ from the base's."""
        base, head = (self.repository.entries(tree.hash) for tree in (self.base, self._head))
        return [path for path, entry in head.items() if base.get(path) != entry]

    @cached_property
    def _tools(self) -> Toolchains:
        return find_toolchains(self.repository.root)

    @cached_property
    def _environments(self) -> Environments:
        installer = Installer(self.repository, self.policy, self.sandbox, self._tools, self.progress, self._checkouts)
        return Environments(installer, self.base, self.cache)

    @cached_property
    def _ignored(self) -> IgnoredFiles:
        return IgnoredFiles(self.repository, self.policy, self.base, self._head)

    def _has_ci(self, cwd: str) -> bool:
        return cwd not in self._without_ci and not self._tests_ask_for_ci

    @cached_property
    def _tests_ask_for_ci(self) -> bool:
        return tests_ask_for_ci(self.repository, self.base)

    @cached_property
    def _surroundings(self) -> str:
        """All that decides a run and is the same for every job."""
        root, settings = self.repository.root, self.policy.sandbox
        files = stamps([*granted_paths(settings, root), *self._ignored.carried.values()])
        return repr((self.sandbox, root, settings, passed_through(settings), self._tools.fingerprint(), files))


def _runs_at_once() -> int:
    """As far as the cores and the memory go. One core still takes two, since tests often wait."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 0
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):  # a container's own limit
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return max(1, min(max(2, cores), memory // _BYTES_FOR_A_RUN))


def _holds_settings(path: Path) -> bool:
    is_named = re.search(r"(?i)settings|config|secret|credential|local|database|env|npmrc", path.name)
    return is_private(path.name) or bool(is_named or path.parent.name == "config")
