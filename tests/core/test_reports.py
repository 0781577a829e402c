"""The reader of answers and the checker of quotes, on whatever a model might send."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample import finding

from demur.core.calls import Request
from demur.core.report import Discovery
from demur.panel.citations import lines_of
from demur.panel.reports import Malformed, read_report

REQUEST = Request("discover", "R1", nonce="n")
REPORT = {"nonce": "n", "status": "COMPLETE", "coverage_gaps": [], "files_read": [], "findings": [finding()]}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


def read(answer):
    return read_report(answer, Discovery, REQUEST, lambda path: path)


@pytest.mark.parametrize("wrapping", ["\ufeff{}", "Done.\r\n```JSON\r\n{}\r\n```\r\n", "  ```json\n{}\n  ```\nBye."])
def test_wrapping_makes_no_difference(wrapping):
    report = REPORT | {"findings": [finding(actual="It prints ```json\n{}\n``` instead.")]}
    assert read(wrapping.replace("{}", json.dumps(report, indent=1))) == read(json.dumps(report))


@pytest.mark.parametrize(
    "answer",
    [
        json.dumps(REPORT) * 2,
        json.dumps(REPORT | {"findings": [finding()] * 21}),
        json.dumps(REPORT | {"findings": [finding(path="../outside.py")]}),
        json.dumps(REPORT | {"findings": [finding(trace=[{"path": "/etc/hosts", "line": 1, "quote": "x"}])]}),
        json.dumps(REPORT | {"findings": [finding(impact="x" * 64_000)]}),
        json.dumps(REPORT | {"findings": [finding(title="\ud800")]}),
        '{"a":' + "[" * 30_000 + "]" * 30_000 + "}",
    ],
    ids=lambda answer: str(len(answer)),
)
def test_what_breaks_a_limit_is_malformed(answer):
    with pytest.raises(Malformed):
        read(answer)


@settings(derandomize=True, deadline=None)
@given(st.sampled_from([*REPORT, *finding(), "trace", "reproduction"]), JSON)
def test_any_value_in_any_field_is_read_or_malformed(key, value):
    report = REPORT | ({key: value} if key in REPORT else {"findings": [finding(**{key: value})]})
    with contextlib.suppress(Malformed):
        assert read(json.dumps(report)).nonce == "n"


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("ab \t", max_size=6), min_size=1), st.data())
def test_a_quote_is_found_on_its_line_however_it_is_spaced(lines, data):
    at = data.draw(st.integers(0, len(lines)))
    text = "\r\n".join([*lines[:at], "  x = f(1,", "        2)", *lines[at:]])
    assert lines_of("x=f(1, 2)", text) == [at + 1]
    assert lines_of(")", text) == lines_of("x = f(1, 3)", text) == []
