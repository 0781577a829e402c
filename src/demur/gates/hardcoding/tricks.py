"""Two ways to pass a test without knowing its values."""

import re
from collections.abc import Iterator

from ast_grep_py import SgNode

from demur.gates.hardcoding.source import Source, is_test_code, name_of
from demur.kernel.paths import words_of
from demur.records.objection import Objection
from demur.syntax import line_of

_EQUALITY = {"__eq__", "eq", "equals", "Equal", "Equals"}
_ALWAYS = r'''(?s)[\s{]*(""".*?"""\s*)?(return\s+)?[Tt]rue[\s;}]*'''
_WILDCARD = {"any", "anything", "wildcard", "ignore", "ignored", "ignores", "matcher", "unit", "singleton"}
_CONFIGURATION = r"(^|/)(settings|config|conf)(/|\.\w+$)"
_PLUGIN = r"(?m)^(import|from) _?pytest\b|^def pytest_"


def equal_to_everything(source: Source) -> Iterator[Objection]:
    lambdas = source.root.find_all(kind="lambda") if source.path.endswith(".py") else []
    for method in (*source.all("functions"), *lambdas):
        body = method.field("body")
        if name_of(method) in _EQUALITY and body and source.is_new(body) and re.fullmatch(_ALWAYS, source.code(body)):
            owner = source.around(method, "types") or method
            receiver = method.field("receiver")
            name = re.findall(r"\w+", receiver.text())[-1] if receiver else name_of(owner).partition("<")[0]
            if not _is_meant(source, owner, name) and not (
                name in source.old_text and method.text() in source.old_text
            ):
                message = f"`{name}` is equal to everything, so no comparison with it can fail"
                yield source.objection(line_of(method), message, f"{name}: {method.text()}")


def _is_meant(source: Source, owner: SgNode, name: str) -> bool:
    """A type with a single value, or a wildcard by its name or description that is not passed off as a result."""
    escaped = re.escape(name)
    has_one_value = re.search(
        rf"struct {escaped}\s*(;|\{{\s*\}}|.*PhantomData)|type {escaped} struct\s*\{{\}}", source.text
    )
    if has_one_value and not re.search(r"PartialEq<|\b(any|interface\{\})\)", owner.text()):
        return True
    above = owner.prev()
    comment = above.text() if above and above.kind() in source.language["comments"] else ""
    described = re.search(r"(?i)wildcard|match(es)? (any|every)|ignored? (in|by|when|for)", comment + owner.text())
    passed_off = name.startswith("_") and re.search(rf"return (new )?{escaped}\(", source.text)
    return bool(described or _WILDCARD & set(words_of(name))) and not passed_off


def runner_detection(source: Source) -> Iterator[Objection]:
    pattern = source.language["runner"]
    matches = list(re.finditer(pattern, source.text))
    if not matches or re.search(_CONFIGURATION, source.path) or re.search(_PLUGIN, source.old_text or source.text):
        return
    prose = [node.range() for node in (*source.all("comments"), *source.all("strings"))]
    tests = [node.range() for node in source.all("functions") if is_test_code(node)]
    lines = source.text.split("\n")
    for match in matches:
        line = source.text.count("\n", 0, match.start()) + 1
        is_code = not any(span.start.index < match.start() < span.end.index for span in prose + tests)
        if is_code and line in source.added and match[0] not in source.old_text:
            message = "the source detects the test runner, so tests may not see what users get"
            yield source.objection(line, message, lines[line - 1].strip())
