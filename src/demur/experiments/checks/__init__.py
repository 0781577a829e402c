"""Which checks a change starts: the policy's, or those that the project's own files imply."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from msgspec.structs import replace

from demur.core.errors import UsageError
from demur.core.objection import Objection, objection
from demur.core.pin import Tree
from demur.core.policy import Check, Policy
from demur.core.rules.paths import extension_of, folders_above, is_within, words_of
from demur.core.runs import JUNIT
from demur.experiments.checks.causes import first_and_more
from demur.experiments.checks.detection import FURTHER, OptionalCheck, detect, escaped, test_programs
from demur.experiments.checks.tasks import steps_beyond
from demur.repo.pin import Change
from demur.stacks import all_stacks, declares_dependencies, is_code, is_oracle, kind_of
from demur.stacks.common.discovery import projects_of
from demur.stacks.common.planning import runner_in
from demur.stacks.common.project import Sources

_TEST_WORDS = {"test", "tests", "spec", "specs"}
_ROLES = ("tests", FURTHER)
_LINT_WORDS = {"lint", "types", "typecheck", "format", "vet"}


def checks_for(change: Change, policy: Policy) -> tuple[Check, ...]:
    """The checks that concern this change. A file that belongs to none of them concerns them all."""
    checks = all_checks(change, policy)
    paths = {path for file in change.files for path in (file.path, file.old_path) if path}
    if is_configured(policy):  # what its `paths` take or leave out is the person's choice, prose included
        strays = _outside((replace(each, paths=tuple(p.lstrip("!") for p in each.paths)) for each in checks), paths)
        spared = unread_prose(change, strays)
    else:
        strays, spared = _outside(checks, paths), unread_prose(change, paths)
    further = tuple(f"/{escaped(path)}" for path in sorted(strays - spared))
    started = (replace(check, paths=check.paths and check.paths + further) for check in checks)
    # A package that the change removes takes its check along; the oracle guard sees the tests go.
    due = [
        check
        for check in started
        if covered(check, paths - spared)
        and (has_folder(change, check, change.head) or not has_folder(change, check, change.base))
    ]
    required = {(check.cwd, check.command) for check in due if not isinstance(check, OptionalCheck)}
    return tuple(
        each for each in due if not isinstance(each, OptionalCheck) or (each.cwd, each.command) not in required
    )


def all_checks(change: Change, policy: Policy) -> tuple[Check, ...]:
    if not is_configured(policy):
        return _detected(change)
    command = policy.tests.command
    listed = (_with_valid_paths(check, change) for check in policy.checks)
    return (*([Check("tests", command)] if command else []), *listed)


def covered(check: Check, paths: Iterable[str]) -> set[str]:
    """Those of the paths that concern the check."""
    return set(filter(_matcher(check.paths), paths) if check.paths else paths)


def is_suite(check: Check) -> bool:
    """Whether it runs tests, as against a linter or a type checker."""
    name, words = set(words_of(check.name)), _TEST_WORDS.union(*(stack.suites for stack in all_stacks()))
    if name & _LINT_WORDS and not name & words:
        return False
    # An argument such as the folder in `ruff check tests` says nothing.
    starts = " ".join(" ".join(part.split()[:3]) for part in re.split(r"[;&|]", check.command))
    named = name & words or set(words_of(starts)) & (words - {"tests", "specs"})
    return bool(named or re.search(r" run test\b", check.command) or JUNIT in check.command or runner_in(check.command))


def untested(change: Change, policy: Policy) -> Iterator[Objection]:
    """What there is to say of changed files that belong to no suite."""
    suites = list(filter(is_suite, all_checks(change, policy)))
    paths = {file.path for file in change.files if file.change != "deleted"}
    bare = _outside(suites, paths)
    source = sorted(path for path in bare if kind_of(path) == "code")
    if not is_configured(policy) and (tests := _tests_not_run(change, suites, bare - unread_prose(change, bare))):
        message = f"The project has tests, such as {tests[0]}, and demur does not know how to run them"
        action = "Set `tests.command` in demur.toml to the command that does."
        yield objection("tests_not_run", message, action, path=tests[0], subject="unknown runner")
    elif not suites:
        yield objection("no_tests", "The project has no tests", "Add tests, or set `tests.command` in demur.toml.")
    elif source:
        message = f"No suite is known to cover {first_and_more(source)}"
        action = "Add a [[checks]] entry to demur.toml whose `paths` include it."
        yield objection("not_covered", message, action, path=source[0], detail="\n".join(source))
    if left := sorted(set(_left_out(change, [suite for suite in suites if covered(suite, paths)]))):
        message = f"{first_and_more(left)}, which the test command leaves out"
        action = "Run them yourself, or add their command to demur.toml as a [[checks]] entry."
        yield objection("not_evaluated", message, action, subject="tests left out", detail="\n".join(left))


def _left_out(change: Change, suites: list[Check]) -> Iterator[str]:
    """The test files and scripts that these suites pass over."""
    sources = Sources(change.repository, change.head)
    for suite in suites:
        runner = runner_in(suite.command)
        commands = [each.command for each in suites if each.cwd == suite.cwd]
        for stack in all_stacks():
            if runner[0] in stack.runners if runner else re.match(rf"({stack.programs}) ", suite.command):
                for project in (each for each in projects_of(stack, sources) if each.folder == suite.cwd):
                    for each in stack.left_out(project, "\n".join(commands)):
                        yield from map(project.path, each.files) if each.files else filter(None, [each.name])
                    steps = steps_beyond(project, [stack], commands)
                    yield from (f"`{command}`" for command in (*steps.tests, *steps.only_in_ci))


def _tests_not_run(change: Change, suites: list[Check], changed: set[str]) -> list[str]:
    """Test files that no suite runs: any if there is no suite, else those in the language of a changed file."""
    if not changed:
        return []
    projects = projects_of(all_stacks()[-1], Sources(change.repository, change.base))
    tests = _outside(suites, {path for project in projects for path in test_programs(project)})
    languages = set(map(extension_of, changed))
    return sorted(path for path in tests if not suites or extension_of(path) in languages)


def is_configured(policy: Policy) -> bool:
    return bool(policy.tests.command or policy.checks)


@lru_cache(1)
def _detected(change: Change) -> tuple[Check, ...]:
    """The base's, since the author could choose the head's; and those of the projects that only the head has."""
    checks = detect(Sources(change.repository, change.base), _ROLES)
    new = (file.path for file in change.files if file.path != file.old_path)
    if checks and not any(declares_dependencies(path) or kind_of(path) == "test" for path in new):
        return checks
    known = {check.cwd for check in checks}
    return (
        *checks,
        *(each for each in detect(Sources(change.repository, change.head), _ROLES) if each.cwd not in known),
    )


def _with_valid_paths(check: Check, change: Change) -> Check:
    check = replace(check, paths=tuple(re.sub(r"^(!?)\./", r"\1/", pattern) for pattern in check.paths))
    trees = (change.repository.entries(tree.hash) for tree in (change.base, change.head))
    if check.paths and not any(_matcher(check.paths)(path) for tree in trees for path in tree):
        cause = f"The `paths` of the check {check.name!r} match no file, so it would never run."
        raise UsageError(cause, "Write them as in .gitignore, from the repository's root and not from its `cwd`.")
    return check


def has_folder(change: Change, check: Check, tree: Tree) -> bool:
    folder = posixpath.normpath(check.cwd)
    return folder == "." or any(is_within(path, folder) for path in change.repository.entries(tree.hash))


def _outside(checks: Iterable[Check], paths: set[str]) -> set[str]:
    return paths.difference(*(covered(check, paths) for check in checks))


def unread_prose(change: Change, paths: Iterable[str]) -> set[str]:
    """The prose that lies beside no source, and whose name, folder or extension no source or test spells out."""
    if not (prose := {path for path in paths if kind_of(path) == "prose"}):
        return prose
    repository = change.repository
    with_code = {posixpath.dirname(path) for path in repository.entries(change.pin.tree) if is_code(path)}
    prose = {path for path in prose if with_code.isdisjoint(folders_above(posixpath.dirname(path)))}
    signs = {sign for path in prose for sign in _signs_of_reading(path)}
    readers = repository.matching(change.pin.tree, signs) if signs else []
    # Nearly every manifest names the README, and no test reads it for that.
    named = [path for path in readers if is_code(path) or (is_oracle(path) and not declares_dependencies(path))]
    globs = {rf"\*\.{_plain(extension_of(path))}\b" for path in prose}
    return set() if named or (globs and any(map(is_oracle, repository.matching(change.pin.tree, globs)))) else prose


def _signs_of_reading(path: str) -> Iterator[str]:
    """Extended regular expressions for code that opens the file by its name, its extension or its folder."""
    yield rf"""["'`/]{_plain(posixpath.basename(path))}["'`]"""
    if extension := extension_of(path):
        yield rf"""[*}}"'`]\.{_plain(extension)}["'`$]"""
    yield from (rf"""["'`/]{_plain(folder)}/?["'`*]""" for folder in path.split("/")[:-1])


def _plain(text: str) -> str:
    return re.sub(r"[^\w-]+", ".+", text, flags=re.ASCII)


@lru_cache(256)
def _matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    from pathspec import PathSpec

    return PathSpec.from_lines("gitignore", patterns).match_file
