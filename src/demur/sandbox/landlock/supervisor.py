"""Answers the system calls that the filter holds back.

A call that points into the caller's memory is checked and then made here, on its behalf. If the caller were let go on,
another of its threads could change the path or the address after the check. A call that is let go on
is one that Landlock or its own arguments decide.
"""

import ctypes
import errno
import fcntl
import os
import re
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from demur.sandbox.landlock import Grants, checked, libc, syscall
from demur.sandbox.landlock.seccomp import AT_FDCWD, NUMBERS, OPEN_TERMINAL

_NAMES = {number: name for name, number in NUMBERS.items()}
_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_GO_ON, _AS_RESULT = 1, 2
_PIDFD_GETFD = 438
_AT_SYMLINK_NOFOLLOW = 0x100
_LISTENING = "0A"
_OPEN_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC | os.O_NONBLOCK
_SHARED_MEMORY, _TERMINAL = rb"/dev/shm/(?!\.\.?$)([^/]+)", rb"/dev/pts/(\d+)"


def can_take_sockets() -> bool:
    """Docker's default filter forbids taking another process's descriptor."""
    try:
        own = os.pidfd_open(os.getpid())
        os.close(syscall(_PIDFD_GETFD, own, own, 0))
        os.close(own)
    except OSError:
        return False
    return True


class _Opened(NamedTuple):
    """A file that was opened for the caller, and the flags that it asked for."""

    descriptor: int
    flags: int


class _Caller(ExitStack):
    """The thread that made a call, and the descriptors that were opened to answer it."""

    def __init__(self, thread: int, folders: list[str]) -> None:
        super().__init__()
        self._thread, self._folders = thread, folders

    def memory(self, address: int, size: int) -> bytes:
        return os.pread(self._kept(os.open(f"/proc/{self._thread}/mem", os.O_RDONLY)), size, address)

    def text(self, address: int) -> bytes:
        return self.memory(address, 4096).partition(b"\0")[0]

    def device(self, address: int, pattern: bytes) -> bytes | None:
        """The pattern's group, if the path at this address matches it."""
        with suppress(OSError, OverflowError):  # the kernel will say what is wrong with the address
            if found := re.fullmatch(pattern, self.text(address)):
                return found[1]
        return None

    def socket(self, number: int) -> socket.socket:
        return self.enter_context(socket.socket(fileno=self._take(number)))

    def terminal(self, master: int, flags: int) -> _Opened:
        """The other end of a pseudo-terminal that the caller holds, which therefore is not one of the user's."""
        opened = fcntl.ioctl(self._kept(self._take(master)), OPEN_TERMINAL, flags & _OPEN_FLAGS | os.O_NOCTTY)
        return _Opened(self._kept(opened), flags)

    def master_of(self, terminal: bytes) -> int:
        for details in Path(f"/proc/{self._thread}/fdinfo").iterdir():
            with suppress(FileNotFoundError):
                if b"\ntty-index:\t%b\n" % terminal in details.read_bytes():
                    return int(details.name)
        raise OSError(errno.EACCES, "not the run's own")

    def open(self, folder: int, name: bytes, flags: int) -> _Opened:
        return _Opened(self._kept(os.open(name, flags & _OPEN_FLAGS | os.O_NOFOLLOW, 0o600, dir_fd=folder)), flags)

    def file(self, start: int, name_at: int = 0, flags: int = 0) -> bytes:
        return self.resolve(start, self.text(name_at) if name_at else b"", flags)

    def resolve(self, start: int, name: bytes, flags: int = 0) -> bytes:
        """A path that keeps leading to the file that the caller means. Raises OSError if that is outside the run."""
        own = b"/proc/%d/" % self._thread
        origin = own + (b"cwd" if _signed(start) == AT_FDCWD else b"fd/%d" % _signed(start))
        path = os.path.join(origin, name.replace(b"/proc/self/", own, 1)) if name else origin  # noqa: PTH118
        follow = os.O_NOFOLLOW if name and flags & _AT_SYMLINK_NOFOLLOW else 0
        pinned = Path(f"/proc/self/fd/{self._kept(os.open(path, os.O_PATH | follow))}")
        if not any(map(pinned.readlink().is_relative_to, self._folders)):
            raise OSError(errno.EACCES, "outside the run")
        return bytes(pinned)

    def _take(self, number: int) -> int:
        return syscall(_PIDFD_GETFD, self._kept(os.pidfd_open(_status(self._thread, "Tgid"))), number, 0)

    def _kept(self, descriptor: int) -> int:
        self.callback(os.close, descriptor)
        return descriptor


class Supervisor:
    def __init__(self, listener: int, grants: Grants, shared_memory: int) -> None:
        self._listener, self._grants, self._shared_memory = listener, grants, shared_memory
        self._servers: set[int] = set()
        """The inodes of the sockets on which the run listens."""

    def serve(self) -> None:
        while True:
            with suppress(FileNotFoundError):  # the caller has died
                request = fcntl.ioctl(self._listener, _RECEIVE, bytes(80))
                if struct.unpack_from("QIIi", request)[3] == NUMBERS["connect"]:  # the only call that can block
                    threading.Thread(target=self._answer, args=(request,), daemon=True).start()
                else:
                    self._answer(request)

    def _answer(self, request: bytes) -> None:
        id, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", request)
        failure, flags = errno.EINVAL, 0
        try:
            with _Caller(thread, self._grants.writable) as caller:
                answer = self._perform(caller, _NAMES[number], arguments)
                if isinstance(answer, _Opened):
                    given = struct.pack("Q4I", id, _AS_RESULT, answer.descriptor, 0, answer.flags & os.O_CLOEXEC)
                    fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, given)
                    return
            failure, flags = 0, answer
        except OSError as error:
            failure = error.errno or failure
        except (ValueError, OverflowError, struct.error):
            pass
        with suppress(FileNotFoundError):
            fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", id, 0, -failure, flags))

    def _perform(self, caller: _Caller, call: str, arguments: list[int]) -> int | _Opened:
        match call, arguments:
            case ("open", [name, flags, *_]) | ("openat", [_, name, flags, *_]):
                if shared := caller.device(name, _SHARED_MEMORY):
                    return caller.open(self._shared_memory, shared, flags)
                if terminal := caller.device(name, _TERMINAL):
                    return caller.terminal(caller.master_of(terminal), flags)
                return _GO_ON
            case "ioctl", [master, _, flags, *_]:
                return caller.terminal(master, flags)
            case ("link", [name, other, *_]) | ("linkat", [_, name, _, other, *_]):
                if not ((old := caller.device(name, _SHARED_MEMORY)) and (new := caller.device(other, _SHARED_MEMORY))):
                    return _GO_ON
                os.link(old, new, src_dir_fd=self._shared_memory, dst_dir_fd=self._shared_memory, follow_symlinks=False)
            case ("unlink", [name, *_]) | ("unlinkat", [_, name, *_]):
                if not (shared := caller.device(name, _SHARED_MEMORY)):
                    return _GO_ON
                os.unlink(shared, dir_fd=self._shared_memory)
            case "chmod", [name, mode, *_]:
                checked(libc.chmod(caller.file(AT_FDCWD, name), mode))
            case "fchmod", [descriptor, mode, *_]:
                checked(libc.chmod(caller.file(descriptor), mode))
            case "fchmodat", [start, name, mode, *_]:
                checked(libc.chmod(caller.file(start, name), mode))
            case "chown" | "lchown", [name, user, group, *_]:
                flags = _AT_SYMLINK_NOFOLLOW if call == "lchown" else 0
                checked(libc.chown(caller.file(AT_FDCWD, name, flags), user, group))
            case "fchown", [descriptor, user, group, *_]:
                checked(libc.chown(caller.file(descriptor), user, group))
            case "fchownat", [start, name, user, group, flags, *_]:
                checked(libc.chown(caller.file(start, name, flags), user, group))
            case "utimensat", [start, name, times, flags, *_]:
                given = caller.memory(times, 32).ljust(32) if times else None
                checked(libc.utimensat(AT_FDCWD, caller.file(start, name, flags), given, 0))
            case "truncate", [name, size, *_]:
                os.truncate(caller.file(AT_FDCWD, name), size)
            case "listen", [descriptor, backlog, *_]:
                self._listen(caller.socket(descriptor), _signed(backlog))
            case "connect", [descriptor, address, size, *_]:
                self._connect(caller, caller.socket(descriptor), caller.memory(address, min(_signed(size), 128)))
            case _, [target, *_]:
                _check_signal(_signed(target))
                return _GO_ON
        return 0

    def _listen(self, server: socket.socket, backlog: int) -> None:
        is_own = os.fstat(server.fileno()).st_ino in self._servers
        if server.family != socket.AF_UNIX and not self._grants.network and not is_own:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")  # so no other machine reaches it
        self._servers.add(os.fstat(server.fileno()).st_ino)
        server.listen(backlog)

    def _connect(self, caller: _Caller, client: socket.socket, address: bytes) -> None:
        if client.family == socket.AF_UNIX:
            if not (name := address[2:].partition(b"\0")[0]):  # an abstract name, which anyone on the host may hold
                raise OSError(errno.ECONNREFUSED, "not the run's own")
            address = address[:2] + caller.resolve(AT_FDCWD, name)
        elif not self._grants.network:
            host = ip_address(address[4:8] if struct.unpack_from("H", address)[0] == socket.AF_INET else address[8:24])
            host, port = getattr(host, "ipv4_mapped", None) or host, int.from_bytes(address[2:4])
            if not (host.is_loopback or host.is_unspecified):
                raise OSError(errno.ENETUNREACH, "not on this machine")
            if port not in self._grants.ports and not self._servers.issuperset(_servers_on(port)):
                raise OSError(errno.ECONNREFUSED, "not the run's own")
        checked(libc.connect(client.fileno(), address, len(address)))


def _servers_on(port: int) -> Iterator[int]:
    """The inodes of all the sockets that listen on a port. The kernel lists those before any other."""
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(FileNotFoundError), Path(table).open() as lines:
            next(lines)
            rows = takewhile(lambda row: row[3] == _LISTENING, map(str.split, lines))
            yield from (int(row[9]) for row in rows if row[1].endswith(f":{port:04X}"))


def _check_signal(target: int) -> None:
    """Raises OSError unless the process, or the group if it is negative, is the run's own."""
    if target == -1:
        raise OSError(errno.EPERM, "every process")
    for process in _members(-target) if target < 0 else [target] * (target > 0):
        try:
            while (process := _status(process, "PPid")) != os.getpid():
                if process <= 1:
                    raise OSError(errno.EPERM, "not the run's own")
        except FileNotFoundError:
            raise OSError(errno.ESRCH, "it has ended") from None


def _members(group: int) -> Iterator[int]:
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(ProcessLookupError):
            if os.getpgid(int(entry.name)) == group:
                yield int(entry.name)


def _status(process: int, field: str) -> int:
    return int(Path(f"/proc/{process}/status").read_bytes().partition(f"\n{field}:".encode())[2].split()[0])


def _signed(argument: int) -> int:
    return ctypes.c_int(argument).value
