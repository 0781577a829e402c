import os
import re
import select
import shutil
import socket
import sys
from types import SimpleNamespace

import pytest
from harness import PYTHON, Project
from runs import SANDBOXES, run_once, runs_of

from demur.core.errors import UsageError
from demur.core.policy import SandboxPolicy
from demur.sandbox import process
from demur.sandbox.isolation import diagnose, macos
from demur.sandbox.sandbox import Sandbox

OWN_PYTHON = [sys.prefix, sys.base_prefix]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, {"a.txt": "one\n", ".gitignore": ".env\ndata\n"})


def program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize("kind", SANDBOXES)
def test_toolchains_under_home_are_readable_and_logins_are_not(project, monkeypatch, kind):
    home = project.folder / "home"
    shown = [".cargo/registry/x", ".m2/repository/x", "go/pkg/mod/x", ".nvm/versions/node/v1/lib/x", ".rustup/x"]
    hidden = [".cargo/credentials.toml", ".m2/settings.xml", ".ssh/id", ".npmrc", ".local/share/keyrings/x", "notes"]
    for name in shown + hidden:
        program(home / name, "")
    program(home / ".local/share/tools/a/bin/tool", "echo tool")
    folders = [home, home / ".cargo/bin", home / ".nvm/versions/node/v1/bin", home / ".local/bin"]
    for folder in folders:
        folder.mkdir(exist_ok=True)
    (home / ".local/bin/tool").symlink_to("../share/tools/a/bin/tool")
    project.write({".env": "made-up"})
    for name in ("RUSTUP_HOME", "CARGO_HOME", "GOPATH", "GOMODCACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", ":".join([*map(str, folders), os.environ["PATH"]]))
    paths = [*(home / name for name in shown + hidden), ".env", f"{project.root}/.git/logs/HEAD", "/etc/shadow"]
    command = "tool; " + "".join(f"grep -qs . {path} && echo {path}; " for path in paths)
    command += "".join(f"(: >> {home / name}) 2>&- && echo writable; " for name in shown)
    assert run_once(project, kind, command).output.split() == ["tool", *(str(home / name) for name in shown)]


@pytest.mark.parametrize("kind", SANDBOXES)
def test_the_policy_grants_paths_to_read(project, kind):
    outside = project.outside("given.txt", "given\n")
    project.write({"data/x": "data\n"})
    command = f"cat {outside} data/x a.txt; (: > {outside} || true) 2>&-; (: > data/x) 2>&-"
    done = run_once(project, kind, command, {"a.txt": "two\n"}, read=["../given.txt", "data", "a.txt", "."])
    assert done.output == "given\ndata\ntwo\n"
    assert (project.folder / "given.txt").read_text() + (project.root / "data/x").read_text() == "given\ndata\n"


@pytest.mark.parametrize("kind", SANDBOXES)
@pytest.mark.parametrize("network", [False, True])
def test_only_its_own_loopback_unless_the_network_is_open(project, kind, network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        own = "own = socket.create_server(('localhost', 0)); socket.create_connection(own.getsockname())"
        code = f"import socket; {own}; print(socket.socket().connect_ex({server.getsockname()}) == 0)"
        done = run_once(project, kind, f'{PYTHON} -c "{code}"', read=OWN_PYTHON, network=network)
    assert done.output == f"{network}\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize(
    ("complaint", "remedy"),
    [(None, "apt install"), ("setting up uid map: Permission denied", "AppArmor"), ("No permissions", "sysctl user")],
)
def test_without_a_working_bubblewrap(project, monkeypatch, complaint, remedy):
    (folder := project.folder / "bin").mkdir()
    (folder / "git").symlink_to(shutil.which("git"))
    if complaint:
        program(folder / "bwrap", f"echo 'bwrap: {complaint}' >&2; exit 1")
    monkeypatch.setenv("PATH", str(folder))
    assert remedy in diagnose("bubblewrap", SandboxPolicy()).remedy
    with pytest.raises(UsageError, match=remedy):
        run_once(project, "bubblewrap", "true")
    with runs_of(project, "auto") as run:
        assert run.opened.runner.sandbox == "landlock" and run("true", untrusted=True).exit_code == 0


def test_wrapper(project):
    log = project.folder / "log"
    wrapper = program(
        project.folder / "wrap",
        f'echo "$1 $2" > {log}; until [ "$1" = -- ]; do shift; done; shift; WRAPPED=yes exec "$@"',
    )
    with runs_of(project, "auto", wrapper=[wrapper, "--network={network}", "{mounts}", "--"]) as run:
        done = run("echo $WRAPPED $X; /bin/cat a.txt > {junit}", env={"X": "x"}, untrusted=True)
        assert log.read_text().startswith(f"--network=none --volume={run.opened.scratch}/")
        assert (run.opened.runner.sandbox, done.output, done.reports) == ("wrapper", "yes x\n", {"{junit}": "one\n"})


@pytest.mark.parametrize("wrapper", [[], ["no-such-wrapper"], ["true"]])
def test_a_wrapper_that_does_not_run_the_command_is_refused(project, wrapper):
    with pytest.raises(UsageError, match=r"sandbox\.wrapper"):
        run_once(project, "wrapper", "true", wrapper=wrapper)


def test_macos_profile(tmp_path):
    (odd := tmp_path / 'a") (allow default').mkdir()
    sandbox = Sandbox("sandbox-exec", SandboxPolicy(), tmp_path / "run", tmp_path / "repo", 1, readable=[odd])
    rules = macos.profile(sandbox).splitlines()
    assert rules[1] == "(deny default)"
    assert f'(allow file-read* (subpath "{tmp_path}/a\\") (allow default"))' in rules
    text = re.sub(r'(?m)^;.*|"(\\.|[^"\\])*"', "", macos.profile(sandbox))
    assert text.count("(") == text.count(")") and "(allow default" not in text
    assert [rule for rule in rules if "file-write*" in rule and "/dev/ptmx" not in rule] == [
        f'(allow file-read* file-write* (subpath "{sandbox.folder}"))'
    ]
    assert all("localhost" in rule or str(sandbox.folder) in rule for rule in rules if "network" in rule)
    assert '(subpath "/dev")' not in str(rules), "the user's terminals are there"
    sandbox.network = True
    assert '(remote ip "*:*")' in macos.profile(sandbox) and "network*" not in macos.profile(sandbox)


def test_on_macos_a_child_that_leaves_its_session_ends_with_the_run(tmp_path, monkeypatch):
    """`ps` lists environments on Linux as it does there."""
    monkeypatch.setattr(process, "sys", SimpleNamespace(platform="darwin"))
    os.mkfifo(pipe := tmp_path / "held")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    code = "import subprocess as s; s.Popen(['/bin/sleep', '60'], stdout=open('held', 'w'), start_new_session=True)"
    assert process.run_process([sys.executable, "-c", code], cwd=tmp_path, env={}, timeout=60).exit_code == 0
    with os.fdopen(reader) as held:
        assert select.select([held], [], [], 30)[0], "the child still holds the pipe open"
