"""Gemini CLI, in a home folder that holds only the user's login."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from demur.core.calls import Answer, Failure, Usage
from demur.core.policy import Reviewer
from demur.panel.backends import Call, Tool, agent, mcp
from demur.panel.backends.agent import AgentCli, Billing
from demur.panel.backends.confinement import shell_for
from demur.panel.backends.failures import refusal
from demur.panel.backends.logins import KeychainItem, Login, read_if_there
from demur.panel.backends.models import NO_KEY, has_own_key, key_of, priced
from demur.panel.backends.pictures import Picture, saved
from demur.panel.backends.spending import UsageLog
from demur.repo.masking import learn
from demur.sandbox.process import Finished
from demur.sandbox.sandbox import Sandbox

_FLAGS = (
    "--output-format=stream-json",
    "--skip-trust",
    "--extensions=none",
    f"--allowed-mcp-server-names={mcp.SERVER}",
)
# Neither the default mode nor plan mode is read-only: a model can leave both by itself.
_POLICY = """\
[[rule]]
toolName = "*"
decision = "deny"
priority = 900

[[rule]]
toolName = {tools}
decision = "allow"
priority = 950
"""
_READING = ("read_file", "list_directory", "grep_search", "glob")
_WRITING = (*_READING, "write_file", "replace", "run_shell_command")
_OWN = ("GEMINI_", "GOOGLE_", "NO_BROWSER")
_SETTINGS = {
    "skills": {"enabled": False},
    "hooksConfig": {"enabled": False},
    "privacy": {"usageStatisticsEnabled": False},
    "context": {"memoryBoundaryMarkers": [], "fileFiltering": {"respectGitIgnore": False}},
}
_UNATTENDED = {"GEMINI_CLI_NO_RELAUNCH": "1", "NO_BROWSER": "1", "GEMINI_FORCE_FILE_STORAGE": "true"}
_THINKING_BUDGETS = {"minimal": 512, "low": 1024, "medium": 8192}  # Gemini 2 has no levels
_KEY, _GOOGLE_LOGIN, _VERTEX = "gemini-api-key", "oauth-personal", "vertex-ai"
_NOT_LOGGED_IN = 41
_LOGIN_FILES = ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json")
_STORED_KEY = KeychainItem("gemini-cli-api-key", "default-api-key")
_VARIABLE = re.compile(r"""^(?:export )?((?:GEMINI_API|GOOGLE)_\w+) *= *["']?([^\s"'#]+)""", re.MULTILINE)


def _run(call: Call, sandbox: Sandbox, pictures: list[Picture]) -> Finished | Failure:
    reviewer, login = call.reviewer, _login(call.reviewer)
    env = _environment(reviewer) | {"GEMINI_CLI_HOME": str(sandbox.inside("home")), **_UNATTENDED}
    if login == _VERTEX:
        agent.lend_cloud_login(call, sandbox, agent.GOOGLE_CLOUD_LOGIN)
    # Its own tools would load a package's GEMINI.md, so it reads the packages through demur's shell.
    tools = [*(shell_for(call) if call.readable else ()), *call.functions]
    if tools:  # it starts no server in a folder that it does not trust, and this one's settings are put aside
        env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    # Otherwise it wants approval for a command that redirects its output. The policy still decides the tools.
    arguments = [*_FLAGS, f"--model={reviewer.model}", *(["--approval-mode=yolo"] if call.workspace else [])]
    with _local_settings(call) as local, mcp.serving(sandbox, tools) as server:
        shown = [f".gemini/{file.name}" for file in saved(pictures, local)]
        for name, content in _home_files(call, login, shown, tools, server).items():
            sandbox.write(f"~/.gemini/{name}", content.encode())
        # Any other prompt has each `@path` in it replaced by that file. What follows a custom command is left alone.
        return agent.run(call, sandbox, arguments, env, f"/demur\n\n{call.full_prompt()}", _OWN)


def _parse(call: Call, done: Finished) -> Answer | Failure:
    reviewer, stream = call.reviewer, agent.events(done)
    result = agent.last_event(stream, "result")
    if done.exit_code == _NOT_LOGGED_IN or (result is None and "IneligibleTierError" in done.stderr):
        return refusal(reviewer, "gemini could not log in", code="login", detail=done.stderr)
    if result is None:
        return agent.cut_short(call, done, Usage())
    model, usage = _model_and_usage(reviewer, result.get("stats", {}))
    if result["status"] == "success":
        successes = [event.get("status") == "success" for event in stream if event.get("type") == "tool_result"]
        return Answer(_last_message(stream), model, usage, agent.every_use_failed(successes))
    said = result.get("error", {}).get("message", "")
    status = next((status for status in range(400, 512) if status % 256 == done.exit_code), None)  # HTTP's, modulo 256
    return refusal(reviewer, said, status=status, detail=done.stderr, usage=usage)


@contextmanager
def _local_settings(call: Call) -> Iterator[Path]:
    """Swap the snapshot's `.gemini` folder for an empty one while the CLI runs."""
    local, aside = call.snapshot / ".gemini", call.snapshot.with_name("gemini-aside")
    if present := os.path.lexists(local):
        local.rename(aside)
    local.mkdir()
    (local / ".env").touch()  # ends its search of the folders above
    yield local
    if os.path.realpath(local) == str(local):  # the model may have left a link there
        shutil.rmtree(local, ignore_errors=True)
        if present:
            aside.rename(local)


def _home_files(
    call: Call, login: str | None, pictures: list[str], tools: list[Tool], server: dict[str, object]
) -> dict[str, str]:
    settings = {**_SETTINGS, "security": {"auth": {"selectedType": login}}, **_thinking(call.reviewer)}
    settings["general"] = {"maxAttempts": 1 + agent.retries(call), "enableAutoUpdate": False}
    if tools:
        settings["mcpServers"] = {mcp.SERVER: server | {"timeout": int(call.timeout * 1000)}}
    allowed = [*(_WRITING if call.workspace else _READING), *(f"mcp_{mcp.SERVER}_{tool.name}" for tool in tools)]
    opening = "".join(f"@{{{path}}}" for path in pictures) + agent.PREAMBLE.strip()
    return {
        "settings.json": json.dumps(settings),
        "policies/tools.toml": _POLICY.format(tools=json.dumps(allowed)),
        "commands/demur.toml": f'prompt = "{opening}"',
    }


def _logins() -> list[Login]:
    return [Login(_users_folder() / name, f"~/.gemini/{name}", is_spent_by_renewal=False) for name in _LOGIN_FILES]


def _thinking(reviewer: Reviewer) -> dict[str, object]:
    if not reviewer.effort:
        return {}
    thinking: dict[str, object] = {"thinkingLevel": reviewer.effort.upper()}
    if (reviewer.model or "").startswith("gemini-2"):
        thinking = {"thinkingBudget": _THINKING_BUDGETS.get(reviewer.effort, 24576)}
    config = {"generateContentConfig": {"thinkingConfig": thinking}}
    return {"modelConfigs": {"customOverrides": [{"match": {"model": reviewer.model}, "modelConfig": config}]}}


def _last_message(stream: list[dict[str, Any]]) -> str:
    text = ""
    for event in stream:
        if event.get("type") == "tool_use":
            text = ""
        elif event.get("role") == "assistant":
            text += event["content"]
    return text


def _model_and_usage(reviewer: Reviewer, stats: dict[str, Any]) -> tuple[str | None, Usage]:
    used = {name: tokens for name, tokens in stats.get("models", {}).items() if tokens["input_tokens"]}
    total, requests = Usage(), 1 + stats.get("tool_calls", 0)
    for name, tokens in used.items():
        inputs = tokens["input_tokens"]
        outputs = max(tokens["output_tokens"], tokens["total_tokens"] - inputs)  # only the total counts thinking
        models = [name, reviewer.model]
        total += priced(models, inputs=inputs, cached=tokens["cached"], outputs=outputs, requests=requests)
    # If any other model had a part in the answer, that is the one whose family has to be checked.
    others = [name for name in used if name != reviewer.model]
    return next(iter(others or used), None), total


def _request_in(reviewer: Reviewer, line: Any) -> tuple[object, Usage]:
    inputs, cached, total = (line["tokens"][name] for name in ("input", "cached", "total"))
    return line["id"], priced([line["model"], reviewer.model], inputs=inputs, cached=cached, outputs=total - inputs)


def _billing(reviewer: Reviewer) -> Billing | Failure | None:
    """The CLI cannot be asked about its login, so this reads what it would read."""
    if isinstance(program := agent.locate(reviewer), Failure):
        return program
    if not (login := _login(reviewer)):
        return None
    return "subscription" if login == _GOOGLE_LOGIN else "metered"


def _login(reviewer: Reviewer) -> str | None:
    """The login method that the user chose in the CLI if it is usable, or else the first that is."""
    if has_own_key(reviewer):
        return _KEY
    env, chosen = _environment(reviewer), _chosen_login()
    stored = (_users_folder() / "gemini-credentials.json").exists()
    has_account = (_users_folder() / "oauth_creds.json").exists() or (stored and chosen == _GOOGLE_LOGIN)
    usable = {
        _VERTEX: chosen == _VERTEX or env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true",
        _KEY: env.get("GEMINI_API_KEY") or (stored and chosen == _KEY),
        # Google refuses this CLI to personal accounts. Those that it serves have a project.
        _GOOGLE_LOGIN: has_account and (env.get("GOOGLE_CLOUD_PROJECT") or env.get("GOOGLE_CLOUD_PROJECT_ID")),
    }
    return next((way for way in (chosen, *usable) if way and usable.get(way)), None)


def _chosen_login() -> str | None:
    settings = read_if_there(_users_folder() / "settings.json").decode(errors="replace")  # may hold comments
    return next(iter(re.findall(r'"selectedType"\s*:\s*"([\w-]+)"', settings)), None)


@cache
def _stored_key() -> str:
    """One that was typed into the CLI, which keeps it in the system's keychain where there is one."""
    keys = re.findall(r'"accessToken"\s*:\s*"([^"]+)', _STORED_KEY.read().decode()) if _chosen_login() == _KEY else []
    learn(keys)
    return next(iter(keys), "")


def _users_folder() -> Path:
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini").absolute()


def _environment(reviewer: Reviewer) -> dict[str, str]:
    settings = read_if_there(_users_folder() / ".env").decode("utf-8-sig", "replace")
    given = dict(_VARIABLE.findall("\n".join(settings.splitlines()))) | dict(os.environ)
    # The CLI's other variables can replace its system prompt, trust the folder or start a container.
    dropped = ("GEMINI_", "GOOGLE_API_KEY", "GOOGLE_GENAI_") if has_own_key(reviewer) else ("GEMINI_",)
    env = {name: value for name, value in given.items() if not name.startswith(dropped)}
    if has_own_key(reviewer):
        env["GEMINI_API_KEY"] = key_of(reviewer) or NO_KEY
    elif key := given.get("GEMINI_API_KEY", "").strip() or _stored_key():
        env["GEMINI_API_KEY"] = key
    if reviewer.base_url:
        env["GOOGLE_GEMINI_BASE_URL"] = reviewer.base_url.rstrip("/").removesuffix("/v1beta")
    return env


BACKEND = AgentCli(_billing, _logins, _run, _parse, UsageLog(".gemini/tmp/*/chats/*.jsonl", _request_in))
