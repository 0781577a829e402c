"""A small MCP server, which gives demur's tools to an agent CLI in a sandbox.

The server is a thread of demur's. What the CLI starts is only a relay between its standard streams and two named
pipes, so the sandbox needs no interpreter, socket or port for it.
"""

import json
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from demur.panel.backends import Tool, ToolError
from demur.repo.masking import masked
from demur.sandbox.sandbox import Sandbox

SERVER = "demur"

_VERSION = "2025-06-18"
_RELAY = 'cat "$0/replies" & cat > "$0/requests"; kill $!'
_MOST_BYTES = 4_000_000
_NO_SUCH_METHOD = -32601


@contextmanager
def serving(sandbox: Sandbox, tools: Sequence[Tool]) -> Iterator[dict[str, object]]:
    """Gives the server's `command` and `args`, as every CLI's settings name them."""
    pipes = [sandbox.folder / "out" / name for name in ("requests", "replies")]
    for pipe in pipes:
        os.mkfifo(pipe, 0o600)
    # While these are open, no other open waits, and a relay may come and go. Closing them ends the thread.
    kept = [os.open(pipe, os.O_RDWR) for pipe in pipes]
    ends = os.open(pipes[0], os.O_RDONLY), os.open(pipes[1], os.O_WRONLY)
    threading.Thread(target=_serve, args=(*ends, tools), daemon=True).start()
    try:
        yield {"command": "/bin/sh", "args": ["-c", _RELAY, str(sandbox.inside("out"))]}
    finally:
        for descriptor in kept:
            os.close(descriptor)


def _serve(requests: int, replies: int, tools: Sequence[Tool]) -> None:
    with suppress(BrokenPipeError), os.fdopen(requests, "rb") as reader, os.fdopen(replies, "w", 1) as writer:
        while line := reader.readline(_MOST_BYTES):
            with suppress(ValueError, KeyError, TypeError):  # a notification has no id, and gets no reply
                message = json.loads(line)
                reply = {"jsonrpc": "2.0", "id": message["id"]}
                writer.write(json.dumps(reply | _answer(message["method"], message.get("params"), tools)) + "\n")


def _answer(method: str, params: Any, tools: Sequence[Tool]) -> dict[str, object]:
    match method:
        case "initialize":
            about = {"name": SERVER, "version": "1"}
            return {"result": {"protocolVersion": _VERSION, "capabilities": {"tools": {}}, "serverInfo": about}}
        case "ping":
            return {"result": {}}
        case "tools/list":
            listed = [
                {"name": each.name, "description": each.description, "inputSchema": each.schema} for each in tools
            ]
            return {"result": {"tools": listed}}
        case "tools/call":
            text, has_failed = _use(params, tools)
            return {"result": {"content": [{"type": "text", "text": text}], "isError": has_failed}}
    return {"error": {"code": _NO_SUCH_METHOD, "message": "Method not found"}}


def _use(params: Any, tools: Sequence[Tool]) -> tuple[str, bool]:
    try:
        tool, arguments = {each.name: each for each in tools}[params["name"]], params.get("arguments") or {}
        arguments.pop("wait_for_previous", None)  # Gemini CLI adds it to every tool, for its own use
        return tool.use(json.dumps(arguments).encode()), False
    except ToolError as error:
        return str(error), True
    except Exception as error:  # the CLI would wait for a reply until the call's time is up
        return masked(f"The tool failed: {type(error).__name__}: {error}"), True
