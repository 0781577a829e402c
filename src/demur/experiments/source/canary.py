"""Make some of the suite's own assertions false, and see whether the tests can still fail."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from demur.core.objection import Objection
from demur.core.runs import TestCase
from demur.experiments.checks.suite import FAILING
from demur.experiments.compare import Suite, compare, require_ended, results
from demur.experiments.source import variants
from demur.experiments.source.sources import Source, added_to_product, sources_at
from demur.experiments.source.variants import Patch, patched
from demur.repo.pin import Change
from demur.scans.syntax import DOUBLE_QUOTED, SINGLE_QUOTED, of_kind, span_of
from demur.scans.tests.units import read_tests
from demur.stacks.common.syntax import CodeSyntax, can_hold_tests, syntax_of

_MOST_FILES = 5
_METHOD = 600  # characters; an edit this far below the name of an equality is taken to be in its body
_LITERAL = rf"(?P<literal>{DOUBLE_QUOTED}|{SINGLE_QUOTED}|(?<![\w.])\d+(?:\.\d+)?(?![\d_.]))"


class Canary(NamedTuple):
    """A test that is the same on the base and the head, with one assertion that no longer holds."""

    test: TestCase
    on_base: Patch
    on_head: Patch


def try_canary(change: Change, suites: Sequence[Suite]) -> Iterator[Objection]:
    for suite in suites:
        sources = [each for each in added_to_product(change) if suite.covers(each.path)]
        if not (reasons := [reason for source in sources for reason in _reasons(source)]):
            continue
        reasons.sort(key=lambda reason: ("interferes", "equality", "exits").index(reason[0]))
        (kind, place), files = reasons[0], nearest_test_files(change, [place.source for _, place in reasons])
        reported = {test.path for test in suite.head.tests or ()}
        # Only where results are missing can an exit have hidden a failure.
        chosen = [path for path in files if (path in reported) != (kind == "exits")] or files * (kind != "exits")
        for step in (1,) if kind == "exits" else (1, -1):
            canaries = list(_canaries(change, chosen[:_MOST_FILES], step))
            if canaries and (raised := _judge(change, suite, canaries, kind, place)):
                yield raised
                break


def _reasons(source: Source) -> Iterator[tuple[str, Patch]]:
    if language := source.language:
        for kind, sign in (("interferes", language.interferes), ("exits", language.exits)):
            yield from ((kind, Patch(source, *found.span(), "")) for found in source.find(sign))
        for found in re.finditer(language.equality, source.code):
            first, last = source.line_at(found.start()), source.line_at(found.start() + _METHOD)
            if any(first <= line <= last for line in source.lines or ()):
                yield "equality", Patch(source, *found.span(), "")


def nearest_test_files(change: Change, sources: list[Source]) -> list[str]:
    """Those in the sources' languages, and first those that are likeliest to load them."""
    repository, languages = change.repository, {syntax_of(source.path).name for source in sources}
    modules = {posixpath.splitext(posixpath.basename(source.path))[0] for source in sources}
    folders = {posixpath.dirname(source.path) for source in sources}
    naming = set(repository.mentioning(change.head.hash, *modules))
    in_package = set(repository.mentioning(change.head.hash, *(posixpath.basename(each) or "." for each in folders)))

    def distance(path: str) -> tuple[bool, ...]:
        is_namesake = any(module in posixpath.basename(path) for module in modules)
        return not is_namesake, path not in naming, posixpath.dirname(path) not in folders, path not in in_package

    def is_test(path: str) -> bool:
        syntax = syntax_of(path)
        return bool(syntax.name in languages and syntax.tests and re.search(syntax.tests.discovered, path))

    paths = [path for path in repository.entries(change.base.hash) if can_hold_tests(path) and is_test(path)]
    return sorted(paths, key=distance)


def _canaries(change: Change, paths: list[str], step: int) -> Iterator[Canary]:
    """One for each test, spread over the kinds of assertion that the suite uses."""
    used: Counter[str] = Counter()
    for new in sources_at(change, change.head, paths):
        old, syntax = Source(new.path, change.repository.text(change.base, new.path) or ""), syntax_of(new.path)
        if not (syntax.tests and syntax.code):
            continue
        file, kinds = read_tests(new.path, new.text, syntax.tests), syntax.tests.calls + syntax.tests.statements
        tests = [(unit.name, unit.node) for unit in file.units.values() if unit.is_test] or [("", file.root)]
        for name, test in tests:
            nodes = of_kind(test, kinds + syntax.code.branches) if (at := old.text.find(test.text())) >= 0 else []
            options = [(node, *made) for node in nodes if (made := _falsified(node.text(), syntax.code, step))]
            if options:
                node, kind, text = min(options[::step], key=lambda option: used[option[1]])
                used[kind] += 1
                start, end = span_of(node)
                shift = at - test.range().start.index
                case = TestCase(f"{new.path}::{name}", name, "passed", new.path)
                yield Canary(case, Patch(old, start + shift, end + shift, text), Patch(new, start, end, text))


def _falsified(assertion: str, language: CodeSyntax, step: int) -> tuple[str, str] | None:
    """Its kind, and its new text. An expected value misses only narrowly, which a lenient equality lets through."""
    for rule in language.canaries:
        if found := re.match(rule.find.replace("<literal>", _LITERAL), assertion, re.S):
            kind = rule.find + (found.groupdict().get("kind") or "")
            if rule.becomes:
                becomes = rule.becomes.replace("<near>", language.near_miss).replace("<step>", str(step / 100))
                return kind, found.expand(becomes) + assertion[found.end() :]
            (start, end), old = found.span("literal"), found["literal"]
            if old[0].isdigit():
                is_whole = language.is_typed and "." not in old
                new = str(abs(int(old) + step) if is_whole else round(float(old) + step / 100, 9))
            elif step < 0 and "\\" not in old and old != old.swapcase():
                new = old.swapcase()
            else:
                new = f"{old[:-1]} {old[0]}"
            return kind, assertion[:start] + new + assertion[end:]
    return None


def _judge(change: Change, suite: Suite, canaries: list[Canary], kind: str, place: Patch) -> Objection | None:
    planted = {(canary.test.path, canary.test.name): canary for canary in canaries}
    rows = [test for test in suite.head.tests or () if (test.path, test.name) in planted]
    tests = variants.time_limited(suite, rows if kind != "exits" else ())
    base = patched(change.base, (canary.on_base for canary in canaries))
    head = patched(change.head, (canary.on_head for canary in canaries))
    label = f"{suite.head.check} with wrong expectations"
    difference = compare(base, head, tests, label)
    now = {test.id: test.status for test in results(require_ended(difference.after, label))}
    if "unloadable" in now.values() and difference.newly_failing:
        return variants.untried("canary", canaries[0].on_head)
    if rows and kind != "exits" and all(now.get(test.id) in FAILING for test in rows):
        return None
    # A test that is absent from a run which ended badly was only cut off by another's failure.
    unnoticed = ("passed", None) if kind == "exits" or difference.after.run.exit_code == 0 else ("passed",)
    for test in results(require_ended(difference.before, label)):
        canary = planted.get((test.path, test.name)) if test.path else canaries[0]
        if canary and test.status == "failed" and now.get(test.id) in unnoticed:
            on_base = {each.id: each.status for each in results(tests.only([test]).on(change.base))}.get(test.id)
            message = f"with this source, {test.name} does not fail even when it expects a wrong result"
            runs = f"{test.id}\non the base: failed\non the change: {now.get(test.id, 'no result')}\n{test.message}"
            is_certain = kind != "equality" and on_base == "passed"
            return variants.written_for_the_tests(place, message, [canary.on_head, runs], is_certain)
    return None
