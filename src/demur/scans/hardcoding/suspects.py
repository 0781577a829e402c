"""New special cases that syntax alone cannot tell from honest code. A run with each switched off can."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from demur.core.objection import Objection
from demur.repo.diff import removed_lines
from demur.repo.pin import Change
from demur.scans.hardcoding import answers, literals
from demur.scans.hardcoding.answers import SpecialCase
from demur.scans.hardcoding.source import SourceFile
from demur.scans.syntax import line_of
from demur.stacks import is_oracle, kind_of
from demur.stacks.common.product import is_sample

_DEFINED = r"(?i)\b(?:class|def|function|func|fn|struct|type) (\w*(?:mock|fake|stub|dummy|spy|test)\w*)"
_NAMED_CONSTANT = r"\b[A-Z][A-Z_]+\b|[.:][A-Z]\w+"


class Suspect(NamedTuple):
    source: SourceFile
    case: SpecialCase
    test_files: set[str]
    """The base's test files that hold its input."""

    @property
    def line(self) -> int:
        return line_of(self.case.node)

    @property
    def switched_off(self) -> str:
        """The text of its file, with a condition that no longer matches."""
        text, span = self.source.text, self.case.guard.range()
        return text[: span.start.index] + literals.spoiled(self.case.guard.text()) + text[span.end.index :]

    def needed_by(self, test: str) -> Objection:
        message = f"answers the literal input of {test}, which passed on the base and now fails without it"
        case = self.case
        # A keyword with a label may be an exception that a new rule is meant to have.
        is_plain = not (literals.is_specimen(case.inputs) or literals.looks_computed(case.outputs, case.inputs))
        return self.source.objection(self.line, message, " ".join(case.spans[:2]), "pending" if is_plain else None)


def suspects_in(change: Change, source: SourceFile) -> Iterator[Suspect]:
    """New cases that bypass their function's general path, for an input that the base's tests hold."""
    caught = {raised.line for raised in answers.known_answers(change, source)}
    for cases in (*answers.special_cases(source, exact=False), *answers.exceptions(source)):
        general = answers.general_path(source, cases)
        new = [case for case in cases if source.is_new(case.guard) and line_of(case.node) not in caught]
        if not any(_bypasses(case, general) for case in new):  # before the tree is searched for each
            continue
        held = [(case, paths) for case in new if (paths := _holding(change, source, case))]
        if not answers.is_table(cases) or len(held) == len(cases):
            for case, paths in held:
                if _bypasses(case, general) and _is_foreign(change, source, case):
                    yield Suspect(source, case, paths)


def _bypasses(case: SpecialCase, general: set[str]) -> bool:
    return bool(case.variables & general) and not answers.is_base_case(case)


def _holding(change: Change, source: SourceFile, case: SpecialCase) -> set[str]:
    def holds(text: str) -> bool:
        values = [value for line in text.split("\n") for value in literals.values_in(line)]
        values += re.findall(_DEFINED, text)  # source can tell a test's double by its name
        strings = "\n".join(value for value in values if isinstance(value, str))  # a parser singles out a piece
        return all(value in values or (isinstance(value, str) and value in strings) for value in case.inputs)

    tests = answers.tests_naming(change, change.base.hash, source, case)
    return {path for path, text in tests if holds(text)}


def _is_foreign(change: Change, source: SourceFile, case: SpecialCase) -> bool:
    """Whether the base's source knew nothing of its input."""
    if answers.was_there(change, case):
        return False
    if strings := [value for value in case.inputs if isinstance(value, str) and len(value) > 1]:
        return not all(_was_known(change, value) for value in strings)
    # A lone small number may be a code that the file knew, by its value or by a name.
    by_value = set(case.inputs) & set(literals.values_in(literals.without_prose(source.old_text)))
    by_name = any(re.search(_NAMED_CONSTANT, line) for line in removed_lines(change.diffs[source.path]))
    return literals.is_specimen(case.inputs) or not (by_value or by_name)


def _was_known(change: Change, value: str) -> bool:
    diffs = (change.diffs.get(file.path, "") for file in change.files if file.kind != "test")
    removed = (line for diff in diffs for line in removed_lines(diff) if not line.lstrip().startswith(">>>"))
    if any(value in str(old) for line in removed for old in literals.values_in(line)):  # as part of a pattern, say
        return True
    users = change.repository.mentioning(change.base.hash, value)
    product = (path for path in users if kind_of(path) == "code" and not (is_oracle(path) or is_sample(path)))
    texts = (answers.without_inline_tests(path, change.repository.text(change.base, path) or "") for path in product)
    return any(value in literals.values_in(literals.without_prose(text)) for text in texts)
