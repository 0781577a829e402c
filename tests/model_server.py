"""A scripted model service on loopback, for the real agent CLIs and SDKs to talk to.

It speaks Anthropic's Messages, OpenAI's Responses and Chat Completions, and Gemini's generateContent. Each request
takes the next step of the script, and the last step repeats:

    {"report": {...}}                    answer in the way that the request asks for
    {"review": ["calc.py"]}              the same, with a clean report that carries the prompt's nonce
    {"text": "..."}                      answer in prose
    {"tool": "Read", "input": {...}}     call a tool
    {"shell": "ls"}                      run a command in Codex's own shell
    {"mcp": "run", "input": {...}}       call a tool of demur's MCP server
    {"status": 429, "type": "...", "message": "...", "headers": {...}}
    {"page": "<h1>...</h1>"}             answer as a web server that is no model would
    {"hang": true}

A step's "model" is the one that claims to answer, its "output" the tokens that it claims, and "seconds" how long it
takes. As a program: model_server.py SCRIPT LOG COMMAND... serves on PORT while the command runs.
"""

import json
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 18080
FRESH, CACHED, OUTPUT = 1000, 200, 50
THINKING = 20  # of the output
RENEWED = "a-renewed-token"  # what /oauth/token gives
REPORT_TOOLS = ("StructuredOutput", "report")


class ModelServer(ThreadingHTTPServer):
    def __init__(self, script=(), port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.script, self.requests = list(script), []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self):
        self.closing.set()
        self.shutdown()
        super().server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"])).decode(errors="replace")
        dialect = next((speak for path, speak in DIALECTS.items() if re.search(path, self.path)), None)
        if self.path == "/oauth/token":
            return self.reply(200, {"access_token": RENEWED, "refresh_token": f"{RENEWED}-refresh"}, {})
        if not dialect:
            return self.send_error(404)
        body, server = json.loads(raw), self.server
        server.requests.append({"path": self.path, "headers": dict(self.headers), "body": body})
        number = len(server.requests)
        step = server.script[min(number, len(server.script)) - 1]
        server.closing.wait(step.get("seconds", 0))
        if "hang" in step:
            return server.closing.wait()
        if "page" in step:
            return self.reply(200, step["page"], {"Content-Type": "text/html"})
        if "status" in step:
            error = {"type": "error", "message": "Scripted trouble.", "code": step.get("type"), **step}
            if dialect is gemini:
                error = {"code": step["status"], "message": error["message"], "details": step.get("details", [])}
            return self.reply(step["status"], {"type": "error", "error": error}, step.get("headers", {}))
        model = step.get("model") or body.get("model") or re.search(r"models/([^:]+)", self.path)[1]
        whole, events = dialect(in_kind(step, raw) | {"output": step.get("output", OUTPUT)}, model, f"id_{number}")
        return self.reply(200, events if body.get("stream") or "alt=sse" in self.path else whole, {})

    def reply(self, status, content, headers):
        streamed = isinstance(content, list)
        frames = (f"{heading(event)}data: {json.dumps(event)}\n\n" for event in content)
        data = ("".join(frames) if streamed else json.dumps(content)).encode()
        self.send_response(status)
        kind = "text/event-stream" if streamed else "application/json"
        for name, value in {"Content-Type": kind, "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)


def heading(event):
    return f"event: {event['type']}\n" if "type" in event else ""


def in_kind(step, raw):
    """A report goes to the tool that the request offers for it, or else comes as text."""
    if "review" in step:
        nonce = re.search(r"nonce\W+([0-9a-f]{8,})", raw)[1]
        clean = {"status": "COMPLETE", "files_read": step["review"], "coverage_gaps": [], "findings": []}
        step = {"report": {"nonce": nonce, **clean}}
    if "report" not in step:
        return step
    tool = next((name for name in REPORT_TOOLS if re.search(rf'"name": ?"{name}"', raw)), None)
    return {"tool": tool, "input": step["report"]} if tool else {"text": json.dumps(step["report"])}


def messages(step, model, key):
    if "mcp" in step:
        step = {"tool": f"mcp__demur__{step['mcp']}", **step}
    if "tool" in step:
        block = {"type": "tool_use", "id": f"toolu_{key}", "name": step["tool"], "input": step["input"]}
        empty, delta = {**block, "input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(step["input"])}
    else:
        block = {"type": "text", "text": step["text"]}
        empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": step["text"]}
    stop = {"stop_reason": "tool_use" if "tool" in step else "end_turn"}
    usage = {"input_tokens": FRESH, "cache_read_input_tokens": CACHED, "output_tokens": step["output"]}
    message = {"id": f"msg_{key}", "type": "message", "role": "assistant", "model": model, "usage": usage}
    return {**message, "content": [block], **stop}, [
        {"type": "message_start", "message": {**message, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": step["output"]}},
        {"type": "message_stop"},
    ]


def responses(step, model, key):
    if "shell" in step or "mcp" in step:
        tool = f"mcp__demur__{step['mcp']}" if "mcp" in step else "exec_command"
        code = f"text(await tools.{tool}({json.dumps(step.get('input') or {'cmd': step['shell']})}))"
        item = {"type": "custom_tool_call", "call_id": key, "name": "exec", "input": code}
    elif "tool" in step:
        item = {"type": "function_call", "call_id": key, "name": step["tool"], "arguments": json.dumps(step["input"])}
    else:
        content = [{"type": "output_text", "text": step["text"], "annotations": []}]
        item = {"type": "message", "role": "assistant", "content": content}
    item |= {"id": f"item_{key}", "status": "completed"}
    usage = {
        "input_tokens": FRESH + CACHED,
        "input_tokens_details": {"cached_tokens": CACHED},
        "output_tokens": step["output"],
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": FRESH + CACHED + step["output"],
    }
    head = {"id": f"resp_{key}", "object": "response", "created_at": 1, "model": model}
    whole = {**head, "status": "completed", "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": head},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def chat(step, model, key):
    message = {"role": "assistant", "content": step.get("text"), "reasoning_details": step.get("reasoning_details")}
    if "tool" in step:
        function = {"name": step["tool"], "arguments": json.dumps(step["input"])}
        message["tool_calls"] = [{"id": key, "type": "function", "function": function}]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool" in step else "stop"}
    usage = {
        "prompt_tokens": FRESH + CACHED,
        "prompt_tokens_details": {"cached_tokens": CACHED},
        "completion_tokens": step["output"],
        "total_tokens": FRESH + CACHED + step["output"],
    }
    head = {"id": key, "object": "chat.completion", "created": 1, "model": model, "provider": "scripted"}
    return {**head, "choices": [choice], "usage": usage}, None


def gemini(step, model, key):
    if "mcp" in step:
        step = {"tool": f"mcp_demur_{step['mcp']}", **step}
    part = {"functionCall": {"name": step["tool"], "args": step["input"]}} if "tool" in step else {"text": step["text"]}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {
        "promptTokenCount": FRESH + CACHED,
        "cachedContentTokenCount": CACHED,
        "totalTokenCount": FRESH + CACHED + step["output"],
    }
    usage |= {"candidatesTokenCount": step["output"] - THINKING, "thoughtsTokenCount": THINKING}
    whole = {"responseId": key, "modelVersion": model, "candidates": [candidate], "usageMetadata": usage}
    return whole, [whole]


DIALECTS = {
    r"/messages(\?|$)": messages,
    "/responses$": responses,
    "/completions$": chat,
    ":(streamG|g)enerateContent": gemini,
}

if __name__ == "__main__":
    script, log, *command = sys.argv[1:]
    with ModelServer(json.loads(Path(script).read_text()), PORT) as server:
        exit_code = subprocess.run(command).returncode
    Path(log).write_text(json.dumps(server.requests))
    sys.exit(exit_code)
