"""Landlock and seccomp confine a run with no privilege. The program that applies them is `demur.sandbox.landlock`."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from demur.sandbox.isolation.visible import LINUX_SYSTEM, private_files, without
from demur.sandbox.sandbox import Sandbox

# Isolated, so that nothing of the snapshot or of the user's own Python is imported before the run is confined.
_PYTHON = [sys.executable, "-I", "-S"]
_PROGRAM = "import sys; sys.path += sys.argv[1:2]; from demur.sandbox.landlock.launch import main; main(sys.argv[2:])"


@contextmanager
def launcher(sandbox: Sandbox) -> Iterator[list[str]]:
    hidden = {*private_files(sandbox.tools, sandbox.readable), sandbox.root}
    readable, listable = without([*LINUX_SYSTEM, *sandbox.tools], hidden)
    grants = {"writable": sandbox.writable, "readable": readable + sandbox.readable, "listable": listable}
    (shared_memory := sandbox.folder / "shm").mkdir(exist_ok=True)
    others = {"shared_memory": shared_memory, "network": sandbox.network, "ports": sandbox.ports}
    file = sandbox.folder / "grants.json"
    file.write_text(json.dumps(grants | others, default=str))
    yield [*_PYTHON, "-c", _PROGRAM, str(Path(__file__).parents[3]), str(file)]


def remedy(complaint: str) -> str:
    return "It needs Linux 5.19 or later, with `landlock` in the kernel's `lsm=` list. Otherwise use bubblewrap."
