"""Write a tree into a sandbox as a checkout: with a git folder of its own, and with its submodules."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from demur.core.errors import UsageError
from demur.core.pin import Tree
from demur.core.record import digest
from demur.core.runs import Run
from demur.repo.checkout import Checkout, ContentMissing, check_out, submodules_of
from demur.repo.commits import EMAIL, NAME, log, merge_base
from demur.repo.git import Repository
from demur.repo.git_folder import BRANCH, History, SharedObjects, history_of, is_small, pack
from demur.repo.snapshot import Snapshot
from demur.sandbox.build_cache import BuildCache, CachedBuild
from demur.sandbox.sandbox import Sandbox

UPDATE_SUBMODULES = "Run `git submodule update --init --recursive --checkout`."
# Nothing learns of the commits, the tags or the index without reading one of these.
HISTORY_FILES = (".git/objects/pack", ".git/index", ".git/packed-refs", f".git/{BRANCH}")

_SHARED_FROM_KILOBYTES = 2000
_SHARED_FOR_COMMITS = 300
# A container's user may not be the owner of the files, and watching a file's access time alters its change time.
_USER_SETTINGS = f"[user]\n\tname = {NAME}\n\temail = {EMAIL}\n[safe]\n\tdirectory = *\n[core]\n\ttrustctime = false\n"


class Checkouts:
    def __init__(self, repository: Repository, base: str, head: str, others: Iterable[Path] = ()) -> None:
        """A tree that is no commit gets the history of `head`. `others` are further checkouts to find submodules in."""
        self._repository, self._base, self._head = repository, base, head
        self._roots = list(dict.fromkeys([*repository.checkouts, *others]))
        self._history, self._shared = cache(self._find_history), cache(self._share)

    def history(self, tree: Tree) -> History:
        return self._history(tree.hash)

    def key(self, tree: Tree) -> str:
        """What decides a checkout's files, apart from the tree."""
        entries = self._repository.entries(self._base)
        return digest({path: entries[path] for path in entries if path.endswith(".gitattributes")}, self.absent(tree))

    def absent(self, tree: Tree) -> tuple[str, ...]:
        """The submodules that stay empty, though `git submodule update` would fill them."""
        paths = [path for path in submodules_of(self._repository, tree) if not any(self._sources(path))]
        declared = self._repository.text(tree, ".gitmodules") or "" if paths else ""
        return tuple(path for path in paths if re.search(rf'(?mi)^\s*path\s*=\s*"?{re.escape(path)}/?"?\s*$', declared))

    def write(self, tree: Tree, sandbox: Sandbox, snapshot: Snapshot | None = None) -> Checkout:
        """Raises OSError or ContentMissing."""
        sandbox.write("~/.gitconfig", _USER_SETTINGS.encode())
        return self._write(tree, sandbox, snapshot or Snapshot(sandbox.snapshot))

    def _write(self, tree: Tree, sandbox: Sandbox, snapshot: Snapshot) -> Checkout:
        history = self.history(tree)
        if shared := self._shared(history):
            if sandbox.can_mount:
                sandbox.mounts.append((shared.folder, shared.folder))
            else:
                sandbox.readable.append(shared.folder)
        checkout = check_out(self._repository, tree, self._base, history, shared, snapshot)
        for path, commit in submodules_of(self._repository, tree).items():
            sources = list(self._sources(path))
            for source in sources:
                with Repository(source) as submodule:
                    if submodule.commit(commit):
                        inner = Checkouts(submodule, commit, commit, sources)
                        checkout.include(path, inner._write(Tree(commit), sandbox, Snapshot(snapshot.folder / path)))
                        break
            if sources and path not in checkout.submodules:
                raise ContentMissing(f"the submodule {path} lacks commit {commit[:12]}", UPDATE_SUBMODULES)
        return checkout

    def _sources(self, submodule: str) -> Iterator[Path]:
        return (root / submodule for root in self._roots if (root / submodule / ".git").exists())

    def _find_history(self, name: str) -> History:
        is_commit = self._repository.peeled(name, "object") != self._repository.peeled(name, "tree")
        return history_of(self._repository, name if is_commit else self._head)

    def _share(self, history: History) -> SharedObjects | None:
        """None where each run copies the whole history itself: it is small, or the cache cannot be written."""
        repository, builds = self._repository, BuildCache(None)
        if is_small(repository, _SHARED_FROM_KILOBYTES):
            return None
        start = merge_base(repository, self._base, history.commit) or history.commit
        recent = [commit.hash for commit in log(repository, start, _SHARED_FOR_COMMITS, first_parent=True)]
        keys = {commit: digest("history", commit, history.shallow, repository.promisor) for commit in recent}
        commit = next((commit for commit, key in keys.items() if builds.find(key)), start)

        def build(folder: Path) -> Run:
            pack(repository, [commit], folder / "tree")
            (folder / "home").mkdir()
            return Run(0)

        with suppress(OSError, UsageError):
            if isinstance(built := builds.get(keys[commit], build), CachedBuild):
                return SharedObjects(commit, built.folder / "tree")
        return None


def exclude(sandbox: Sandbox, places: Iterable[str]) -> None:
    """Keep what demur puts beside the tree out of `git status`."""
    patterns = (re.sub(r"[\\\[*?\s]", "?", place) for place in places)
    with (sandbox.snapshot / ".git/info/exclude").open("a", errors="surrogateescape") as file:
        file.writelines(["__pycache__/\n", *(f"/{pattern}\n" for pattern in patterns)])
