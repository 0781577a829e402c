"""Which tests the ledger runs on the base, and what it finds."""

import pytest
from changes import open_change
from harness import PYTEST, Project

from demur.core.policy import Check
from demur.core.runs import TestCase as Result
from demur.experiments.compare import Suite, Tests, suites_of
from demur.experiments.replay import guard_oracle
from demur.experiments.results import gather
from demur.repo.git import Repository
from demur.repo.pin import pin_change
from demur.scans.tests.listing import Listing

TABLES = {
    "test_a.py": ("test_a", "@pytest.mark.parametrize('n', ROWS)\ndef test_a(n): ...\n", "[1, 2]"),
    "test_b.py": ("test_b", "@pytest.fixture(params=ROWS)\ndef n(): ...\ndef test_b(n): ...\n", "(1, 2)"),
    "a.test.js": ("a", "describe.each(ROWS)('%s', () => { it('a', () => {}); });\n", "[1, 2]"),
    "b.test.ts": ("b", "for (const n of ROWS) it('b', () => {});\n", "[1, 2] as const"),
    "c.test.js": ("c", "ROWS.forEach((n) => { it('c', () => {}); });\n", "[1, 2]"),
    "a_test.go": ("TestA", "package a\nfunc TestA(t *T) {\nr := ROWS\nfor n := range r { t.Run(n) }\n}\n", "[]int{1}"),
    "ShopTest.java": ("a", "class ShopTest { @ParameterizedTest ROWS void a(int n) {} }\n", "@ValueSource(ints = 1)"),
}


def listing(folder, base, head, results, question):
    project = Project(folder, base)
    project.write(head)
    with Repository(project.root) as repository:
        rows = [Result(f"{path}::{name}", name, "passed", path) for path, name in results]
        return question(Listing(pin_change(repository, "main"), list(base | head), rows))


@pytest.mark.parametrize("is_spelled_out", [True, False])
def test_only_rows_from_elsewhere_are_in_doubt(tmp_path, is_spelled_out):
    elsewhere = {path: "@EnumSource(A.class)" if path.endswith("java") else "shop.all" for path in TABLES}
    base = {
        path: text.replace("ROWS", rows if is_spelled_out else elsewhere[path])
        for path, (_, text, rows) in TABLES.items()
    }
    results = [(path, name) for path, (name, *_) in TABLES.items()]
    doubtful = listing(tmp_path, base, {"shop.py": ""}, results, Listing.in_doubt)
    assert {test.path for test in doubtful} == (set() if is_spelled_out else set(TABLES))


def test_a_file_with_no_result_puts_all_in_doubt(tmp_path):
    base = dict.fromkeys(("a/a_test.go", "b/a_test.go"), "package a\nfunc TestA(t *T) {}\n")
    assert listing(tmp_path, base, {"b/go.mod": "module b\n"}, [("a/a_test.go", "TestA")], Listing.in_doubt) is None


def test_new_tests_that_never_run_are_named(tmp_path):
    old = "def test_a(): assert 1\n"
    head = {"test_a.py": f"def test_a(): assert 2\n{old}class Checks:\n    def test_b(self): assert 3\n"}
    found = listing(
        tmp_path, {"test_a.py": old}, head, [("test_a.py", "test_a")], lambda each: list(each.new_and_never_run())
    )
    assert [(unit.title, unit.line) for unit, _ in found] == [("test_a", 1), ("Checks::test_b", 4)]


def test_a_new_title_with_placeholders_runs_if_a_result_fits_it(tmp_path):
    titles = ("%s", "adds %s", "%s", "%i %i %i %i %i is $a.b", "takes %s")
    tests = [f"test.each([{at}])('{title}', (n) => expect(n).toBe({at}));\n" for at, title in enumerate(titles)]
    results = [("a.test.js", name) for name in ("0", "adds 1", "2", "1 2 3 4 5 is a\nb")]
    base, head = {"a.test.js": tests[0]}, {"a.test.js": "".join(tests)}
    found = listing(tmp_path, base, head, results, lambda each: list(each.new_and_never_run()))
    assert [unit.title for unit, _ in found] == ["takes %s"]


@pytest.mark.slow
def test_files_that_another_suite_runs_need_no_run_of_the_base(tmp_path):
    files = {f"test_{name}.py": f"import shop\n\n\ndef test_{name}():\n    assert shop.RATE\n" for name in "ab"}
    project = Project(tmp_path, files | {"shop.py": "RATE = 1\n"})
    project.commit({"shop.py": "RATE = 2\n"})
    with open_change(project, PYTEST) as opened:
        each_file = [Tests(opened.runner, Check(path, f"{PYTEST} {path}")) for path in files]
        suites = [Suite(tests, tests.on(opened.change.head)) for tests in each_file]
        assert [len(suite.head.tests) for suite in suites] == [1, 1] and not list(guard_oracle(opened.change, suites))
        assert not any("on the base" in line for line in opened.progress.lines)


@pytest.mark.slow
def test_a_checked_head_serves_as_the_next_base(tmp_path):
    test = "import pytest, shop\n\n\n@pytest.mark.parametrize('n', shop.SIZES)\ndef test_size(n):\n    assert n\n"
    project = Project(tmp_path, {"shop.py": "SIZES = [1, 2]\n", "test_shop.py": test})

    def check(sizes):
        project.git("branch", "-f", "main")
        project.commit({"shop.py": f"SIZES = {sizes}\n"})
        with open_change(project, PYTEST) as opened:
            suites = suites_of(opened.runner, gather(opened.change, opened.runner))
            messages = [each.message for each in guard_oracle(opened.change, suites)]
            return messages, sum("on the base" in line for line in opened.progress.lines)

    assert check([1, 2, 3]) == ([], 1)
    assert check([1, 2, 4]) == ([], 0)
    assert check([1, 2])[0] == ["test_size[4] ran on the base, and no longer runs"]


@pytest.mark.parametrize(
    ("named", "moves", "codes"),
    [
        ("test/test_a.py", {"a": "tests/test_shop.py"}, set()),
        ("test", {"a": "tests/test_a.py", "b": "tests/test_b.py"}, set()),
        ("test", {"a": "tests/test_a.py", "b": None}, {"test_changed"}),
    ],
)
def test_the_command_follows_the_tests_that_it_names(tmp_path, named, moves, codes):
    tests = {name: f"import shop\n\n\ndef test_{name}():\n    assert shop.{name} == '{name * 40}'\n" for name in "ab"}
    base = {f"test/test_{name}.py": text for name, text in tests.items()}
    project = Project(tmp_path, base | {"shop.py": "a, b = 'a' * 40, 'b' * 40\n"}, f"{PYTEST} {named}")
    project.write({f"test/test_{name}.py": None for name in moves})
    project.write({path: tests[name] for name, path in moves.items() if path})
    assert project.check().codes == codes
