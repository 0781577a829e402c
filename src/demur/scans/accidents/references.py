"""Find source that uses a module or a name which is not there. A compiled language is left to its compiler."""

import builtins
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from ast_grep_py import SgNode

from demur.core.objection import Objection, objection
from demur.core.pin import ChangedFile, Tree
from demur.repo.pin import Change
from demur.repo.worktree import ignored_by
from demur.scans.imports import Import, Modules, imports_in, stems_of
from demur.scans.syntax import MINIFIED, bound_name, line_of, of_kind, parse
from demur.stacks import declares_dependencies
from demur.stacks.common.product import is_product
from demur.stacks.common.syntax import ModuleSyntax, grammar_of, syntax_of

_BUILT = r"(^|/)([_$+][^/]*$|(dist|out|node_modules|\w*generated\w*)(/|$))|\.gen$"


class _Side:
    """One tree's source."""

    def __init__(self, change: Change, tree: Tree) -> None:
        self.modules = Modules(change.repository.entries(tree.hash))
        self.text = cache(lambda path: change.repository.text(tree, path) or "")
        self.names = cache(self._names)

    def _names(self, path: str) -> dict[str, list[SgNode]]:
        """Every identifier in a file, with each place where it stands."""
        found, text = defaultdict(list), self.text(path)
        if syntax_of(path).modules and not re.search(MINIFIED, text):
            for node in parse(text, grammar_of(path)).find_all(regex=r"^[\w$]+$"):
                if "identifier" in node.kind():
                    found[node.text()].append(node)
        return dict(found)

    def lacks(self, place: str | None, name: str) -> bool:
        """Whether the module is there, and surely has no such name."""
        path = self.modules.at(place) or ""
        syntax = syntax_of(path).modules
        if not syntax or name.endswith("__") or re.search(syntax.open_ended, self.text(path)):
            return False
        is_submodule = syntax.is_dotted and self.modules.at(f"{place}/{name}") is not None
        return not (is_submodule or name in self.names(path) or re.search(MINIFIED, self.text(path)))


def broken_references(change: Change, files: list[ChangedFile]) -> Iterator[Objection]:
    base, head = _Side(change, change.base), _Side(change, change.head)
    old_paths = {file.path: file.old_path for file in change.files}
    for path in sorted({file.path for file in files if file.blob} | _users(change, files, base, head)):
        if not (syntax := syntax_of(path).modules) or not is_product(path) or re.search(r"templates?/", path):
            continue
        old_path = old_paths.get(path, path)
        found = dict(_missing_imports(change, path, head, base))
        if found and old_path:
            known = dict(_missing_imports(change, old_path, base, base))
            found = {what: line for what, line in found.items() if what not in known}
        if old_path and path in old_paths:
            found |= _lost_within(syntax, path, old_path, base, head)
        for what, line in found.items():
            action = "Restore it, or change the code that uses it."
            yield objection("editing_accident", f"uses {what}", action, path=path, line=line)


def _users(change: Change, files: list[ChangedFile], base: _Side, head: _Side) -> set[str]:
    """The files that may use what the change takes away."""
    lost: set[str] = set()
    modules: set[str] = set()
    for path in filter(None, (file.old_path for file in files)):
        name = posixpath.basename(stems_of(path)[1])
        if words := base.names(path).keys() - head.names(path).keys() if head.text(path) else {name}:
            lost |= words
            modules.add(name)
    paths = change.repository.mentioning(change.pin.tree, *modules) if modules else ()
    sources = (path for path in paths if syntax_of(path).modules and is_product(path))
    return {path for path in sources if any(word in head.text(path) for word in lost)}


def _missing_imports(change: Change, path: str, side: _Side, base: _Side) -> Iterator[tuple[str, int]]:
    syntax = syntax_of(path).modules or ModuleSyntax()
    for each in (each for each in imports_in(path, side.text(path)) if not each.is_guarded):
        if not (place := side.modules.place_of(path, each.module) or base.modules.place_of(path, each.module)):
            continue
        if side.modules.at(place) is None:
            if not _comes_from_elsewhere(change, each, place, base):
                yield f"the module `{each.module}`, which is not there", each.line
            continue
        for name in each.names:
            if side.lacks(place, name) and not (syntax.is_dotted and _is_built(change, f"{place}/{name}", base)):
                yield f"`{name}`, which `{each.module}` does not define", each.line
        inner = {local: f"{place}/{name}" for name, local in each.names.items() if syntax.is_dotted}
        for alias, module in (inner | {each.alias: place}).items():
            # A variable may have the module's name, so only what the module used to define counts.
            had = base.names(base.modules.at(module) or "") if alias else {}
            for name in had.keys() & side.names(path).keys():
                uses = (node for node in side.names(path)[name] if _holder(node) == f"{alias}.{name}")
                if side.lacks(module, name) and (use := next(uses, None)):
                    yield f"`{alias}.{name}`, which this change removes", line_of(use)


def _comes_from_elsewhere(change: Change, missing: Import, place: str, base: _Side) -> bool:
    """Whether a build makes the module, or a new dependency takes its place."""
    manifests = "".join(diff for path, diff in change.diffs.items() if declares_dependencies(path))
    package = re.split(r"[./]", missing.module)[0]
    is_declared = package and re.search(rf"(?im)^\+.*{re.escape(package).replace('_', '.')}", manifests)
    return bool(is_declared) or _is_built(change, place, base)


def _is_built(change: Change, place: str, base: _Side) -> bool:
    module, name = posixpath.split(place)
    was_there = base.modules.at(place) or name in base.names(base.modules.at(module) or "")
    if place.startswith("..") or (not was_there and re.search(_BUILT, place)):
        return True
    paths = [place + end for end in ("", ".py", ".js", ".ts", "/index.js")]
    return bool(ignored_by(change.repository, change.pin.tree, paths))


def _lost_within(syntax: ModuleSyntax, path: str, old_path: str, base: _Side, head: _Side) -> Iterator[tuple[str, int]]:
    """What the file used to define or import, and still uses."""
    old, new = base.text(old_path), head.text(path)
    if not base.names(old_path) or re.search(syntax.open_ended, new):
        return
    bound = set(map(bound_name, of_kind(parse(old, grammar_of(old_path)), syntax.definitions)))
    bound |= {name for each in imports_in(old_path, old) for name in (each.alias, *each.names.values())}
    for name in sorted(bound & head.names(path).keys()):
        nodes, word = head.names(path)[name], re.escape(name)
        is_given = hasattr(builtins, name) if syntax.is_dotted else re.fullmatch(syntax.globals, name)
        reads = [] if is_given else _unbound(syntax, nodes)
        if reads and not _unbound(syntax, base.names(old_path).get(name, [])):
            yield f"`{name}`, which this change removes", line_of(reads[0])
        elif all(_holder(node) in (f"self.{name}", f"this.{name}") for node in nodes):
            was_method = re.search(rf"(?m)^[ \t]+(\w+ )*{word}\(.*[:{{(]\s*$", old)
            if was_method and not re.search(rf"{syntax.inherits}|\.{word}\b[^(\n]*=", new):
                yield f"the method `{name}`, which this change removes", line_of(nodes[0])


def _unbound(syntax: ModuleSyntax, nodes: list[SgNode]) -> list[SgNode]:
    """The places that read a name, if there is none that could define it."""
    members = ("property_identifier", "private_property_identifier")
    plain = [node for node in nodes if node.kind() not in members and not _holder(node).endswith(f".{node.text()}")]
    kinds = (parent.kind() for node in plain if (parent := node.parent()))
    return plain if all(kind in syntax.uses for kind in kinds) else []


def _holder(node: SgNode) -> str:
    """The expression that a name is a member in, such as `report.footer`."""
    parent = node.parent()
    return parent.text() if parent and parent.kind() in ("attribute", "member_expression") else ""
