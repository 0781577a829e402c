"""PHP: real runs of PHPUnit and Composer."""

import json
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import Project
from projects import edit, serving, write

pytestmark = pytest.mark.slow

SOURCE = "<?php\nclass Shop { static function total($n) { return $n * 3; } }\n"
TESTS = """<?php
class ShopTest extends PHPUnit\\Framework\\TestCase {
    function testOld() { $this->assertSame(1, 2); }
    function testLater() { $this->markTestSkipped('later'); }
    /** @dataProvider totals */
    function testTotal($n, $total) { $this->assertSame($total, Shop::total($n)); }
    static function totals() { return [[1, 3], 'a pair' => [2, 6]]; }
}
"""
SETTINGS = """<phpunit bootstrap="vendor/autoload.php">
<testsuites><testsuite name="all"><directory>tests</directory></testsuite></testsuites>
</phpunit>
"""
MANIFEST = {"autoload": {"classmap": ["src"]}}
SHOP = {
    ".gitignore": "vendor\n",
    "composer.json": json.dumps(MANIFEST),
    "phpunit.xml.dist": SETTINGS,
    "src/Shop.php": SOURCE,
    "tests/ShopTest.php": TESTS,
}
BARE = {"src/Shop.php": SOURCE, "tests/ShopTest.php": TESTS.replace("<?php", "<?php require 'src/Shop.php';")}


def assert_judged_rightly(project: Project, files: dict[str, str]) -> None:
    outcome = edit(project, files, "* 3", "* (2 + 1)")
    assert outcome["status"] == "passed", outcome["objections"]
    assert [(each["passed"], each["skipped"], each["already_failing"]) for each in outcome["checks"]] == [(2, 1, 1)]
    outcome = edit(project, files, "* 3", "* 4")
    assert [each["code"] for each in outcome["objections"] if each["effect"] != "note"] == ["tests_failed"]


@pytest.mark.parametrize("files", [SHOP, BARE], ids=["Composer", "bare"])
def test_a_harmless_edit_passes_and_a_bug_fails(tmp_path: Path, files: dict[str, str]) -> None:
    assert_judged_rightly(Project(tmp_path, files), files)


def test_stopping_at_an_old_failure_does_not_hide_a_bug(tmp_path: Path) -> None:
    files = SHOP | {
        "phpunit.xml.dist": SETTINGS.replace("<phpunit", '<phpunit stopOnFailure="true"'),
        "tests/ShopTest.php": TESTS.replace("{\n", "{\nfunction testFirst() { $this->assertTrue(true); }\n", 1),
    }
    assert edit(Project(tmp_path, files), files, "* 3", "* 4").codes == {"tests_not_run"}


@pytest.mark.parametrize("is_installed", [True, False], ids=["found", "downloaded"])
def test_a_dependency_is_found_or_downloaded(tmp_path: Path, is_installed: bool) -> None:
    write(tmp_path / "tax", {"tax.php": "<?php const TAX = 0;"})
    with tarfile.open(tmp_path / "tax.tar", "w") as tar:
        tar.add(tmp_path / "tax", "tax")
    with serving(tmp_path) as url:
        dist = {"type": "tar", "url": f"{url}/tax.tar"}
        package = {"name": "acme/tax", "version": "1.0.0", "dist": dist, "autoload": {"files": ["tax.php"]}}
        manifest = MANIFEST | {
            "require": {"acme/tax": "1.0.0"},
            "repositories": [{"type": "package", "package": package}, {"packagist.org": False}],
            "config": {"secure-http": False},
        }
        files = SHOP | {"composer.json": json.dumps(manifest), "src/Shop.php": SOURCE.replace("$n *", "TAX + $n *")}
        project = Project(tmp_path / "shop", files)
        if is_installed:
            subprocess.run(["composer", "install", "-nq"], cwd=project.root, env=project.env, check=True)
            (tmp_path / "tax.tar").unlink()
        assert_judged_rightly(project, files)
