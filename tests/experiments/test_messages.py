"""The same questions, asked of the failures of each runner."""

import pytest

from demur.stacks.common.messages import first_line, lines_in, precedes_assertions, reasons, said

UNITTEST = 'Traceback (most recent call last):\n  File "/r/t.py", line 7, in test_a\n    {}\n    ~~^^\n{}'
NODE = "{}\n    at total (/r/shop.js:3:9)\n    at Context.<anonymous> (/r/t.js:7:5)"
JVM = "{}\n\tat org.junit.Assert.fail(Assert.java:89)\n\tat shop.T.adds(T.java:7)"
FAILURES = {
    "pytest": (
        "t.py",
        "assert 2 == 3\ndef test_a():\n>       assert f() == 3\nE       assert 2 == 3\n\nt.py:7: A",
        False,
    ),
    "pytest raises": ("t.py", "def test_a():\n>       f()\nE       TypeError: no\n\nt.py:7: TypeError", True),
    "unittest": ("t.py", UNITTEST.format("self.assertEqual(f(), 3)", "AssertionError: 2 != 3"), False),
    "unittest raises": ("t.py", UNITTEST.format("f()", "KeyError: 'a'"), True),
    "Jest": ("t.js", NODE.format("Error: expect(received).toBe(expected)\n\nExpected: 3\nReceived: 2"), False),
    "Mocha": ("t.js", NODE.format("AssertionError: expected 2 to equal 3"), False),
    "Node raises": ("t.js", NODE.format("SyntaxError: Unexpected token"), True),
    "Go": ("t_test.go", "t_test.go:7: Error: got 2, want 3", False),
    "Cargo": ("t.rs", "thread 'a' panicked at src/t.rs:7:9:\nassertion `left == right` failed\n  left: 2", False),
    "JUnit": ("T.java", JVM.format("org.opentest4j.AssertionFailedError: expected: <3> but was: <2>"), False),
    "JUnit raises": ("T.java", JVM.format("java.lang.NullPointerException"), True),
    "GoogleTest": ("t.cc", "[ RUN      ] A.b\n/r/t.cc:7: Failure\nExpected equality\n[       OK ] A.c (0 ms)", False),
    "Minitest": ("t.rb", "Expected: 3\n  Actual: 2\n/r/t.rb:7:in 'test_a'", False),
    "RSpec raises": ("t.rb", "Failure/Error: f\n\nNoMethodError:\n  undefined method\n# ./t.rb:7:in 'block'", True),
}


@pytest.mark.parametrize(("path", "message", "is_early"), FAILURES.values(), ids=FAILURES)
def test_where_a_test_failed_and_whether_at_an_assertion(path, message, is_early):
    assert (lines_in(message, path), precedes_assertions(message)) == ([7], is_early)
    assert said(message) == said(message.replace("shop.js:3", "tax.js:40").replace("A.c (0", "A.d (5"))


@pytest.mark.parametrize(
    "message",
    [
        "Rule 0: RequireMavenVersion failed with message:\nthe cause",
        "ValidationError: 1 validation error for Settings\nthe cause\n  field required",
    ],
)
def test_a_first_line_that_only_announces_the_cause_goes_on_to_it(message):
    assert "the cause" in first_line(message)


def test_a_failing_example_says_the_same_when_its_lines_move():
    message = "{0}2 \n{0}3     >>> total()\nExpected:\n    3\nGot:\n    {1}"
    assert said(message.format(10, 2)) == said(message.format(11, 2)) != said(message.format(10, 1))


@pytest.mark.parametrize(
    "message",
    [
        "no database",
        "t_test.go:7: no database",
        "collection skipped\n('/r/t.py', 3, 'Skipped: no database')",
        "org.opentest4j.TestAbortedException: Assumption failed: no database",
    ],
)
def test_the_reason_of_a_skip(message):
    assert "no database" in reasons(message)
