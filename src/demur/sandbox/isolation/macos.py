"""On macOS, `sandbox-exec` confines a run by a profile that denies whatever it does not list."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from demur.sandbox.isolation.visible import outermost, private_files
from demur.sandbox.sandbox import Sandbox
from demur.sandbox.toolchains import SYSTEM

_FOLDERS = (
    "/System/Library /System/Cryptexes /System/Volumes/Preboot /Library/Apple /Library/Developer /Library/Frameworks "
    "/Library/Java /Applications/Xcode.app /private/var/db/timezone /private/var/db/dyld /private/var/select /dev"
)
_RULES = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/"))
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"""
_LOOPBACK = """(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"""
_NETWORK = """(allow network* system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
"""


@contextmanager
def launcher(sandbox: Sandbox) -> Iterator[list[str]]:
    yield ["/usr/bin/sandbox-exec", "-p", profile(sandbox)]


def remedy(complaint: str) -> str:
    return 'It needs macOS, and cannot start inside another sandbox. Elsewhere, set `sandbox.kind = "auto"`.'


def profile(sandbox: Sandbox) -> str:
    def within(path: Path) -> str:
        return f"(subpath {json.dumps(str(path), ensure_ascii=False)})"

    readable = outermost([*SYSTEM, *map(Path, _FOLDERS.split()), *sandbox.tools, *sandbox.readable])
    own = " ".join(map(within, sandbox.writable))
    return (
        _RULES
        + "".join(f"(allow file-read* {within(path)})\n" for path in readable)
        + "".join(f"(deny file-read* {within(path)})\n" for path in private_files(sandbox.tools, sandbox.readable))
        + f"(allow file-read* file-write* {own})\n(allow network-bind network-outbound {own})\n"
        + (_NETWORK if sandbox.network else _LOOPBACK)
    )
