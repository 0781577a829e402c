"""The checks that a tree's own files imply, each with the paths that belong to it."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from demur.core.grouping import grouped
from demur.core.policy import Check
from demur.core.rules.paths import extension_of, is_within, words_of
from demur.experiments.checks.further import target_beyond
from demur.experiments.checks.scripts import starts_a_suite, steps_in
from demur.experiments.checks.tasks import steps_beyond
from demur.stacks import all_stacks, is_code, kind_of
from demur.stacks.common.discovery import projects_of
from demur.stacks.common.project import Project, Sources
from demur.stacks.common.stack import Stack
from demur.stacks.common.targets import linters_in_test_target, targets_in

_COPIED = r"(^|/)(deps|_?vendor(ed)?|third[-_]?party|extern(al)?)/[^/]+/(.*/)?tests?/"  # another project's tests
_SAMPLE = r"(^|/)(tests?|spec)/(.*/)?(files|data|fixtures?|samples?|resources|cases|templates)/"
_TEST_WORDS = {"test", "tests", "spec"}
FURTHER = "further tests"
_LINT_STEPS = "lint steps"


class OptionalCheck(Check, frozen=True):
    """Tests that the developer's usual command leaves out, or repeats. If they cannot run, the verdict only says so."""


class _Found(NamedTuple):
    stack: Stack
    project: Project
    role: str
    command: str
    is_optional: bool = False
    paths: tuple[str, ...] = ()
    """What starts it, if not its own project's files."""


def detect(sources: Sources, roles: Collection[str] = ("tests", "types", "lint")) -> tuple[Check, ...]:
    projects = {stack: projects_of(stack, sources) for stack in all_stacks()}
    *known, other = projects

    def commands(stack: Stack, among: list[Project]) -> list[_Found]:
        return [_Found(stack, each, *named) for each in among for named in stack.commands(each) if named[0] in roles]

    found = [each for stack in known for each in commands(stack, projects[stack])]
    suites = [each for each in found if each.role == "tests"]
    for each in commands(other, [project for project in projects[other] if _is_left_over(project, suites)]):
        is_new = FURTHER in roles and not _calls_only_scripts(each, suites)
        further = [each._replace(role=FURTHER, is_optional=True)] * is_new
        found += further if _is_second_way(each, suites) else [each]
    run_whole = {each.project.folder for each in found if each.stack is other}
    for suite in (each for each in suites if each.project.folder not in run_whole):
        if linters := linters_in_test_target(suite.project, suite.stack.linters, other.linters):
            found.append(suite._replace(role=_LINT_STEPS, command=linters))
    if FURTHER in roles:
        found += _further(suites, projects[other], run_whole)
        found += [*_further_steps(suites, found), *_bindings(suites)]
    places = {(each.stack, each.project.folder) for each in found}
    names: Counter[str] = Counter()
    checks: list[Check] = []
    found.sort(key=lambda each: (each.project.folder != ".", each.project.folder))
    for stack, project, role, command, is_optional, paths in found:
        shared = sum(folder == project.folder for _, folder in places) > 1
        name = " ".join([project.folder] * (project.folder != ".") + [stack.name] * shared + [role])
        paths = paths or _paths(stack, project, projects[stack], places)
        command = stack.without_packages(project, command) if role == _LINT_STEPS else command
        names[name] += 1
        number = f" {names[name]}" if role == FURTHER and names[name] > 1 else ""
        checks.append((OptionalCheck if is_optional else Check)(name + number, command, project.folder, paths))
    return tuple(checks)


def _is_second_way(found: _Found, suites: list[_Found]) -> bool:
    """Whether it is CI's or another build's way to what a stack does: test the whole tree, or start the same script."""
    at_root = [suite for suite in suites if suite.project.folder == "."]
    manifests = "".join(suite.project.text(*suite.stack.files.manifests) for suite in at_root)
    scripts = set(re.findall(r"\./([\w./-]*test[\w./-]*)", found.command))
    is_started = bool(scripts) and all(found.project.has(path) and path in manifests for path in scripts)
    is_done = is_started or any(suite.stack.builds_inner for suite in at_root)
    is_done |= bool(at_root) and all(map(starts_a_suite, steps_in(found.command)))
    return is_done and not any(targets.for_tests() for targets in targets_in(found.project))


def _calls_only_scripts(found: _Found, suites: list[_Found]) -> bool:
    """A stack knows best which of its project's scripts its usual command leaves out."""
    at_root = (suite for suite in suites if suite.project.folder == ".")
    scripts = {command for suite in at_root for _, command in suite.stack.scripts(suite.project)}
    return scripts.issuperset(steps_in(found.command))


def _needs_containers(project: Project, tests: list[str]) -> bool:
    """Such tests would wait for their services on every run, and then fail."""
    folders = set(map(posixpath.dirname, tests)) - {""}
    beside = folders & set(map(posixpath.dirname, project.having(r"(Dockerfile|compose[\w.-]*\.ya?ml)$")))
    return bool(beside or re.search(r"(?i)testcontainers|dockertest", project.text(*tests)))


def _further(suites: list[_Found], roots: list[Project], run_whole: set[str]) -> Iterator[_Found]:
    """The tests that the usual commands leave out, and the test targets that do more than those commands."""
    for suite in suites:
        for files, command, _ in suite.stack.left_out(suite.project, suite.command):
            if command and not _needs_containers(suite.project, files):
                yield suite._replace(role=FURTHER, command=command, is_optional=True)
    for folder in sorted({each.folder for each in (*roots, *(suite.project for suite in suites))} - run_whole):
        within = [suite for suite in suites if is_within(suite.project.folder, folder)]
        project = Project.at(suites[0].project.sources, folder) if within else None
        if project and (target := target_beyond(project, [(suite.stack, suite.command) for suite in within])):
            yield _Found(within[0].stack, project, FURTHER, target.command, is_optional=not target.has_own_tests)


def _further_steps(suites: list[_Found], found: list[_Found]) -> Iterator[_Found]:
    """What the projects' other tasks for tests and their CI run beside the suites."""
    for folder, here in grouped((suite.project.folder, suite) for suite in suites).items():
        known = [each for each in found if each.project.folder == folder]
        project = Project.at(here[0].project.sources, folder)
        commands = [each.command for each in (*here, *known)]
        steps = steps_beyond(project, [suite.stack for suite in here], commands)
        yield from (_Found(here[0].stack, project, FURTHER, step, is_optional=True) for step in steps.tests)
        if steps.linters and all(each.role != _LINT_STEPS for each in known):
            yield _Found(here[0].stack, project, _LINT_STEPS, " && ".join(steps.linters), is_optional=True)


def _bindings(suites: list[_Found]) -> Iterator[_Found]:
    """A package with an extension module also tests the library that it wraps, which lies elsewhere in the tree."""
    libraries = [suite for suite in suites if suite.stack.builds_inner and "native" in suite.stack.files.builds]
    for suite in (each for each in suites if not each.stack.builds_inner and each.project.folder != "."):
        own = set(map(extension_of, suite.project.files))
        paths = tuple(
            f"/{escaped(library.project.folder)}/**/*.{extension}".replace("/./", "/")
            for library in libraries
            if own.intersection(extensions := library.stack.files.source.split())
            for extension in extensions
        )
        if paths:
            yield suite._replace(role=FURTHER, is_optional=True, paths=paths)


def test_programs(project: Project) -> Iterator[str]:
    """The source files that are named as tests, unlike the helpers and samples that may lie beside them."""
    for path in map(project.path, project.files):
        if kind_of(path) == "test" and is_code(path) and _TEST_WORDS & set(words_of(posixpath.basename(path))):
            yield path


def _is_left_over(project: Project, suites: list[_Found]) -> bool:
    """Whether it has tests that no stack runs. If it has none, its own target most often only calls the stacks'."""

    def is_run(path: str) -> bool:
        around = (each.stack for each in suites if is_within(path, each.project.folder))
        return any(extension_of(path) in stack.files.source.split() for stack in around)

    folders = (each.project.folder for each in suites)
    is_alone = not any(is_within(project.folder, folder) or is_within(folder, project.folder) for folder in folders)
    own = (path for path in test_programs(project) if not re.search(f"{_COPIED}|{_SAMPLE}", path))
    return is_alone or not all(map(is_run, own))


def _paths(stack: Stack, project: Project, siblings: list[Project], places: set[tuple[Stack, str]]) -> tuple[str, ...]:
    """Its folder, the workspace's projects that it depends on and the workspace's own settings; less others' files."""
    folders = _needs(stack, project, siblings)
    patterns = ["**"] if "." in folders else [f"{escaped(folder)}/**" for folder in folders]
    if "." not in folders:
        top = (path for path in project.sources.paths if "/" not in path)
        patterns += [f"/{escaped(name)}" for name in top if _is_shared(name, stack)]

    def is_target(folder: str) -> bool:
        """A test target in the same folder as a stack's project may test any of its source."""
        return stack is all_stacks()[-1] and folder == project.folder

    for other, folder in sorted(places, key=lambda place: (place[1], place[0].name)):
        # Compiled code under a project of another stack is often its own extension module.
        if other is stack or not is_within(folder, project.folder) or other.builds_inner or is_target(folder):
            continue
        if folder != project.folder and not any(s is stack and is_within(f, folder) for s, f in places):
            patterns.append(f"!{escaped(folder)}/**")
            # A front end's folder often holds the server's code that serves it.
            patterns += [f"{escaped(folder)}/**/*.{extension}" for extension in stack.files.source.split()]
        if other is not all_stacks()[-1]:
            patterns += [f"!*.{extension}" for extension in other.files.source.split()]
    return tuple(dict.fromkeys(patterns))


def _is_shared(name: str, stack: Stack) -> bool:
    """Whether a file at the root is read by the stack's projects further down, whatever else claims it."""
    is_own = name in stack.files.manifests or extension_of(name) in stack.files.source.split()
    return is_own or kind_of(name) == "lock"


def _needs(stack: Stack, project: Project, siblings: list[Project]) -> list[str]:
    """The project's folder, and those of the others that its manifest names, at any remove."""
    if len(siblings) == 1:
        return [project.folder]
    names = {
        other.folder: re.search(stack.own_name or "(?!)", other.text(*stack.files.manifests)) for other in siblings
    }
    needed = [project]
    for user in needed:
        words = set(re.findall(r"[\w@./-]+", user.text(*stack.files.manifests)))
        words |= {user.path(word) for word in words if word.startswith("../")} | {*stack.needs(user)}
        others = (other for other in siblings if all(other.folder != each.folder for each in needed))
        needed += [
            each for each in others if each.folder in words - {"."} or ((n := names[each.folder]) and n[1] in words)
        ]
    return [other.folder for other in needed]


def escaped(path: str) -> str:
    """As a gitignore pattern."""
    return re.sub(r"([\[\]*?!#\\ ])", r"\\\1", path)
