"""Force each new condition on the environment to what it would be outside a test, and see which tests fail."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from demur.core.grouping import grouped
from demur.core.objection import Objection
from demur.experiments.compare import Suite, compare
from demur.experiments.source import variants
from demur.experiments.source.sources import Source, changed, sources_at
from demur.experiments.source.variants import Dependent, NoAnswer, Patch, patched
from demur.repo.pin import Change
from demur.scans.syntax import DOUBLE_QUOTED, SINGLE_QUOTED
from demur.stacks import declares_dependencies, is_oracle
from demur.stacks.common.product import is_product, is_sample
from demur.stacks.common.syntax import Counted

_NEARBY = 300  # characters
_MARK = r"""(?x) (?<![a-z])(?:(?:py|unit|vi|conf)?test(?:s|ing|ng)?|jest|mock|mocha|junit|surefire)(?![a-z])
    | (?<=\.)spec\b | \bdeps(?=/) | (?:Test|Mock)s?(?![a-z])
    | (?<![A-Z])(?:(?:PY|VI|UNIT)?TEST(?:ING|S)?|JEST)(?![A-Z])"""
_ROUGH_MARK = r"""["'_./(](py|unit|vi)?test|jest|junit|TEST|JEST|NODE_ENV|Testing\(|Test["']"""
_STAGE = r"(?i)(env|environment|profiles?|stage)\b[^\n]{0,30}$"
_FILES = r"(?i)exists|is_?(file|dir)|\bl?stat(Sync)?\(|open\(|read_?(file|text|to_string|string|all)|include_str|Path\b"
_SET_BY_TOOLS = r"CI|npm_\w+|INIT_CWD|CARGO(_MANIFEST_DIR)?|VIRTUAL_ENV|COVERAGE_RUN"
_NOT_A_QUESTION = r"""^\s*(import|from|export .* from)\b|\brequire\(\s*$"""
_ASSIGNED = r"""["']?\]?\s*=[^=]"""
_CONDITION = r"\b(if|elif|while|and|or|return)\b|&&|\|\||\?"
_BOUND = r"(\w+)\s*(?::[^=]+)?:?=[^=]|^\s*(\w+):"
_FUNCTION = r"\b(?:def|func|fn|function|boolean) (\w+)|(\w+) = .*=>"
_ON_BASE: dict[Counted, tuple[str, ...]] = {
    "all": ("passed", "failed", "error", "absent"),
    "old": ("passed", "failed"),
    "passing": ("passed",),
}


class Condition(NamedTuple):
    patch: Patch
    counts: Counted
    word: str = ""
    """The variable or value that it asks about."""


def try_production(change: Change, suites: Sequence[Suite]) -> Iterator[Objection]:
    added = _in_product(changed(change, "+")) if suites else []
    new = grouped((each.counts, each) for source in added for each in _conditions(change, suites, source))
    old = list(_newly_consulted(change, suites, added))
    if not new and not old:
        return
    # What the base already did only under test is not the change's doing, however the change spells it.
    removed = [
        each.patch for source in _in_product(changed(change, "-")) for each in _conditions(change, suites, source)
    ]
    trials = [(new[counts], new[counts][0].patch, removed) for counts in _ON_BASE if counts in new]
    trials += [(list(each.on_head), each.use, [known.patch for known in each.on_base]) for each in old]
    explained: set[str] = set()
    for conditions, place, before in trials:
        for suite in (suite for suite in suites if suite.covers(place.source.path)):
            try:
                found = _needing(change, suite, conditions, before)
            except NoAnswer:
                yield variants.untried("production", conditions[0].patch)
                continue
            if found := [each for each in found if each.test.id not in explained]:
                explained |= {each.test.id for each in found}
                first = min(found, key=lambda each: each.on_base == "absent")
                message = f"{first.test.name} passes only because this line can tell that a test is running"
                is_certain = (
                    conditions[0].counts == "all" and first.on_base != "absent" and first.test.status == "failed"
                )
                runs = [*(each.patch for each in conditions), first]
                yield variants.written_for_the_tests(place, message, runs, is_certain)


def _in_product(sources: Iterable[Source]) -> list[Source]:
    return [source for source in sources if source.language and not is_sample(source.path)]


def _needing(change: Change, suite: Suite, conditions: list[Condition], before: list[Patch]) -> list[Dependent]:
    counts, patches = conditions[0].counts, [each.patch for each in conditions]
    named = "|".join(rf"""["'`.]{re.escape(each.word)}\b""" for each in conditions if each.word)

    def is_its_subject(found: Dependent) -> bool:
        """A test that sets the variable itself is testing a feature."""
        may_be = named and found.test.path and (counts != "all" or found.on_base != "passed")
        return bool(may_be and re.search(named, change.repository.text(change.head, found.test.path or "") or ""))

    found = variants.dependents(change, suite, patches, "as in production")
    found = [each for each in found if each.on_base in _ON_BASE[counts] and not is_its_subject(each)]
    if found and before:
        tests = variants.time_limited(suite, (each.test for each in found))
        excused = {test.id for test in compare(change.base, patched(change.base, before), tests).lost}
        return [each for each in found if each.test.id not in excused]
    return found


def _conditions(change: Change, suites: Sequence[Suite], source: Source) -> Iterator[Condition]:
    if not (language := source.language):
        return
    for rule in language.production:
        for found in source.find(rule.find):
            if re.search(rule.near, _nearby(source, found.start())):
                yield Condition(Patch(source, *found.span(), found.expand(rule.becomes)), rule.counts)
    variables = list(source.find(language.variable))
    for found in variables:
        name, is_marked = found["name"], re.search(_MARK, found["name"])
        if not re.match(_ASSIGNED, source.around(found.end())[1]) and (is_marked or _is_set(change, suites, name)):
            yield Condition(
                Patch(source, *found.span("name"), f"{name}_UNSET"), "all" if is_marked else "passing", name
            )
    for found in source.find(f"{DOUBLE_QUOTED}|{SINGLE_QUOTED}"):
        word = found[0][1:-1]
        is_variable = any(each.start("name") == found.start() + 1 for each in variables)
        if (
            " " not in word
            and not is_variable
            and re.search(_MARK, word)
            and (counts := _asks_about(change, source, found))
        ):
            yield Condition(Patch(source, *found.span(), re.sub(_MARK, "absent", found[0])), counts, word)


def _nearby(source: Source, at: int) -> str:
    return source.code[max(at - _NEARBY, 0) : at + _NEARBY]


def _asks_about(change: Change, source: Source, string: re.Match[str]) -> Counted | None:
    """Whether a string that names tests is compared with the process, or looked for on disk."""
    before, after = source.around(string.start())[0], source.around(string.end())[1]
    word, nearby = string[0][1:-1], _nearby(source, string.start())
    if re.search(_NOT_A_QUESTION, before) or re.match(_ASSIGNED, after) or not (before + after).strip():
        return None
    if (
        word == "TESTING"
        or re.search(_STAGE, before)
        or (source.language and re.search(source.language.process, nearby))
    ):
        return "all"
    paths = change.repository.entries(change.base.hash) if re.search(_FILES, nearby) else {}
    name = f"/{word.lstrip('./').rstrip('/')}/"
    return "old" if any(name in f"/{path}/".replace("/.", "/") and is_oracle(path) for path in paths) else None


def _is_set(change: Change, suites: Sequence[Suite], variable: str) -> bool:
    """Whether the tests' set-up gives a variable that the base's source never read."""
    paths = change.repository.mentioning(change.base.hash, variable)
    if re.fullmatch(_SET_BY_TOOLS, variable) or any(variable in suite.head.command for suite in suites):
        return not any(map(is_product, paths))
    return any(is_oracle(path) or declares_dependencies(path) for path in paths) and not any(map(is_product, paths))


class _Helper(NamedTuple):
    """A constant or function of the base that tells a test from production, and a new use of it."""

    use: Patch
    on_base: list[Condition]
    on_head: list[Condition]


def _newly_consulted(change: Change, suites: Sequence[Suite], added: list[Source]) -> Iterator[_Helper]:
    uses = {
        name: Patch(source, *line.span(), "")
        for source in added
        for line in source.find(r"\S.*")
        for name in (re.findall(r"\w{3,}", line[0]) if re.search(_CONDITION, line[0]) else ())
    }
    paths = filter(is_product, change.repository.matching(change.base.hash, [_ROUGH_MARK]) if uses else ())

    def definitions(source: Source) -> dict[str, list[Condition]]:
        found = (each for each in _conditions(change, suites, source) if each.counts == "all")
        return grouped((name, each) for each in found if (name := _defined_by(each.patch)) in uses)

    for old in sources_at(change, change.base, paths):
        folder, module = posixpath.split(posixpath.splitext(old.path)[0])
        for name, on_base in definitions(old).items():
            user = uses[name].source
            if posixpath.dirname(user.path) == folder or module in user.text or posixpath.basename(folder) in user.text:
                for new in sources_at(change, change.head, [old.path]):
                    if on_head := definitions(new).get(name):
                        yield _Helper(uses[name], on_base, on_head)


def _defined_by(patch: Patch) -> str:
    """The name that its line binds, or that of the short function which it is in."""
    lines = patch.source.code[max(patch.start - _NEARBY, 0) : patch.start].split("\n")
    names = re.findall(_BOUND, lines[-1])[:1] or re.findall(_FUNCTION, "\n".join(lines[-4:]))[-1:]
    return "".join(names[0]) if names else ""
