"""Run a job on a disposable snapshot, or recall its result."""

import glob
import os
import posixpath
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, cached_property
from pathlib import Path

from msgspec.structs import replace

from demur.core.pin import Pin, Tree
from demur.core.policy import Policy
from demur.core.record import digest
from demur.core.rules.paths import is_within, stays_inside
from demur.core.runs import STEP_FAILED, Run, RunJob
from demur.repo.git import Repository
from demur.repo.lfs import ContentMissing
from demur.repo.masking import masked
from demur.repo.scratch import remove, short_folder
from demur.repo.store.cache import Cache
from demur.sandbox.access import AccessWatch
from demur.sandbox.build_cache import Built
from demur.sandbox.carrying import carried_files, carry, ignored_files, is_as_carried
from demur.sandbox.checkouts import HISTORY_FILES, Checkouts, exclude
from demur.sandbox.command import execute
from demur.sandbox.engine import Engine
from demur.sandbox.environments import Environments, failed
from demur.sandbox.folders import fingerprint, place
from demur.sandbox.installer import Installer
from demur.sandbox.packages import Chosen, Packages
from demur.sandbox.progress import Progress
from demur.sandbox.sandboxes import Cell, NoSandbox, choose_sandbox
from demur.sandbox.setups import Setups
from demur.sandbox.staleness import stale_files
from demur.sandbox.toolchains import find_toolchains, stamps
from demur.sandbox.variables import base_variables, grant, granted_paths, passed_through, tests_ask_for_ci
from demur.sandbox.workspace import Workspace
from demur.stacks.common.environment import Folder
from demur.stacks.common.project import Project

_BUILD_IT = "Build it in the test command or in `tests.setup`, so that each tree gets its own."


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
    ) -> None:
        """`base` is the tree whose manifests and registries need nobody's consent.

        With no `pin`, every tree is taken to have grown from it.
        """
        self.repository, self._root, self.base, self.engine = repository, repository.root, base, engine
        self.policy, self._settings = policy, policy.sandbox
        self.cache, self.scratch, self.progress = Cache(state), scratch, progress
        self.state = state
        self._slots = threading.Semaphore(max(2, os.cpu_count() or 0))
        self._choosing = threading.Lock()
        self._turns: dict[str, threading.Lock] = {}
        self._runs: dict[str, Run] = {}
        self._fingerprint, self._stale = cache(fingerprint), cache(self._find_stale)
        self._head = Tree(pin.tree) if pin else base
        self._checkouts = Checkouts(repository, base.hash, pin.head if pin else base.hash)

    @cached_property
    def sandbox(self) -> str:
        """The kind in use. Raises UsageError if there is none that works."""
        return choose_sandbox(self._settings)

    def run(self, job: RunJob, label: str, keep: Callable[[Run], bool] = lambda run: True) -> Run:
        """Whatever the job does wrong is the run's `problem`. A completed run is cached if `keep` says so."""
        job = self._after_steps(job)
        try:
            return masked(
                self._on_engine(self.engine, job, label, keep) if self.engine else self._here(job, label, keep)
            )
        except (NoSandbox, ContentMissing) as error:
            return Run(None, problem=error.cause, remedy=error.remedy)
        except (OSError, ValueError, NotImplementedError) as error:
            return Run(None, problem=f"it could not be run: {error}")

    def environments(self, job: RunJob) -> list[Chosen] | Run:
        """Those that the job would get, made if need be. A run says why one cannot be had."""
        try:
            packages = self._packages(self._after_steps(job))
        except (OSError, ValueError, ContentMissing) as error:
            return Run(None, problem=str(error))
        return packages if isinstance(packages, Run) else packages.chosen

    @contextmanager
    def workspace(self, tree: Tree, timeout: float, network: bool) -> Iterator[Workspace]:
        """A copy of the tree, prepared as for a run, that takes none of the runs' turns. Raises OSError."""
        job = RunJob(tree, "", timeout)
        if isinstance(packages := self._packages(job), Run):
            raise OSError(packages.problem)
        with self._prepared(job, packages, network or self._settings.network) as workspace:
            yield workspace

    def _after_steps(self, job: RunJob) -> RunJob:
        """With the policy's `[[prepare]]` steps for its folder before its command."""
        steps = (each for each in self.policy.prepare if posixpath.normpath(each.cwd) == posixpath.normpath(job.cwd))
        lines = (f"({each.command}\n) || {{ echo '{STEP_FAILED}'; exit 1; }}\n" for each in steps)
        return replace(job, command="".join(lines) + job.command)

    def _on_engine(self, engine: Engine, job: RunJob, label: str, keep: Callable[[Run], bool]) -> Run:
        key = engine.key(job)

        def run() -> tuple[Run, str]:
            with self.progress.step(label):
                return engine.run(job), key

        return self._recalled([key], run, keep)

    def _here(self, job: RunJob, label: str, keep: Callable[[Run], bool]) -> Run:
        if isinstance(packages := self._packages(job), Run):
            return packages
        # A run that never asks git holds for the same files after a commit, an amendment or a new tag.
        keys = [key := self._key(job, packages), digest(key, self._checkouts.history(job.tree))]

        def afresh() -> tuple[Run, str]:
            done, has_asked_git = self._run_afresh(job, label, packages)
            return done, keys[has_asked_git]

        run = self._recalled(keys, afresh, keep)
        return self._here(job, label, keep) if self._environments.has_another(packages.chosen, run) else run

    def _recalled(self, keys: list[str], run: Callable[[], tuple[Run, str]], keep: Callable[[Run], bool]) -> Run:
        """`run` also says under which of the keys its result belongs."""
        with self._turns.setdefault(keys[0], threading.Lock()):
            kept = filter(None, (self.cache.get(key, Run) for key in keys))
            if known := self._runs.get(keys[-1]) or next(kept, None):
                return known
            done, key = run()
            done = self._runs[keys[-1]] = masked(done)
        if done.is_settled and keep(done):
            self.cache.put(key, done)
        return done

    @cached_property
    def _installer(self) -> Installer:
        return Installer(
            self.repository, self.policy, self.sandbox, find_toolchains(self._root), self.progress, self._checkouts
        )

    @cached_property
    def _environments(self) -> Environments:
        return Environments(self._installer, self.base)

    @cached_property
    def _setups(self) -> Setups | None:
        command = self.policy.tests.setup
        return Setups(self._installer, self.cache, command) if command else None

    @cached_property
    def _granted(self) -> dict[str, list[str]]:
        """The ignored files under each path of `sandbox.read` that lies in the repository."""
        names = (os.path.relpath(path, self._root) for path in granted_paths(self._settings, self._root))
        ignored = cache(self.repository.ignored)
        return {name: ignored_files(self._root, glob.escape(name), ignored) for name in names if stays_inside(name)}

    @cached_property
    def _is_without_ci(self) -> bool:
        return tests_ask_for_ci(self.repository, self.base)

    @cached_property
    def _carried(self) -> dict[str, Path]:
        return carried_files(self.repository, self.policy.tests.carry)

    def _packages(self, job: RunJob) -> Packages | Run:
        if (cwd := posixpath.normpath(job.cwd)) != "." and not stays_inside(cwd):
            raise ValueError(f"{job.cwd} is outside the repository")
        with self._choosing:
            self.repository.prefetch(job.tree.hash)
            setup = self._setups.for_job(job) if self._setups else None
            if isinstance(setup, Run):
                return failed("tests.setup", setup)
            chosen = self._environments.for_job(replace(job, cwd=cwd), setup and setup.built)
        return chosen if isinstance(chosen, Run) else Packages(cwd, setup, chosen)

    @cached_property
    def _surroundings(self) -> str:
        granted, tools = granted_paths(self._settings, self._root), self._installer.tools
        files = stamps([*granted, *self._carried.values()])
        return repr(
            (self.sandbox, self._root, self._settings, passed_through(self._settings), tools.fingerprint(), files)
        )

    def _key(self, job: RunJob, packages: Packages) -> str:
        """On what is really installed, so that an edit to a package is not remembered once it is undone."""
        found = [each.environment for each in packages.chosen if not each.built]
        folders = [self._fingerprint(folder.source, folder.caches) for each in found for folder in each.folders]
        folders += [self._fingerprint(folder, each.unwatched) for each in found for folder in each.watched]
        used = repr(
            (
                self._is_without_ci,
                packages.setup and packages.setup.built,
                [(each.environment, each.built) for each in packages.chosen],
            )
        )
        return digest(
            "run", job, self._surroundings, used, folders, self._checkouts.key(job.tree), self._stale(job.tree)
        )

    def _run_afresh(self, job: RunJob, label: str, packages: Packages) -> tuple[Run, bool]:
        """The run, and whether it read the git history."""
        compiled = list(self._precompiled(job, packages))
        with self._slots, self.progress.step(label), self._prepared(job, packages, self._settings.network) as space:
            for folder in compiled:
                place(folder, space.cell)
            whole = replace(job, command="".join(packages.generating(space.cell)) + job.command)
            stale = self._stale(job.tree)
            copies = [path for path in stale if is_as_carried(space.cell, path)]
            watch = AccessWatch(space.cell, [*HISTORY_FILES, *copies])
            run = execute(space.cell, whole, space.env, space.leading, self._settings)
            read = set(watch.read())
            run = replace(
                run, edited=tuple(space.checkout.edited()), absent_submodules=self._checkouts.absent(job.tree)
            )
            if used := next((path for path in copies if path in read and is_as_carried(space.cell, path)), None):
                problem = f"it uses {used}, which git ignores and which was built from another version of {stale[used]}"
                run = Run(None, run.output, run.seconds, problem=problem, remedy=_BUILD_IT)
            return run, not read.isdisjoint(HISTORY_FILES)

    def _find_stale(self, tree: Tree) -> dict[str, str]:
        files = [*self._carried, *(file for files in self._granted.values() for file in files)]
        return stale_files(self.repository, files, tree, self.base, self._head)

    def _precompiled(self, job: RunJob, packages: Packages) -> Iterator[Folder]:
        """Where this fails, a run is only slower."""
        for each in packages.chosen:
            if not each.is_needed or not is_within(packages.cwd, each.project.folder):
                continue
            project = Project.at(each.project.sources, each.project.folder)
            how = each.stack.precompiled(project, job.command, can_mount=self.sandbox == "bubblewrap")
            built = how and self._installer.precompile(project, how, packages.homes, each.environment.env)
            if how and isinstance(built, Built):
                source = built.folder / (f"home/{how.place[2:]}" if how.place.startswith("~/") else f"tree/{how.place}")
                if source.is_dir() and source.resolve() == source:
                    yield Folder(how.place, source, "copy")

    @contextmanager
    def _prepared(self, job: RunJob, packages: Packages, network: bool) -> Iterator[Workspace]:
        folder = Path(tempfile.mkdtemp(prefix="run-", dir=self.scratch)).resolve()
        try:
            cell = Cell(self.sandbox, folder, self._root, job.timeout, network)
            with short_folder() if cell.needs_short_tmp(self._settings) else nullcontext() as cell.tmp:
                yield self._prepare(cell, job, packages)
        finally:
            remove(folder)

    def _prepare(self, cell: Cell, job: RunJob, packages: Packages) -> Workspace:
        checkout = self._checkouts.write(job.tree, cell)
        places = [folder.place for folder in packages.folders]
        placed = list(filter(cell.is_vacant, (*places, *self._carried, *self._granted)))
        env = base_variables(cell, self._settings, self._installer.tools)
        if self._is_without_ci:
            del env["CI"]
        packages.give(cell, env, self._installer.tools)
        if packages.setup:
            unseen = [edit.path for edit in job.tree.edits if job.untrusted]
            placed += packages.setup.give(cell, checkout, {*places, *unseen})
        carry(self._carried, cell)
        for files in self._granted.values():
            if not self._stale(job.tree).keys().isdisjoint(files):  # as copies, which the run can build again
                carry({name: self._root / name for name in files}, cell)
        exclude(cell, placed)
        grant(cell, self._settings)
        return Workspace(cell, env, list(packages.programs(cell)), self._settings, tuple(placed), checkout)
