"""Write a throwaway git folder that holds one commit's history and tags, and nothing else of the user's repository."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from demur.core.pin import Tree
from demur.repo.commits import EMAIL, NAME
from demur.repo.files import decode
from demur.repo.git import Repository
from demur.repo.git_process import start_git
from demur.repo.snapshot import Snapshot

BRANCH = "refs/heads/demur"

# demur resets access times to see what a run reads, which alters each file's change time.
_CONFIG = "[core]\n\trepositoryformatversion = {version}\n\tbare = false\n\ttrustctime = false\n[gc]\n\tauto = 0\n"
_SHA256 = "[extensions]\n\tobjectformat = sha256\n"


class History(NamedTuple):
    commit: str
    tags: bytes
    """A line of hash and name for each tag on the commit or on an ancestor."""
    shallow: bytes
    """The commits at which a shallow clone ends."""


class SharedObjects(NamedTuple):
    """The history of an ancestor, which is copied once for many runs."""

    commit: str
    folder: Path


def history_of(repository: Repository, commit: str) -> History:
    tags = repository.run("for-each-ref", f"--merged={commit}", "--format=%(objectname) %(refname)", "refs/tags")
    shallow = repository.common_dir / "shallow"
    return History(commit, tags, shallow.read_bytes() if shallow.exists() else b"")


def write_git_folder(
    repository: Repository, tree: Tree, history: History, shared: SharedObjects | None, snapshot: Snapshot
) -> None:
    """Its HEAD is the history's commit, or a child of that if the tree differs. Raises OSError."""
    commit, folder = history.commit, snapshot.folder / ".git"
    for name in ("objects/info", "refs/heads", "refs/tags", "info"):
        (folder / name).mkdir(parents=True)
    is_sha256 = len(commit) == 64
    (folder / "config").write_text(_CONFIG.format(version=int(is_sha256)) + _SHA256 * is_sha256)
    (folder / "HEAD").write_text(f"ref: {BRANCH}\n")
    (folder / BRANCH).write_text(f"{commit}\n")
    (folder / "packed-refs").write_bytes(history.tags)
    if history.shallow:
        (folder / "shallow").write_bytes(history.shallow)
    if shared:
        (folder / "objects/info/alternates").write_bytes(bytes(shared.folder) + b"\n")

    own = repository.peeled(commit, "tree")
    if not (files := repository.peeled(tree.hash, "tree")):
        raise OSError(f"git does not have the tree {tree.hash}")
    tags = [line.split()[0].decode() for line in history.tags.splitlines()]
    packs = [[commit, files, *tags, *([f"^{shared.commit}"] if shared else [])]]
    if shared and repository.promisor:  # the clone may have lacked these files when the shared objects were copied
        packs.append([files])
    _write_packs(repository, packs, snapshot)
    if tree.edits or files != own:
        repository.run_in(snapshot.folder, "fast-import", "--quiet", stdin=_child(repository, commit, files, tree))


def _write_packs(repository: Repository, packs: list[list[str]], snapshot: Snapshot) -> None:
    """One for each list of revisions."""
    objects, content, known = ".git/objects", repr(packs), snapshot.earlier.contents if snapshot.earlier else {}
    wanted = {path: content for path in known if known[path] == content}
    if not wanted or snapshot.take(wanted) != wanted.keys():
        for revisions in packs:
            pack(repository, revisions, snapshot.folder / objects)
        written = (snapshot.folder / objects / "pack").iterdir()
        snapshot.note({f"{objects}/pack/{file.name}": content for file in written})


def pack(repository: Repository, revisions: Iterable[str], objects: Path) -> None:
    """Copy what these reach into another folder of objects, less what a partial clone lacks. Raises OSError."""
    (objects / "pack").mkdir(parents=True, exist_ok=True)
    with start_git(repository.root, "rev-list", "--objects", "--missing=allow-any", "--stdin") as listing:
        assert listing.stdin and listing.stdout and listing.stderr
        with suppress(BrokenPipeError), listing.stdin:
            listing.stdin.write("".join(f"{revision}\n" for revision in revisions).encode())
        # It writes to its own folder of objects first, so that is the target, and the repository's is only read.
        source = json.dumps(str(repository.common_dir / "objects"), ensure_ascii=False)
        places = {"GIT_OBJECT_DIRECTORY": str(objects), "GIT_ALTERNATE_OBJECT_DIRECTORIES": source}
        options = ("--quiet", "--window=0", "--compression=1", "--delta-base-offset", f"{objects}/pack/pack")
        packing = start_git(repository.root, "pack-objects", *options, stdin=listing.stdout.fileno(), variables=places)
        listing.stdout.close()
        complaint = packing.communicate()[1] + listing.stderr.read()
    if listing.returncode or packing.returncode:
        raise OSError(f"git could not copy the history: {decode(complaint).strip()}")


def is_small(repository: Repository, kilobytes: int) -> bool:
    """Whether its objects take less than this. One that borrows objects from another does not know."""
    counts = repository.line("count-objects", "-v")
    sizes = re.findall(r"^size(?:-pack)?: (\d+)", counts, re.M)
    return sum(map(int, sizes)) < kilobytes and "alternate:" not in counts


def _child(repository: Repository, parent: str, files: str, tree: Tree) -> bytes:
    """In the language of `git fast-import`. It has its parent's date, so that its hash is the same in every run."""
    date = re.findall(rb"\ncommitter .*> (\d+)", repository.run("cat-file", "commit", parent)) or [b"0"]
    modes, message = repository.modes(tree), "Changes under test\n"
    start = f"commit {BRANCH}\ncommitter {NAME} <{EMAIL}> {int(date[0])} +0000\ndata {len(message)}\n{message}"
    parts = [f'{start}from {parent}\nM 040000 {files} ""\n'.encode()]
    edits = {edit.path: edit.content for edit in tree.edits}
    parts += [b"D %b\n" % _quoted(path) for path, content in edits.items() if content is None]
    for path, content in edits.items():
        if content is not None:
            parts.append(
                b"M %b inline %b\ndata %d\n%b\n" % (modes[path].encode(), _quoted(path), len(content), content)
            )
    return b"".join(parts)


def _quoted(path: str) -> bytes:
    return b'"%b"' % b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
