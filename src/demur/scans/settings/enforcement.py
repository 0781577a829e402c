"""Tests, type checks and linters that used to be able to fail a build, and no longer are."""

import re
from collections.abc import Iterator

from demur.core.objection import Objection, objection
from demur.core.rules.paths import is_ci
from demur.repo.pin import Change
from demur.scans.settings.files import SettingsFile, is_script, unchanged_settings, weakened, without_comments
from demur.scans.settings.steps import DELEGATE, CheckCommand, UnreadableError, readable_steps, steps_of
from demur.scans.settings.tools import TOOLS

_WRAPPERS = set(TOOLS["wrappers"])


def ignored_failures(files: list[SettingsFile]) -> Iterator[Objection]:
    """Maven and Gradle settings that excuse a check. One inside a profile applies only on request."""
    for file in (file for file in files if file.old and re.search(TOOLS["builds"]["files"], file.path)):
        texts = (re.sub(r"(?s)<profiles>.*</profiles>", "", without_comments(text)) for text in (file.old, file.new))
        old, new = (re.findall(TOOLS["builds"]["ignore_failures"], text) for text in texts)
        if len(new) > len(old):
            yield weakened(file, f"a check can no longer fail the build ({new[-1]})", "", new[-1])


def unenforced_checks(change: Change, files: list[SettingsFile]) -> Iterator[Objection]:
    old: list[CheckCommand] = []
    new: list[CheckCommand] = []
    files = [file for file in files if is_script(file.path)]
    for file in files if any(file.old for file in files) else ():
        try:
            before, after = steps_of(file, file.old), steps_of(file, file.new)
        except UnreadableError:
            message = "does not parse, so its steps were not compared"
            yield objection("not_analysed", message, "Check its syntax.", path=file.path)
        else:
            old, new = old + before, new + after
    gone, came = _unmatched(old, new), _unmatched(new, old)
    for was in dict.fromkeys(gone):
        if was.excuse or was.purpose == DELEGATE:
            continue
        alike = [now for now in came if now[:2] == was[:2] and is_ci(now.file.path) == is_ci(was.file.path)]
        excused = [now for now in alike if now.excuse]
        if excused and len(alike) - len(excused) < sum(step[:2] == was[:2] and not step.excuse for step in gone):
            now = min(excused, key=lambda step: step.command != was.command)
            message = f"`{now.command}` can no longer fail the build ({now.excuse})"
            yield weakened(now.file, message, was.command, f"{now.command}\n{now.excuse}")
        elif (was.file.new or is_ci(was.file.path)) and not _has_successor(change, was, new, came):
            yield weakened(was.file, f"`{was.command}` no longer runs, and nothing takes its place", was.command, "")


def _unmatched(steps: list[CheckCommand], others: list[CheckCommand]) -> list[CheckCommand]:
    """The steps that the other side lacks, wherever each one stands."""
    rest = [(step.command, bool(step.excuse), is_ci(step.file.path)) for step in others]
    lacking = []
    for step in steps:
        if (key := (step.command, bool(step.excuse), is_ci(step.file.path))) in rest:
            rest.remove(key)
        else:
            lacking.append(step)
    return lacking


def _has_successor(change: Change, was: CheckCommand, new: list[CheckCommand], came: list[CheckCommand]) -> bool:
    def counts(step: CheckCommand) -> bool:
        """A Makefile's target is no successor to a CI step, and CI's `npm test` is none to the script it calls."""
        if is_ci(was.file.path):
            return not step.excuse and is_ci(step.file.path)
        return not step.excuse and (step in came or step.tool not in _WRAPPERS or was.tool in _WRAPPERS)

    if any(now.purpose in (was.purpose, DELEGATE) or _is_umbrella(now) for now in filter(counts, came)):
        return True
    unchanged = [step for file in unchanged_settings(change) for step in readable_steps(file, file.new)]
    return any(_covers(now, was) for now in filter(counts, new + unchanged))


def _covers(now: CheckCommand, was: CheckCommand) -> bool:
    """Whether a step that was there all along does the work of the one that went."""
    if now.purpose != was.purpose:
        return _is_umbrella(now)
    if now.tool != was.tool:
        return was.purpose != "tests" or bool({now.tool, was.tool} & _WRAPPERS)
    return was.purpose != "tests" or _operands(now) <= _operands(was) or not _operands(was)


def _is_umbrella(step: CheckCommand) -> bool:
    """A default target, or one called plain `check` or `ci`, may run any kind of check."""
    return step.tool in _WRAPPERS and bool(re.search(r"^make$| (check|ci|all)( |$)", step.command))


def _operands(step: CheckCommand) -> set[str]:
    words = step.command.removeprefix(step.tool).split()
    return {word for word in words if re.fullmatch(r"[a-z][\w/.:-]*", word) and word not in ("run", "test", "tests")}
