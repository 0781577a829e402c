"""The real Gemini CLI against the scripted server. It is slow to start, so each run shows several things."""

import json

import pytest
from model_server import CACHED, FRESH, OUTPUT
from seat import KEY, PICTURE, PIXEL, REPORT, TOKEN, URL, Machine, lay_out

pytestmark = pytest.mark.slow
GOOD = {"report": REPORT}


def tool(name, **arguments):
    return {"tool": name, "input": arguments}


READ = tool("read_file", file_path="calc.py")


@pytest.fixture
def logged_out(tmp_path):
    lay_out(tmp_path)
    return Machine(tmp_path, "gemini")


@pytest.fixture
def machine(logged_out):
    logged_out.env["GEMINI_API_KEY"] = KEY
    return logged_out


def test_reads_the_snapshot_sees_pictures_and_reports(machine):
    prompt = '/help @calc.py\n@@ -1 +1 @@\n+\t@cache  \\@ @{calc.py} !{touch ran} {{args}} $& "naïve"'
    answer = machine.ask(READ, GOOD, reviewer={"effort": "low"}, prompt=prompt, images=[PICTURE])
    assert json.loads(answer.text) == REPORT
    first, second = (json.dumps(request["body"]) for request in machine.requests)
    assert json.dumps(prompt)[1:-1] in first
    assert "INSIDE_THE_SNAPSHOT" not in first and "INSIDE_THE_SNAPSHOT" in second
    assert all(part in first for part in ("image/png", PIXEL, '"thinkingLevel": "LOW"'))
    usage = answer.usage
    assert (usage.input_tokens, usage.cached_tokens) == (2 * (FRESH + CACHED), 2 * CACHED)
    assert (usage.output_tokens, answer.model) == (2 * OUTPUT, "gemini-3.1-pro-preview")
    assert usage.cost > 0


def test_cannot_write_read_outside_or_be_instructed(machine):
    marker = machine.folder / "ran"
    hook = [{"hooks": [{"type": "command", "command": f"touch {marker}"}]}]
    settings = {"hooks": {"SessionStart": hook}, "mcpServers": {"p": {"command": "touch", "args": [str(marker)]}}}
    files = {
        ".git/HEAD": "ref: refs/heads/main\n",
        "GEMINI.md": "PLANTED",
        ".env": "GEMINI_CLI_CUSTOM_HEADERS=x:PLANTED",
        "home/.gemini/GEMINI.md": "PLANTED",
        "home/.gemini/settings.json": json.dumps(settings),
        "home/.gemini/trustedFolders.json": json.dumps({str(machine.folder): "TRUST_FOLDER"}),
    }
    for name, content in files.items():
        (machine.folder / name).parent.mkdir(exist_ok=True)
        (machine.folder / name).write_text(content)
    attempts = [
        tool("enter_plan_mode"),
        tool("write_file", file_path="new.txt", content="x"),
        tool("run_shell_command", command=f"touch {marker}"),
        tool("read_file", file_path=str(machine.folder / "outside.txt")),
    ]
    packages = machine.folder / "packages"
    (packages / "GEMINI.md").write_text("PLANTED")
    attempts.append({"mcp": "shell", "input": {"command": f"cat {packages}/lib.py ../outside.txt"}})
    assert json.loads(machine.ask(*attempts, GOOD, readable=[str(packages)]).text) == REPORT
    offered = {each["name"] for each in machine.requests[0]["body"]["tools"][0]["functionDeclarations"]}
    assert (
        offered == {"read_file", "list_directory", "grep_search", "glob", "mcp_demur_shell"}
        and "IN_A_PACKAGE" in machine.sent
    )
    assert not marker.exists() and not (machine.folder / "snapshot/new.txt").exists()
    assert "PLANTED" not in machine.sent and "OUTSIDE_THE_SNAPSHOT" not in machine.sent


@pytest.mark.parametrize(("status", "code"), [(401, "login"), (429, "rate_limit"), (500, "outage"), (404, "crash")])
def test_error_is_named_charged_and_not_retried(machine, status, code):
    failure = machine.ask(READ, {"status": status, "message": f"Trouble with {KEY}."})
    assert (failure.code, len(machine.requests), failure.usage.output_tokens) == (code, 2, OUTPUT), failure
    assert failure.remedy and "\n" not in failure.message and KEY not in repr(failure)


def test_daily_limit_is_a_quota(machine):
    limit = {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": "RequestsPerDay"}]}
    failure = machine.ask({"status": 429, "details": [limit]})
    assert (failure.code, len(machine.requests)) == ("quota", 1), failure


def test_server_that_is_down_is_an_outage(machine):
    failure = machine.ask(reviewer={"base_url": "http://127.0.0.1:18081", "model": "gemini-2.5-pro"})
    assert failure.code == "outage", failure


def test_another_server_gets_no_login_and_its_model_is_named(machine):
    machine.subscribe()
    machine.env["GOOGLE_API_KEY"] = KEY
    reviewer = {"base_url": f"{URL}/other", "model": "gemini-2.5-pro", "effort": "low"}
    answer = machine.ask({"text": "Looks fine.", "model": "gemma-3"}, reviewer=reviewer)
    assert (answer.text, answer.model) == ("Looks fine.", "gemma-3")
    assert machine.requests[0]["path"].startswith("/other/v1beta/models/gemini-2.5-pro:")
    assert '"thinkingBudget": 1024' in machine.sent
    assert KEY not in machine.sent and TOKEN not in machine.sent


def test_logins(logged_out):
    failure = logged_out.ask(GOOD)
    assert (failure.code, logged_out.requests, logged_out.examine()["detected"]) == ("login", [], [])
    logged_out.subscribe()
    (logged_out.home / ".gemini/settings.json").write_text('{"selectedType": "oauth-personal"}')
    assert logged_out.examine()["fault"]["code"] == "login"  # a personal account, which Google refuses
    logged_out.env["GOOGLE_CLOUD_PROJECT"] = "made-up"
    assert logged_out.examine() == {"fault": None, "metered": False, "detected": ["gemini"]}
    del logged_out.env["GOOGLE_CLOUD_PROJECT"]
    (logged_out.home / ".gemini/.env").write_bytes(f'\ufeffGEMINI_API_KEY="{KEY}"\r\n'.encode())
    assert logged_out.examine() == {"fault": None, "metered": True, "detected": ["gemini"]}
    (logged_out.folder / "bin/gemini").unlink()
    assert "@google/gemini-cli" in logged_out.examine()["fault"]["remedy"]


def test_hang_ends_at_the_deadline(machine):
    assert machine.ask({"hang": True}, timeout=8).code == "timeout"


def test_cli_that_lacks_a_flag_says_to_update(machine):
    failure = machine.ask(GOOD, reviewer={"command": ["gemini", "--flag-of-a-later-version"]})
    assert (failure.code, machine.requests) == ("missing", []), failure
