"""Claude Code, with nothing loaded from the repository or the user's settings."""

import json
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from demur.core.calls import Answer, Failure, Usage
from demur.core.errors import UsageError
from demur.core.policy import Reviewer
from demur.panel.backends import Call
from demur.panel.backends.agent import (
    PREAMBLE,
    AgentCli,
    Billing,
    cut_short,
    events,
    lend_login,
    query,
    retries,
    run_agent,
)
from demur.panel.backends.failures import refusal
from demur.panel.backends.models import NO_KEY, has_own_key, key_of, priced
from demur.panel.backends.schemas import portable
from demur.panel.backends.tools import Picture
from demur.repo.files import read_file
from demur.repo.masking import masked
from demur.sandbox.process import Finished

_ISOLATION = ("--safe-mode", "--restricted")
_FLAGS = (
    *("-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose", *_ISOLATION),
    *("--strict-mcp-config", "--disable-slash-commands", "--no-session-persistence"),
)
_READING = ("--tools=Read,Grep,Glob", "--permission-mode=dontAsk")
_WRITING = ("--tools=Read,Grep,Glob,Edit,Write,Bash", "--permission-mode=acceptEdits", "--allowedTools=Bash")
_SETTINGS = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # or `@path` in a diff would inline that file
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
}
# Left by a Claude Code that runs demur, and would override the policy.
_INHERITED = ("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_EFFORT_LEVEL")
_LOGIN_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport")
_LOGINS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_OAUTH_", "CLAUDE_CODE_USE_")
_OWN = ("ANTHROPIC_", "CLAUDE_CODE_")
_CLOUDS = {"CLAUDE_CODE_USE_BEDROCK": ("AWS_",), "CLAUDE_CODE_USE_VERTEX": ("GOOGLE_", "CLOUD_ML_", "VERTEX_")}


def _run(call: Call, pictures: list[Picture]) -> Finished | Failure:
    reviewer = call.reviewer
    env = _environment(reviewer) | {"CLAUDE_CODE_MAX_RETRIES": str(retries(call))}
    own = (*_OWN, *(prefix for cloud, prefixes in _CLOUDS.items() if env.get(cloud) for prefix in prefixes))
    if call.workspace and not has_own_key(reviewer):
        lend_login(_users_folder() / ".credentials.json", call.scratch / ".claude/.credentials.json")
    return run_agent(call, _arguments(call), env, _message(call.prompt, pictures), own)


def _arguments(call: Call) -> list[str]:
    reviewer, schema = call.reviewer, call.request.schema
    options = {
        "model": reviewer.model,
        "effort": reviewer.effort,
        "json-schema": json.dumps(portable(schema)) if schema else None,
    }
    given = [f"--{name}={value}" for name, value in options.items() if value]
    return [*_FLAGS, *_login_flags(reviewer), *given, *(_WRITING if call.workspace else _READING)]


def _parse(call: Call, done: Finished) -> Answer | Failure:
    reviewer, stream = call.reviewer, events(done)
    # The CLI words its own errors as messages from the model `<synthetic>`.
    messages = [e["message"] for e in stream if e.get("type") == "assistant" and e["message"]["model"] != "<synthetic>"]
    model = messages[-1]["model"] if messages else None
    result = next((event for event in reversed(stream) if event.get("type") == "result"), None)
    usage = _usage(model or reviewer.model, messages, result)
    if result is None:
        return cut_short(call, done, usage)
    if (text := _report(result, messages)) is not None:
        return Answer(text, model, usage)
    said = result.get("result") or " ".join(result.get("errors", ())) or result["subtype"]
    return refusal(reviewer, said, status=result.get("api_error_status"), usage=usage)


def _message(prompt: str, pictures: list[Picture]) -> str:
    sources = ({"type": "base64", "media_type": each.media_type, "data": each.encoded} for each in pictures)
    text = {"type": "text", "text": PREAMBLE + prompt}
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


def _usage(model: str | None, messages: list[dict[str, Any]], result: dict[str, Any] | None) -> Usage:
    # Each block of a message is an event of its own, and repeats the message's usage.
    turns = list({message["id"]: message["usage"] for message in messages}.values())
    counted = [result["usage"]] if result and result["usage"].get("output_tokens") else turns
    names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    fresh, cached, written, outputs = (sum(turn.get(name) or 0 for turn in counted) for name in names)
    inputs = fresh + cached + written
    usage = priced([model], inputs=inputs, cached=cached, written=written, outputs=outputs, requests=len(turns) or 1)
    return replace(usage, cost=result.get("total_cost_usd")) if result and usage.cost is None else usage


@cache
def _billing(reviewer: Reviewer) -> Billing | Failure | None:
    env = _environment(reviewer)
    done = query(reviewer, [*_ISOLATION, *_login_flags(reviewer), "auth", "status"], env)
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


def _user_settings(reviewer: Reviewer) -> dict[str, Any]:
    """`--restricted` ignores these, and with them any login that they set up, so demur passes that part on."""
    with suppress(UsageError, ValueError, TypeError):
        return {} if has_own_key(reviewer) else dict(json.loads(read_file(_users_folder() / "settings.json")))
    return {}


def _login_flags(reviewer: Reviewer) -> list[str]:
    """Pass on the user's login helpers. They are shell commands, so they must leave the snapshot first."""
    settings = _user_settings(reviewer)
    helpers = {name: f"cd || exit; {settings[name]}" for name in _LOGIN_HELPERS if settings.get(name)}
    return [f"--settings={json.dumps(helpers)}"] if helpers else []


def _environment(reviewer: Reviewer) -> dict[str, str]:
    dropped = _INHERITED + _LOGINS if has_own_key(reviewer) else _INHERITED
    given = {**os.environ, **_user_settings(reviewer).get("env", {})}
    env = {name: str(value) for name, value in given.items() if not name.startswith(dropped)} | _SETTINGS
    if has_own_key(reviewer):
        env["ANTHROPIC_API_KEY"] = key_of(reviewer) or NO_KEY
    if reviewer.base_url:
        env["ANTHROPIC_BASE_URL"] = reviewer.base_url.rstrip("/").removesuffix("/v1")
    return env


BACKEND = AgentCli(_billing, _run, _parse)
