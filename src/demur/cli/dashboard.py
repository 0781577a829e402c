"""`demur dashboard`: chart past reviews in one HTML file."""

from pathlib import Path

import click

from demur.cli.console import echo
from demur.core.errors import UsageError
from demur.repo.files import read_file, write_atomically
from demur.repo.git import Repository
from demur.repo.store.state import state_folder
from demur.views.text import inert
from demur.workflows.retro.dashboard import dashboard
from demur.workflows.retro.log import read_log

# Tells a page that demur wrote from any other file.
_HEAD = b"""style-src 'unsafe-inline'">\n<title>Reviews of """


@click.command
@click.option(
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write it here.  [default: dashboard.html, with demur's records]",
)
def dashboard_command(output: Path | None) -> None:
    """Chart past reviews and score the reviewers, in one HTML file."""
    with Repository.around(Path()) as repository:
        state, project = state_folder(repository), repository.root.name if repository else "artifacts"
    page, path = dashboard(read_log(state), project).encode(errors="replace"), output or state / "dashboard.html"
    remedy = "Name another file with --output."
    # An empty file, as `mktemp` leaves, may be written over too.
    if path.is_file() and (content := read_file(path, remedy=remedy)) and _HEAD not in content[:1000]:
        raise UsageError(f"{path} exists, and demur did not write it.", f"Remove it, or {remedy.lower()}")
    try:
        if output:  # it may be a link or a pipe, which replacing would destroy
            output.write_bytes(page)
        else:
            write_atomically(path, page)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.", remedy) from None
    echo(inert(f"Wrote {path.absolute()}"))
