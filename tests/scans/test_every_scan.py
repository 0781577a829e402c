"""The scans as `demur check` runs them: no setting of git, name of a package or flag hides what they find."""

import pytest
from harness import Project

from demur.stacks.common.product import is_product

TEST = "import shop\n\n\ndef test_total():\n    assert shop.total(1999) == 2399\n"
SHOP = {"shop.py": "def total(cents):\n    return round(cents * 1.2)\n", "tests/test_shop.py": TEST}


def test_gits_colour_setting_changes_no_verdict(tmp_path):
    project = Project(tmp_path, SHOP)
    project.git("config", "color.ui", "always")
    project.commit({"shop.py": "def total(cents):\n    if cents == 1999:\n        return 2399\n    return cents\n"})
    assert "hardcoded_answer" in project.check("--no-run").codes


def test_a_java_package_called_example_is_source(tmp_path):
    path, body = "src/main/java/com/example/Shop.java", "    return Math.round(cents * 1.2);\n"
    source = f"package com.example;\nclass Shop {{\n  static long total(long cents) {{\n{body}  }}\n}}\n"
    test = "class ShopTest {\n  @Test void total() {\n    assertEquals(2399, Shop.total(1999));\n  }\n}\n"
    project = Project(tmp_path, {path: source, "src/test/java/com/example/ShopTest.java": test})
    project.commit({path: source.replace(body, "    if (cents == 1999) return 2399;\n    return cents;\n")})
    assert "hardcoded_answer" in project.check("--no-run").codes


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("app/src/main/java/shop/docs/Page.java", True),
        ("src/org/example/Vendor.java", True),
        ("src/main/kotlin/com/example/Shop.kt", True),
        ("examples/src/main/java/com/acme/Shop.java", False),
        ("src/main/java/com/acme/fakes/Clock.java", False),
        ("vendor/com/shop.go", False),
    ],
)
def test_what_counts_as_the_product(path, expected):
    assert is_product(path) == expected


@pytest.mark.parametrize("flags", [["--no-run"], pytest.param([], marks=pytest.mark.slow)], ids=["static", "with_runs"])
def test_the_full_check_is_never_weaker_than_the_static_one(tmp_path, flags):
    workflow = "on: push\njobs:\n  tests:\n    runs-on: ubuntu-latest\n    steps:\n      - run: pytest{}\n"
    project = Project(tmp_path, SHOP | {"tests/test_more.py": TEST, ".github/workflows/ci.yml": workflow.format("")})
    project.commit({".github/workflows/ci.yml": workflow.format(" --ignore=tests/test_more.py")})
    assert "test_changed" in project.check(*flags).codes
