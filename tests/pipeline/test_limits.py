"""Past a limit demur says so, never passes, and holds little in memory. The large files are sparse or all alike."""

import json
import os
import subprocess
import sys

import pytest
from sample import CHANGE

from demur.repo.limits import MAX_CHANGE_FILES, MAX_FILE_BYTES

MB = 1_000_000
TOKEN = "ghp_" + "q7Lm2Xw9Rt4Zk8Bv1Nc6Hs3Jd5Fg0Py7Ua2EwT4mK9xB"
# A process starts with its parent's peak, so the parent must be smaller than pytest.
PEAK = """import resource, subprocess, sys
code = subprocess.call(sys.argv[2:])
open(sys.argv[1], "w").write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
sys.exit(code)"""


def within(megabytes, project, *args):
    peak = project.folder / "peak"
    command = [sys.executable, "-c", PEAK, peak, *project.command(*args, "--base", "main", "--json")]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True)
    assert int(peak.read_text()) * (1 if sys.platform == "darwin" else 1024) < megabytes * MB
    return done


def refusal(project, *args):
    done = within(100, project, *args)
    cause, remedy = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "") and "split the change" in remedy
    return cause


def sparse(project, name, size):
    project.write({name: ""})
    os.truncate(project.root / name, size)


def commit_copies(project, names, content):
    """In place of the last commit's files, and without a checkout."""
    blob = project.git("hash-object", "-w", project.outside("content", content))
    rows = "".join(f"100644 blob {blob}\t{name}\n" for name in names).encode()
    tree = subprocess.check_output(["git", "mktree"], cwd=project.root, env=project.env, input=rows).decode().strip()
    project.git("update-ref", "HEAD", project.git("commit-tree", "-p", "HEAD", "-m", "Copies", tree))


@pytest.mark.parametrize("command", ["check", "review"])
def test_a_gigabyte_is_refused_before_git_stores_it(bare, command):
    sparse(bare, "data/dump.csv", 1000 * MB)
    stored = bare.git("count-objects", "-v")
    assert "the limit is 250 MB. The largest is data/dump.csv, with 1,000 MB" in refusal(bare, command)
    assert bare.git("count-objects", "-v") == stored


def test_two_gigabytes_in_small_files_are_refused(bare):
    commit_copies(bare, (f"part{n}.txt" for n in range(2000)), "123456789\n" * 100_000)
    assert "hold 2,001 MB" in refusal(bare, "check", "--head", "HEAD")


def test_too_many_files_are_refused(bare):
    commit_copies(bare, (f"part{n}.txt" for n in range(MAX_CHANGE_FILES + 1)), "")
    assert "files, and the limit is 50,000" in refusal(bare, "check", "--head", "HEAD")


@pytest.mark.slow
def test_a_file_that_a_filter_stores_elsewhere_weighs_what_is_stored(bare):
    bare.git("config", "filter.pointer.clean", "wc -c")
    bare.write({".gitattributes": "*.mp4 filter=pointer\n"})
    sparse(bare, "film.mp4", 260 * MB)
    assert bare.check("--no-run")["status"] == "passed"


@pytest.mark.slow
@pytest.mark.parametrize("names", [[], ["moved.txt"]], ids=["deleted", "moved"])
def test_a_file_past_the_limit_may_leave_or_move(bare, names):
    content = "123456789\n" * 26 * MB
    commit_copies(bare, ["dump.txt"], content)
    assert "The largest is dump.txt" in refusal(bare, "check", "--head", "HEAD")
    bare.git("branch", "-f", "main")
    commit_copies(bare, names, content)
    outcome = json.loads(within(100, bare, "check", "--no-run", "--head", "HEAD").stdout)
    assert [file["change"] for file in outcome["files"]] == ["renamed" if names else "deleted"]


@pytest.mark.slow
def test_one_long_line_is_unreviewable_and_the_rest_is_still_checked(bare):
    bare.write(CHANGE | {"bundle.js": f"{'var a=1;' * (50 * MB // 8)}'{TOKEN}'", "drop.sql": "DROP TABLE orders;\n"})
    outcome = json.loads(within(100, bare, "check", "--no-run").stdout)
    assert {(raised["code"], raised["path"]) for raised in outcome["objections"]} == {
        ("unreviewable_file", "bundle.js"),
        ("secret_added", "bundle.js"),
        ("dangerous_operation", "drop.sql"),
    }


@pytest.mark.parametrize("before_the_cut", [25_001, 25_000, 42, 0])
def test_a_secret_across_the_pieces_of_a_large_file_is_found_once_and_whole(bare, before_the_cut):
    lines = MAX_FILE_BYTES - before_the_cut
    bare.commit({"big.lock": "\n" * lines + TOKEN + "\n" * 60_000})
    assert [raised["line"] for raised in bare.check("--no-run")["objections"]] == [lines + 1]
