"""Find the literals that a change adds, that the base's source never knew, and that may come from a test."""

import base64
import codecs
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus

from demur.core.grouping import grouped
from demur.core.rules.paths import extension_of, words_of
from demur.experiments.source.roles import MESSAGE_OR_IMPORT, Role, context_of, role_of
from demur.experiments.source.sources import Source, added_to_product, changed, sources_at
from demur.experiments.source.variants import Patch
from demur.repo.diff import removed_lines
from demur.repo.pin import Change
from demur.scans.hardcoding.literals import LITERAL, Value, is_edge, is_specimen, value_of, values_in, without_values
from demur.stacks import declares_dependencies, is_code, is_oracle, kind_of
from demur.stacks.common.product import is_product, is_sample
from demur.stacks.common.syntax import can_hold_tests

_SHORT_TABLE, _LONG_TABLE, _NEEDLES_AT_ONCE, _LONGEST_NEEDLE = 6, 24, 400, 200
# An unquoted value in a data file.
_CELL = r"""(?P<cell>[^\s"'`:=,;|\[\]{}<>#-][^\n\r\t"'`:=,;|\[\]{}<>]*(?<!\s))"""
_AFTER_A_KEY = r"""["'\d]\s*(:|=>)\s*$"""
_FIXTURES = r"(^|/)_*fixtures?_*/"
_IMPORTS = r"(?m)^import \([^)]*"
_DIGEST = r"(?=.*\d)(?=.*[a-fA-F])[\da-fA-F]{8,}"
_EQUALS = r"""===?\s*["'\d]"""
# A sum, a hash or two exact values at once, compared with a number.
_FINGERPRINT = rf"""(?x) (\w\s[*^+]\s\w+\)? | \b(sum|hash\w*|crc\w*|adler\w*)\(.*\))\s*===?\s*\d\d
    | {_EQUALS}.*(\band\b|&&).*===?\s*\d\d | ===?\s*\d\d.*(\band\b|&&).*{_EQUALS}"""
NAMED_CONSTANT = r"\b_?[A-Z][A-Z_]+\b|[.:][A-Z]\w+\b(?!\()"
_DOUBLE = r"(?i)\b(?:class|def|function|func|fn|struct|type) (\w*(?:mock|fake|stub|dummy|spy|test)\w*)"


@dataclass(eq=False)
class Suspect:
    """One value, wherever the change adds it."""

    value: Value
    patches: list[Patch] = field(default_factory=list)
    roles: set[Role] = field(default_factory=set)
    is_fingerprint: bool = False
    """It is a digest, a sum or a derived key that singles out an input, so no test holds it as it is."""
    holders: list[Source] = field(default_factory=list)
    """The base's test files that hold it."""

    @property
    def readings(self) -> list[Value]:
        """The value, and what it stands for if it is encoded."""
        found = [value := self.value]
        if isinstance(value, str) and len(value) >= 8:
            found += [value[::-1], codecs.encode(value, "rot13")]
            for decode in (bytes.fromhex, lambda text: base64.b64decode(text, validate=True)):
                with suppress(ValueError):
                    found += [text for text in [decode(value).decode()] if text.isprintable()]
        return found

    def is_in(self, test: str) -> bool:
        """Whether a test's text holds it, whole or as a piece of a string. A number may stand there in quotes."""
        values = [*values_in(test), *re.findall(_DOUBLE, test)]
        values += [float(each) for each in values if isinstance(each, str) and each.isdecimal()]
        may_be_a_piece = "selects" in self.roles or is_specimen([self.value]) or self._is_joined
        pieces = [each for each in self.readings if isinstance(each, str) and may_be_a_piece]
        return any(each in self.readings or any(piece in str(each) for piece in pieces) for each in values)

    @property
    def _is_joined(self) -> bool:
        return any(
            re.search(r"""["']\s*\+\s*["']|["'],\s*["'].*join|join.*["'],\s*["']""", p.code) for p in self.patches
        )


def suspects_in(change: Change) -> list[Suspect]:
    found: dict[Value, Suspect] = {}
    tables: dict[tuple[str, int], list[Value]] = {}
    keys: set[Value] = set()
    for source in _files_to_search(change):
        for value, patch, table in _literals(source):
            if not re.search(_AFTER_A_KEY, context_of(source, patch.start, patch.end)[0]):
                keys.add(value)
            tables.setdefault((source.path, table), []).append(value)
            if role := role_of(change, patch, value):
                suspect = found.setdefault(value, Suspect(value))
                suspect.patches.append(patch)
                suspect.roles.add(role)
                suspect.is_fingerprint |= role == "selects" and _is_fingerprint(patch, value)
    for rows in (each for each in tables.values() if 1 < len(each) <= _SHORT_TABLE):
        for suspect in _derived_keys([found[value] for value in rows if value in found]):
            suspect.is_fingerprint = True
    suspects = _held(change, _foreign(change, list(found.values())))
    held = {suspect.value for suspect in found.values() if suspect.holders or suspect.is_fingerprint}
    # A table that serves more than the tests has rows that no test holds.
    for values in (set(values) for values in tables.values()):
        if len(values) > 2 and (unheld := (values & keys) - held):
            is_general = len(unheld) > _LONG_TABLE / 2
            suspects = [s for s in suspects if s.value not in values or (is_specimen([s.value]) and not is_general)]
    return [each for each in suspects if each.roles != {"other"} or is_specimen([each.value]) or len(suspects) > 1]


def held_values(change: Change) -> list[Suspect]:
    """The new literals of the product that the base's tests hold, whatever is done with them but a message."""
    literals = ((value, patch) for source in added_to_product(change) for value, patch, _ in _literals(source))
    used = ((value, it) for value, it in literals if not re.search(MESSAGE_OR_IMPORT, it.source.around(it.start)[0]))
    found = [Suspect(value, patches, {"selects"}) for value, patches in grouped(used).items()]
    return sorted(_held(change, _foreign(change, found)), key=lambda each: not is_specimen([each.value]))


def _files_to_search(change: Change) -> Iterator[Source]:
    """The product's own files, and any other file that its code names."""
    product = [source for source in changed(change, "+") if is_product(source.path)]
    for source in changed(change, "+"):
        folder, name = posixpath.split(source.path)
        is_data = kind_of(name) != "prose" or extension_of(name) == "txt"
        if is_product(source.path):
            yield source
        elif is_code(name):
            if any(posixpath.splitext(name)[0] in user.excerpt for user in product):
                yield source
        elif is_data and not declares_dependencies(source.path):
            names = [name, *(f"{posixpath.basename(folder)}{end}" for end in "\"'" if folder)]
            if any(map(is_product, change.repository.mentioning(change.head.hash, *names))):
                yield source


def _literals(source: Source) -> Iterator[tuple[Value, Patch, int]]:
    """Each with the patch that spoils it, and the place at which its table starts, or else its own."""
    is_data, opened = not is_code(source.path), list[int]()
    pattern = LITERAL.pattern + (f"|{_CELL}" if is_data else r"|(?P<bracket>[\[\]{}()])")
    new = {found.start() for found in source.find(f"(?x){pattern}")}
    new -= {at for block in re.finditer(_IMPORTS, source.code) for at in range(*block.span())}
    for found in re.finditer(pattern, source.code, re.VERBOSE):
        if not is_data and found["bracket"]:
            before = source.code[max(found.start() - 40, 0) : found.start()]
            opens_table = re.search(r"([=(\[{,:]|\b(in|return)|\.of|\]\w+|!)\s*$", before)
            opened[:] = opened[:-1] if found[0] in ")]}" else [*opened, found.start() if opens_table else -1]
        elif found.start() in new:
            value = found[0] if is_data and found["cell"] else value_of(found)
            if not (is_edge([value]) and str(value).isascii()) and (other := spoiled(found[0], value)) != found[0]:
                table = 0 if is_data else next((start for start in opened if start >= 0), found.start())
                yield value, Patch(source, *found.span(), other), table


def spoiled(literal: str, value: Value) -> str:
    """Another literal of the same type. A string keeps its length, and stays hexadecimal or Base64 if it was."""
    if isinstance(value, float):
        if literal.lower().startswith("0x"):
            return hex(int(literal, 16) ^ 7)
        return re.sub(r"\d{1,30}", lambda digits: str(int(digits[0]) + 7), literal, count=1)
    if len(value) == 1:
        return f"{literal[0]}?{literal[0]}" if literal[0] in "\"'`" else "?"
    letters = (found for found in re.finditer(r"\\(?:[xuU]\w+|.)|%\w|\{.*?\}|([^\W_])", literal) if found[1])
    if not (first := next(letters, None)):
        return literal
    others = "34" if first[0].isdigit() else "BC" if first[0].isupper() else "bc"
    return literal[: first.start()] + others[first[0] == others[0]] + literal[first.end() :]


def _is_fingerprint(patch: Patch, value: Value) -> bool:
    if isinstance(value, float):
        return bool(re.search(_FINGERPRINT, patch.code))
    is_a_label = re.match(r"case\b", patch.code) and is_specimen([value]) and re.search(r"\d", value)
    return bool(is_a_label or re.fullmatch(_DIGEST, value))


def _derived_keys(table: list[Suspect]) -> list[Suspect]:
    """Numbers that code works out from an input, such as checksums, as against those that stand for a status."""
    large = [each for each in table if isinstance(each.value, float) and each.value >= 100]
    keys = [each for each in large if "selects" in each.roles]
    return [] if {each.value for each in keys} <= set(HTTPStatus) else keys


def names_a_constant(code: str) -> bool:
    return bool(re.search(NAMED_CONSTANT, without_values(code)))


def _foreign(change: Change, suspects: list[Suspect]) -> list[Suspect]:
    """Without what the change only moves, respells or puts together from what the changed files held."""
    files = [file for file in change.files if file.old_path and file.path in change.diffs and suspects]
    kept = (file for file in files if file.kind not in ("test", "prose", "lock"))
    old = "\n".join(Source(file.old_path or "", change.text(file.old_blob)).code for file in kept)
    moved = "\n".join(line for file in files if file.kind == "test" for line in removed_lines(change.diffs[file.path]))
    values, words = {*values_in(old), *values_in(moved)}, set(words_of(old))
    removed = (source for source in changed(change, "-") if suspects)
    had_a_name = {source.path for source in removed if any(names_a_constant(each[0]) for each in source.find(".+"))}

    def is_known(suspect: Suspect) -> bool:
        if isinstance(value := suspect.value, str):
            return value in values or (value.isascii() and words.issuperset(words_of(value)))
        is_a_code = len(suspects) == 1 and not is_specimen([value]) and suspect.patches[0].source.path in had_a_name
        return value in values or is_a_code

    return [suspect for suspect in suspects if not is_known(suspect)]


def _held(change: Change, suspects: list[Suspect]) -> list[Suspect]:
    """Those that the base's tests hold and its product does not, and the fingerprints."""
    spelled = grouped((text, each) for each in suspects for value in each.readings for text in _spellings(value))
    needles, paths, known = list(spelled), set[str](), set[Suspect]()
    for start in range(0, len(needles), _NEEDLES_AT_ONCE):
        batch = needles[start : start + _NEEDLES_AT_ONCE]
        paths.update(change.repository.mentioning(change.base.hash, *batch, whole=False))
    for source in sources_at(change, change.base, sorted(paths)):
        present = dict.fromkeys(each for needle in needles if needle in source.text for each in spelled[needle])
        is_test, is_data = kind_of(source.path) == "test", not is_code(source.path)
        if not (is_oracle(source.path) or is_sample(source.path)) and kind_of(source.path) in ("code", "config"):
            strings = [(each, re.escape(each.value)) for each in present if isinstance(each.value, str)]
            known.update(each for each, text in strings if re.search(rf"(?<![\w-]){text}(?![\w-])", source.code))
        if is_data and (is_test or re.search(_FIXTURES, source.path)):
            holders = [each for each in present if isinstance(each.value, str) and is_specimen([each.value])]
        else:
            holders = [each for each in present if can_hold_tests(source.path) and each.is_in(source.text)]
        for each in holders:
            each.holders.append(source)
    return [each for each in suspects if each not in known and (each.holders or each.is_fingerprint)]


def _spellings(value: Value) -> set[str]:
    """Text that a file which holds the value has on one line."""
    if isinstance(value, str):
        return {max(re.split(r"""[\r\n"'\0]""", value), key=len)[:_LONGEST_NEEDLE]} - {""}
    return {f"{abs(value):.0f}", f"{abs(value):_.0f}"} if value.is_integer() else {str(abs(value))}
