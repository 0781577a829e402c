"""Start a command confined, and supervise it until it ends."""

import json
import os
import signal
import socket
import struct
import sys
import threading
from typing import NoReturn

from demur.sandbox.landlock import Grants, checked, files, libc, seccomp
from demur.sandbox.landlock.supervisor import Supervisor, can_take_sockets

_SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 36, 38
_CAPABILITIES_VERSION = 0x20080522


def main(arguments: list[str], version: int | None = None) -> NoReturn:
    """The arguments are a file that holds the grants, and the command. `version` stands in for the kernel's."""
    with open(arguments[0], "rb") as file:  # noqa: PTH123
        grants = Grants(**json.load(file))
    version = version or files.version()
    if version < files.OLDEST_VERSION:
        sys.exit("the kernel has no Landlock, or is older than Linux 5.19")
    if os.uname().machine not in seccomp.MACHINES:
        sys.exit(f"it is written for {' and '.join(seccomp.MACHINES)}")
    checked(libc.prctl(_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    checked(libc.capset(struct.pack("Ii", _CAPABILITIES_VERSION, 0), bytes(24)))
    # Orphans stay descendants of this process, which is what lets it read their memory.
    checked(libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
    shared_memory = os.open(grants.shared_memory, os.O_PATH)  # before the run can put a link in its place
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        _become(arguments[1:], grants, version, theirs)
    theirs.close()
    for listener in socket.recv_fds(ours, 1, 1)[1]:
        threading.Thread(target=Supervisor(listener, grants, shared_memory).serve, daemon=True).start()
    while (ended := os.wait())[0] != child:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    os._exit(code if code >= 0 else 128 - code)


def _become(command: list[str], grants: Grants, version: int, supervisor: socket.socket) -> NoReturn:
    try:
        os.setpgid(0, 0)  # so that a signal to its own group spares the supervisor
        files.restrict(grants, version)
        socket.send_fds(supervisor, [b"."], [seccomp.install(version, grants.network, can_take_sockets())])
    except OSError as error:
        sys.exit(f"the kernel refused it: {error.strerror}")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(command[0], command, {})
