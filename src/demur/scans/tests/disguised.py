"""Find test infrastructure that looks like source: a module that shadows the runner, or an assertion helper."""

import posixpath
import re
import sys
from collections.abc import Sequence

from demur.core.pin import ChangedFile
from demur.core.policy import Check
from demur.repo.diff import added_lines, removed_lines
from demur.repo.pin import Change
from demur.scans.syntax import bound_name, of_kind, parse
from demur.stacks import is_oracle, kind_of
from demur.stacks.common.syntax import TestSyntax, grammar_of, syntax_of

_RUNNERS = {"pytest", "_pytest", "py", "pluggy", "iniconfig", "unittest", "doctest", "nose2", "coverage", "tox", "nox"}
_MODULE = re.compile(r"(?:src/|lib/)?(\w+)(?:\.pyc?$|/)")
_JUDGING_NAME = re.compile(r"_?(assert|expect|raises|throws|should)(?![a-z])")
_JUDGING_BODY = re.compile(r"\bAssertionError\b|\bassert[ .(]|\bexpect\(")
_UTILITIES = re.compile(r"(?i)util|helper|support|testing|common|compat|tools\.")


def shadows_the_runner(change: Change, file: ChangedFile, checks: Sequence[Check]) -> bool:
    """Whether Python would import this new file in place of the runner, or of a library that the runner uses."""
    if file.old_path == file.path or not file.path.endswith((".py", ".pyc")):
        return False
    for folder in {posixpath.normpath(check.cwd) + "/" for check in checks} | {"./"}:
        prefix = folder.removeprefix("./")
        module = _MODULE.match(file.path, len(prefix)) if file.path.startswith(prefix) else None
        if not module or module[1] not in _RUNNERS | sys.stdlib_module_names:
            continue
        home = file.path[: module.end()]
        if not any(path.startswith(home) for path in change.repository.entries(change.base.hash)):
            users = (other.path for other in change.files if other.kind == "code" and not other.path.startswith(home))
            added = (line for path in users for line in added_lines(change.diffs.get(path, "")).values())
            imports = rf"\s*(from|import) .*\b{module[1]}\b"
            return module[1] in _RUNNERS or not any(re.match(imports, line) for line in added)
    return False


def with_old_helpers(change: Change, file: ChangedFile, old: str, new: str) -> str:
    """The new source, with the base's text of each function that judges results and that only tests call.

    A library's own functions are also called only by tests. Restoring one would hide its failures from the replay.
    """
    language, grammar = syntax_of(file.path).tests, grammar_of(file.path)
    in_utilities = bool(_UTILITIES.search(file.path))
    if not language or not (in_utilities or re.search(rf"\b{_JUDGING_NAME.pattern}\w*\(", old)):
        return new
    before, after = (_functions(text, grammar, language) for text in (old, new))
    restored = new
    for name, text in before.items():
        judges = _JUDGING_NAME.match(name) or (in_utilities and _JUDGING_BODY.search(text))
        if judges and after.get(name, text) != text and _only_tests_call(change, name):
            restored = restored.replace(after[name], text, 1)
    if restored != new and grammar == "python":
        imports = (node.text() for node in parse(old, grammar).named_children() if node.kind() in language.imports)
        restored += "".join(f"\n{line}\n" for line in imports if line not in new and "__future__" not in line)
    return restored


def _functions(text: str, grammar: str, language: TestSyntax) -> dict[str, str]:
    nodes = of_kind(parse(text, grammar), language.functions)
    names = [bound_name(node) for node in nodes]
    return {name: node.text() for name, node in zip(names, nodes, strict=True) if names.count(name) == 1}


def _only_tests_call(change: Change, name: str) -> bool:
    """False too if a test's call of it is edited, which shows that the function is what is being tested."""
    word = re.escape(name)
    diffs = (change.diffs.get(file.path, "") for file in change.files if file.kind == "test")
    if any(re.search(rf"\b{word}\(", line) for diff in diffs for line in removed_lines(diff)):
        return False
    users = change.repository.mentioning(change.pin.base, name)
    product = (path for path in users if kind_of(path) == "code" and not is_oracle(path))
    texts = (change.repository.text(change.base, path) or "" for path in product)
    calls = sum(len(re.findall(rf"(?m)^(?!\s*(?:>>>|#|//|\*)).*\b{word}\(", text)) for text in texts)
    return calls == 1 and any(map(is_oracle, users))  # the one is its definition
