"""Choose the installed packages for a run: find the project's own, check them, else make them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from demur.core.pin import Tree
from demur.core.record import digest
from demur.core.rules.paths import is_within, stays_inside
from demur.core.runs import Run, RunJob
from demur.repo.config.user import is_trusted, trust
from demur.repo.store.cache import Cache
from demur.sandbox.build_cache import CachedBuild
from demur.sandbox.packages import Chosen, Packages
from demur.sandbox.packages.installer import Installer
from demur.sandbox.packages.setup import Setups
from demur.stacks import all_stacks
from demur.stacks.common.discovery import project_around, projects_of
from demur.stacks.common.environment import Environment, Folder, Place, Recipe
from demur.stacks.common.project import Project, Sources
from demur.stacks.common.stack import Stack

_AGREE = "A person agrees to it with `demur doctor --fix`."
_INSTALL = "Install the project's dependencies as its README says, or set `tests.setup` in demur.toml."


class Environments:
    def __init__(self, installer: Installer, base: Tree, cache: Cache) -> None:
        """`base` is the tree whose manifests and registries need nobody's consent."""
        self._setups = Setups(installer, cache, command) if (command := installer.policy.tests.setup) else None
        self._installer, self._repository = installer, installer.repository
        self._base = Sources(self._repository, base)
        self._misses: defaultdict[tuple[str, str, Tree, str], set[int]] = defaultdict(set)
        """Which of a project's environments, in the order tried, its own tool has found to lack a dependency.

        What a reviewer's job prints is not believed for any other job, so that is kept under the job's own hash.
        """
        self._days: dict[str, date | None] = {}
        """For the folder of a command, the day as of which its packages are chosen, if that is not today."""

    def for_job(self, job: RunJob) -> Packages | Run:
        """A run says why something that the command needs cannot be had."""
        if (cwd := posixpath.normpath(job.cwd)) != "." and not stays_inside(cwd):
            raise ValueError(f"{job.cwd} is outside the repository")
        self._repository.prefetch(job.tree.hash)
        setup = self._setups.for_job(job) if self._setups else None
        if isinstance(setup, Run):
            return _failed("tests.setup", setup)
        chosen = self._choose_all(replace(job, cwd=cwd), setup and setup.built)
        return chosen if isinstance(chosen, Run) else Packages(cwd, setup, chosen)

    def use_packages_of(self, day: date | None, job: RunJob) -> bool:
        """Whether the job then gets others than the newest."""
        cwd, sources = posixpath.normpath(job.cwd), Sources(self._repository, job.trusted_tree)
        self._days[cwd] = None
        if day and not self._setups:
            for stack in (stack for stack in all_stacks() if _is_named(stack, job.command)):
                projects = (project for project, is_near in _workspaces(stack, sources, cwd, job.command) if is_near)
                if any(self._older(stack, project, day, job) for project in projects):
                    self._days[cwd] = day
        return bool(self._days[cwd])

    def precompiled(self, job: RunJob, packages: Packages) -> Iterator[Folder]:
        """Compiled dependencies for the run to start from. Where this fails, a run is only slower."""
        for each in packages.chosen:
            if not each.is_needed or not is_within(packages.cwd, each.project.folder):
                continue
            project = Project.at(each.project.sources, each.project.folder)
            how = each.stack.precompiled(project, job.command, can_mount=self._installer.can_mount)
            built = how and self._installer.precompile(project, how, packages.homes, each.environment.env)
            if how and isinstance(built, CachedBuild):
                source = built.folder / (f"home/{how.place[2:]}" if how.place.startswith("~/") else f"tree/{how.place}")
                if source.is_dir() and source.resolve() == source:
                    yield Folder(how.place, source, "copy")

    def has_another(self, job: RunJob, chosen: list[Chosen], run: Run) -> bool:
        """Whether the run lacked a download, and there is a further environment to try it in."""
        text = "\n".join((run.output, *run.reports.values())) if run.exit_code else ""
        for stack, project, _, built, is_needed, misses in chosen:
            sign = stack.signs.not_downloaded
            recipe = stack.recipe(project) if is_needed and sign and re.search(sign, text, re.M) else None
            if recipe and (not built or built != self._made(stack, project, recipe)):
                self._misses[stack.name, project.folder, project.sources.tree, _scope(job)].add(misses)
                return misses < 2  # the one that was found, and the base's
        return False

    def _misses_of(self, stack: Stack, project: Project, job: RunJob) -> int:
        shared, own = (self._misses[stack.name, project.folder, project.sources.tree, at] for at in ("", _scope(job)))
        return len(shared | own)

    def _choose_all(self, job: RunJob, setup: CachedBuild | None, also: Collection[str] = ()) -> list[Chosen] | Run:
        """The nearest to the job's folder come first. `also` names stacks that are needed whatever the command."""
        sources = Sources(self._repository, job.trusted_tree)
        named = [stack for stack in all_stacks() if stack.name in also or _is_named(stack, job.command)]
        chosen = []
        for stack in all_stacks():
            for project, is_near in _workspaces(stack, sources, job.cwd, job.command):
                result = self._choose(stack, project, setup, is_near and (stack in named or not named), job)
                if isinstance(result, Chosen):
                    chosen.append(result)
                elif is_near and stack in named:
                    return result
        more = {name for each in chosen if each.is_needed for name in each.environment.generates_with}
        if named and more and not also:
            return self._choose_all(job, setup, more)
        return sorted(chosen, key=lambda each: (not each.is_needed, -len(each.project.folder)))

    def _choose(
        self, stack: Stack, project: Project, setup: CachedBuild | None, is_needed: bool, job: RunJob
    ) -> Chosen | Run:
        def using(built: CachedBuild) -> Chosen | Run:
            made = stack.environment(project, [self._place(built.folder / "tree", built)])
            if made.lacks:
                return Run(None, problem=made.lacks, remedy=_INSTALL)
            dated = (_dated(stack, made, day, older),) if day and older else ()
            return Chosen(stack, project, replace(made, caveats=made.caveats + dated), built, is_needed, misses)

        places = [self._place(setup.folder / "tree", setup)] if setup else []
        places += map(self._place, self._repository.checkouts)
        found = stack.environment_as_found(project, places, job.command) or stack.environment(project, places)
        older = (day := self._days.get(job.cwd)) and self._older(stack, project, day, job)
        misses = self._misses_of(stack, project, job)
        fits = not found.lacks and not misses and not older
        # A store is checked only by running its tool, so one that was made because it fell short is preferred.
        recipe = older or (stack.recipe(project) if not fits or stack.signs.not_downloaded else None)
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
        if (
            try_base
            and (before := stack.recipe(old))
            and isinstance(built := self._make(stack, old, before), CachedBuild)
        ):
            if recipe.top_up and built != self._made(stack, project, recipe):
                if refusal := self._new_registry(recipe, before):
                    return refusal
                if isinstance(more := self._installer.top_up(stack, project, recipe, built), CachedBuild):
                    return using(more)
            return using(built)
        if isinstance(result := self._make(stack, project, recipe, day), CachedBuild):
            return using(result)
        return result if result.remedy else _failed("installing its dependencies", result, _INSTALL)

    def _older(self, stack: Stack, project: Project, day: date, job: RunJob) -> Recipe | None:
        """None if the command chooses its environment, or the user has installed one for this project."""
        places = list(map(self._place, self._repository.checkouts))
        is_chosen = (
            stack.environment_as_found(project, places, job.command) or stack.environment(project, places).folders
        )
        return None if is_chosen else stack.older_recipe(project, day, Project.at(self._base, project.folder))

    def _made(self, stack: Stack, project: Project, recipe: Recipe) -> CachedBuild | None:
        return self._installer.cache.find(self._installer.key_of(stack, project, recipe))

    def _make(self, stack: Stack, project: Project, recipe: Recipe, day: date | None = None) -> CachedBuild | Run:
        old = Project.at(self._base, project.folder)
        before = (day and stack.older_recipe(old, day, old)) or stack.recipe(old)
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
        """The run that says what a person must agree to. None if they agree, now or earlier."""
        repository, mark = self._repository.common_dir, f"install {subject}".encode()
        if not is_trusted(repository, mark):
            if not self._installer.progress.agrees(what):
                return Run(None, problem=f"it needs {what}", remedy=_AGREE)
            trust(repository, mark)
        return None

    def _place(self, tree: Path, built: CachedBuild | None = None) -> Place:
        """One of the user's checkouts, or the tree of a build."""
        home, origin = (built.folder / "home", built.origin) if built else (Path.home(), tree)
        can_mount = self._installer.can_mount
        is_mounted = can_mount and origin == self._repository.root
        return Place(tree, home, origin, bool(built), can_mount, is_mounted, self._installer.kind == "wrapper")


def _dated(stack: Stack, made: Environment, day: date, recipe: Recipe) -> str:
    """The caveat for an earlier day's packages, with the version of each."""
    packages = " and ".join(filter(None, (made.interpreter, f"the packages of {day}")))
    but = f" (but {', '.join(recipe.undated)} as the change asks)" * bool(recipe.undated)
    found = (package for folder in made.folders for package, _ in stack.installed(folder.source, ()))
    heading = f"with {packages}{but}, since the base fails with the newest; a fault that only those show would pass"
    return "\n".join([heading, *sorted({f"{each.name} {each.version}" for each in found}, key=str.lower)])


def _failed(what: str, run: Run, remedy: str = "") -> Run:
    why = run.problem or ("it timed out" if run.timed_out else f"exit code {run.exit_code}")
    causes = re.findall(r"(?m)^\s*cause: (.*)", run.output)  # what comes before such a line is only a heading
    causes += re.findall(r"(?m)^(\w*Error\b.*: .*)\n +at ", run.output)  # and what comes after this one only frames
    causes += re.findall(r"(?m)^\W*(ERR_[A-Z\d_]+\s.*|npm error (?:network request|404|notarget) .*)", run.output)
    output = run.output.strip()
    ending = output if len(output) <= 500 else output[-500:].split("\n", 1)[-1].lstrip()  # from the start of a line
    problem = f"{what} failed ({why}): {causes[0] if causes else ending}"
    return Run(None, run.output, run.seconds, problem=problem, remedy=remedy)


def _scope(job: RunJob) -> str:
    return digest(job.tree, job.command) if job.untrusted else ""


def _is_named(stack: Stack, command: str) -> bool:
    return bool(stack.programs and re.search(rf"(?<![\w.-])(?:{stack.programs})(?![\w./-])", command))


def _workspaces(stack: Stack, sources: Sources, cwd: str, command: str) -> list[tuple[Project, bool]]:
    """The root of each of the stack's workspaces in the tree, and whether a command in `cwd` is about it."""
    projects = projects_of(stack, sources)
    around = project_around(stack, sources, cwd)
    near = [around] if around else [project for project in projects if is_within(project.folder, cwd)]
    near += (Project.at(sources, folder) for folder in (stack.enters(around, command) if around else ()))
    found = {(root := stack.workspace(project)).folder: (root, False) for project in projects}
    found |= {(root := stack.workspace(project)).folder: (root, True) for project in near or [Project.at(sources, cwd)]}
    return list(found.values())
