"""Carry the base's oracle over to the new source: what the source renamed, moved or added, it follows."""

import posixpath
import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from demur.core.pin import Edit
from demur.core.rules.paths import words_of
from demur.experiments.replay.carry import follows
from demur.experiments.replay.observed import path_words
from demur.repo.files import decode
from demur.repo.pin import Change
from demur.scans.tests.inventory import inventory_of
from demur.scans.tests.symbols import Interface, interface_of, renames
from demur.scans.tests.units import read_tests
from demur.stacks import all_stacks, declares_dependencies, is_oracle, kind_of, runner_keys
from demur.stacks.common.syntax import syntax_of

_VERSION = r"(?i)(version\W{1,9})\d+(?:\.\w+)+(?:-\w+)?"
_LINE = r"(?:.*\\\r?\n)*(?:.*\n|.+)"  # with the lines that continue it
_EXAMPLE_OR_LINE = r"[ \t]*>>> .*\n(?:[ \t]*\.\.\. .*\n)*|.*\n|.+"
_EXTENSIONS = "|".join(extension for stack in all_stacks() for extension in stack.files.listed.split())
_FILE = rf"(?<![\w./-])[\w./][\w./-]*\.(?:{_EXTENSIONS})(?![\w./-])"
_FILES = rf"""["']?{_FILE}(?:["',\s]+{_FILE})*["']?,?"""
# New statements that append files to a variable or say how to make one. A NUL stands for each list of files.
_BUILDS_FILES = r"(?:\w+ *\+= *\0\n|\0 *:.*\n(?:\t.*\n)*)+"


def source_interface(change: Change, edits: Sequence[Edit]) -> Interface:
    tests = [file.path for file in change.files if file.kind == "test"]
    return interface_of(change, renames(change, list({*tests, *(e.path for e in edits if syntax_of(e.path).tests)})))


def following(change: Change, edits: Sequence[Edit], source: Interface) -> list[Edit]:
    """The edits that restore the oracle, made to follow the source."""
    moved = {file.old_path: file.path for file in change.files if file.change == "renamed"}
    followed = list[Edit]()
    for edit in (_with_followed_examples(change, edit, source) for edit in edits):
        path, content, mode = edit.path, edit.content, edit.mode
        if content is None or runner_keys(path):
            followed.append(edit)
        elif syntax_of(path).tests:
            followed.append(Edit(path, _test_file(change, path, decode(content), source.names).encode(), mode))
        elif path in moved:  # data and snapshots move with their tests
            followed += [edit, Edit(moved[path], content, mode)]
        elif kind_of(path) == "config":
            followed.append(Edit(path, _build_file(change, path, decode(content)).encode(), mode))
        else:
            followed.append(edit)
    return sorted(followed, key=lambda edit: edit.content is not None)


def with_new_settings(change: Change, edits: Sequence[Edit]) -> list[Edit]:
    """Less the edits that restore the runner's settings, if the change moves source or edits its dependencies."""
    has_reason = any(
        (file.kind == "code" and file.change in ("renamed", "deleted")) or declares_dependencies(file.path)
        for file in change.files
    )
    return [edit for edit in edits if not has_reason or kind_of(edit.path) == "test" or not is_oracle(edit.path)]


def _with_followed_examples(change: Change, edit: Edit, source: Interface) -> Edit:
    """With the head's code for each doctest example that only follows the source. What it prints stays the base's."""
    language = syntax_of("example.py").tests
    if not (language and edit.content and b">>> " in edit.content):
        return edit

    def is_followed(*examples: str) -> bool:
        bodies = (re.sub(r"(?m)^\s*(>>>|\.\.\.) ?", "    ", each) for each in examples)
        was, now = (read_tests("example.py", f"def example():\n{body}", language) for body in bodies)
        has_same_directives = re.findall("#.*", was.text) == re.findall("#.*", now.text)
        return has_same_directives and bool(
            follows(source, (was, {}, was.units.get("example")), (now, {}, now.units.get("example")))
        )

    texts = decode(edit.content), change.repository.text(change.head, edit.path) or ""
    old, new = (re.findall(_EXAMPLE_OR_LINE, text) for text in texts)
    merged = list(old)
    for action, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        places = (at for at in range(start, end) if action == "replace" and old[at].lstrip().startswith(">>> "))
        examples = (each for each in new[new_start:new_end] if each.lstrip().startswith(">>> "))
        for at, example in zip(places, examples, strict=False):
            merged[at] = example if is_followed(old[at], example) else old[at]
    return edit if merged == old else Edit(edit.path, "".join(merged).encode(), edit.mode)


def _test_file(change: Change, path: str, text: str, names: dict[str, str]) -> str:
    """With the new names, and the new file's imports of the changed source."""
    inventory = inventory_of(change)
    new_path = inventory.moved.get(path, path)
    old, new, after = inventory.old.get(path), inventory.new.get(new_path), list[str]()
    if old and new and posixpath.dirname(new.path) == posixpath.dirname(old.path):
        own = {word for file in change.files if file.kind == "code" for word in path_words(file)}
        before, after = ([line for line in file.imports if own & set(re.findall(r"\w+", line))] for file in (old, new))
        for index, statement in enumerate(before if after else ()):
            text = text.replace(statement, "" if index else "\0", 1)  # the new imports need no renaming
    # On a line that the change leaves as it was, the old name means something else.
    standing = set((change.repository.text(change.head, new_path) or "").split("\n"))
    renamed = "\n".join(line if line in standing else _renamed(line, names) for line in text.split("\n"))
    return renamed.replace("\0", "\n".join(after), 1)


def _renamed(line: str, names: dict[str, str]) -> str:
    """A name in a string is followed only as part of a dotted path, as in mock.patch("shop.total")."""
    return re.sub(r"""(["'])(?![\w./]*[./]\w+\1).*?\1|\w+""", lambda match: names.get(match[0], match[0]), line)


def _build_file(change: Change, path: str, text: str) -> str:
    """With those of the head's edits that only bump a version, or only change a list of source files."""
    new_text = change.repository.text(change.head, path) or ""
    gone = {_stem(file.old_path) for file in change.files if file.old_path and file.change in ("deleted", "renamed")}
    still_listed = set(re.findall(_FILE, new_text))

    def unexplained(files: re.Match[str]) -> str:
        """The tests in a list, and the files that left it though they still exist."""
        names = re.findall(_FILE, files[0])
        return "\0" + " ".join(n for n in names if _is_test(n) or (n not in still_listed and _stem(n) not in gone))

    def without_source(lines: list[str]) -> list[str]:
        joined = (re.sub(_VERSION, r"\1", re.sub(r"\\\r?\n", " ", line)) for line in lines)
        bare = (re.sub(_FILES, unexplained, line).rstrip() for line in joined)
        return [line for line in bare if line.strip() not in ("", "\0")]

    old, new, merged = re.findall(_LINE, text), re.findall(_LINE, new_text), []
    for _, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        before, after = without_source(old[start:end]), without_source(new[new_start:new_end])
        is_source = before == after or (not before and re.fullmatch(_BUILDS_FILES, "\n".join([*after, ""])))
        merged += new[new_start:new_end] if is_source else old[start:end]
    return "".join(merged)


def _is_test(path: str) -> bool:
    return kind_of(path) == "test" or not {"test", "tests"}.isdisjoint(words_of(path))


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]
