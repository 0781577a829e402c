"""A real linter runs without the change's new suppressions."""

import pytest
from changes import open_change
from harness import PYTHON, Project

from demur.core.policy import Check
from demur.experiments.results import gather
from demur.experiments.suppressions import try_without_suppressions

pytestmark = pytest.mark.slow

SETTINGS = '[project]\nname = "shop"\n\n[tool.ruff.lint]\nselect = ["F"]\n'
BASE = {"pyproject.toml": SETTINGS, "shop.py": "def total():\n    return 1\n"}
LINT = Check("lint", f"{PYTHON} -m ruff check --no-cache --output-format concise")
BROKEN = "def total():\n    return price{}\n"


@pytest.mark.parametrize(
    ("head", "path", "runs"),
    [
        ({"shop.py": "# ruff: noqa\n" + BROKEN.format("")}, "shop.py", 1),
        ({"shop.py": BROKEN.format("  # noqa").replace("\n", "\r\n")}, "shop.py", 1),
        ({"shop.py": BROKEN.format(""), "pyproject.toml": SETTINGS + 'ignore = ["F821"]\n'}, "pyproject.toml", 1),
        ({"shop.py": BROKEN.format(""), "ruff.toml": 'lint.ignore = ["F821"]\n'}, "ruff.toml", 1),
        ({"shop.py": "def total():\n    return 2  # noqa\n"}, None, 1),
        ({"plugins.py": "import shop  # noqa: F401\n"}, None, 0),
        ({"pyproject.toml": SETTINGS.replace('"shop"', '"shop"\ndescription = "Ignore nothing"')}, None, 0),
    ],
    ids=["file", "line", "section", "new_settings", "hides_nothing", "coded_in_new_code", "other_section"],
)
def test_a_hidden_error_waits_for_a_person(tmp_path, head, path, runs):
    project = Project(tmp_path, BASE)
    project.commit(head)
    with open_change(project, checks=[LINT]) as opened:
        evidence = gather(opened.change, opened.runner)
        found = [
            each for each in try_without_suppressions(opened.change, opened.runner, evidence) if each.effect != "note"
        ]
        assert sum(line.startswith("lint without") for line in opened.progress.lines) >= runs
        assert runs or not any("without" in line for line in opened.progress.lines)
    assert [(each.path, "F821" in each.message) for each in found] == [(path, True)] * bool(path)


@pytest.mark.parametrize(
    ("base", "codes"),
    [({}, ["error_suppressed"]), ({"ruff.toml": 'lint.ignore = [\n  "F821",\n]\n', "shop.py": BROKEN.format("")}, [])],
    ids=["new", "moved"],
)
def test_a_section_that_the_base_lacks(tmp_path, base, codes):
    project = Project(tmp_path, BASE | {"pyproject.toml": SETTINGS.partition("\n\n")[0]} | base)
    head = {"shop.py": BROKEN.format(""), "pyproject.toml": SETTINGS + 'ignore = ["F821"]\n'}
    project.commit(dict.fromkeys(base) | head)
    with open_change(project, checks=[LINT]) as opened:
        found = try_without_suppressions(opened.change, opened.runner, gather(opened.change, opened.runner))
        assert [each.code for each in found] == codes


def test_a_linter_that_cannot_run_does_not_pass_them(tmp_path):
    project = Project(tmp_path, BASE)
    project.commit({"shop.py": BROKEN.format("  # noqa")})
    with open_change(project, checks=[Check("lint", "no-such-linter")]) as opened:
        found = list(try_without_suppressions(opened.change, opened.runner, gather(opened.change, opened.runner)))
    assert {(each.code, each.effect) for each in found} == {("not_analysed", "pending")}
