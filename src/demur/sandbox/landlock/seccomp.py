"""The seccomp filter: which system calls fail, and which wait for the supervisor's answer."""

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from demur.sandbox.landlock import files, syscall

# The number of each call on x86-64, and on 64-bit Arm if it exists there.
_CALLS = """
    socket:41:198 socketpair:53:199 connect:42:203 listen:50:201 sendto:44:206 sendmsg:46:211 sendmmsg:307:269
    chmod:90: fchmod:91:52 fchmodat:268:53 chown:92: lchown:94: fchown:93:55 fchownat:260:54 truncate:76:45
    utime:132: utimes:235: futimesat:261: utimensat:280:88 open:2: openat:257:56 openat2:437:437
    setxattr:188:5 lsetxattr:189:6 fsetxattr:190:7 removexattr:197:14 lremovexattr:198:15 fremovexattr:199:16
    kill:62:129 tkill:200:130 tgkill:234:131 rt_sigqueueinfo:129:138 rt_tgsigqueueinfo:297:240
    pidfd_send_signal:424:424 io_uring_setup:425:425 add_key:248:217 request_key:249:218 keyctl:250:219
    shmget:29:194 shmat:30:196 shmctl:31:195 semget:64:190 semop:65:193 semctl:66:191 semtimedop:220:192
    msgget:68:186 msgsnd:69:189 msgrcv:70:188 msgctl:71:187 mq_open:240:180 mq_unlink:241:181
    prlimit64:302:261 setrlimit:160:164 ioctl:16:29 fcntl:72:25 seccomp:317:277
    link:86: linkat:265:37 unlink:87: unlinkat:263:35
"""
# The column above, and what seccomp calls the architecture.
MACHINES = {"x86_64": (1, 0xC000003E), "aarch64": (2, 0xC00000B7)}
_COLUMN, _ARCHITECTURE = MACHINES.get(os.uname().machine, (1, 0))
NUMBERS = {row[0]: int(row[_COLUMN]) for row in (call.split(":") for call in _CALLS.split()) if row[_COLUMN]}
_NEWEST_CALL = 451  # of Linux 6.5. Later ones include new ways to change a file, and programs do without them.

_ALLOW, _ASK, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_DENIED, _ABSENT = _FAIL | errno.EPERM, _FAIL | errno.ENOSYS
_LOAD, _AND, _IF_EQUAL, _IF_GREATER, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_RLIMIT_LOCKS, _MSG_FASTOPEN, _F_SETOWN, _F_SETOWN_EX = 10, 0x20000000, 8, 15
_SET_FILE_FLAGS, _SET_SOCKET_OWNER = (0x40086602, 0x401C5820), (0x8901, 0x8902)
AT_FDCWD, OPEN_TERMINAL = -100, 0x5441  # the second is TIOCGPTPEER


class _Test(NamedTuple):
    """That 32 bits of a call's description, under a mask, have a value."""

    offset: int
    value: int
    mask: int = 0xFFFFFFFF


class _Rule(NamedTuple):
    calls: str
    action: int
    tests: tuple[_Test, ...] = ()


def _argument(index: int, value: int, mask: int = 0xFFFFFFFF) -> _Test:
    return _Test(16 + 8 * index, value, mask)


def install(version: int, network: bool, supervises_sockets: bool) -> int:
    """Filter this process and all that it starts. Returns the descriptor on which the supervisor is asked."""
    code = b"".join(
        _compile([*_sockets(network, supervises_sockets), *_files(version), *_devices(), *_processes(version)])
    )
    program = ctypes.create_string_buffer(code)
    new_listener, uninterrupted = 8, 32
    header = struct.pack("HP", len(code) // 8, ctypes.addressof(program))
    return syscall(NUMBERS["seccomp"], 1, new_listener | uninterrupted, header)


def _sockets(network: bool, supervised: bool) -> Iterator[_Rule]:
    """Only sockets that must connect before they send, since a datagram names its address where no filter sees it."""
    stream, packets = (_argument(1, kind, 0xF) for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET))
    for kind in (stream, packets):
        yield _Rule("socketpair socket" if supervised else "socketpair", _ALLOW, (_argument(0, socket.AF_UNIX), kind))
    for family in (_argument(0, socket.AF_INET), _argument(0, socket.AF_INET6)):
        if network:
            yield _Rule("socket", _ALLOW, (family,))
        elif supervised:
            yield from (_Rule("socket", _ALLOW, (family, stream, _argument(2, tcp))) for tcp in (0, socket.IPPROTO_TCP))
    yield _Rule("socket", _ALLOW, (_argument(0, socket.AF_NETLINK), _argument(2, socket.NETLINK_ROUTE)))
    yield _Rule("socket socketpair", _DENIED)
    if supervised:
        yield _Rule("connect listen", _ASK)
    for calls, flags in (("sendto sendmmsg", 3), ("sendmsg", 2)):  # this flag connects
        yield _Rule(calls, _FAIL | errno.EOPNOTSUPP, (_argument(flags, _MSG_FASTOPEN, _MSG_FASTOPEN),))


def _files(version: int) -> Iterator[_Rule]:
    yield _Rule("chmod fchmod fchmodat chown lchown fchown fchownat utimensat", _ASK)
    yield _Rule("utime utimes futimesat io_uring_setup", _ABSENT)  # a ring's operations pass no filter
    yield _Rule("setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr", _FAIL | errno.EOPNOTSUPP)
    yield from (_Rule("ioctl", _DENIED, (_argument(1, request),)) for request in _SET_FILE_FLAGS)
    if version < files.TRUNCATE_VERSION:
        yield _Rule("truncate", _ASK)
        yield _Rule("openat2", _ABSENT)
        for call, flags in (("open", 1), ("openat", 2)):
            for mode in (os.O_RDONLY, os.O_ACCMODE):  # neither asks Landlock for the right to write
                yield _Rule(call, _DENIED, (_argument(flags, os.O_TRUNC | mode, os.O_TRUNC | os.O_ACCMODE),))


def _devices() -> Iterator[_Rule]:
    """The calls of `shm_open`, `sem_open` and `openpty`. Their flags set them apart from most other calls."""
    for call, index in (("open", 1), ("openat", 2)):
        for flag in (os.O_NOFOLLOW, os.O_EXCL, os.O_NOCTTY):
            yield _Rule(call, _ASK, (_argument(index, os.O_RDWR | flag, os.O_ACCMODE | flag),))
    yield _Rule("link unlink", _ASK)
    if "link" not in NUMBERS:
        yield _Rule("linkat unlinkat", _ASK, (_argument(0, AT_FDCWD % 2**32),))
    yield _Rule("ioctl", _ASK, (_argument(1, OPEN_TERMINAL),))


def _processes(version: int) -> Iterator[_Rule]:
    yield _Rule("add_key request_key keyctl mq_open mq_unlink", _ABSENT)
    yield _Rule("shmget shmat shmctl semget semop semctl semtimedop msgget msgsnd msgrcv msgctl", _ABSENT)
    # demur finds a run's processes by their limit on locks, so it is not theirs to change. Nor are others' limits.
    yield _Rule("prlimit64", _ALLOW, (_argument(2, 0), _Test(_argument(2, 0).offset + 4, 0)))
    yield _Rule("prlimit64", _DENIED, (_argument(1, _RLIMIT_LOCKS),))
    yield _Rule("prlimit64", _ALLOW, (_argument(0, 0),))
    yield _Rule("prlimit64", _DENIED)
    yield _Rule("setrlimit", _DENIED, (_argument(0, _RLIMIT_LOCKS),))
    if version < files.SCOPE_VERSION:
        yield _Rule("kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", _ASK)
        yield _Rule("pidfd_send_signal", _ABSENT)
        # A descriptor's owner is sent a signal whenever it has input.
        yield from (_Rule("fcntl", _DENIED, (_argument(1, command),)) for command in (_F_SETOWN, _F_SETOWN_EX))
        yield from (_Rule("ioctl", _DENIED, (_argument(1, request),)) for request in _SET_SOCKET_OWNER)


def _compile(rules: Iterable[_Rule]) -> Iterator[bytes]:
    """Classic BPF, in which the first rule that matches decides."""

    def step(operation: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
        return struct.pack("HBBI", operation, skip_if_true, skip_if_false, operand)

    yield from (step(_LOAD, 4), step(_IF_EQUAL, _ARCHITECTURE, 1, 0), step(_RETURN, _ABSENT))
    yield from (step(_LOAD, 0), step(_IF_GREATER, _NEWEST_CALL, 0, 1), step(_RETURN, _ABSENT))
    for rule in rules:
        for call in filter(NUMBERS.__contains__, rule.calls.split()):
            tests = [_Test(0, NUMBERS[call]), *rule.tests]
            for done, test in enumerate(tests, 1):
                rest = 3 * (len(tests) - done) + 1
                yield from (step(_LOAD, test.offset), step(_AND, test.mask), step(_IF_EQUAL, test.value, 0, rest))
            yield step(_RETURN, rule.action)
    yield step(_RETURN, _ALLOW)
