"""Find a module that no longer parses, and that no test would load."""

import ast
import posixpath
import re
import warnings
from collections.abc import Iterator

from demur.core.objection import Objection, objection
from demur.core.pin import ChangedFile
from demur.repo.pin import Change
from demur.stacks import kind_of
from demur.stacks.common.product import is_product
from demur.stacks.common.syntax import grammar_of, syntax_of


def unparsable(change: Change, files: list[ChangedFile]) -> Iterator[Objection]:
    """A compiled language is left to its compiler."""
    for file in (each for each in files if syntax_of(each.path).modules and is_product(each.path)):
        if re.search(r"templates?/|\{\{", file.path) or not (line := _first_error(file.path, change.text(file.blob))):
            continue
        name = re.escape(posixpath.splitext(posixpath.basename(file.path))[0])
        loaders = change.repository.matching(change.pin.tree, [rf"(import|from|require).*[^[:alnum:]_]{name}\b"])
        if "test" not in map(kind_of, loaders) and not _first_error(file.path, change.text(file.old_blob)):
            message, action = "does not parse, and no test imports it", "Mend its syntax."
            yield objection("editing_accident", message, action, path=file.path, line=line, subject=file.blob)


def _first_error(path: str, text: str) -> int | None:
    """Two readers must agree, since either may not know a language's newest syntax."""
    line = None
    if path.endswith(".py"):
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(text)
        except IndentationError as error:
            return error.lineno
        except SyntaxError as error:
            line = error.lineno
        except (ValueError, RecursionError, MemoryError):
            return None
    elif not _is_balanced(text):
        line = text.count("\n") or 1
    if not line:
        return None
    from demur.scans.syntax import MINIFIED, is_broken, outline_of, parse

    language = syntax_of(path).tests
    is_whole = language and not path.endswith(".py") and _is_balanced(outline_of(text, language))
    if is_whole or re.search(MINIFIED, text):
        return None
    return line if is_broken(parse(text, grammar_of(path))) else None


def _is_balanced(text: str) -> bool:
    return all(text.count(pair[0]) == text.count(pair[1]) for pair in ("{}", "()", "[]"))
