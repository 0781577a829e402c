"""Structural rules: `[no] PATTERN [in GLOB, !GLOB]`, where the pattern is ast-grep's."""

import re
from functools import cache
from typing import Any

from pathspec import PathSpec

from demur.core.contract import Shown
from demur.core.pin import EXECUTABLE, REGULAR
from demur.repo.pin import Change
from demur.scans.syntax import is_broken, line_of, parse
from demur.stacks.common.syntax import grammar_of

# `f() in src` is also code in several languages, and as a pattern it would match nothing, so that a `no` rule held.
# So what follows the last `in` is a list of globs, unless it has a metavariable, a call or a block.
_GLOB = r"(?!in\s)(?:[^\s,$():]|\$(?![A-Z_$])|(?<!\w)\([\w.-]+\))++"
_RULE = re.compile(rf"(?s)(?P<no>(?i:no)\s+)?(?P<pattern>.+?)(?:\s+in\s+(?P<globs>{_GLOB}(?:[\s,]+{_GLOB})*))?")
# Where a pattern may stand, as a piece of code is seldom a whole program.
_CONTEXTS = ("%s", "%s;", "%s: x", "%s {}", "func f() { %s }", "class C { %s }", "class C { void f() { %s; } }")
# These parse a sentence as a call, so one script among the files would let "no calls to print" hold.
_PARSE_PROSE = ("bash", "kotlin", "ruby")
# `eval or exec` is code too, and a rule against that very expression would hold.
_ITEM = r"(?:[a-zA-Z_][\w.]*+(?:\([^()]*\))?)"
_LIST = rf"{_ITEM}(?:(?:,?\s+(?:or|and)\s|\s*(?:,|/|\|\|?))\s*{_ITEM})+"
_NO_PATTERN = "is not a pattern in the language of most of its files; mend it, or narrow the globs"
_NO_FILES = "names no file that demur parses; if `in` belongs to the pattern, end the rule with `in *`"


def check_rule(change: Change, text: str) -> Shown:
    def shown(holds: bool | None, detail: str) -> Shown:
        return Shown("rule", text, holds, detail=detail)

    if not (rule := _RULE.fullmatch(text)):
        return shown(None, "is empty")
    if rule["no"] and re.fullmatch(_LIST, rule["pattern"]):
        return shown(None, "lists several patterns; give each a rule of its own")
    sources = _sources(change, globs := (rule["globs"] or "*").replace(",", " ").split())
    queries = {language: _query(rule["pattern"], language) for language in set(sources.values())}
    if not any(query and _counts(language, sources) for language, query in queries.items()):
        return shown(None, _NO_PATTERN if sources else _NO_FILES)
    unparsed = None
    for path, language in sources.items():
        if query := queries[language]:
            root = parse(change.repository.text(change.head, path) or "", language)
            if match := root.find(**query):
                return shown(not rule["no"], f"matches at {path}:{line_of(match)}")
            unparsed = unparsed or (path if is_broken(root) else None)
    if idle := next((glob for glob in globs if _names_nothing(change, glob)), None):
        return shown(None, f"names no file with {idle}, before or after the change")
    return shown(None, f"cannot be checked in {unparsed}") if unparsed else shown(bool(rule["no"]), "matches nowhere")


def _counts(language: str, sources: dict[str, str]) -> bool:
    """Whether a pattern that this language parses can be taken to be code."""
    return language not in _PARSE_PROSE or 2 * list(sources.values()).count(language) > len(sources)


def _sources(change: Change, globs: list[str]) -> dict[str, str]:
    """The grammar of each file that the globs choose."""
    chosen = _spec(globs)
    files = (path for path, mode in change.repository.modes(change.head).items() if mode in (REGULAR, EXECUTABLE))
    return {path: language for path in sorted(files) if (language := grammar_of(path)) and chosen.match_file(path)}


def _names_nothing(change: Change, glob: str) -> bool:
    paths = (path for tree in (change.head, change.base) for path in change.repository.entries(tree.hash))
    return not glob.startswith("!") and not any(map(_spec([glob]).match_file, paths))


def _spec(globs: list[str]) -> PathSpec[Any]:
    lines = [re.sub(r"^(!?)\./", r"\1/", glob) for glob in globs]
    try:
        return PathSpec.from_lines("gitignore", ["*", *lines] if lines[0].startswith("!") else lines)
    except ValueError:
        return PathSpec([])


@cache
def _query(pattern: str, language: str) -> dict[str, Any] | None:
    """A query that finds an example of the pattern. One that can match nothing would make every `no` rule hold."""
    queries: list[dict[str, Any]] = [{"pattern": pattern}]
    if language == "go" and pattern.endswith(")"):  # on its own, `a.B(c)` is parsed as a conversion
        queries.insert(0, {"pattern": {"context": f"func f() {{ {pattern} }}", "selector": "call_expression"}})
    examples = [re.sub(r"\$[A-Z_][A-Z_\d]*", "x", re.sub(r"\$\$\$[A-Z_\d]*", many, pattern)) for many in ("x", "")]
    roots = [parse(context % example + "\n", language) for example in examples for context in _CONTEXTS]
    for query in queries:
        try:
            if any(not is_broken(root) and root.find(**query) for root in roots):
                return query
        except RuntimeError:
            continue
    return None
