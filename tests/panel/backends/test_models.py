import re

import msgspec
import pytest
from seat import Report

from demur.core.errors import UsageError
from demur.core.policy import Reviewer
from demur.panel.authors import families_in
from demur.panel.backends.models import catalogue, estimate, family_of, resolve, sees_images
from demur.panel.backends.schemas import strict
from demur.panel.roster import detect

LOCAL = "http://localhost:11434/v1"


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("Claude Code", "anthropic"),
        ("us.anthropic.claude-opus-4-5-20251101-v1:0", "anthropic"),
        ("google/claude-sonnet-4-5@20250929", "anthropic"),
        (" GPT ", "openai"),
        ("codex", "openai"),
        ("azure/o3-mini", "openai"),
        ("gpt-oss:20b", "openai"),
        ("models/gemini-2.5-pro", "google"),
        ("openai/qwen3:8b", "qwen"),
        ("openai:llama3.3", "meta"),
        ("deepseek-r1-distill-llama-70b", "deepseek"),
        ("openai/house-model", None),
        ("ollama", None),
        ("dolphin", None),
        ("human", None),
    ],
)
def test_family_is_the_lineage_and_not_the_host(name, family):
    assert family_of(name) == family


@pytest.mark.parametrize(
    ("signature", "families"),
    [
        ("Claude <noreply@anthropic.com>", {"anthropic"}),
        ("Co-Authored-By: Claude Opus 4.5 (1M context) <noreply@anthropic.com>\r", {"anthropic"}),
        ("Claude Code <me@example.com>\nCodex <codex@openai.com>", {"anthropic", "openai"}),
        ("gemini-code-assist[bot] <1+gemini-code-assist[bot]@users.noreply.github.com>", {"google"}),
        ("aider (openrouter/deepseek/deepseek-chat) <aider@aider.chat>", {"deepseek"}),
        ("Claude Dupont <claude@example.fr>", set()),
        ("Claude Dupont <1+cd@users.noreply.github.com>", set()),
        ("Claude <claude@example.fr>", set()),
        ("Gemma Ray <gemma@google.com>", set()),
        ("Ann Lee (Google) <ann@google.com>", set()),
        ("Ann (Gemma) Lee <ann@example.com>", set()),
        ("Ann Lee <ann@anthropic.com>", set()),
        ("dependabot[bot] <support@github.com>", set()),
        ("Ask Claude about it", set()),
    ],
)
def test_agents_are_told_from_people(signature, families):
    assert families_in(signature) == families


@pytest.mark.parametrize(
    ("reviewer", "expected"),
    [
        (Reviewer("claude", "sonnet"), (catalogue().aliases["sonnet"], "anthropic", "mid", "medium")),
        (Reviewer("codex", size="small"), (catalogue().vendors["openai"].defaults["small"], "openai", "small", None)),
        (Reviewer("api", "gemini-2.5-pro", effort="low"), ("gemini-2.5-pro", "google", "strong", "low")),
        (Reviewer("claude", "qwen3:32b", base_url=LOCAL), ("qwen3:32b", "qwen", "mid", None)),
        (Reviewer("api", "qwen3-235b-a22b", base_url=LOCAL), ("qwen3-235b-a22b", "qwen", "strong", None)),
        (Reviewer("command", command=("x",), family="Claude"), (None, "anthropic", "strong", None)),
        (Reviewer("command", command=("x",), family="Acme"), (None, "acme", "strong", None)),
    ],
)
def test_resolves(reviewer, expected):
    found = resolve(reviewer)
    assert (found.model, found.family, found.size, found.effort) == expected
    assert resolve(found) == found


@pytest.mark.parametrize(
    ("reviewer", "cause"),
    [
        (Reviewer("command", family="acme"), "no command"),
        (Reviewer("command", command=("x",)), "cannot tell the family"),
        (Reviewer("api"), "no model"),
        (Reviewer("codex", base_url=LOCAL), "no model"),
        (Reviewer("api", "house-model", base_url=LOCAL), "cannot tell the family"),
        (Reviewer("api", "qwen3"), "who serves"),
        (Reviewer("api", "qwen3", base_url="localhost:11434"), "not a web address"),
        (Reviewer("api", "gpt-5", api_key_env="sk-pasted-key"), "not a variable"),
    ],
)
def test_refuses(reviewer, cause):
    with pytest.raises(UsageError, match=cause):
        resolve(reviewer)


def test_every_default_model_has_its_family_its_size_and_a_price():
    for family, vendor in catalogue().vendors.items():
        for size, model in vendor.defaults.items():
            reviewer = resolve(Reviewer("api", model))
            assert (reviewer.family, reviewer.size) == (family, size)
            assert 0 < estimate(reviewer, 1000) < estimate(reviewer, 400_000)
    assert estimate(Reviewer("api", "house-model"), 1000) is None


def test_detects_keys_unless_told_not_to(monkeypatch, tmp_path):
    for name, value in {"PATH": str(tmp_path), "HOME": str(tmp_path), "DEMUR_DETECT": "1"}.items():
        monkeypatch.setenv(name, value)
    for name, value in {"ANTHROPIC_API_KEY": " ", "OPENAI_API_KEY": "made-up", "GEMINI_API_KEY": "made-up"}.items():
        monkeypatch.setenv(name, value)
    assert [(found.backend, found.family) for found in detect().values()] == [("api", "openai"), ("api", "google")]
    monkeypatch.setenv("DEMUR_DETECT", "0")
    assert detect() == {}


def test_strict_schema_requires_every_field_and_keeps_fields_named_like_keywords():
    def record(**fields):
        return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}

    text = {"type": "string"}
    schema = strict(msgspec.json.schema(Report))
    assert schema["required"] == ["status", "findings"]
    assert schema["properties"]["status"] == {**text, "enum": ["COMPLETE", "INCOMPLETE"]}
    finding = schema["properties"]["findings"]["items"]
    assert finding == record(title=text, fix=finding["properties"]["fix"])
    assert record(default=text) in finding["properties"]["fix"]["anyOf"]
    assert not re.search(r"\$(ref|defs)", str(schema))


@pytest.mark.parametrize(
    ("reviewer", "sees"),
    [
        (Reviewer("gemini"), True),
        (Reviewer("inbox", family="openai"), True),
        (Reviewer("api", "sonnet"), True),
        (Reviewer("api", "sonnet", images=False), False),
        (Reviewer("api", "qwen3", base_url="http://localhost/v1"), False),
        (Reviewer("command", family="acme", command=("true",)), False),
        (Reviewer("command", family="acme", command=("true",), images=True), True),
    ],
)
def test_who_sees_images(reviewer, sees):
    assert sees_images(resolve(reviewer)) == sees
