"""`demur hook stop`, `install` and `uninstall`."""

import json
import subprocess
import sys

import pytest
from sample import BUGGY, SOURCE, TESTS, finding, reproduction
from stops import SKIPPED, stop

from demur.integrations.hooks.reply import MOST_BLOCKS_IN_A_ROW

SETTINGS = ".claude/settings.json"
THEIRS = {"model": "é", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}], "PreToolUse": []}}


def hook(project, *args):
    return project.run("hook", *args, config=False)


def test_an_objection_blocks_once_whatever_else_changes(bare):
    bare.commit({"test_shop.py": SKIPPED})
    assert "test_total" in stop(bare)["reason"]
    bare.write({"shop.py": BUGGY, "test_shop.py": "\n" + SKIPPED})
    assert stop(bare) is None


def test_the_person_hears_once_of_a_block_that_was_ignored(bare):
    bare.write({"test_shop.py": SKIPPED})
    assert stop(bare)["decision"] == "block"
    reply = stop(bare, stop_hook_active=True)
    assert list(reply) == ["systemMessage"] and "test_total" in reply["systemMessage"]
    assert stop(bare, stop_hook_active=True) is None


def test_a_commit_on_the_default_branch_is_judged_until_the_turn_ends(bare):
    bare.git("checkout", "-q", "main")
    assert stop(bare) is None
    bare.commit({"test_shop.py": SKIPPED})
    assert stop(bare)["decision"] == "block"
    bare.commit({"test_shop.py": TESTS})
    assert stop(bare, stop_hook_active=True) is None


def test_a_persons_commit_between_two_turns_is_not_the_agents(bare):
    bare.git("checkout", "-q", "main")
    assert stop(bare) is None
    bare.commit({"test_shop.py": SKIPPED})
    lines = [
        {"promptId": "one", "timestamp": "2001-01-01T00:00:00Z"},
        {"promptId": "two", "timestamp": "2101-01-01T00:00:00Z"},
    ]
    transcript = bare.outside("transcript.jsonl", "\n".join(map(json.dumps, lines)))
    assert stop(bare, prompt_id="two", transcript_path=transcript) is None


@pytest.mark.slow
@pytest.mark.parametrize("steps", ["pull commit", "commit rebase push", "commit pull push", "commit push pull"])
def test_the_agent_answers_for_its_commits_and_not_for_a_pull(bare, steps):
    bare.git("checkout", "-q", "main")
    bare.commit({"test_theirs.py": TESTS.replace("total(", "theirs(")})
    bare.git("clone", "-q", "--bare", ".", str(origin := bare.folder / "origin.git"))
    bare.git("remote", "add", "origin", str(origin))
    bare.git("clone", "-q", str(origin), theirs := str(bare.folder / "theirs"))
    assert stop(bare) is None
    for step in steps.split():
        if step in ("pull", "rebase"):
            for command in ("pull -q", "rm -q test_theirs.py", "commit -qm Tidy", "push -q"):
                bare.git("-C", theirs, *command.split())
            bare.git("pull", "-q", "--rebase" if step == "rebase" else "--no-rebase", "origin", "main")
        elif step == "push":
            bare.git("push", "-q", "origin", "main")
        else:
            bare.commit({"test_shop.py": SKIPPED})
    reason = stop(bare)["reason"]
    assert "test_shop.py" in reason and "test_theirs.py" not in reason


def test_a_second_edit_to_a_changed_file_is_seen(bare):
    bare.write({"test_shop.py": TESTS + "\n"})
    assert stop(bare) is None
    bare.write({"test_shop.py": SKIPPED})
    assert stop(bare)["decision"] == "block"


def test_an_unchanged_tree_loads_next_to_nothing(project):
    project.write({"new/é.py": "ONE = 1\n", ".gitignore": None})
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    first, second = (hook(project, "stop") for _ in range(2))
    assert "msgspec" in first.stderr
    assert (second.stdout, [name for name in ("msgspec", "click") if name in second.stderr]) == ("", [])


def test_what_only_a_person_can_settle_goes_to_them_once(bare):
    bare.write({"migrations/0002.sql": "DROP TABLE orders;\n"})
    reply = stop(bare)
    assert list(reply) == ["systemMessage"] and "migrations/0002.sql" in reply["systemMessage"]
    bare.write({"shop.py": BUGGY})
    assert stop(bare) is None


def test_the_policy_can_have_the_tests_run(bare):
    bare.write({"shop.py": SOURCE.replace("sum", "max")})
    assert stop(bare) is None
    bare.policy["hook"] = {"run": "check"}
    assert "test_total" in stop(bare)["reason"]


def test_a_review_takes_its_author_from_the_event(project):
    project.policy["hook"] = {"run": "review"}
    project.reviewer("openai", findings=[finding(reproduction=reproduction())])
    assert "exactly 50" in stop(project, model="claude-sonnet-4-5")["reason"]


def test_a_review_of_the_same_tree_stays_the_last_word(project):
    project.reviewer("openai", findings=[finding(reproduction=reproduction())])
    project.review()
    assert "exactly 50" in stop(project)["reason"]
    assert json.loads(project.run("show", "--json").stdout)["verdict"] == "REJECT"


@pytest.mark.slow
def test_it_does_not_block_after_an_escalation(project):
    project.reviewer("openai", findings=[finding(reproduction=reproduction())])
    for attempt in range(4):
        project.write({"shop.py": f"{BUGGY}\nATTEMPT = {attempt}\n"})
        if escalation := project.review()["escalation"]:
            break
    assert escalation
    project.write({"test_shop.py": SKIPPED})
    reply = stop(project)
    assert list(reply) == ["systemMessage"] and "test_total" in reply["systemMessage"]


def test_new_objections_cannot_keep_an_agent_for_ever(bare):
    names = [f"test_{n}.py" for n in range(MOST_BLOCKS_IN_A_ROW + 2)]
    bare.git("checkout", "-q", "main")
    bare.commit({name: f"def {name[:-3]}():\n    assert open({name!r}).read()\n" for name in names})
    replies = []
    for name in names:
        bare.write({name: None})
        replies.append(next(iter(stop(bare, stop_hook_active=name not in (names[0], names[-1])))))
    assert replies == ["decision"] * MOST_BLOCKS_IN_A_ROW + ["systemMessage", "decision"]


def test_it_is_silent_outside_a_repository(bare):
    assert stop(bare, cwd=str(bare.folder)) is None
    assert stop(bare, cwd=str(bare.folder / "gone")) is None


def test_it_is_silent_before_the_first_commit(bare):
    bare.git("checkout", "-q", "--orphan", "new")
    assert stop(bare) is None


def test_a_repository_that_git_refuses_is_not_taken_for_none(bare):
    (bare.root / ".git/config").write_text("[core")
    assert "unchecked" in stop(bare)["systemMessage"]


@pytest.mark.parametrize("event", ["{", "[]"])
def test_an_unreadable_event_is_told_to_the_person(bare, event):
    done = bare.run("hook", "stop", stdin=event)
    assert (done.returncode, list(json.loads(done.stdout))) == (0, ["systemMessage"])


def test_a_broken_policy_is_told_once_and_checks_nothing_off(bare):
    bare.write({"test_shop.py": SKIPPED})
    user = bare.folder / "home/.config/demur/config.toml"
    user.parent.mkdir(parents=True)
    user.write_text("[hook]\nrun = 'all'\n")
    assert "hook.run" in json.loads(hook(bare, "stop").stdout)["systemMessage"]
    assert hook(bare, "stop").stdout == ""
    user.unlink()
    assert json.loads(hook(bare, "stop").stdout)["decision"] == "block"


@pytest.mark.parametrize(("agent", "name"), [("claude", SETTINGS), ("codex", ".codex/hooks.json")])
def test_installing_is_trusted_and_can_be_undone(project, agent, name):
    assert [hook(project, "install", agent).returncode for _ in range(2)] == [0, 0]
    assert (project.root / name).read_text().count("demur hook stop") == 1
    assert project.check("--no-run").codes == set()
    assert [hook(project, "uninstall", agent).returncode for _ in range(2)] == [0, 0]
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(("mark", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_the_settings_that_are_there_are_kept(bare, mark, end):
    text = (json.dumps(THEIRS, indent=4, ensure_ascii=False) + "\n").replace("\n", end)
    bare.git("checkout", "-q", "main")
    bare.commit({SETTINGS: mark + text})
    hook(bare, "install", "claude")
    assert json.loads((bare.root / SETTINGS).read_text())["hooks"]["Stop"][:-1] == THEIRS["hooks"]["Stop"]
    assert bare.check("--no-run").codes == set()
    hook(bare, "uninstall", "claude")
    assert (bare.root / SETTINGS).read_bytes().decode() == text


def test_uninstalling_leaves_a_command_that_does_more(bare):
    commands = ["make lint && demur hook stop", "uv run /opt/bin/demur hook stop --config a.toml"]
    hooks = [{"type": "command", "command": command} for command in commands]
    bare.write({SETTINGS: json.dumps({"hooks": {"Stop": [{"hooks": hooks}]}})})
    hook(bare, "uninstall", "claude")
    assert json.loads((bare.root / SETTINGS).read_text())["hooks"]["Stop"] == [{"hooks": hooks[:1]}]


def test_installing_does_not_vouch_for_another_edit(bare):
    bare.write({SETTINGS: json.dumps(THEIRS)})
    hook(bare, "install", "claude")
    assert bare.check("--no-run").codes == {"policy_changed"}


@pytest.mark.parametrize("text", ['{"hooks": ', "[]", '{"hooks": {"Stop": {}}}', '{"hooks": {"Stop": [{"hooks": 1}]}}'])
def test_settings_that_cannot_be_read_are_left_alone(bare, text):
    bare.write({SETTINGS: text})
    done = hook(bare, "install", "claude")
    assert (done.returncode, (bare.root / SETTINGS).read_text()) == (2, text) and SETTINGS in done.stderr


def test_every_public_name_of_the_lazy_package_is_there():
    code = "from demur import *; import demur; print(Outcome.__name__, Finding.__name__, hasattr(demur, 'Options'))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "Outcome Finding False\n"
