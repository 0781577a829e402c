"""Write a tree into a folder, as git stores it or as `git clone` would, and tell which files were then edited."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from demur.core.errors import UsageError
from demur.core.pin import EXECUTABLE, REGULAR, SUBMODULE, SYMLINK, Tree
from demur.core.rules.paths import stays_inside
from demur.repo.git import Repository
from demur.repo.git_folder import History, SharedObjects, write_git_folder
from demur.repo.objects import blob_stream, next_blob
from demur.repo.snapshot import Snapshot, Stamp, stamp_of
from demur.stacks import is_stale_output

_ATTRIBUTES = ("text", "eol", "ident", "working-tree-encoding", "filter")
_AS_STORED = "-text -ident !working-tree-encoding"
_POINTER = rb"version https://\S+\r?\noid sha256:([0-9a-f]{64})\r?\nsize \d+\s*"
_MAX_POINTER_BYTES = 1024
_FETCH_SECONDS = 600
_BUFFER_BYTES = 1 << 16


class _File(NamedTuple):
    stamp: Stamp | None
    blob: str
    """The hash that git would give the bytes on disk."""


@dataclass
class Checkout:
    folder: Path
    files: dict[str, _File] = field(default_factory=dict)
    """Every tracked regular file that is on disk, those of submodules too."""
    converted: dict[str, str] = field(default_factory=dict)
    """The files that are not on disk as git stores them, with the attributes that turn them back."""
    submodules: list[str] = field(default_factory=list)

    def include(self, path: str, submodule: "Checkout") -> None:
        self.files |= {f"{path}/{name}": file for name, file in submodule.files.items()}
        self.submodules.append(path)

    def note_rewritten(self, paths: Iterable[str], attributes: str = _AS_STORED) -> None:
        """demur has rewritten or removed these, which is no edit."""
        for path in paths:
            self.converted.setdefault(path, attributes)
            known = self.files.pop(path, None)
            if known and (stamp := stamp_of(self.folder / path)):
                self.files[path] = _File(stamp, _hash(self.folder / path, like=known.blob))

    def edited(self) -> list[str]:
        """The files that are gone or hold other bytes. It starts no git, since the folder is no longer demur's own."""
        return sorted(path for path, file in self.files.items() if self._differs(f"{self.folder}/{path}", file))

    @staticmethod
    def _differs(path: str, file: _File) -> bool:
        if (stamp := stamp_of(path)) == file.stamp:
            return False
        if not stamp or not file.stamp or stamp.size != file.stamp.size:
            return True
        return (
            os.path.realpath(path) != path
            or not os.access(path, os.R_OK)
            or _hash(Path(path), like=file.blob) != file.blob
        )


def check_out(
    repository: Repository, tree: Tree, base: str, history: History, shared: SharedObjects | None, snapshot: Snapshot
) -> Checkout:
    """With the line endings of the base's attributes, and with empty submodules. Raises OSError or ContentMissing."""
    checked_modes(repository, tree)
    repository.prefetch(tree.hash)
    write_git_folder(repository, tree, history, shared, snapshot)
    folder, index = snapshot.folder, snapshot.folder / ".git/index"
    git = partial(repository.run_in, folder)
    if snapshot.earlier:  # or git would take the files that are moved in for edited
        index.write_bytes(snapshot.earlier.index)
    git("read-tree", "--reset", "HEAD")
    rows = (row.partition("\t") for row in os.fsdecode(git("ls-files", "-z", "--stage")).split("\0")[:-1])
    entries = {path: entry for entry, _, path in rows}
    blobs = {path: entry.split()[1] for path, entry in entries.items() if entry.startswith((REGULAR, EXECUTABLE))}

    conversions, in_lfs = _apply_attributes(repository, base, list(blobs), folder)
    contents = {path: entries[path] + conversions.get(path, "") for path in blobs}
    taken = snapshot.take(contents)
    missing = [path for path in entries if path not in taken]
    git("checkout-index", "--index", "-z", "--stdin", stdin=os.fsencode("\0".join(missing)))
    snapshot.note({path: contents[path] for path in missing if path in contents})
    snapshot.index = index.read_bytes()
    checkout = Checkout(folder, {path: _File(snapshot.stamps[path], blob) for path, blob in blobs.items()})
    filled = _fill_pointers(repository, (folder / path for path in in_lfs), history.commit, base)
    replaced = [str(file.relative_to(folder)) for file in filled]
    for path in filter(is_stale_output, blobs):  # a runtime could prefer it to its source
        (folder / path).unlink()
        replaced.append(path)
    if replaced:
        git("update-index", "--assume-unchanged", "-z", "--stdin", stdin=os.fsencode("\0".join(replaced)))
    checkout.note_rewritten(replaced)
    for path, attributes in conversions.items():
        checkout.note_rewritten([path], attributes)
    return checkout


def submodules_of(repository: Repository, tree: Tree) -> dict[str, str]:
    """The commit of each, by its path."""
    entries = repository.entries(tree.hash)
    modes = repository.modes(tree)
    return {path: entries[path].blob for path, mode in modes.items() if mode == SUBMODULE and path in entries}


def attribute_lines(attributes: dict[str, str]) -> bytes:
    """A gitattributes file that gives each path its own."""
    lines = (
        b"/%b %b\n" % (re.sub(rb"[^\w/.-]", b"?", os.fsencode(path)), os.fsencode(words))
        for path, words in attributes.items()
    )
    return b"".join(lines)


def _apply_attributes(
    repository: Repository, base: str, paths: list[str], folder: Path
) -> tuple[dict[str, str], list[str]]:
    """Put the base's conversions in force in the checkout. Gives them, and the paths that either side keeps in LFS."""
    if not any(path.endswith(".gitattributes") for path in (*paths, *repository.entries(base))):
        return {}, []
    own = _attributes(partial(repository.run_in, folder), paths)
    with repository.private_index(base) as index:
        wanted = _attributes(partial(repository.run, index=index), paths)
    conversions = {path: _conversion(*wanted[path][:4]) for path in paths}
    overrides = {path: words for path, words in conversions.items() if words != _conversion(*own[path][:4])}
    (folder / ".git/info/attributes").write_bytes(attribute_lines(overrides))
    in_lfs = [path for path in paths if "lfs" in (own[path][4], wanted[path][4])]
    return {path: words for path, words in conversions.items() if words != _AS_STORED}, in_lfs


def _attributes(git: Callable[..., bytes], paths: list[str]) -> dict[str, list[str]]:
    answer = git("check-attr", "--cached", "-z", "--stdin", *_ATTRIBUTES, stdin=os.fsencode("\0".join(paths)))
    values, count = os.fsdecode(answer).split("\0")[2::3], len(_ATTRIBUTES)
    return {path: values[at * count : (at + 1) * count] for at, path in enumerate(paths)}


def _conversion(text: str, eol: str, ident: str, encoding: str) -> str:
    endings = "-text" if eol != "crlf" or text == "unset" else f"text{'=auto' * (text == 'auto')} eol=crlf"
    is_encoded = encoding not in ("unspecified", "unset", "set", "")
    recoding = f"working-tree-encoding={encoding}" if is_encoded else "!working-tree-encoding"
    return f"{endings} {'-' * (ident != 'set')}ident {recoding}"


def _hash(path: Path, like: str) -> str:
    started = hashlib.new("sha256" if len(like) == 64 else "sha1", b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: started).hexdigest()


class ContentMissing(UsageError):
    """The clone lacks a part of the tree, which one command fetches."""


def _fill_pointers(repository: Repository, files: Iterable[Path], commit: str, base: str) -> list[Path]:
    """Replace Git LFS pointers with no filter, and give those files. As in a clone, an excluded one stays a pointer."""
    small = (file for file in files if file.stat().st_size < _MAX_POINTER_BYTES)
    names = {file: found[1].decode() for file in small if (found := re.fullmatch(_POINTER, file.read_bytes()))}
    if not names:
        return []
    store = repository.common_dir / (repository.setting("lfs.storage") or "lfs") / "objects"
    stored = {file: store / name[:2] / name[2:4] / name for file, name in names.items()}
    if not all(map(Path.is_file, stored.values())):
        remotes = (repository.line("remote") or "origin").split()
        fetch = ("lfs", "fetch", "origin" if "origin" in remotes else remotes[0], commit)
        is_excluded = _fetched(repository, fetch, base) and _may_exclude(repository, base)
        if not is_excluded and (absent := next((file for file in stored if not stored[file].is_file()), None)):
            cause = f"this clone lacks the Git LFS content of {absent.name}"
            raise ContentMissing(cause, f"Run `git {' '.join(fetch)}`.")
    return [shutil.copyfile(content, file) for file, content in stored.items() if content.is_file()]


def _fetched(repository: Repository, fetch: tuple[str, ...], base: str) -> bool:
    """Only with the base's .lfsconfig, since it names the server, and git-lfs reads it from the index or from HEAD."""
    trusted = repository.read(Tree(base), ".lfsconfig")
    if all(repository.blob(f"{where}:.lfsconfig") == trusted for where in ("", "HEAD")):
        with suppress(UsageError):
            repository.run(*repository.apart(), *fetch, timeout=_FETCH_SECONDS)
            return True
    return False


def _may_exclude(repository: Repository, base: str) -> bool:
    query = ("--get-regexp", r"^lfs\.fetch(in|ex)clude$")
    sources = [(), (f"--blob={base}:.lfsconfig",)] if repository.blob(f"{base}:.lfsconfig") else [()]
    return any(repository.ask("config", *source, *query) for source in sources)


def materialise(repository: Repository, tree: Tree, folder: Path) -> None:
    """Raises OSError when the tree cannot be written as it is."""
    entries, modes = repository.entries(tree.hash), checked_modes(repository, tree)
    if len(modes) > len(entries) // 2:  # and not a few files picked from it
        repository.prefetch(tree.hash)
    # Folders come first and links last, so that nothing is ever written through a link.
    for name in {"", *(path if mode == SUBMODULE else path.rpartition("/")[0] for path, mode in modes.items())}:
        (folder / name).mkdir(parents=True, exist_ok=True)
    paths = sorted((path for path in modes if modes[path] != SUBMODULE), key=lambda path: modes[path] == SYMLINK)
    edited = {edit.path: edit.content or b"" for edit in tree.edits}
    with blob_stream(repository.root, (entries[path].blob for path in paths if path not in edited)) as blobs:
        for path in paths:
            _write(f"{folder}/{path}", modes[path], [edited[path]] if path in edited else next_blob(blobs, path))


def checked_modes(repository: Repository, tree: Tree) -> dict[str, str]:
    modes = repository.modes(tree)
    if outside := next((path for path in modes if not stays_inside(path)), None):
        raise OSError(f"{outside} would leave the snapshot")
    return modes


def _write(target: str, mode: str, content: Iterable[bytes]) -> None:
    if mode == SYMLINK:
        Path(target).symlink_to(os.fsdecode(b"".join(content)))
        return
    # Where names ignore case, as on macOS, one file must not silently take the place of another.
    descriptor = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if mode == EXECUTABLE else 0o666)
    with os.fdopen(descriptor, "wb", _BUFFER_BYTES) as file:
        file.writelines(content)
