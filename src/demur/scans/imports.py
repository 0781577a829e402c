"""What a source file imports, and which file of the tree that is."""

import posixpath
import re
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from demur.core.rules.paths import folders_above
from demur.scans.syntax import MINIFIED, enclosing, line_of, of_kind, parse
from demur.stacks.common.syntax import grammar_of, syntax_of


class Import(NamedTuple):
    module: str
    names: dict[str, str]
    """What it takes from the module, each with the name that it gets here."""
    alias: str
    """The name that the module itself gets here."""
    line: int
    is_guarded: bool
    """The file may work without it."""


def imports_in(path: str, text: str) -> Iterator[Import]:
    if not (syntax := syntax_of(path).modules) or re.search(MINIFIED, text):
        return
    for node in of_kind(parse(text, grammar_of(path)), tuple(syntax.imports)):
        statement = " ".join(re.sub(r"\s(#|//).*|/\*.*?\*/|\\\n", " ", node.text()[:5000]).split())
        for found in (each.groupdict("") for each in re.finditer(syntax.imports[node.kind()], statement)):
            listed = re.findall(r"(?:type )?([\w$]+)(?:(?: as |: ?)([\w$]+))?[^,]*", found.get("names", ""))
            names = {name: local or name for name, local in listed if name != "default"}
            alias = found.get("alias") or found["module"] * (syntax.is_dotted and "names" not in found)
            yield Import(found["module"], names, alias, line_of(node), bool(enclosing(node, syntax.guards)))


class Modules:
    """The files of one tree, by the paths that imports give them."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = sorted(paths, key=lambda path: (bool(grammar_of(path)), not path.endswith((".pyi", ".d.ts"))))
        self._files = {folder: "" for path in self.paths for folder in folders_above(posixpath.dirname(path) or ".")}
        for path in self.paths:
            self._files |= dict.fromkeys((path, *stems_of(path)), path)

    def place_of(self, importer: str, module: str) -> str | None:
        """Where it would be, without an extension. None if it is not the tree's own."""
        folder, syntax = posixpath.dirname(importer) or ".", syntax_of(importer).modules
        if not (syntax and syntax.is_dotted):
            place = posixpath.normpath(f"{folder}/{re.sub(r'([.][cm]?jsx?)?([?].*)?$', '', module, count=1)}")
            return place if re.match(r"\.\.?(/|$)", module) else None
        dots, parts = len(module) - len(module.lstrip(".")), module.lstrip(".").split(".")
        if dots:
            return posixpath.normpath("/".join([folder, *[".."] * (dots - 1), *parts]))
        above = (each for each in folders_above(folder) if not self._has_python(f"{each}/__init__"))
        roots = (root for each in above for root in (each, f"{each}/src") if parts[0] not in sys.stdlib_module_names)
        root = next((root for root in roots if self._has_python(f"{root}/{parts[0]}")), None)
        return root and posixpath.normpath("/".join([root, *parts]))

    def at(self, place: str | None) -> str | None:
        """The file there. Empty for a folder without one."""
        return self._files.get(posixpath.normpath(place)) if place else None

    def _has_python(self, place: str) -> bool:
        return (self.at(place) or "").endswith(".py")


def stems_of(path: str) -> tuple[str, str]:
    """The path without its extension, and the folder's too if the file stands for its folder."""
    stem = posixpath.splitext(path)[0].removesuffix(".d")
    return stem, (posixpath.dirname(stem) or ".") if re.search(r"(^|/)(__init__|index)$", stem) else stem
