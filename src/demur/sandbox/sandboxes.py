"""The ways to confine a run. Each turns a cell into the command line that starts the cell's script."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from demur.core.errors import UsageError
from demur.core.policy import SandboxPolicy
from demur.repo import unconfined
from demur.repo.scratch import remove, scratch_folder
from demur.sandbox.forwarding import forwarding
from demur.sandbox.process import Finished, run_process
from demur.sandbox.toolchains import SYSTEM, installations
from demur.sandbox.visible import outermost, private_files, without

_INSIDE = Path("/run/demur")
_RESERVE_BYTES = 2_000_000_000
_WRAPPER_VARIABLES = ("PATH", "HOME", "XDG_RUNTIME_DIR", "DOCKER_HOST", "DOCKER_CONTEXT", "CONTAINER_HOST")
_LINUX_SYSTEM = (*SYSTEM, Path("/etc/resolv.conf"), Path("/sys/devices/system/cpu"))
# Isolated, so that nothing of the snapshot or of the user's own Python is imported before the run is confined.
_LANDLOCK = "import sys; sys.path += sys.argv[1:2]; from demur.sandbox.landlock.launch import main; main(sys.argv[2:])"
_MACOS_SYSTEM = (
    "/System/Library /System/Cryptexes /System/Volumes/Preboot /Library/Apple /Library/Developer /Library/Frameworks "
    "/Library/Java /Applications/Xcode.app /private/var/db/timezone /private/var/db/dyld /private/var/select /dev"
)
_MACOS_RULES = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/"))
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"""
_MACOS_LOOPBACK = """(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"""
_MACOS_NETWORK = """(allow network* system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
"""


@dataclass
class Cell:
    """One run's folder, holding `tree`, `home`, `tmp`, `out` and `run.sh`, and what else the run may reach."""

    kind: str
    folder: Path
    root: Path
    timeout: float
    network: bool = False
    tools: list[Path] = field(default_factory=list)
    """Readable, except for the private files that lie beside programs."""
    readable: list[Path] = field(default_factory=list)
    mounts: list[tuple[Path, Path]] = field(default_factory=list)
    """Read-only, from a host path to another path inside."""
    overlays: list[tuple[Path, Path]] = field(default_factory=list)
    """The same, but writable, with the writes thrown away."""
    blanks: list[Path] = field(default_factory=list)
    """Folders inside that are covered with an empty one."""
    tmp: Path | None = None
    """A folder with a short path, which stands in for `tmp` where that cannot be mounted at /tmp."""

    def __post_init__(self) -> None:
        """If an earlier step ran in the folder, only its tree and home stay, and it may have left links."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for entry in self.folder.iterdir():
            if entry.is_symlink() or not entry.is_dir():
                entry.unlink()
            elif entry.name not in ("tree", "home"):
                remove(entry)
        for part in ("tree", "home", "tmp", "out"):
            (self.folder / part).mkdir(exist_ok=True)

    @property
    def can_mount(self) -> bool:
        return self.kind == "bubblewrap"

    @property
    def snapshot(self) -> Path:
        return self.folder / "tree"

    def needs_short_tmp(self, settings: SandboxPolicy) -> bool:
        """A wrapper without {mounts} promises to show only the cell's own folder."""
        return not self.can_mount and (self.kind != "wrapper" or "{mounts}" in settings.wrapper)

    @property
    def writable(self) -> list[Path]:
        return [self.folder, *([self.tmp] if self.tmp else [])]

    def inside(self, part: str) -> Path:
        """Where the run sees a part of its folder."""
        if not self.can_mount:
            return self.tmp if part == "tmp" and self.tmp else self.folder / part
        return {"tree": self.root, "tmp": Path("/tmp")}.get(part, _INSIDE / part)

    def outside(self, place: str) -> Path:
        """Where demur finds a path from the snapshot's root, or from the run's home if it starts with `~/`."""
        return self.folder / "home" / place[2:] if place.startswith("~/") else self.snapshot / place

    def seen(self, place: str) -> Path:
        """Where the run finds it."""
        return self.inside("home") / place[2:] if place.startswith("~/") else self.inside("tree") / place

    def write(self, place: str, content: bytes) -> None:
        if self.is_vacant(path := self.outside(place)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def is_vacant(self, path: str | Path) -> bool:
        """Whether something can go here in the snapshot, neither over the tree's own files nor through its links."""
        place = self.snapshot / path
        return Path(os.path.realpath(place)) == place and not os.path.lexists(place)

    def run(
        self, settings: SandboxPolicy, merge_output: bool = False, must_stop: Callable[[], bool] = lambda: False
    ) -> Finished:
        """Start the cell's script, confined. Raises OSError when that cannot be done, or it was filling the disk."""
        ports = () if self.network else settings.ports
        argv, env = self._launcher(settings, ports)
        reserves = {folder: _reserve(folder) for folder in self.writable}
        filled: list[Path] = []

        def is_filling() -> bool:
            with suppress(OSError):
                filled.extend(folder for folder in reserves if shutil.disk_usage(folder).free < reserves[folder])
            return bool(filled)

        with forwarding(self.folder / "out/ports", ports) if ports and self.can_mount else nullcontext():
            done = run_process(
                argv,
                cwd=self.folder,
                env=env,
                timeout=self.timeout,
                merge_output=merge_output,
                max_memory=settings.memory_mb * 2**20,
                must_stop=lambda: is_filling() or must_stop(),
            )
        if filled:
            raise OSError(f"the disk that holds {filled[0].parent} was almost full, so it was stopped")
        return done

    def _launcher(self, settings: SandboxPolicy, ports: Sequence[int]) -> tuple[list[str], dict[str, str]]:
        """The command line, and the environment of the confining program. The script sets the run's own."""
        script = ["/bin/sh", str(self.inside("run.sh"))]
        match self.kind:
            case "bubblewrap":
                listener = _port_listener(self, ports) if ports else []
                return [unconfined.which("bwrap") or "bwrap", *_bubblewrap(self), *listener, *script], {}
            case "landlock":
                return [*_landlock(self, ports), *script], {}
            case "sandbox-exec":
                return ["/usr/bin/sandbox-exec", "-p", macos_profile(self), *script], {}
            case "wrapper":
                env = {name: value for name, value in unconfined.environment().items() if name in _WRAPPER_VARIABLES}
                return [*_wrapper(self, settings.wrapper), *script], env
        return script, {}


def _reserve(folder: Path) -> int:
    """The bytes that a run must leave free on a folder's disk."""
    return min(_RESERVE_BYTES, shutil.disk_usage(folder).free // 4)


class NoSandbox(UsageError):
    """None was named, and none of those that demur tries works on this machine."""


def choose_sandbox(settings: SandboxPolicy) -> str:
    """The kind to use. One that the user asked for is never swapped for another, and "none" has to be asked for."""
    if settings.kind != "auto" or settings.wrapper:
        kind: str = "wrapper" if settings.kind == "auto" else settings.kind
        if kind != "none" and (trouble := diagnose(kind, settings)):
            raise trouble
        return kind
    troubles = []
    for kind in ("sandbox-exec",) if sys.platform == "darwin" else ("bubblewrap", "landlock"):
        if not (trouble := diagnose(kind, settings)):
            return kind
        troubles.append(trouble)
    causes = " ".join(f"{trouble.cause.rstrip('.')}." for trouble in troubles)
    raise NoSandbox(f"No sandbox works here. {causes}", troubles[0].remedy)


def diagnose(kind: str, settings: SandboxPolicy) -> UsageError | None:
    """Why this kind of sandbox cannot be used here and what mends it, found by starting it. None when it works."""
    if kind == "bubblewrap" and not unconfined.which("bwrap"):
        remedy = "Install it (Linux only): `sudo apt install bubblewrap` or `sudo dnf install bubblewrap`."
        return UsageError("bubblewrap is not installed.", remedy)
    if kind == "wrapper" and not settings.wrapper:
        return UsageError("sandbox.wrapper is empty.", 'Set it, such as `["docker", "run", "{mounts}", "IMAGE"]`.')
    with scratch_folder("probe") as folder:
        cell = Cell(kind, folder, _INSIDE / "tree", timeout=120)
        (cell.folder / "run.sh").write_text("echo started\n")
        try:
            done = cell.run(settings)
        except OSError as error:
            complaint = str(error)
        else:
            if done.exit_code == 0 and "started" in done.stdout:
                return None
            complaint = done.stderr.strip()[-500:] or "it did not run the command that it was given"
    return UsageError(f"The {kind} sandbox does not start: {complaint}", _remedy(kind, complaint))


def _remedy(kind: str, complaint: str) -> str:
    if kind == "wrapper":
        return "Mend sandbox.wrapper: it must run the arguments that follow it, with {folder} at the same path."
    if kind == "sandbox-exec":
        return 'It needs macOS, and cannot start inside another sandbox. Elsewhere, set `sandbox.kind = "auto"`.'
    if kind == "landlock":
        return "It needs Linux 5.19 or later, with `landlock` in the kernel's `lsm=` list. Otherwise use bubblewrap."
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


def _bubblewrap(cell: Cell) -> Iterator[str]:
    yield from ("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
    if cell.network:
        yield "--share-net"
    yield from ("--proc", "/proc", "--dev", "/dev", "--bind", str(cell.folder / "tmp"), "/tmp")
    for path in outermost([*_LINUX_SYSTEM, *cell.tools, *cell.readable]):
        if path in SYSTEM and path.is_symlink():
            yield from ("--symlink", str(path.readlink()), str(path))
        elif not path.is_relative_to(cell.root):
            yield from ("--ro-bind", str(path), str(path))
    for path in private_files(cell.tools, cell.readable):
        yield from ("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", os.devnull, str(path))
    for part in ("tree", "home", "out", "run.sh"):
        yield from ("--bind", str(cell.folder / part), str(cell.inside(part)))
    for source, target in cell.mounts:
        yield from ("--ro-bind", str(source), str(target))
    for source, target in cell.overlays:
        yield from ("--overlay-src", str(source), "--tmp-overlay", str(target))
    for path in cell.blanks:
        yield from ("--tmpfs", str(path))
    yield from ("--remount-ro", "/", "--chdir", "/")


@cache
def can_overlay(folder: Path) -> bool:
    """It takes bubblewrap 0.11, Linux 5.11 and a file system that allows it."""
    overlay = ["--overlay-src", str(folder), "--tmp-overlay", str(folder)]
    probe = [
        "bwrap",
        "--unshare-user",
        "--ro-bind",
        "/",
        "/",
        *overlay,
        "/bin/sh",
        "-c",
        ': > "$0"/.probe',
        str(folder),
    ]
    return subprocess.run(probe, env=unconfined.environment(), capture_output=True).returncode == 0


def _port_listener(cell: Cell, ports: Sequence[int]) -> list[str]:
    python = Path(sys.executable).resolve()
    cell.tools += installations([python.parent])
    program = Path(__file__).with_name("forwarding.py").read_text()
    return [str(python), "-I", "-S", "-c", program, str(cell.inside("out") / "ports"), ",".join(map(str, ports))]


def _landlock(cell: Cell, ports: Sequence[int]) -> list[str]:
    hidden = {*private_files(cell.tools, cell.readable), cell.root}
    readable, listable = without([*_LINUX_SYSTEM, *cell.tools], hidden)
    grants = {"writable": cell.writable, "readable": readable + cell.readable, "listable": listable}
    file = cell.folder / "grants.json"
    file.write_text(json.dumps(grants | {"network": cell.network, "ports": ports}, default=str))
    return [sys.executable, "-I", "-S", "-c", _LANDLOCK, str(Path(__file__).parents[2]), str(file)]


def macos_profile(cell: Cell) -> str:
    def within(path: Path) -> str:
        return f"(subpath {json.dumps(str(path), ensure_ascii=False)})"

    readable = outermost([*SYSTEM, *map(Path, _MACOS_SYSTEM.split()), *cell.tools, *cell.readable])
    own = " ".join(map(within, cell.writable))
    return (
        _MACOS_RULES
        + "".join(f"(allow file-read* {within(path)})\n" for path in readable)
        + "".join(f"(deny file-read* {within(path)})\n" for path in private_files(cell.tools, cell.readable))
        + f"(allow file-read* file-write* {own})\n(allow network-bind network-outbound {own})\n"
        + (_MACOS_NETWORK if cell.network else _MACOS_LOOPBACK)
    )


def _wrapper(cell: Cell, words: Iterable[str]) -> Iterator[str]:
    values = {
        "folder": cell.folder,
        "network": "bridge" if cell.network else "none",
        "timeout": math.ceil(cell.timeout) + 1,
        "user": f"{os.getuid()}:{os.getgid()}",
    }
    for word in words:
        if word == "{mounts}":
            yield from (f"--volume={path}:{path}" for path in cell.writable)
            yield from (f"--volume={path}:{path}:ro" for path in outermost([*cell.tools, *cell.readable]))
        else:
            yield re.sub(r"\{(\w+)\}", lambda found: str(values.get(found[1], found[0])), word)
