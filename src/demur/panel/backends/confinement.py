"""The sandboxes of a reviewer's CLI: one with the network in which the CLI runs, and one without for its shell.

Both see the snapshot and the installed packages, read-only, and nothing of the user's home, checkout or records.
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from demur.core.errors import UsageError
from demur.core.policy import SandboxPolicy
from demur.core.record import Record
from demur.panel.backends import Call, Tool, ToolError
from demur.repo import unconfined
from demur.repo.masking import masked
from demur.repo.scratch import remove, short_folder
from demur.sandbox.command import bounded, run_program
from demur.sandbox.isolation import choose_sandbox
from demur.sandbox.sandbox import Sandbox
from demur.sandbox.toolchains import find_toolchains
from demur.sandbox.variables import set_variables

_NO_CHECKOUT = Path("/run/demur/tree")
_SHELL_SECONDS = 30
_MOST_CHARACTERS = 40_000
_SHELL = "Read and search the project with a shell command, such as sed, grep or ls. It starts in a read-only copy."
_SHELL_SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}

_toolchains = cache(find_toolchains)


class _ShellCommand(Record, frozen=True):
    command: str


@cache
def kind_for(settings: SandboxPolicy) -> str:
    """This machine's own kind is preferred to a wrapper, whose image seldom suits the CLI. Raises UsageError."""
    try:
        return choose_sandbox(SandboxPolicy() if settings.wrapper and settings.kind != "none" else settings)
    except UsageError:
        return choose_sandbox(settings)


@contextmanager
def confined(call: Call, timeout: float, network: bool) -> Iterator[Sandbox]:
    """Raises UsageError if no sandbox works. Its own tree is empty, and hides the checkout."""
    root = (call.checkout and unconfined.distrust(call.checkout)) or _NO_CHECKOUT
    settings = replace(SandboxPolicy(), wrapper=call.confinement.wrapper)  # what the tests are granted is not for it
    folder = Path(tempfile.mkdtemp(dir=call.scratch)).resolve()
    sandbox = Sandbox(kind_for(call.confinement), settings, folder, root, timeout, network)
    set_variables(sandbox, _toolchains(root))
    sandbox.env["PATH"] = unconfined.environment().get("PATH", "")
    show(sandbox, [call.snapshot, *call.readable])
    try:
        with nullcontext() if sandbox.can_mount else short_folder() as sandbox.tmp:
            sandbox.env["TMPDIR"] = str(sandbox.inside("tmp"))
            yield sandbox
    finally:
        remove(folder)


def show(sandbox: Sandbox, paths: Iterable[Path]) -> None:
    """Make these readable at their own paths, even in the checkout."""
    for path in filter(Path.exists, paths):
        if sandbox.can_mount and path.is_relative_to(sandbox.root):
            sandbox.mounts.append((path, path))
        else:
            sandbox.readable.append(path)


def shell_for(call: Call) -> list[Tool]:
    """A shell that demur starts beside the CLI's sandbox, where there is one.

    The CLI's own shell would have its login and the network, unless a second sandbox could start inside the first.
    """
    is_possible = not call.workspace and kind_for(call.confinement) != "none"
    return [Tool("shell", _SHELL, _SHELL_SCHEMA, partial(_run_shell, call))] if is_possible else []


def _run_shell(call: Call, request: bytes) -> str:
    command = msgspec.json.decode(request, type=_ShellCommand).command
    with confined(call, _SHELL_SECONDS, network=False) as sandbox:
        script = 'exec 2>&1; exec "$(command -v bash || echo /bin/sh)" -c "$0"'
        done = run_program(sandbox, ["/bin/sh", "-c", script, command], {}, cwd=call.snapshot)
    output = bounded(masked(bounded(done.stdout, 10 * _MOST_CHARACTERS)), _MOST_CHARACTERS)
    if done.exit_code == 0 or (done.exit_code == 1 and not output):  # as when grep finds nothing
        return output or "No output."
    raise ToolError(f"{output}\n{'It was stopped.' if done.exit_code is None else f'Exit code {done.exit_code}.'}")
