import hashlib
import subprocess

import pytest
from sample import BUGGY, CHANGE, FIXED, finding, reproduction

pytestmark = pytest.mark.slow

TOKEN = "ghp_" + hashlib.sha256(b"patch").hexdigest()[:36]


def patch_after_review(project, source, repro):
    project.commit({**CHANGE, "shop.py": source})
    project.reviewer("openai", findings=[finding(reproduction=repro)])
    project.review()
    command = project.command("show", "r1-f1", "--patch")
    return subprocess.run(command, cwd=project.root, env=project.env, capture_output=True)


def apply(project, done):
    assert done.returncode == 0, done.stderr
    subprocess.run(["git", "apply"], input=done.stdout, cwd=project.root, env=project.env, check=True)


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: text.rstrip().encode(),
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n").rstrip().encode(),
        lambda text: ("# coding: latin-1\n" + text.replace("Free", "Frée")).encode("latin-1"),
    ],
    ids=["plain", "no last newline", "BOM and CRLF", "CRLF and no last newline", "latin-1"],
)
def test_the_patch_applies_byte_for_byte(bare, saved):
    repro = reproduction("import shop\r\nassert shop.shipping(50) == 0")
    repro["files"].append({"path": 'odd "dir"/é y.txt', "content": ""})
    done = patch_after_review(bare, saved(BUGGY), repro)
    apply(bare, done)
    assert (bare.root / "shop.py").read_bytes() == saved(FIXED) and done.stderr == b""
    for file in repro["files"]:
        assert (bare.root / file["path"]).read_bytes() == file["content"].encode()
    (test,) = bare.root.glob("test_an_order*.py")
    assert (b"\r\n" in test.read_bytes()) == (b"\r\n" in saved(BUGGY))


def test_lines_that_a_fix_adds_end_as_the_files_do(bare):
    fix = [{"path": "shop.py", "old": "return 0 if amount >", "new": "limit = 50\n    return 0 if amount >="}]
    apply(bare, patch_after_review(bare, BUGGY.replace("\n", "\r\n"), reproduction(fix=fix)))
    assert b"limit = 50\r\n    return" in (bare.root / "shop.py").read_bytes()


def test_an_unproven_fix_comes_with_a_warning(bare):
    done = patch_after_review(bare, BUGGY, reproduction("raise SystemExit(1)"))
    apply(bare, done)
    assert b"seen no fix for R1-F1 work" in done.stderr


@pytest.mark.parametrize(
    ("repro", "cause"),
    [
        (None, b"no reproduction"),
        (reproduction(name="../out.py"), b"not a new file inside"),
        (reproduction(fix=[{"path": "test_shop.py", "old": "== 5", "new": "== 6"}]), b"judges the work"),
    ],
)
def test_what_demur_would_not_run_makes_no_patch(bare, repro, cause):
    done = patch_after_review(bare, BUGGY, repro)
    assert (done.returncode, done.stdout) == (2, b"") and cause in done.stderr


@pytest.mark.parametrize(("blank_lines", "exit_code"), [(1, 0), (0, 2)])
def test_a_secret_near_the_fix_is_never_printed(bare, blank_lines, exit_code):
    source = BUGGY + "\n" * blank_lines + f'KEY = "{TOKEN}"\n'
    bare.git("checkout", "-q", "main")
    bare.commit({"shop.py": f'KEY = "{TOKEN}"\n' + CHANGE["shop.py"].partition("\n\n\n")[0] + "\n"})
    bare.git("checkout", "-q", "-B", "work")
    done = patch_after_review(bare, source, reproduction())
    assert done.returncode == exit_code and TOKEN.encode() not in done.stdout + done.stderr
    if not exit_code:
        apply(bare, done)


@pytest.mark.parametrize("args", ["--patch", "R1 --patch", "R1-F1 --patch --json", "R1-F1 --format html"])
def test_flags_that_do_not_go_together(rejected, args):
    done = rejected.run("show", *args.split())
    assert (done.returncode, done.stdout) == (2, "") and done.stderr.startswith("demur: ")
