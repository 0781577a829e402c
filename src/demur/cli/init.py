"""`demur init`: write a first policy from what the project's own files say, and a CI job if asked."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from demur.cli.console import print_result
from demur.cli.flags import json_flag
from demur.core.errors import UsageError
from demur.core.pin import Tree
from demur.core.policy import Check
from demur.core.record import Record
from demur.experiments.checks import is_suite
from demur.experiments.checks.detection import detect
from demur.integrations.ci.workflow import plan_workflow
from demur.repo.config.policy import POLICY_FILE
from demur.repo.config.user import inline_toml, trust
from demur.repo.files import writing
from demur.repo.git import Repository
from demur.repo.worktree import WorkingTree
from demur.stacks.common.project import Sources
from demur.views.text import one_line

_TEMPLATE = """\
# demur's policy. A change is reviewed under the copy in its base commit. `demur doctor` tests it.

[tests]
{command}
# setup = "make install"   # installs dependencies, with the network open; otherwise the installed ones are used
{checks}
[review]
# author = "anthropic"     # whose model writes the changes here; that family does not review them
# same_family = true       # let it review when there is no other, and say so on each verdict

# With no reviewer listed, demur uses the agent CLIs that are logged in and the API keys that are set.
# [reviewers.gpt]
# backend = "codex"        # claude, codex, gemini, api, command or inbox
"""
_NO_COMMAND = '# command = "./run-tests {junit}"   # a shell command; {junit} is where it writes JUnit XML'


class NewPolicy(Record, frozen=True):
    path: str
    checks: tuple[Check, ...]
    has_tests: bool


def _write_policy(repository: Repository) -> NewPolicy:
    checks = detect(Sources(repository, Tree(WorkingTree(repository).tree())))
    path, content = repository.root / POLICY_FILE, _policy_text(checks).encode()
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        raise UsageError(f"{path} already exists.", "Edit it, or remove it and run `demur init` again.") from None
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.", "Make the folder writable.") from None
    try:
        trust(repository.common_dir, content)
    except (UsageError, OSError):
        path.unlink()
        raise
    return NewPolicy(str(path), checks, any(map(is_suite, checks)))


def _policy_text(checks: Sequence[Check]) -> str:
    suites = list(filter(is_suite, checks))
    # tests.command runs on every change, so in a monorepo even the root's suite is a check with paths.
    main = suites[0] if len(suites) == 1 and suites[0].cwd == "." else None
    return _TEMPLATE.format(
        command=f"command = {inline_toml(main.command)}" if main else _NO_COMMAND,
        checks="".join(_table(check) for check in checks if check is not main),
    )


def _table(check: Check) -> str:
    keys = {"name": check.name, "command": check.command, "cwd": check.cwd, "paths": check.paths}
    lines = (f"{key} = {inline_toml(value)}\n" for key, value in keys.items() if value not in (".", ()))
    return "\n[[checks]]\n" + "".join(lines)


@click.command
@click.option(
    "--ci",
    type=click.Choice(["auto", "github", "gitlab"], False),
    is_flag=False,
    flag_value="auto",
    help="Also write a CI job that reviews pull requests.",
)
@click.option("--from", "source", metavar="URL", help="The git URL from which that job installs demur.")
@json_flag
def init_command(ci: str | None, source: str | None, as_json: bool) -> None:
    """Write a demur.toml for this project's stack."""
    with Repository(Path()) as repository:
        if ci or source:
            return _with_workflow(repository, ci or "auto", source, as_json)
        written = _write_policy(repository)
    return print_result(written, "\n".join(_account_of(written)), as_json)


def _account_of(written: NewPolicy) -> Iterator[str]:
    yield f"Wrote {one_line(written.path)}"
    column = max((len(check.name) for check in written.checks), default=0)
    for check in written.checks:
        yield f"  {click.style(one_line(check.name).ljust(column), bold=True)}  {one_line(check.command)}"
    if not written.has_tests:
        yield "  No tests were found. If there are some, set `tests.command` in it."
    yield "Next: run `demur doctor`, commit the file, and run `demur review` on a change."


def _with_workflow(repository: Repository, service: str, source: str | None, as_json: bool) -> None:
    files, steps = plan_workflow(repository, service, source)
    paths = [] if (repository.root / POLICY_FILE).exists() else [_write_policy(repository).path]
    for path, workflow in files.items():
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(workflow)
        paths.append(str(path))
    steps = (f"In {POLICY_FILE}, set `review.author`.", *steps)
    numbered = (f"  {number}. {step}" for number, step in enumerate(steps, 1))
    text = "\n".join([*(f"Wrote {one_line(path)}" for path in paths), "Next:", *numbered])
    print_result({"schema": 1, "paths": paths, "next": steps}, text, as_json)
