"""What demur keeps on disk is bounded, and what a killed run leaves is removed by a later one."""

import os
import subprocess
import sys
import time

import pytest
from harness import Project
from runs import runs_of

from demur.core.pin import Tree
from demur.repo.checkout import materialise
from demur.repo.git import Repository
from demur.repo.scratch import scratch_folder
from demur.repo.store import cache as job_cache
from demur.repo.store.cache import Cache

KILLED = """
import os
from demur.repo.scratch import scratch_folder
with scratch_folder("index") as folder:
    (folder / "closed/deep").mkdir(parents=True)
    (folder / "closed").chmod(0o500)
    os.kill(os.getpid(), 9)
"""


def aged(path, hours, text=None):
    if text is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    os.utime(path, (then := time.time() - hours * 3600, then))
    return path


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, {"a.txt": "one\n"})


def test_only_the_scratch_of_a_dead_run_is_swept(project, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    (own := temporary / "demur-index-notes").mkdir()
    (link := temporary / "demur-link.scratch").symlink_to(own)
    monkeypatch.setenv("TMPDIR", str(temporary))
    subprocess.run([sys.executable, "-c", KILLED], env={"TMPDIR": str(temporary)})
    assert len(list(temporary.iterdir())) == 3
    with scratch_folder("ci") as live:
        with runs_of(project, "none"):
            pass
        assert {*temporary.iterdir()} == {own, link, live}


def test_the_cache_loses_what_was_used_longest_ago_and_records_stay(project, monkeypatch):
    monkeypatch.setattr(job_cache, "MAX_CACHE_BYTES", 25_000)
    state = project.root / ".git/demur"
    cache = Cache(state)
    for hours, key in enumerate("abcd", 1):
        cache.put(key, "x" * 10_000)
        aged(state / f"jobs/v1/{key}.jsonl", hours)
    assert cache.get("d", str)
    kept = [aged(state / "cases/a/records/b.json", 9999, "x" * 50_000), aged(state / "cases/a/.partial-new", 0, "")]
    lost = [aged(state / place / ".partial-old", 2, "") for place in ("jobs/v1", "cases/a", "cases/a/records", "hook")]
    with runs_of(project, "none"):
        assert [key for key in "abcd" if cache.get(key, str)] == ["a", "d"]
    assert [path for path in kept + lost if path.exists()] == kept


def test_pruning_waits_an_hour_unless_a_large_result_comes(tmp_path, monkeypatch):
    monkeypatch.setattr(job_cache, "MAX_CACHE_BYTES", 0)
    cache = Cache(tmp_path)
    job_cache.tidy(tmp_path)
    cache.put("small", "x")
    job_cache.tidy(tmp_path)
    assert cache.get("small", str)
    cache.put("large", "x" * 2_000_000)
    assert not cache.get("small", str)


def test_the_inbox_loses_only_old_questions_that_nobody_answered(tmp_path):
    def question(name, hours, *files):
        for file in ("request.json", *files):
            aged(tmp_path / name / file, hours, "{}")
        return aged(tmp_path / name, hours)

    kept = [question(f"seat-{number:016x}", 1 + number / 100) for number in range(job_cache.MAX_QUESTIONS + 2)]
    kept += [question(f"seat-{'a' * 16}", 99, "answer.json"), question("my-own", 99), question(".partial-new", 0)]
    question(f"seat-{'b' * 16}", 99)
    question(".partial-old", 2)
    job_cache.tidy_inbox(tmp_path)
    assert {*tmp_path.iterdir()} == {*kept}


def test_a_snapshot_holds_every_byte_or_is_an_error(project, tmp_path):
    files = {f"many/{number}": str(number) for number in range(2000)} | {"large": "x\n" * 100_000, "empty": ""}
    project.commit(files)
    with Repository(project.root) as repository:
        materialise(repository, Tree("HEAD"), tmp_path / "whole")
        assert {name: (tmp_path / "whole" / name).read_text() for name in files} == files
        with pytest.raises(FileExistsError):  # as for two names that differ only in case, on macOS
            materialise(repository, Tree("HEAD"), tmp_path / "whole")
        blob = repository.entries("HEAD")["a.txt"].blob
        (repository.git_dir / "objects" / blob[:2] / blob[2:]).unlink()
        with pytest.raises(OSError, match=r"content of a\.txt"):
            materialise(repository, Tree("HEAD"), tmp_path / "broken")
