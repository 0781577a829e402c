"""`demur dashboard`, and its page in a browser."""

import pytest
from browser import opened, overflows
from rounds import line, logged

from demur.repo.store.metrics import Cause, Claimed, SeatUsage

HOSTILE = "</style></svg><script>alert(1)</script><img src=x onerror=alert(1)>{{ 7 * 7 }}" + "x" * 80


def page_of(project, lines=()):
    logged(project.root / ".git/demur", lines)
    path = project.folder / "page.html"
    done = project.run("dashboard", "--output", str(path), config=False)
    assert done.returncode == 0, done.stderr
    return path


def history(model="big", code="test_changed"):
    seats = (SeatUsage("1", "discover", "openai", "openai", model, 2, 1.5), SeatUsage("v", "verify", "local", calls=1))
    claims = (Claimed("1", "a", "confirmed", True), Claimed("1", "b", "rejected"), Claimed("1", "c", "overruled"))
    blockers = (Cause("tests_failed", "a"), Cause(code, "b", ruling="OVERRULED"))
    return [
        line("a", 0, 1, "failed", seats=seats, claims=claims, blockers=blockers, cost=1.5, seconds=40),
        line("a", 1, 2, seats=seats, cost=1.5, seconds=20),
        line("b", 9, tier="L", cost=4, seconds=90),
    ]


def test_by_default_it_stays_out_of_the_working_tree(bare):
    done = bare.run("dashboard", config=False)
    path = bare.root / ".git/demur/dashboard.html"
    assert str(path) in done.stdout and "No reviews yet" in path.read_text()
    assert bare.git("status", "--porcelain") == ""


def test_a_file_that_cannot_be_written_is_named(bare):
    done = bare.run("dashboard", "--output", "absent/page.html", config=False)
    assert done.returncode == 2 and "absent/page.html cannot be written" in done.stderr


def test_damage_is_disclosed(bare):
    assert "left out: 1." in page_of(bare, [*history(), {"schema": 1}]).read_text()


@pytest.mark.parametrize(("days", "period"), [(0, "day"), (60, "week"), (400, "month"), (4000, "year")])
def test_the_period_suits_the_span(bare, days, period):
    assert f"By {period}" in page_of(bare, [line("a"), line("b", days)]).read_text()


@pytest.mark.slow
def test_the_scorecard_and_the_charts(bare):
    with opened(page_of(bare, history())) as page:
        rows = [row.locator("td").all_inner_texts()[:6] for row in page.locator(".scorecard tbody tr").all()]
        assert rows == [["$3.00", "3", "1", "1", "1", "1"], ["\N{EN DASH}", "0", "0", "0", "0", "0"]]
        assert page.locator("svg").count() == 9
        cost_by_tier = page.locator("figure", has_text="Mean cost").last
        assert cost_by_tier.locator("svg title").all_text_contents() == ["S: $1.50", "L: $4.00"]
        small, large = (bar.bounding_box()["height"] for bar in cost_by_tier.locator("rect").all())
        assert small / large == pytest.approx(1.5 / 4, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("lines", [history(HOSTILE, HOSTILE), []], ids=["hostile", "empty"])
def test_it_fits_follows_the_theme_and_keeps_text_as_text(bare, lines):
    with opened(page_of(bare, lines)) as page:
        assert (HOSTILE if lines else "No reviews yet") in page.inner_text("body")
        assert page.locator("script, img").count() == 0
        for width in (1200, 1030, 800, 320):
            page.set_viewport_size({"width": width, "height": 800})
            assert not overflows(page)
            assert page.evaluate("[...document.querySelectorAll('.card')].every(e => e.scrollWidth <= e.clientWidth)")
        light = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.emulate_media(color_scheme="dark")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
