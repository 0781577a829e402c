"""Choose the installed packages for a run: find the project's own, check them, else make them."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from demur.core.pin import Tree
from demur.core.record import digest
from demur.core.rules.paths import is_within
from demur.core.runs import Run, RunJob
from demur.repo.config.user import is_trusted, trust
from demur.sandbox.build_cache import Built
from demur.sandbox.installer import Installer
from demur.sandbox.packages import Chosen
from demur.stacks import all_stacks
from demur.stacks.common.discovery import project_around, projects_of
from demur.stacks.common.environment import Place, Recipe
from demur.stacks.common.project import Project, Sources
from demur.stacks.common.stack import Stack

_AGREE = "A person agrees to it with `demur doctor --fix`."
_INSTALL = "Install the project's dependencies as its README says, or set `tests.setup` in demur.toml."


class Environments:
    def __init__(self, installer: Installer, base: Tree) -> None:
        self._installer, self._repository = installer, installer.repository
        self._base = Sources(self._repository, base)
        self._misses: Counter[tuple[str, str, Tree]] = Counter()
        """How many of a project's environments its own tool has found to lack a dependency."""

    def for_job(self, job: RunJob, setup: Built | None, also: Collection[str] = ()) -> list[Chosen] | Run:
        """The nearest to the job's folder come first. A run says why one that the command needs cannot be had."""
        sources = Sources(self._repository, job.trusted_tree)
        named = [stack for stack in all_stacks() if stack.name in also or _is_named(stack, job.command)]
        chosen = []
        for stack in all_stacks():
            for project, is_near in _workspaces(stack, sources, job.cwd):
                result = self._choose(stack, project, setup, is_near and (stack in named or not named), job.command)
                if isinstance(result, Chosen):
                    chosen.append(result)
                elif is_near and stack in named:
                    return result
        more = {name for each in chosen if each.is_needed for name in each.environment.generates_with}
        if named and more and not also:
            return self.for_job(job, setup, more)
        return sorted(chosen, key=lambda each: (not each.is_needed, -len(each.project.folder)))

    def has_another(self, chosen: list[Chosen], run: Run) -> bool:
        """Whether the run lacked a download, and there is a further environment to try it in."""
        text = "\n".join((run.output, *run.reports.values())) if run.exit_code else ""
        for stack, project, _, built, is_needed in chosen:
            missed = is_needed and stack.signs.not_downloaded and re.search(stack.signs.not_downloaded, text, re.M)
            if (
                missed
                and (recipe := stack.recipe(project))
                and (not built or built != self._made(stack, project, recipe))
            ):
                self._misses[name := (stack.name, project.folder, project.sources.tree)] += 1
                return self._misses[name] <= 2  # the one that was found, and the base's
        return False

    def _choose(
        self, stack: Stack, project: Project, setup: Built | None, is_needed: bool, command: str
    ) -> Chosen | Run:
        def using(built: Built) -> Chosen | Run:
            made = stack.environment(project, [self._place(built)])
            return (
                Run(None, problem=made.lacks, remedy=_INSTALL)
                if made.lacks
                else Chosen(stack, project, made, built, is_needed)
            )

        places = [*map(self._place, filter(None, [setup])), *self._checkouts()]
        found = stack.environment_as_found(project, places, command) or stack.environment(project, places)
        misses = self._misses[stack.name, project.folder, project.sources.tree]
        fits = not found.lacks and not misses
        # A store is checked only by running its tool, so one that was made because it fell short is preferred.
        recipe = stack.recipe(project) if not fits or stack.signs.not_downloaded else None
        if recipe and (made := self._made(stack, project, recipe)):
            return using(made)
        if fits:
            return Chosen(stack, project, found, None, is_needed)
        why = found.lacks or "a dependency is not downloaded"
        if not recipe or not is_needed:
            return Run(None, problem=why, remedy=_INSTALL)
        old = Project.at(self._base, project.folder)
        # An edit to a manifest seldom adds a dependency, and trying the base's environment asks nobody.
        try_base = stack.signs.not_downloaded and not recipe.download and misses + bool(found.lacks) < 2
        if try_base and (before := stack.recipe(old)) and isinstance(built := self._make(stack, old, before), Built):
            if recipe.top_up and built != self._made(stack, project, recipe):
                if refusal := self._new_registry(recipe, before):
                    return refusal
                if isinstance(more := self._installer.top_up(stack, project, recipe, built), Built):
                    return using(more)
            return using(built)
        if isinstance(result := self._make(stack, project, recipe), Built):
            return using(result)
        return result if result.remedy else failed(f"{why}, and installing it", result, _INSTALL)

    def _made(self, stack: Stack, project: Project, recipe: Recipe) -> Built | None:
        return self._installer.cache.find(self._installer.key_of(stack, project, recipe))

    def _make(self, stack: Stack, project: Project, recipe: Recipe) -> Built | Run:
        before = stack.recipe(Project.at(self._base, project.folder))
        if refusal := self._new_registry(recipe, before):
            return refusal

        def allowed() -> Tree | Run:
            read = self._repository.read
            inputs = {path: read(project.sources.tree, path) for path in recipe.inputs}
            edited = [path for path, content in inputs.items() if content != read(self._base.tree, path)]
            if not edited and recipe.files != (before.files if before else {}):
                edited = ["dependencies' build scripts"]
            what = f"running this change's {', '.join(edited[:3])} with the network open, to download dependencies"
            return (edited and self._refusal(what, digest(inputs, recipe.files))) or self._base.tree

        return self._installer.make(stack, project, recipe, allowed)

    def _new_registry(self, recipe: Recipe, before: Recipe | None) -> Run | None:
        for registry in sorted(set(recipe.registries) - set(before.registries if before else ())):
            if refusal := self._refusal(f"downloading from {registry}, which this change adds", registry):
                return refusal
        return None

    def _refusal(self, what: str, subject: str) -> Run | None:
        """None if a person agrees, now or earlier."""
        repository, mark = self._repository.common_dir, f"install {subject}".encode()
        if not is_trusted(repository, mark):
            if self._installer.progress.ask(f"The tests need {what}. Agree?", ("no", "yes")) != "yes":
                return Run(None, problem=f"it needs {what}", remedy=_AGREE)
            trust(repository, mark)
        return None

    def _checkouts(self) -> Iterator[Place]:
        """This one, and the main one if this is a linked worktree."""
        root, common = self._repository.root, self._repository.common_dir
        for folder in dict.fromkeys([root, *([common.parent] if common.name == ".git" else [])]):
            yield self._at(folder, Path.home(), folder, is_made=False)

    def _place(self, built: Built) -> Place:
        return self._at(built.folder / "tree", built.folder / "home", built.origin, is_made=True)

    def _at(self, tree: Path, home: Path, origin: Path, is_made: bool) -> Place:
        can_mount = self._installer.sandbox == "bubblewrap"
        is_mounted = can_mount and origin == self._repository.root
        return Place(tree, home, origin, is_made, can_mount, is_mounted, self._installer.sandbox == "wrapper")


def failed(what: str, run: Run, remedy: str = "") -> Run:
    why = run.problem or ("it timed out" if run.timed_out else f"exit code {run.exit_code}")
    problem = f"{what} failed ({why}): {run.output.strip()[-500:]}"
    return Run(None, run.output, run.seconds, problem=problem, remedy=remedy)


def _is_named(stack: Stack, command: str) -> bool:
    return bool(stack.programs and re.search(rf"(?<![\w.-])(?:{stack.programs})(?![\w./-])", command))


def _workspaces(stack: Stack, sources: Sources, cwd: str) -> list[tuple[Project, bool]]:
    """Each of the stack's in the tree, and whether a command in `cwd` is about it."""
    projects = projects_of(stack, sources)
    around = project_around(stack, sources, cwd)
    near = [around] if around else [project for project in projects if is_within(project.folder, cwd)]
    found = {(root := stack.workspace(project)).folder: (root, False) for project in projects}
    found |= {(root := stack.workspace(project)).folder: (root, True) for project in near or [Project.at(sources, cwd)]}
    return list(found.values())
