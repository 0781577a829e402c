"""The real SDKs against the scripted server."""

import json
import os
import socket

import pytest
from model_server import CACHED, FRESH, OUTPUT, ModelServer
from seat import KEY, PICTURE, PIXEL, REPORT, ask, lay_out

from demur.core.policy import Reviewer
from demur.panel.backends import api
from demur.panel.backends.models import is_openrouter, resolve

GOOD = {"report": REPORT}
READ = {"tool": "read_file", "input": {"path": "calc.py"}}
MODELS = {"anthropic": "claude-opus-5-5", "openai": "gpt-6.2-sol", "google": "gemini-3.1-pro-preview", "local": "qwen3"}


def only(*services):
    return pytest.mark.parametrize("service", services, indirect=True)


class Service(ModelServer):
    def ask(self, *script, timeout=60, images=(), **fields):
        self.script, self.requests = script, []
        result = ask(self.folder, self.reviewer | fields, timeout=timeout, images=images)
        self.sent = json.dumps(self.requests)
        return result

    def use(self, tool, **arguments):
        self.ask({"tool": tool, "input": arguments}, GOOD)
        return self.requests[-1]["body"]["messages"][-1]["content"]


@pytest.fixture(params=MODELS)
def service(request, tmp_path, monkeypatch):
    lay_out(tmp_path)
    with Service() as service:
        service.folder, service.reviewer = tmp_path, {"backend": "api", "model": MODELS[request.param]}
        if request.param == "local":
            service.reviewer["base_url"] = f"{service.url}/v1"
        for name in list(os.environ):
            monkeypatch.delenv(name)
        # Should an SDK ignore its address below, it meets the scripted server as a proxy, which refuses.
        for name, value in {"HOME": str(tmp_path), "HTTPS_PROXY": service.url, "NO_PROXY": "127.0.0.1"}.items():
            monkeypatch.setenv(name, value)
        for vendor in ("ANTHROPIC", "OPENAI", "GEMINI"):
            monkeypatch.setenv(f"{vendor}_API_KEY", KEY)
        for vendor, path in {"ANTHROPIC": "", "OPENAI": "/v1", "GOOGLE_GEMINI": ""}.items():
            monkeypatch.setenv(f"{vendor}_BASE_URL", service.url + path)
        yield service


def test_reads_the_snapshot_and_reports(service):
    answer = service.ask(READ, GOOD)
    assert json.loads(answer.text) == REPORT
    assert "INSIDE_THE_SNAPSHOT" in service.sent
    usage = answer.usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (
        2 * (FRESH + CACHED),
        2 * CACHED,
        2 * OUTPUT,
    )
    assert (usage.cost is None) == ("base_url" in service.reviewer)


@only("local")
def test_openrouter_gets_its_reasoning_back(service, monkeypatch):
    monkeypatch.setattr("demur.panel.backends.conversation.is_openrouter", lambda reviewer: True)
    details = [{"type": "reasoning.encrypted", "data": "A_SIGNATURE", "format": "google-gemini-v1", "id": "id_1"}]
    answer = service.ask(READ | {"reasoning_details": details}, GOOD, model="google/gemini-3.1-pro-preview")
    assert json.loads(answer.text) == REPORT and "A_SIGNATURE" in service.sent
    assert is_openrouter(Reviewer("api", "google/gemini-3.1-pro-preview", base_url="https://openrouter.ai/api/v1"))


def test_prose_from_a_substituted_model_is_an_answer(service):
    answer = service.ask({"text": "Looks fine.", "model": "another"})
    assert (answer.text, answer.model) == ("Looks fine.", "another")
    assert (answer.usage.cost is None) == ("base_url" in service.reviewer)


def test_pictures_arrive_as_pictures(service):
    service.ask(GOOD, images=[PICTURE])
    assert "image/png" in service.sent
    assert PIXEL in service.sent.replace("_", "/")  # Google's SDK uses the URL-safe alphabet


@only("local")
@pytest.mark.parametrize("path", ["calc.py", "absent.png", "../outside.png"])
def test_picture_that_cannot_be_shown_fails_the_call(service, path):
    (service.folder / "snapshot" / PICTURE).rename(service.folder / "outside.png")
    assert path in service.ask(GOOD, images=[path]).message
    assert not service.requests


def test_effort_is_sent(service):
    service.ask(GOOD, effort="low")
    assert '"low"' in service.sent.lower()


@pytest.mark.parametrize(("status", "code"), [(401, "login"), (429, "rate_limit"), (500, "outage"), (404, "crash")])
def test_error_is_named_charged_and_not_retried(service, status, code):
    failure = service.ask(READ, {"status": status, "message": f"Trouble\nwith {KEY}.", "headers": {"Retry-After": 7}})
    assert (failure.code, failure.retry_after, failure.usage.output_tokens) == (code, 7, OUTPUT)
    assert failure.message == f"HTTP {status}: Trouble with [secret]."
    assert failure.remedy and KEY not in failure.excerpt
    assert len(service.requests) == 2


@only("openai")
def test_spent_credit_is_a_quota(service):
    assert service.ask({"status": 429, "type": "insufficient_quota"}).code == "quota"


def test_hang_ends_at_the_deadline(service):
    assert service.ask({"hang": True}, timeout=0.3).code == "timeout"


def test_answer_that_is_not_the_protocol_is_a_failure(service):
    assert service.ask({"page": "<h1>Welcome</h1>"}).remedy


@only("local")
def test_server_that_is_down_is_an_outage(service):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        assert service.ask(base_url=f"http://127.0.0.1:{unheard.getsockname()[1]}/v1").code == "outage"


def test_tool_loop_is_bounded(service):
    failure = service.ask(READ)
    assert (failure.code, len(service.requests), failure.usage.output_tokens) == ("budget", 30, 30 * OUTPUT)
    assert "no reading left" in json.dumps(service.requests[-1])


@only("local")
def test_reading_is_bounded(service):
    (service.folder / "snapshot/calc.py").write_text("a long line\n" * 20_000)
    assert (service.ask(READ).code, len(service.requests)) == ("budget", 9)
    assert "no reading left" in json.dumps(service.requests[-1])


@only("local")
def test_empty_answer_is_a_failure_and_not_retried(service):
    assert (service.ask({"text": ""}).code, len(service.requests)) == ("crash", 1)


@only("anthropic")
def test_asks_for_prompt_caching(service):
    service.ask(GOOD)
    assert "cache_control" in service.sent


@only("local")
def test_another_server_gets_only_the_key_that_the_policy_names(service, monkeypatch):
    for model in MODELS.values():
        assert json.loads(service.ask(GOOD, model=model).text) == REPORT
        assert KEY not in service.sent
    assert service.ask(GOOD, api_key_env="THEIRS").message == "THEIRS is not set"
    monkeypatch.setenv("THEIRS", "their-own-key")
    service.ask(GOOD, api_key_env="THEIRS")
    assert "Bearer their-own-key" in service.sent


@only("local")
def test_tools_stay_inside_the_snapshot(service):
    snapshot, outside = service.folder / "snapshot", service.folder / "outside.txt"
    (snapshot / "link").symlink_to(outside)
    (snapshot / "up").symlink_to("..")
    (snapshot / "loop").symlink_to("loop")
    for path in ("../outside.txt", str(outside), "link", "up/outside.txt", "up"):
        for tool, arguments in {"read_file": {}, "list_files": {}, "search": {"text": ""}}.items():
            assert "outside the repository" in service.use(tool, path=path, **arguments)
    assert service.use("search", text="_the_snapshot") == "calc.py:1:INSIDE_THE_SNAPSHOT = 1"
    assert service.use("list_files") == f"calc.py\n{PICTURE}\nlink\nloop\nup"
    assert "Unknown tool" in service.use("write_file", path="new.txt", content="x")
    assert "valid string" in service.use("read_file", path=5)
    for path in ("loop", "absent", "nul\0", "."):
        assert service.use("read_file", path=path).startswith("Error")


@only("local")
def test_long_file_is_read_in_pieces(service):
    (service.folder / "snapshot/long.txt").write_bytes(b"\xef\xbb\xbf" + b"one\x0cline\r\n" * 20_000)
    start = service.use("read_file", path="long.txt")
    assert start.startswith("1\tone\x0cline\n2\t") and start.endswith("Read on with first_line.]")
    assert service.use("read_file", path="long.txt", first_line="20000") == "20000\tone\x0cline"


def test_missing_key_is_diagnosed(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    hosted = resolve(Reviewer("api", "gpt-5"))
    local = resolve(Reviewer("api", "qwen3", base_url="http://localhost:11434/v1"))
    assert (api.diagnose(hosted).remedy, api.is_metered(hosted)) == ("Set OPENAI_API_KEY to a valid key.", True)
    assert (api.diagnose(local), api.is_metered(local)) == (None, False)
