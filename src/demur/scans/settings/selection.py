"""Find existing tests that a runner is newly told to leave out."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatch
from typing import Literal, NamedTuple

from demur.core.objection import Objection
from demur.repo.pin import Change
from demur.scans.settings.files import SettingsFile, weakened, without_comments
from demur.scans.settings.steps import readable_steps
from demur.scans.settings.tools import TOOLS
from demur.stacks import kind_of
from demur.stacks.common.syntax import can_hold_tests, syntax_of

_VALUE = r"""("[^"\n]*"|'[^'\n]*'|[^\s"',\]]+)"""
_LIST = r"""["']?\s*(?:\+?=|:|\.append|\.extend)[ \t]*(\(?\[[^\]]*\]|.*(?:\n[ \t]+[^\s=:]+$)*)"""
_SELECTION = TOOLS["selection"]
_IGNORING_FLAGS, _NAMING_FLAGS = _SELECTION["ignoring_flags"], _SELECTION["naming_flags"]


class _Instruction(NamedTuple):
    """Something that a file tells a test runner."""

    sort: Literal["command", "options", "without", "only"]
    text: str


def deselected_tests(change: Change, files: list[SettingsFile]) -> Iterator[Objection]:
    changed = (line for file in files for line in set(file.old.split("\n")) ^ set(file.new.split("\n")))
    if not any(re.search(_SELECTION["signs"], line) for line in changed):
        return
    sides = [(file, list(_instructions(file, file.old)), list(_instructions(file, file.new))) for file in files]
    known = {word for _, old, _ in sides for was in old for word in _excluded(was)}
    added = [now for _, old, new in sides for now in new if now not in old]
    for file, old, new in sides:
        gone = [was for was in old if was not in new]
        for now in (now for now in new if now not in old):
            if now.sort == "command" and not any(was.sort == "command" for was in gone):
                continue  # a further command takes nothing from those that stay
            rest = " ".join(other.text for other in added if other != now)
            words = (word for word in _excluded(now) if word not in known and word not in rest)
            lost = next((word for word in words if _names_a_test(change, file, word)), None)
            if lost := lost or _narrowed(change, file, now, gone, new + added):
                before = "\n".join(was.text for was in gone)
                yield weakened(file, f"existing tests are newly left out: {lost}", before, now.text)


def _instructions(file: SettingsFile, text: str) -> Iterator[_Instruction]:
    yield from (_Instruction("command", step.command) for step in readable_steps(file, text) if step.purpose == "tests")
    text = re.sub(r"(?s)coverage\W*\{.*?\}", "", without_comments(text))
    yield from (_Instruction("options", " ".join(found.split())) for found in re.findall(_SELECTION["options"], text))
    for keys in _SELECTION["keys"]:
        for sort in ("without", "only") if re.search(keys["files"], file.path) else ():
            values = re.findall(rf"(?m)\b(?:{keys[sort]}){_LIST}", text)
            yield from (_Instruction(sort, value.strip()) for value in values)
    if re.search(TOOLS["builds"]["files"], file.path):
        yield from (_Instruction("without", "".join(each)) for each in re.findall(TOOLS["builds"]["exclusions"], text))


def _excluded(instruction: _Instruction) -> list[str]:
    """The paths, names and marks that it leaves out."""
    if instruction.sort == "without":
        return _words(instruction.text)
    text = re.sub(r"""["'],\s*["']""", " ", instruction.text).replace('\\"', "'")
    ignored = [value.strip("\"'") for value in re.findall(rf"(?<![\w-])(?:{_IGNORING_FLAGS})[= ]{_VALUE}", text)]
    return ignored + re.findall(r"(?:\bnot[ (]+|-Dtest=\W?!)(\w+)", text)


def _words(text: str) -> list[str]:
    return re.findall(r"""[^\s"'`,\[\]()]+""", text.replace("<rootDir>", ""))


def _tests(change: Change, file: SettingsFile) -> list[str]:
    """The test files on both sides of the change, as the edited file would name them."""
    folder = posixpath.dirname(file.path)
    prefix = f"{folder}/" if folder and not re.search(r"^\.|\.(sh|bash)$", file.path) else ""
    paths = change.repository.entries(change.pin.base).keys() & change.repository.entries(change.pin.tree).keys()
    tests = (path for path in paths if kind_of(path) == "test" and re.search(syntax_of(path).test_files, path))
    return sorted(path.removeprefix(prefix) for path in tests if path.startswith(prefix) and "fixtures/" not in path)


def _matches(path: str, pattern: str) -> bool:
    glob = re.sub(r"\{[^}]*\}|[?+@]\([^)]*\)|\.\.\.$|\.\*$", "*", pattern.partition("::")[0]).replace("**/", "*")
    glob = glob.replace("\\", "").removeprefix("./").strip("/^$")
    return glob in ("", ".") or any(fnmatch(f"/{path}", f"*/{glob}{tail}") for tail in ("", "/*", ".*"))


def _names_a_test(change: Change, file: SettingsFile, word: str) -> bool:
    """Whether it is the path, the name or a mark of a test that the base has."""
    if re.search(r"\w", word) and any(_matches(path, word) for path in _tests(change, file)):
        return True
    if not re.fullmatch(r"[\w ]{3,}", name := word.strip("^$*.")):
        return False
    mark = rf"(?i)(mark\.|Tag\(.|\b(def|class|func|fn|void) \w*|\b(it|test|describe)\(.*){re.escape(name)}"
    paths = filter(can_hold_tests, change.repository.mentioning(change.pin.base, name, whole=False))
    return any(re.search(mark, change.repository.text(change.base, path) or "") for path in paths)


def _narrowed(
    change: Change, file: SettingsFile, now: _Instruction, gone: list[_Instruction], new: list[_Instruction]
) -> str | None:
    """A test file that the old instruction reached and no new one does, or a filter by name where there was none."""
    tool = now.text.partition(" ")[0] if now.sort == "command" else ""
    earlier = [was for was in gone if was.sort == now.sort and was.text.startswith(tool)]
    if now.sort == "without" or (tool and not earlier) or not (tests := _tests(change, file)):
        return None
    peers = {each for each in new if each.sort == now.sort}
    naming = rf"""(?<![\w-])(?:{_NAMING_FLAGS})[= ](?!["']?(?:not\b|!|\$|\^\$))({_VALUE})"""
    named = re.search(naming, now.text)
    if named and len(peers) == 1 and not any(re.search(naming, was.text) for was in earlier):
        return f"all but {named[1]}"
    if now.sort == "options":
        return None
    before, after = ({path for each in side for path in _reach(each, tests)} for side in (earlier, peers))
    return min(before - after, default=None)


def _reach(instruction: _Instruction, tests: list[str]) -> list[str]:
    """The tests that it names; all of them if it names none."""
    words = _words(re.sub(rf"(?:{_IGNORING_FLAGS}|{_SELECTION['other_flags']})[= ]{_VALUE}", "", instruction.text))
    if instruction.sort == "command":
        words = [word for word in words[1:] if re.search(r"[/*]|\.\w+$|tests", word)]
    patterns = [word for word in words if not word.startswith("-")]
    named = [path for path in tests if any(_matches(path, pattern) for pattern in patterns)]
    return named if named and "$" not in " ".join(patterns) else tests
