import base64
import random
import string
import textwrap

import pytest
from harness import Project
from scans import scanned

from demur.repo.masking import masked
from demur.scans import secrets


def noise(length, seed=0, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(seed).choices(alphabet, k=length))


TOKEN, OTHER = ("ghp" + "_" + noise(36, seed) for seed in (1, 2))
BODY = textwrap.wrap(base64.b64encode(random.Random(3).randbytes(640)).decode(), 64)
BEGIN, END = (f"-----{word} RSA PRIVATE" + " KEY-----" for word in ("BEGIN", "END"))
KEY = "\n".join([BEGIN, *BODY, END, ""])


@pytest.mark.parametrize(
    "text",
    [
        "AK" + "IA" + noise(16, alphabet=string.ascii_uppercase + "234567"),
        "aws_secret_access_key = " + noise(40),
        f'"source": ["aws_secret_access_key = \\"{noise(40)}\\"\\n"]',
        "sk-" + "ant-api03-" + noise(95),
        "sk-" + "proj-" + noise(120),
        "xox" + "b-123456789012-1234567890123-" + noise(24),
        "sk_" + "live_" + noise(24),
        "AI" + "za" + noise(35),
        "https://api.telegram.org/bot" + "583920174:" + "AA" + noise(33) + "/getMe",
        f'"first line\\n{TOKEN}"',
        base64.b64encode(KEY.encode()).decode(),
        f"TOKEN={TOKEN}\r\n".encode("utf-16"),
    ],
    ids=range(12),
)
def test_tokens_are_stopped(tmp_path, text):
    assert [o.code for o in scanned(secrets, tmp_path, {}, {".env": text})] == ["secret_added"]


@pytest.mark.parametrize(
    "text",
    [
        KEY,
        KEY.replace("\n", "\r\n"),
        KEY.replace("\n", "\\n"),
        KEY.replace("\n", '\\n" +\n  "'),
        KEY.replace("\n", "\n# "),
    ],
    ids=["plain", "crlf", "json", "concatenated", "comment"],
)
def test_a_key_is_stopped_and_masked_however_it_is_written(tmp_path, text):
    assert [o.message for o in scanned(secrets, tmp_path, {}, {"key": text})] == ["adds a private key"]
    assert not [line for line in BODY if line in masked(text)]


def test_placeholders_are_not_secrets(tmp_path):
    lines = [
        "ghp" + "_" + "x" * 36,
        "ghp" + "_" + string.ascii_lowercase + string.digits,
        "ghp" + "_16C7e42F292c6912E7710c838347Ae178B4a",
        "AK" + "IAIOSFODNN7EXAMPLE",
        "sk-" + "ant-api03-your-key-goes-here-and-it-is-rather-long",
        "task-" + noise(48),
        f"{BEGIN}\n{BODY[0]}...\n{END}",
        f'if text.startswith("{BEGIN}"):\n    return load_the_key_from_the_text(text, password=None)\n' * 3,
    ]
    assert scanned(secrets, tmp_path, {}, {"notes.md": "\n".join(lines)}) == []


def test_old_secrets_are_masked_but_not_stopped(tmp_path):
    base = {"a.py": f"a = '{TOKEN}'\nb = '{OTHER}'\n", "key.pem": KEY}
    assert scanned(secrets, tmp_path, base, {"a.py": f'c = "{TOKEN}"\n', "key.pem": KEY + "#\n"}) == []
    assert masked(f"{TOKEN} {OTHER} {BODY[-1]}") == "[secret] [secret] [secret]"


def test_lock_files_of_any_size_are_read_and_secrets_told_apart(tmp_path):
    raised = scanned(secrets, tmp_path, {}, {"yarn.lock": "line\n" * 500_000 + f"{TOKEN}\n{OTHER}\n"})
    assert [o.line for o in raised] == [500_001, 500_002]
    assert len({o.key for o in raised}) == 2 and TOKEN not in repr(raised)


def test_a_secret_in_another_objection_is_masked(tmp_path):
    project = Project(tmp_path, {"Makefile": f"test:\n\tpytest --token {TOKEN}\n"})
    project.commit({"Makefile": f"test:\n\t-pytest --token {TOKEN}\n"})
    outcome = project.check("--no-run")
    assert "test_changed" in outcome.codes and TOKEN not in str(outcome)


@pytest.mark.parametrize(
    ("path", "text", "effects"),
    [
        ("a.js", "c = {\n  apiKey: 'KEY',\n  authDomain: 'shop.firebaseapp.com',\n};\n", ["note"]),
        ("a.html", '<script src="https://maps.googleapis.com/maps/api/js?v=3&key=KEY">', ["note"]),
        ("a.js", "c = { authDomain: 'a' };\nmodel = new Client({ apiKey: 'KEY' });\n", ["fail"]),
        (".env", f"firebase_api_key=KEY\nDB_PASSWORD={noise(24, 5)}\n", ["note", "fail"]),
    ],
    ids=["firebase", "maps", "beside_firebase", "beside_a_password"],
)
def test_a_key_that_is_public_by_design_is_a_note(tmp_path, path, text, effects):
    found = scanned(secrets, tmp_path, {}, {path: text.replace("KEY", "AI" + "za" + noise(35))})
    assert [each.effect for each in found] == effects
