"""TAP is read as its writers mean it."""

import pytest
from harness import Project
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.core.pin import Tree
from demur.repo.git import Repository
from demur.stacks.common import tap
from demur.stacks.common.locator import Locator

PLAN = ("the plan", "error")
STREAMS = {
    "1..2\nok 1 - a\nbuilding...\nnot ok 2 b": [("a", "passed"), ("b", "failed")],
    "ok\nok 2 # SKIP no db\nnot ok 3 - c # todo later\n1..3": [
        ("test 1", "passed"),
        ("test 2", "skipped"),
        ("c", "skipped"),
    ],
    "not ok 1 - a \\# SKIP\n1..1": [("a # SKIP", "failed")],
    "1..2\nok 1 - a": [("a", "passed"), PLAN],
    "1..2\nok 1 - a\nok 3 - b": [("a", "passed"), ("b", "passed"), PLAN],
    "1..2\nok 1 - a\nnot ok 3 - b": [("a", "passed"), ("b", "failed")],
    "ok 1 - a": [("a", "passed"), PLAN],
    "1..1\nok 1 - a\nBail out! no db": [("a", "passed"), PLAN],
    "1..0 # SKIP all": [],
    "no TAP here": [],
    "1..1\nok 1 - a\n1..1\nok 1 - b": [("a", "passed"), ("b", "passed")],
    "ok 1 - a\n1..1\nok 1 - b\n1..1": [("a", "passed"), ("b", "passed")],
    "not ok 1 - a\n  ---\n  got: |\n    ok 1 - b\n  ...\n1..1": [("a", "failed")],
    "# Subtest: t.js\n    ok 1 - a\n    not ok 2 - b\n    1..2\nnot ok 1 - t.js # time=3ms\n1..1": [
        ("t.js::a", "passed"),
        ("t.js::b", "failed"),
    ],
    "    ok 1 - a\n    1..1\nnot ok 1 - g\n1..1": [("g::a", "passed"), ("g", "failed")],
    "    1..2\n    ok 1 - a\nok 1 - g\n1..1": [("g::a", "passed"), ("g::the plan", "error")],
    "ok 1 - g {\n    ok 1 - a\n    1..1\n}\nok 2 - b\n1..2": [("g::a", "passed"), ("b", "passed")],
    "not ok 1 - t.js\n1..1": [("t.js", "unloadable")],
}


@pytest.fixture(scope="module")
def locator(tmp_path_factory):
    with Repository(Project(tmp_path_factory.mktemp("tap"), {"t.js": ""}).root) as repository:
        yield Locator(repository, Tree("HEAD"), ".")


@pytest.mark.parametrize("stream", STREAMS)
def test_stream_gives_its_results(locator, stream):
    for text in (stream, "\ufeff" + stream.replace("\n", "\r\n")):
        assert [(case.id, case.status) for case in tap.read(text, locator)] == STREAMS[stream]


def test_failure_keeps_its_diagnostics_and_heading(locator):
    [case] = tap.read("# adds\nnot ok 1 equal\n  ---\n  actual: 3\n  ...\n1..1", locator, headings=True)
    assert (case.id, case.name, case.message) == ("adds::equal", "adds", "actual: 3")


def test_message_starts_with_the_values_that_ava_compared(locator):
    block = ["name: AssertionError", "details:", "  'Difference:': |-", "    - 1", "    + 2", "message: ''"]
    (case,) = tap.read("\n  ".join(["1..1\nnot ok 1 - adds", "---", *block, "..."]), locator)
    assert case.message.startswith("Difference: - 1 + 2\nname:")


def test_message_does_not_start_with_a_bare_key(locator):
    [case] = tap.read("not ok 1 no such file\n  ---\n  stack: |\n    a.js\n  ...\n1..1", locator)
    assert case.message == "no such file\nstack: |\n  a.js"


@pytest.mark.parametrize("error", ["'1 == 2'", "|-\n    1 == 2\n    more"])
def test_message_starts_with_the_error(locator, error):
    [case] = tap.read(f"not ok 1 a\n  ---\n  duration_ms: 3.1\n  type: 'test'\n  error: {error}\n  ...\n1..1", locator)
    assert case.message.startswith("1 == 2\ntype:")


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(lines=st.lists(st.sampled_from([line for stream in STREAMS for line in stream.split("\n")]), max_size=8))
def test_last_failure_is_never_lost(locator, lines):
    cases = tap.read("\n".join([*lines, "not ok 9 - last"]), locator)
    assert {case.status for case in cases} - {"passed", "skipped"}
