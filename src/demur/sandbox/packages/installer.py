"""Run what installs or compiles dependencies, in the sandbox, and keep the result."""

import os
import shlex
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from demur.core.pin import Edit, Tree
from demur.core.policy import Policy
from demur.core.record import digest
from demur.core.runs import Run, RunJob
from demur.repo.checkout import materialise, submodules_of
from demur.repo.git import Repository
from demur.repo.scratch import remove
from demur.sandbox.build_cache import BuildCache, CachedBuild
from demur.sandbox.checkouts import Checkouts
from demur.sandbox.command import execute
from demur.sandbox.packages.folders import link_stores
from demur.sandbox.progress import Progress
from demur.sandbox.sandbox import Sandbox
from demur.sandbox.toolchains import Toolchains, all_stores, registry_variables, stamps
from demur.sandbox.variables import granted_paths, passed_through, set_variables
from demur.stacks import all_stacks
from demur.stacks.common.environment import Precompiled, Recipe
from demur.stacks.common.project import Project
from demur.stacks.common.stack import Stack


@dataclass(frozen=True)
class Installer:
    repository: Repository
    policy: Policy
    kind: str
    """Of sandbox."""
    tools: Toolchains
    progress: Progress
    checkouts: Checkouts

    @property
    def can_mount(self) -> bool:
        return self.kind == "bubblewrap"

    @cached_property
    def cache(self) -> BuildCache:
        return BuildCache(self.repository.root if self.can_mount else None)

    def key_of(self, stack: Stack, project: Project, recipe: Recipe) -> str:
        return self.key(stack.name, project.folder, recipe, self._contents(project.sources.tree, recipe.inputs))

    def make(
        self, stack: Stack, project: Project, recipe: Recipe, allowed: Callable[[], Tree | Run]
    ) -> CachedBuild | Run:
        """Follow a recipe. `allowed` gives the tree whose code may run with the network open, or says why none may."""
        tree, inputs = project.sources.tree, set(recipe.inputs)
        modes = self.repository.modes(tree)

        def step(sandbox: Sandbox, command: str, logins: bool = False) -> Run:
            link_stores(sandbox, recipe.borrows, self.tools)
            lent = [name for name in stack.toolchain.registry_files if logins and (Path.home() / name).is_file()]
            for name in lent:
                sandbox.write(f"~/{name}", (Path.home() / name).read_bytes())
            run = self.execute(sandbox, tree, command, project.folder, logins=logins)
            _discard(sandbox, (f"~/{name}" for name in lent))
            return run

        def start(folder: Path, files: Tree, as_checkout: bool = False) -> Sandbox:
            remove(folder)
            sandbox = self.new_sandbox(folder, network=True)
            if as_checkout:
                self.checkouts.write(files, sandbox)
            else:
                materialise(self.repository, files, sandbox.snapshot)
            (sandbox.snapshot / project.folder).mkdir(parents=True, exist_ok=True)
            for place, text in recipe.files.items():
                sandbox.write(place, text.encode())
            return sandbox

        def built(folder: Path, download: Run) -> Run:
            is_due = download.exit_code == 0 and recipe.build
            return step(self.new_sandbox(folder, network=False), recipe.build) if is_due else download

        def build(folder: Path) -> Run:
            sandbox = start(folder, tree.edited(*(Edit(path, None) for path in modes if path not in inputs)))
            run = step(sandbox, recipe.download, logins=True) if recipe.download else Run(0)
            is_downloaded = bool(recipe.download) or not recipe.download_running_code
            run = built(folder, run) if is_downloaded else run
            # A build that fails offline may be one that downloads.
            if recipe.download_running_code and (run.exit_code != 0 or not is_downloaded):
                if isinstance(trusted := allowed(), Run):
                    return Run(None, run.output, problem=trusted.problem, remedy=trusted.remedy)
                contents = self._contents(tree, inputs)
                files = trusted.edited(*(Edit(path, contents[path], modes.get(path)) for path in inputs))
                run = built(folder, step(start(folder, files, recipe.needs_checkout), recipe.download_running_code))
            _discard(
                self.new_sandbox(folder, network=False), (*recipe.leftovers, *(f"~/{name}" for name in recipe.borrows))
            )
            return run

        return self.get(self.key_of(stack, project, recipe), f"Installing {_label(stack, project)}", build)

    def top_up(self, stack: Stack, project: Project, recipe: Recipe, base: CachedBuild) -> CachedBuild | Run:
        """Add to the base's downloads. It gets no login, since what the base's code left in its home runs again."""
        tree, inputs = project.sources.tree, set(recipe.inputs)

        def build(folder: Path) -> Run:
            sandbox = self.new_sandbox(folder, network=True)
            shutil.copytree(base.folder / "home", folder / "home", symlinks=True, dirs_exist_ok=True)
            others = (Edit(path, None) for path in project.sources.paths if path not in inputs)
            materialise(self.repository, tree.edited(*others), sandbox.snapshot)
            link_stores(sandbox, recipe.borrows, self.tools)
            run = self.execute(sandbox, tree, recipe.top_up, project.folder)
            _discard(sandbox, (f"~/{name}" for name in recipe.borrows))
            return run

        key = digest(self.key_of(stack, project, recipe), str(base.folder))
        return self.get(key, f"Updating {_label(stack, project)}", build)

    def precompile(
        self, project: Project, how: Precompiled, homes: list[Path], values: dict[str, str]
    ) -> CachedBuild | Run:
        """Compile dependencies, offline. Nothing of the tree is compiled, so no change can affect a later one."""
        tree = project.sources.tree
        others = " ".join(f"! -name {shlex.quote(name)}" for name in how.manifests)
        script = (
            f"set -e; top=$PWD; cd {shlex.quote(f'./{project.folder}')}\n"
            f'keep_manifests() {{ find "$top" ! -type d {others} "$@" -delete; }}\n{how.script}'
        )

        def build(folder: Path) -> Run:
            sandbox = self.new_sandbox(folder, network=how.downloads)
            self.checkouts.write(tree, sandbox)
            remove(sandbox.snapshot / ".git")
            link_stores(sandbox, all_stores(), self.tools, homes)
            set_variables(sandbox, self._outside_tools)
            sandbox.apply(values)
            return execute(sandbox, RunJob(tree, script, sandbox.timeout))

        manifests = (path for path in project.sources.paths if PurePosixPath(path).name in how.manifests)
        settings, submodules = self.policy.sandbox, (submodules_of(self.repository, tree), self.checkouts.absent(tree))
        around = repr((settings, passed_through(settings), stamps(how.compilers), self.repository.root, homes))
        key = self.key(script, self._contents(tree, manifests), around, values, submodules)
        return self.get(key, "Downloading a coverage tool" if how.downloads else "Compiling dependencies", build)

    def get(self, key: str, label: str, build: Callable[[Path], Run]) -> CachedBuild | Run:
        def shown(folder: Path) -> Run:
            with self.progress.step(label):
                return build(folder)

        return self.cache.get(key, shown)

    def key(self, *parts: object) -> str:
        """A key of the build cache. Linked worktrees of one repository share what is built."""
        programs = [folder.resolve() for folder in self._outside_tools.path]
        around = (self.kind, self.policy.sandbox.wrapper, self.repository.common_dir, programs)
        return digest(*parts, repr(around), self._outside_tools.env)

    def _contents(self, tree: Tree, paths: Iterable[str]) -> dict[str, bytes | None]:
        return {path: self.repository.read(tree, path) for path in paths}

    def new_sandbox(self, folder: Path, network: bool) -> Sandbox:
        sandbox = Sandbox(
            self.kind, self.policy.sandbox, folder, self.repository.root, self.policy.tests.timeout, network
        )
        sandbox.readable += granted_paths(self.policy.sandbox, self.repository.root)
        return sandbox

    def execute(self, sandbox: Sandbox, tree: Tree, command: str, cwd: str = ".", logins: bool = False) -> Run:
        set_variables(sandbox, self._outside_tools)
        if logins:
            sandbox.env |= registry_variables(with_logins=True)
        return execute(sandbox, RunJob(tree, command, sandbox.timeout, cwd))

    @cached_property
    def _outside_tools(self) -> Toolchains:
        """With no program of the project's, and no active environment, since installers would write to that."""
        active = {name for stack in all_stacks() for name in stack.toolchain.active}
        env = {name: value for name, value in self.tools.env.items() if name not in active}
        path = tuple(folder for folder in self.tools.path if not folder.is_relative_to(self.repository.root))
        return replace(self.tools, path=path, env=env)


def _label(stack: Stack, project: Project) -> str:
    return f"the {stack.name} dependencies" + f" of {project.folder}" * (project.folder != ".")


def _discard(sandbox: Sandbox, places: Iterable[str]) -> None:
    for path in map(sandbox.outside, places):
        if os.path.realpath(path.parent) == str(path.parent):  # not through a link that the command left
            remove(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
