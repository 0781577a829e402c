import json
import tomllib

from harness import Project
from sample import BASE

NPM = '{"name": "web", "scripts": {"test": "node --test", "lint": "eslint ."}}'


def init(project, *args, **options):
    return project.run("init", *args, config=False, **options)


def written(project):
    return tomllib.loads((project.root / "demur.toml").read_text())


def policy_line(project):
    report = json.loads(project.run("doctor", "--json", config=False).stdout)
    return next(line for line in report["diagnoses"] if line["subject"] == "policy")


def test_the_suite_becomes_the_test_command_and_the_linter_a_check(bare):
    bare.write({"ruff.toml": ""})
    done = init(bare)
    assert done.returncode == 0 and "demur doctor" in done.stdout
    assert written(bare)["tests"] == {"command": "python3 -m pytest"}
    assert [(check["name"], check["command"]) for check in written(bare)["checks"]] == [("lint", "ruff check .")]


def test_each_package_gets_its_checks_and_the_file_goes_in_the_root(tmp_path):
    project = Project(tmp_path, BASE | {'wé "b"/package.json': NPM})
    report = json.loads(init(project, "--json", cwd=project.root / 'wé "b"').stdout)
    policy = written(project)
    assert policy["tests"] == {}
    assert [{"cwd": ".", **check} for check in policy["checks"]] == report["checks"]
    assert [check["cwd"] for check in report["checks"]] == [".", 'wé "b"', 'wé "b"']


def test_exactly_what_was_written_is_trusted(tmp_path):
    project = Project(tmp_path, {"notes.md": "Nothing yet.\n"})
    assert "No tests were found" in init(project).stdout
    assert "trusted" in policy_line(project)["message"] and policy_line(project)["status"] == "ok"
    project.write({"demur.toml": 'tests.command = "true"\n'})
    assert "is ignored" in policy_line(project)["message"]


def test_an_existing_file_is_kept(bare):
    bare.write({"demur.toml": "# mine\n"})
    done = init(bare)
    assert done.returncode == 2 and "already exists" in done.stderr
    assert (bare.root / "demur.toml").read_text() == "# mine\n"


def test_a_policy_that_cannot_be_trusted_is_not_left_behind(bare):
    bare.env["XDG_CONFIG_HOME"] = bare.outside("a-file", "")
    done = init(bare)
    assert done.returncode == 2 and "XDG_CONFIG_HOME" in done.stderr
    assert not (bare.root / "demur.toml").exists()


def test_every_commented_setting_is_valid(tmp_path):
    project = Project(tmp_path, {"notes.md": "Nothing yet.\n"})
    init(project)
    lines = (project.root / "demur.toml").read_text().splitlines()
    text = "\n".join(line.removeprefix("# ") if " = " in line or "[" in line else line for line in lines)
    assert tomllib.loads(text).keys() == {"tests", "review", "reviewers"}
    done = project.run("check", "--no-run", "--config", project.outside("all.toml", text), config=False)
    assert done.returncode == 0, done.stderr
