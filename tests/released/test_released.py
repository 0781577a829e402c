"""What a release stored and showed keeps working.

The folder `1` holds what version 1 (commit f3adbca) left after some reviews, a ruling, half a build and a
retrospective: the repository as `git fast-export` gives it, the state folder, the policy, what its commands answered,
and the names of its flags and policy keys. Never write these files anew.
"""

import json
import os
import re
import shutil
import subprocess
from datetime import datetime
from pathlib import Path

import builds
import click
import pytest
from harness import Project

import demur
from demur import cli

RELEASE = Path(__file__).with_name("1")
ANSWERS = [json.loads(line) for line in (RELEASE / "answers.jsonl").read_text().splitlines()]
NAMES = dict(line.split(":") for line in (RELEASE / "names.txt").read_text().splitlines())


@pytest.fixture
def upgraded(tmp_path):
    project = Project(tmp_path, {})
    history = (RELEASE / "history").read_bytes()
    subprocess.run(["git", "fast-import", "--force", "--quiet"], cwd=project.root, input=history, check=True)
    project.git("checkout", "-qf", "main")
    shutil.copytree(RELEASE / "state", project.root / ".git/demur")
    for log in project.root.glob(".git/demur/cases/*/log.jsonl"):  # their times order the cases, and git keeps none
        used = datetime.fromisoformat(json.loads(log.read_text().splitlines()[-1])["at"]).timestamp()
        for file in (log, log.with_name("head.json")):
            os.utime(file, (used, used))
    return project


def assert_holds(new, old, place=""):
    """Every field of the old answer has its value in the new one, which may have further fields."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_holds(new[key], value, f"{place}.{key}")
    elif isinstance(old, list):
        for index, (one, other) in enumerate(zip(new, old, strict=True)):
            assert_holds(one, other, f"{place}[{index}]")
    else:
        assert new == old, place


@pytest.mark.parametrize("answer", ANSWERS, ids=lambda answer: f"{answer['arguments'][0]}-{answer['branch']}")
def test_records_give_the_answers_that_they_gave(upgraded, answer):
    upgraded.git("checkout", "-q", answer["branch"])
    arguments = [word.replace("POLICY", str(RELEASE / "policy.toml")) for word in answer["arguments"]]
    if answer["json"].get("case", "").startswith("demur/"):  # it took the newest build for the checked-out branch
        arguments += ["--case", answer["json"]["case"]]
    done = upgraded.run(*arguments, "--json", config=False)
    assert done.returncode == answer["exit"], done.stderr
    new, old = (json.loads(text) for text in (done.stdout, json.dumps(answer["json"])))
    for each in (new, old):
        each.get("pin", {}).pop("root", None)
        each.get("cases", []).sort(key=lambda case: case["case"])
    assert_holds(new, old)


def test_the_log_is_read_whole(upgraded):
    assert upgraded.run("dashboard", "--output", "page.html", config=False).returncode == 0
    page = (upgraded.root / "page.html").read_text()
    assert "<dt>Rounds</dt><dd><b>5</b>" in page and "Damaged" not in page


def test_a_reproduced_bug_is_still_held_against_the_next_round(upgraded):
    upgraded.git("checkout", "-q", "rejected")
    upgraded.git("branch", "-m", "renamed")
    upgraded.commit({"notes.py": "NOTE = 1\n"})
    upgraded.reviewer("openai")
    outcome = upgraded.review()
    assert outcome["round"] == 2 and outcome["verdict"] == "REJECT" and outcome["findings"][0]["id"] == "R1-F1"


def test_a_ruling_holds_on_a_branch_stacked_above(upgraded):
    upgraded.git("checkout", "-q", "-b", "upper", "ruled")
    upgraded.commit({"notes.py": "NOTE = 1\n"})
    outcome = upgraded.check("--no-run")
    assert outcome["status"] == "passed" and "dangerous_operation" in outcome.notes


@pytest.mark.slow
def test_a_build_goes_on_from_where_it_waited(upgraded):
    upgraded.reviewer("openai")
    upgraded.writer(**builds.script(["double"]))
    assert builds.approve(upgraded).codes == {"approval"}
    assert builds.approve(upgraded)["verdict"] == "ACCEPT"


@pytest.mark.parametrize("path", [name for name in NAMES if name.startswith("demur")])
def test_every_command_keeps_its_flags(path):
    command = cli.demur
    for name in path.split()[1:]:
        command = command.get_command(None, name)
    options = (each for each in command.params if isinstance(each, click.Option))
    assert set(NAMES[path].split()) <= {flag for each in options for flag in each.opts + each.secondary_opts}


def test_every_policy_key_is_still_in_the_reference():
    sections = (Path(__file__).parents[2] / "docs/policy.md").read_text().split("\n## ")[1:]
    keys = {section.split("`")[1]: set(re.findall(r"(?m)^\| `(\w+)` ", section)) for section in sections}
    for table in (name for name in NAMES if name.startswith("[")):
        assert set(NAMES[table].split()) <= keys[table]


def test_the_python_names():
    for name in ("Finding", "Objection", "Outcome", "UsageError", "check", "gate", "review"):
        assert name in demur.__all__ and getattr(demur, name).__name__ == name
