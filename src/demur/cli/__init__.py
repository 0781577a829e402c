"""The command line. Errors become exit codes here and nowhere else."""

import errno
import importlib
import io
import os
import sys
from pathlib import Path
from typing import cast

import click

from demur.core.errors import UsageError
from demur.repo.files import REFUSALS
from demur.views.text import inert, width_of, wrapped

# As `--help` lists them. The command NAME is the function `NAME_command` of a module that is loaded only when used.
_GROUPS = {
    "Every day": ("check", "review", "show", "decide", "gate"),
    "Setting up": ("demo", "init", "doctor", "hook", "mcp"),
    "Tickets and builds": ("gaps", "case", "build", "fix", "resume"),
    "Pull requests and fleets": ("publish", "ci", "worker"),
    "Looking back": ("retro", "backlog", "dashboard"),
}
_COMMANDS = [name for names in _GROUPS.values() for name in names]
_UNLISTED = ("run-tool",)
# A command's module has its name, except for these.
_MODULES = {"check": "review", "ci": "publish", "fix": "build", "resume": "build"}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _GROUPS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{name:9}", each.get_short_help_str(80)) for name, each in commands.items() if each]
                )
        click.Command.format_options(self, ctx, formatter)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand as error:  # click suggests only commands that are loaded
            raise click.NoSuchCommand(error.command_name, possibilities=_COMMANDS, ctx=ctx) from None

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (*_COMMANDS, *_UNLISTED):
            return None
        name = cmd_name.replace("-", "_")
        module = importlib.import_module(f"demur.cli.{_MODULES.get(name, name)}")
        return cast(click.Command, getattr(module, f"{name}_command"))


_EXIT_CODES = """Exits with 0 when it passed, 1 when it failed, 2 on bad input, 3 when validation is incomplete, and 4
when a person has to decide."""


@click.group(cls=_Commands, epilog=_EXIT_CODES, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-C",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Run as if started in this folder.",
)
@click.version_option(package_name="demur")
def demur(folder: Path | None) -> None:
    """Decide whether a change may be accepted, without taking its author's word."""
    if folder:
        os.chdir(folder)


def main() -> int:
    try:
        return int(demur.main(prog_name="demur", standalone_mode=False) or 0)
    except click.ClickException as error:
        with io.StringIO() as shown:
            error.show(shown)
            click.echo(inert(shown.getvalue()), nl=False, err=True)
        return 2
    except UsageError as error:
        return _complain(2, error.cause, error.remedy)
    except click.Abort:
        return _complain(130, "Interrupted.", "The same command continues from here, and repeats nothing that is done.")
    except Exception as error:
        if os.environ.get("DEMUR_DEBUG"):
            import traceback

            click.echo(inert(traceback.format_exc()), nl=False, err=True)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            remedy = "Make room in the repository and in the temporary folder, and run the same command again."
            return _complain(3, "Validation is incomplete, because the disk is full.", remedy)
        if isinstance(error, OSError) and error.errno in REFUSALS and error.filename:
            remedy = "Make it and its folder readable and writable, and run the same command again."
            return _complain(2, f"Cannot use {error.filename}: {error.strerror}.", remedy)
        cause = f"Validation is incomplete, because of an internal error: {type(error).__name__}: {error}"
        return _complain(3, cause, "Run it again. If that does not help, report it with the output of DEMUR_DEBUG=1.")


def _complain(exit_code: int, cause: str, remedy: str) -> int:
    click.echo(wrapped(inert(f"demur: {cause}\n{remedy}"), width_of(sys.stderr)), err=True)
    return exit_code
