"""What a command does before it reads a change or runs anything on it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from demur.core.errors import UsageError
from demur.core.policy import Policy
from demur.repo.pin import Change
from demur.repo.scratch import scratch_folder, sweep
from demur.repo.secrets import learn_changed
from demur.repo.store.cache import tidy
from demur.repo.store.state import note_grants
from demur.sandbox.process import stop_everything
from demur.sandbox.progress import Progress
from demur.sandbox.threads import Background

if TYPE_CHECKING:  # `--no-run` starts faster without them
    from demur.sandbox.runner import Engine, Runner


def start_up(change: Change, policy: Policy, state: Path) -> None:
    """Remove what killed runs left behind, and learn which secrets to mask."""
    sweep()
    tidy(state)
    learn_changed(change.repository, change.files)
    note_grants(state, policy.sandbox.env, ())


@contextmanager
def open_runner(
    change: Change, policy: Policy, state: Path, progress: Progress, engine: "Engine | None" = None
) -> Iterator["Runner"]:
    """Start up, and give a runner whose processes and temporary files end with the block."""
    from demur.sandbox.runner import Runner

    with scratch_folder("work") as scratch:
        moved = {file.old_path: file.path for file in change.files if file.old_path and file.change == "renamed"}
        runner = Runner(change.repository, change.base, policy, state, scratch, progress, engine, change.pin, moved)
        # Beside the scans, which take as long. With a fleet, the sandbox is a worker's to start.
        trial = Background(lambda: engine or runner.sandbox)
        try:
            start_up(change, policy, state)
            runner.learn_secrets(change.pin.base)
            yield runner
        except KeyboardInterrupt:
            stop_everything()
            raise
        finally:
            with suppress(UsageError):  # whoever needs the sandbox is told again
                trial.result()
