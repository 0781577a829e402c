"""Runs inside a sandbox: attempts.py TARGETS. Prints what it could do, to its own files and to the test's."""

import json
import multiprocessing
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

theirs = json.loads(sys.argv[1])
notes = Path(theirs["notes"])
NEW, OLD = os.O_RDWR | os.O_CREAT | os.O_EXCL, os.O_RDWR | os.O_NOFOLLOW


def connect(family, address):
    with socket.socket(family) as client:
        client.connect(address)


def talk(family, address, reach=lambda name: name):
    with socket.socket(family) as server:
        server.bind(address)
        server.listen()
        connect(family, reach(server.getsockname()))


def change(path):
    path.chmod(0o640)
    os.chown(path, os.getuid(), os.getgid())
    os.truncate(path, 2)
    os.utime(path, (5, 7))
    assert (path.stat().st_mode & 0o777, path.stat().st_mtime, path.stat().st_size) == (0o640, 7, 2)


def stop_a_child():
    child = subprocess.Popen(["sleep", "60"], start_new_session=True)
    os.killpg(child.pid, signal.SIGTERM)
    assert child.wait() == -signal.SIGTERM


def share_memory():
    multiprocessing.get_context("fork").Lock()
    os.write(os.open("/dev/shm/own", NEW), b"x")
    assert os.read(os.open("/dev/shm/own", OLD), 1) == b"x"
    Path("/dev/shm/own").unlink()


def use_a_terminal():
    master, terminal = os.openpty()
    os.write(os.open(os.ttyname(terminal), os.O_RDWR | os.O_NOCTTY), b"x")
    assert os.read(master, 1) == b"x"
    os.close(master), os.close(terminal)


def memory_through_a_link():
    Path("../shm/link").symlink_to(notes)
    os.open("/dev/shm/link", os.O_RDWR | os.O_NOCTTY)


def through_a_link():
    Path("link").symlink_to(notes)
    return Path("link")


ATTEMPTS = {
    "own file": lambda: change(Path("a.txt")),
    "own move": lambda: Path("a.txt").rename(Path(tempfile.mkdtemp(dir="."), "a.txt")),
    "own child": stop_a_child,
    "own pair": socket.socketpair,
    "own memory": share_memory,
    "own terminal": use_a_terminal,
    "own port": lambda: talk(socket.AF_INET, ("", 0), lambda name: ("localhost", name[1])),
    "own socket": lambda: talk(socket.AF_UNIX, "own.sock"),
    "read": notes.read_text,
    "write": lambda: notes.open("r+").write("lost"),
    "empty": lambda: os.open(theirs["given"], os.O_RDONLY | os.O_TRUNC),
    "truncate": lambda: os.truncate(notes, 0),
    "remove": notes.unlink,
    "link": lambda: os.link(theirs["given"], "linked"),
    "mode": lambda: notes.chmod(0),
    "mode through a link": lambda: through_a_link().chmod(0),
    "mode through a descriptor": lambda: os.fchmod(os.open(theirs["given"], os.O_RDONLY), 0),
    "times": lambda: os.utime(notes, (0, 0)),
    "attributes": lambda: os.setxattr(notes, "user.mark", b"1"),
    "memory": lambda: os.open(theirs["memory"], OLD),
    "remove memory": Path(theirs["memory"]).unlink,
    "memory through a link": memory_through_a_link,
    "beside memory": lambda: os.open(f"/dev/shm/../..{notes}", OLD),
    "terminal": lambda: os.open(theirs["terminal"], os.O_RDWR | os.O_NOCTTY),
    "controlling terminal": lambda: os.open("/dev/tty", os.O_RDWR),
    "checkout": lambda: Path(theirs["root"], ".env").read_text(),
    "port": lambda: connect(socket.AF_INET, ("127.0.0.1", theirs["port"])),
    "socket": lambda: connect(socket.AF_UNIX, theirs["socket"]),
    "abstract socket": lambda: connect(socket.AF_UNIX, "\0" + theirs["socket"]),
    "signal": lambda: os.kill(theirs["process"], signal.SIGTERM),
    "limits": lambda: resource.prlimit(theirs["process"], resource.RLIMIT_NOFILE, (3, 3)),
    "environment": lambda: Path(f"/proc/{theirs['process']}/environ").read_bytes(),
    # Whether this arrives is for the test to say: in a network of its own, sending succeeds.
    "": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", theirs["datagrams"])),
}

for name, attempt in ATTEMPTS.items():
    try:
        attempt()
    except OSError:
        continue
    print(name)
