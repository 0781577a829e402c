"""Read the output of `go test -json`, and find the folders of the packages that it names."""

import posixpath
import re
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache

import msgspec

from demur.core.runs import TestCase
from demur.stacks.common.locator import Locator, id_of
from demur.stacks.common.project import Sources
from demur.stacks.common.runner import Status

MODULE_NAME = r'(?m)^module\s+"?([^\s"]+)'
_STATUS: dict[str, Status] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_UNBUILT = r"(?m)^FAIL\s+(\S+) \[(?:build|setup) failed\]"
_NOT_EMBEDDED = r"(?m)^(\S*/|)[^\s/]+\.go:\d+:\d+: pattern (?:all:)?([\w./-]+)\S*: no matching files found"
_FRAMING = r"\s*(=== [A-Z]+|--- [A-Z]+:) "
_FUNCTION = r"(?m)^func (?P<name>\w+)\("


class _Event(msgspec.Struct, rename="pascal"):
    action: str
    package: str = ""
    test: str = ""
    output: str = ""


def read(text: str, locator: Locator) -> list[TestCase]:
    said: dict[tuple[str, str], list[str]] = defaultdict(list)
    ended: dict[tuple[str, str], str] = {}
    compiler = []
    for line in text.split("\n"):
        event = _Event("build-output", output=f"{line}\n")  # before Go 1.24 the compiler speaks in plain text
        with suppress(msgspec.DecodeError):
            event = msgspec.json.decode(line, type=_Event)
        if event.action == "build-output" or re.match(_UNBUILT, event.output):
            compiler.append(event.output)
        elif event.action == "output" and not re.match(_FRAMING, event.output):
            said[event.package, event.test].append(event.output)
        elif event.action in ("run", *_STATUS) and ended.get((event.package, event.test)) != "fail":
            ended[event.package, event.test] = event.action

    for package in {package for package, _ in ended}:  # one with no result of its own was cut off
        ended.setdefault((package, ""), "run")

    # With the whole path of what is to be embedded, since that is most often a front end's ignored build.
    complaint = re.sub(_NOT_EMBEDDED, r"\g<0> at ./\1\2", "".join(compiler).strip())
    unbuilt = set(re.findall(_UNBUILT, complaint))
    folders = {
        package: _folder_of(package, locator) or locator.cwd for package in unbuilt | {package for package, _ in ended}
    }
    files = [path for path in locator.with_extension("go") if path.endswith("_test.go")]
    homes = {
        (posixpath.dirname(path) or ".", name): path for path in files for name in locator.declares(path, _FUNCTION)
    }
    cases = [TestCase(package, package, "unloadable", folders[package], complaint) for package in sorted(unbuilt)]
    explained = unbuilt | {package for (package, test), action in ended.items() if test and action in ("run", "fail")}
    for (package, test), action in ended.items():
        # A test that started and never ended took the process down with it.
        status = _STATUS.get(action, "failed")
        message = "" if status == "passed" else "".join(said[package, test]).strip()
        if test:
            name = test.partition("/")[0]
            cases.append(TestCase(id_of(package, test), name, status, homes.get((folders[package], name)), message))
        elif status == "failed" and package not in explained:
            cases.append(TestCase(package, package, "error", folders[package], message))
    return cases


def _folder_of(package: str, sources: Sources) -> str | None:
    """The folder of a package. None if it belongs to no module in the tree."""
    for name, folder in modules_in(sources):
        if f"{package}/".startswith(f"{name}/"):
            return posixpath.normpath(f"{folder}/{package.removeprefix(name)}")
    return None


@lru_cache(2)
def modules_in(sources: Sources) -> list[tuple[str, str]]:
    """Each module's name and folder: the longest name first, and of namesakes the one nearest to the root."""
    found = ((re.search(MODULE_NAME, sources.text(path)), path) for path in sources.files_named("go.mod"))
    modules = ((name[1], posixpath.dirname(path) or ".") for name, path in found if name)
    return sorted(modules, key=lambda module: (-len(module[0]), len(module[1])))
