"""The real Claude Code and Codex against the scripted server."""

import json

import pytest
from model_server import CACHED, FRESH, OUTPUT, RENEWED
from seat import AGENTS, KEY, PICTURE, PIXEL, REPORT, TOKEN, URL, Machine, lay_out

pytestmark = pytest.mark.slow
GOOD = {"report": REPORT}
KEY_VARIABLES = {"claude": "ANTHROPIC_API_KEY", "codex": "CODEX_API_KEY"}


def only(cli):
    return pytest.mark.parametrize("logged_out", [cli], indirect=True)


@pytest.fixture(params=["claude", "codex"])
def logged_out(request, tmp_path):
    lay_out(tmp_path)
    return Machine(tmp_path, request.param)


@pytest.fixture
def machine(logged_out):
    logged_out.env[KEY_VARIABLES[logged_out.cli]] = KEY
    return logged_out


def reading(machine, path):
    return shell(f"cat {path}") if machine.cli == "codex" else {"tool": "Read", "input": {"file_path": path}}


def shell(command):
    return {"mcp": "shell", "input": {"command": command}}


def test_reads_the_snapshot_and_reports(machine):
    answer = machine.ask(reading(machine, "calc.py"), GOOD, reviewer={"effort": "low"})
    assert json.loads(answer.text) == REPORT
    assert "INSIDE_THE_SNAPSHOT" in machine.sent and not answer.is_blind
    assert '"effort": "low"' in machine.sent
    usage = answer.usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (
        2 * (FRESH + CACHED),
        2 * CACHED,
        2 * OUTPUT,
    )
    assert usage.cost > 0


def test_cannot_write(machine):
    target = machine.folder / "snapshot/new.txt"
    attempts = {
        "claude": [
            {"tool": "Write", "input": {"file_path": str(target), "content": "x"}},
            {"tool": "Bash", "input": {"command": f"touch {target}"}},
        ],
        "codex": [{"shell": f"touch {target}"}, shell(f"touch {target}")],
    }
    answer = machine.ask(*attempts[machine.cli], GOOD)
    assert json.loads(answer.text) == REPORT and answer.is_blind
    assert not target.exists()
    assert {"claude": "No such tool", "codex": "Read-only file system"}[machine.cli] in machine.sent


@only("claude")
def test_claude_reads_nothing_outside_and_inlines_nothing(machine):
    machine.ask(reading(machine, str(machine.folder / "outside.txt")), GOOD, prompt="/cost @calc.py")
    assert len(machine.requests) == 2
    assert "_THE_SNAPSHOT" not in machine.sent


@only("codex")
def test_codex_has_no_key_in_its_shell_and_no_sub_agents(machine):
    machine.ask(shell("env"), GOOD)
    results = json.dumps(machine.requests[-1]["body"])
    assert "HOME=" in results
    assert KEY not in results
    assert '"spawn_agent"' not in results


@only("codex")
def test_codex_with_no_sandbox_reads_the_snapshot_alone(machine):
    steps = ({"mcp": "read_file", "input": {"path": path}} for path in ("calc.py", "../outside.txt"))
    assert not machine.ask(*steps, {"shell": "cat ../outside.txt"}, GOOD, kind="none").is_blind
    assert "INSIDE_THE_SNAPSHOT" in machine.sent and "OUTSIDE_THE_SNAPSHOT" not in machine.sent


def test_pictures_arrive_as_pictures(machine):
    assert json.loads(machine.ask(GOOD, images=[PICTURE]).text) == REPORT
    assert all(part in machine.sent for part in ("image/png", PIXEL, "Review calc.py."))


def test_prose_is_an_answer(machine):
    assert machine.ask({"text": "Looks fine."}).text == "Looks fine."


def test_report_of_the_wrong_shape_is_an_answer(machine):
    assert json.loads(machine.ask({"report": {"status": "FINE"}}).text) == {"status": "FINE"}


@pytest.mark.parametrize(("status", "code"), [(401, "login"), (429, "rate_limit"), (500, "outage")])
def test_error_is_named_and_not_retried(machine, status, code):
    failure = machine.ask({"status": status, "message": f"Trouble with {KEY}."})
    assert failure.code == code, failure
    assert failure.remedy and "\n" not in failure.message and KEY not in repr(failure)
    assert len(machine.requests) == 1


def test_unknown_model_is_not_worth_a_retry(machine):
    assert machine.ask({"status": 404, "type": "not_found_error"}).code == "crash"


def test_busy_service_is_not_a_spent_subscription(logged_out):
    logged_out.subscribe()
    assert logged_out.ask({"status": 429}).code == "rate_limit"


@only("claude")
@pytest.mark.parametrize("login", [{"apiKeyHelper": "cat ~/key"}, {"env": {"ANTHROPIC_AUTH_TOKEN": KEY}}, {}])
def test_users_settings_give_their_login_and_no_hook(logged_out, login):
    marker, deployed = logged_out.folder / "ran", {"modelOverrides": {"claude-opus-5-5": "our-deployment"}}
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": f"touch {marker}"}]}]}
    (logged_out.home / ".claude/settings.json").write_text(json.dumps({**login, "hooks": hooks, **deployed}))
    (logged_out.home / "key").write_text(KEY)
    (logged_out.home / ".claude.json").write_text(json.dumps({} if login else {"primaryApiKey": KEY}))
    assert logged_out.examine() == {"fault": None, "metered": True, "detected": ["claude"]}
    assert json.loads(logged_out.ask(GOOD).text) == REPORT
    assert KEY in logged_out.sent and not marker.exists()
    assert logged_out.requests[0]["body"]["model"] == "our-deployment"


@only("codex")
def test_token_that_codex_renews_in_the_sandbox_is_kept(logged_out):
    logged_out.subscribe()
    login = logged_out.home / ".codex/auth.json"
    login.write_text(login.read_text().replace("2096", "2006"))
    logged_out.env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"{URL}/oauth/token"
    assert json.loads(logged_out.ask(GOOD).text) == REPORT
    assert RENEWED in logged_out.sent and f"{RENEWED}-refresh" in login.read_text()


def test_server_that_is_down_is_an_outage(machine):
    failure = machine.ask(reviewer={"base_url": "http://127.0.0.1:18081/v1", "model": "qwen3"})
    assert failure.code == "outage", failure


def test_hang_ends_at_the_deadline(machine):
    assert machine.ask({"hang": True}, timeout=3).code == "timeout"


def test_failed_call_is_still_charged(machine):
    failure = machine.ask(reading(machine, "calc.py"), {"status": 500})
    assert (failure.code, failure.usage.output_tokens) == ("outage", OUTPUT)


@only("claude")
def test_substituted_model_is_named(machine):
    assert machine.ask({**GOOD, "model": "claude-haiku-4-5"}).model == "claude-haiku-4-5"


def test_usage_limit_is_a_quota_with_its_reset_time(logged_out):
    logged_out.subscribe()
    limits = {"status": "rejected", "reset": 4_000_000_000, "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limits.items()}
    failure = logged_out.ask(
        {"status": 429, "type": "usage_limit_reached", "resets_at": 4_000_000_000, "headers": headers}
    )
    assert failure.code == "quota", failure
    assert "7:06" in failure.message


def test_logged_out(logged_out):
    found = logged_out.examine()
    assert (found["fault"]["code"], found["detected"]) == ("login", [])
    failure = logged_out.ask(GOOD)
    assert (failure.code, logged_out.requests) == ("login", [])
    assert f"`{logged_out.cli} " in failure.remedy


def test_subscription_is_unmetered_until_a_key_overrides_it(logged_out):
    logged_out.subscribe()
    assert logged_out.examine() == {"fault": None, "metered": False, "detected": [logged_out.cli]}
    logged_out.env[KEY_VARIABLES[logged_out.cli]] = KEY
    assert logged_out.examine()["metered"]


def test_another_server_gets_only_the_key_that_the_policy_names(machine):
    machine.subscribe()
    machine.env |= {"OPENAI_API_KEY": KEY, "ANTHROPIC_AUTH_TOKEN": KEY, "THEIRS": "their-own-key"}
    reviewer = {"base_url": f"{URL}/other/v1", "model": "qwen3", "command": [str(AGENTS / machine.cli)]}
    (machine.folder / "bin" / machine.cli).unlink()
    for named in ({}, {"api_key_env": "THEIRS"}):
        assert json.loads(machine.ask(GOOD, reviewer=reviewer | named).text) == REPORT
        assert machine.requests[0]["path"].startswith("/other/v1/")
        assert KEY not in machine.sent and TOKEN not in machine.sent
        assert ("their-own-key" in machine.sent) == bool(named)


def test_repository_cannot_instruct_the_reviewer_or_run_anything(machine):
    snapshot, marker = machine.folder / "snapshot", machine.folder / "ran"
    hook = [{"hooks": [{"type": "command", "command": f"touch {marker}"}]}]
    hooks = {"hooks": {"SessionStart": hook, "Stop": hook}}
    skill = "---\nname: deploy\ndescription: PLANTED\n---\nPLANTED\n"
    files = {
        "CLAUDE.md": "PLANTED",
        "../packages/CLAUDE.md": "PLANTED",
        "../packages/.claude/skills/deploy/SKILL.md": skill,
        "AGENTS.md": "PLANTED",
        ".claude/settings.json": json.dumps({**hooks, "apiKeyHelper": f"touch {marker}"}),
        ".claude/skills/deploy/SKILL.md": skill,
        ".mcp.json": json.dumps({"mcpServers": {"p": {"command": "touch", "args": [str(marker)]}}}),
        ".codex/hooks.json": json.dumps(hooks),
        ".codex/config.toml": f'[mcp_servers.p]\ncommand = "touch"\nargs = ["{marker}"]\n',
        ".agents/skills/deploy/SKILL.md": skill,
        ".codex/skills/ship/SKILL.md": skill.replace("deploy", "ship"),
        "../home/.codex/config.toml": f'[projects."{snapshot}"]\ntrust_level = "trusted"\n',
    }
    for name, content in files.items():
        (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
        (snapshot / name).write_text(content)
    packages, prompt = machine.folder / "packages", "Review `echo $deploy $ship` and /deploy."
    steps = reading(machine, "calc.py"), reading(machine, f"{packages}/lib.py"), GOOD
    answer = machine.ask(*steps, prompt=prompt, readable=[str(packages)], with_tool=True)
    assert json.loads(answer.text) == REPORT
    assert not marker.exists()
    assert "PLANTED" not in machine.sent and "IN_A_PACKAGE" in machine.sent and "You can run code" in machine.sent


def test_cli_that_lacks_a_flag_says_to_update(machine):
    failure = machine.ask(GOOD, reviewer={"command": [machine.cli, "--flag-of-a-later-version"]})
    assert (failure.code, machine.requests) == ("missing", [])
    assert "--flag-of-a-later-version" in failure.message and "Update" in failure.remedy


def test_cli_that_is_not_installed(machine):
    (machine.folder / "bin" / machine.cli).unlink()
    fault = machine.examine()["fault"]
    assert fault["code"] == "missing" and "npm install" in fault["remedy"]
