"""On macOS, `sandbox-exec` confines a run by a profile that denies whatever it does not list."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from demur.sandbox.isolation.visible import outermost, private_files
from demur.sandbox.sandbox import Sandbox
from demur.sandbox.toolchains import SYSTEM

_FOLDERS = (
    "/System/Library /System/Cryptexes /System/Volumes/Preboot /Library/Apple /Library/Developer /Library/Frameworks "
    "/Library/Java /private/var/db/timezone /private/var/db/dyld /private/var/select"
)
# Of two rules that match, the later one holds.
_RULES = r"""(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata ipc-posix-sem ipc-posix-shm)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.FSEvents"))
(allow system-socket (socket-domain AF_UNIX))

; Both process-info and the sysctl kern.procargs2 would show another process's environment.
(deny process-info*)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-regex #"^(hw|machdep|vm|sysctl|net\.routetable)\.")
  (sysctl-name-regex #"^kern\.(os|max|version|hostname|argmax|boottime|ngroups|usrstack|secure_kernel|ipc\.)")
  (sysctl-name-regex #"^kern\.proc\.(pid|pgrp)\."))
; Java's question about the processor counts as a write.
(allow sysctl-write (sysctl-name "kern.grade_cputype"))

; With Xcode selected, cc, make, git and python3 start only if they can read that its licence was accepted.
(allow file-read* (literal "/") (regex #"^/Applications/Xcode[^/]*\.app(/|$)")
  (literal "/Library/Preferences/com.apple.dt.Xcode.plist") (literal "/private/var/db/xcode_select_link"))

(allow file-read* (regex #"^/dev(/(u?random|autofs_nowait|dtracehelper|stdin|stdout|stderr))?$"))
(allow file-read* file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
; Only the terminals that the run opened have this extension, so it cannot read or type in the user's.
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx") (literal "/dev/tty")
  (require-all (regex #"^/dev/ttys[0-9]+") (extension "com.apple.sandbox.pty")))
"""
_LOOPBACK = """(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"""
# Of the host's socket files, only the resolver's: Docker's or an SSH agent's would be a way out.
_NETWORK = """(allow system-socket)
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (remote unix-socket (literal "/private/var/run/mDNSResponder")))
(allow mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.trustd.agent")
  (global-name "com.apple.ocspd") (global-name "com.apple.networkd") (global-name "com.apple.dnssd.service")
  (global-name "com.apple.SystemConfiguration.configd") (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"""


@contextmanager
def launcher(sandbox: Sandbox) -> Iterator[list[str]]:
    yield ["/usr/bin/sandbox-exec", "-p", profile(sandbox)]


def remedy(complaint: str) -> str:
    return 'It needs macOS, and cannot start inside another sandbox. Elsewhere, set `sandbox.kind = "auto"`.'


def profile(sandbox: Sandbox) -> str:
    readable = outermost([*SYSTEM, *map(Path, _FOLDERS.split()), *sandbox.tools, *sandbox.readable])
    sockets = [*sandbox.writable, *filter(Path.is_socket, outermost(sandbox.readable))]
    return (
        _RULES
        + _for_each("(allow file-read* {})", readable)
        + _for_each("(deny file-read* {})", private_files(sandbox.tools, sandbox.readable))
        + _for_each("(allow file-read* file-write* {})", sandbox.writable)
        + _for_each("(allow network-bind network-inbound (local unix-socket {}))", sandbox.writable)
        + _for_each("(allow network-outbound (remote unix-socket {}))", sockets)
        + (_NETWORK if sandbox.network else _LOOPBACK)
    )


def _for_each(rule: str, paths: Iterable[Path]) -> str:
    return "".join(rule.format(f"(subpath {json.dumps(str(path), ensure_ascii=False)})") + "\n" for path in paths)
