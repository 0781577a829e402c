import ast
from pathlib import Path

import pytest

from demur.experiments import mutants
from demur.experiments.mutants import mutants_of


def edited(path, source, changed=range(1000)):
    return {mutant.lines[1].strip() for mutant in mutants_of(path, source, changed)}


FUNCTIONS = {
    "a.py": (
        "def f(n):\n  save(n)\n  log.info(n > 1)\n  if n > 5:\n    return n\n  return 7",
        {"pass", "if n >= 5:", "if not (n > 5):", "return None"},
    ),
    "a.js": (
        "function f(n) {\nsave(n);\nconsole.log(n > 1);\nif (n > 5)\nreturn n;\n}",
        {"{}", "if (n >= 5)", "if (!(n > 5))", "return undefined;"},
    ),
    "a.ts": (
        "function f(n: Array<number>): boolean {\nif (n[0] === 5)\nreturn false;\n}",
        {"if (!(n[0] === 5))", "return true;"},
    ),
    "a.go": (
        'package a\nfunc f(n int) int {\nsave(n)\nlog.Printf("%v", n > 1)\nif n > 5 {\nreturn n\n}\nreturn 0\n}',
        {"{}", "if n >= 5 {", "if !(n > 5) {", "return 0"},
    ),
    "a.rs": (
        "fn f(n: u32) -> u32 {\nsave(n);\nif n > 5 {\nreturn n;\n}\nn + 1\n}\n"
        "#[cfg(test)]\nmod tests {\nfn t() { f(1); }\n}\n#[test]\n#[ignore]\nfn u() { f(2); }",
        {"();", "if n >= 5 {", "if !(n > 5) {", "return 0;", "0"},
    ),
    "A.java": (
        "class A {\nint f(int n) {\nsave(n);\nLOG.info(n > 1);\nif (n > 5)\nreturn n;\nreturn 0;\n}\n}",
        {"{}", "if (n >= 5)", "if (!(n > 5))", "return 0;"},
    ),
}


@pytest.mark.parametrize("path", FUNCTIONS)
def test_each_language(path):
    source, expected = FUNCTIONS[path]
    assert edited(path, source) == expected


@pytest.mark.parametrize(
    "source",
    [
        'def f(a: Literal[1 > 2]):\n    """Whether a > b."""\n    return None  # a > b\n',
        "if TYPE_CHECKING:\n    load()\n",
        'if __name__ == "__main__":\n    main()\n',
        "if size > 5:\n    self._logger.debug(size)\n",
        "assert a > b\n",
        "MODERN = sys.version_info[0] > 2\n",
    ],
)
def test_what_nobody_would_test_is_left_alone(source):
    assert edited("a.py", source) == set()


def test_a_boundary_that_only_picks_between_equals_stays():
    assert edited("a.py", "top = a if a > b else b\n") == {"top = a if not (a > b) else b"}
    assert edited("a.js", "if (x < 0) { x = 0; }") == {"if (!(x < 0)) { x = 0; }"}
    assert "if (x <= 0) { x = 1; }" in edited("a.js", "if (x < 0) { x = 1; }")


def test_only_changed_lines_are_edited():
    assert edited("a.py", "def f():\n    return g(\n        a > b,\n        c > d,\n    )\n", {2, 3}) == {"a >= b,"}


def test_the_rest_of_the_file_stays_as_it_was_saved():
    source = "\ufeff# 日本語 🙂\r\nok = é > 1\r\n"
    assert [mutant.text for mutant in mutants_of("a.py", source, {2})] == [source.replace(">", ">=")]


def test_python_mutants_of_real_code_compile():
    source = Path(mutants.__file__).read_text()
    found = mutants_of("a.py", source, range(1000))
    assert len(found) > 30
    assert len({ast.dump(ast.parse(text)) for text in (source, *(mutant.text for mutant in found))}) == len(found) + 1
