"""A git repository: running commands in it, resolving its revisions, and reading its trees and blobs.

Only this package passes arguments to git. Other packages call its named operations.
"""

import os
import re
import subprocess
import threading
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from datetime import UTC, date, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, Self

from demur.core.errors import UsageError
from demur.core.pin import REGULAR, SUBMODULE, Tree
from demur.repo import drivers, unconfined
from demur.repo.files import decode, make_private_folder, writing
from demur.repo.fingerprint import foreign_checkout
from demur.repo.git_process import start_git
from demur.repo.limits import MAX_FILE_BYTES
from demur.repo.masking.formats import Secret
from demur.repo.objects import ObjectReader
from demur.repo.scratch import scratch_folder

OLDEST_VERSION = "2.31"

# These compare files with an index, or write one, and so may start a filter.
_FILTERING = ("add", "checkout", "diff", "ls-files", "read-tree", "status", "update-index", "write-tree")
# As git itself fetches an object that is absent.
_FETCH_OBJECTS = (
    *("-c", "fetch.negotiationAlgorithm=noop", "fetch", "--no-tags", "--no-write-fetch-head", "--no-auto-gc"),
    *("--recurse-submodules=no", "--filter=blob:none", "--stdin", "--"),
)
_DEFAULT_BRANCHES = ("origin/HEAD", "main", "master", "origin/main", "origin/master")


class _TooOld(UsageError):
    """Git is too old to say whether the folder lies in a repository."""


class Entry(NamedTuple):
    mode: str
    blob: str


def _verb(args: Sequence[str]) -> str:
    options = zip(("", *args), args, strict=False)
    return next(word for before, word in options if before not in ("-c", "-C") and not word.startswith("-"))


def _failure(args: Sequence[str], complaint: bytes) -> str:
    return f"`git {_verb(args)}` failed: {decode(complaint).strip()}"


def working_in(folder: Path, git_dir: Path | str) -> tuple[str, ...]:
    """Options that make a folder the working tree of a git folder that is not its own."""
    return "-C", str(folder), f"--git-dir={git_dir}", "--work-tree=."


def git_version(folder: Path) -> str:
    return decode(start_git(folder, "version").communicate()[0]).strip().removeprefix("git version ")


class Repository:
    def __init__(self, folder: Path) -> None:
        places = ("--show-toplevel", "--git-dir", "--git-common-dir")
        query = start_git(folder, "rev-parse", "--path-format=absolute", *places)
        found, complaint = query.communicate()
        if query.returncode < 0:
            raise ChildProcessError("`git rev-parse` was killed")
        if found.startswith(b"--path-format"):  # rev-parse repeats an option that it does not know
            cause = f"demur needs git {OLDEST_VERSION} or later, and this is git version {git_version(folder)}."
            raise _TooOld(cause, "Install a newer git.")
        if query.returncode:
            why = " ".join(decode(complaint).split()).removeprefix("fatal: ").removesuffix(".")
            cause = f"{folder} is not in a git working tree ({why})."
            raise UsageError(cause, "Run demur inside a repository, or point it at one with `demur -C DIR`.")
        self.root, self.git_dir, self.common_dir = map(Path, os.fsdecode(found).splitlines())
        if mark := foreign_checkout(folder, self.root):
            cause = f"{mark.parent} is a {mark.name[1:]} checkout, and git knows only the tree around it."
            raise UsageError(cause, f"Run demur in {self.root}, and name the work's commit with `--head REV`.")
        self._entries: dict[str, dict[str, Entry]] = {}
        self._small: set[str] = set()
        self._fetched: set[str] = set()
        self.secrets: dict[tuple[str, str], list[Secret]] = {}
        """What was found in each blob under each path, so that none is searched twice."""
        self.objects, self._fetching = ObjectReader(self.root), threading.RLock()
        self.cleanup = ExitStack()
        """Holds the temporary folders that last until the repository is closed."""

    @classmethod
    def create(cls, folder: Path) -> Self:
        """A repository of demur's own, made if it is not there."""
        with writing(folder, "DEMUR_STATE_DIR"):
            make_private_folder(folder)
        start_git(folder, "init", "--quiet", "--template=", "--initial-branch=main").communicate()
        return cls(folder)

    @classmethod
    def around(cls, folder: Path) -> "Repository | nullcontext[None]":
        """The repository that holds the folder, if any does."""
        try:
            return cls(folder)
        except _TooOld:
            raise
        except UsageError:
            return nullcontext()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.objects.close()
        self.cleanup.close()

    def run(
        self,
        *args: str,
        stdin: bytes = b"",
        index: Path | None = None,
        timeout: float | None = None,
        no: Container[int] = (),
    ) -> bytes:
        """What a command prints. Raises UsageError if it fails, unless with an exit code that means `no`."""
        return self._finish(args, stdin, index, timeout, no).stdout

    def line(self, *args: str, stdin: bytes = b"", index: Path | None = None) -> str:
        """The same for a command that prints a hash or a name."""
        return decode(self.run(*args, stdin=stdin, index=index)).strip()

    def ask(self, *args: str, no: Container[int] = (1,)) -> str | None:
        """Git's answer, or None if it exits with a code that means no. Any other failure raises UsageError."""
        done = self._finish(args, b"", no=no)
        return None if done.returncode else decode(done.stdout).strip()

    def _finish(
        self,
        args: Sequence[str],
        stdin: bytes,
        index: Path | None = None,
        timeout: float | None = None,
        no: Container[int] = (),
    ) -> "subprocess.CompletedProcess[bytes]":
        options = self.drivers() if _verb(args) in _FILTERING else ()
        variables = {"GIT_INDEX_FILE": str(index)} if index else {}
        with start_git(self.root, *options, *args, variables=variables) as process:
            try:
                output, complaint = process.communicate(stdin, timeout)
            except subprocess.TimeoutExpired:
                process.kill()
                output, complaint = b"", f"it did not end within {timeout} s".encode()
        if process.returncode < 0 and no:
            raise ChildProcessError(f"`git {_verb(args)}` was killed")
        if process.returncode and process.returncode not in no:
            cause = _failure(args, complaint)
            is_closed = re.search("(?i)permission|read-only file system", cause)
            mend = f"Make {self.common_dir} writable, and the files readable" if is_closed else "Mend what git reports"
            raise UsageError(cause, f"{mend}, and run the same command again.")
        return subprocess.CompletedProcess(args, process.returncode, output)

    def run_in(self, checkout: Path, *args: str, stdin: bytes = b"") -> bytes:
        """Git in a repository that demur has just written, with none of the user's settings. Raises OSError.

        Never call it once other code has run there: that code could have named a program in the settings.
        """
        process = start_git(self.root, *working_in(checkout, ".git"), *args, isolated=True)
        output, complaint = process.communicate(stdin)
        if process.returncode:
            raise OSError(_failure(args, complaint))
        return output

    @cached_property
    def promisor(self) -> str | None:
        """The remote from which a partial clone gets what it lacks."""
        settings = self.ask("config", "--get-regexp", r"^(remote\..*\.promisor|extensions\.partialclone)$") or ""
        found = re.search(r"^remote\.(.*)\.promisor true$|^extensions\.partialclone (.*)$", settings, re.M)
        return found and (found[1] or found[2])

    def prefetch(self, tree: str) -> None:
        """Fetch the files that a partial clone lacks in one go. If that fails, whatever reads one says so."""
        with self._fetching:
            if not self.promisor or tree in self._fetched:
                return
            self._fetched.add(tree)
            self.entries(tree)  # which fetches the folders
            listing = self.run("rev-list", "--objects", "--no-object-names", "--missing=print", f"{tree}^{{tree}}")
            if missing := b"".join(row[1:] + b"\n" for row in listing.split() if row.startswith(b"?")):
                with suppress(UsageError):
                    self.run(*self.apart(), *_FETCH_OBJECTS, self.promisor, stdin=missing)

    def commit(self, revision: str) -> str | None:
        return self.peeled(revision, "commit")

    def peeled(self, revision: str, kind: str) -> str | None:
        """The hash of the commit, tree or object that a revision leads to, if there is one."""
        name = f"{revision}^{{{kind}}}"
        if re.fullmatch(r"[\w./~^-]+", revision):
            return self.objects.get(name).hash
        # A form such as @{upstream} that leads nowhere is fatal to git, and would end the reader.
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", name, no=(1, 128))

    def committed_on(self, commit: str, paths: Sequence[str] = ()) -> date | None:
        """Its day, or that of the last edit to one of the paths. None for the empty tree, a first commit's base."""
        literal = (f":(literal){path}" for path in paths)
        seconds = self.line("rev-list", "-1", "--timestamp", commit, "--", *literal).partition(" ")[0]
        return datetime.fromtimestamp(int(seconds), UTC).date() if seconds else None

    def default_branch(self) -> str | None:
        return next((name for name in _DEFAULT_BRANCHES if self.commit(name)), None)

    def current_branch(self) -> str | None:
        return self.line("branch", "--show-current") or None

    def setting(self, key: str) -> str | None:
        return self.ask("config", key)

    def drivers(self) -> tuple[str, ...]:
        """Options under which the programs of git's configuration load nothing of the checkout."""
        return self._drivers[1]

    def apart(self) -> tuple[str, ...]:
        """Options for a command that needs no working tree, and may start a merge driver or a login helper."""
        folder, options = self._drivers
        return *options, *working_in(folder, self.git_dir)

    @cached_property
    def _drivers(self) -> tuple[Path, tuple[str, ...]]:
        """Their folder and its options. It is empty, or a copy of the default branch if a driver needs the project."""
        from demur.repo.checkout import materialise

        found = drivers.drivers_in(self.ask(*drivers.QUERY) or "", self.root, self.common_dir)
        folder, trusted = self.cleanup.enter_context(scratch_folder("drivers")), self.default_branch() or "HEAD"
        for at, (key, _, file) in enumerate(found):
            if file:
                command = self.blob(f"{trusted}:{file}") and self.ask("config", f"--blob={trusted}:{file}", key)
                found[at] = drivers.Driver(key, command or "", file)
        if any(drivers.names_the_tree(each, self.root) for each in found) and (commit := self.commit(trusted)):
            materialise(self, Tree(commit), folder)
        return folder, tuple(drivers.moved(found, self.root, self.git_dir, folder))

    @contextmanager
    def private_index(self, tree: str | None = None) -> Iterator[Path]:
        with scratch_folder("index") as folder:
            if tree:
                self.run("read-tree", tree, index=folder / "index")
            yield folder / "index"

    @property
    def checkouts(self) -> list[Path]:
        """This one, and the main one if this is a linked worktree."""
        return list(dict.fromkeys([self.root, *[self.common_dir.parent] * (self.common_dir.name == ".git")]))

    def ignored(self, checkout: Path) -> list[str]:
        """Ignored paths of one of the `checkouts`. A folder that is ignored whole is one entry, ending in a slash."""
        query = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        return os.fsdecode(self.run("-C", str(checkout), *query)).split("\0")[:-1]

    def attribute(self, name: str, paths: Iterable[str], index: Path | None = None) -> dict[str, str]:
        """Its value for each path, by the working tree's attributes or by those in an index."""
        query = ("check-attr", "-z", "--stdin", *(["--cached"] if index else []), name)
        answer = self.run(*query, stdin="\0".join(paths).encode(errors="surrogateescape"), index=index)
        fields = answer.decode(errors="surrogateescape").split("\0")
        return dict(zip(fields[::3], fields[2::3], strict=False))

    def mentioning(self, tree: str, *words: str, whole: bool = True, any_case: bool = False) -> list[str]:
        """The files that hold one of these words; without `whole`, also inside a longer word."""
        return self._grep(tree, "-F" + "w" * whole + "i" * any_case, words)

    def matching(self, tree: str, patterns: Iterable[str], among: Iterable[str] = ()) -> list[str]:
        """The files with a line that matches one of these extended regular expressions. `among` are pathspecs."""
        return self._grep(tree, "-E", patterns, among)

    def _grep(self, tree: str, syntax: str, patterns: Iterable[str], among: Iterable[str] = ()) -> list[str]:
        self.prefetch(tree)
        wanted = (f"-e{pattern}" for pattern in patterns)
        found = self.ask("grep", "--no-color", "--text", "-lz", syntax, *wanted, tree, "--", *among) or ""
        return [name.removeprefix(f"{tree}:") for name in found.split("\0") if name]

    def entries(self, tree: str) -> dict[str, Entry]:
        if tree not in self._entries:
            rows = (row.partition("\t") for row in decode(self.run("ls-tree", "-r", "-z", tree)).split("\0")[:-1])
            self._entries[tree] = {path: Entry(meta[:6], meta.rpartition(" ")[2]) for meta, _, path in rows}
        return self._entries[tree]

    def modes(self, tree: Tree) -> dict[str, str]:
        """Every path of a tree after its edits, with its mode."""
        modes = {path: entry.mode for path, entry in self.entries(tree.hash).items()}
        for edit in tree.edits:
            if edit.content is None:
                modes.pop(edit.path, None)
            else:
                modes[edit.path] = edit.mode or modes.get(edit.path, REGULAR)
        return modes

    def blob(self, name: str) -> bytes | None:
        """A blob as stored. Unlike a checkout or an archive, this obeys no attribute."""
        found = self.objects.get(name)
        return found.content if found.kind == "blob" else None

    def sizes(self, blobs: Iterable[str]) -> dict[str, int]:
        answer = self.run("cat-file", "--batch-check", stdin="".join(f"{blob}\n" for blob in blobs).encode())
        sizes = {row[0]: int(row[2]) for row in map(str.split, decode(answer).split("\n")) if len(row) == 3}
        self._small.update(blob for blob, size in sizes.items() if size <= MAX_FILE_BYTES)
        return sizes

    def pieces(self, blob: str) -> Iterator[bytes]:
        """A blob that may be too large to hold."""
        if blob in self._small:
            yield self.blob(blob) or b""
            return
        with start_git(self.root, "cat-file", "blob", blob) as process:
            assert process.stdout
            yield from iter(partial(process.stdout.read, MAX_FILE_BYTES), b"")
        if process.returncode:
            raise UsageError(f"git could not read the blob {blob}.", "Run `git fsck`, and mend what it reports.")

    def read(self, tree: Tree, path: str) -> bytes | None:
        for edit in reversed(tree.edits):
            if edit.path == path:
                return edit.content
        if path.isprintable() and "\\" not in path and not path.startswith(("./", "../")):
            return self.blob(f"{tree.hash}:{path}")
        entry = self.entries(tree.hash).get(path)
        return self.blob(entry.blob) if entry and entry.mode != SUBMODULE else None

    def text(self, tree: Tree, path: str) -> str | None:
        content = self.read(tree, path)
        return None if content is None else decode(content)

    def which(self, program: str) -> str | None:
        """Where the user has a program installed, outside any checkout."""
        return unconfined.which(program)
