"""Inputs that once broke a reader: each is a seed with one piece replaced."""

import pytest
from fuzz.targets import SEEDS, TARGETS, attempt

LONG = 50_000


def spoilt(name, old, new):
    assert old in SEEDS[name]
    return SEEDS[name].replace(old, new, 1)


def times(unit):
    return unit * (LONG // len(unit))


def ids(value):
    return ascii(value[:20])


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("contract spec.json", '"cart"', '"\\ud800"'),
        ("contract spec.json", '"tax"', '{"a":' * 600 + "1" + "}" * 600),
        ("front_matter", "!!bool yes", "!!bool 2"),
        ("front_matter", "!!timestamp 2026", "!!timestamp x"),
        ("front_matter", "!!int 0x1f", '!!int ""'),
        ("front_matter", "shop", times("[")),
        ("card", "!!timestamp 2026", "!!timestamp x"),
        ("card", "30 days", times("[")),
        ("settings .github/workflows/ci.yml", "{command: test}", times("[")),
        ("settings package.json", "90", times("[")),
        ("policy", "60.5", "9" * 5000),
        ("policy", "60.5", times("[")),
        ("policy", "{1,9}", "{1," + "9" * 20 + "}"),
        ("rich_text", '[{"type": "strong"}', '["strong"'),
        ("rich_text", '"0"', '"' + "9" * 20 + '"'),
        ("case_log", '"rulings":', '"rulings":' + times("[")),
    ],
    ids=ids,
)
def test_it_is_refused(name, old, new):
    with pytest.raises(TARGETS[name].raises):
        TARGETS[name].read(spoilt(name, old, new))


@pytest.mark.parametrize(
    ("name", "old", "new"), [("claude", '"model":"m"', '"model":[]'), ("codex", '"a bug"', "1")], ids=ids
)
def test_a_value_of_the_wrong_type_fails_the_seat(name, old, new):
    assert attempt(name, spoilt(name, old, new)) is None


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("danger migrations/2_shop.py", '"carts"', "(\n" * 900 + '"carts"' + ")\n" * 900),
        ("danger migrations/2_shop.py", '" " + ', '" " +\n' * 2000),
        ("danger migrations/2_shop.js", ".alter()", ".alter()\n" * 2000),
        ("danger migrations/2_shop.js", "(knex)", "(\n," * 4000),
        pytest.param("danger deploy.sh", "DELETE FROM users;", "DELETE users\n" * 1000, marks=pytest.mark.slow),
        ("danger Jenkinsfile", "npm", "$(" * 9000 + "npm" + ")" * 9000),
        ("danger Jenkinsfile", "npm", "$(" * 900 + "npm" + ")" * 900),
        ("danger app.vue", "')\n<", times("')\n<")),
        ("danger ci.yml", "  - run", "  -" * 1000 + " run"),
    ],
    ids=ids,
)
def test_what_is_too_deep_to_scan_waits_for_a_person(name, old, new):
    assert "unreviewable_file" in [raised.code for raised in attempt(name, spoilt(name, old, new))]


@pytest.mark.parametrize("deep", ['" " +\n' * 2000, "# (\n" * 2000], ids=ids)
def test_the_rest_of_a_file_with_something_deep_in_it_is_scanned(deep):
    name = "danger migrations/2_shop.py"
    assert any("git push -f" in raised.message for raised in attempt(name, spoilt(name, '" " + ', deep)))


def test_sql_on_which_its_parser_breaks_is_read_as_written():
    text = 'ALTER TABLE users ALTER COLUMN name TYPE varchar(""), DROP COLUMN age;\n'
    assert "dangerous_operation" in [raised.code for raised in attempt("danger migrations/2_shop.sql", text)]


@pytest.mark.parametrize("depth", [1, 110])
def test_the_condition_of_a_deep_subquery_does_not_excuse_a_delete(depth):
    text = f"DELETE FROM users USING (SELECT 1 FROM {'(' * depth}carts{')' * depth} WHERE id = 1) AS picked;\n"
    assert [raised.code for raised in attempt("danger migrations/2_shop.sql", text)] == ["dangerous_operation"]


@pytest.mark.parametrize(("last", "codes"), [("id = 0", []), ("1 = 1", ["dangerous_operation"])])
def test_a_thousand_alternatives_are_each_read(last, codes):
    text = f"DELETE FROM users WHERE {''.join(f'id = {n} OR ' for n in range(1, 1000))}{last};\n"
    assert [raised.code for raised in attempt("danger migrations/2_shop.sql", text)] == codes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("hunks", "+11", "+" + times("1") + "\n"),
        ("contract work.md", "**AC-1**", times("_") + "1"),
        ("junit", "shop.test.js", times("test.")),
        ("libtest", "tests::a", times(" -")),
        ("libtest", "(target", times(" (")),
        ("test_command", "-r x", times("(")),
        ("test_command", "-r x --test", "-r " * 100),
        ("danger migrations/2_shop.sql", "{{ table }}", times("{")),
        ("danger migrations/2_shop.sql", "DROP TABLE scratch;", "'" + "\\" * 100),
        ("danger migrations/2_shop.sql", "TYPE varchar(", "TYPE varchar(" + "9" * 5000),
        ("danger Dockerfile", "why", times("\n")),
        ("settings .github/workflows/ci.yml", "|| true", times("  ||")),
        ("settings package.json", " jest &", " \\ud800 jest &"),
        ("settings package.json", " jest &", times(" jest &")),
        ("settings pyproject.toml", "= 90", times(" ") + "\nfail_under = 1"),
        ("settings Jenkinsfile", "// all", times("\n")),
        ("inventory tests/test_shop.py", "class", times("\n") + "class"),
        ("inventory shop.test.ts", '"vitest"', "[" * 990 + "]" * 990),
        ("literals", "/* a */", times("\n") + "9" * 5000),
        ("literals", "'c'", times('"a\\')),
        ("danger README.md", "-f`:\n```sh", times("git ") + "\n```sh"),
        ("secrets", "\\n", times("\\")),
        ("wiki", "{code}", times("{code:python}\n")),
    ],
    ids=ids,
)
def test_a_long_repeat_is_read(name, old, new):
    """They took from seconds to years. Nothing is timed here; run.py does that."""
    assert attempt(name, spoilt(name, old, new)) is not None
