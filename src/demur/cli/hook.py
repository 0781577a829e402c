"""`demur hook`: check the work when a coding agent stops, or before a commit."""

import shutil
from pathlib import Path
from typing import Any

import click

from demur.cli.console import echo, print_outcome, showing_progress
from demur.cli.flags import base_flag, config_flag, ignored_config_flag
from demur.core.options import Options
from demur.integrations import hooks
from demur.integrations.hooks import settings as hook_settings
from demur.integrations.hooks.pre_commit import check_staged
from demur.integrations.hooks.settings import SETTINGS
from demur.repo.git import Repository

agent_argument = click.argument("agent", type=click.Choice(list(SETTINGS), case_sensitive=False), help="Which agent.")


@click.group
def hook_command() -> None:
    """Check an agent's work whenever it stops."""


@hook_command.command()
@agent_argument
@ignored_config_flag
def install(agent: str) -> None:
    """Add the Stop hook to an agent's settings here."""
    with Repository(Path()) as repository:
        changed = hook_settings.install(repository, agent)
    echo(f"Added the Stop hook to {SETTINGS[agent]}." if changed else f"{SETTINGS[agent]} has the hook already.")
    if agent == "codex":
        echo("Codex skips a hook until you trust it: start `codex` here, trust the folder, and approve it in /hooks.")
    if not shutil.which("demur"):
        echo("The hook runs `demur`, which is not on PATH. Put it there, as `uv tool install` does.")


@hook_command.command()
@agent_argument
@ignored_config_flag
def uninstall(agent: str) -> None:
    """Remove the Stop hook, and leave the other settings."""
    with Repository(Path()) as repository:
        changed = hook_settings.uninstall(repository, agent)
    echo(f"Removed the Stop hook from {SETTINGS[agent]}." if changed else f"{SETTINGS[agent]} has no hook of demur's.")


@hook_command.command()
@config_flag
def stop(config: str | None) -> int:
    """Answer the Stop event on standard input. Always exits with 0."""
    return hooks.stop(config)


@hook_command.command("pre-commit")
@base_flag
@config_flag
@click.option("--run", is_flag=True, help="Run the tests too.")
def pre_commit(run: bool, **flags: Any) -> int:
    """Check the branch and what is staged, as a git hook."""
    with showing_progress() as progress:
        outcome = check_staged(Options(no_run=not run, **flags), progress)
    return print_outcome(outcome, as_json=False) if outcome else 0
