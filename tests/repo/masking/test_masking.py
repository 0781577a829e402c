"""What is masked, and what stays legible."""

import json
import random
from xml.etree import ElementTree

import pytest
from planted import noise, parts_in, token
from values import facts, finding

from demur.core.rules.paths import is_private
from demur.repo import masking
from demur.repo.masking import learn, learn_environment, learn_settings, masked, restored
from demur.repo.masking.known import Known

TOKEN, PASSWORD = token("masking"), noise("masking password")


@pytest.fixture(autouse=True)
def knowing_nothing(monkeypatch):
    monkeypatch.setattr(masking, "_known", Known())
    monkeypatch.setattr(masking, "_clean", set())


@pytest.mark.parametrize("before", ["", "a\\n", "token%20", "\x1b[1m", "\x1b[1;31m", "é "])
def test_a_known_format_is_masked_anywhere(before):
    assert masked(f"{before}{TOKEN}.") == f"{before}[secret]."


@pytest.mark.parametrize(
    "password", [PASSWORD, "sunshine", "hunter2", "p%40ss!x", "p@ss#1", "ab/cd+ef==", "$Tr0ng", "8412"]
)
def test_the_password_in_a_url_is_masked(password):
    assert masked(f'url = "amqp://app:{password}@mq/shop"') == 'url = "amqp://app:[secret]@mq/shop"'
    assert masked(f"redis://:{password}@[::1]") == "redis://:[secret]@[::1]"
    assert masked("sunshine and hunter2") == "sunshine and hunter2"


@pytest.mark.parametrize(
    "url",
    [
        *(f"pg://app:{each}@db" for each in ("${PASSWORD}", "$DB_PASS", "{password}", "{{pw}}", "%s", "<pw>", "***")),
        "postgres://postgres:postgres@localhost",
        "https://user:password@host",
        "http://localhost:8080/@scope/name",
        "http://localhost:8080?to=a@b.example",
        "ssh://git@host:22/a@b",
        "pg://app:[secret]@db",
    ],
)
def test_a_url_with_no_secret_stays_legible(url):
    assert masked(url) == url


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        *(
            ("SETTING", value, value)
            for value in ("test", "production", "us-east-1", "en_US.UTF-8", "5432", "/usr/bin")
        ),
        *(("SETTING", value, value) for value in ("shop.settings.test", "--max-old-space-size=64", "http://db:80/api")),
        ("DB_PASSWORD", "test_password", "test_password"),
        ("GITHUB_SHA", "3f786850e387550fdab836ed7e6dc881de23001b", "3f786850e387550fdab836ed7e6dc881de23001b"),
        ("SETTING", PASSWORD, "[secret]"),
        ("SETTING", "correct horse battery staple", "[secret]"),
        ("SETTING", "Winter2024!", "[secret]"),
        ("DB_PASS", "hunter2", "[secret]"),
        ("HOOK", f"https://chat.example/hooks/{PASSWORD}", "https://chat.example/hooks/[secret]"),
    ],
)
def test_a_granted_variable_is_masked_unless_its_value_is_ordinary(monkeypatch, name, value, shown):
    monkeypatch.setenv(name, value)
    learn_environment([name])
    assert masked(f"it is {value}.") == f"it is {shown}."


def test_a_long_run_of_a_stock_word_is_judged_at_once():
    assert masked(stock := f"pg://app:{'x' * 50}@db") == stock
    assert masked(f"pg://app:{'x' * 50}=@db") == "pg://app:[secret]@db"


def test_any_other_variable_is_secret_by_its_name_alone(monkeypatch):
    for name, value in {"API_KEY": "twelve-chars", "A_TOKEN": "only-eleven", "OTHER": PASSWORD}.items():
        monkeypatch.setenv(name, value)
    learn_environment()
    assert masked(f"twelve-chars, only-eleven, {PASSWORD}") == f"[secret], only-eleven, {PASSWORD}"


def test_part_of_a_secret_made_of_words_is_masked_only_where_it_was_cut():
    learn(["orange-development-lantern"])
    assert masked("in development, 'x...ment-lantern'") == "in development, 'x...[secret]'"


@pytest.mark.parametrize("seed", range(20))
def test_no_long_part_survives_and_a_report_still_parses(seed):
    chance = random.Random(seed)
    secrets = [chance.choice(["n", '"', ""]) + noise(f"{seed} {n}", chance.randint(16, 60)) for n in range(4)]
    learn(secrets)
    cuts = [each[(at := chance.randrange(len(each) - 12)) : at + chance.randint(12, 40)] for each in secrets * 5]
    text = "".join(chance.choice(["\n", " ", '"', "<", "é", "..."]) + cut for cut in cuts)
    element = ElementTree.Element("failure", message=text)
    shown = masked(text)
    assert shown.count("\n") == text.count("\n") and masked(shown) == shown
    for form in (shown, json.loads(masked(json.dumps(text))), masked(ElementTree.tostring(element, "unicode"))):
        assert not any(parts_in(form, secret) for secret in secrets)
    assert ElementTree.fromstring(form).get("message")


def test_a_record_is_masked_at_every_depth_and_keeps_its_hashes():
    record = facts(findings=(finding(expected=f"Not {TOKEN[-14:]}.", actual=f"It logs {TOKEN}."),))
    learn([record.pin.tree, record.case])
    assert masked(record) == facts(findings=(finding(expected="Not [secret].", actual="It logs [secret]."),))


def test_a_commits_hash_stays_in_a_record_though_a_variable_holds_it():
    learn([commit := "3f786850e387550fdab836ed7e6dc881de23001b"])
    assert masked({"head": commit, "reason": commit}) == {"head": commit, "reason": "[secret]"}


@pytest.mark.parametrize(("start", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_the_secrets_of_a_settings_file_are_learnt(tmp_path, start, ending):
    forms = ["A={}", "export B='{}'", 'C = "{}" # why', "# OLD_KEY={}", '  "d": "{}",', "e: {}", "U=pg://a:{}@h", "{}"]
    values = [noise(form) for form in forms]
    lines = [*map(str.format, forms, values), "NODE_ENV=development", "HOST=db.example", "# Ask operations"]
    (tmp_path / ".env").write_bytes((start + ending.join(lines)).encode())
    learn_settings(tmp_path / ".env")
    assert masked(values) == ["[secret]"] * len(forms)
    assert masked("development db.example operations") == "development db.example operations"


def test_a_quote_from_masked_text_gets_its_secrets_back():
    text = f"a = '{token('other')}'\nb = get('{TOKEN}', 'pg://app:hunter2@db', 1)\n"
    old, new = "get('[secret]', 'pg://app:[secret]@db', 1)", "put('[secret]', 'pg://app:[secret]@db', 2)"
    assert text.replace(*restored(old, text, new)) == text.replace("get", "put").replace(", 1)", ", 2)")
    assert restored("'[secret]'", text) == ["'[secret]'"]


def test_private_files_are_known_by_name():
    private = ".env .ENV web/.env.local .env.production .envrc prod.env examples/.env id_rsa tls/server.key a.tfvars"
    public = ".env.example .env.local.sample .env.template example.env .env.d.ts id_rsa.pub env.py .environment.md"
    assert list(filter(is_private, f"{private} {public}".split())) == private.split()
