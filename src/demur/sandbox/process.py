"""Run a program so that neither it nor its children outlive their deadline, or demur."""

import os
import resource
import selectors
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from demur.repo import unconfined

MAX_OUTPUT_BYTES = 32_000_000
MAX_LOG_BYTES = 1_000_000_000
_LOG_END_BYTES = 1_000_000
_LEAST_PROCESS_BYTES = 2 * 2**20  # so that the limit on memory also ends a program that forks without end

# Linux has a limit on file locks that it no longer enforces. Every descendant inherits it, even one that leaves the
# group and empties its environment, so a value of its own marks all that a program started.
_RLIMIT_LOCKS = 10
# macOS has no such limit, so there the mark is a variable, which only a program that empties its environment loses.
_MARK_VARIABLE = "DEMUR_RUN"
# Its input closes when demur dies, even by `kill -9`.
_WATCHDOG = """read group && { read _; kill -9 -"$group"; }
for _ in 1 2 3; do kill -9 $(grep -ls "^Max file locks  *$0 " /proc/[0-9]*/limits | cut -d/ -f3); done"""
_ENDING_SECONDS = 5
_live_groups: set[int] = set()


@dataclass(frozen=True)
class Finished:
    exit_code: int | None
    """None when demur stopped it."""
    stdout: str
    stderr: str
    seconds: float
    timed_out: bool
    flooded: bool
    out_of_memory: bool = False
    left_out: int = 0
    """How many bytes are missing from the middle of a log."""


def run_process(
    argv: Sequence[str | Path],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    stdin: str = "",
    merge_output: bool = False,
    max_memory: int | None = None,
    must_stop: Callable[[], bool] = lambda: False,
) -> Finished:
    """Raises OSError when the program cannot be started. `must_stop` is asked whenever memory is measured.

    Merged output is a log: it may be far longer, and only its ends are kept.
    """
    started = time.monotonic()
    mark = 2**32 + int.from_bytes(os.urandom(7))
    with _watchdog(mark) as watch, tempfile.TemporaryFile() as given:
        given.write(stdin.encode())
        given.seek(0)
        process = subprocess.Popen(
            argv,
            cwd=cwd,
            env={**env, _MARK_VARIABLE: str(mark)} if sys.platform == "darwin" else env,
            stdin=given,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if merge_output else subprocess.PIPE,
            start_new_session=True,
            preexec_fn=partial(_take, mark) if sys.platform == "linux" else None,  # before it can fork
        )
        try:
            _live_groups.add(process.pid)
            watch(process.pid)
            with _memory_limit(process.pid, max_memory, must_stop) as out_of_memory:
                most = MAX_LOG_BYTES if merge_output else MAX_OUTPUT_BYTES
                out, err, printed = _read(process, started + timeout, most)
                flooded = printed > most
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0 if flooded else max(0, started + timeout - time.monotonic()))
            stopped = flooded or out_of_memory.is_set()
            exit_code = None if stopped else process.poll()
        finally:
            with process:
                _kill(process.pid)
            _live_groups.discard(process.pid)
    timed_out = exit_code is None and not stopped
    seconds = time.monotonic() - started
    stdout, complaint = out.decode(errors="replace"), err.decode(errors="replace")
    left_out = printed - len(out) - len(err)
    return Finished(exit_code, stdout, complaint, seconds, timed_out, flooded, out_of_memory.is_set(), left_out)


def _take(mark: int) -> None:
    with suppress(OSError, ValueError):
        resource.setrlimit(_RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))


@contextmanager
def _watchdog(mark: int) -> Iterator[Callable[[int], None]]:
    """It starts before the program does, so that a failure to start it leaves nothing running."""
    quiet = subprocess.DEVNULL

    def watch(leader: int) -> None:
        assert dog.stdin
        os.write(dog.stdin.fileno(), b"%d\n" % leader)

    argv = ["/bin/sh", "-c", _WATCHDOG, str(mark)]
    env, pipe = unconfined.environment(), subprocess.PIPE
    with subprocess.Popen(argv, env=env, stdin=pipe, stdout=quiet, stderr=quiet, start_new_session=True) as dog:
        try:
            yield watch
        finally:
            killed: set[int] = set()
            while strays := set(_marked(mark)) - killed:
                for pid in strays:
                    with suppress(OSError):
                        os.kill(pid, signal.SIGKILL)
                killed |= strays
            dog.kill()
            for pid in killed:
                _await_end(pid)


def _await_end(pid: int) -> None:
    """A sandbox's first process ends after all the others, which could write to its files until then."""
    with suppress(OSError, AttributeError), open(os.pidfd_open(pid), "rb") as process, selectors.PollSelector() as ends:  # noqa: PTH123
        ends.register(process, selectors.EVENT_READ)
        ends.select(_ENDING_SECONDS)


def _marked(mark: int) -> Iterator[int]:
    if sys.platform == "linux":
        for pid in _pids():
            with suppress(OSError):
                if resource.prlimit(pid, _RLIMIT_LOCKS)[0] == mark:
                    yield pid
    else:
        rows = subprocess.check_output(["/bin/ps", "axeww", "-o", "pid=,command="], env={}).splitlines()
        yield from (int(row.split()[0]) for row in rows if f"{_MARK_VARIABLE}={mark}".encode() in row.split())


def stop_everything() -> None:
    for group in list(_live_groups):
        _kill(group)


def _kill(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


@contextmanager
def _memory_limit(leader: int, limit: int | None, must_stop: Callable[[], bool]) -> Iterator[threading.Event]:
    """Watches what is resident. An rlimit counts address space, of which Node, Go and the JVM reserve far more."""
    over, exceeded = threading.Event(), threading.Event()

    def watch() -> None:
        while limit and not over.wait(0.2):
            if _resident(leader) > limit:
                exceeded.set()
            if exceeded.is_set() or must_stop():
                _kill(leader)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield exceeded
    finally:
        over.set()


def _resident(leader: int) -> int:
    """Bytes of memory that a process and its descendants hold."""
    table = list(_process_table())
    family, newest = set(), {leader}
    while newest:
        family |= newest
        newest = {pid for pid, parent, _ in table if parent in newest} - family
    return sum(max(size, _LEAST_PROCESS_BYTES) for pid, _, size in table if pid in family)


def _process_table() -> Iterator[tuple[int, int, int]]:
    if sys.platform == "darwin":
        for row in subprocess.check_output(["/bin/ps", "-Ao", "pid=,ppid=,rss="]).splitlines():
            pid, parent, kilobytes = map(int, row.split())
            yield pid, parent, kilobytes * 1024
        return
    for pid in _pids():
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb", buffering=0) as status:  # noqa: PTH123
            fields = status.read(4096).rpartition(b")")[2].split()
            yield pid, int(fields[1]), int(fields[21]) * resource.getpagesize()


def _pids() -> Iterator[int]:
    return map(int, filter(str.isdigit, os.listdir("/proc")))  # noqa: PTH208


def _read(process: "subprocess.Popen[bytes]", deadline: float, most: int) -> tuple[bytearray, bytearray, int]:
    """Its output, its errors, and how many bytes it printed."""
    out, err, printed = bytearray(), bytearray(), 0
    with selectors.DefaultSelector() as selector:
        for pipe, buffer in ((process.stdout, out), (process.stderr, err)):
            if pipe:
                selector.register(pipe, selectors.EVENT_READ, buffer)
        while selector.get_map() and time.monotonic() < deadline and printed <= most:
            # A child left behind can hold the pipes open, so their end is not the only sign that it is over.
            ended = process.poll() is not None
            if ended:
                _kill(process.pid)
            ready = selector.select(0 if ended else 0.1)
            if ended and not ready:
                break
            for key, _ in ready:
                if chunk := os.read(key.fd, 1 << 16):
                    key.data.extend(chunk)
                    printed += len(chunk)
                else:
                    selector.unregister(key.fd)
            if not process.stderr and len(out) > MAX_OUTPUT_BYTES:
                del out[_LOG_END_BYTES:-_LOG_END_BYTES]
    return out, err, printed
