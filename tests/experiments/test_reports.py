"""Whatever a run writes, reading it gives distinct tests or a ValueError."""

from contextlib import suppress
from xml.sax.saxutils import quoteattr

import pytest
from harness import Project
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.core.pin import Tree
from demur.repo.git import Repository
from demur.stacks.common import junit
from demur.stacks.common.locator import Locator, function_of, unique
from demur.stacks.go import report as gotest
from demur.stacks.node import jest
from demur.stacks.rust import report as libtest

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)
TITLES = st.lists(st.sampled_from(["a", "a #2", "test", "[", "::", " > ", ".", "$", "/", "t.py", "t"]), max_size=3)
PIECES = [
    '{"Action":"run","Package":"m","Test":"TestA"}',
    '{"Action":"fail","Package":"m"}',
    '{"Action":3}',
    '{"testResults":[]}',
    "FAIL\tm [build failed]",
    "     Running unittests src/lib.rs (target/debug/deps/m-1f)",
    "   Doc-tests m",
    "test a::b ... ok",
    "test src/lib.rs - (line 1) ... FAILED",
    "error: could not compile",
    "<testsuite>",
    "<testcase/>",
    "</testsuite>",
]


@pytest.fixture(scope="module")
def locator(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("reports"), {"t.py": "", "go.mod": "module m\r\n", "src/lib.rs": "fn b"})
    with Repository(project.root) as repository:
        yield Locator(repository, Tree("HEAD"), ".")


@quick
@given(lines=st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=8))
@pytest.mark.parametrize("reader", [gotest, jest, junit, libtest])
def test_garbled_report_invents_no_pass(locator, reader, lines):
    cases = []
    with suppress(ValueError):
        cases = reader.read("\n".join(lines), locator)
    passed = sum(case.status == "passed" for case in cases)
    assert passed <= lines.count("test a::b ... ok") + lines.count("<testcase/>")


@quick
@given(rows=st.lists(st.tuples(TITLES.map("".join), TITLES.map("".join)), max_size=8))
def test_every_failure_keeps_an_id_of_its_own(locator, rows):
    cases = (
        f"<testcase classname={quoteattr(owner)} name={quoteattr(name)}><failure/></testcase>" for owner, name in rows
    )
    tests = unique(junit.read(f"<testsuite>{''.join(cases)}</testsuite>", locator))
    assert len({test.id for test in tests}) == len(rows)
    assert all(test.status != "passed" and test.id.startswith(function_of(test)) for test in tests)


def test_junit_expands_no_entity_but_may_quote_a_doctype(locator):
    report = '<testsuite><testcase name="{}"><![CDATA[<!DOCTYPE html>]]></testcase></testsuite>'
    assert len(junit.read(report.format("a"), locator)) == 1
    with pytest.raises(ValueError, match="DOCTYPE"):
        junit.read('<?xml version="1.0"?><!-- <a> --><!DOCTYPE a [<!ENTITY e "x">]>' + report.format("&e;"), locator)
