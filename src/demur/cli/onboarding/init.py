"""Write a first policy from what the project's own files say."""

from collections.abc import Sequence
from pathlib import Path

from demur.core.errors import UsageError
from demur.core.pin import Tree
from demur.core.policy import Check
from demur.core.record import Record
from demur.experiments.checks import is_suite
from demur.experiments.checks.detection import detect
from demur.repo.config.policy import POLICY_FILE
from demur.repo.config.toml import inline_toml
from demur.repo.config.user import trust
from demur.repo.git import Repository
from demur.repo.worktree import WorkingTree
from demur.stacks.common.project import Sources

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


def write_policy(folder: Path) -> NewPolicy:
    with Repository(folder) as repository:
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
