"""A repository, read the same way whatever the user's configuration and environment say."""

import json
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import IO, NamedTuple, Self

from demur.core.errors import UsageError
from demur.core.pin import REGULAR, SUBMODULE, Tree
from demur.repo import drivers, unconfined
from demur.repo.limits import MAX_CHANGE_BYTES, MAX_FILE_BYTES, limit_bytes, limit_files
from demur.repo.masking.formats import Secret
from demur.repo.private import make_private_folder
from demur.repo.scratch import scratch_folder
from demur.repo.untracked import Untracked, sort_untracked
from demur.repo.writing import writing

OLDEST_VERSION = "2.31"

# These say how to reach git, its remotes and `safe.directory`. The rest can point git at another repository or index.
_INHERITED = ("GIT_EXEC_PATH", "GIT_SSH", "GIT_SSL", "GIT_CONFIG_NOSYSTEM", "GIT_CONFIG_GLOBAL")
_USER_SETTINGS = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")
_SETTINGS = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,  # writing even a private index fires a hook
    "core.splitIndex": "false",  # a split index leaves shared files in the user's .git
    "core.safecrlf": "false",
    "core.bigFileThreshold": "32m",  # git streams a larger file, and holds a smaller one in memory
    "core.packedGitWindowSize": "32m",
    "core.packedGitLimit": "128m",
    "diff.suppressBlankEmpty": "false",
    "log.showSignature": "false",  # it starts `gpg.program`
    "protocol.ext.allow": "never",
}
# These compare files with an index, or write one, and so may start a filter.
_FILTERING = ("add", "checkout", "diff", "ls-files", "read-tree", "status", "update-index", "write-tree")
# As git itself fetches an object that is absent.
_FETCH_OBJECTS = (
    *("-c", "fetch.negotiationAlgorithm=noop", "fetch", "--no-tags", "--no-write-fetch-head", "--no-auto-gc"),
    *("--recurse-submodules=no", "--filter=blob:none", "--stdin", "--"),
)
_DEFAULT_BRANCHES = ("origin/HEAD", "main", "master", "origin/main", "origin/master")
_AT_ONCE = 200  # so many hashes fit any pipe, so asking never waits for the answers to be read


class _TooOld(UsageError):
    """Git cannot say where a repository is, which is not to say that there is none."""


class Entry(NamedTuple):
    mode: str
    blob: str


class _Object(NamedTuple):
    hash: str | None = None
    kind: str = "missing"
    content: bytes = b""


class _Look(NamedTuple):
    """The working tree as it was last seen."""

    tree: str
    private_index: Path
    staged: object
    """What tells that the user's own index has changed since."""
    base: str


def _next_object(answer: IO[bytes]) -> _Object:
    if not (header := answer.readline().split()):
        raise ChildProcessError("`git cat-file` ended early")
    if not header[-1].isdigit():
        return _Object()
    content = answer.read(int(header[-1]))
    if not answer.read(1):
        raise ChildProcessError("`git cat-file` ended early")
    return _Object(header[0].decode(), header[1].decode(), content)


def decode(data: bytes) -> str:
    return data.decode("utf-8-sig", "backslashreplace")


def _safe_directories(given: Mapping[str, str]) -> dict[str, str]:
    """Of the settings that variables give, only `safe.directory`, numbered anew."""
    count = given.get("GIT_CONFIG_COUNT", "")
    numbers = range(min(int(count), len(given)) if count.isdecimal() else 0)
    kept = [at for at in numbers if given.get(f"GIT_CONFIG_KEY_{at}", "").lower() == "safe.directory"]
    names = ("GIT_CONFIG_KEY", "GIT_CONFIG_VALUE")
    env = {f"{name}_{new}": given.get(f"{name}_{old}", "") for new, old in enumerate(kept) for name in names}
    return env | {"GIT_CONFIG_COUNT": str(len(kept))} if kept else {}


def _git(
    cwd: Path,
    *args: str,
    index: Path | None = None,
    stdin: int | IO[bytes] = subprocess.PIPE,
    stderr: int = subprocess.PIPE,
    isolated: bool = False,
    variables: Mapping[str, str] | None = None,
) -> "subprocess.Popen[bytes]":
    unconfined.distrust(cwd)
    given = unconfined.environment()
    env = {key: value for key, value in given.items() if not key.startswith("GIT_") or key.startswith(_INHERITED)}
    env |= {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_TERMINAL_PROMPT": "0"}
    env |= {**_safe_directories(given), **(variables or {})}
    if isolated:
        env = {key: value for key, value in env.items() if key not in _USER_SETTINGS}
        env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
    if index:
        env["GIT_INDEX_FILE"] = str(index)
    settings = [word for key, value in _SETTINGS.items() for word in ("-c", f"{key}={value}")]
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(["git", "-C", cwd, *settings, *args], env=env, stdin=stdin, stdout=pipe, stderr=stderr)
    except FileNotFoundError:
        raise UsageError("git is not installed.", "Install git and put it on PATH.") from None


def _verb(args: Sequence[str]) -> str:
    options = zip(("", *args), args, strict=False)
    return next(word for before, word in options if before not in ("-c", "-C") and not word.startswith("-"))


class Repository:
    def __init__(self, folder: Path) -> None:
        query = _git(folder, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir")
        found, complaint = query.communicate()
        if query.returncode < 0:
            raise ChildProcessError("`git rev-parse` was killed")
        if found.startswith(b"--path-format"):  # rev-parse repeats an option that it does not know
            version = decode(_git(folder, "version").communicate()[0]).strip()
            raise _TooOld(f"demur needs git {OLDEST_VERSION} or later, and this is {version}.", "Install a newer git.")
        if query.returncode:
            why = " ".join(decode(complaint).split()).removeprefix("fatal: ").removesuffix(".")
            cause = f"{folder} is not in a git working tree ({why})."
            raise UsageError(cause, "Run demur inside a repository, or point it at one with `demur -C DIR`.")
        self.root, self.git_dir, self.common_dir = map(Path, os.fsdecode(found).splitlines())
        self._entries: dict[str, dict[str, Entry]] = {}
        self._small: set[str] = set()
        self._fetched: set[str] = set()
        self.secrets: dict[tuple[str, str], list[Secret]] = {}
        """What was found in each blob under each path, so that none is searched twice."""
        self._loaded: dict[str | None, _Object] = {}
        self._reader = _git(self.root, "cat-file", "--batch", stderr=subprocess.DEVNULL)
        self._reading, self._adding, self._fetching = threading.Lock(), threading.Lock(), threading.RLock()
        self._indexes = ExitStack()
        self._last_look: _Look | None = None
        self._has_nested = False

    @classmethod
    def create(cls, folder: Path) -> Self:
        """A repository of demur's own, made if it is not there."""
        with writing(folder, "DEMUR_STATE_DIR"):
            make_private_folder(folder)
        _git(folder, "init", "--quiet", "--template=").communicate()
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
        self._reader.kill()
        self._reader.communicate()
        self._indexes.close()

    def run(
        self,
        *args: str,
        stdin: bytes = b"",
        index: Path | None = None,
        timeout: float | None = None,
        fine: Container[int] = (0,),
    ) -> bytes:
        with self._start(args, index) as process:
            try:
                output, complaint = process.communicate(stdin, timeout)
            except subprocess.TimeoutExpired:
                process.kill()
                output, complaint = b"", f"it did not end within {timeout} s".encode()
        if process.returncode not in fine:
            cause = f"`git {_verb(args)}` failed: {decode(complaint).strip()}"
            is_closed = re.search("(?i)permission|read-only file system", cause)
            mend = f"Make {self.common_dir} writable, and the files readable" if is_closed else "Mend what git reports"
            raise UsageError(cause, f"{mend}, and run the same command again.")
        return output

    def ask(self, *args: str, strict: bool = False) -> str | None:
        """The answer to a question that git may decline. With `strict`, only exit code 1 declines, and others raise."""
        process = self._start(args)
        output, complaint = process.communicate()
        if strict and process.returncode > 1:
            why = decode(complaint).strip().partition("\n")[0]
            raise UsageError(f"`git {_verb(args)}` failed: {why}", "Mend what git reports, or upgrade git.")
        if process.returncode < 0:  # it has not said no
            raise ChildProcessError(f"`git {_verb(args)}` was killed")
        return None if process.returncode else decode(output).strip()

    def run_in(self, checkout: Path, *args: str, stdin: bytes = b"") -> bytes:
        """Git in a repository that demur has just written, with none of the user's settings. Raises OSError.

        Never call it once other code has run there: that code could have named a program in the settings.
        """
        process = _git(self.root, "-C", str(checkout), "--git-dir=.git", "--work-tree=.", *args, isolated=True)
        output, complaint = process.communicate(stdin)
        if process.returncode:
            raise OSError(f"`git {_verb(args)}` failed: {decode(complaint).strip()}")
        return output

    def pack(self, revisions: Iterable[str], objects: Path) -> None:
        """Copy what these reach into another folder of objects, less what a partial clone lacks. Raises OSError."""
        (objects / "pack").mkdir(parents=True, exist_ok=True)
        with _git(self.root, "rev-list", "--objects", "--missing=allow-any", "--stdin") as listing:
            assert listing.stdin and listing.stdout and listing.stderr
            with suppress(BrokenPipeError), listing.stdin:
                listing.stdin.write("".join(f"{revision}\n" for revision in revisions).encode())
            # It writes to its own folder of objects first, so that is the target, and the repository's is only read.
            source = json.dumps(str(self.common_dir / "objects"), ensure_ascii=False)
            places = {"GIT_OBJECT_DIRECTORY": str(objects), "GIT_ALTERNATE_OBJECT_DIRECTORIES": source}
            options = ("--quiet", "--window=0", "--compression=1", "--delta-base-offset", f"{objects}/pack/pack")
            packing = _git(self.root, "pack-objects", *options, stdin=listing.stdout, variables=places)
            listing.stdout.close()
            complaint = packing.communicate()[1] + listing.stderr.read()
        if listing.returncode or packing.returncode:
            raise OSError(f"git could not copy the history: {decode(complaint).strip()}")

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

    def _start(self, args: Sequence[str], index: Path | None = None) -> "subprocess.Popen[bytes]":
        options = self.drivers() if _verb(args) in _FILTERING else ()
        return _git(self.root, *options, *args, index=index)

    def commit(self, revision: str) -> str | None:
        return self.peeled(revision, "commit")

    def peeled(self, revision: str, kind: str) -> str | None:
        name = f"{revision}^{{{kind}}}"
        if re.fullmatch(r"[\w./~^-]+", revision):  # a mistake in a form such as @{upstream} would end the reader
            return self._objects(name)[0].hash
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", name)

    def default_branch(self) -> str | None:
        return next((name for name in _DEFAULT_BRANCHES if self.commit(name)), None)

    def drivers(self) -> tuple[str, ...]:
        """Options under which the programs of git's configuration load nothing of the checkout."""
        return self._drivers[1]

    def apart(self) -> tuple[str, ...]:
        """Options for a command that needs no working tree, and may start a merge driver or a login helper."""
        folder, options = self._drivers
        return *options, "-C", str(folder), f"--git-dir={self.git_dir}", "--work-tree=."

    @cached_property
    def _drivers(self) -> tuple[Path, tuple[str, ...]]:
        """They start in an empty folder, or in a copy of the default branch if one of them needs the project."""
        from demur.repo.snapshot import materialise

        found = drivers.drivers_in(self.ask(*drivers.QUERY) or "", self.root, self.common_dir)
        folder, trusted = self._indexes.enter_context(scratch_folder("drivers")), self.default_branch() or "HEAD"
        for at, (key, _, file) in enumerate(found):
            if file:
                found[at] = drivers.Driver(key, self.ask("config", f"--blob={trusted}:{file}", key) or "", file)
        if any(drivers.names_the_tree(each, self.root) for each in found) and (commit := self.commit(trusted)):
            materialise(self, Tree(commit), folder)
        return folder, tuple(drivers.moved(found, self.root, self.git_dir, folder))

    def _pass_over_nested(self, index: Path) -> None:
        """Take the commits of nested repositories now. `git add` would run `git status` in each, with its filters."""
        rows = re.findall(rb"(?:^|\0)160000 \w+ 0\t([^\0]+)", self.run("ls-files", "-z", "--stage", index=index))
        if nested := b"".join(path + b"\0" for path in rows if (self.root / os.fsdecode(path) / ".git").exists()):
            for flags in ((), ("--assume-unchanged",)):
                self.run("update-index", *flags, "-z", "--stdin", stdin=nested, index=index)
            self._has_nested = True

    @contextmanager
    def private_index(self) -> Iterator[Path]:
        with scratch_folder("index") as folder:
            yield folder / "index"

    def working_tree(self, base: str = "HEAD", untracked: Untracked | None = None) -> str:
        """What `git add -A` would give, less the untracked files that are private or that `base` ignores.

        Its index is kept, which halves the time of a second look.
        """
        own = self.git_dir / "index"
        with self._adding:
            staged, last = own.exists() and (own.stat().st_ino, own.stat().st_ctime_ns), self._last_look
            is_alike = last and (last.staged, last.base) == (staged, base) and not self._has_nested
            if last and is_alike and not self.run("add", "--all", "--dry-run", index=last.private_index):
                return last.tree
            index = self._indexes.enter_context(self.private_index())
            if staged:  # with its time kept, so that git still looks again at files written in the same instant as it
                shutil.copy2(own, index)
                self._pass_over_nested(index)
            if untracked is None:
                untracked = self.untracked(base)
            self.run("add", "--update", index=index)
            if joining := "".join(f"{path.removesuffix('/')}\0" for path in untracked.joining):
                adding = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
                self.run(*adding, stdin=os.fsencode(joining), index=index)
                self._has_nested |= any(path.endswith("/") for path in untracked.joining)
            self._last_look = _Look(decode(self.run("write-tree", index=index)).strip(), index, staged, base)
            return self._last_look.tree

    def untracked(self, base: str) -> Untracked:
        """New and edited files are weighed here, before git hashes them, which for a gigabyte takes a minute."""
        listing = self.run("ls-files", "-z", "-t", "--modified", "--others", "--exclude-standard")
        rows = os.fsdecode(listing).split("\0")[:-1]
        untracked = sort_untracked(self, base, [row[2:] for row in rows if row[0] == "?"])
        limit_files(len(untracked.joining))
        sizes = {}
        for path in (*untracked.joining, *(row[2:] for row in rows if row[0] == "C")):
            with suppress(FileNotFoundError, NotADirectoryError):
                sizes[path] = (self.root / path).lstat().st_size
        if sum(sizes.values()) > MAX_CHANGE_BYTES:  # unless a filter, such as Git LFS, stores something smaller
            filters = self.attribute("filter", sizes)
            limit_bytes({path: size for path, size in sizes.items() if filters[path] in ("unspecified", "unset")})
        return untracked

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

    def mentioning(self, tree: str, word: str) -> list[str]:
        return self._grep(tree, "-wF", [word])

    def matching(self, tree: str, patterns: Iterable[str], among: Iterable[str] = ()) -> list[str]:
        """The files with a line that matches one of these extended regular expressions. `among` are pathspecs."""
        return self._grep(tree, "-E", patterns, among)

    def _grep(self, tree: str, syntax: str, patterns: Iterable[str], among: Iterable[str] = ()) -> list[str]:
        self.prefetch(tree)
        wanted = (f"-e{pattern}" for pattern in patterns)
        found = self.ask("grep", "--no-color", "--text", "-lz", syntax, *wanted, tree, "--", *among, strict=True) or ""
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
        found = self._loaded.get(name) or self._objects(name)[0]
        return found.content if found.kind == "blob" else None

    def load(self, blobs: Sequence[str]) -> None:
        """Keep these in place of the last. On a busy machine, a round trip for each takes longer than the gates."""
        groups = (blobs[start : start + _AT_ONCE] for start in range(0, len(blobs), _AT_ONCE))
        self._loaded = {found.hash: found for group in groups for found in self._objects(*group)}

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
        with _git(self.root, "cat-file", "blob", blob) as process:
            assert process.stdout
            yield from iter(partial(process.stdout.read, MAX_FILE_BYTES), b"")
        if process.returncode:
            raise UsageError(f"git could not read the blob {blob}.", "Run `git fsck`, and mend what it reports.")

    def _objects(self, *names: str) -> list[_Object]:
        ask, answer = self._reader.stdin, self._reader.stdout
        assert ask and answer
        with self._reading:
            ask.write("".join(f"{name}\n" for name in names).encode())
            ask.flush()
            return [_next_object(answer) for _ in names]

    @contextmanager
    def batch(self, names: Iterable[str]) -> Iterator[IO[bytes]]:
        """Many objects, with no round trip for each: a line `name type size`, the content and a newline."""
        with _git(self.root, "cat-file", "--batch", "--buffer") as process:
            assert process.stdin and process.stdout
            pipe, process.stdin = process.stdin, None

            def ask() -> None:
                with suppress(BrokenPipeError), pipe:
                    pipe.write("".join(f"{name}\n" for name in names).encode())

            threading.Thread(target=ask, daemon=True).start()
            yield process.stdout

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
