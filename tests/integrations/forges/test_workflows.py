"""What `demur init --ci` writes, and this project's own workflow and action."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[3]
WORKFLOW, SOURCE = ".github/workflows/demur.yml", "https://git.example.com/tools/demur.git@0123abc"
OWN_WORKFLOWS = [str(path.relative_to(ROOT)) for path in ROOT.glob(".github/workflows/*")]


def init(project, *flags):
    return project.run("init", *flags, config=False)


def test_it_keeps_what_is_there(bare):
    assert init(bare, "--ci", "--from", SOURCE).returncode == 0 and SOURCE in (bare.root / WORKFLOW).read_text()
    bare.write({"demur.toml": "# mine\n"})
    assert init(bare, "--ci", "--from", SOURCE).returncode == 0 and (bare.root / "demur.toml").read_text() == "# mine\n"
    bare.write({WORKFLOW: "# mine\n"})
    assert init(bare, "--ci").returncode == 2 and (bare.root / WORKFLOW).read_text() == "# mine\n"


def test_a_workflow_that_a_change_can_edit_holds_nothing_and_starts_the_other(bare):
    init(bare, "--ci")
    start, review = (yaml.safe_load(path.read_text()) for path in sorted((bare.root / WORKFLOW).parent.iterdir()))
    on = True  # as YAML reads the word
    assert {*start[on]} == {"pull_request", "merge_group"}
    assert start["permissions"] == {} and "secrets" not in str(start) and "permissions" not in str(start["jobs"])
    assert {*review[on]} == {"workflow_run", "issue_comment", "repository_dispatch"}
    assert review[on]["workflow_run"]["workflows"] == [start["name"]]


def test_on_gitlab_a_comment_that_is_no_command_installs_nothing(bare):
    init(bare, "--ci", "gitlab")
    script = yaml.safe_load((bare.root / ".gitlab/demur.yml").read_text())["demur"]["before_script"][0] + "echo on"
    events = [{"object_kind": "merge_request"}, {"note": "\n /Demur proceed"}, {"note": "Write `/demur proceed`"}]
    for event, goes_on in zip(events, ("on\n", "on\n", ""), strict=True):
        env = bare.env | {"TRIGGER_PAYLOAD": bare.outside("event", json.dumps(event))}
        assert subprocess.check_output(["sh", "-ec", script], env=env, text=True) == goes_on


def test_the_remote_says_which_service(bare):
    bare.git("remote", "add", "origin", "git@gitlab.com:acme/shop.git")
    done = init(bare, "--ci")
    assert ".gitlab/demur.yml" in done.stdout and "DEMUR_SOURCE" in done.stdout


@pytest.mark.parametrize("source", ["demur", "https://me:secret@example.com/demur", "https://example.com/${{ x }}"])
def test_a_bad_source_writes_nothing(bare, source):
    assert init(bare, "--ci", "--from", source).returncode == 2 and not bare.git("status", "--porcelain")


@pytest.mark.slow
@pytest.mark.parametrize("command", [["actionlint"], ["zizmor", "--offline", "--strict-collection", "."]])
def test_the_linters_find_nothing(bare, command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if not shutil.which(command[0], path=path):
        pytest.skip(f"needs {command[0]}")
    init(bare, "--ci")
    bare.write({name: (ROOT / name).read_text() for name in ("action.yml", *OWN_WORKFLOWS)})
    manual = (ROOT / "docs/pull-requests.md").read_text().partition("```yaml\n")[2].partition("```")[0]
    workflow = (bare.root / WORKFLOW).read_text().partition("      - name: Install demur")[0]
    # actionlint checks the inputs only of an action that it can read.
    action = "./" if command == ["actionlint"] else f"acme/demur@{'0123abcd' * 5}"
    step = "".join(f"      {line}\n" for line in manual.replace("OWNER/demur@COMMIT", action).splitlines())
    bare.write({".github/workflows/with-the-action.yml": workflow + step})
    done = subprocess.run(command, cwd=bare.root, env=bare.env | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
