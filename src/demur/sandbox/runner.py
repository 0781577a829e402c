"""Run a job on a disposable copy of a tree, or reuse its earlier result."""

import os
import posixpath
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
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
from demur.repo.secrets import learn_tree
from demur.repo.store.cache import Cache
from demur.repo.store.state import note_grants
from demur.sandbox.bytecode import Bytecode
from demur.sandbox.carrying import carried_files
from demur.sandbox.command import Workspace
from demur.sandbox.isolation import NoSandbox
from demur.sandbox.packages import Chosen, Packages
from demur.sandbox.packages.environments import Environments
from demur.sandbox.packages.folders import place
from demur.sandbox.packages.installer import Installer
from demur.sandbox.progress import Progress
from demur.sandbox.run_cache import RunCache
from demur.sandbox.variables import granted_paths
from demur.sandbox.workspaces import Workspaces

_BYTES_FOR_A_RUN = 2**30
_LONG_SECONDS = 10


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
        self._workspaces = Workspaces(repository, base, policy, scratch, pin)
        self._bytecode = cache(partial(Bytecode, repository, base, self.cache))
        self._with_secrets: list[str] = []
        self._choosing, self._alone = threading.Lock(), threading.Lock()
        self._slots = threading.Semaphore(_runs_at_once())

    @property
    def sandbox(self) -> str:
        """The kind in use. Raises UsageError if there is none that works."""
        return self._workspaces.kind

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
        before, without_ci = self._workspaces.has_ci(cwd), self._workspaces.without_ci
        (without_ci.discard if is_wanted else without_ci.add)(cwd)
        return not self.engine and self._workspaces.has_ci(cwd) != before

    @contextmanager
    def workspace(self, tree: Tree, timeout: float, network: bool) -> Iterator[Workspace]:
        """A copy of the tree, prepared as for a run, that does not count among the runs at once. Raises OSError."""
        job = RunJob(tree, "", timeout)
        if isinstance(packages := self._packages(job), Run):
            raise OSError(packages.problem)
        with self._workspaces.new(job, packages, network) as (workspace, _):
            yield workspace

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
        key = self._workspaces.key(job, packages)
        with_history = digest(key, self._workspaces.checkouts.history(job.tree))

        def afresh() -> tuple[Run, str]:
            done, has_asked_git = self._afresh(job, label, packages)
            return replace(done, caveats=packages.caveats(done.output)), with_history if has_asked_git else key

        run = self._runs.get([key, with_history], afresh, keep, packages.watched)
        return self._here(job, label, keep) if self._environments.has_another(job, packages.chosen, run) else run

    def _afresh(self, job: RunJob, label: str, packages: Packages) -> tuple[Run, bool]:
        """The run, and whether it read the git history."""
        compiled = list(self._environments.precompiled(job, packages))
        bytecode = self._bytecode(digest(self.sandbox, str(self.repository.root), packages.identity))
        # A build tool goes by times, so the sources must not be older than any build that the run is given.
        builds = repr((packages.homes, compiled))
        turn = self._slots if self.keeps_runs_apart else self._alone
        with turn, self._step(label, job), self._workspaces.new(job, packages, builds=builds) as (workspace, snapshot):
            for folder in compiled:
                place(folder, workspace.sandbox)
            bytecode.give(workspace, snapshot, job)
            if self.sandbox in ("bubblewrap", "landlock"):  # elsewhere a process may outlive its run
                snapshot.seal()
            whole = replace(job, command="".join(packages.generating(workspace.sandbox)) + job.command)
            run, has_asked_git = self._workspaces.execute(workspace, whole)
            lacked = {} if job.untrusted else bytecode.lacked(workspace, [*run.edited, *self._with_secrets])
        if lacked:
            with self.progress.step("Compiling for later runs"):
                bytecode.compile(lacked, job, self._workspaces.without_tree(packages))
        return run, has_asked_git

    def _packages(self, job: RunJob) -> Packages | Run:
        with self._choosing:
            return self._environments.for_job(job)

    @cached_property
    def _environments(self) -> Environments:
        tools, checkouts = self._workspaces.tools, self._workspaces.checkouts
        installer = Installer(self.repository, self.policy, self.sandbox, tools, self.progress, checkouts)
        return Environments(installer, self.base, self.cache)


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
