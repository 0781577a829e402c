"""Claude Code, with nothing loaded from the repository or the user's settings."""

import getpass
import hashlib
import json
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from demur.core.calls import Answer, Failure, Usage
from demur.core.policy import Reviewer
from demur.panel.backends import Call, agent, mcp
from demur.panel.backends.agent import AgentCli, Billing
from demur.panel.backends.failures import excerpt, refusal
from demur.panel.backends.logins import KeychainItem, Login, read_if_there
from demur.panel.backends.models import NO_KEY, has_own_key, key_of, priced
from demur.panel.backends.pictures import Picture
from demur.panel.backends.schemas import portable
from demur.panel.backends.spending import margin, stopped_at_cap
from demur.repo import unconfined
from demur.repo.masking import learn, masked
from demur.sandbox.process import Finished, run_process
from demur.sandbox.sandbox import Sandbox

_SAFE_MODE = "--safe-mode"
_FLAGS = (
    *("-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose", "--restricted"),
    *("--strict-mcp-config", "--disable-slash-commands", "--no-session-persistence"),
)
_READING = ("--tools=Read,Grep,Glob", "--permission-mode=dontAsk")
_WRITING = ("--tools=Read,Grep,Glob,Edit,Write,Bash", "--permission-mode=acceptEdits", "--allowedTools=Bash")
_LEAST_BUDGET = 0.000001  # it needs one above zero
_SETTINGS = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # or `@path` in a diff would inline that file
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
}
# Left by a Claude Code that runs demur, and would override the policy.
_INHERITED = ("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_EFFORT_LEVEL")
# Of the user's settings: shell commands that print a login, and the others that say how to reach a model.
_LOGIN_HELPERS = ("apiKeyHelper", "awsCredentialExport")
_LOGIN_SETTINGS = (*_LOGIN_HELPERS, "awsAuthRefresh", "modelOverrides")
_HELPER_SECONDS = 60
_TOKENS_OF_A_TURN = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
_TOKENS_IN_ALL = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")
_REPORT = "StructuredOutput"
_LOGINS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_OAUTH_", "CLAUDE_CODE_USE_")
_OWN = ("ANTHROPIC_", "CLAUDE_CODE_")
# For each cloud, the prefixes of its variables and the place of its login.
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": (("AWS_",), ".aws"),
    "CLAUDE_CODE_USE_VERTEX": (("GOOGLE_", "CLOUD_ML_", "VERTEX_"), agent.GOOGLE_CLOUD_LOGIN),
    "CLAUDE_CODE_USE_FOUNDRY": (("AZURE_",), ".azure"),
}


def _run(call: Call, sandbox: Sandbox, pictures: list[Picture]) -> Finished | Failure:
    reviewer, own = call.reviewer, list(_OWN)
    env = _environment(reviewer) | {"CLAUDE_CODE_MAX_RETRIES": str(agent.retries(call))}
    env["CLAUDE_CODE_TMPDIR"] = str(sandbox.inside("tmp"))  # on macOS it ignores TMPDIR
    if call.max_cost:
        env["CLAUDE_CODE_DISABLE_1M_CONTEXT"] = "1"  # or one request could cost more than the margin
    for prefixes, place in (cloud for variable, cloud in _CLOUDS.items() if env.get(variable)):
        own += prefixes
        agent.lend_cloud_login(call, sandbox, place)
    if not has_own_key(reviewer) and (key := _console_key()):
        sandbox.write("~/.claude.json", json.dumps({"primaryApiKey": key}).encode())
    if isinstance(settings := _with_helpers_run(_login_settings(reviewer), env, sandbox), Failure):
        return settings
    with mcp.serving(sandbox, call.functions) as server:
        arguments = [*_arguments(call, server), f"--settings={json.dumps(settings)}"]
        return agent.run(call, sandbox, arguments, env, _message(call.full_prompt(), pictures), tuple(own))


def _arguments(call: Call, server: dict[str, object]) -> list[str]:
    reviewer, schema = call.reviewer, call.request.schema
    options = {
        "model": reviewer.model,
        "effort": reviewer.effort,
        "json-schema": json.dumps(portable(schema)) if schema else None,
        "max-budget-usd": call.max_cost and max(call.max_cost - margin(reviewer), _LEAST_BUDGET),
    }
    arguments = [*_FLAGS, *(f"--{name}={value}" for name, value in options.items() if value)]
    arguments += [*(_WRITING if call.workspace else _READING), *(f"--add-dir={path}" for path in call.readable)]
    # Safe mode would turn demur's server off too. `--restricted` keeps the repository's files out without it.
    tool = [f"--mcp-config={json.dumps({'mcpServers': {mcp.SERVER: server}})}", f"--allowedTools=mcp__{mcp.SERVER}"]
    return arguments + (tool if call.tool else [_SAFE_MODE])


def _parse(call: Call, done: Finished) -> Answer | Failure:
    reviewer, stream = call.reviewer, agent.events(done)
    # The CLI words its own errors as messages from the model `<synthetic>`.
    messages = [e["message"] for e in stream if e.get("type") == "assistant" and e["message"]["model"] != "<synthetic>"]
    model = messages[-1]["model"] if messages else None
    result = agent.last_event(stream, "result")
    usage = _usage(model or reviewer.model, messages, result)
    if result is None:
        return agent.cut_short(call, done, usage)
    if (text := _report(result, messages)) is not None:
        return Answer(text, model, usage, agent.every_use_failed(_successes(stream, messages)))
    if result["subtype"] == "error_max_budget_usd":
        return stopped_at_cap(usage)
    said = result.get("result") or " ".join(result.get("errors", ())) or result["subtype"]
    return refusal(reviewer, said, status=result.get("api_error_status"), usage=usage)


def _message(prompt: str, pictures: list[Picture]) -> str:
    sources = ({"type": "base64", "media_type": each.media_type, "data": each.encoded} for each in pictures)
    text = {"type": "text", "text": agent.PREAMBLE + prompt}
    content = [*({"type": "image", "source": source} for source in sources), text]
    return json.dumps({"type": "user", "message": {"role": "user", "content": content}}) + "\n"


def _report(result: dict[str, Any], messages: list[dict[str, Any]]) -> str | None:
    if result["subtype"] == "error_max_structured_output_retries":
        calls = [block for message in messages for block in message["content"] if block["type"] == "tool_use"]
        return json.dumps(calls[-1]["input"], ensure_ascii=False) if calls else None
    if result.get("is_error"):
        return None
    report = result.get("structured_output")
    return str(result.get("result", "")) if report is None else json.dumps(report, ensure_ascii=False)


def _successes(stream: list[dict[str, Any]], messages: list[dict[str, Any]]) -> list[bool]:
    reports = {block.get("id") for each in messages for block in each["content"] if block.get("name") == _REPORT}
    contents = (event["message"]["content"] for event in stream if event.get("type") == "user")
    results = (
        block for content in contents if isinstance(content, list) for block in content if "tool_use_id" in block
    )
    return [not result.get("is_error") for result in results if result["tool_use_id"] not in reports]


def _usage(model: str | None, messages: list[dict[str, Any]], result: dict[str, Any] | None) -> Usage:
    # Each block of a message is an event of its own, and repeats the message's usage.
    turns = list({message["id"]: message["usage"] for message in messages}.values())
    # The result's `usage` leaves out the turn at which it was stopped, and `modelUsage` does not.
    totals = list((result or {}).get("modelUsage", {}).values())
    counted, names = (totals, _TOKENS_IN_ALL) if totals else (turns, _TOKENS_OF_A_TURN)
    fresh, cached, written, outputs = (sum(turn.get(name) or 0 for turn in counted) for name in names)
    inputs = fresh + cached + written
    usage = priced([model], inputs=inputs, cached=cached, written=written, outputs=outputs, requests=len(turns) or 1)
    return replace(usage, cost=result.get("total_cost_usd")) if result and usage.cost is None else usage


@cache
def _billing(reviewer: Reviewer) -> Billing | Failure | None:
    env, settings = _environment(reviewer), _login_settings(reviewer)
    done = agent.query(
        reviewer, [_SAFE_MODE, "--restricted", f"--settings={json.dumps(settings)}", "auth", "status"], env
    )
    if isinstance(done, Failure):
        return done
    try:
        status = dict(json.loads(done.stdout))
    except (ValueError, TypeError):
        printed = masked(done.stderr)[-500:]
        return Failure("crash", "`claude auth status` gave no status", "Check that `claude` starts.", printed)
    if not status.get("loggedIn"):
        return None
    # A key wins over a subscription, and a gateway's token is reported like a subscription's.
    has_key = "apiKeySource" in status or env.get("ANTHROPIC_AUTH_TOKEN")
    return "subscription" if status.get("authMethod") in ("claude.ai", "oauth_token") and not has_key else "metered"


def _users_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def _keychain_item(service: str) -> KeychainItem | None:
    moved = os.environ.get("CLAUDE_CONFIG_DIR")
    suffix = f"-{hashlib.sha256(moved.encode()).hexdigest()[:8]}" if moved else ""
    return KeychainItem(service + suffix, getpass.getuser()) if sys.platform == "darwin" else None


def _logins() -> list[Login]:
    name = ".credentials.json"
    return [Login(_users_folder() / name, f"~/.claude/{name}", _keychain_item("Claude Code-credentials"))]


def _console_key() -> str:
    """The key that logging in with a Console account stores."""
    item, folder = _keychain_item("Claude Code"), os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()
    key = str((item and item.read().decode()) or _object_in(Path(folder, ".claude.json")).get("primaryApiKey") or "")
    learn([key])
    return key


def _object_in(file: Path) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        return dict(json.loads(read_if_there(file)))
    return {}


def _user_settings(reviewer: Reviewer) -> dict[str, Any]:
    """`--restricted` ignores these, and with them any login that they set up, so demur passes that part on."""
    return {} if has_own_key(reviewer) else _object_in(_users_folder() / "settings.json")


def _login_settings(reviewer: Reviewer) -> dict[str, Any]:
    settings = {name: value for name, value in _user_settings(reviewer).items() if value and name in _LOGIN_SETTINGS}
    # A command must leave the snapshot first.
    return {name: f"cd || exit; {value}" if isinstance(value, str) else value for name, value in settings.items()}


def _with_helpers_run(settings: dict[str, Any], env: dict[str, str], sandbox: Sandbox) -> dict[str, Any] | Failure:
    """A helper needs the user's home or keychain. So it runs here, and in the sandbox only repeats what it printed."""
    for name in settings.keys() & _LOGIN_HELPERS:
        argv, outside = ["/bin/sh", "-c", settings[name]], unconfined.environment(env)
        done = run_process(argv, cwd=Path("/"), env=outside, timeout=_HELPER_SECONDS)
        if done.exit_code != 0:
            return Failure("login", f"claude's {name} failed", "Mend it in its settings.json.", excerpt(done.stderr))
        if name == "apiKeyHelper":
            learn([done.stdout.strip()])
        sandbox.write(f"~/.{name}", done.stdout.encode())
        settings = settings | {name: f"cat ~/.{name}"}
    return settings


def _environment(reviewer: Reviewer) -> dict[str, str]:
    dropped = _INHERITED + _LOGINS if has_own_key(reviewer) else _INHERITED
    given = {**os.environ, **_user_settings(reviewer).get("env", {})}
    env = {name: str(value) for name, value in given.items() if not name.startswith(dropped)} | _SETTINGS
    if has_own_key(reviewer):
        env["ANTHROPIC_API_KEY"] = key_of(reviewer) or NO_KEY
    if reviewer.base_url:
        env["ANTHROPIC_BASE_URL"] = reviewer.base_url.rstrip("/").removesuffix("/v1")
    return env


BACKEND = AgentCli(_billing, _logins, _run, _parse)
