"""Let a run that has a network of its own reach chosen ports of the host's loopback, and no other.

Inside, this file is a program: it listens on each port, hands the sockets out to demur, and becomes the run's command.
demur accepts on them from outside, and copies each connection to the same port of its own loopback.
"""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_HOSTS = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}


@contextmanager
def forwarding(path: Path, ports: Sequence[int]) -> Iterator[None]:
    """Waits at the socket file `path` for the run's listeners. Only the first caller is heard, before any code runs."""
    with ExitStack() as sockets:

        def receive() -> None:
            with suppress(OSError), handover.accept()[0] as inside:
                for descriptor in socket.recv_fds(inside, 1, len(_HOSTS) * len(ports))[1]:
                    _start(_accept, _owned(socket.socket(fileno=descriptor), sockets), ports)

        folder = os.open(path.parent, os.O_PATH)  # a socket's path may be only 108 bytes long
        sockets.callback(os.close, folder)
        handover = _owned(socket.create_server(f"/proc/self/fd/{folder}/{path.name}", family=socket.AF_UNIX), sockets)
        _start(receive)
        yield


def _accept(listener: socket.socket, ports: Sequence[int]) -> None:
    with suppress(OSError):
        while (port := listener.getsockname()[1]) in ports:
            _start(_connect, listener.accept()[0], port)


def _connect(inside: socket.socket, port: int) -> None:
    with inside, suppress(OSError), socket.create_connection(("localhost", port)) as outside:
        for end in (inside, outside):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers = _start(_copy, outside, inside)
        _copy(inside, outside)
        answers.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _owned(listener: socket.socket, sockets: ExitStack) -> socket.socket:
    sockets.enter_context(listener)
    sockets.callback(listener.shutdown, socket.SHUT_RDWR)  # which, unlike closing it, wakes a thread that waits on it
    return listener


def _start(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _listen(path: str, ports: str, *command: str) -> None:
    listeners = []
    for port in ports.split(","):
        for family, host in _HOSTS.items():
            with suppress(OSError):  # the kernel may have no IPv6
                listeners.append(socket.create_server((host, int(port)), family=family))
    with socket.socket(socket.AF_UNIX) as outside:
        outside.connect(path)
        socket.send_fds(outside, [b"."], [listener.fileno() for listener in listeners])
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(command[0], command, {})


if __name__ == "__main__":
    _listen(*sys.argv[1:])
