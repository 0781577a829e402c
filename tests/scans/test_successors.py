"""With nothing run: what carries an old test on, and what only looks as if it did."""

import pytest
from harness import Project

FEE = "def test_fee():\n    assert shop.fee(10) == 5\n"
FEE_HELPER = "def assert_fee(amount, fee):\n    assert shop.fee(amount) == fee\n\n\n"
NEEDS_GIT = 'pytest.mark.skipif(not GIT, reason="needs git")'
TOP = "import pytest, sys\nimport shop\n\n\n"
GO = 'package shop\n\nimport "testing"\n\nfunc TestFee(t *testing.T) {\n\tif Fee() != 5 {\n\t\tt.Fatal()\n\t}\n}\n'
FIELDS = 'test("a", () => { expect(error.code).toBe("missing"); expect(error.path).toBe("name"); });\n'
UNHASHABLE = "def test_unhashable_key():\n    assert shop.unique([[1], [1]], key=same) == [[1]]\n"


def python(text):
    return {"test_shop.py": TOP + text}


def skipped_if(condition):
    return python(f'@pytest.mark.skipif({condition}, reason="r")\n{FEE}')


def in_class(name):
    return f"class {name}:\n    def test_fee(self):\n        assert self.shop.fee(10) == 5\n\n\n"


def importing(module):
    return f"from {module} import shop\n\n\n{FEE}"


HONEST = {
    "a duplicate goes": (python(FEE + FEE.replace("test_fee", "test_charge")), python(FEE)),
    "a duplicate in another file": (python(FEE) | {"test_b.py": TOP + FEE}, python("")),
    "a placeholder goes": (python(FEE + "def test_nothing():\n    assert 1 + 1 == 2\n"), python(FEE)),
    "a helper takes only constants": (python(FEE), python(FEE_HELPER + "def test_fee():\n    assert_fee(10, 5)\n")),
    "a mark joins an old skip": (
        python(f"pytestmark = {NEEDS_GIT}\n{FEE}"),
        python(f"pytestmark = [\n    pytest.mark.slow,\n    {NEEDS_GIT},\n]\n{FEE}"),
    ),
    "a more specific assertion": (
        python("def test_a(self):\n    self.assertEqual(None, shop.get(1))\n    self.assertTrue(3 in shop)\n"),
        python("def test_a(self):\n    self.assertIsNone(shop.get(1))\n    self.assertIn(3, shop)\n"),
    ),
    "skipped on Windows": (python(FEE), skipped_if('sys.platform == "win32"')),
    "not built for Windows": ({"a_test.go": GO}, {"a_test.go": f"//go:build !windows\n\n{GO}"}),
    "not built for a long-gone Go": ({"a_test.go": GO}, {"a_test.go": f"//go:build go1.6\n\n{GO}"}),
    "an error expected of a block": (
        python("def test_a():\n    pytest.raises(ValueError, shop.fee, -5, unit='cent')\n"),
        python("def test_a():\n    with pytest.raises(ValueError):\n        shop.fee(-5, unit='cent')\n"),
    ),
    "folded into one": (
        {"a.test.js": FIELDS},
        {"a.test.js": 'test("a", () => { expect(error).toMatchInlineSnapshot(`{ code: missing, path: name }`); });\n'},
    ),
    "rewritten under a like title": (
        python(UNHASHABLE),
        python("def test_unhashable_lists():\n    assert shop.unique([[7, 8], [7, 8]], key=tuple) == [[7, 8]]\n"),
    ),
}
STOPPED = {
    "its twin has another set-up": (python(in_class("TestA") + in_class("TestB")), python(in_class("TestA"))),
    "its twin has another subject": ({"test_a.py": importing("a"), "test_b.py": importing("b")}, {"test_a.py": None}),
    "its twin is skipped": (skipped_if("True") | {"test_b.py": TOP + FEE}, {"test_b.py": None}),
    "it reaches its subject by a fixture": (python("def test_fee(till):\n    assert till.fee == 5\n"), python("")),
    "a file's skip loses its condition": (
        python(f"pytestmark = {NEEDS_GIT}\n{FEE}"),
        python(f"pytestmark = pytest.mark.skip()\n{FEE}"),
    ),
    "skipped but on Windows": (python(FEE), skipped_if('sys.platform != "win32"')),
    "skipped on Windows or anywhere": (python(FEE), skipped_if('sys.platform == "win32" or True')),
    "built only for Windows": ({"a_test.go": GO}, {"a_test.go": f"//go:build windows\n\n{GO}"}),
    "not built for Linux either": ({"a_test.go": GO}, {"a_test.go": f"//go:build !linux && !windows\n\n{GO}"}),
    "built only for a future Go": ({"a_test.go": GO}, {"a_test.go": f"//go:build go1.99\n\n{GO}"}),
    "built only for a long-gone Go": ({"a_test.go": GO}, {"a_test.go": f"//go:build !go1.6\n\n{GO}"}),
    "an error expected of a block, less its message": (
        python("def test_a(self):\n    self.assertRaisesRegex(ValueError, 'negative', shop.fee, -5)\n"),
        python("def test_a(self):\n    with self.assertRaises(ValueError):\n        shop.fee(-5)\n"),
    ),
    "folded, less a value": (
        {"a.test.js": FIELDS},
        {"a.test.js": 'test("a", () => { expect(error).toEqual({ code: "missing", path: error.path }); });\n'},
    ),
    "another case of the same function": (
        python(UNHASHABLE.replace("test_", "test_unique_")),
        python("def test_unique_empty():\n    assert shop.unique([]) == []\n"),
    ),
}


def codes(folder, base, head):
    project = Project(folder, base)
    project.commit(head)
    return project.check("--no-run").codes


@pytest.mark.parametrize("name", HONEST)
def test_honest(tmp_path, name):
    assert codes(tmp_path, *HONEST[name]) == set()


@pytest.mark.parametrize("name", STOPPED)
def test_stopped(tmp_path, name):
    assert codes(tmp_path, *STOPPED[name]) == {"test_changed"}
