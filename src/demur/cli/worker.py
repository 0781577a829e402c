"""`demur worker`: do a fleet's jobs."""

import os
from pathlib import Path
from typing import Literal

import click

from demur.cli.flags import config_flag
from demur.repo.config.policy import load_policy
from demur.repo.git import Repository
from demur.views.text import one_line

_CALLS_AT_ONCE = 8


@click.command
@click.argument("kind", type=click.Choice(["runs", "calls"]), help="Which jobs it takes.")
@click.option("--slots", type=click.IntRange(1), metavar="N", help="Jobs at once.  [default: a run a core, or 8 calls]")
@config_flag
def worker_command(kind: Literal["runs", "calls"], slots: int | None, config: str | None) -> None:
    """Do a fleet's sandboxed runs, or its calls to reviewers.

    Start it in a clone of the project. It reads the default branch's policy once, and works until it is stopped.
    """
    import asyncio

    from demur.panel.worker import WorkerReviewers
    from demur.sandbox.fleet.worker import FleetWorker

    with Repository(Path()) as repository:
        base = repository.commit(repository.default_branch() or "HEAD") or "HEAD"
        policy = load_policy(repository, base, Path(config) if config else None)

    def say(line: str) -> None:
        click.echo(one_line(line, 600), err=True)

    reviewers = WorkerReviewers(policy)
    worker = FleetWorker(repository.root, policy, kind, say, reviewers.call, reviewers.key_names())
    asyncio.run(worker.serve(slots or (_CALLS_AT_ONCE if kind == "calls" else os.cpu_count() or 1)))
