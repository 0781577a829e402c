"""Run a command as it stands, with the files in hook/, which get a report from each runner that it starts."""

import copy
import json
import posixpath
import re
import shlex
from pathlib import Path

from msgspec.structs import replace

from demur.core.runs import JUNIT, TestCase
from demur.stacks.common import junit, tap
from demur.stacks.common.locator import Locator, id_of
from demur.stacks.common.project import Project
from demur.stacks.common.runner import Reader, RunPlan, Selection, files_of
from demur.stacks.node import jest
from demur.stacks.node.generation import builds
from demur.stacks.node.locks import series_below
from demur.stacks.node.manifest import MANIFEST, manifest_of, root_of
from demur.stacks.node.runners import runners_named, titles_in
from demur.stacks.node.scripts import delegated, delegates, with_scripts

_AVA_SEPARATOR = " \u203a "
_HOOK = f"{JUNIT}.hook"


def plan(command: str, locator: Locator, only: Selection) -> RunPlan:
    project = Project(locator, locator.cwd)
    text = with_scripts(command, project)
    runners, is_own_report = runners_named(text), JUNIT in command
    # A narrowed run may miss a coverage threshold, and a second runner would then never start.
    files = [path for path in files_of(only) if path in locator.paths] if len(runners) == 1 else []
    files = [] if delegates(text) else [posixpath.relpath(path, locator.cwd) for path in files]
    hooked = [path for path in Path(__file__).with_name("hook").iterdir() if path.name != "bun" or "bun" in text]
    # The hook's `node` starts the next one on PATH.
    chosen = re.match(r"(/[\w./@+-]+)/(node .*)", command, re.S)
    lines = [
        *_warn_of_old_node(project),
        *builds(project, text),
        f"mkdir -p {_HOOK}" + "/reports" * (not is_own_report),
        *(f"printf %s {shlex.quote(path.read_text())} >{_HOOK}/{path.name}" for path in sorted(hooked)),
        f"printf '%s\\n' \"$(pwd -P)\" {shlex.quote(json.dumps(files))} >{_HOOK}/only",
        f"chmod +x {_HOOK}/*",
        '[ "$TERM" != dumb ] || unset TERM',  # Node's readline would ignore the keys that a test presses
        f'(PATH={_HOOK}:{f"{chosen[1]}:" if chosen else ""}"$PATH"\n{chosen[2] if chosen else command}\n)',
    ]
    if is_own_report:
        return RunPlan("\n".join(lines), junit.read)
    lines.append(f'code=$?; set -- {_HOOK}/reports/*; [ ! -e "$1" ] || cat "$@" >{JUNIT}; exit $code')
    is_due = runners or any(runners_named(with_scripts("npm test", member)) for member in delegated(text, project))
    return RunPlan("\n".join(lines), read, is_optional=not is_due)


def _warn_of_old_node(project: Project) -> list[str]:
    """The run has to ask, since a version manager or a container may choose its Node."""
    wanted = manifest_of(project)["engines"]["node"].text or manifest_of(root_of(project))["engines"]["node"].text
    if not (older := "|".join(f"v{series}.*" for series in series_below(wanted))):
        return []
    words = shlex.quote("package.json asks for Node %s, but this is %s. Put a newer one first on PATH.\\n")
    return [f'case $(node --version) in {older}) printf {words} {shlex.quote(wanted)} "$(node --version)";; esac']


def read(text: str, locator: Locator) -> list[TestCase]:
    """Read the reports as the hook joins them. Each is headed by its format and the folder that it was made in."""
    cases = []
    for part in text.split("\n\x1e")[1:]:
        head, _, report = part.partition("\n")
        name, _, folder = head.partition(" ")
        if name not in _READERS or not report.strip():
            raise ValueError("a runner ended without a report")
        manifest = locator.file(f"{folder}/{MANIFEST}")
        cases += _READERS[name](report, _moved(locator, posixpath.dirname(manifest) or ".") if manifest else locator)
    return cases


def _moved(locator: Locator, cwd: str) -> Locator:
    moved = copy.copy(locator)
    moved.cwd = cwd
    return moved


def _tap(text: str, locator: Locator) -> list[TestCase]:
    """Read TAP. Only tape and its kin, which have no subtests, name their tests in comments."""
    cases = tap.read(text, locator, headings="# Subtest" not in text)
    if not cases and "1..0" not in text:
        raise ValueError("it holds no TAP")
    # Files run one after another, so a title that several of them have is in the file of the test before or after it.
    titles = titles_in(locator)
    sure = [next(iter(files)) if len(files := set(titles.get(case.name, ()))) == 1 else None for case in cases]
    nearby = zip(_last_known(sure), _last_known(sure[::-1])[::-1], strict=True)
    return [_with_file(case, case.id, locator, *near) for case, near in zip(cases, nearby, strict=True)]


def _last_known(paths: list[str | None]) -> list[str | None]:
    known: list[str | None] = [None]
    for path in paths:
        known.append(path or known[-1])
    return known[1:]


def _ava(text: str, locator: Locator) -> list[TestCase]:
    """AVA puts a part of the file's path before a title, and which part depends on the other files."""
    cases = []
    for case in tap.read(text, locator):
        title = case.name.rpartition(_AVA_SEPARATOR)[2]
        if case.status == "failed" and (crashed := re.match(r"(\S+) exited (?:with|due to) ", title)):
            path = locator.file(crashed[1])
            cases.append(TestCase(path or title, path or title, "unloadable", path, f"{title}\n{case.message}"))
        else:
            is_hook = case.status == "failed" and re.match(r"before(Each)? hook\b", title)
            named = replace(case, name=title, status="error" if is_hook else case.status)
            cases.append(_with_file(named, title, locator))
    return cases


def _with_file(case: TestCase, title: str, locator: Locator, *likely: str | None) -> TestCase:
    """The case with its file. TAP seldom names one, but a title is most often in only one."""
    if case.path:
        return case
    files = set(titles_in(locator).get(case.name, ()))
    if path := files.pop() if len(files) == 1 else next((path for path in likely if path in files), None):
        return replace(case, id=id_of(path, title), path=path)
    return case if locator.cwd == "." else replace(case, id=id_of(locator.cwd, case.id))


_READERS: dict[str, Reader] = {"jest": jest.read, "junit": junit.read, "tap": _tap, "ava": _ava}
