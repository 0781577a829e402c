"""One run's sandbox: its folder, its variables, and what else it may reach. `isolation` enforces it.

A *place* is a path from the snapshot's root, or from the run's own home folder if it starts with `~/`.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from demur.core.policy import SandboxPolicy
from demur.repo.scratch import remove

_MOUNTED_AT = Path("/run/demur")


@dataclass
class Sandbox:
    kind: str
    settings: SandboxPolicy
    folder: Path
    """Holds `tree` (the snapshot), `home`, `tmp`, `out` and `run.sh`."""
    root: Path
    """The user's checkout."""
    timeout: float
    network: bool = False
    env: dict[str, str] = field(default_factory=dict)
    programs: list[Path] = field(default_factory=list)
    """Folders that go first on PATH."""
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

    @property
    def ports(self) -> tuple[int, ...]:
        """Those of the host's loopback that are opened to a run without a network."""
        return () if self.network else tuple(self.settings.ports)

    @property
    def writable(self) -> list[Path]:
        return [self.folder, *([self.tmp] if self.tmp else [])]

    def inside(self, part: str) -> Path:
        """Where the run sees a part of its folder."""
        if not self.can_mount:
            return self.tmp if part == "tmp" and self.tmp else self.folder / part
        return {"tree": self.root, "tmp": Path("/tmp")}.get(part, _MOUNTED_AT / part)

    def outside(self, place: str) -> Path:
        """Where demur finds a place."""
        return self.folder / "home" / place[2:] if place.startswith("~/") else self.snapshot / place

    def seen(self, place: str) -> Path:
        """Where the run finds a place."""
        return self.inside("home") / place[2:] if place.startswith("~/") else self.inside("tree") / place

    def write(self, place: str, content: bytes) -> None:
        if self.is_vacant(path := self.outside(place)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def is_vacant(self, path: str | Path) -> bool:
        """Whether something can go here in the snapshot, neither over the tree's own files nor through its links."""
        place = self.snapshot / path
        return Path(os.path.realpath(place)) == place and not os.path.lexists(place)

    def link(self, place: str, source: Path) -> None:
        """Show a file or folder of the host's at a place, unless something is there."""
        if self.is_vacant(path := self.outside(place)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(source)
            self.readable.append(source)

    def apply(self, values: Mapping[str, str]) -> None:
        """Set a stack's variables and write its files. A list of paths goes before the one that is already set."""
        for name, template in values.items():
            value = template.replace("{tree}", str(self.inside("tree"))).replace("{home}", str(self.inside("home")))
            if name.startswith("~/"):
                self.write(name, value.encode())
            elif name.endswith("PATH") and self.env.get(name):
                self.env[name] = os.pathsep.join([value, self.env[name]])
            else:
                self.env[name] = value
