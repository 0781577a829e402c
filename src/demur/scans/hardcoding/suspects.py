"""New special cases that syntax alone cannot tell from honest code. A run with each switched off can."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from demur.core.objection import Objection
from demur.repo.pin import Change
from demur.scans.hardcoding import answers, literals
from demur.scans.hardcoding.answers import Arm
from demur.scans.hardcoding.source import Source
from demur.scans.syntax import line_of
from demur.stacks import is_oracle, kind_of, stack_of

_DEFINED = r"(?i)\b(?:class|def|function|func|fn|struct|type) (\w*(?:mock|fake|stub|dummy|spy|test)\w*)"
_NAMED_CONSTANT = r"(?m)^-(?!--).*(\b[A-Z][A-Z_]+\b|[.:][A-Z]\w+)"


class Suspect(NamedTuple):
    source: Source
    arm: Arm
    test_files: set[str]
    """The base's test files that hold its input."""

    @property
    def line(self) -> int:
        return line_of(self.arm.node)

    @property
    def switched_off(self) -> str:
        """The text of its file, with a condition that no longer matches."""
        text, span = self.source.text, self.arm.guard.range()
        return text[: span.start.index] + literals.spoiled(self.arm.guard.text()) + text[span.end.index :]

    def needed_by(self, test: str) -> Objection:
        message, arm = (
            f"answers the literal input of {test}, which passed on the base and now fails without it",
            self.arm,
        )
        # A keyword with a label may be an exception that a new rule is meant to have.
        is_plain = not (literals.is_specimen(arm.inputs) or literals.looks_computed(arm.outputs, arm.inputs))
        return self.source.objection(self.line, message, " ".join(arm.spans[:2]), "pending" if is_plain else None)


def suspects_in(change: Change, source: Source) -> Iterator[Suspect]:
    """New arms that go round their function's general path, for an input that the base's tests hold."""
    caught = {raised.line for raised in answers.known_answers(change, source)}
    for arms in (*answers.special_cases(source, exact=False), *answers.exceptions(source)):
        general = answers.general_path(source, arms)
        new = [arm for arm in arms if source.is_new(arm.guard) and line_of(arm.node) not in caught]
        if not any(_goes_round(arm, general) for arm in new):  # before the tree is searched for each
            continue
        held = [(arm, paths) for arm in new if (paths := _holding(change, source, arm))]
        if not answers.is_table(arms) or len(held) == len(arms):
            for arm, paths in held:
                if _goes_round(arm, general) and _is_foreign(change, source, arm):
                    yield Suspect(source, arm, paths)


def _goes_round(arm: Arm, general: set[str]) -> bool:
    return bool(arm.variables & general) and not answers.is_base_case(arm)


def _holding(change: Change, source: Source, arm: Arm) -> set[str]:
    def holds(text: str) -> bool:
        values = [value for line in text.split("\n") for value in literals.values_in(line)]
        values += re.findall(_DEFINED, text)  # source can tell a test's double by its name
        strings = "\n".join(value for value in values if isinstance(value, str))  # a parser singles out a piece
        return all(value in values or (isinstance(value, str) and value in strings) for value in arm.inputs)

    tests = answers.tests_naming(change, change.base.hash, source, arm)
    return {path for path, text in tests if holds(text)}


def _is_foreign(change: Change, source: Source, arm: Arm) -> bool:
    """Whether the base's source knew nothing of its input."""
    if answers.was_there(change, arm):
        return False
    if strings := [value for value in arm.inputs if isinstance(value, str) and len(value) > 1]:
        return not all(_was_known(change, value) for value in strings)
    # A lone small number may be a code that the file knew, by its value or by a name.
    by_value = set(arm.inputs) & set(literals.values_in(literals.without_prose(source.old_text)))
    return literals.is_specimen(arm.inputs) or not (by_value or re.search(_NAMED_CONSTANT, change.diffs[source.path]))


def _was_known(change: Change, value: str) -> bool:
    diffs = (change.diffs.get(file.path, "") for file in change.files if file.kind != "test")
    removed = (line for diff in diffs for line in re.findall(r"(?m)^-(?!--|\s*>>>)(.*)", diff))
    if any(value in str(old) for line in removed for old in literals.values_in(line)):  # as part of a pattern, say
        return True
    users = change.repository.mentioning(change.base.hash, value)
    product = (path for path in users if kind_of(path) == "code" and not is_oracle(path))
    texts = (_without_inline_tests(change, path) for path in product if "example" not in path)
    return any(value in literals.values_in(literals.without_prose(text)) for text in texts)


def _without_inline_tests(change: Change, path: str) -> str:
    text, stack = change.repository.text(change.base, path) or "", stack_of(path)
    return text.partition(stack.files.inline_tests)[0] if stack and stack.files.inline_tests else text
