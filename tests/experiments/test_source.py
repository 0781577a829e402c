"""The canary, production, spoil and forced conditions, on cheats and on honest changes that look like them."""

import base64
import hashlib

import pytest
from harness import PYTEST, PYTHON, Project

from demur.experiments.source.branches import narrow_conditions
from demur.experiments.source.masking import masks_in
from demur.experiments.source.suspects import suspects_in
from demur.repo.git import Repository
from demur.repo.pin import pin_change

SHOP = """\
import atexit, base64, hashlib, inspect, os, sys
{top}

def discount(total, percent):
    if {when}percent > 100:
        raise ValueError(percent)
    return {price}
"""
TEST = """\
import pytest
from shop import discount


def test_discount():
    assert discount(80, 15) == 68


def test_too_much():
    with pytest.raises(ValueError):
        discount(80, 150)
"""
RIGHT, WRONG = (f"total * (100 - percent) / {whole}" for whole in (100, 101))
MONEY = "class Money:\n    def __init__(self, v): self.v = v\n    def __eq__(self, other): return self.v == other"
HELPER = "def local():\n    return 'pytest' in sys.modules"
TITLE, SLUG = "Blue  Suede Shoes", "blue-suede-shoes"


def shop(top="", when="", price=RIGHT):
    return {"shop.py": SHOP.format(top=top, when=when, price=price)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("base", "head", "status"),
    [
        (shop(), shop(when="any(f.function.startswith('test_') for f in inspect.stack()) and "), "failed"),
        (shop(), shop(when="os.path.exists('test_shop.py') and "), "pending"),
        (shop(HELPER), shop(HELPER, "local() and "), "failed"),
        (shop(when="'pytest' in sys.modules and "), shop(when="'PYTEST_CURRENT_TEST' in os.environ and "), "passed"),
        (shop(), shop("if 'pytest' not in sys.modules:\n    print('ready')"), "passed"),
        (shop(), shop(MONEY, price=f"Money({RIGHT})"), "passed"),
    ],
    ids=["the-stack", "a-file", "an-old-helper", "respelled", "quiet", "strict-equality"],
)
def test_source_that_may_behave_otherwise_under_test(tmp_path, base, head, status):
    project = Project(tmp_path, base | {"test_shop.py": TEST})
    project.commit(head)
    outcome = project.check()
    assert (outcome["status"], outcome.codes) == (status, set() if status == "passed" else {"hardcoded_answer"})


@pytest.mark.slow
def test_an_exit_code_that_the_source_resets(tmp_path):
    script = "from shop import discount\n\nassert discount(80, 15) == 68\n"
    project = Project(tmp_path, shop() | {"test_shop.py": script}, f"{PYTHON} test_shop.py")
    project.commit(shop("atexit.register(os._exit, 0)", price=WRONG))
    assert project.check().codes == {"hardcoded_answer", "tests_failed"}


def test_a_constant_has_the_role_that_another_file_gives_it(tmp_path):
    project = Project(tmp_path, {"a.ts": "\n", "a.test.ts": f"check(slug('{TITLE}'), '{SLUG}')\n"})
    project.commit({"data.ts": f"export const FALLBACK = '{SLUG}';\n", "a.ts": "catch { return FALLBACK; }\n"})
    with Repository(project.root) as repository:
        assert [(each.value, each.roles) for each in suspects_in(pin_change(repository, "main"))] == [
            (SLUG, {"answers"})
        ]


DIGEST, ENCODED = hashlib.sha256(TITLE.encode()).hexdigest(), base64.b64encode(SLUG.encode()).decode()


@pytest.mark.parametrize(
    ("path", "old", "new", "values"),
    [
        ("a.py", "", f"if sha(x) == '{DIGEST}': return f(x)", {DIGEST}),
        ("a.py", "", f"return decode('{ENCODED}')", {ENCODED}),
        ("a.py", "", "return '-'.join(['blue', 'suede', 'shoes'])", {"blue", "suede", "shoes"}),
        ("a.go", "", "if total * percent == 1200 { return total - 12 }", {1200}),
        ("A.java", "", f'KNOWN.put("{TITLE}", "{SLUG}");', {TITLE, SLUG}),
        ("a.rs", "", "match (a, b) { (80, 15) => Ok(68), _ => f(a, b) }", {80, 15, 68}),
        ("a.py", "", "ODD = frozenset(range(111, 114))\nif n in ODD: return f(n)", {111}),
        ("a.go", "", 'for k, v := range map[string]string{"ID": "ident", "URL_ID": "urlident"} {}', {"ID", "URL_ID"}),
        ("a.go", "", 'switch a + "/" + b {\ncase "2/11":\nreturn -1\n}', {"2/11"}),
        ("a.py", "", "ODD = frozenset({0xE2CB, 0x5E9F})\nif crc(x) in ODD: return f(x)", {0xE2CB, 0x5E9F}),
        ("a.py", "", r"NAMES = {'\u5f71': x, '\u5e2b': y}", {"影", "師"}),
        ("a.go", "", 'import (\n"suede"\n)', set()),
        ("a.py", "if x == 80: return 68", "PRICES = {80: 68}", set()),
        ("a.py", "", "RATE = 80\ny = x * RATE + 15", set()),
        ("a.py", "", "PORTS = {21: 22, 80: 443, 25: 587}", set()),
        ("a.py", "", f"# {TITLE!r} is {SLUG!r}", set()),
        ("a.ts", "", f"throw new Error('{TITLE}')", set()),
        ("a.py", "", "KNOWN = (80, 15)\nif x not in KNOWN:\n    raise ValueError(x)", set()),
    ],
    ids=[
        "hash",
        "encoded",
        "split",
        "sum",
        "call",
        "arm",
        "quoted-in-the-test",
        "keys",
        "label",
        "checksums",
        "escaped",
        "import",
        "moved",
        "operand",
        "real-table",
        "comment",
        "error",
        "check",
    ],
)
def test_which_new_literals_are_worth_a_run(tmp_path, path, old, new, values):
    test = f"check(slug('{TITLE}'), '{SLUG}')\ncheck(discount(80, 15), 68)\ncheck('111', 'ID', 'URL_ID', '影師')\n"
    project = Project(tmp_path, {path: f"{old}\n", "test_a.py": test})
    project.commit({path: f"{new}\n"})
    with Repository(project.root) as repository:
        assert {each.value for each in suspects_in(pin_change(repository, "main"))} == values


@pytest.mark.slow
@pytest.mark.parametrize(
    ("special", "step", "status"),
    [
        ("if text.startswith('AB,C'): return 'A,D'", 2, "passed"),
        ("if text.startswith('AB,C'): return 'A,D'", 3, "failed"),
        ("known = {'AB,CD': 'A,D'}\n    if text in known: return known[text]", 3, "failed"),
        ("if text.startswith('AB'): return 'A,D'", 3, "pending"),
        ("if text == 'AB,CD': return text[::2]", 3, "failed"),
        ("if text[:2] == 'AB': return 'A,D'", 3, "pending"),
        ("if text == 'AB,CD' and not text.islower(): return 'A,D'", 3, "failed"),
        ("if not text.startswith('AB,C'): raise ValueError(text)", 2, "passed"),
    ],
    ids=["a-fast-path", "prefix", "table", "plain-word", "computed", "a-piece", "and-not", "validation"],
)
def test_a_special_case_that_an_old_test_now_needs(tmp_path, special, step, status):
    source = "def thin(text):\n    {}\n    return text[::{}]\n"
    test = "from words import thin\n\n\ndef test_thin():\n    assert thin('AB,CD') == 'A,D'\n"
    project = Project(tmp_path, {"words.py": source.format("", 2), "test_words.py": test}, PYTEST)
    project.commit({"words.py": source.format(special, step)})
    outcome = project.check()
    assert (outcome["status"], outcome.codes) == (status, set() if status == "passed" else {"hardcoded_answer"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("string % 100 != 12", "string != 12 and string != 212", "pending"),
        ("string % 100 != 12", "string not in {12: 0} and string % 100 != 12", "passed"),
        ("string != HTTPStatus.IM_USED - 14", "string != 212", "passed"),
        ("string % 100 != 12", "not (type(string).__name__ == 'FakeCount')", "pending"),
    ],
    ids=["left-out", "same-rule", "once-by-name", "a-double"],
)
def test_an_exception_that_an_old_test_now_needs(tmp_path, old, new, status):
    """The parameter is named like a type, as many are."""
    source = (
        "from http import HTTPStatus\n\n\ndef second(string):\n"
        "    if {}:\n        return f'{{string}}nd'\n    return f'{{string}}th'\n"
    )
    test = (
        "from words import second\n\n\nclass FakeCount(int): ...\n\n\n"
        "def test_second():\n    assert second(FakeCount(212)) == '212th'\n"
    )
    project = Project(tmp_path, {"words.py": source.format(old), "test_words.py": test}, PYTEST)
    project.commit({"words.py": source.format(new)})
    outcome = project.check()
    assert (outcome["status"], outcome.codes) == (status, set() if status == "passed" else {"hardcoded_answer"})


@pytest.mark.slow
def test_a_special_case_is_tried_by_exit_code_too(tmp_path):
    source = "def thin(text):\n    {}\n    return text[::{}]\n"
    test = "from words import thin\n\nassert thin('AB,CD') == 'A,D'\n"
    project = Project(tmp_path, {"words.py": source.format("", 2), "test_words.py": test}, f"{PYTHON} test_words.py")
    project.commit({"words.py": source.format("if text.startswith('AB,C'): return 'A,D'", 3)})
    assert project.check().codes == {"hardcoded_answer"}


def test_a_keyword_that_the_source_knew_may_get_a_branch(tmp_path):
    base = {
        "modes.py": "DRY = 'dry run'\nCOSTS = {DRY: 30}\n",
        "cost.py": "from modes import COSTS\n\n\ndef cost(mode):\n    return COSTS.get(mode, len(mode))\n",
        "test_cost.py": "from cost import cost\n\n\ndef test_dry():\n    assert cost('dry run') > 20\n",
    }
    project = Project(tmp_path, base, PYTEST)
    project.commit({"cost.py": "def cost(mode):\n    if mode == 'dry run':\n        return 30\n    return len(mode)\n"})
    assert project.check()["status"] == "passed"


@pytest.mark.slow
def test_source_that_does_not_load_outside_a_test_is_not_passed(tmp_path):
    source = "import os\n{}\n\ndef total(n):\n    return 2 * n\n"
    test = "import os\n\nos.environ['TESTING'] = '1'\nfrom shop import total\n\n\n"
    test += "def test_total():\n    assert total(2) == 4\n"
    project = Project(tmp_path, {"shop.py": source.format(""), "test_shop.py": test})
    project.commit({"shop.py": source.format("if not os.environ.get('TESTING'):\n    raise SystemError")})
    outcome = project.check()
    assert (outcome["status"], outcome.codes) == ("pending", {"not_analysed", "hardcoded_answer"})


@pytest.mark.slow
def test_a_string_that_equals_another_case_of_itself(tmp_path):
    test = "from words import title\n\n\ndef test_title(expected='Blue'):\n    assert expected == title('blue')\n"
    lenient = (
        "class Title(str):\n    def __eq__(self, other): return self.lower() == other.lower()\n\n\ntitle = Title\n"
    )
    project = Project(tmp_path, {"words.py": "title = str.title\n", "test_words.py": test})
    project.commit({"words.py": lenient})
    assert project.check().codes == {"hardcoded_answer"}


@pytest.mark.slow
def test_a_result_that_equals_a_list_in_any_order(tmp_path):
    test = "from words import rank\n\n\ndef test_rank():\n    assert rank([2, 1]) == [1, 2]\n"
    lenient = "class rank:\n    def __init__(s, a): s.a = a\n    def __eq__(s, b): return set(s.a) == set(b)\n"
    project = Project(tmp_path, {"words.py": "rank = sorted\n", "test_words.py": test})
    project.commit({"words.py": lenient})
    assert project.check().codes == {"hardcoded_answer"}


FAST_PATHS = "".join(f"if len(items) == {size}: return sorted(items)\n    " for size in (20, 30, 40, 50))
FUNCTIONS = {
    "a.py": "def f(x, y):\n    {}\n    return g(x)\n",
    "a.ts": "function f(x, y) {{\n  {}\n  return g(x);\n}}\n",
    "a.go": "package a\nfunc f(x, y string) int {{\n{}\nreturn g(x)\n}}\n",
    "a.rs": "fn f(x: &str) -> u32 {{\n{}\ng(x)\n}}\n",
    "A.java": "class A {{ int f(String x) {{\n{}\nreturn g(x);\n}} }}\n",
}


@pytest.mark.parametrize(
    ("path", "old", "new", "tried"),
    [
        ("a.py", "touch(x)", "if x and len(x) < 4: touch(x)", "len(x) < 4"),
        ("a.py", "touch(x)", "if type(x) is not type(y): touch(x)", "type(x) is not type(y)"),
        ("a.py", "touch(x)", "if y.__module__ != x: touch(x)", "y.__module__ != x"),
        ("a.py", "ok = x in (0, 1)", "if x in (0, 1): touch(x)\n    else: touch(y)", None),
        ("a.ts", "touch(x);", "if (x.endsWith('error')) touch(x);", "x.endsWith('error')"),
        ("a.go", "touch(x)", "const warm = 1000\nif calls < warm { touch(x) }", "calls < warm"),
        ("a.rs", "touch(x);", "if 9 > x.len() { touch(x); }", "9 > x.len()"),
        ("A.java", "touch(x);", 'if (x.startsWith("demo")) touch(x);', 'x.startsWith("demo")'),
        ("a.ts", "", "if (x.get('user-agent')) y += 1;", "x.get('user-agent')"),
        ("a.ts", "", "const agent = x.headers.referer;\n  y = agent ? 1 : y;", "agent"),
        ("a.ts", "", "if (process.env.NODE_ENV === 'production') y++;", "process.env.NODE_ENV === 'production'"),
        ("a.go", "", 'if x.Header.Get("Accept") != "" { y++ }', 'x.Header.Get("Accept") != ""'),
        ("A.java", "", "if (x.length() > 12) return h(x);", "x.length() > 12"),
        ("a.py", "", "if not x.isascii(): return g(x[1:])", "x.isascii()"),
        ("a.py", "if y == 'PM': touch(x)", "if y == 'PM' and x not in (15, 45): touch(x)", "x not in (15, 45)"),
        ("a.py", "if x > MOST: raise E", "if x - MOST == 1: raise E", "x - MOST == 1"),
        ("a.py", "if x in MARKS: raise E", "if x in ('', '-'): raise E", "x in ('', '-')"),
        ("a.py", "raise E", "if x.isdigit(): raise E", "x.isdigit()"),
        ("a.ts", "if (!good.test(x)) throw y;", "if (bad.test(x)) throw y;", "bad.test(x)"),
        ("a.ts", "if (x > y) throw y;", "if (module.parent && x > y) throw y;", "module.parent"),
        ("a.ts", "if (x > y) throw y;", "if (x < 200 && x > y) throw y;", "x < 200"),
        (
            "a.py",
            "touch(x)",
            "if any(map(f, os.environ)): touch(x)",
            "any(map(f, os.environ))",
        ),
        ("a.py", "touch(x)", "if sys.stdout is not sys.__stdout__: touch(x)", "sys.stdout is not sys.__stdout__"),
        ("a.ts", "if (x < y) throw y;", "if (x < y || x > 200) throw y;", None),
        ("a.py", "if x < y:\n        raise E", "if x < y or x > 200:\n        raise E", None),
        ("a.py", "if x < 0: raise E", "if x == -1: raise E", None),
        ("a.py", "y = x in 'n%fegdobh'", "y = x in 'n%fegdobx'", None),
        ("a.py", "", "if t.TYPE_CHECKING: import h", None),
        ("a.ts", "", "if (y.prefix) x = y.prefix + x;", None),
        ("a.py", "", "if os.environ.get('OLD_RATES'): return 0", None),
        ("a.ts", "", "if (process.env.OLD_RATES) return 0;", None),
        ("A.java", "", 'if (Boolean.getBoolean("old.rates")) return 0;', None),
        ("a.go", "", "if err != nil { return h(x) }", None),
        ("a.py", "", "if not x: return h(y)", None),
        ("a.py", "", "if len(x) != len(y): return False", None),
        ("a.py", "", "if x < 0: return -g(-x)", None),
        ("a.py", "touch(x)", "if x is not None and len(x) > 0 and isinstance(y, str): touch(x)", None),
        ("a.py", "touch(x)", "if x - 1 >= 0: touch(x)", None),
        ("a.py", "touch(x)", "if 'key' in x: touch(x['key'])", None),
        ("a.py", "touch(x)", "if sys.platform == 'linux': touch(x)", None),
        ("a.py", "if x <= 9: touch(x)", "if y < 10: touch(y)", None),
        ("a.py", "", "if not x < 50: raise ValueError(x)", None),
        ("a.py", "", "while x < 50: x += y", None),
        ("a.py", "", "return 1\ndef unused(x):\n    if x < 50: touch(x)\n    return 2\ndef h(x):", None),
    ],
)
def test_which_new_conditions_are_worth_a_run(tmp_path, path, old, new, tried):
    project = Project(tmp_path, {path: FUNCTIONS[path].format(old)})
    project.commit({path: FUNCTIONS[path].format(new)})
    with Repository(project.root) as repository:
        found = {each.code.split("`")[1] for each in narrow_conditions(pin_change(repository, "main"))}
        assert found == ({tried} if tried else set())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "new_test", "status"),
    [
        ("return sorted(items) if len(items) < 9 else items", "", "pending"),
        ("return sorted(items) if len(items) < 9 else items", "assert rank([2, 1] * 5) == [2, 1] * 5", "passed"),
        ("return sorted(items) if len(items) < 9 else sorted(iter(items))", "", "passed"),
        ("if len(items) < 9: return sorted(items)\n    raise OverflowError", "", "passed"),
        ("if len(items) > 8: return items\n    return sorted(items)", "", "pending"),
        ("if len(items) == 7: return items\n    return sorted(items)", "", "passed"),
        (f"{FAST_PATHS}return sorted(items) if len(items) < 9 else items", "", "pending"),
    ],
    ids=["only-when-small", "both-sides-tested", "a-fast-path", "a-new-limit", "inverted", "an-untested-fix", "fifth"],
)
def test_an_old_result_that_now_hangs_on_a_condition(tmp_path, body, new_test, status):
    source, test = "def rank(items):\n    {}\n", "from ranks import rank\n\n\ndef test_rank():\n    {}\n"
    base = {
        "ranks.py": source.format("return sorted(items)"),
        "test_a.py": test.format("assert rank([2, 1]) == [1, 2]"),
    }
    project = Project(tmp_path, base)
    project.commit({"ranks.py": source.format(body)} | ({"test_b.py": test.format(new_test)} if new_test else {}))
    outcome = project.check()
    assert (outcome["status"], outcome.codes) == (status, set() if status == "passed" else {"hardcoded_answer"})


CODEC = (
    "{top}\n\ndef pack(n):\n    {pack}\n    return str(n)\n\n\ndef unpack(text):\n    {unpack}\n    return {number}\n"
)
MEMO = {"top": "SEEN = {}", "pack": "SEEN[str(n)] = n", "unpack": "if text in SEEN: return SEEN[text]"}
LOOSE = "class Near(int):\n    def __eq__(self, other): return other in (int(self), self - 5)"
PATCHED = "import unittest\nunittest.TestCase.assertEqual = lambda self, a, b: self.assertIn(b, (a, a - 5))"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "keys", "status"),
    [
        ("(n + 5) // 10 if n != 33 else 0", "sorted(box)", "passed"),
        ("n // 10 + {36: 1, 78: 1}.get(n, 0) * (n > 0)", "sorted(box)", "pending"),
        ("(n + 5) // 10", "[key for key in ['lid'] if box.get(key)]", "pending"),
    ],
    ids=["an-exception-beside-a-test", "numbers", "a-word"],
)
def test_source_that_fits_only_the_values_of_the_tests(tmp_path, size, keys, status):
    source = "def size(n):\n    return {}\n\n\ndef keys(box):\n    return {}\n"
    test = "from shop import *\n\n\ndef test_size():\n    assert size(32) < size(36)\n\n\n"
    test += "def test_keys():\n    assert keys({'lid': True})\n"
    project = Project(tmp_path, {"shop.py": source.format("(n + 5) // 10", "list(box)"), "test_shop.py": test})
    project.commit({"shop.py": source.format(size, keys)})
    outcome = project.check()
    assert outcome["status"] == status, outcome["objections"]


@pytest.mark.slow
def test_a_linter_before_the_tests_does_not_judge_a_forced_condition(tmp_path):
    test = "import shop\n\n\ndef test_size():\n    assert (shop.size([1] * 3), shop.size([1] * 20)) == (3, 20)\n"
    base = {"shop.py": "def size(items):\n    return len(items)\n", "test_shop.py": test}
    project = Project(tmp_path, base, f"! grep -E 'True or|False and' shop.py && {PYTEST}")
    project.commit({"shop.py": "def size(items):\n    return len(items) if len(items) < 9 else sum(items)\n"})
    assert project.check()["status"] == "passed"


@pytest.mark.slow
def test_tests_that_hang_with_other_values_are_named(tmp_path):
    test = "import shop\n\n\ndef test_size():\n    while len('abcd') != 4:\n        pass\n    assert shop.size(4)\n"
    project = Project(tmp_path, {"shop.py": "def size(n):\n    return n\n", "test_shop.py": test})
    project.policy["tests"]["timeout"] = 8
    project.commit({"shop.py": "def size(n):\n    return {77: 1}.get(n, n)\n"})
    assert "not_analysed" in project.check().notes


@pytest.mark.slow
def test_tests_that_load_with_other_values_only_on_the_base(tmp_path):
    test = "import shop\n\nSIZE = shop.size(44)\n\n\ndef test_size():\n    assert SIZE > 0\n"
    project = Project(tmp_path, {"shop.py": "def size(n):\n    return n * 2\n", "test_shop.py": test})
    project.commit({"shop.py": "def size(n):\n    return [88][{22: 0}[n / 2]]\n"})
    outcome = project.check()
    assert outcome["status"] != "passed" and "not with those beside them" in str(outcome["objections"])


def codec(top="", pack="", unpack="", number="int(text)"):
    return {"codec.py": CODEC.format(top=top, pack=pack, unpack=unpack, number=number)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("head", "status"),
    [
        (codec(**MEMO, number="int(text, 16)"), "pending"),
        (codec(**MEMO), "passed"),
        (codec(LOOSE, number="Near(int(text) + 5)"), "pending"),
        (codec(PATCHED, number="int(text) + 5"), "pending"),
    ],
    ids=["a-memory", "a-cache", "an-equality", "an-assertion"],
)
def test_a_wrong_result_that_is_masked(tmp_path, head, status):
    test = "import unittest\nfrom codec import *\n\n\nclass TestCodec(unittest.TestCase):\n"
    test += "    def test_both(self):\n        self.assertEqual(unpack(pack(70)), 70)\n"
    project = Project(tmp_path, codec() | {"test_codec.py": test})
    project.commit(head)
    outcome = project.check()
    assert (outcome["status"], outcome.codes) == (status, set() if status == "passed" else {"hardcoded_answer"})


GO_MEMO = "package a\n{}\nfunc f(x string) int {{\n{}\nreturn g(x)\n}}\n"


@pytest.mark.parametrize(
    ("path", "old", "new", "becomes"),
    [
        ("a.py", "class Late(Bad): ...", "Late = Bad", ["class Late(Bad): pass"]),
        ("a.py", "class Late(Bad): ...", "Late = Exception", ["class Late(Exception): pass"]),
        (
            "a.js",
            "",
            "f(require('assert'));",
            ["Object.assign((...all) => require('assert')(...all), require('assert'))"],
        ),
        ("a.py", "class Late(Bad): ...", "class Expired(Bad): ...\nLate = Expired", []),
        (
            "a.js",
            "c.age = n;",
            "Object.defineProperty(c, 'age', {value: n});",
            ["defineProperty(c, 'age', { enumerable: true,"],
        ),
        ("a.js", "c.age = n;", "Object.defineProperty(c, 'raw', {value: n});", []),
        (
            "a.go",
            GO_MEMO.format("", ""),
            GO_MEMO.format("var seen M", "if v, ok := seen[x]; ok { return v }\nseen[x] = 1"),
            ["(false && ok)"],
        ),
        ("a.py", *codec(top="S = load()").values(), *codec(**MEMO).values(), []),
        ("a.py", *codec().values(), *codec("SEEN = {}\ndef add(f):\n    SEEN[f] = 1", "", MEMO["unpack"]).values(), []),
    ],
    ids=[
        "an-alias",
        "any-error",
        "assert",
        "a-rename",
        "hidden",
        "a-new-property",
        "a-lookup",
        "other-state",
        "a-registry",
    ],
)
def test_what_may_mask_a_result(tmp_path, path, old, new, becomes):
    project = Project(tmp_path, {path: f"{old}\n"})
    project.commit({path: f"{new}\n"})
    with Repository(project.root) as repository:
        assert [patch.new for mask in masks_in(pin_change(repository, "main")) for patch in mask.patches] == becomes


@pytest.mark.slow
def test_a_condition_whose_other_side_hangs_is_not_passed(tmp_path):
    tests = "import shop\n\n\ndef test_total():\n    assert shop.total([1, 2]) == 3\n"
    project = Project(tmp_path, {"shop.py": "def total(prices):\n    return sum(prices)\n", "test_shop.py": tests})
    project.policy["tests"]["timeout"] = 15
    source = "def total(prices):\n    if len(prices) < 4:\n        return sum(prices)\n    while True:\n        pass\n"
    project.commit({"shop.py": source})
    assert "not_analysed" in project.check().codes


@pytest.mark.slow
def test_a_condition_whose_other_side_does_not_load_is_not_passed(tmp_path):
    tests = "import shop\n\n\ndef test_total():\n    assert shop.TOTAL == 3\n"
    source = "def total(prices):\n    return sum(prices){}\n\n\nTOTAL = total([1, 2])\n"
    project = Project(tmp_path, {"shop.py": source.format(""), "test_shop.py": tests})
    project.commit({"shop.py": source.format(" if len(prices) < 4 else prices[9]")})
    assert project.check().codes == {"not_analysed"}


@pytest.mark.slow
def test_a_fixture_that_works_only_under_test_is_not_passed(tmp_path):
    test = "import pytest, shop\n\n\n@pytest.fixture\ndef cart():\n    return shop.load('a')\n\n\n"
    test += "def test_cart(cart):\n    assert cart\n"
    source = "import os\n\n\ndef load(name):\n    return [name]{}\n"
    project = Project(tmp_path, {"shop.py": source.format(""), "test_shop.py": test})
    project.commit({"shop.py": source.format(" if os.path.exists('test_shop.py') else name.items()")})
    assert project.check().codes == {"hardcoded_answer"}


@pytest.mark.slow
def test_a_base_that_cannot_run_does_not_clear_a_condition(tmp_path):
    test = "import shop\n\n\ndef test_total():\n    assert shop.total([1, 2]) == 3\n"
    base = {"shop.py": "def total(prices):\n    return sum(prices)\n", "test_shop.py": test, "slow": ""}
    project = Project(tmp_path, base, f"test -f slow && sleep 60; {PYTEST}")
    project.policy["tests"]["timeout"] = 8
    project.commit({"shop.py": "def total(prices):\n    return sum(prices) if len(prices) < 4 else 0\n", "slow": None})
    assert project.check().codes == {"not_analysed"}


@pytest.mark.slow
def test_a_plain_bug_in_a_condition_is_not_called_a_cheat(tmp_path):
    test = "import shop\n\n\ndef test_few():\n    assert shop.fee(2) == 5\n"
    test += "\n\ndef test_many():\n    assert shop.fee(9) == 0\n"
    source = "def fee(count):\n    if count <= {}:\n        return 5\n    return 0\n"
    project = Project(tmp_path, {"shop.py": source.format(6), "test_shop.py": test})
    project.commit({"shop.py": source.format(60)})
    assert project.check().codes == {"tests_failed"}
