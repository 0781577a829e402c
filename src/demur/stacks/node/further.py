"""The scripts with tests that a package's usual command does not reach, such as `test:e2e`."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from demur.stacks.common.project import Project, Sources
from demur.stacks.common.stack import LeftOut
from demur.stacks.common.workflows import gating_lines
from demur.stacks.node.manifest import call, manifest_of, members_of, root_of
from demur.stacks.node.runners import RUNNERS, runners_named
from demur.stacks.node.scripts import (
    END_TO_END,
    called,
    has_own_suite,
    inlined,
    is_for_tests,
    test_scripts,
    usual_script,
    with_scripts,
)

_MOST_RUN = 3
_IN_BROWSER = (
    r"\b(playwright(?= test)|cypress(?= run| open)|karma|wdio|nightwatch|testcafe|protractor|test-storybook|wtr"
    r"|web-test-runner|detox(?= test))\b(?![./-])"
)
_BROWSER_SETTINGS = r"^(playwright|cypress)\.config\.\w+$"
_STARTS_CONTAINERS = r"\b(docker|podman)\b"
_SERVICE_CLIENTS = r"pg|postgres|mysql2?|mssql|mongodb|mongoose|(io)?redis|amqplib|kafkajs|.*testcontainers.*"
# What changes how a runner works or reports, and not which tests it runs.
_NOT_CHOOSING = (
    r" (--reporters?|-R|--timeout|--testTimeout|--maxWorkers|--outputFile\S*|--test-reporter[\w-]*)[ =][^ -]\S*"
    r"| --(lines|functions|branches|statements)[ =]\d+"
    r"| (run|-[ib]|--|--(no-)?(run|ci|bail|colors?|silent|verbose|json|runInBand|cache|(force)?[eE]xit|watch\w*"
    r"|[\w-]*[cC]overage\S*|detectOpenHandles|passWithNoTests|check-leaks|forbid-only))"
    r"(=\S*)?(?!\S)"
)
_VARIABLE = r"\b(?!(?:CI|DEBUG|NODE_\w+|\w*COLOR|TS_NODE_\w+)=)[A-Z_]+=\S*"
_TEST_WORD = r"(?<!\S)(?:[^\s=]*[^\s=a-z])?(?:test|spec|e2e|smoke)[^\s=]*(?!\S)"
_OWN_TEST = r"(node|tsx) (?!.*(bench|build|gen|update))[\w./-]*\b(tests?|smoke|e2e|spec)\b[\w./-]*"
_RUNS_NO_TESTS = r"\s*(run-[sp]|npm-run-all2?|concurrently|echo|rm|rimraf|mkdir|cd)\b"  # or only other scripts
_FILTERING = ("jest", "vitest")  # their arguments narrow the tests that their settings name
_FILTER = (
    r" --(?:project|selectProjects|testPathPatterns?|testNamePattern|shard|tags-filter|f?grep|test-name-pattern)[ =]\S+"
    r"| --test-only\b"
)


class _Start(NamedTuple):
    """One start of a program that runs tests."""

    program: str
    settings: frozenset[str] = frozenset()
    arguments: frozenset[str] = frozenset()
    filters: frozenset[str] = frozenset()
    gives_results: bool = False

    def covers(self, other: "_Start") -> bool:
        if self.program != other.program or self.settings != other.settings:
            return False
        if self.filters and self.filters != other.filters:
            return False
        is_whole = self.program in _FILTERING and not self.arguments
        return is_whole or self.arguments == other.arguments or frozenset() < other.arguments < self.arguments


def left_out(project: Project, commands: str) -> Iterator[LeftOut]:
    """Its own further scripts, and those of the workspace's packages that have no check to speak for them."""
    yield from _own(project, commands)
    root = root_of(project)
    yield from (LeftOut([], name=name) for name in _without_suite(root.sources, root.folder))


def _own(project: Project, commands: str) -> Iterator[LeftOut]:
    reached = called(commands, project)
    text = inlined(commands, project)
    # A script that is called through another program, such as `run-s`, is not inlined.
    indirect = (inlined(script, project) for script in reached.values() if inlined(script, project) not in text)
    known, room = list(_starts((text, *indirect))), _MOST_RUN
    named = [call(project, name) for name in test_scripts(project) if name not in reached]
    in_ci = list(_in_ci(project))
    for command in dict.fromkeys([*named, *in_ci]):
        starts = _starts([inlined(command, project)])
        if not (new := [start for start in starts if not any(each.covers(start) for each in known)]):
            continue
        known += new
        is_suite = command in in_ci or any(start.gives_results for start in new)
        is_run = room and is_suite and not _needs_more_than_node(project, command)
        room -= bool(is_run)
        yield LeftOut([], command if is_run else "", f"`{command}`" + f" in {project.folder}" * (project.folder != "."))
    programs = {start.program for start in known}
    yield LeftOut([path for path in project.having(_BROWSER_SETTINGS) if path.partition(".")[0] not in programs])


def _in_ci(project: Project) -> Iterator[str]:
    """CI's starts of a runner or of a test program of the project's, whatever the name of the script."""
    for line in gating_lines(project):
        scripts = called(line, project)
        suites = (name for name, text in scripts.items() if runners_named(text) or re.fullmatch(_OWN_TEST, text))
        yield from (call(project, name) for name in suites if is_for_tests(name))
        if re.fullmatch(r"(npx|pnpm exec|yarn) [\w ./=:-]+", line.strip()) and runners_named(line) and not scripts:
            yield line.strip()


@lru_cache(4)
def _without_suite(sources: Sources, folder: str) -> list[str]:
    root = Project(sources, folder)
    packages = [each for each in (root, *members_of(root)) if not has_own_suite(each)] if members_of(root) else []
    usual = ((package, call(package, usual_script(package) or "test")) for package in packages)
    return [each.name for package, command in usual for each in _own(package, command) if each.name]


def _starts(scripts: Iterable[str]) -> Iterator[_Start]:
    for step in re.split(r"[\n;&|]", "\n".join(scripts)):
        runners = ((each.name, re.search(rf"""(?<![^\s(/'"]){each.program}""", step)) for each in RUNNERS)
        name, runner = next(((name, found) for name, found in runners if found), ("", None))
        if browser := re.search(_IN_BROWSER, step):
            yield _Start(browser[1])
        elif runner:
            yield _start_of(name, step[: runner.start()], step[runner.end() :])
        elif not re.match(_RUNS_NO_TESTS, step) and (words := re.findall(_TEST_WORD, step)):
            yield _Start(" ".join(words))


def _start_of(runner: str, before: str, after: str) -> _Start:
    after = re.sub(r"['\"]", "", re.sub(_NOT_CHOOSING, "", after))
    filters = re.findall(_FILTER, after)
    words = re.sub(_FILTER, "", after).split()
    # Nothing tells an option's value from a file, so all that follows an option is a setting.
    end = next((at for at, word in enumerate(words) if word.startswith("-")), len(words))
    settings = (*re.findall(_VARIABLE, before), *words[end:])
    return _Start(runner, frozenset(settings), frozenset(words[:end]), frozenset(filters), gives_results=True)


def _needs_more_than_node(project: Project, command: str) -> bool:
    """Such tests would wait for a browser or a service on every run, and then fail."""
    if re.search(f"{_IN_BROWSER}|{_STARTS_CONTAINERS}", with_scripts(command, project)):
        return True
    has_client = any(re.fullmatch(_SERVICE_CLIENTS, name) for name in manifest_of(project).dependencies)
    return has_client and bool(re.search(END_TO_END, command))
