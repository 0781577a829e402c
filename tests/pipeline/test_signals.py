"""SIGTERM and SIGHUP clean up as Ctrl-C does."""

import signal
import subprocess
import time

import pytest
from harness import Project
from sample import BASE, CHANGE


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_temporary_file(tmp_path, ending):
    project = Project(tmp_path, BASE, "touch started; sleep 600")
    project.commit(CHANGE)
    (temporary := tmp_path / "tmp").mkdir()
    project.env["TMPDIR"] = str(temporary)
    with subprocess.Popen(project.command("check", "--base", "main"), cwd=project.root, env=project.env) as check:
        while check.poll() is None and not list(temporary.glob("*/run-*/tree/started")):
            time.sleep(0.02)
        check.send_signal(ending)
    assert (check.returncode, list(temporary.iterdir())) == (128 + ending, [])


@pytest.mark.slow
def test_sigterm_ends_a_server_whose_input_stays_open(tmp_path):
    project, pipe = Project(tmp_path, BASE), subprocess.PIPE
    with subprocess.Popen(project.command("mcp"), cwd=project.root, env=project.env, stdin=pipe, stdout=pipe) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdin.flush()
        assert server.stdout.readline()
        server.terminate()
        assert server.wait(10) == 128 + signal.SIGTERM
