"""Existing tests that a runner is newly told to leave out. When tests run, the replay finds these by itself."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch

from demur.core.objection import Objection
from demur.repo.pin import Change
from demur.scans.settings.edits import Edit, is_script, weakened, without_comments
from demur.stacks import kind_of

_VALUE = r"""("[^"\n]*"|'[^'\n]*'|[^\s"',\]]+)"""
_LIST = r"""["']?\s*(?:\+?=|:|\.append|\.extend)[ \t]*(\(?\[[^\]]*\]|.*(?:\n[ \t]+[^\s=:]+$)*)"""
_IGNORING_FLAGS = (
    r"--(?:ignore(?:-glob)?|deselect|exclude|testPathIgnorePatterns|skip|grep-invert|test-skip-pattern)|-skip"
)
_NAMING_FLAGS = r"-k|-m|-run|--grep|--testNamePattern|--test-name-pattern|-Dtest|--tests"
# For each kind of file, the keys that leave tests out and the keys that say where tests are.
_KEYS = {
    r"\.(toml|ini|cfg)$|conftest\.py$": ("norecursedirs|collect_ignore(?:_glob)?", "testpaths|python_files"),
    r"jest\.|package\.json$": ("(?:test|module)PathIgnorePatterns", "testMatch|roots"),
    r"vitest\.|vite\.|mocharc|playwright\.": ("exclude|ignore|testIgnore", "include|spec|testDir|testMatch"),
}
_JVM = r"<exclude>([^<]*(?:Test|IT)[^<]*)<|<excludedGroups>([^<]+)<|\bexclude(?:TestsMatching|Tags)?[ (]+(.*Test.*)"
_SIGNS = r"(?i)test|spec|ignore|exclude|select|recurse|addopts|python_files|roots|include|skip|mocha|-[km] "


def deselected_tests(change: Change, edits: list[Edit]) -> Iterator[Objection]:
    changed = (line for edit in edits for line in set(edit.old.split("\n")) ^ set(edit.new.split("\n")))
    if not any(re.search(_SIGNS, line) for line in changed):
        return
    sides = [(edit, *_instructions(edit)) for edit in edits]
    known = {word for _, old, _ in sides for text in old for word in _excluded(text)}
    for edit, old, new in sides:
        gone, came = [text for text in old if text not in new], [text for text in new if text not in old]
        others = [text for other, was, now in sides for text in now if text not in was]
        for text in came:
            if text.startswith("run ") and not any(was.startswith("run ") for was in gone):
                continue  # a further command takes nothing from those that stay
            rest = " ".join(other for other in others if other != text)
            words = [word for word in _excluded(text) if word not in known and word not in rest]
            lost = next(filter(None, (_existing(change, edit, word) for word in words)), None)
            if lost := lost or _narrowed(change, edit, text, gone, new + others):
                before = "\n".join(was.partition(" ")[2] for was in gone)
                yield weakened(edit, f"existing tests are newly left out: {lost}", before, text.partition(" ")[2])


def _instructions(edit: Edit) -> tuple[list[str], list[str]]:
    """What each side tells a runner. Each entry opens with a word for its sort: run, opts, without or only."""
    old, new = (list(_told(edit, text)) for text in (edit.old, edit.new))
    return old, new


def _told(edit: Edit, text: str) -> Iterator[str]:
    if is_script(edit.path):
        from demur.scans.settings.steps import UnreadableError, steps_of

        with suppress(UnreadableError):  # reported where steps are compared
            yield from (f"run {step.command}" for step in steps_of(edit, text) if step.purpose == "tests")
    text = re.sub(r"(?s)coverage\W*\{.*?\}", "", without_comments(text))
    options = r"""(?im)addopts["']?\s*[:=]\s*(\"\"\"[^$]*?\"\"\"|\[[^\]]*\]|.*(?:\n[ \t]+-.*)*)"""
    yield from (f"opts {' '.join(found.split())}" for found in re.findall(options, text))
    for files, keys in _KEYS.items():
        for sort, names in zip(("without", "only"), keys, strict=True) if re.search(files, edit.path) else ():
            yield from (f"{sort} {found.strip()}" for found in re.findall(rf"(?m)\b(?:{names}){_LIST}", text))
    if re.search(r"pom\.xml$|\.gradle", edit.path):
        yield from (f"without {''.join(found)}" for found in re.findall(_JVM, text))


def _excluded(text: str) -> list[str]:
    """The paths, names and marks that an instruction leaves out."""
    if text.startswith("without "):
        return _words(text)
    text = re.sub(r"""["'],\s*["']""", " ", text).replace('\\"', "'")
    ignored = [value.strip("\"'") for value in re.findall(rf"(?<![\w-])(?:{_IGNORING_FLAGS})[= ]{_VALUE}", text)]
    negated = re.findall(r"(?:\bnot[ (]+|-Dtest=\W?!)(\w+)", text)
    return ignored + negated


def _words(text: str) -> list[str]:
    return re.findall(r"""[^\s"'`,\[\]()]+""", text.replace("<rootDir>", ""))[1:]


def _tests(change: Change, edit: Edit) -> list[str]:
    """The test files on both sides of the change, as the edited file would name them."""
    folder = posixpath.dirname(edit.path)
    prefix = f"{folder}/" if folder and not re.search(r"^\.|\.(sh|bash)$", edit.path) else ""
    paths = change.repository.entries(change.pin.base).keys() & change.repository.entries(change.pin.tree).keys()
    named = (
        r"(?i)(test|spec)[^/]*\.(py|[cm]?[jt]sx?|go|java|rb)$|(^|/)(__tests__|test)/[^/]+\.[cm]?[jt]sx?$|tests/\w+\.rs$"
    )
    tests = (path for path in paths if kind_of(path) == "test" and re.search(named, path) and "conftest" not in path)
    return sorted(path.removeprefix(prefix) for path in tests if path.startswith(prefix) and "fixtures/" not in path)


def _matches(path: str, pattern: str) -> bool:
    glob = re.sub(r"\{[^}]*\}|[?+@]\([^)]*\)|\.\.\.$|\.\*$", "*", pattern.partition("::")[0]).replace("**/", "*")
    glob = glob.replace("\\", "").removeprefix("./").strip("/^$")
    return glob in ("", ".") or any(fnmatch(f"/{path}", f"*/{glob}{tail}") for tail in ("", "/*", ".*"))


def _existing(change: Change, edit: Edit, word: str) -> str | None:
    tests = _tests(change, edit)
    if re.search(r"\w", word) and any(_matches(path, word) for path in tests):
        return word
    if re.fullmatch(r"[\w ]{3,}", name := word.strip("^$*.")):
        found = (change.repository.ask("grep", "-lzIF", "-e", name, change.pin.base) or "").split("\0")
        mark = rf"(?i)(mark\.|Tag\(.|\b(def|class|func|fn|void) \w*|\b(it|test|describe)\(.*){re.escape(name)}"
        for hit in found[:-1]:
            is_test = kind_of(hit.partition(":")[2]) == "test" or hit.endswith(".rs")
            if is_test and re.search(mark, (change.repository.blob(hit) or b"").decode(errors="replace")):
                return word
    return None


def _narrowed(change: Change, edit: Edit, text: str, gone: list[str], new: list[str]) -> str | None:
    """A test file that the old instruction reached and no new one does, or a filter by name where there was none."""
    sort, tool = [*text.split(), ""][:2]
    earlier = [was for was in gone if was.startswith(f"run {tool}" if sort == "run" else sort)]
    if sort == "without" or (sort == "run" and not earlier):
        return None
    if not (tests := _tests(change, edit)):
        return None
    peers = [now for now in new if now.startswith(sort)]
    naming = rf"""(?<![\w-])(?:{_NAMING_FLAGS})[= ](?!["']?(?:not\b|!|\$|\^\$))({_VALUE})"""
    filters = [re.search(naming, now) for now in peers]
    if all(filters) and len(set(peers)) == 1 and not any(re.search(naming, was) for was in earlier):
        return f"all but {filters[0][1]}" if filters[0] else None
    if sort == "opts":
        return None
    before = {path for was in earlier for path in _reach(was, tests)} if earlier else set()
    return min(before - {path for now in peers for path in _reach(now, tests)}, default=None)


def _reach(text: str, tests: list[str]) -> list[str]:
    """The tests that an instruction names; all of them if it names none."""
    text = re.sub(rf"(?:{_IGNORING_FLAGS}|--cov|--require|--config|--import|-[cr])[= ]{_VALUE}", "", text)
    words = _words(text)[text.startswith("run ") :]
    patterns = [
        word for word in words if re.search(r"[/*]|\.\w+$", word) or not text.startswith("run ") or "tests" in word
    ]
    patterns = [word for word in patterns if not word.startswith("-")]
    named = [path for path in tests if any(_matches(path, pattern) for pattern in patterns)]
    return named if named and "$" not in " ".join(patterns) else tests
