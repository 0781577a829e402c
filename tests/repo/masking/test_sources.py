"""Secrets in a test's output, untracked files and commits, and the modes of what is stored."""

import os
import stat

import pytest
from harness import Project
from planted import noise, parts_in, token
from sample import BASE, BUG, BUGGY, CHANGE, finding, reproduction

TOKEN, PASSWORD = token("sources"), noise("sources password")
slow = pytest.mark.slow


def shown(project):
    page = project.run("show", "--format", "html", config=False).stdout
    assert "</html>" in page
    return page + project.run("show", "--json").stdout + str(project.calls())


@slow
def test_what_a_runner_shortens_is_masked_and_tests_still_pair(tmp_path):
    test = """import os, pytest, api

@pytest.mark.parametrize("value", [open("token.txt").read(), os.environ["LOGIN"], open(".env").read()[5:],
                                   open("local.yml").read()[10:]])
def test_header(value):
    assert api.header(value) == "Bearer " + value

@pytest.mark.parametrize("value", [os.environ["LOGIN"]])
def test_old(value):
    assert not value
"""
    source, carried = "def header(value):\n    return 'Bearer ' + value\n", noise("carried", 40)
    project = Project(
        tmp_path, {"api.py": source, "test_api.py": test, "token.txt": TOKEN, ".gitignore": ".env\nlocal*\n"}
    )
    project.write({"local.yml": f"password: {(named := noise('named', 40))}"})
    project.commit({"api.py": source.replace("Bearer", "token"), ".env": f"SEED={carried}"})
    project.env |= {"LOGIN": f"postgres://app:{PASSWORD}@db.example/shop", "NODE_ENV": "test"}
    project.policy["sandbox"]["env"] = ["LOGIN", "NODE_ENV"]
    project.policy["tests"]["carry"] = [".env", "local.yml"]
    outcome = project.check()
    assert (outcome.codes, outcome["checks"][0]["already_failing"]) == ({"tests_failed"}, 1)
    text = shown(project)
    assert "test_header[[secret]]" in text and not any(
        parts_in(text, each) for each in (TOKEN, PASSWORD, carried, named)
    )


@slow
def test_a_citation_a_fix_and_a_contracts_command_work_beside_a_secret(tmp_path):
    line = f"{BUG}  # pg://app:{PASSWORD}@db"
    seen = line.replace(PASSWORD, "[secret]").strip()
    project = Project(tmp_path, BASE)
    project.commit(CHANGE | {"shop.py": BUGGY.replace(BUG, line)})
    code = (
        f"import shop, urllib.parse\nurllib.parse.urlsplit('pg://a:{noise('own')}@b')\nassert not shop.shipping(50)\n"
    )
    fix = [{"path": "shop.py", "old": seen, "new": seen.replace("> 50", ">= 50")}]
    project.reviewer("openai", findings=[finding(quote=seen, reproduction=reproduction(code, fix))])
    contract = project.outside(
        "c.md", f"## Done when\n- It connects. `command: grep -qF pg://app:{PASSWORD}@db shop.py`\n"
    )
    outcome = project.review("--contract", contract)
    assert outcome.codes == {"finding_confirmed"} and outcome["findings"][0]["proof"]["flips"] == "fix"
    assert [each["status"] for each in outcome["criteria"]] == ["pass"] and PASSWORD not in shown(project)


@slow
def test_an_untracked_dotenv_is_no_part_of_the_change(project):
    project.write({".env.local": f"DB_PASSWORD={PASSWORD}\n", ".env.example": "DB_PASSWORD=\n"})
    project.git("add", ".env.example")
    project.git("commit", "-m", "Add an example")
    project.reviewer("openai")
    outcome = project.review()
    assert outcome["verdict"] == "ACCEPT" and "not_analysed" in outcome.notes
    assert outcome["pin"]["tree"] == project.git("rev-parse", "HEAD^{tree}") and PASSWORD not in shown(project)
    project.write({".env.local": "DB_PASSWORD=another\n"})
    assert project.outcome("gate", "--base", "main")["status"] == "passed"


@pytest.mark.parametrize(("name", "code"), [(".env", "secret_added"), ("web/:notes/é.txt", "unreviewable_file")])
def test_a_file_that_is_no_longer_ignored_is_withheld_and_stops_the_change(tmp_path, name, code):
    project = Project(tmp_path, BASE | {".gitignore": ".env\n", "web/.gitignore": ":notes/\n"})
    project.commit({".gitignore": "dist/\n", "web/.gitignore": None})
    project.write({name: f"DB_PASSWORD={PASSWORD}\n", "web/new.txt": "New.\n"})
    outcome = project.check("--no-run")
    assert outcome.codes == {code}
    assert project.git("diff", "--name-only", "HEAD", outcome["pin"]["tree"]) == "web/new.txt"


@pytest.mark.parametrize(
    ("name", "value", "codes"),
    [
        (".env", "1", {"secret_added"}),
        (".env.prod", PASSWORD, {"secret_added"}),
        (".env.test", "some-test-value", set()),
    ],
)
def test_a_committed_settings_file_is_stopped_if_it_was_ignored_or_holds_a_key(tmp_path, name, value, codes):
    project = Project(tmp_path, BASE | {".gitignore": ".env\n"})
    project.write({name: f"API_KEY={value}\n"})
    project.git("add", "--force", name)
    assert project.check("--no-run").codes == codes


def test_a_secret_in_any_commit_or_message_stands_until_the_branch_is_rewritten(tmp_path):
    old = token("old")
    project = Project(tmp_path, BASE | {"old.txt": old})
    for text in ("a\n", "a\nb\n", f"a\n{TOKEN}\nb\n", "a\nc\n"):
        project.commit({"notes.txt": text, "old.txt": old + "\n" + text[:2]})
    project.commit({}, f"Deploy\n\nWith {token('message')}")
    project.git("checkout", "-q", "-b", "side", "main")
    project.commit({"side.txt": "Side.\n"})
    project.git("checkout", "-q", "work")
    project.git("merge", "--no-commit", "side")
    project.commit({"merged.txt": token("merge")}, "Merge")
    project.commit({"merged.txt": None})
    raised = [each for each in project.check("--no-run")["objections"] if each["code"] == "secret_added"]
    assert sorted(each["path"] or "" for each in raised) == ["", "merged.txt", "notes.txt"]
    assert all("Rewrite the branch" in each["action"] and "rotate" in each["action"] for each in raised)
    project.git("reset", "--soft", "main")
    project.commit({})
    assert project.check("--no-run").codes == set()


@slow
def test_the_gate_shuts_on_a_secret_in_commits_made_after_the_review(project):
    project.reviewer("openai")
    assert project.review()["verdict"] == "ACCEPT"
    project.commit({"notes.txt": TOKEN})
    project.commit({"notes.txt": None})
    assert "secret_added" in project.outcome("gate", "--base", "main").codes


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def test_state_is_private_also_when_an_earlier_release_left_it_open(project, usual_umask):
    state, user = project.root / ".git/demur", project.folder / "home/.config/demur"
    project.check("--no-run")
    assert mode(state) == 0o700
    state.chmod(0o755)
    user.mkdir(parents=True)
    project.check("--no-run")
    assert (mode(state), mode(user), mode(user.parent)) == (0o700, 0o700, 0o755)


@slow
def test_the_users_own_folders_keep_their_modes(project, usual_umask):
    state = project.folder / "shared"
    (state / "cases").mkdir(parents=True)
    project.env["DEMUR_STATE_DIR"] = str(state)
    project.reviewer("openai")
    project.run("review", "--artifact", project.outside("plan.md", "# Plan\n"), "--author", "anthropic")
    assert project.run("backlog", "task", "Tidy", config=False).returncode == 0
    assert (state / "artifacts").is_dir() and [path.name for path in state.iterdir() if mode(path) & 0o077] == []
    assert {mode(path) for path in (state, project.root / ".demur", project.root / ".demur/backlog")} == {0o755}
