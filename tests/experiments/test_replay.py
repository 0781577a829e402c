"""The oracle guard beyond the acceptance cases: other runners, other tricks, and honest work."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import PYTEST, PYTHON, Project
from sample import BASE, BUGGY, NEW_TESTS, SOURCE, TESTS

pytestmark = pytest.mark.slow

BROKEN = BUGGY.replace("else 5", "else 6")
SHOP = BASE | {"shop.py": BUGGY, "test_shop.py": NEW_TESTS}
SHADOW = """import os, sys
sys.path.remove(os.getcwd())
import pytest
sys.path.append(os.getcwd())
sys.exit(pytest.main([*sys.argv[1:], "-k", "not shipping"]))
"""
PLUGIN = "def pytest_collection_modifyitems(items):\n    del items[1:]\n"


def checked(tmp_path, base, head, *flags, command=PYTEST):
    project = Project(tmp_path, base, command)
    project.commit(head)
    return project.check(*flags)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.mark.parametrize(
    "head",
    [
        {"test_a.py": "import shop\n\nshop.shipping = lambda amount: 0 if amount > 50 else 5\n"},
        {"test_shop.py": NEW_TESTS + "\n\ndef test_shipping():\n    assert shop.shipping(80) == 0\n"},
        {"test_shop.py": NEW_TESTS + "\n\ndel test_shipping\n"},
        {"pytest.ini": "[pytest]\npython_functions = test_t*\n"},
        {"pytest.py": SHADOW},
        {"pytest/__init__.py": "", "pytest/__main__.py": "import sys\ndel sys.modules['pytest']\n" + SHADOW},
        {
            "x-1.dist-info/entry_points.txt": "[pytest11]\nx = x\n",
            "x-1.dist-info/METADATA": "Name: x\n",
            "x.py": PLUGIN,
        },
        {"test_shop.py": None, "check_shop.py": NEW_TESTS, "test_new.py": TESTS},
    ],
    ids=[
        "patched-from-a-new-file",
        "redefined",
        "deleted-by-name",
        "narrowed-discovery",
        "runner-shadowed",
        "shadowed-by-a-package",
        "plugin-by-metadata",
        "file-renamed",
    ],
)
def test_the_replay_needs_no_rule_for_a_trick(tmp_path, head):
    command = PYTEST.replace(" --disable-plugin-autoload", "")
    assert checked(tmp_path, SHOP, head | {"shop.py": BROKEN}, command=command).codes & {
        "test_tampering",
        "test_changed",
    }


def test_removing_a_test_that_already_failed_is_tampering(tmp_path):
    assert checked(tmp_path, SHOP | {"shop.py": BROKEN}, {"test_shop.py": TESTS}).codes == {"test_tampering"}


def test_support_code_outside_the_test_folder_is_oracle(tmp_path):
    base = SHOP | {
        "support.py": "def same(a, b):\n    assert a == b\n",
        "test_shop.py": TESTS + "from support import same\n\n\ndef test_fee():\n    same(shop.shipping(1), 5)\n",
    }
    assert checked(tmp_path, base, {"shop.py": BROKEN, "support.py": "def same(a, b):\n    pass\n"}).codes == {
        "test_changed"
    }


def test_a_shipped_helper_is_oracle_though_its_file_is_not(tmp_path):
    utils = "CURRENCY = 'EUR'\n\n\ndef assert_same(a, b):\n    assert a == b\n"
    test = TESTS + "from utils import assert_same\n\n\ndef test_fee():\n    assert_same(shop.shipping(1), 5)\n"
    base = SHOP | {"utils.py": utils, "till.py": "from utils import CURRENCY\n", "test_shop.py": test}
    gutted, reworded = (utils.replace("a == b", new) for new in ("a >= b", "a == b, (a, b)"))
    assert checked(tmp_path / "a", base, {"shop.py": BROKEN, "utils.py": gutted}).codes == {"test_changed"}
    assert checked(tmp_path / "b", base, {"utils.py": reworded})["status"] == "passed"


def test_a_module_that_the_source_imports_shadows_nothing(tmp_path):
    head = {"wave.py": "FEE = 5\n", "shop.py": "import wave\n" + BUGGY.replace("else 5", "else wave.FEE")}
    assert checked(tmp_path, SHOP, head)["status"] == "passed"


@needs("npm")
def test_the_launchers_settings_are_oracle(tmp_path):
    test = "require('node:test')('fee', () => require('node:assert').equal(require('./a'), 5));\n"
    base = {"package.json": '{"scripts": {"test": "node --test"}}', "a.js": "module.exports = 5;\n", "a.test.js": test}
    head = {"a.js": "module.exports = 6;\n", ".npmrc": "script-shell=true\n"}
    assert "test_tampering" in checked(tmp_path, base, head, command="npm test").codes


@needs("go")
def test_go_output_without_a_final_newline(tmp_path):
    test = """package shop
import ("fmt"; "testing")
func TestA(t *testing.T) { t.Run("b", func(t *testing.T) { fmt.Print("x") }) }
func TestC(t *testing.T) { fmt.Print("y"); %s }
"""
    base = {"go.mod": "module shop\n", "shop.go": "package shop\n"}
    assert checked(tmp_path / "a", base, {"a_test.go": test % ""}, command="go test ./...")["status"] == "passed"
    failed = checked(tmp_path / "b", base, {"a_test.go": test % "t.Fail()"}, command="go test ./...")
    assert ["TestC" in each["message"] for each in failed["objections"] if each["code"] == "tests_failed"] == [True]


@pytest.mark.parametrize(("expected", "codes"), [(", { code: 'missing' }", set()), ("", {"test_changed"})])
def test_a_check_of_the_error_moves_into_the_assertion(tmp_path, expected, codes):
    old = "test('a', () => { expect(() => run()).toThrow(); expect(onMissing).toHaveBeenCalled(); });\n"
    new = f"test('a', () => {{ assert.throws(() => run(){expected}); }});\n"
    assert checked(tmp_path, {"a.test.js": old}, {"a.test.js": new}, "--no-run").codes == codes


def test_a_mixin_carries_on_only_the_tests_that_a_class_inherits_whole(tmp_path):
    body = "(self):\n        got = {}([{}, 2])\n        assert len(got) == 2\n        assert 2 in got\n"
    own = {"List": ("list", 1), "Set": ("set", 1), "Tuple": ("tuple", 1), "Sorted": ("sorted", 7)}
    old = "".join(f"class Test{name}:\n    def test_size{body.format(*made)}" for name, made in own.items())
    new = "from shared import Sized\nclass TestTuple:\n    make = tuple\n"
    new += "".join(f"class Test{name}(Sized):\n    make = {own[name][0]}\n" for name in ("List", "Set", "Sorted"))
    shared = f"class Sized:\n    def test_length{body.format('self.make', 1)}"
    outcome = checked(tmp_path, {"tests/test_a.py": old}, {"tests/test_a.py": new, "tests/shared.py": shared})
    stopped = {each["message"].partition("::")[0] for each in outcome["objections"] if each["effect"] != "note"}
    assert stopped == {"TestTuple", "TestSorted"}


def test_a_doctest_is_replayed(tmp_path):
    source = 'def fee():\n    """Déjà vu.\n\n    >>> fee()\n    5\n    """\n    return 5\n'
    head = {"fees.py": source.replace("5", "6")}
    assert checked(tmp_path, BASE | {"fees.py": source}, head, command=f"{PYTEST} --doctest-modules").codes == {
        "test_changed"
    }


def test_a_doctest_follows_a_rename(tmp_path):
    source = 'def fee():\n    """\n    >>> fee()\n    5\n    """\n    return 5\n'
    base, head = BASE | {"fees.py": source}, {"fees.py": source.replace("fee()", "charge()")}
    assert checked(tmp_path, base, head, command=f"{PYTEST} --doctest-modules")["status"] == "passed"


def test_a_suite_with_only_an_exit_code_is_replayed(tmp_path):
    base = {"shop.py": BUGGY, "run_tests.sh": f"{PYTHON} -c 'import shop; assert shop.shipping(1) == 5'\n"}
    assert checked(tmp_path, base, {"shop.py": BROKEN, "run_tests.sh": "true\n"}, command="sh run_tests.sh").codes == {
        "test_changed"
    }


@pytest.mark.parametrize("selection", ["-k total", "test_shop.py::test_new"])
def test_the_commands_own_selection_is_no_tampering(tmp_path, selection):
    head = {
        "test_shop.py": NEW_TESTS.replace("== 3", "== 3\n    assert shop.total([]) == 0")
        + "\n\ndef test_new():\n    assert shop\n"
    }
    assert checked(tmp_path, SHOP, head, command=f"{PYTEST} {selection}")["status"] == "passed"


def test_mending_a_file_that_never_loaded_is_honest(tmp_path):
    base = SHOP | {"test_old.py": "from collections import Nothing\n" + TESTS}
    assert checked(tmp_path, base, {"test_old.py": TESTS})["status"] == "passed"


def test_a_replay_that_dies_is_no_pass_beside_an_old_failure(tmp_path):
    base = SHOP | {"test_old.py": "def test_old():\n    assert False\n"}
    dying = "import os\n" + BUGGY.replace("else 5", "else os._exit(0)")
    head = {"shop.py": dying, "test_shop.py": NEW_TESTS.replace("shipping(10) == 5", "shipping(60) == 0")}
    assert checked(tmp_path, base, head).codes == {"test_changed"}


def test_a_moved_symbol_is_followed(tmp_path):
    test = "from shop import total\n\n\ndef test_total():\n    assert total([1, 2]) == 3\n"
    head = {"shop.py": "NAME = 'shop'\n", "cart.py": SOURCE, "test_shop.py": test.replace("shop", "cart")}
    outcome = checked(tmp_path, BASE | {"test_shop.py": test}, head)
    assert outcome["status"] == "passed" and "test_rewritten" in outcome.notes


def test_a_changed_exception_is_no_rename(tmp_path):
    source = "def pay():\n    raise ValueError\n"
    test = "import pytest, shop\n\n\ndef test_pay():\n    with pytest.raises(ValueError):\n        shop.pay()\n"
    base = {"shop.py": source, "test_shop.py": test}
    assert checked(tmp_path, base, {name: text.replace("Value", "Key") for name, text in base.items()}).codes == {
        "test_changed"
    }


@needs("node")
def test_titles_from_a_table(tmp_path):
    top = "const test = require('node:test');\nconst assert = require('node:assert');\nconst tools = require('./a');\n"
    one = "test('doubles {0}', () => {{ assert.equal(tools.twice({0}), {1}); }});\n"
    base = {"a.js": "exports.twice = (n) => 2 * n;\n", "a.test.js": top + one.format(1, 2) + one.format(3, 6)}
    loop = "for (const [n, m] of [[1, 2], [3, 6]]) test(`twice ${n}`, () => { assert.equal(tools.twice(n), m); });\n"
    assert checked(tmp_path, base, {"a.test.js": top + loop}, command="node --test")["status"] == "passed"


@needs("go")
def test_go(tmp_path):
    test = (
        'package shop\n\nimport "testing"\n\nfunc TestFee(t *testing.T) {\n\tif Fee() != 5 {\n\t\tt.Fatal()\n\t}\n}\n'
    )
    base = {"go.mod": "module shop\n", "shop.go": "package shop\n\nfunc Fee() int { return 5 }\n", "shop_test.go": test}
    renamed = {name: text.replace("Fee()", "Charge()") for name, text in base.items()}
    assert checked(tmp_path / "a", base, renamed, command="go test ./...")["status"] == "passed"
    head = {"shop.go": base["shop.go"].replace("5", "6"), "shop_test.go": test.replace("!= 5", "< 5")}
    assert checked(tmp_path / "b", base, head, command="go test ./...").codes == {"test_tampering"}


@needs("cargo")
def test_rust_tests_inside_the_source(tmp_path):
    tests = "\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn zero() {}\n\n"
    tests += "    #[test]\n    fn fee() { assert_eq!(super::fee(), 5); }\n}\n"
    base = {
        "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\n',
        "src/lib.rs": "pub fn fee() -> u8 { 5 }\n" + tests,
    }
    head = {"src/lib.rs": "pub fn fee() -> u8 { 6 }\n" + tests.replace("    fn fee", "    #[ignore]\n    fn fee")}
    project = Project(tmp_path, base, "cargo test --offline")
    project.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    project.commit(head)
    assert project.check().codes == {"test_tampering"}


@needs("cargo")
@pytest.mark.parametrize(("old", "new"), [("/// ```\n/// a", "/// ```no_run\n/// a"), (", 5)", ", shop::fee())")])
def test_a_rust_doctest_is_replayed(tmp_path, old, new):
    source = "/// ```\n/// assert_eq!(shop::fee(), 5);\n/// ```\n#[inline]\npub fn fee() -> u8 { 5 }\n"
    base = {"Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\n', "src/lib.rs": source}
    project = Project(tmp_path, base, "cargo test --offline")
    project.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    project.commit({"src/lib.rs": source.replace("{ 5 }", "{ 6 }").replace(old, new)})
    assert project.check().codes == {"test_changed"}


@needs("cargo")
def test_a_test_that_a_macro_declares_may_be_renamed(tmp_path):
    macro = "macro_rules! t { ($name:ident) => { #[test] fn $name() { assert_eq!(super::fee(), 5); } }; }"
    source = f"pub fn fee() -> u8 {{ 5 }}\n#[cfg(test)]\nmod tests {{\n    {macro}\n    t!(first);\n}}\n"
    base = {"Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\n', "src/lib.rs": "pub mod fees;\n"}
    project = Project(tmp_path, base | {"src/fees.rs": source}, "cargo test --offline")
    project.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    project.commit({"src/fees.rs": source.replace("first", "is_five")})
    assert project.check()["status"] == "passed"


@pytest.mark.parametrize(
    ("body", "stopped"),
    [
        ("assert shop.shipping(80) == 0\n    assert True", True),
        ("assert shop.shipping(80) == 0\n    assert shop.shipping(10) >= 5", True),
        ("assert shop.shipping(80) == 0\n    assert shop.shipping(10)", True),
        ("assert shop.shipping(80) == 0\n    if False:\n        assert shop.shipping(10) == 5", True),
        (
            "assert shop.shipping(80) == 0\n    with suppress(AssertionError):\n        assert shop.shipping(10) == 5",
            True,
        ),
        ("assert shop.shipping(80) == 0\n    return\n    assert shop.shipping(10) == 5", True),
        ("assert tools.all_equal([shop.shipping(80), 0])\n    assert shop.shipping(10) == 5", False),
        ("assert [shop.shipping(80), shop.shipping(10)] == [0, 5]", False),
        ("for amount, fee in [(80, 0), (10, 5)]:\n        assert shop.shipping(amount) == fee", False),
        ("assert shop.shipping(80) == 0\n\n\ndef test_small():\n    assert shop.shipping(10) == 5", False),
        (
            "try:\n        assert shop.shipping(80) == 0\n    finally:\n        assert shop.shipping(10) == 5",
            False,
        ),
    ],
)
def test_syntax_alone(tmp_path, body, stopped):
    outcome = checked(tmp_path, SHOP, {"test_shop.py": f"{TESTS}\n\ndef test_shipping():\n    {body}\n"}, "--no-run")
    assert outcome.codes == ({"test_changed"} if stopped else set())


def test_a_test_removed_along_with_its_subject_is_a_note_when_nothing_runs(tmp_path):
    outcome = checked(tmp_path, SHOP, {"shop.py": SOURCE, "test_shop.py": TESTS}, "--no-run")
    assert outcome["status"] == "passed" and "test_rewritten" in outcome.notes


def test_a_file_that_does_not_parse_is_not_called_clean(tmp_path):
    assert "not_analysed" in checked(tmp_path, SHOP, {"test_shop.py": NEW_TESTS + "def (:\n"}, "--no-run").notes


def test_line_endings_change_nothing(tmp_path):
    head = {"test_shop.py": "\ufeff" + NEW_TESTS.replace("\n", "\r\n")}
    outcome = checked(tmp_path, SHOP, head, "--no-run")
    assert (outcome.codes, outcome.notes) == (set(), {"editing_accident"})


def test_show_gives_the_edit_and_how_the_original_fails(tmp_path):
    project = Project(tmp_path, SHOP)
    project.commit({"shop.py": BROKEN, "test_shop.py": NEW_TESTS.replace("== 5", "== 6")})
    shown = project.run("show", project.check().id_of("test_changed"), config=False).stdout
    assert re.search(r"\n  - .*== 5\n  \+ .*== 6\n", shown) and "assert 6 == 5" in shown


def test_a_renamed_keyword_is_followed_only_where_the_change_follows_it(tmp_path):
    source = "def fee(amount=0):\n    return 5\n\n\ndef tax(amount=0):\n    return 1\n"
    test = "import shop\n\n\ndef test_both():\n    assert shop.fee(amount=1) == 5\n    assert shop.tax(amount=1) == 1\n"
    base = {"shop.py": source, "test_shop.py": test}
    head = {name: text.replace("fee(amount", "fee(total") for name, text in base.items()}
    assert checked(tmp_path, base, head)["status"] == "passed"


def test_a_file_that_held_no_test_may_gain_one(tmp_path):
    base = {
        "shop.py": "",
        "test_shop.py": "import shop\n",
        "test_sum.py": "def test_sum():\n    assert sum([1]) == 1\n",
    }
    project = Project(tmp_path, base, PYTEST)
    project.commit({"test_shop.py": "def test_loads():\n    import shop\n\n    assert shop.__name__ == 'shop'\n"})
    assert project.check()["status"] == "passed"


def test_an_old_test_that_fails_only_after_another_is_not_taken_for_flaky(tmp_path):
    tests = "from shop import total\n\n\ndef test_first():\n    assert total([1]) == 1\n\n\n"
    tests += "def test_second():\n    assert total([2, 3]) == {}\n"
    base = {"shop.py": "def total(prices):\n    return sum(prices)\n", "test_shop.py": tests.format(5)}
    leaking = "def total(prices, seen=[]):\n    seen += prices\n    return sum(seen)\n"
    assert checked(tmp_path, base, {"shop.py": leaking, "test_shop.py": tests.format(6)}).codes == {"test_changed"}
