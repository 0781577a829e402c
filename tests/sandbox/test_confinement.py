"""Both sandboxes for Linux, against files, servers and processes that the test owns."""

import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from changes import needs
from harness import PYTHON, Project
from runs import LACKING, ON_LINUX, SANDBOXES, run_once
from sample import SOURCE

from demur.sandbox.isolation import landlock
from demur.sandbox.landlock import files

pytestmark = ON_LINUX

OWN = ["own file", "own move", "own child", "own pair", "own memory", "own terminal", "own port", "own socket"]
ATTEMPTS = Path(__file__).with_name("attempts.py")
AS_ON_UBUNTU = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--uid", "1000", "--disable-userns"]


def what_a_run_can_do(folder, kind, **settings):
    project = Project(folder, {"a.txt": "one\n", ".gitignore": ".env\n"})
    project.write({".env": "made-up"})
    notes, given = Path(project.outside("notes.txt", "mine")), Path(project.outside("given.txt", "given"))
    before = [(path.read_text(), path.stat().st_ctime_ns) for path in (notes, given)]
    with ExitStack() as stack:
        path = f"{stack.enter_context(tempfile.TemporaryDirectory())}/host.sock"
        for name in (path, f"\0{path}"):
            stack.enter_context(socket.create_server(name, family=socket.AF_UNIX))
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        datagrams = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK))
        datagrams.bind(("127.0.0.1", 0))
        process = stack.enter_context(subprocess.Popen(["sleep", "600"]))
        stack.callback(process.kill)
        memory = stack.enter_context(tempfile.NamedTemporaryFile(dir="/dev/shm"))
        terminal = [stack.enter_context(os.fdopen(end, "rb")) for end in os.openpty()][1]
        targets = {"notes": notes, "given": given, "root": project.root, "socket": path, "process": process.pid}
        targets |= {"port": server.getsockname()[1], "datagrams": datagrams.getsockname()[1]}
        targets |= {"memory": memory.name, "terminal": os.ttyname(terminal.fileno())}
        command = f"{PYTHON} {ATTEMPTS} {shlex.quote(json.dumps(targets, default=str))}"
        done = run_once(
            project, kind, command, read=[sys.prefix, sys.base_prefix, str(ATTEMPTS), str(given)], **settings
        )
        assert done.exit_code == 0, done
        assert process.poll() is None
        could = list(filter(None, done.output.splitlines()))
        with pytest.raises(BlockingIOError) if not settings else ExitStack():
            datagrams.recv(1)
    assert [(path.read_text(), path.stat().st_ctime_ns) for path in (notes, given)] == before
    return could


@pytest.mark.parametrize("kind", SANDBOXES)
def test_a_run_reaches_only_what_is_its_own(tmp_path, kind):
    assert what_a_run_can_do(tmp_path, kind) == OWN


@pytest.mark.parametrize("version", [files.OLDEST_VERSION, 4], ids=["Debian 12", "Ubuntu 24.04"])
def test_the_filter_makes_up_for_an_older_landlock(tmp_path, monkeypatch, version):
    monkeypatch.setattr(landlock, "_PROGRAM", f"{landlock._PROGRAM.removesuffix(')')}, {version})")
    assert what_a_run_can_do(tmp_path, "landlock") == OWN


@pytest.mark.parametrize("kind", SANDBOXES)
def test_a_granted_port_is_reached_and_no_other(tmp_path, kind):
    with socket.create_server(("127.0.0.1", 0)) as granted, socket.create_server(("127.0.0.1", 0)) as other:

        def echo():
            with granted.accept()[0] as client:
                client.sendall(client.makefile("rb").read().upper())

        threading.Thread(target=echo, daemon=True).start()
        code = f"""import socket
client = socket.create_connection(("localhost", {granted.getsockname()[1]}))
client.sendall(b"x" * 300000); client.shutdown(socket.SHUT_WR)
print(client.makefile("rb").read() == b"X" * 300000, socket.socket().connect_ex({other.getsockname()}) == 0)"""
        settings = {"read": [sys.prefix, sys.base_prefix], "ports": [granted.getsockname()[1]]}
        done = run_once(Project(tmp_path, {}), kind, f"{PYTHON} -c {shlex.quote(code)}", **settings)
    assert done.output == "True False\n"


@pytest.mark.parametrize("kind", SANDBOXES)
def test_a_pool_of_processes_works(tmp_path, kind):
    code = "import multiprocessing as m; print(m.get_context('spawn').Pool(1).map(abs, [-1]), m.Value('i', 2).value)"
    done = run_once(Project(tmp_path, {}), kind, f'{PYTHON} -c "{code}"', read=[sys.prefix, sys.base_prefix])
    assert done.output == "[1] 2\n"


def test_an_open_network_opens_no_socket_file(tmp_path):
    assert what_a_run_can_do(tmp_path, "landlock", network=True) == [*OWN, "port"]


def test_where_sockets_cannot_be_supervised_there_are_none(tmp_path, monkeypatch):
    monkeypatch.setattr(landlock, "_PYTHON", [*LACKING, "pidfd_getfd", *landlock._PYTHON])
    assert what_a_run_can_do(tmp_path, "landlock") == OWN[:-3]


@pytest.mark.parametrize("kind", SANDBOXES)
@pytest.mark.parametrize("folder", ["bin", "scripts"])
def test_a_folder_on_the_path_gives_only_its_programs(tmp_path, monkeypatch, kind, folder):
    project = Project(tmp_path, {"a.txt": ""})
    home = project.folder / "home"
    private = [home / folder / name for name in (".env", "logins.txt", "keys/deploy", "../lib/notes")]
    for path in private:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("made-up\n")
    (home / folder / "notes").symlink_to(private[-1])
    (tool := home / folder / "tool").write_text("#!/bin/sh\necho tool\n")
    tool.chmod(0o700)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{tool.parent}:{os.environ['PATH']}")
    command = f"tool; cat {shlex.join(map(str, private))} {tool.parent}/notes 2>&-"
    assert run_once(project, kind, command).output == "tool\n"
    assert run_once(project, kind, command, read=[str(private[1])]).output == "tool\nmade-up\n"


def run_under(project, wrapper, *args):
    command = [*wrapper, *project.command(*args, "--json")]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True)
    return done.returncode, json.loads(done.stdout)


def overwriting(project):
    notes = Path(project.outside("notes.txt", "mine"))
    project.commit({"shop.py": SOURCE + f"\n\nopen({str(notes)!r}, 'w').write('lost')\n"})
    return notes


@needs("bwrap")
@pytest.mark.slow
def test_an_ordinary_user_with_no_user_namespaces_gets_a_verdict(project):
    assert run_under(project, AS_ON_UBUNTU, "check")[0] == 0
    lines = {each["subject"]: each for each in run_under(project, AS_ON_UBUNTU, "doctor")[1]["diagnoses"]}
    assert lines["sandbox"]["message"].startswith("landlock") and "bubblewrap" in lines["sandbox"]["remedy"]
    notes = overwriting(project)
    assert run_under(project, AS_ON_UBUNTU, "check")[0] == 1 and notes.read_text() == "mine"


@needs("bwrap")
def test_where_nothing_confines_nothing_runs(bare):
    notes = overwriting(bare)
    bare.commit({"mode.py": "import os\n\nIS_TEST = os.environ.get('TESTING')\n"})  # a reason for an experiment
    code, outcome = run_under(bare, [*AS_ON_UBUNTU, *LACKING, "landlock"], "check")
    assert (code, notes.read_text()) == (3, "mine")
    assert [raised["code"] for raised in outcome["objections"]] == ["tests_not_run"]
    assert "No sandbox works" in outcome["objections"][0]["message"] and "sysctl" in outcome["objections"][0]["action"]
