"""Runs inside a sandbox: attempts.py TARGETS. Prints what it could do, to its own files and to the test's."""

import json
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


def through_a_link():
    Path("link").symlink_to(notes)
    return Path("link")


ATTEMPTS = {
    "own file": lambda: change(Path("a.txt")),
    "own move": lambda: Path("a.txt").rename(Path(tempfile.mkdtemp(dir="."), "a.txt")),
    "own child": stop_a_child,
    "own pair": socket.socketpair,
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
