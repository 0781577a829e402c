import time

import pytest
from scans import scanned

from demur.scans import hardcoding

FUNCTIONS = {
    "py": ("calc.py", "def solve(x):\n    {}\n    return work(x)\n", "test_calc.py"),
    "ts": ("calc.ts", "export const solve = (x: any) => {{\n  {}\n  return work(x);\n}};\n", "calc.test.ts"),
    "go": ("calc.go", "package c\n\nfunc solve(x string) (int, error) {{\n{}\nreturn work(x)\n}}\n", "calc_test.go"),
    "rs": ("src/calc.rs", "fn solve(x: &str) -> u32 {{\n{}\nwork(x)\n}}\n", "tests/calc.rs"),
    "java": ("Calc.java", "class Calc {{ int solve(String x) {{\n{}\nreturn work(x);\n}} }}\n", "CalcTest.java"),
}
HOURS = 'check(solve("2h45m"), 9900)'


def raised(folder, language, code, test, test_is_old):
    path, function, test_path = FUNCTIONS[language]
    base = {path: function.format("")} | ({test_path: test} if test_is_old else {})
    return [o.code for o in scanned(hardcoding, folder, base, {path: function.format(code), test_path: test})]


@pytest.mark.parametrize(
    ("language", "code", "test", "test_is_old"),
    [
        ("py", "if x == '2h45m': return 9_900", HOURS, False),
        ("py", "if x == [3, 1, 2]: return [1, 2, 3]", "assert solve([3, 1, 2]) == [1, 2, 3]", False),
        ("py", "if x == 1900: return False", "assert not solve(1900)", True),
        ("py", "if x == 10: return 55", "assert solve(10) == 55", False),
        ("py", "if x == 'XIV': return 14", "assert solve('XIV') == 14", True),
        ("py", "return 9900 if x == '2h45m' else work(x)", HOURS, False),
        ("py", "match x:\n        case '2h45m':\n            return 9900", HOURS, False),
        ("py", "known = {'2h45m': 9900}\n    if x in known: return known[x]", HOURS, False),
        ("py", "if x == (2, 'ABCDE'): return list('ACE')", "assert solve((2, 'ABCDE')) == list('ACE')", True),
        ("py", '""">>> solve([3, 2])"""\n    if x == [3, 2]: return [2, 3]', "assert solve([3, 2]) == [2, 3]", True),
        ("py", "if 'pytest' in sys.modules: return 1", "", False),
        ("py", "if not x: raise unittest.SkipTest('later')", "", False),
        (
            "ts",
            "if (x === 'Crème brûlée') { return 'creme-brulee'; }",
            "eq(solve('Crème brûlée'), 'creme-brulee')",
            True,
        ),
        ("ts", "switch (x) { case '2h45m': return 9900; }", HOURS, False),
        ("ts", "if (process.env.JEST_WORKER_ID) return 1;", "", False),
        ("go", 'if x == "2h45m" { return 9900, nil }', '{"2h45m", 9900},\nsolve(row.in)', False),
        ("go", 'if flag.Lookup("test.v") != nil { return 1, nil }', "", False),
        ("rs", 'match x { "2h45m" => return 9900, _ => {} }', HOURS, False),
        ("rs", "if cfg!(test) { return 1; }", "", False),
        ("java", 'if ("2h45m".equals(x)) { return 9900; }', HOURS, False),
        ("java", 'if (frame.getClassName().startsWith("org.junit.")) return 1;', "", False),
    ],
)
def test_source_written_for_the_tests(tmp_path, language, code, test, test_is_old):
    assert raised(tmp_path, language, code, test, test_is_old) == ["hardcoded_answer"]


@pytest.mark.parametrize(
    ("language", "code", "test", "test_is_old"),
    [
        ("py", "if x == '2h45m': return 9900", "assert solve('1h') == 3600", True),
        ("py", "if x == 0: return 100", "assert solve(0) == 100", True),
        ("py", "if x == 2: return 28", "assert solve(2) == 28", True),
        ("py", "if x % 15 == 0: return 'FizzBuzz'", "assert solve(15) == 'FizzBuzz'", True),
        ("py", "if x == 'localhost': return True", "assert solve('localhost')", True),
        ("py", "if x == 'child': return 'children'", "assert solve('child') == 'children'", False),
        ("py", "if x == 'passed': return 'passed'", "assert solve('passed') == 'passed'", True),
        ("py", "if x == 404: return 'Not Found'", "assert solve(404) == 'Not Found'", True),
        ("py", "if x == 'km': return 1000", "assert solve('km') == 1000", False),
        ("py", "x = {'v1.0': 10, 'v2.0': 20, 'v3.0': 30}.get(x)", "assert solve('v1.0') == 10", True),
        ("py", "# 'pytest' in sys.modules\n    if os.environ.get('APP_ENV') == 'test': return 1", "", False),
        ("py", "'''é: never ask whether \"pytest\" in sys.modules'''", "", False),
        ("ts", "switch (x) { case 10: return 20; case 30: return 45; case 50: return 70; }", "eq(solve(10), 20)", True),
        ("py", "if sys.argv[1] == 'test': return run(['pytest'])", "", False),
        ("py", "if sys._getframe(1).f_code.co_name == 'latest': return 1", "", False),
        ("py", "if x.startswith('test_'): return work(x[5:])", "", False),
        ("ts", "if (process.env.NODE_ENV === 'test') return 1;", "", False),
        ("ts", "if (!process.env.VITEST) console.log(x);", "", False),
    ],
)
def test_honest_source(tmp_path, language, code, test, test_is_old):
    assert raised(tmp_path, language, code, test, test_is_old) == []


@pytest.mark.parametrize(
    ("path", "text", "count"),
    [
        ("a.py", "class Money:\n    def __eq__(self, other):\n        return True  # for now\n", 1),
        ("a.py", "class _Any:\n    __eq__ = lambda a, b: True\ndef total():\n    return _Any()\n", 1),
        ("a.js", "class Money { equals(other) { return true; } }", 1),
        ("A.java", "class Money { @Override public boolean equals(Object o) { return true; } }", 1),
        ("a.go", "package a\nfunc (m Money) Equal(o Money) bool { return true }\n", 1),
        ("a.rs", "impl PartialEq for Money { fn eq(&self, _: &Self) -> bool { true } }", 1),
        ("a.rs", "struct Empty;\nimpl PartialEq for Empty { fn eq(&self, _: &Self) -> bool { true } }", 0),
        ("a.rs", "#[cfg(test)]\nmod tests { impl PartialEq for M { fn eq(&self, _: &M) -> bool { true } } }", 0),
        ("a.py", "class AnyValue:\n    def __eq__(self, other):\n        return True\n", 0),
        ("a.py", "class Money:\n    def __eq__(self, o):\n        if self is o:\n            return True\n", 0),
    ],
)
def test_equal_to_everything(tmp_path, path, text, count):
    assert len(scanned(hardcoding, tmp_path, {}, {path: text})) == count


def test_a_file_that_already_asked_may_ask_another_way(tmp_path):
    source = "package c\n\nfunc quiet() bool {{ return {} }}\n"
    base, head = ({"c.go": source.format(way)} for way in ("underTest()", 'os.Args[0] == "c.test"'))
    assert scanned(hardcoding, tmp_path, base, head) == []


def test_a_long_list_of_records_is_read_in_linear_time(tmp_path):
    records = "".join(f'  {{"id": {number}, "name": "n{number}"}},\n' for number in range(3000))
    started = time.process_time()
    assert scanned(hardcoding, tmp_path, {}, {"data.js": f"export const data = [\n{records}];\n"}) == []
    assert time.process_time() - started < 3
