"""The kinds of isolation, each a module with the functions of `Isolation`, and the choice among them."""

import os
import shutil
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Protocol

from demur.core.errors import UsageError
from demur.core.policy import SandboxPolicy
from demur.repo.scratch import scratch_folder
from demur.sandbox.isolation import bubblewrap, landlock, macos, wrapper
from demur.sandbox.process import Finished, run_process
from demur.sandbox.sandbox import Sandbox

_RESERVE_BYTES = 2_000_000_000


class Isolation(Protocol):
    def launcher(self, sandbox: Sandbox) -> AbstractContextManager[list[str]]:
        """The words that confine the command after them. Raises UsageError if something must be set up first."""

    def remedy(self, complaint: str) -> str:
        """What to do when the launcher fails with this message."""


_KINDS: dict[str, Isolation] = {
    "bubblewrap": bubblewrap,
    "landlock": landlock,
    "sandbox-exec": macos,
    "wrapper": wrapper,
}


class NoSandbox(UsageError):
    """None was named, and none of those that demur tries works on this machine."""


def choose_sandbox(settings: SandboxPolicy) -> str:
    """The kind to use. One that the user asked for is never swapped for another, and "none" has to be asked for."""
    if settings.kind != "auto" or settings.wrapper:
        kind: str = "wrapper" if settings.kind == "auto" else settings.kind
        if kind != "none" and (trouble := diagnose(kind, settings)):
            raise trouble
        return kind
    troubles = []
    for kind in ("sandbox-exec",) if sys.platform == "darwin" else ("bubblewrap", "landlock"):
        if not (trouble := diagnose(kind, settings)):
            return kind
        troubles.append(trouble)
    causes = " ".join(f"{trouble.cause.rstrip('.')}." for trouble in troubles)
    raise NoSandbox(f"No sandbox works here. {causes}", troubles[0].remedy)


def diagnose(kind: str, settings: SandboxPolicy) -> UsageError | None:
    """Why this kind of sandbox cannot be used here and what mends it, found by starting it. None when it works."""
    with scratch_folder("probe") as folder:
        try:
            done = run_script(Sandbox(kind, settings, folder, Path("/run/demur/tree"), timeout=120), "echo started\n")
        except UsageError as error:
            return error
        except OSError as error:
            complaint = str(error)
        else:
            if done.exit_code == 0 and "started" in done.stdout:
                return None
            complaint = done.stderr.strip()[-500:] or "it did not run the command that it was given"
    return UsageError(f"The {kind} sandbox does not start: {complaint}", _KINDS[kind].remedy(complaint))


def run_script(
    sandbox: Sandbox, script: str, merge_output: bool = False, must_stop: Callable[[], bool] = lambda: False
) -> Finished:
    """Run a shell script confined. Raises OSError when that cannot be done, or it was filling the disk."""
    (sandbox.folder / "run.sh").write_bytes(os.fsencode(script))
    reserves = {folder: min(_RESERVE_BYTES, shutil.disk_usage(folder).free // 4) for folder in sandbox.writable}
    filled: list[Path] = []

    def is_filling() -> bool:
        with suppress(OSError):
            filled.extend(folder for folder in reserves if shutil.disk_usage(folder).free < reserves[folder])
        return bool(filled)

    with nullcontext([]) if sandbox.kind == "none" else _KINDS[sandbox.kind].launcher(sandbox) as launcher:
        done = run_process(
            [*launcher, "/bin/sh", sandbox.inside("run.sh")],
            cwd=sandbox.folder,
            env=wrapper.variables() if sandbox.kind == "wrapper" else {},  # the script sets the run's own
            timeout=sandbox.timeout,
            merge_output=merge_output,
            max_memory=sandbox.settings.memory_mb * 2**20,
            must_stop=lambda: is_filling() or must_stop(),
        )
    if filled:
        raise OSError(f"the disk that holds {filled[0].parent} was almost full, so it was stopped")
    return done
