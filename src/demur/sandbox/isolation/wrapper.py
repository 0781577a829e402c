"""The user's own command, such as `docker run`, confines a run. It is `sandbox.wrapper` with its fields filled in."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from demur.core.errors import UsageError
from demur.repo import unconfined
from demur.sandbox.isolation.visible import outermost
from demur.sandbox.sandbox import Sandbox

_VARIABLES = ("PATH", "HOME", "XDG_RUNTIME_DIR", "DOCKER_HOST", "DOCKER_CONTEXT", "CONTAINER_HOST")


@contextmanager
def launcher(sandbox: Sandbox) -> Iterator[list[str]]:
    if not sandbox.settings.wrapper:
        raise UsageError("sandbox.wrapper is empty.", 'Set it, such as `["docker", "run", "{mounts}", "IMAGE"]`.')
    yield list(_words(sandbox))


def remedy(complaint: str) -> str:
    return "Mend sandbox.wrapper: it must run the arguments that follow it, with {folder} at the same path."


def variables() -> dict[str, str]:
    """Those that the wrapper itself needs to find its daemon."""
    return {name: value for name, value in unconfined.environment().items() if name in _VARIABLES}


def _words(sandbox: Sandbox) -> Iterator[str]:
    values = {
        "folder": sandbox.folder,
        "network": "bridge" if sandbox.network else "none",
        "timeout": math.ceil(sandbox.timeout) + 1,
        "user": f"{os.getuid()}:{os.getgid()}",
    }
    for word in sandbox.settings.wrapper:
        if word == "{mounts}":
            yield from (f"--volume={path}:{path}" for path in sandbox.writable)
            yield from (f"--volume={path}:{path}:ro" for path in outermost([*sandbox.tools, *sandbox.readable]))
        else:
            yield re.sub(r"\{(\w+)\}", lambda found: str(values.get(found[1], found[0])), word)
