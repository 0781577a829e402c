"""Which names the change takes out of the source, and what it calls them now."""

import re
from collections import Counter
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import groupby

from ast_grep_py import SgNode

from demur.repo.diff import DiffLine, diff_lines
from demur.repo.pin import Change
from demur.scans.syntax import bound_name, of_kind, parse
from demur.stacks.common.syntax import grammar_of, syntax_of

_WORD = re.compile(r"[^\W\d]\w*")


@lru_cache(maxsize=2)
def _lost_and_defined(change: Change, modules: bool = True) -> tuple[set[str], set[str]]:
    lost, gained, defined = set[str](), set[str](), set[str]()
    for file in change.files:
        if file.kind == "code" and file.path in change.diffs:
            before = _defined(change, file.old_path, file.old_blob, modules)
            after = _defined(change, file.path, file.blob, modules)
            lost |= before - after
            gained |= after - before
            defined |= after
    return lost - gained, defined


def _defined(change: Change, path: str | None, blob: str | None, modules: bool) -> set[str]:
    """The module's own name, and its functions, types, fields and options."""
    if not (path and blob and (language := syntax_of(path).tests)):
        return set()
    definitions = of_kind(parse(change.text(blob), grammar_of(path)), language.definitions)
    module = _WORD.findall(path.rpartition(".")[0].removesuffix("/__init__").removesuffix("/index"))[-1:]
    return {bound_name(node) for node in definitions if not _is_local(node)}.union(module if modules else ())


def vanished(change: Change) -> set[str]:
    """What the source no longer defines, and did not just move."""
    return _lost_and_defined(change)[0]


@lru_cache(maxsize=64)
def package_is_gone(change: Change, folder: str) -> bool:
    """Whether a folder that held more than tests is removed whole. Its name ends with a slash."""
    held = any(
        file.kind != "test" and file.change == "deleted" and file.path.startswith(folder) for file in change.files
    )
    return held and not any(path.startswith(folder) for path in change.repository.entries(change.pin.tree))


def renames(change: Change, paths: list[str]) -> dict[str, str]:
    """Names that these files replace by others, where the source lost the one and defines the other."""
    gone, present = _lost_and_defined(change)
    gone = gone | _lost_and_defined(change, modules=False)[0]  # a function may have been named after its module
    before, after = (_parameters(change, side) for side in ("old_blob", "blob"))
    gone, present = gone | {name for _, name in before - after}, present | {name for _, name in after - before}
    pairs: Counter[tuple[str, str]] = Counter()
    for hunk in (hunk for path in paths for hunk in _hunks(change.diffs.get(path, ""))):
        old, new = (_WORD.findall(" ".join(line.text for line in hunk if line.sign == sign)) for sign in "-+")
        if gone.isdisjoint(old):
            continue
        for action, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            if action == "replace" and end - start == new_end - new_start:
                pairs.update(zip(old[start:end], new[new_start:new_end], strict=True))
    return {old: new for (old, new), _ in reversed(pairs.most_common()) if old in gone and new in present}


def _hunks(diff: str) -> list[list[DiffLine]]:
    return [
        list(lines) for is_header, lines in groupby(diff_lines(diff), lambda line: line.sign == "@") if not is_header
    ]


def _parameters(change: Change, side: str) -> set[tuple[str, str]]:
    """Each Python function with each of its parameters, which callers may name."""
    files = (file for file in change.files if file.kind == "code" and file.path.endswith(".py"))
    roots = (parse(change.text(getattr(file, side)), "python") for file in files if file.path in change.diffs)
    return {
        (bound_name(function), name)
        for root in roots
        for function in root.find_all(kind="function_definition")
        for parameter in (function.field("parameters") or function).named_children()
        for name in _WORD.findall(parameter.text())[:1]
    }


def _is_local(node: SgNode) -> bool:
    """A function's own variable is nothing that a test can name."""
    is_variable = (
        node.kind() in ("assignment", "variable_declarator", "var_spec") and "." not in node.text().split("=")[0]
    )
    return is_variable and any(re.search("function|method", outer.kind()) for outer in node.ancestors())
