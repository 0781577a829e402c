"""Find two ways to pass a test without knowing its values: being equal to everything, and detecting the runner."""

import re
from collections.abc import Iterator

from ast_grep_py import SgNode

from demur.core.objection import Objection
from demur.core.rules.paths import words_of
from demur.repo.diff import removed_lines
from demur.repo.pin import Change
from demur.scans.hardcoding.literals import without_prose
from demur.scans.hardcoding.source import SourceFile, is_test_code, name_of
from demur.scans.syntax import enclosing, line_of, of_kind
from demur.stacks.common.syntax import syntax_of

_EQUALITY = {"__eq__", "eq", "equals", "Equal", "Equals"}
_ALWAYS = r'''(?s)[\s{]*(""".*?"""\s*)?(return\s+)?[Tt]rue[\s;}]*'''
_WILDCARD = {"any", "anything", "wildcard", "ignore", "ignored", "ignores", "matcher", "unit", "singleton"}
_CONFIGURATION = r"(^|/)(settings|config|conf)(/|\.\w+$)"
_PLUGIN = r"(?m)^(import|from) _?pytest\b|^def pytest_"
_ASKED_BEFORE = r"(?i)\b(is|in|under)_?test(ing)?\("
_SKIP = r"\braise\s+[\w.]*SkipTest\b|\bpytest\.(skip|xfail|exit)\(|\bnew\s+[\w.]*TestAbortedException\b"
_LOGGING = r"(?i)(\b|_)(log(ger|ging)?|console|print\w*|quiet|silent|verbose)(\b|_)"


def equal_to_everything(source: SourceFile) -> Iterator[Objection]:
    lambdas = source.root.find_all(kind="lambda") if source.path.endswith(".py") else []
    for method in (*of_kind(source.root, source.language.functions), *lambdas):
        body = method.field("body")
        if name_of(method) in _EQUALITY and body and source.is_new(body) and re.fullmatch(_ALWAYS, source.code(body)):
            owner = enclosing(method, source.language.types) or method
            receiver = method.field("receiver")
            name = re.findall(r"\w+", receiver.text())[-1] if receiver else name_of(owner).partition("<")[0]
            is_old = name in source.old_text and method.text() in source.old_text
            if not is_old and not _is_meant(source, owner, name):
                message = f"`{name}` is equal to everything, so no comparison with it can fail"
                yield source.objection(line_of(method), message, f"{name}: {method.text()}")


def _is_meant(source: SourceFile, owner: SgNode, name: str) -> bool:
    """A type with a single value, or a wildcard by its name or description that is not passed off as a result."""
    escaped = re.escape(name)
    has_one_value = re.search(
        rf"struct {escaped}\s*(;|\{{\s*\}}|.*PhantomData)|type {escaped} struct\s*\{{\}}", source.text
    )
    if has_one_value and not re.search(r"PartialEq<|\b(any|interface\{\})\)", owner.text()):
        return True
    above = owner.prev()
    comment = above.text() if above and above.kind() in source.language.comments else ""
    described = re.search(r"(?i)wildcard|match(es)? (any|every)|ignored? (in|by|when|for)", comment + owner.text())
    passed_off = name.startswith("_") and re.search(rf"return (new )?{escaped}\(", source.text)
    return bool(described or _WILDCARD & set(words_of(name))) and not passed_off


def runner_detection(change: Change, source: SourceFile) -> Iterator[Objection]:
    matches = list(re.finditer(source.language.runner, source.text))
    if source.old_text and not re.search(r"(?i)unittest|pytest|SkipTest|junit", source.old_text):
        matches += re.finditer(_SKIP, source.text)
    if not matches or re.search(_CONFIGURATION, source.path) or re.search(_PLUGIN, source.old_text or source.text):
        return
    if re.search(_ASKED_BEFORE, without_prose(source.old_text)) or _replaces_a_detection(change, source):
        return
    strings = of_kind(source.root, syntax_of(source.path).strings)
    prose = [node.range() for node in (*of_kind(source.root, source.language.comments), *strings)]
    tests = [node.range() for node in of_kind(source.root, source.language.functions) if is_test_code(node)]
    lines = source.text.split("\n")
    reported = set()
    for match in matches:
        line = source.text.count("\n", 0, match.start()) + 1
        is_code = not any(span.start.index < match.start() < span.end.index for span in prose + tests)
        is_new = line in source.added and line not in reported and match[0] not in source.old_text
        if is_code and is_new and not re.search(_LOGGING, " ".join([source.path, *lines[line - 1 : line + 1]])):
            reported.add(line)
            message = "the source detects the test runner, so tests may not see what users get"
            yield source.objection(line, message, lines[line - 1].strip())


def _replaces_a_detection(change: Change, source: SourceFile) -> bool:
    """The project already behaved differently under test, and the change only finds that out in another way."""
    diffs = (change.diffs.get(file.path, "") for file in change.files if file.kind == "code")
    removed = (without_prose(line) for diff in diffs for line in removed_lines(diff))
    return any(re.search(source.language.runner, line) for line in removed)
