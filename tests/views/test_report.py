import hashlib

import pytest
from browser import opened, overflows
from sample import BUGGY

from demur.core.pin import ShownCode
from demur.views.listing import Listing

TOKEN = "ghp_" + hashlib.sha256(b"report").hexdigest()[:36]


def html(project):
    done = project.run("show", "--format", "html")
    assert done.returncode == 0, done.stderr
    return done.stdout


def saved(project, folder):
    (folder / "report.html").write_text(html(project), "utf-8")
    return folder / "report.html"


def test_text_stays_text(rejected):
    page = html(rejected)
    assert "Fifty pays &lt;img" in page and "&lt;b&gt;free" in page
    assert "<img" not in page and "\x1b" not in page


def test_secrets_are_masked_in_the_diff(bare):
    bare.env["SHOP_API_KEY"] = "a-value-from-the-environment"
    bare.commit({"shop.py": f'{BUGGY}KEY = "{TOKEN}"\nOTHER = "a-value-from-the-environment"\n'})
    assert "secret_added" in bare.check("--no-run").codes
    page = html(bare)
    assert "KEY = " in page and "OTHER = " in page
    assert TOKEN[4:] not in page and "a-value-from" not in page


def test_a_pruned_tree_costs_only_the_diff(bare):
    bare.write({"shop.py": BUGGY, "drop.sql": "DROP TABLE orders;\n"})
    bare.check("--no-run")
    bare.write({"shop.py": "", "drop.sql": None})
    assert "def shipping" in html(bare)
    bare.git("prune", "--expire=now")
    page = html(bare)
    assert "git no longer has" in page and "DROP TABLE orders" in page and "def shipping" not in page


def test_a_long_diff_is_cut_and_says_so(bare):
    bare.commit({"notes.txt": "".join(f"line {n}\n" for n in range(2500))})
    bare.check("--no-run")
    assert "No room for 500 more lines" in html(bare)


def test_an_artifact_is_read_from_its_own_store(bare):
    bare.reviewer("openai")
    bare.outcome("review", "--artifact", bare.outside("plan.md", "Launch on a Tuesday.\n"), "--author", "anthropic")
    assert "Launch on a Tuesday." in html(bare)


@pytest.mark.parametrize(("line", "quote", "cited"), [(2, "", "new"), (2, "old", "old"), (4, "far", "far")])
def test_an_excerpt_marks_the_line_that_was_meant(line, quote, cited):
    code = ShownCode({"a": "@@ -1,2 +1,2 @@\n top\n-old\n+new\n"}, {"a": "top\nnew\n\nfar\n"})
    assert [row.text for row in Listing(code, "a").around(line, quote) if row.cited] == [cited]


@pytest.mark.slow
def test_a_finding_stands_beside_its_code_and_opens_by_keyboard(rejected, tmp_path):
    with opened(saved(rejected, tmp_path)) as page:
        card = page.locator("#R1-F1")
        words, code = card.locator("dl").bounding_box(), card.locator(".cited").bounding_box()
        assert code["x"] > words["x"] + words["width"] and "amount > 50" in card.locator(".cited").inner_text()
        assert "AssertionError" in card.locator(".pane.failed").inner_text()
        assert "Passes with the fix" in card.locator(".pane.passed").inner_text()
        assert page.locator("#criteria + ul > li").count() == 2 and page.locator(".track span").count() >= 1
        assert page.evaluate("[...document.links].every(a => document.getElementById(a.hash.slice(1)))")
        script = card.locator("details pre")
        assert not script.is_visible()
        for key in ("Tab", "Enter", "Tab", "Tab", "Tab", "Enter"):  # to the finding, past its two runs, and open
            page.keyboard.press(key)
        assert script.is_visible()


@pytest.mark.slow
def test_old_and_new_tests_stand_side_by_side(rewritten, tmp_path):
    with opened(saved(rewritten, tmp_path)) as page:
        old, new = page.locator("article .pair del"), page.locator("article .pair ins")
        assert old.inner_text().endswith("== 5") and new.inner_text().endswith("== 7")
        assert old.bounding_box()["y"] == new.bounding_box()["y"]


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "is_light"), [("light", True), ("dark", False)])
def test_it_fits_a_phone_with_everything_open(rejected, tmp_path, scheme, is_light):
    with opened(saved(rejected, tmp_path), 320, scheme) as page:
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
        assert not overflows(page) and (int(red) > 128) == is_light
