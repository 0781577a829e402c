"""A sandbox that needs no privilege, for machines where bubblewrap cannot start.

Landlock decides which files a run may open. A seccomp filter refuses, or hands to a supervising process, the system
calls that Landlock does not govern: sockets, signals, and changes to a file's mode, owner and times. The
supervisor also gives the run shared memory and terminals of its own, since /dev/shm and /dev/pts hold the user's too.

This package is a program of its own. It starts once for each run, so it imports only the standard library.
"""

import ctypes
import os
from typing import NamedTuple

libc = ctypes.CDLL(None, use_errno=True)


class Grants(NamedTuple):
    """What a run may reach."""

    writable: list[str]
    """The only places where it may write."""
    readable: list[str]
    listable: list[str]
    """Folders whose entries it may list, though not all of them are readable."""
    shared_memory: str
    """The folder that stands in for /dev/shm."""
    network: bool
    ports: list[int]
    """Those of the host's loopback that it may connect to."""


def checked(result: int) -> int:
    """The result of a C function. Raises OSError if it failed."""
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(number: int, *arguments: object) -> int:
    words = (ctypes.c_long(value) if isinstance(value, int) else value for value in (number, *arguments))
    return checked(libc.syscall(*words))
