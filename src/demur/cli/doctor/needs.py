"""Try in a sandbox what test suites commonly need of a machine."""

import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from demur.core.pin import Tree
from demur.core.policy import SandboxPolicy
from demur.core.runs import RunJob
from demur.experiments.checks.causes import last_words
from demur.repo.scratch import scratch_folder, short_folder
from demur.sandbox.command import execute
from demur.sandbox.sandbox import Sandbox
from demur.sandbox.toolchains import find_toolchains
from demur.sandbox.variables import set_variables

_SECONDS = 60
_NOT_FOUND = 127
_COMPILE = "printf '#include <stdio.h>\\nint main(void) { return 0; }\\n' > trial.c && cc trial.c -o trial && ./trial"
_CONNECT = "s = socket({0}); s.bind({1}); s.listen(); socket({0}).connect(s.getsockname()); s.accept()"
_IN_PYTHON = {
    "a temporary file": "mkstemp(dir=environ['TMPDIR'])",
    "a terminal": "ours, theirs = openpty(); write(theirs, b'x'); read(ours, 1); get_terminal_size(theirs)",
    "a TCP socket": _CONNECT.format("AF_INET", "('127.0.0.1', 0)"),
    "a socket file": _CONNECT.format("AF_UNIX", "mkdtemp() + '/listener'"),
}
_IMPORTS = "from os import *; from socket import *; from tempfile import *; "


def try_needs(kind: str, settings: SandboxPolicy, root: Path) -> Iterator[tuple[str, str | None]]:
    """Each need, and why it is not met, if it is not. One whose program is not installed is left out."""
    is_wrapped, tools = kind == "wrapper", find_toolchains(root)
    python = "python3" if is_wrapped else sys.executable
    commands = {need: shlex.join([python, "-ISc", _IMPORTS + code]) for need, code in _IN_PYTHON.items()}
    commands |= {"a C compiler": _COMPILE} if is_wrapped or shutil.which("cc") else {}
    for need, command in commands.items():
        with scratch_folder("need") as folder:
            sandbox = Sandbox(kind, settings, folder, root, _SECONDS, settings.network)
            sandbox.readable += [] if is_wrapped else [Path(sys.prefix), Path(sys.base_prefix)]
            with nullcontext() if sandbox.can_mount or is_wrapped else short_folder() as sandbox.tmp:
                set_variables(sandbox, tools)
                run = execute(sandbox, RunJob(Tree(""), command, _SECONDS))
        if not (is_wrapped and run.exit_code == _NOT_FOUND):
            yield need, None if run.exit_code == 0 else run.problem or last_words(run)
