"""Codex, with nothing loaded from the repository or the user's configuration."""

import json
import os
import re
from functools import cache
from pathlib import Path
from typing import Any

from demur.core.calls import Answer, Failure, Usage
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
from demur.panel.backends.models import has_own_key, key_of, priced
from demur.panel.backends.schemas import strict
from demur.panel.backends.tools import Picture, saved
from demur.repo.config.user import inline_toml
from demur.sandbox.process import Finished

_FLAGS = ("exec", "--json", "--ephemeral", "--skip-git-repo-check", "--ignore-user-config", "--ignore-rules")
_FEATURES_OFF = ("hooks", "plugins", "apps", "shell_snapshot", "unbounded_connection_retries")
_SETTINGS = {
    "approval_policy": "never",
    "project_doc_max_bytes": 0,
    "project_root_markers": [],  # or a repository above the snapshot would count as the project
    "skills.include_instructions": False,
    "web_search": "disabled",
    "shell_environment_policy.inherit": "core",  # or its shell would see the keys
    "agents.enabled": False,
    "analytics.enabled": False,
    "model_provider": "demur",
    **{f"features.{name}": False for name in _FEATURES_OFF},
}
_KEY = "DEMUR_CODEX_KEY"
_OWN = (_KEY, "CODEX_API_KEY")
# A writer's shell must find the project's tools: it keeps the sandbox's variables, and no profile resets its PATH.
_WRITING = {
    "shell_environment_policy.inherit": "all",
    "shell_environment_policy.exclude": list(_OWN),
    "allow_login_shell": False,
}


def _run(call: Call, pictures: list[Picture]) -> Finished | Failure:
    reviewer = call.reviewer
    env = {**os.environ, _KEY: key_of(reviewer) or ""}
    arguments = [*_arguments(call), *(f"--image={file}" for file in saved(pictures, call.scratch)), "--", "-"]
    own = (_KEY,) if has_own_key(reviewer) else _OWN
    if call.workspace and not has_own_key(reviewer):
        users = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
        lend_login(users / "auth.json", call.scratch / ".codex/auth.json")
    return run_agent(call, arguments, env, PREAMBLE + call.prompt, own)


def _parse(call: Call, done: Finished) -> Answer | Failure:
    reviewer, stream = call.reviewer, events(done)
    last = {event.get("type"): event for event in stream}
    usage = _usage(reviewer, stream, last.get("turn.completed", {}).get("usage"))
    if "turn.failed" in last:
        said = last["turn.failed"]["error"]["message"]
        status = re.search(r'status"?:? ?(\d{3})\b', said)
        return refusal(reviewer, said, status=int(status[1]) if status else None, usage=usage)
    if "turn.completed" not in last:
        return cut_short(call, done, usage)
    messages = _items(stream, "agent_message")
    return Answer(messages[-1]["text"] if messages else "", None, usage)


def _arguments(call: Call) -> list[str]:
    reviewer = call.reviewer
    settings = {**_SETTINGS, "model_providers.demur": _provider(call), "skills.config": _skills_off(call)}
    if call.workspace:
        settings |= _WRITING
    if reviewer.effort:
        settings["model_reasoning_effort"] = reviewer.effort
    arguments = [*_FLAGS, f"--sandbox={_sandbox(call)}", f"--model={reviewer.model}"]
    arguments += (f"--config={name}={inline_toml(value)}" for name, value in settings.items())
    if call.request.schema:
        schema = call.scratch / "schema.json"
        schema.write_text(json.dumps(strict(call.request.schema)))
        arguments.append(f"--output-schema={call.seen(schema)}")
    return arguments


def _sandbox(call: Call) -> str:
    """Its own sandbox is off inside demur's, where macOS would not start it and tests could not use loopback."""
    if not call.workspace:
        return "read-only"
    return "workspace-write" if call.workspace.sandbox.kind == "none" else "danger-full-access"


def _provider(call: Call) -> dict[str, object]:
    """Only a provider of one's own can turn retries off. Without a `base_url` it reaches OpenAI as the login does."""
    reviewer = call.reviewer
    provider: dict[str, object] = {"name": "demur", "request_max_retries": 0, "stream_max_retries": retries(call)}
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


def _items(stream: list[dict[str, Any]], kind: str) -> list[dict[str, Any]]:
    return [e["item"] for e in stream if e.get("type") == "item.completed" and e["item"].get("type") == kind]


def _usage(reviewer: Reviewer, stream: list[dict[str, Any]], totals: dict[str, int] | None) -> Usage:
    if not totals:
        return Usage()
    names = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")
    inputs, cached, written, outputs = (totals.get(name, 0) for name in names)
    requests = 1 + len(_items(stream, "command_execution"))
    return priced([reviewer.model], inputs=inputs, cached=cached, written=written, outputs=outputs, requests=requests)


@cache
def _billing(reviewer: Reviewer) -> Billing | Failure | None:
    done = query(reviewer, ["login", "status"], os.environ)
    if isinstance(done, Failure):
        return done
    if os.environ.get("CODEX_API_KEY"):
        return "metered"
    if done.exit_code != 0 or not (status := done.stderr + done.stdout):
        return None
    return "subscription" if "ChatGPT" in status else "metered"


BACKEND = AgentCli(_billing, _run, _parse)
