"""Codex, with nothing loaded from the repository or the user's configuration."""

import hashlib
import json
import os
import re
from functools import cache
from pathlib import Path
from typing import Any

from demur.core.calls import Answer, Failure, Usage
from demur.core.policy import Reviewer
from demur.panel.backends import Call, agent, mcp
from demur.panel.backends.agent import AgentCli, Billing
from demur.panel.backends.confinement import shell_for
from demur.panel.backends.failures import refusal
from demur.panel.backends.logins import KeychainItem, Login, read_if_there
from demur.panel.backends.models import has_own_key, key_of, priced
from demur.panel.backends.pictures import Picture, saved
from demur.panel.backends.schemas import strict
from demur.panel.backends.spending import UsageLog
from demur.panel.backends.tools import SnapshotTools
from demur.repo.config.user import inline_toml
from demur.sandbox.process import Finished
from demur.sandbox.sandbox import Sandbox

_FLAGS = ("exec", "--json", "--skip-git-repo-check", "--ignore-user-config", "--ignore-rules")
_FEATURES_OFF = ("hooks", "plugins", "apps", "shell_snapshot", "unbounded_connection_retries")
_SETTINGS = {
    "approval_policy": "never",
    "project_doc_max_bytes": 0,
    "project_root_markers": [],  # or a repository above the snapshot would count as the project
    "skills.include_instructions": False,
    "web_search": "disabled",
    "agents.enabled": False,
    "analytics.enabled": False,
    "model_provider": "demur",
    **{f"features.{name}": False for name in _FEATURES_OFF},
}
# Deferred tools are not shown to the model until it searches for them.
_SERVER = {"required": True, "default_tools_approval_mode": "approve", "omit_tools_from": ["deferred"]}
# Its own shell needs a sandbox of its own, which seldom starts, and then fails without leaving an event.
_READING: dict[str, object] = {
    "features.shell_tool": False,
    "developer_instructions": f"Read and search files with the tools of the MCP server `{mcp.SERVER}`.",
}
_KEY = "DEMUR_CODEX_KEY"
_KEYS = (_KEY, "CODEX_API_KEY")
_OWN = (_KEY, "CODEX_CA_CERTIFICATE")
_OF_THE_LOGIN = ("CODEX_API_KEY", "CODEX_REFRESH_TOKEN_URL_OVERRIDE")
_USES_THE_KEYCHAIN = rb"""(?m)^\s*cli_auth_credentials_store\s*=\s*["'](keyring|auto)"""
_USES = ("command_execution", "mcp_tool_call")
# A writer's shell must find the project's tools: it keeps the sandbox's variables, and no profile resets its PATH.
_WRITING = {
    "shell_environment_policy.inherit": "all",
    "shell_environment_policy.exclude": list(_KEYS),
    "allow_login_shell": False,
}


def _run(call: Call, sandbox: Sandbox, pictures: list[Picture]) -> Finished | Failure:
    env = {**os.environ, _KEY: key_of(call.reviewer) or ""}
    own = _OWN if has_own_key(call.reviewer) else _OWN + _OF_THE_LOGIN
    images = [f"--image={sandbox.seen(f'~/{file.name}')}" for file in saved(pictures, sandbox.outside("~/"))]
    with mcp.serving(sandbox, [*(shell_for(call) or SnapshotTools(call).for_a_server()), *call.functions]) as server:
        server |= {**_SERVER, "tool_timeout_sec": call.timeout}
        arguments = [*_arguments(call, sandbox, server), *images, "--", "-"]
        return agent.run(call, sandbox, arguments, env, agent.PREAMBLE + call.full_prompt(), own)


def _parse(call: Call, done: Finished) -> Answer | Failure:
    reviewer, stream = call.reviewer, agent.events(done)
    last = {event.get("type"): event for event in stream}
    usage = _usage(reviewer, stream, last.get("turn.completed", {}).get("usage"))
    if "turn.failed" in last:
        said = last["turn.failed"]["error"]["message"]
        status = re.search(r'status"?:? ?(\d{3})\b', said)
        return refusal(reviewer, said, status=int(status[1]) if status else None, usage=usage)
    if "turn.completed" not in last:
        return agent.cut_short(call, done, usage)
    messages = _items(stream, "agent_message")
    successes = [_has_worked(use) for use in _items(stream, *_USES)]
    return Answer(messages[-1]["text"] if messages else "", None, usage, agent.every_use_failed(successes))


def _has_worked(use: dict[str, Any]) -> bool:
    found_nothing = use.get("exit_code") == 1 and not use.get("aggregated_output")  # as grep ends
    return use.get("status") == "completed" or found_nothing


def _arguments(call: Call, sandbox: Sandbox, server: dict[str, object]) -> list[str]:
    reviewer = call.reviewer
    settings = {**_SETTINGS, "model_providers.demur": _provider(call), "skills.config": _skills_off(call)}
    settings |= _WRITING if call.workspace else {**_READING, f"mcp_servers.{mcp.SERVER}": server}
    if reviewer.effort:
        settings["model_reasoning_effort"] = reviewer.effort
    arguments = [*_FLAGS, f"--sandbox={_sandbox(call)}", f"--model={reviewer.model}"]
    arguments += (f"--config={name}={inline_toml(value)}" for name, value in settings.items())
    if call.request.schema:
        sandbox.write("~/schema.json", json.dumps(strict(call.request.schema)).encode())
        arguments.append(f"--output-schema={sandbox.seen('~/schema.json')}")
    return arguments


def _sandbox(call: Call) -> str:
    """Its own sandbox is off for a writer inside demur's, where it might not start and tests could not use loopback."""
    if not call.workspace:
        return "read-only"
    return "workspace-write" if call.workspace.sandbox.kind == "none" else "danger-full-access"


def _provider(call: Call) -> dict[str, object]:
    """Only a provider of one's own can turn retries off. Without a `base_url` it reaches OpenAI as the login does."""
    reviewer = call.reviewer
    provider: dict[str, object] = {"name": "demur", "request_max_retries": 0, "stream_max_retries": agent.retries(call)}
    if url := reviewer.base_url or os.environ.get("OPENAI_BASE_URL"):
        provider["base_url"] = url
    if not has_own_key(reviewer):
        provider["requires_openai_auth"] = True
    elif key_of(reviewer):
        provider["env_key"] = _KEY
    return provider


def _skills_off(call: Call) -> list[dict[str, object]]:
    """`$name` in a prompt, such as a shell variable in the diff, pulls in the repository's skill of that name."""
    skills = (path for folder in (".agents", ".codex") for path in _skill_files(call.snapshot / folder / "skills"))
    return [{"path": str(call.seen(path)), "enabled": False} for path in sorted({path.resolve() for path in skills})]


def _skill_files(folder: Path) -> list[Path]:
    found, seen = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
        seen.add(real)
        found += [real / name for name in files if name.lower() == "skill.md"]
    return found


def _items(stream: list[dict[str, Any]], *kinds: str) -> list[dict[str, Any]]:
    return [e["item"] for e in stream if e.get("type") == "item.completed" and e["item"].get("type") in kinds]


def _usage(reviewer: Reviewer, stream: list[dict[str, Any]], totals: dict[str, int] | None) -> Usage:
    if not totals:
        return Usage()
    names = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")
    inputs, cached, written, outputs = (totals.get(name, 0) for name in names)
    requests = 1 + len(_items(stream, *_USES))
    return priced([reviewer.model], inputs=inputs, cached=cached, written=written, outputs=outputs, requests=requests)


@cache
def _billing(reviewer: Reviewer) -> Billing | Failure | None:
    done = agent.query(reviewer, ["login", "status"], os.environ)
    if isinstance(done, Failure):
        return done
    if os.environ.get("CODEX_API_KEY"):
        return "metered"
    if done.exit_code != 0 or not (status := done.stderr + done.stdout):
        return None
    return "subscription" if "ChatGPT" in status else "metered"


def _logins() -> list[Login]:
    """In the sandbox it reads the file, wherever the user's configuration has it keep its login."""
    home, item = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").resolve(), None
    if re.search(_USES_THE_KEYCHAIN, read_if_there(home / "config.toml")):
        item = KeychainItem("Codex Auth", f"cli|{hashlib.sha256(bytes(home)).hexdigest()[:16]}", "username")
    return [Login(home / "auth.json", "~/.codex/auth.json", item)]


def _request_in(reviewer: Reviewer, line: Any) -> tuple[object, Usage]:
    counts = line["payload"]["info"]
    return counts["total_token_usage"]["total_tokens"], _usage(reviewer, [], counts["last_token_usage"])


BACKEND = AgentCli(_billing, _logins, _run, _parse, UsageLog(".codex/sessions/*/*/*/*.jsonl", _request_in))
