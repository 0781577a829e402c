"""The Landlock ruleset: which files a run may read and write. The constants are those of <linux/landlock.h>."""

import os
import stat
import struct
from contextlib import suppress

from demur.sandbox.landlock import Grants, syscall

OLDEST_VERSION = 2  # before it, no file could move from one folder to another
TRUNCATE_VERSION, SCOPE_VERSION = 3, 6

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_SCOPE_SIGNALS = 2
# A run has a session of its own, so /dev/tty can only be a terminal that it made with /dev/ptmx.
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/ptmx", "/dev/tty")


def version() -> int:
    """Of the kernel's Landlock; 0 if it has none."""
    try:
        return syscall(_CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def restrict(grants: Grants, version: int) -> None:
    """Confine this process and all that it starts."""
    everything = _TRUNCATE - 1 | (_TRUNCATE if version >= TRUNCATE_VERSION else 0)
    handled = struct.pack("QQQ", everything, 0, _SCOPE_SIGNALS if version >= SCOPE_VERSION else 0)
    ruleset = syscall(_CREATE_RULESET, handled, len(handled), 0)
    for rights, paths in (
        (everything, [*grants.writable, *_DEVICES]),
        (_EXECUTE | _READ_FILE | _READ_DIR, [*grants.readable, "/proc"]),
        (_READ_DIR, grants.listable),
    ):
        for path in paths:
            with suppress(FileNotFoundError, PermissionError):
                _allow(ruleset, path, rights)
    syscall(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    target = os.open(path, os.O_PATH)
    if not stat.S_ISDIR(os.fstat(target).st_mode):
        rights &= _OF_A_FILE
    syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, target), 0)
    os.close(target)
