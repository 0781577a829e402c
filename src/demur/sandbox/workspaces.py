"""Fill a new sandbox with a checkout, packages, variables and granted files, and see which files a run used there."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from demur.core.pin import Pin, Tree
from demur.core.policy import Policy
from demur.core.record import digest
from demur.core.runs import Run, RunJob
from demur.repo.git import Repository
from demur.repo.scratch import short_folder
from demur.repo.snapshot import Snapshot
from demur.sandbox.access import AccessWatch
from demur.sandbox.carrying import IgnoredFiles, is_as_carried
from demur.sandbox.checkouts import HISTORY_FILES, Checkouts, exclude
from demur.sandbox.command import Workspace, execute
from demur.sandbox.isolation import choose_sandbox
from demur.sandbox.packages import Packages
from demur.sandbox.run_folders import RunFolders
from demur.sandbox.sandbox import Sandbox
from demur.sandbox.toolchains import Toolchains, find_toolchains, stamps
from demur.sandbox.variables import grant_paths, granted_paths, passed_through, set_variables, tests_ask_for_ci

_BUILD_IT = "Build it in the test command or in `tests.setup`, so that each tree gets its own."


class Workspaces:
    """May be called from several threads."""

    def __init__(self, repository: Repository, base: Tree, policy: Policy, scratch: Path, pin: Pin | None) -> None:
        self._repository, self._base, self._policy = repository, base, policy
        self._head, self._folders = Tree(pin.tree) if pin else base, RunFolders(scratch)
        self.checkouts = Checkouts(repository, base.hash, pin.head if pin else base.hash)
        self.without_ci: set[str] = set()
        """The folders whose runs do not get the variable `CI`."""

    @cached_property
    def kind(self) -> str:
        return choose_sandbox(self._policy.sandbox)

    @cached_property
    def tools(self) -> Toolchains:
        return find_toolchains(self._repository.root)

    def has_ci(self, cwd: str) -> bool:
        return cwd not in self.without_ci and not self._tests_ask_for_ci

    def key(self, job: RunJob, packages: Packages) -> str:
        """A hash of all that decides the job's run, apart from the git history."""
        files = self.checkouts.key(job.tree), self._ignored.stale(job.tree)
        return digest("run", job, self._surroundings, self.has_ci(job.cwd), packages.identity, files)

    @contextmanager
    def new(
        self, job: RunJob, packages: Packages, network: bool = False, builds: str | None = None
    ) -> Iterator[tuple[Workspace, Snapshot]]:
        """Snapshots with the same `builds` may take each other's files."""
        with self._empty(job.timeout, network, builds) as (sandbox, snapshot):
            checkout = self.checkouts.write(job.tree, sandbox, snapshot)
            places = [folder.place for folder in packages.folders]
            placed = list(filter(sandbox.is_vacant, (*places, *self._ignored.carried, *self._ignored.granted)))
            set_variables(sandbox, self.tools)
            if not self.has_ci(job.cwd):
                del sandbox.env["CI"]
            packages.give(sandbox, self.tools)
            if packages.setup:
                unseen = [edit.path for edit in job.tree.edits if job.untrusted]
                placed += packages.setup.give(sandbox, checkout, {*places, *unseen})
            self._ignored.copy_to(sandbox, job.tree)
            exclude(sandbox, placed)
            grant_paths(sandbox)
            yield Workspace(sandbox, tuple(placed), checkout), snapshot

    @contextmanager
    def without_tree(self, packages: Packages) -> Iterator[Sandbox]:
        with self._empty(self._policy.tests.timeout) as (sandbox, _):
            set_variables(sandbox, self.tools)
            packages.give(sandbox, self.tools)
            granted = granted_paths(sandbox.settings, sandbox.root)
            sandbox.readable += [path for path in granted if not path.is_relative_to(sandbox.root)]
            yield sandbox

    def execute(self, workspace: Workspace, job: RunJob) -> tuple[Run, bool]:
        """The run, and whether it read the git history."""
        sandbox, stale = workspace.sandbox, self._ignored.stale(job.tree)
        copies = [path for path in stale if is_as_carried(sandbox, path)]
        changed = self._changed if job.tree == self._head else []
        watch = AccessWatch(sandbox, [*HISTORY_FILES, *copies, *changed])
        run = execute(sandbox, job)
        read = set(watch.read())
        edited, unread = tuple(workspace.checkout.edited()), tuple(path for path in changed if path not in read)
        run = replace(run, edited=edited, unread=unread, absent_submodules=self.checkouts.absent(job.tree))
        if used := next((path for path in copies if path in read and is_as_carried(sandbox, path)), None):
            problem = f"it uses {used}, which git ignores and which was built from another version of {stale[used]}"
            run = Run(None, run.output, run.seconds, problem=problem, remedy=_BUILD_IT)
        return run, not read.isdisjoint(HISTORY_FILES)

    @contextmanager
    def _empty(
        self, timeout: float, network: bool = False, builds: str | None = None
    ) -> Iterator[tuple[Sandbox, Snapshot]]:
        settings = self._policy.sandbox
        with self._folders.new(builds) as snapshot:
            folder, has_network = snapshot.folder.parent, network or settings.network
            sandbox = Sandbox(self.kind, settings, folder, self._repository.root, timeout, has_network)
            # A wrapper without {mounts} promises to show only the run's own folder.
            has_own_tmp = sandbox.can_mount or (sandbox.kind == "wrapper" and "{mounts}" not in settings.wrapper)
            with nullcontext() if has_own_tmp else short_folder() as sandbox.tmp:
                yield sandbox, snapshot

    @cached_property
    def _changed(self) -> list[str]:
        """The head's files that differ from the base's."""
        base, head = (self._repository.entries(tree.hash) for tree in (self._base, self._head))
        return [path for path, entry in head.items() if base.get(path) != entry]

    @cached_property
    def _ignored(self) -> IgnoredFiles:
        return IgnoredFiles(self._repository, self._policy, self._base, self._head)

    @cached_property
    def _tests_ask_for_ci(self) -> bool:
        return tests_ask_for_ci(self._repository, self._base)

    @cached_property
    def _surroundings(self) -> str:
        """All that decides a run and is the same for every job."""
        root, settings = self._repository.root, self._policy.sandbox
        files = stamps([*granted_paths(settings, root), *self._ignored.carried.values()])
        return repr((self.kind, root, settings, passed_through(settings), self.tools.fingerprint(), files))
