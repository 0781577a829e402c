"""Run a program so that neither it nor its children outlive their deadline, or demur."""

import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MAX_OUTPUT_BYTES = 32_000_000

# Its input closes when demur dies, even by `kill -9`.
_WATCHDOG = 'read _; kill -9 -"$0"'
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


def run_process(
    argv: Sequence[str | Path],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    stdin: str = "",
    merge_output: bool = False,
) -> Finished:
    """Raises OSError when the program cannot be started."""
    started = time.monotonic()
    with tempfile.TemporaryFile() as given:
        given.write(stdin.encode())
        given.seek(0)
        stderr = subprocess.STDOUT if merge_output else subprocess.PIPE
        process = subprocess.Popen(
            argv, cwd=cwd, env=env, stdin=given, stdout=subprocess.PIPE, stderr=stderr, start_new_session=True
        )
    _live_groups.add(process.pid)
    watch = ["/bin/sh", "-c", _WATCHDOG, str(process.pid)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(watch, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True) as watchdog:
        try:
            out, err = _read(process, started + timeout)
            flooded = len(out) + len(err) > MAX_OUTPUT_BYTES
            with suppress(subprocess.TimeoutExpired):
                process.wait(0 if flooded else max(0, started + timeout - time.monotonic()))
            exit_code = None if flooded else process.poll()
        finally:
            with process:
                _kill(process.pid)
            watchdog.kill()
            _live_groups.discard(process.pid)
    timed_out = exit_code is None and not flooded
    seconds = time.monotonic() - started
    return Finished(exit_code, out.decode(errors="replace"), err.decode(errors="replace"), seconds, timed_out, flooded)


def stop_everything() -> None:
    for group in list(_live_groups):
        _kill(group)


def _kill(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def _read(process: "subprocess.Popen[bytes]", deadline: float) -> tuple[bytearray, bytearray]:
    out, err = bytearray(), bytearray()
    with selectors.DefaultSelector() as selector:
        for pipe, buffer in ((process.stdout, out), (process.stderr, err)):
            if pipe:
                selector.register(pipe, selectors.EVENT_READ, buffer)
        while selector.get_map() and time.monotonic() < deadline and len(out) + len(err) <= MAX_OUTPUT_BYTES:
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
                else:
                    selector.unregister(key.fd)
    return out, err
