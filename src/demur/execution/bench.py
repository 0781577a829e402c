"""Everything that a stage works with."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from demur.change.pin import Change
from demur.errors import UsageError
from demur.execution.process import stop_everything
from demur.execution.progress import Progress
from demur.execution.runner import Runner
from demur.execution.threads import Task
from demur.kernel.masking import Mask
from demur.records.policy import Policy
from demur.store.cache import Cache


@dataclass(frozen=True)
class Bench:
    change: Change
    policy: Policy
    runner: Runner
    cache: Cache
    state: Path
    scratch: Path
    """A folder outside the repository that is removed when the command ends."""
    mask: Mask
    progress: Progress
    runs: bool = True
    """False under `--no-run`, when nothing may be executed."""


@contextmanager
def open_bench(change: Change, policy: Policy, state: Path, progress: Progress, runs: bool = True) -> Iterator[Bench]:
    _sweep()
    mask = Mask(os.environ)
    with tempfile.TemporaryDirectory(prefix=f"demur-scratch-{os.getpid()}-", ignore_cleanup_errors=True) as folder:
        scratch = Path(folder).resolve()
        runner = Runner(change.repository, policy, state, scratch, mask, progress)
        trial = Task(lambda: runs and runner.sandbox)  # beside the gates, which take as long
        try:
            yield Bench(change, policy, runner, Cache(state), state, scratch, mask, progress, runs)
        except KeyboardInterrupt:
            stop_everything()
            raise
        finally:
            with suppress(UsageError):  # whoever needs the sandbox is told again
                trial.result()


def _sweep() -> None:
    """Remove the snapshots of runs that were killed."""
    for folder in Path(tempfile.gettempdir()).glob("demur-scratch-*-*"):
        try:
            os.kill(int(folder.name.split("-")[2]), 0)
        except ProcessLookupError:
            shutil.rmtree(folder, ignore_errors=True)
        except (PermissionError, ValueError):
            continue
