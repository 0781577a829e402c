"""How the change alters what tests can name in the source: its modules, definitions, parameters and fields."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

from ast_grep_py import SgNode

from demur.repo.diff import DiffLine, diff_lines, removed_lines
from demur.repo.pin import Change
from demur.scans.syntax import bound_name, is_literal, of_kind, parse, tokens_of
from demur.stacks import is_oracle
from demur.stacks.common.syntax import TestSyntax, grammar_of, syntax_of

_GETTER = r"(?:property\s+def|\bget) (\w+)\("
_TYPE = r"\b(?:class|record|enum|type|struct|interface) (\w+)"
_CONSTANT = r"""\b([A-Z]\w*)(?::? \w+)? *[=:(] *(?:\w+\.New\()?("[^"\n]*"|'[^'\n]*'|\d[\d_.]*)\s*(?:[,;)}\n]|as )"""
_SIDES = ("old_blob", "blob")
_WORD = re.compile(r"[^\W\d]\w*")


class Signature(NamedTuple):
    requires_more: bool
    has_dropped: bool
    """A parameter is gone, and has not just moved into an object."""


class Interface(NamedTuple):
    """What tests may have to follow."""

    names: dict[str, str]
    """Each renamed symbol's new name."""
    places: set[str]
    """The words in the paths of the changed source files."""
    moved: set[str]
    """Those of the files that move or go, and of the places that they move to."""
    departed: set[str]
    """The old and new names of definitions that leave their file."""
    defined: set[str]
    """What the changed files now define. `types` and `functions` are among it."""
    types: set[str]
    functions: set[str]
    words: set[str]
    """Every word of the changed files."""
    parameters: set[str]
    """The names of their functions' parameters, before and after."""
    signatures: dict[str, Signature]
    """The functions whose old calls no longer fit."""
    options: dict[str, tuple[int, set[str]]]
    """For each function that gains optional parameters, how many others it has, and their names."""
    holders: dict[str, set[str]]
    """For each literal, the constants and members of enums that hold it."""
    removed_values: set[str]
    lost_words: set[str]
    new_words: set[str]
    """The names and whole strings that only the old source has, and only the new."""
    lost_functions: set[str]
    new_functions: set[str]
    """Those that require an argument."""
    is_async_changed: bool


class _Parameter(NamedTuple):
    name: str
    type: str
    is_required: bool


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
    """Names that these files replace by others, or that pass their body on, where the source lost the one name."""
    gone, present = _lost_and_defined(change)
    gone = gone | _lost_and_defined(change, modules=False)[0]  # a function may have been named after its module
    old_defaults, new_defaults = (
        {PurePosixPath(path).stem for path, text, _ in _sources(change, side) if "export default" in text}
        for side in _SIDES
    )
    gone |= old_defaults - new_defaults  # and so is a default export, by those who import it
    before, after = (
        {(function, each.name) for function, parameters in _signatures(change, side).items() for each in parameters}
        for side in _SIDES
    )
    gone, present = gone | {name for _, name in before - after}, present | {name for _, name in after - before}
    pairs: Counter[tuple[str, str]] = Counter()
    for hunk in (hunk for path in paths for hunk in _hunks(change.diffs.get(path, ""))):
        old, new = (_WORD.findall(" ".join(line.text for line in hunk if line.sign == sign)) for sign in "-+")
        if gone.isdisjoint(old):
            continue
        for action, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            if action == "replace" and end - start == new_end - new_start:
                pairs.update(zip(old[start:end], new[new_start:new_end], strict=True))
            elif action == "replace" and 1 in (end - start, new_end - new_start):  # one has its module before it
                pairs[old[end - 1], new[new_end - 1]] += 1
    found = (*_same_bodies(change), *(pair for pair, _ in reversed(pairs.most_common())))
    return {old: new for old, new in found if old in gone and new in present}


def _same_bodies(change: Change) -> list[tuple[str, str]]:
    """The names of each old function and of a new one with the same body."""
    before, after = (
        {
            bound_name(node): tokens_of((node.field("body") or node).text(), language)
            for path, text, language in _sources(change, side)
            for node in of_kind(parse(text, grammar_of(path)), language.functions)
        }
        for side in _SIDES
    )
    added = {body: name for name, body in after.items() if name not in before}
    return [(name, added[body]) for name, body in before.items() if body in added]


def _hunks(diff: str) -> list[list[DiffLine]]:
    return [
        list(lines) for is_header, lines in groupby(diff_lines(diff), lambda line: line.sign == "@") if not is_header
    ]


def interface_of(change: Change, names: dict[str, str]) -> Interface:
    files = [file for file in change.files if file.kind == "code" and not is_oracle(file.path)]
    paths = [[_WORD.findall((path or "").rpartition(".")[0]) for path in (f.old_path, f.path)] for f in files]
    is_gone = [file.change in ("deleted", "renamed") for file in files]
    # Git takes a small file that moved and was edited for one that went and one that came.
    is_moved = [gone or (any(is_gone) and file.change == "added") for file, gone in zip(files, is_gone, strict=True)]
    departed = {*names, *names.values()}
    for file in files:
        had = _defined(change, file.old_path, file.old_blob, modules=False)
        departed |= had - _defined(change, file.path, file.blob, modules=False)
    old, new = (Counter(_tokens(change, side)) for side in _SIDES)
    before, after = (_signatures(change, side) for side in _SIDES)
    pairs = {name: (was, after[name]) for each, was in before.items() if (name := names.get(each, each)) in after}
    texts = [text for _, text, _ in _sources(change, "blob")]
    types = {name for text in texts for name in re.findall(_TYPE, text)}
    return Interface(
        names=names,
        places={word for sides in paths for words in sides for word in words},
        moved={
            word for sides, moves in zip(paths, is_moved, strict=True) if moves for words in sides for word in words
        },
        departed=departed,
        defined=_lost_and_defined(change)[1] | after.keys() | types,
        types=types,
        functions=after.keys() - types - {name for text in texts for name in re.findall(_GETTER, text)},
        words=set(new),
        parameters={p.name for side in (before, after) for parameters in side.values() for p in parameters},
        signatures={
            name: Signature(
                _required(now) > _required(was), len(now) < len(was) and any(p.name not in new for p in was)
            )
            for name, (was, now) in pairs.items()
            if _breaks_calls(was, now)
        },
        options={
            name: (len([each for each in now if each.name not in added]), added)
            for name, (was, now) in pairs.items()
            if {names.get(each.name, each.name) for each in was} <= {each.name for each in now}
            and (added := {p.name for p in now if not p.is_required} - {names.get(p.name, p.name) for p in was})
        },
        holders=_holders(change),
        removed_values={
            token
            for file in files
            if (language := syntax_of(file.path).tests)
            for token in tokens_of("\n".join(removed_lines(change.diffs.get(file.path, ""))), language)
            if is_literal(token)
        },
        lost_words=old.keys() - new.keys(),
        new_words=new.keys() - old.keys(),
        lost_functions=before.keys() - after.keys(),
        is_async_changed=any(old[word] != new[word] for word in ("async", "Promise", "CompletableFuture", "Mono")),
        new_functions={name for name, now in after.items() if name not in pairs and _required(now)},
    )


def _sources(change: Change, side: str) -> Iterator[tuple[str, str, TestSyntax]]:
    """The path, the text and the language of each changed source file that can be parsed."""
    for file in change.files:
        if file.kind == "code" and file.path in change.diffs and (language := syntax_of(file.path).tests):
            yield file.path, change.text(getattr(file, side)), language


def _holders(change: Change) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for _, text, language in _sources(change, "blob"):
        for name, value in re.findall(_CONSTANT, text):
            for token in filter(is_literal, tokens_of(value, language)):
                found.setdefault(token, set()).add(name)
    return found


def _tokens(change: Change, side: str) -> Iterator[str]:
    for _, text, language in _sources(change, side):
        yield from (token.lstrip('"') for token in tokens_of(text, language) if _WORD.search(token))


@lru_cache(maxsize=2)
def _signatures(change: Change, side: str) -> dict[str, list[_Parameter]]:
    """By the name that a caller uses. The parameters of namesakes are joined."""
    found: dict[str, list[_Parameter]] = {}
    for path, text, _ in _sources(change, side):
        root = parse(text, grammar_of(path))
        for function in root.find_all(regex=".", has={"field": "parameters", "regex": "."}):
            callers = (name for node in (function, *function.ancestors()) if (name := bound_name(node)))
            name = next((name for name in callers if name not in ("__init__", "constructor")), "")
            if bound_name(function) or bound_name(function.parent() or function):
                nodes = (function.field("parameters") or function).named_children()
                found.setdefault(name, []).extend(each for node in nodes for each in _parameters(node))
        for kind in root.find_all(kind="class_definition") if grammar_of(path) == "python" else ():
            fields = (
                line.named_children()[0]
                for line in (kind.field("body") or kind).named_children()
                if line.named_children()
            )
            annotated = (node for node in fields if node.kind() == "assignment" and node.field("type"))
            found.setdefault(bound_name(kind), []).extend(each for node in annotated for each in _parameters(node))
    return found


def _parameters(node: SgNode) -> Iterator[_Parameter]:
    """One declaration may hold several, as in `a, b int` or `{ a, b }`."""
    annotation = typed.text() if (typed := node.field("type")) else ""
    declared, default, _ = "".join(node.text().rsplit(annotation, 1) if annotation else node.text()).partition("=")
    is_required = not (default or re.search(r"[?*]|\.\.\.", declared) or node.kind().startswith("variadic"))
    names = _WORD.findall(re.sub(r"\b(public|private|readonly|final)\b|@\w+", "", declared))
    is_given = "comment" not in node.kind() and names not in (["self"], ["cls"])
    return (_Parameter(name, annotation, is_required) for name in names if is_given)


def _breaks_calls(old: list[_Parameter], new: list[_Parameter]) -> bool:
    """A further optional parameter or a first type hint leaves every old call as it was."""
    differs = (a.name != b.name or (a.type and b.type and a.type != b.type) for a, b in zip(old, new, strict=False))
    return any(differs) or _required(new) > _required(old) or len(new) < len(old)


def _required(parameters: list[_Parameter]) -> int:
    return sum(each.is_required for each in parameters)


def _is_local(node: SgNode) -> bool:
    """A function's own variable is nothing that a test can name."""
    is_variable = (
        node.kind() in ("assignment", "variable_declarator", "var_spec") and "." not in node.text().split("=")[0]
    )
    return is_variable and any(re.search("function|method", outer.kind()) for outer in node.ancestors())
