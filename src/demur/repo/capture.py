"""Turn a checkout that a writer has worked in back into a git tree."""

import os
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from demur.core.pin import Tree
from demur.repo.checkout import Checkout, attribute_lines, submodules_of
from demur.repo.files import decode
from demur.repo.git import Repository, working_in
from demur.repo.scratch import scratch_folder
from demur.stacks import is_litter

_LITTER_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")
# What the checkout did not convert goes back as it is.
_VERBATIM = b"* -filter -text -ident -working-tree-encoding\n"


class Captured(NamedTuple):
    tree: str
    left_out: list[str]
    """What was edited or added inside submodules, whose files no tree of this repository can hold."""


def capture(repository: Repository, tree: str, checkout: Checkout, placed: Collection[str]) -> Captured:
    """What `git add -A` would give in a snapshot of `tree`, less the `placed` paths, packages and caches.

    Those are deleted from the folder, and so is every `.git`. Git runs from a folder of its own that shares only the
    repository's objects and ignore rules, since a program that the snapshot names would run unconfined.
    """
    if (folder := checkout.folder).resolve() != folder:
        raise OSError("the copy was replaced by a link")
    files, edited = {*repository.entries(tree), *checkout.files}, set(checkout.edited())
    converted = {path: attributes for path, attributes in checkout.converted.items() if path in edited}
    _tidy(folder, "", {*files, *(str(parent) for path in files for parent in Path(path).parents)}, set(placed))
    with scratch_folder("index") as own:
        hashing = "sha256" if len(tree) == 64 else "sha1"
        repository.run("init", "--quiet", "--bare", "--template=", f"--object-format={hashing}", str(own))
        shutil.rmtree(own / "objects")
        (own / "objects").symlink_to(repository.common_dir / "objects")
        (own / "info").mkdir()
        (own / "info/attributes").write_bytes(_VERBATIM + attribute_lines(converted))
        (own / "info/exclude").symlink_to(repository.common_dir / "info/exclude")

        def git(*args: str, stdin: bytes = b"", within: Path = folder) -> bytes:
            return repository.run(*working_in(within, own), *args, stdin=stdin)

        left_out = []
        for submodule in submodules_of(repository, Tree(tree)):  # those that are not checked out too
            left_out += sorted(path for path in edited if path.startswith(f"{submodule}/"))
            if (within := folder / submodule).resolve() == within and within.is_dir():
                listing = os.fsdecode(git("ls-files", "-z", "--others", "--exclude-standard", within=within))
                paths = (f"{submodule}/{name}" for name in listing.split("\0")[:-1])
                left_out += [path for path in paths if path not in files and not (folder / path).is_symlink()]
        git("read-tree", tree)
        inside = tuple(f"{submodule}/" for submodule in checkout.submodules)
        if kept := [path for path in checkout.converted.keys() - edited if not path.startswith(inside)]:
            git("update-index", "--assume-unchanged", "-z", "--stdin", stdin=os.fsencode("\0".join(kept)))
        git("add", "--all")
        return Captured(decode(git("write-tree")).strip(), left_out)


def _tidy(folder: Path, prefix: str, tracked: set[str], placed: set[str]) -> None:
    for entry in list(os.scandir(folder)):
        path, is_folder = prefix + entry.name, entry.is_dir(follow_symlinks=False)
        is_special = not (is_folder or entry.is_symlink() or entry.is_file())  # git would wait for ever on a FIFO
        if not (is_special or path in placed or (path not in tracked and _is_litter(Path(entry)))):
            if is_folder:
                _tidy(Path(entry), f"{path}/", tracked, placed)
        elif is_folder:
            shutil.rmtree(entry)
        else:
            Path(entry).unlink()


def _is_litter(path: Path) -> bool:
    if path.name.lower() == ".git" or is_litter(path.name):
        return True
    return any(os.path.lexists(path / mark) for mark in _LITTER_MARKS)
