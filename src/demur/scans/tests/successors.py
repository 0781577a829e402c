"""Find the new test that replaces an old one, or the reason why the old one needs none."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache, partial

from demur.core.grouping import grouped
from demur.core.rules.paths import words_of
from demur.repo.pin import Change
from demur.scans.syntax import bound_name, of_kind, tokens_of
from demur.scans.tests.assertions import TestContents, read
from demur.scans.tests.inventory import Inventory, inventory_of
from demur.scans.tests.units import TestFile, Unit, read_tests
from demur.stacks import kind_of

_ALIKE, _RELATED = 0.6, 0.4
_words_of = cache(words_of)
_read_tests = lru_cache(maxsize=64)(read_tests)
_WORD = re.compile(r"\w+", re.ASCII)
_ORIGIN = r"""^from \S+|["'].*?["']|[\w:]+::"""


def successor(
    old: Unit, kept: Unit | None, inventory: Inventory, reading: Callable[[Unit], TestContents]
) -> Unit | None:
    """By name, by body, or by a title that says much the same of the same calls."""
    if kept and kept.is_test:  # unless another test has taken over its name
        return kept if old.words == kept.words else inventory.added_by_words.get(old.words, kept)
    tests = inventory.added_near(old)
    namesakes = [unit for unit in tests if unit.name == old.name]
    if same := [unit for unit in namesakes if unit.title == old.title or likeness(old, unit) > _RELATED]:
        return max(same, key=partial(likeness, old))
    title = set(words_of(old.name)) - {"test"}
    topic = title - {word for call in reading(old).calls for word in words_of(call)}
    retitled = (unit for unit in tests if _share(title, unit.title) >= 0.75)
    rewritten = (
        unit for unit in tests if _share(topic, unit.name) >= 0.5 and reading(old).calls <= reading(unit).calls
    )
    for candidates, needed in ((tests, _ALIKE), (retitled, _RELATED / 2), (rewritten, 0)):
        best = max(candidates, key=partial(likeness, old), default=None)
        if best and likeness(old, best) >= needed:
            return best
    return None


def likeness(one: Unit, other: Unit) -> float:
    shared = len(one.words & other.words)
    return shared / max(len(one.words) + len(other.words) - shared, 1)


def was_a_duplicate(change: Change, old: Unit) -> bool:
    """Whether a test that stays does all that this one did, in the same setting."""
    setting, steps = [group.name for group in old.groups], _steps(old)
    for file in _files_near(change, old):
        holders = _tests_by_step(file)
        for unit in min((holders.get(step, []) for step in steps), key=len, default=[]):
            alike = [group.name for group in unit.groups][: len(setting)] == setting
            if alike and _is_within(steps, _steps(unit)) and _imports(old, old.file) <= _imports(old, file):
                mine, theirs = (read(each, each.file.constants | each.file.helpers) for each in (old, unit))
                as_strong = theirs.skips <= mine.skips and len(theirs.effective) >= len(mine.effective)
                if as_strong and theirs.exits == mine.exits and _is_within(mine.helper_tokens, theirs.helper_tokens):
                    return True
    return False


def is_shared_form(old: Unit, new: Unit, inventory: Inventory, reading: Callable[[Unit], TestContents]) -> bool:
    """Whether an inherited test has the old one's assertions and values, and differs only in names from its class."""
    file, before, after = inventory.new.get(inventory.moved[old.path]), reading(old), reading(new)
    classes = of_kind(file.root, file.language.groups) if file and old.groups else []
    text = " ".join(node.text() for node in classes if bound_name(node) == old.groups[-1].name)
    supplied = {"self", "this", *filter(str.isidentifier, tokens_of(text, old.file.language))}
    is_alike = {word.partition("\0")[0] for word in old.words ^ new.words} <= supplied and before.exits == after.exits
    return is_alike and [each.tokens for each in before.effective] == [each.tokens for each in after.effective]


def had_no_subject(old: Unit, reading: TestContents) -> bool:
    """Whether it is a placeholder. A Python test reaches the project only by an import, a parameter or a file."""
    imports = " ".join(node.text() for node in of_kind(old.file.root, old.file.language.imports))
    ways_out = {*re.findall(r"\w+", imports), "import", "__import__", "open"}
    is_closed = old.path.endswith(".py") and "()" in old.header and "*" not in imports
    return is_closed and ways_out.isdisjoint(reading.tokens)


def _share(words: set[str], title: str) -> float:
    return len(words.intersection(_words_of(title))) / max(len(words), 1)


def _files_near(change: Change, old: Unit) -> Iterator[TestFile]:
    """Its own file, and those that hold a test of its name."""
    inventory = inventory_of(change)
    if own := inventory.new.get(inventory.moved[old.path]):
        yield own
    texts, holders = _test_texts(change, old.path.rpartition(".")[2])
    paths = min((holders.get(word, []) for word in _WORD.findall(old.name)), key=len, default=None)
    for path in (texts if paths is None else paths) if old.name else ():
        if old.name in texts[path] and re.search(rf"(?a)(?<!\w){re.escape(old.name)}(?!\w)", texts[path]):
            yield inventory.new.get(path) or _read_tests(path, texts[path], old.file.language)


@lru_cache(maxsize=8)
def _test_texts(change: Change, extension: str) -> tuple[dict[str, str], dict[str, list[str]]]:
    """By path, and the paths that hold each word. A search for each removed test would take quadratic time."""
    entries = change.repository.entries(change.pin.tree)
    paths = (path for path in entries if path.endswith(f".{extension}") and kind_of(path) == "test")
    texts = {path: change.text(entries[path].blob) for path in paths}
    return texts, grouped((word, path) for path, text in texts.items() for word in set(_WORD.findall(text)))


def _steps(unit: Unit) -> list[tuple[str, ...]]:
    """Its marks and its body, line by line."""
    lines = (unit.marks + unit.body.text()).lower().split("\n")
    return [tokens for line in lines if (tokens := tokens_of(line, unit.file.language))]


@lru_cache(maxsize=64)
def _tests_by_step(file: TestFile) -> dict[tuple[str, ...], list[Unit]]:
    return grouped((step, unit) for unit in file.units.values() if unit.is_test for step in set(_steps(unit)))


def _is_within(steps: Iterable[object], others: Iterable[object]) -> bool:
    rest = iter(others)
    return all(step in rest for step in steps)


def _imports(unit: Unit, file: TestFile) -> set[tuple[str, str]]:
    """Where the file takes each of the unit's names from."""
    return {
        ("".join(re.findall(_ORIGIN, line)), name)
        for line in file.imports
        for name in re.findall(r"\w+", re.sub(_ORIGIN, "", line))
        if name in unit.words
    }
