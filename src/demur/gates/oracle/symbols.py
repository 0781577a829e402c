"""Which names the change takes out of the source, and what it calls them now."""

import re
from collections import Counter
from difflib import SequenceMatcher
from functools import lru_cache

from ast_grep_py import SgNode

from demur.change.pin import Change
from demur.gates.oracle.inventory import text_of
from demur.gates.oracle.language import bound_name, language_for, of_kind
from demur.syntax import language_of, parse

_WORD = re.compile(r"[^\W\d]\w*")


@lru_cache(maxsize=1)
def defined_names(change: Change) -> tuple[set[str], set[str]]:
    """What the changed source defines before and after: functions, types, fields, options, modules."""
    before: set[str] = set()
    after: set[str] = set()
    for file in change.files:
        for names, path, blob in ((before, file.old_path, file.old_blob), (after, file.path, file.blob)):
            language = language_for(path or "") if file.kind == "code" and file.path in change.diffs else None
            if language and path and blob:
                root = parse(text_of(change, blob), language_of(path) or "")
                names |= {bound_name(node) for node in of_kind(root, language.definitions) if not _is_local(node)}
                names |= set(_WORD.findall(path.rpartition(".")[0]))
    return before, after


def vanished(change: Change) -> set[str]:
    before, after = defined_names(change)
    return before - after


def renames(change: Change, paths: list[str]) -> dict[str, str]:
    """Names that these files replace by others, where the source lost the one and defines the other."""
    gone, present = vanished(change), defined_names(change)[1]
    pairs: Counter[tuple[str, str]] = Counter()
    for hunk in (hunk for path in paths for hunk in change.diffs.get(path, "").split("\n@@")):
        old, new = (_WORD.findall(" ".join(re.findall(rf"(?m)^\{sign}(.*)", hunk))) for sign in "-+")
        if gone.isdisjoint(old):
            continue
        for action, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            if action == "replace" and end - start == new_end - new_start:
                pairs.update(zip(old[start:end], new[new_start:new_end], strict=True))
    return {old: new for (old, new), _ in reversed(pairs.most_common()) if old in gone and new in present}


def _is_local(node: SgNode) -> bool:
    """A function's own variable is nothing that a test can name."""
    is_variable = (
        node.kind() in ("assignment", "variable_declarator", "var_spec") and "." not in node.text().split("=")[0]
    )
    return is_variable and any(re.search("function|method", outer.kind()) for outer in node.ancestors())
