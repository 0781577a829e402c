"""Everything that a stage works with."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from demur.core.errors import UsageError
from demur.core.policy import Policy
from demur.repo.pin import Change
from demur.repo.scratch import scratch_folder, sweep
from demur.repo.secrets import learn_changed
from demur.repo.store.cache import Cache
from demur.repo.store.grants import note_grants
from demur.repo.store.pruning import tidy
from demur.sandbox.process import stop_everything
from demur.sandbox.progress import Progress
from demur.sandbox.threads import Task

if TYPE_CHECKING:  # `--no-run` starts faster without it
    from demur.sandbox.engine import Engine
    from demur.sandbox.runner import Runner


@dataclass(frozen=True)
class Bench:
    change: Change
    policy: Policy
    get_runner: Callable[[], "Runner"]
    cache: Cache
    state: Path
    scratch: Path
    """A folder outside the repository that is removed when the command ends."""
    progress: Progress
    runs: bool = True
    """False under `--no-run`, when nothing may be executed."""
    engine: "Engine | None" = None

    @property
    def runner(self) -> "Runner":
        return self.get_runner()


@contextmanager
def open_bench(
    change: Change, policy: Policy, state: Path, progress: Progress, runs: bool = True, engine: "Engine | None" = None
) -> Iterator[Bench]:
    sweep()
    tidy(state)
    with scratch_folder("work") as scratch:

        @cache
        def runner() -> "Runner":
            from demur.sandbox.runner import Runner

            return Runner(change.repository, change.base, policy, state, scratch, progress, engine, change.pin)

        ready = runner() if runs else None
        trial = Task(lambda: ready and ready.sandbox)  # beside the gates, which take as long
        try:
            learn_changed(change.repository, change.files)
            note_grants(state, policy.sandbox.env, ())
            if runs:
                from demur.sandbox.secrets import learn_for_runs

                learn_for_runs(change.repository, change.pin.base, policy, state)
            yield Bench(change, policy, runner, Cache(state), state, scratch, progress, runs, engine)
        except KeyboardInterrupt:
            stop_everything()
            raise
        finally:
            with suppress(UsageError):  # whoever needs the sandbox is told again
                trial.result()
