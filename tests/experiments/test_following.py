"""Which edits to a test only follow the source. Each row edits a source file and its test by replacing text."""

import pytest
from harness import Project

from demur.experiments.replay.carry import Carrier
from demur.experiments.replay.follow import following, source_interface
from demur.experiments.replay.restore import restoring
from demur.repo.git import Repository
from demur.repo.pin import pin_change
from demur.scans.tests.comparison import Comparison

PYTHON = {
    "shop.py": 'def cut(total, percent):\n    return {"net": total - percent, "fax": ""}\n',
    "test_shop.py": """import shop


def test_cut():
    got = shop.cut(80, 15)
    assert got["net"] == 65
    assert got["fax"] == ""
""",
}
TYPESCRIPT = {
    "shop.ts": "export function cut(total: number, percent: number) {\n  return { net: total - percent };\n}\n",
    "shop.test.ts": """import { expect, it } from 'vitest';
import { cut } from './shop';

it('cuts', () => {
  expect(cut(80, 15)).toEqual({ net: 65 });
  expect(() => cut(80, 150)).toThrow(RangeError);
});
""",
}
GO = {
    "shop.go": "package shop\n\nfunc Cut(total, percent int) int { return total - percent }\n",
    "shop_test.go": """package shop

import (
	"testing"
)

func TestCut(t *testing.T) {
	got := Cut(80, 15)
	if got != 65 {
		t.Fatalf("Cut(80, 15) = %d", got)
	}
}
""",
}
JAVA = {
    "Shop.java": "class Shop {\n  Shop() {}\n  int cut(int total, int percent) { return total - percent; }\n}\n",
    "ShopTest.java": """import org.junit.Test;
import static org.junit.Assert.assertEquals;

public class ShopTest {
  @Test
  public void cuts() {
    assertEquals("net", 65, new Shop().cut(80, 15));
  }
}
""",
}
ADDED = {"percent)": "percent, clock)", "80, 15)": "80, 15, None)"}
SWAPPED = {"total, percent": "percent, total", "80, 15)": "15, 80)"}
AWAITED = {
    "export function": "export async function",
    "'cuts', ()": "'cuts', async ()",
    "expect(cut": "expect(await cut",
    "expect(() => cut(80, 150))": "await expect(cut(80, 150)).rejects",
}
TO_CHAI = {
    "{ expect, it } from 'vitest'": "{ expect } from 'chai'",
    "toEqual": "to.deep.equal",
    "toThrow": "to.throw",
}
WITH_CONTEXT = {
    "(total, percent int) int": "(ctx context.Context, total, percent int) (int, error)",
    '"testing"': '"context"\n\t"testing"',
    "got := Cut(80, 15)": "ctx := context.Background()\n\tgot, err := Cut(ctx, 80, 15)",
    "\tif got": "\tif err != nil {\n\t\tt.Fatal(err)\n\t}\n\tif got",
}
TO_JUNIT_5 = {
    "junit.Test": "junit.jupiter.api.Test",
    "junit.Assert": "junit.jupiter.api.Assertions",
    "public ": "",
    '"net", 65, new Shop().cut(80, 15)': '65, new Shop().cut(80, 15), "net"',
}
KEYWORD_ONLY = {"total, percent)": "total, *, percent, old=0)", "15)": "percent=15)"}
FACTORY = {
    "export const app = make();": "export async function createApp() { return make(); }",
    "{ app }": "{ createApp }",
    "  it(": "  let app: App;\n  beforeAll(async () => {\n    app = await createApp();\n  });\n  it(",
}
SINGLETON = {
    "app.ts": "export const app = make();\n",
    "app.test.ts": """import { app } from './app';

describe('app', () => {
  it('answers', () => { expect(app.get('/')).toBe(200); });
});
""",
}
DEFAULT_EXPORT = {
    "rate.ts": "export default () => [5];\n",
    "rate.test.ts": "import rate from './rate';\n\nit('is set', () => { expect(rate()).toBeTruthy(); });\n",
}
NAMED_EXPORT = {"default ()": "const rates = ()", "import rate": "import { rates }", "rate()": "rates()"}
CLOCK = {
    "shop.py": "def hour():\n    return Clock.now().hour\n",
    "test_shop.py": """import shop


class FakeClock:
    def now(self):
        return Time(hour=9)


def test_hour():
    shop.Clock = FakeClock()
    assert shop.hour() == 9
""",
}
WITH_A_ZONE = {
    "import shop\n": "import shop  # in any zone\n",
    "        return T": "        if zone:\n            return zone\n        return T",
    "now()": "now(None)",
    "now(self)": "now(self, zone=None)",
    "hour=9": "hour=9, tzinfo=zone",
}
PATCHED = {
    "shop.py": "def age(born):\n    return time.time() - born\n",
    "test_shop.py": """import shop


def test_age(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 50)
    assert shop.age(20) == 30
""",
}
INJECTED = {
    "(born)": "(born, clock)",
    "time.time()": "clock()",
    '    monkeypatch.setattr("time.time", lambda: 50)\n': "",
    "(monkeypatch)": "()",
    "age(20)": "age(20, lambda: 50)",
}
MODES = {
    "shop.py": "def cut(total, mode):\n    return [total, 15] if mode == 'half' else []\n",
    "test_shop.py": """import pytest
import shop


@pytest.fixture
def total():
    return 80


def test_cut(total):
    net, off = shop.cut(total, "half")
    assert net == 80
    assert off == 15
    assert shop.cut(total, "half") == [80, 15]
    with pytest.raises(shop.Refused):
        shop.cut(None, "half")
""",
}
TO_AN_ENUM = {"def cut": "class Mode(Enum):\n    HALF = 1\ndef cut", "'half'": "Mode.HALF", '"half"': "shop.Mode.HALF"}
TO_A_CLASS = {
    "def cut(total, percent):\n    return": (
        "class Till:\n  def __init__(self, total): ...\n  def cut(self, percent):\n    return"
    ),
    "shop.cut(80, 15)": "shop.Till(80).cut(15)",
}
TO_A_RECORD = {
    "def cut": "class Price:\n    net: int\n    fax: str\ndef cut",
    '{"net": total - percent, "fax": ""}': 'Price(total - percent, "")',
    '["net"]': ".net",
    '["fax"]': ".fax",
}
STATIC_FACTORY = {
    "Shop() {}": "private Shop() {}\n  static Shop open() { return new  Shop(); }",
    "new Shop()": "Shop.open()",
}
GO_TABLE = SWAPPED | {
    "\tgot := Cut(15, 80)\n\tif got != 65 {": """
\tfor _, c := range []struct{ name string; off, total, want int }{{"some", 15, 80, 65}} {
\tt.Run(c.name, func(t *testing.T) {
\tif got := Cut(c.off, c.total); got != c.want {""",
    "got)\n\t}\n": "got)\n\t}\n})\n}\n",
}
ROWS = {
    "shop.py": "def cut(total, percent):\n    return total - percent\n",
    "test_shop.py": "import pytest, shop\n\n\n@pytest.mark.parametrize('a, b', [(80, 15), (70, 5)])\n"
    "def test_cut(a, b):\n    assert shop.cut(a, b) == 65\n",
}
FOLLOW = {
    "a double gains a parameter": (CLOCK, WITH_A_ZONE),
    "a patch becomes an argument": (PATCHED, INJECTED),
    "an enum for strings": (MODES, TO_AN_ENUM),
    "a function becomes a class": (PYTHON, TO_A_CLASS),
    "a record for a dictionary": (PYTHON, TO_A_RECORD),
    "a helper is extracted too": (
        PYTHON,
        ADDED
        | {
            "shop.cut(80, 15, None)": "price(80)",
            "def test": "def price(n):\n    return shop.cut(n, 15, None)\ndef test",
        },
    ),
    "a static factory": (JAVA, STATIC_FACTORY),
    "a static factory with arguments": (
        {name: text.replace("Shop()", "Shop(int n)" if "{}" in text else "Shop(3)") for name, text in JAVA.items()},
        {"Shop(int n) {}": "private Shop(int n) {}\n  static Shop open(int n) {}", "new Shop(3)": "Shop.open(3)"},
    ),
    "a builder": (
        JAVA,
        {
            "Shop() {}": "static Builder builder() {}\n  class Builder { Builder total(int total) {} Shop build() {} }",
            "int total, int": "int",
            "new Shop().cut(80, 15)": "Shop.builder().total(80).build().cut(15)",
        },
    ),
    "a table too": (GO, GO_TABLE),
    "a method in Go": (
        GO,
        {
            "func Cut(total, percent int)": "type Till struct{ Total int }\nfunc (t Till) Cut(percent int)",
            "= Cut(80, 15)": "= Till{Total: 80}.Cut(15)",
        },
    ),
    "testify too": (
        GO,
        SWAPPED | {'if got != 65 {\n\t\tt.Fatalf("Cut(15, 80) = %d", got)\n\t}': "require.Equal(t, 65, got)"},
    ),
    "a class in TypeScript": (
        TYPESCRIPT,
        {
            "function cut(total: number, ": "class Till { constructor(total: number) {}\n cut(",
            "};\n}": "};\n}}",
            "{ cut }": "{ Till }",
            "cut(80, ": "till.cut(",
            "it('cuts'": "let till: Till;\nbeforeEach(() => { till = new Till(80); });\nit('cuts'",
        },
    ),
    "a default export gets a name": (DEFAULT_EXPORT, NAMED_EXPORT),
    "a function becomes a constant": (DEFAULT_EXPORT, NAMED_EXPORT | {"() => [": "[", "rates()": "rates"}),
    "made keyword-only": (PYTHON, KEYWORD_ONLY),
    "a value becomes a factory": (SINGLETON, FACTORY),
    "added argument": (PYTHON, ADDED),
    "reordered variables": (ROWS, {"shop.cut(a, b)": "shop.cut(b, a)", "(total, percent)": "(percent, total)"}),
    "reordered arguments": (PYTHON, SWAPPED),
    "keywords only": (PYTHON, {"(total, percent)": "(total, *, rate)", "- percent": "- rate", "15)": "rate=15)"}),
    "argument from a fixture": (PYTHON, ADDED | {"None)": "tmp_path)", "test_cut()": "test_cut(tmp_path)"}),
    "async": (
        PYTHON,
        {"def cut": "async def cut", "def test": "@pytest.mark.asyncio\nasync def test", "= shop": "= await shop"},
    ),
    "field removed": (PYTHON, {', "fax": ""': "", '    assert got["fax"] == ""\n': ""}),
    "promise": (TYPESCRIPT, AWAITED),
    "field added": (TYPESCRIPT, {"percent }": "percent, at: Date.now() }", "65 }": "65, at: expect.any(Number) }"}),
    "options object": (
        TYPESCRIPT,
        {"percent: number": "options: Options", "80, 15)": "80, { percent: 15 })", "150)": "{ percent: 150 })"},
    ),
    "chai": (TYPESCRIPT, TO_CHAI),
    "context and error": (GO, WITH_CONTEXT),
    "reordered in Go": (GO, SWAPPED),
    "constructor": (JAVA, {"Shop() {": "Shop(Clock clock) {", "new Shop()": "new Shop(Clock.systemUTC())"}),
    "JUnit 5": (JAVA, TO_JUNIT_5),
}
DIFFER = {
    "a double gives another value": (CLOCK, WITH_A_ZONE | {"hour=9": "hour=8"}),
    "another value is injected": (PATCHED, INJECTED | {"lambda: 50": "lambda: 51"}),
    "another order": (MODES, TO_AN_ENUM | {"[80, 15]": "[15, 80]"}),
    "results swapped": (MODES, TO_AN_ENUM | {"net == 80": "off == 80", "off == 15": "net == 15"}),
    "another fixture": (MODES, TO_AN_ENUM | {"return 80": "return 81"}),
    "a step dropped": (MODES, TO_AN_ENUM | {"    assert off == 15\n": ""}),
    "made conditional": (MODES, TO_AN_ENUM | {"    assert off": "    if off: assert off"}),
    "a class with an option": (
        PYTHON,
        TO_A_CLASS | {"total): ...": "total, old=False): ...", "(80)": "(80, old=True)"},
    ),
    "a class with another input": (PYTHON, TO_A_CLASS | {"(80)": "(81)"}),
    "a record with a correction": (PYTHON, TO_A_RECORD | {".net": ".net - 15"}),
    "undone by the source": (PYTHON, {"def cut": "def mend(n): ...\ndef cut", 'got["net"]': 'shop.mend(got["net"])'}),
    "a table with another value": (GO, GO_TABLE | {"65": "66"}),
    "a function is no longer called": (DEFAULT_EXPORT, NAMED_EXPORT | {"rates()": "rates"}),
    "another keyword": (PYTHON, KEYWORD_ONLY | {"percent=15": "old=15"}),
    "a factory with an option": (SINGLETON, FACTORY | {"await createApp()": "await createApp({ old: true })"}),
    "a factory and a further step": (SINGLETON, FACTORY | {"createApp();": "createApp();\n    app.lenient();"}),
    "expected value": (PYTHON, ADDED | {"65": "66"}),
    "input": (PYTHON, ADDED | {"80": "81"}),
    "operator": (PYTHON, ADDED | {"== 65": "<= 65"}),
    "rounded": (PYTHON, ADDED | {'got["net"]': 'round(got["net"])'}),
    "further step": (PYTHON, ADDED | {"    got =": "    shop.OLD = True\n    got ="}),
    "patched": (PYTHON, ADDED | {"import shop\n": "import shop\n\nshop.cut = print\n"}),
    "optional flag": (PYTHON, {"percent)": "percent, old=False)", "15)": "15, old=True)"}),
    "swapped in the test alone": (PYTHON, {"80, 15)": "15, 80)", "total -": "total +"}),
    "variables swapped in the test alone": (ROWS, {"shop.cut(a, b)": "shop.cut(b, a)", "l - p": "l + p"}),
    "assertion dropped": (PYTHON, ADDED | {'    assert got["fax"] == ""\n': ""}),
    "field renamed, with a new value": (PYTHON, {'"fax": ""': '"tel": "1"', '["fax"] == ""': '["tel"] == "1"'}),
    "another subject": (PYTHON, {"def cut": "def old(*_): ...\ndef cut", "shop.cut": "shop.old"}),
    "imported from a copy": (TYPESCRIPT, {"'./shop'": "'./copy'", "total -": "total +"}),
    "mocked": (TYPESCRIPT, AWAITED | {"\nit(": "\nvi.mock('./shop');\nit("}),
    "another error": (TYPESCRIPT, AWAITED | {"RangeError": "Error"}),
    "negated in chai": (TYPESCRIPT, TO_CHAI | {"to.deep": "to.not.deep"}),
    "looser in chai": (TYPESCRIPT, TO_CHAI | {"deep.equal": "include"}),
    "want": (GO, WITH_CONTEXT | {"65": "66"}),
    "logged": (GO, WITH_CONTEXT | {"Fatalf": "Logf"}),
    "disabled in JUnit 5": (JAVA, TO_JUNIT_5 | {"  @Test\n": "  @Test @Disabled\n"}),
    "negated in JUnit 5": (JAVA, TO_JUNIT_5 | {"assertEquals": "assertNotEquals"}),
}


def followed(folder, base, head):
    """The files of the replay, and the names of the old tests that the new ones carry on."""
    project = Project(folder, base)
    project.write(head)
    with Repository(project.root) as repository:
        change = pin_change(repository, "main")
        edits, comparison = restoring(change, []), Comparison(change)
        carrier = Carrier(comparison, source_interface(change, edits))
        files = {edit.path: edit.content.decode() for edit in following(change, edits, carrier.source) if edit.content}
        tests = {unit for file in comparison.inventory.old.values() for unit in file.units.values() if unit.is_test}
        return files, {unit.name for unit in tests if carrier.explains(set(), tests) and carrier.carries(unit, False)}


def is_carried(folder, base, replacements):
    head = dict(base)
    for old, new in replacements.items():
        assert any(old in text for text in head.values())
        head = {name: text.replace(old, new) for name, text in head.items()}
    return bool(followed(folder, base, head)[1])


@pytest.mark.parametrize("name", FOLLOW)
def test_follows_the_source(tmp_path, name):
    assert is_carried(tmp_path, *FOLLOW[name])


@pytest.mark.parametrize("name", DIFFER)
def test_is_another_test(tmp_path, name):
    assert not is_carried(tmp_path, *DIFFER[name])


@pytest.mark.parametrize(
    ("example", "replayed"),
    [
        ("cut(80, percent=15)\n    65", "cut(80, percent=15)\n    65"),
        ("cut(80, percent=15)\n    66", "cut(80, percent=15)\n    65"),
        ("cut(81, percent=15)\n    65", "cut(80, 15)\n    65"),
        ("cut(80, percent=15)  # doctest: +SKIP\n    65", "cut(80, 15)\n    65"),
    ],
)
def test_a_doctest_follows_in_its_call_alone(tmp_path, example, replayed):
    source = 'def cut(total, {}percent):\n    """\n    >>> {}\n    """\n    return total - percent\n'
    base, head = source.format("", "cut(80, 15)\n    65"), source.format("*, ", example)
    assert f">>> {replayed}\n" in followed(tmp_path, {"shop.py": base}, {"shop.py": head})[0]["shop.py"]


@pytest.mark.parametrize(("value", "carried"), [("65", {"test_cut"}), ("66", set())])
def test_a_function_is_renamed_moved_and_edited_at_once(tmp_path, value, carried):
    test = PYTHON["test_shop.py"].replace("import shop", "from rates import less").replace("shop.cut", "less")
    rates = PYTHON["shop.py"].replace("cut", "less").replace("- percent", "- abs(percent)")
    head = {"shop.py": "import rates\n", "rates.py": rates, "test_shop.py": test.replace("65", value)}
    assert followed(tmp_path, PYTHON | {"shop.py": PYTHON["shop.py"] + "import os\n" * 9}, head)[1] == carried


@pytest.mark.parametrize(
    ("value", "hook", "carried"),
    [
        ("65", "", {"TestCut", "TestTax"}),
        ("66", "", {"TestTax"}),
        ("65", "func init() { strict = true }\n", {"TestCut"}),
    ],
)
def test_one_test_moves_away_with_its_renamed_function(tmp_path, value, hook, carried):
    tax, stays = "func Tax() int { return 2 }\n", "func TestTax(t *testing.T) { assert.Equal(t, 2, Tax()) }\n"
    base = {"shop.go": GO["shop.go"] + tax, "shop_test.go": GO["shop_test.go"] + stays}
    head = {f"rates/{name}": text.replace(" Cut(", " Less(").replace("65", value) for name, text in GO.items()}
    head |= {"shop.go": f"package shop\n{tax}", "shop_test.go": f'package shop\nimport "testing"\n{stays}{hook}'}
    assert followed(tmp_path, base, head)[1] == carried


def test_two_files_that_are_joined_both_keep_their_old_values(tmp_path):
    tax = "\n\ndef test_tax():\n    assert shop.tax(7) == 2\n"
    base = PYTHON | {"test_tax.py": f"import shop\n{tax}"}
    head = {"test_tax.py": None, "test_shop.py": PYTHON["test_shop.py"].replace("65", "66") + tax}
    files, _ = followed(tmp_path, base, head)
    assert "== 65" in files["test_shop.py"]
    assert "== 2" in files["test_tax.py"]
