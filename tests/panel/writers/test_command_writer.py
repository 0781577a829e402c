"""A `command` writer in the real sandbox, and the tree that is read back from its copy."""

import json
import sys
from contextlib import contextmanager

import pytest
from changes import Steps, needs
from harness import Project

from demur.core import policy as tables
from demur.core.calls import Request
from demur.core.errors import UsageError
from demur.core.policy import BuildPolicy, Policy, Reviewer, SandboxPolicy
from demur.panel.writers import choose_writer, write
from demur.repo.git import Repository
from demur.repo.pin import pin_change
from demur.sandbox import isolation
from demur.sandbox.startup import open_runner
from demur.sandbox.threads import side_by_side

REQUEST = Request("write", "writer", "abc123", phase="code", attempt=2, schema={"type": "object"})
KINDS = ["none", pytest.param("bubblewrap", marks=needs("bwrap"))]


@contextmanager
def writing(project, kind="none", read=(), **policy):
    """Gives a function that has a shell script write on the project's HEAD."""
    policy = Policy(sandbox=SandboxPolicy(kind, (sys.prefix, sys.base_prefix, *read)), **policy)
    tree, state = project.git("rev-parse", "HEAD^{tree}"), project.root / ".git/demur"
    with Repository(project.root) as repository, open_runner(pin_change(repository), policy, state, Steps()) as runner:
        yield lambda script: write(
            runner, Reviewer("command", command=("/bin/sh", "-ec", script)), tree, REQUEST, "Dó."
        )


def changes(project, written):
    return project.git("diff", "--name-status", "--no-renames", "HEAD", written.tree).replace("\t", " ").splitlines()


@pytest.mark.parametrize("kind", KINDS)
def test_writer_gets_its_task_runs_the_tests_and_leaves_a_tree(bare, kind):
    with writing(bare, kind) as shell:
        written = shell(f'cat > task.txt; {sys.executable} -m pytest -q >&2; rm shop.py; cat "$DEMUR_REQUEST"')
    request = json.loads(written.answer.text)
    assert [request[key] for key in ("role", "phase", "attempt", "nonce")] == ["write", "code", 2, "abc123"]
    assert changes(bare, written) == ["D shop.py", "A task.txt"]
    assert bare.git("show", f"{written.tree}:task.txt") == "Dó."
    assert bare.git("status", "--porcelain", "--ignored") == ""


def test_untouched_copy_gives_the_same_tree(tmp_path):
    files = {"dos.txt": "a\r\n", "run.sh": "", "a.log": "", "__pycache__/a.pyc": "", "node_modules/kept.js": ""}
    project = Project(tmp_path, files)
    (project.root / "link").symlink_to("dos.txt")
    project.commit({})
    project.write({".gitignore": "*.log\n", ".gitattributes": "* text\n"})
    project.git("add", ".gitignore", ".gitattributes")
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    project.git("commit", "-m", "More")
    with writing(project) as shell:
        written = shell("true")
    assert (written.answer.text, changes(project, written)) == ("", [])


def test_files_folders_links_and_modes_may_change_places(tmp_path):
    project = Project(tmp_path, {"a": "", "b/c": "", "d": "", "node_modules/kept.js": ""})
    with writing(project) as shell:
        written = shell("rm -r a b; mkdir a; : > a/x; ln -s a b; chmod +x d; echo 1 > node_modules/kept.js")
    assert changes(project, written) == ["D a", "A a/x", "A b", "D b/c", "M d", "M node_modules/kept.js"]
    assert project.git("ls-tree", written.tree, "b").startswith("120000")


@pytest.mark.parametrize("kind", KINDS)
def test_packages_caches_and_what_was_lent_stay_out(bare, kind):
    bare.commit({".gitignore": ".env\nnode_modules\ndata\n"})
    bare.write({".env": "A=1", "node_modules/left/index.js": "", "data/big": "", ".git/info/exclude": "*.mine\n"})
    script = """cat .env node_modules/left/index.js data/big; echo '*.log' > .gitignore
        mkdir -p env2 target sub/node_modules sub/__pycache__; git init -q .; git init -q sub; mkfifo sub/.gitignore
        touch env2/pyvenv.cfg target/CACHEDIR.TAG sub/node_modules/a sub/__pycache__/a.pyc sub/new.py a.log a.mine"""
    with writing(bare, kind, ["data"], tests=tables.TestsPolicy(carry=(".env",))) as shell:
        written = shell(script)
    assert (written.answer.text, changes(bare, written)) == ("A=1", ["M .gitignore", "A sub/new.py"])
    assert (bare.root / "node_modules/left/index.js").exists() and (bare.root / "data/big").exists()


def test_converted_files_go_back_as_git_stores_them(tmp_path):
    project = Project(tmp_path, {".gitattributes": "*.bat text eol=crlf\n", "a.bat": "a\r\n", "b.bat": "b\r\n"})
    with writing(project) as shell:
        written = shell(r"printf 'c\r\n' >> b.bat; git commit -qam Mine")
    assert changes(project, written) == ["M b.bat"]
    assert project.git("show", f"{written.tree}:b.bat") == "b\nc"


def test_edits_in_a_submodule_fail_the_attempt_and_nothing_of_its_git_folders_runs(bare, tmp_path):
    library = Project(tmp_path / "library", {"a": "", ".gitignore": "*.o\n"})
    bare.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "lib")
    bare.commit({})
    watcher = f"for at in . lib; do git -C $at config core.fsmonitor 'touch {bare.folder}/ran'; done; : > kept"
    with writing(bare) as shell:
        built, edited, added = (shell(f"echo 1 > lib/{name}; {watcher}") for name in ("a.o", "a", "b"))
    assert built.answer.text == "" and changes(bare, built) == changes(bare, edited) == ["A kept"]
    assert "lib/a, which is in a submodule" in edited.answer.message and "lib/b" in added.answer.message
    assert not (bare.folder / "ran").exists()
    (bare.root / "lib/.git").unlink()  # as in a clone without its submodules
    with writing(bare) as shell:
        assert "lib/b, which is in a submodule" in shell("echo 1 > lib/b").answer.message


def test_no_filter_of_the_users_runs(bare, monkeypatch):
    settings = bare.outside("gitconfig", f'[filter "mine"]\nclean = touch {bare.folder}/ran\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", settings)
    with writing(bare) as shell:
        written = shell("echo '* filter=mine' > .gitattributes; echo as written > new.txt")
    assert bare.git("show", f"{written.tree}:new.txt") == "as written"
    assert not (bare.folder / "ran").exists()


@needs("bwrap")
def test_writer_reaches_neither_the_records_nor_the_checkout(bare, monkeypatch):
    monkeypatch.setenv("PRIVATE", "of the user")
    bare.write({".git/demur/record": "a finding"})
    outside = bare.folder / "outside.txt"
    with writing(bare, "bubblewrap") as shell:
        written = shell(f"cat {bare.root}/.git/demur/record || true; echo $PRIVATE; touch {outside} {bare.root}/new")
    assert (written.answer.text, changes(bare, written)) == ("\n", ["A new"])
    assert not outside.exists() and bare.git("status", "--porcelain") == ""


def test_failures_are_answers(bare):
    with writing(bare, build=BuildPolicy(timeout=1)) as shell:
        slow, broken, gone = side_by_side(shell, [": > half; sleep 60", "echo why >&2; exit 3", 'rm -r "$PWD"'])
    assert (slow.answer.code, slow.answer.remedy) == ("timeout", "Raise `build.timeout`.")
    assert changes(bare, slow) == ["A half"]
    assert (broken.answer.message, broken.answer.excerpt) == ("it exited with 3", "why\n")
    assert (gone.answer.code, changes(bare, gone)) == ("crash", [])


def test_failed_set_up_is_named(bare):
    with writing(bare, tests=tables.TestsPolicy(setup="exit 7")) as shell:
        assert "tests.setup failed (exit code 7)" in shell("true").answer.message


def test_writers_do_not_wait_for_each_other(bare):
    (meeting := bare.folder / "meeting").mkdir()
    script = ": > {0}/{1}; : > {1}; until [ $(ls {0} | wc -l) = 6 ]; do sleep 0.05; done"
    with writing(bare, build=BuildPolicy(timeout=30)) as shell:
        results = side_by_side(lambda name: shell(script.format(meeting, name)), "abcdef")
    assert [(each.answer.text, changes(bare, each)) for each in results] == [("", [f"A {name}"]) for name in "abcdef"]


@pytest.mark.skipif(sys.platform == "darwin", reason="sandbox-exec is always there")
def test_without_a_sandbox_the_user_must_choose_none(bare, monkeypatch):
    monkeypatch.setattr(isolation, "diagnose", lambda kind, settings: UsageError("It does not start.", "Mend it."))
    writer = Reviewer("command", family="Claude", command=("/bin/sh",))
    with pytest.raises(UsageError, match="No sandbox works"):
        choose_writer(Policy(writer=writer))
    with writing(bare, "auto") as shell:
        assert "No sandbox works" in shell("true").answer.message
    assert choose_writer(Policy(writer=writer, sandbox=SandboxPolicy("none"))).family == "anthropic"


@pytest.mark.parametrize(
    ("writer", "cause"),
    [
        (None, "no coding agent"),
        (Reviewer("api", "gpt-5"), "`api` cannot edit"),
        (Reviewer("inbox"), "`inbox` cannot edit"),
        (Reviewer("command", family="qwen"), "writer has no command"),
        (Reviewer("codex", command=("/nowhere/codex",)), "codex is not installed"),
    ],
)
def test_writer_that_cannot_work_is_refused(writer, cause, monkeypatch):
    monkeypatch.setenv("DEMUR_DETECT", "0")
    with pytest.raises(UsageError, match=cause):
        choose_writer(Policy(writer=writer))
