"""A furnished cell in which a writer edits the tree."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from demur.core.policy import SandboxPolicy
from demur.repo.checkout import Checkout
from demur.repo.masking import masked
from demur.sandbox.command import has_started, preamble
from demur.sandbox.process import Finished
from demur.sandbox.sandboxes import Cell


@dataclass(frozen=True)
class Workspace:
    cell: Cell
    env: dict[str, str]
    leading: list[Path]
    settings: SandboxPolicy
    placed: tuple[str, ...]
    """What demur put in the snapshot beside the tree."""
    checkout: Checkout

    @property
    def home(self) -> Path:
        return self.cell.folder / "home"

    def seen(self, path: Path) -> Path:
        """Where a program in the cell finds a file."""
        if not path.is_relative_to(self.cell.folder):
            return path
        part, *rest = path.relative_to(self.cell.folder).parts
        return self.cell.inside(part).joinpath(*rest)

    def run(self, argv: Sequence[str], env: Mapping[str, str], stdin: str) -> Finished:
        """Raises OSError when the sandbox does not start."""
        cell = self.cell
        given = cell.folder / "out/stdin"  # a file, since a wrapper need not pass its input on
        given.write_bytes(stdin.encode(errors="replace"))
        start = f"exec {shlex.join(argv)} < {shlex.quote(str(self.seen(given)))}\n"
        (cell.folder / "run.sh").write_bytes(
            os.fsencode(preamble(cell, ".", {**self.env, **env}, self.leading) + start)
        )
        done = cell.run(self.settings)
        if done.exit_code and not has_started(cell):
            raise OSError(f"the sandbox did not start: {masked(done.stderr).strip()[-500:]}")
        if done.out_of_memory:
            return replace(done, stderr=f"It used more than {self.settings.memory_mb} MB (sandbox.memory_mb).")
        return done
