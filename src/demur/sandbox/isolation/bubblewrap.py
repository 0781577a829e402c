"""Bubblewrap gives a run its own processes, mounts and loopback. It needs Linux with user namespaces."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from demur.core.errors import UsageError
from demur.repo import unconfined
from demur.sandbox.isolation import forwarding
from demur.sandbox.isolation.visible import LINUX_SYSTEM, outermost, private_files
from demur.sandbox.sandbox import Sandbox
from demur.sandbox.toolchains import SYSTEM, installations


@contextmanager
def launcher(sandbox: Sandbox) -> Iterator[list[str]]:
    if not (bwrap := unconfined.which("bwrap")):
        install = "Install it (Linux only): `sudo apt install bubblewrap` or `sudo dnf install bubblewrap`."
        raise UsageError("bubblewrap is not installed.", install)
    if not sandbox.ports:
        yield [bwrap, *_options(sandbox)]
        return
    python = Path(sys.executable).resolve()
    sandbox.tools += installations([python.parent])
    listener = [str(python), "-I", "-S", "-c", Path(forwarding.__file__).read_text(), f"{sandbox.inside('out')}/ports"]
    with forwarding.forwarding(sandbox.folder / "out/ports", sandbox.ports):
        yield [bwrap, *_options(sandbox), *listener, ",".join(map(str, sandbox.ports))]


def remedy(complaint: str) -> str:
    if re.search("uid map|RTM_NEWADDR", complaint):
        return (
            "AppArmor restricts user namespaces, as on Ubuntu 24.04. Give bwrap a profile with the `userns` rule, or "
            "run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
        )
    return (
        "Allow user namespaces: `sudo sysctl user.max_user_namespaces=15000` (on Debian also "
        "`kernel.unprivileged_userns_clone=1`). Start a container with `--security-opt seccomp=unconfined "
        "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
    )


@cache
def can_overlay(folder: Path) -> bool:
    """It takes bubblewrap 0.11, Linux 5.11 and a file system that allows it."""
    options = ["--unshare-user", "--ro-bind", "/", "/", "--overlay-src", str(folder), "--tmp-overlay", str(folder)]
    probe = ["bwrap", *options, "/bin/sh", "-c", ': > "$0"/.probe', str(folder)]
    return subprocess.run(probe, env=unconfined.environment(), capture_output=True).returncode == 0


def _options(sandbox: Sandbox) -> Iterator[str]:
    yield from ("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
    if sandbox.network:
        yield "--share-net"
    yield from ("--proc", "/proc", "--dev", "/dev", "--bind", str(sandbox.folder / "tmp"), "/tmp")
    for path in outermost([*LINUX_SYSTEM, *sandbox.tools, *sandbox.readable]):
        if path in SYSTEM and path.is_symlink():
            yield from ("--symlink", str(path.readlink()), str(path))
        elif not path.is_relative_to(sandbox.root):
            yield from ("--ro-bind", str(path), str(path))
    for path in private_files(sandbox.tools, sandbox.readable):
        yield from ("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", os.devnull, str(path))
    for part in ("tree", "home", "out", "run.sh"):
        yield from ("--bind", str(sandbox.folder / part), str(sandbox.inside(part)))
    for source, target in sandbox.mounts:
        yield from ("--ro-bind", str(source), str(target))
    for source, target in sandbox.overlays:
        yield from ("--overlay-src", str(source), "--tmp-overlay", str(target))
    for path in sandbox.blanks:
        yield from ("--tmpfs", str(path))
    yield from ("--remount-ro", "/", "--chdir", "/")
