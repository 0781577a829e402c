"""Compile a project's dependencies once, and start each run with a copy of the result.

A seed is built from a tree's manifests alone, and serves only trees with the same manifests. So no code under review
writes to a seed, and none of it is ever taken from one.
"""

import posixpath
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from demur.change.git import Repository
from demur.execution.sandboxes import Cell
from demur.records.runs import RunJob


@dataclass(frozen=True)
class Compiler:
    command: str
    """A pattern for the commands that gain from the seed."""
    flags: str
    """A pattern for those of their arguments that decide what is compiled."""
    manifests: tuple[str, ...]
    """File names. The first must be in the job's folder."""
    script: str
    """Its `keep_manifests` deletes the tree's other files, but for those that the given tests of `find` spare."""
    cache: str
    """Where the result lies in a cell's folder."""
    needs_mount: bool = False
    """The result is good only at the paths where it was built."""


# A test that imports all that the project does, since `go test` also vets every package behind it.
_GO = Compiler(
    command=r"\b(go +test|gotestsum|make)\b",
    flags=r"(?<= )-(?:race|trimpath|tags[= ][\w,.]+)(?!\S)",
    manifests=("go.mod", "go.sum", "go.work", "go.work.sum", "modules.txt"),
    script=r"""
list() { go list -e -buildvcs=false $flags "$@"; }
used=$(list -f '{{join .Imports " "}} {{join .TestImports " "}} {{join .XTestImports " "}}' ./...)
outside=$(list -f '{{if and .Dir (not .Incomplete)}}{{.Dir}}/ {{.ImportPath}}{{end}}' testing $used | grep -vF "$top/")
keep_manifests
echo "$outside" | awk 'BEGIN { print "package seed" } { print "import _ \"" $NF "\"" }' > seed_test.go
go test $flags -count=1 -exec=true .
""",
    cache="home/.cache/go-build",
)
# Cargo goes by dates, so the result is made older than any file of a snapshot. The stubs' own programs are dropped.
_CARGO = Compiler(
    command=r"\bcargo +(test|nextest)\b",
    flags=r"(?<= )(?:--(?:workspace|all|all-features|no-default-features|release)|(?:--features|-p)[= ][\w,/-]+)(?!\S)",
    manifests=("Cargo.toml", "Cargo.lock", "config.toml", "config", "rust-toolchain.toml", "rust-toolchain"),
    script=r"""
keep_manifests ! \( -type f -name '*.rs' \)
find "$top" -type f -name '*.rs' -exec sh -c 'for stub; do echo "fn main() { }" > "$stub"; done' sh {} +
cargo test $flags --no-run || test -d target  # a part is better than nothing
find target -type f -perm -100 ! -path '*/deps/*' ! -path '*/build/*' -delete
find target -exec touch -h -t 200001010000 {} +
""",
    cache="tree/{cwd}/target",
    needs_mount=True,
)


@dataclass(frozen=True)
class Seed:
    script: str
    """What builds it, from the root of a snapshot."""
    manifests: dict[str, bytes | None]
    cache: str

    def plant(self, built: Path, cell: Cell) -> None:
        source, target = built / self.cache, cell.folder / self.cache
        if source.resolve() == source and source.is_dir() and cell.is_vacant(target):
            shutil.copytree(source, target, symlinks=True)


def seeds_for(repository: Repository, job: RunJob, can_mount: bool) -> Iterator[Seed]:
    cwd = posixpath.normpath(job.cwd)
    for compiler in (_GO, _CARGO):
        if not re.search(compiler.command, job.command) or (compiler.needs_mount and not can_mount):
            continue
        paths = [path for path in repository.modes(job.tree) if posixpath.basename(path) in compiler.manifests]
        if posixpath.normpath(f"{cwd}/{compiler.manifests[0]}") in paths:
            manifests = {path: repository.read(job.tree, path) for path in paths}
            yield Seed(_script(compiler, job.command, cwd), manifests, compiler.cache.format(cwd=cwd))


def _script(compiler: Compiler, command: str, cwd: str) -> str:
    flags = " ".join(re.findall(compiler.flags, command))
    others = " ".join(f"! -name {name}" for name in compiler.manifests)
    return (
        f"set -e; top=$PWD; flags={shlex.quote(flags)}; cd {shlex.quote(f'./{cwd}')}\n"
        f'keep_manifests() {{ find "$top" ! -type d {others} "$@" -delete; }}{compiler.script}'
    )
