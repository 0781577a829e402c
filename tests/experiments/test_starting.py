"""What starts a check, and the merge with a base that has moved."""

import shutil

import pytest
from changes import open_change
from harness import Project
from sample import BASE, SOURCE

from demur.core.errors import UsageError
from demur.core.policy import Check, Policy
from demur.experiments.checks import checks_for, untested
from demur.pipeline.settings import policy_hash

TWO = {
    "api/pyproject.toml": "",
    "api/test_api.py": "",
    "web/package.json": '{"scripts": {"test": "node --test"}}',
    "docs/guide.md": "",
}


def started(tmp_path, base, head, checks=()):
    project = Project(tmp_path, base)
    project.commit(head)
    with open_change(project, checks=checks) as opened:
        return [check.cwd for check in checks_for(opened.change, opened.policy)], [
            raised.code for raised in untested(opened.change, opened.policy)
        ]


@pytest.mark.parametrize(
    ("path", "folders"),
    [("api/a.py", ["api"]), ("shared/prices.json", ["api", "web"]), ("docs/guide.md", []), ("api/prompt.md", ["api"])],
)
def test_a_file_starts_its_package_or_else_all(tmp_path, path, folders):
    assert sorted(started(tmp_path, TWO, {path: "new"})[0]) == folders


def test_a_project_at_the_root_does_not_claim_the_source_of_another_stack(tmp_path):
    files = BASE | {"web/package.json": TWO["web/package.json"]}
    assert sorted(started(tmp_path, files, {"shared/price.js": "new"})[0]) == [".", "web"]


SERVICE = {"go.mod": "module a\n", "a_test.go": "", "web/package.json": TWO["web/package.json"]}
WRAPPED = TWO | {"Cargo.toml": "[package]", "src/lib.rs": "#[test]", "api/src/lib.rs": ""}


@pytest.mark.parametrize(
    ("files", "path", "folders"),
    [
        (SERVICE, "web/serve.go", [".", "web"]),
        (SERVICE, "web/app.js", ["web"]),
        (WRAPPED, "src/a.rs", [".", "api"]),
        (WRAPPED, "api/src/a.rs", [".", "api"]),
    ],
)
def test_source_starts_the_suites_of_every_stack_that_compiles_it(tmp_path, files, path, folders):
    assert sorted(started(tmp_path, files, {path: "new"})[0]) == folders


@pytest.mark.parametrize(("further", "count"), [({}, 1), ({"tests/test_shop.c": ""}, 2)])
def test_a_test_target_runs_beside_a_stack_that_leaves_tests_over(tmp_path, further, count):
    files = BASE | further | {"Makefile": "test:\n\tpytest\n"}
    assert started(tmp_path, files, {"shop.c": "new"})[0] == ["."] * count


@pytest.mark.parametrize(("step", "count"), [("echo done", 1), ("ruff check .", 2), ("python3 smoke.py", 2)])
def test_a_test_target_runs_when_it_has_a_step_that_the_stack_lacks(tmp_path, step, count):
    files = BASE | {"smoke.py": "", "Makefile": f"test:\n\tpytest\n\t{step}\n"}
    assert started(tmp_path, files, {"shop.py": "new"})[0] == ["."] * count


@pytest.mark.parametrize(
    ("reader", "text", "is_read"),
    [
        ("bot.py", 'open("prompts/system.md")', True),
        ("bot.py", 'open(f"{folder}/{name}.md")', True),
        ("bot.py", "os.listdir('prompts')", True),
        ("pyproject.toml", 'addopts = "--doctest-glob=*.md"', True),
        ("pyproject.toml", 'readme = "prompts/system.md"', False),
        ("bot.py", "# See system.md for the prompts.", False),
    ],
)
def test_prose_is_spared_only_where_nothing_could_read_it(tmp_path, reader, text, is_read):
    assert started(tmp_path, BASE | {reader: text}, {"prompts/system.md": "new"})[0] == ["."] * is_read


def test_a_package_that_the_change_adds_is_tested(tmp_path):
    new = {"cli/package.json": '{"scripts": {"test": "node --test"}}', "cli/a.test.js": ""}
    assert started(tmp_path, TWO, new) == (["cli"], [])


def test_paths_start_at_the_root_and_must_match_a_file(tmp_path):
    checks = [Check("web tests", "true", "web", ("./web/**",)), Check("api tests", "true", "api", ("api/**",))]
    assert started(tmp_path / "1", TWO, {"web/a.js": ""}, checks)[0] == ["web"]
    with pytest.raises(UsageError, match="match no file"):
        started(tmp_path / "2", TWO, {"web/a.js": ""}, [Check("web tests", "true", "web", ("src/**",))])


@pytest.mark.parametrize("base", [{}, TWO], ids=["alone", "beside_other_suites"])
def test_tests_that_nothing_runs_are_not_a_lack_of_tests(tmp_path, base):
    files = base | {"lib/shop.ex": "", "test/shop_test.exs": "", "test/cart_test.ex": ""}
    assert started(tmp_path, files, {"lib/shop.ex": "new"})[1] == ["tests_not_run"]


def after_main_moves(tmp_path, theirs):
    project = Project(tmp_path, BASE | {"tax.py": "def rate():\n    return 20\n"})
    project.git("checkout", "-q", "main")
    project.commit(theirs)
    project.git("checkout", "-q", "work")
    project.write({"tax.py": "def percent():\n    return 20\n"})
    outcome = project.check()
    return outcome["status"], " ".join(raised["message"] for raised in outcome["objections"])


@pytest.mark.parametrize(
    ("theirs", "status", "words"),
    [
        ({"test_tax.py": "import tax\n\n\ndef test_rate():\n    assert tax.rate()\n"}, "failed", "merged with main"),
        ({"test_new.py": "def test_new():\n    assert 1 == 2\n"}, "passed", "failing on main itself"),
        ({"tax.py": "def levy():\n    return 20\n", "shop.py": SOURCE}, "passed", "could not merge"),
    ],
    ids=["together", "main_alone", "conflict"],
)
def test_the_merge_is_what_must_pass(tmp_path, theirs, status, words):
    found, said = after_main_moves(tmp_path, theirs)
    assert found == status and words in said


def test_an_overruled_failure_does_not_spare_the_merge(tmp_path):
    test = "import tax\n\n\ndef test_{}():\n    assert tax.rate() == 20\n"
    project = Project(tmp_path, {"tax.py": "def rate():\n    return 20\n", "test_old.py": test.format("old")} | BASE)
    project.git("checkout", "-q", "main")
    project.commit({"test_new.py": test.format("new")})
    project.git("checkout", "-q", "work")
    project.commit({"tax.py": "def rate():\n    return 21\n"})
    project.run("decide", "allow", project.check().id_of("tests_failed"), "--reason", "meant", config=False)
    outcome = project.check()
    assert outcome["status"] == "failed" and "merged with main: test_new" in str(outcome["objections"])


@pytest.mark.parametrize(("verb", "head"), [("merge-tree", {"a.py": ""}), ("grep", {"docs/guide.md": "new"})])
def test_a_git_that_fails_spares_no_check(bare, verb, head):
    bare.git("checkout", "-q", "main")
    bare.commit({"b.py": ""} if verb == "merge-tree" else {})
    bare.git("checkout", "-q", "work")
    bare.commit(head)
    if verb == "grep":  # prose is spared only by checks that are detected
        del bare.policy["tests"]["command"]
    (git := bare.folder / "bin/git").parent.mkdir()
    git.write_text(f"""#!/bin/sh
case " $* " in *" {verb} "*) echo "fatal: made up" >&2; exit 128;; esac
exec {shutil.which("git")} "$@"
""")
    git.chmod(0o755)
    bare.env["PATH"] = f"{git.parent}:{bare.env['PATH']}"
    done = bare.run("check", "--base", "main")
    assert done.returncode in (2, 3) and "made up" in done.stdout + done.stderr


def test_a_policy_that_sets_no_later_key_keeps_the_hash_that_stored_reviews_name():
    assert policy_hash(Policy()) == "74a12779456f5ac65aaa89112536e32846089952dd3ea734a314d813b1fed402"
