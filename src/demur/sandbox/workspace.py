"""A sandbox that holds a copy of a tree and its packages, in which a job runs or a writer edits the tree."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from demur.repo.checkout import Checkout
from demur.repo.masking import masked
from demur.sandbox.command import has_started, preamble
from demur.sandbox.isolation import run_script
from demur.sandbox.process import Finished
from demur.sandbox.sandbox import Sandbox


@dataclass(frozen=True)
class Workspace:
    sandbox: Sandbox
    placed: tuple[str, ...]
    """What demur put in the snapshot beside the tree."""
    checkout: Checkout

    @property
    def home(self) -> Path:
        return self.sandbox.folder / "home"

    def seen(self, path: Path) -> Path:
        """Where a program in the sandbox finds a file."""
        if not path.is_relative_to(self.sandbox.folder):
            return path
        part, *rest = path.relative_to(self.sandbox.folder).parts
        return self.sandbox.inside(part).joinpath(*rest)

    def run(self, argv: Sequence[str], env: Mapping[str, str], stdin: str) -> Finished:
        """Raises OSError when the sandbox does not start."""
        sandbox = self.sandbox
        (sandbox.folder / "out/stdin").write_bytes(stdin.encode(errors="replace"))  # a wrapper need not pass input on
        command = f"exec {shlex.join(argv)} < {shlex.quote(str(sandbox.inside('out') / 'stdin'))}\n"
        done = run_script(sandbox, preamble(sandbox, ".", env) + command)
        if done.exit_code and not has_started(sandbox):
            raise OSError(f"the sandbox did not start: {masked(done.stderr).strip()[-500:]}")
        if done.out_of_memory:
            return replace(done, stderr=f"It used more than {sandbox.settings.memory_mb} MB (sandbox.memory_mb).")
        return done
