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
from demur.repo.checkout import submodules_of
from demur.repo.git import Repository
from demur.repo.scratch import remove
from demur.repo.snapshot import materialise
from demur.sandbox.build_cache import BuildCache, Built
from demur.sandbox.checkouts import Checkouts
from demur.sandbox.command import execute
from demur.sandbox.progress import Progress
from demur.sandbox.sandboxes import Cell
from demur.sandbox.toolchains import Toolchains, all_stores, registry_variables, stamps
from demur.sandbox.variables import apply, base_variables, granted_paths, link_stores, passed_through
from demur.stacks import all_stacks
from demur.stacks.common.environment import Precompiled, Recipe
from demur.stacks.common.project import Project
from demur.stacks.common.stack import Stack


@dataclass(frozen=True)
class Installer:
    repository: Repository
    policy: Policy
    sandbox: str
    tools: Toolchains
    progress: Progress
    checkouts: Checkouts

    @cached_property
    def cache(self) -> BuildCache:
        return BuildCache(self.repository.root if self.sandbox == "bubblewrap" else None)

    def key_of(self, stack: Stack, project: Project, recipe: Recipe) -> str:
        return self.key(stack.name, project.folder, recipe, self._contents(project.sources.tree, recipe.inputs))

    def make(self, stack: Stack, project: Project, recipe: Recipe, allowed: Callable[[], Tree | Run]) -> Built | Run:
        """`allowed` gives the tree whose code may run with the network open, or says why none may."""
        tree, inputs = project.sources.tree, set(recipe.inputs)
        modes = self.repository.modes(tree)

        def step(cell: Cell, command: str, logins: bool = False) -> Run:
            link_stores(cell, recipe.borrows, self.tools)
            lent = [name for name in stack.toolchain.registry_files if logins and (Path.home() / name).is_file()]
            for name in lent:
                cell.write(f"~/{name}", (Path.home() / name).read_bytes())
            env = self._variables(cell) | (registry_variables(with_logins=True) if logins else {})
            run = execute(cell, RunJob(tree, command, cell.timeout, project.folder), env, [], self.policy.sandbox)
            _discard(cell, (f"~/{name}" for name in lent))
            return run

        def start(folder: Path, files: Tree, as_checkout: bool = False) -> Cell:
            remove(folder)
            cell = self.new_cell(folder, network=True)
            if as_checkout:
                self.checkouts.write(files, cell)
            else:
                materialise(self.repository, files, cell.snapshot)
            (cell.snapshot / project.folder).mkdir(parents=True, exist_ok=True)
            for place, text in recipe.files.items():
                cell.write(place, text.encode())
            return cell

        def built(folder: Path, download: Run) -> Run:
            is_due = download.exit_code == 0 and recipe.build
            return step(self.new_cell(folder, network=False), recipe.build) if is_due else download

        def build(folder: Path) -> Run:
            cell = start(folder, tree.edited(*(Edit(path, None) for path in modes if path not in inputs)))
            run = step(cell, recipe.download, logins=True) if recipe.download else Run(0)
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
                self.new_cell(folder, network=False), (*recipe.leftovers, *(f"~/{name}" for name in recipe.borrows))
            )
            return run

        return self.get(self.key_of(stack, project, recipe), f"Installing {_label(stack, project)}", build)

    def top_up(self, stack: Stack, project: Project, recipe: Recipe, base: Built) -> Built | Run:
        """It gets no login, since what the base's code left in its home runs again."""
        tree, inputs = project.sources.tree, set(recipe.inputs)

        def build(folder: Path) -> Run:
            cell = self.new_cell(folder, network=True)
            shutil.copytree(base.folder / "home", folder / "home", symlinks=True, dirs_exist_ok=True)
            others = (Edit(path, None) for path in project.sources.paths if path not in inputs)
            materialise(self.repository, tree.edited(*others), cell.snapshot)
            job = RunJob(tree, recipe.top_up, cell.timeout, project.folder)
            return execute(cell, job, self._variables(cell), [], self.policy.sandbox)

        key = digest(self.key_of(stack, project, recipe), str(base.folder))
        return self.get(key, f"Updating {_label(stack, project)}", build)

    def run_with_tree(self, cell: Cell, tree: Tree, command: str) -> Run:
        """With the programs that it installs in the snapshot first on PATH."""
        leading = [cell.seen(name) for stack in all_stacks() for name in stack.toolchain.project_programs]
        return execute(cell, RunJob(tree, command, cell.timeout), self._variables(cell), leading, self.policy.sandbox)

    def precompile(self, project: Project, how: Precompiled, homes: list[Path], values: dict[str, str]) -> Built | Run:
        """Offline. The script compiles nothing of the tree, so no change can affect what a later one starts from."""
        tree = project.sources.tree
        others = " ".join(f"! -name {shlex.quote(name)}" for name in how.manifests)
        script = (
            f"set -e; top=$PWD; cd {shlex.quote(f'./{project.folder}')}\n"
            f'keep_manifests() {{ find "$top" ! -type d {others} "$@" -delete; }}\n{how.script}'
        )

        def build(folder: Path) -> Run:
            cell = self.new_cell(folder, network=False)
            self.checkouts.write(tree, cell)
            remove(cell.snapshot / ".git")
            link_stores(cell, all_stores(), self.tools, homes)
            apply(values, cell, env := self._variables(cell))
            return execute(cell, RunJob(tree, script, cell.timeout), env, [], self.policy.sandbox)

        manifests = (path for path in project.sources.paths if PurePosixPath(path).name in how.manifests)
        settings, submodules = self.policy.sandbox, (submodules_of(self.repository, tree), self.checkouts.absent(tree))
        around = repr((settings, passed_through(settings), stamps(how.compilers), self.repository.root, homes))
        key = self.key(script, self._contents(tree, manifests), around, values, submodules)
        return self.get(key, "Compiling dependencies", build)

    def get(self, key: str, label: str, build: Callable[[Path], Run]) -> Built | Run:
        def shown(folder: Path) -> Run:
            with self.progress.step(label):
                return build(folder)

        return self.cache.get(key, shown)

    def key(self, *parts: object) -> str:
        """Linked worktrees of one repository share what is built."""
        programs = [folder.resolve() for folder in self._outside_tools.path]
        around = (self.sandbox, self.policy.sandbox.wrapper, self.repository.common_dir, programs)
        return digest(*parts, repr(around), self._outside_tools.env)

    def _contents(self, tree: Tree, paths: Iterable[str]) -> dict[str, bytes | None]:
        return {path: self.repository.read(tree, path) for path in paths}

    def new_cell(self, folder: Path, network: bool) -> Cell:
        cell = Cell(self.sandbox, folder, self.repository.root, self.policy.tests.timeout, network)
        cell.readable += granted_paths(self.policy.sandbox, self.repository.root)
        return cell

    def _variables(self, cell: Cell) -> dict[str, str]:
        return base_variables(cell, self.policy.sandbox, self._outside_tools)

    @cached_property
    def _outside_tools(self) -> Toolchains:
        """With no program of the project's, and no active environment, since installers would write to that."""
        active = {name for stack in all_stacks() for name in stack.toolchain.active}
        env = {name: value for name, value in self.tools.env.items() if name not in active}
        path = tuple(folder for folder in self.tools.path if not folder.is_relative_to(self.repository.root))
        return replace(self.tools, path=path, env=env)


def _label(stack: Stack, project: Project) -> str:
    return f"the {stack.name} dependencies" + f" of {project.folder}" * (project.folder != ".")


def _discard(cell: Cell, places: Iterable[str]) -> None:
    for path in map(cell.outside, places):
        if os.path.realpath(path.parent) == str(path.parent):  # not through a link that the command left
            remove(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
