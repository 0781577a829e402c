"""A real Temporal server on loopback, a bare git remote, and workers in clones of their own."""

import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, contextmanager


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


@contextmanager
def running(argv, log, **options):
    with log.open("ab") as output, subprocess.Popen(argv, stdout=output, stderr=output, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def temporal_server(folder):
    """The process, with its `address`."""
    with socket.create_server(("127.0.0.1", 0)) as vacant:
        port = vacant.getsockname()[1]
    argv = [shutil.which("temporal"), "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    argv += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
    # The server needs a user's name, which a container's user may not have.
    env = {"HOME": str(folder), "USER": "tester", "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    log = folder / "temporal.log"
    with running(argv, log, env=env) as server:
        until(lambda: "Temporal Server:" in log.read_text() or server.poll() is not None)
        assert server.poll() is None, log.read_text()
        server.address = f"127.0.0.1:{port}"
        yield server


class Fleet(ExitStack):
    """Points a project at the server, with queues of its own. The remote has only `main`."""

    def __init__(self, project, address):
        super().__init__()
        self.project, self.remote = project, project.folder / "remote.git"
        project.git("clone", "-q", "--bare", "--no-local", "--single-branch", "-b", "main", ".", str(self.remote))
        project.policy["engine"] = {"address": address, "remote": str(self.remote), "queue": uuid.uuid4().hex}

    def worker(self, kind, *flags, **env):
        """The process, with its `log`, once it takes jobs. It keeps the policy as it is now."""
        project, name = self.project, f"{kind}-{uuid.uuid4().hex[:6]}"
        clone, log = project.folder / name, project.folder / f"{name}.log"
        project.git("clone", "-q", "--no-local", str(self.remote), str(clone))
        argv = project.command("worker", kind, *flags)
        worker = self.enter_context(running(argv, log, cwd=clone, env=project.env | env))
        until(lambda: "Taking jobs" in log.read_text() or worker.poll() is not None)
        assert worker.poll() is None, log.read_text()
        worker.log = log
        return worker

    def git(self, *args):
        return self.project.git("--git-dir", str(self.remote), *args)

    def refs(self):
        return self.git("for-each-ref", "--format=%(refname)", "refs/demur").split()
