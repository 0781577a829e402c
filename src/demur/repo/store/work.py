"""The work that a case last saw, as changed lines. Unlike a commit, those outlast a rebase, an amend and a squash."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from demur.core.events import NO_PATCH, Reviewed
from demur.core.outcome import Facts
from demur.core.pin import Tree
from demur.repo.commits import is_ancestor, merge_base
from demur.repo.diff import changed_paths
from demur.repo.git import Repository
from demur.repo.pin import Change
from demur.repo.store.case import Case

_MOST_READ = 200

Lines = set[tuple[str, str]]
"""Each added or removed line, with its path and its sign. An empty one says only that the file changed."""


@dataclass
class Work:
    repository: Repository
    case: Case
    last: Reviewed

    @cached_property
    def facts(self) -> Facts:
        return self.case.record(self.last.facts, Facts)

    @property
    def is_committed(self) -> bool:
        return self.repository.peeled(self.last.head, "tree") == self.last.tree

    def was_in(self, root: Path) -> bool:
        """Whether it was seen in this checkout, or in one that has since moved."""
        seen = Path(self.facts.pin.root)
        return seen == root or not seen.exists()

    def is_part_of(self, change: Change, only_uncommitted: bool = False) -> bool:
        """Whether the change has most of these lines, as far as it has any in these files."""
        start = self.last.head if only_uncommitted else self.last.base
        own, now = self._between(start, self.last.tree), self._in(change)
        if any(text for _, text in own):
            own, now = ({(path, text) for path, text in lines if text} for lines in (own, now))
        return 2 * len(own & now) > min(len(own), len(now))

    def goes_on_in(self, change: Change, target: str) -> bool:
        """Whether the change has anything of it that the target branch has not gained."""
        left = self._own - self._gained_by(target)
        if not self.is_mostly_in(target):  # its lines may all be rewritten, in a file that others have changed too
            left |= {(path, "") for path, _ in left}
        return bool(left & self._in(change))

    def has_landed(self, change: Change, target: str) -> bool:
        """Whether the target branch has gained it, by a merge of any kind."""
        last = self.last
        if last.head != last.base and is_ancestor(self.repository, last.head, target):
            if last.base == change.pin.base:  # merged or not, the same commits are under review again
                return False
            if self.is_committed:
                return True
        return self.is_mostly_in(target) and not self.goes_on_in(change, target)

    def is_mostly_in(self, target: str) -> bool:
        can_tell = (gained := self._gained_by(target)) and self.repository.peeled(self.last.tree, "tree")
        return bool(can_tell) and 2 * len(self._own & gained) > len(self._own)

    @cached_property
    def _paths(self) -> set[str]:
        return {path for file in self.facts.files for path in (file.old_path, file.path) if path}

    @cached_property
    def _own(self) -> Lines:
        """Git prunes the tree of uncommitted work in time, which leaves the names of its files."""
        return {(path, "") for path in self._paths} | self._between(self.last.base, self.last.tree)

    def _in(self, change: Change) -> Lines:
        paths = (path for file in change.files for path in (file.old_path, file.path) if path)
        return self._lines(change.pin.base, change.pin.tree, paths)

    def _gained_by(self, target: str) -> Lines:
        """Since the work was last seen."""
        then = self.repository.commit(self.facts.target or self.last.base)
        if not then or then == self.repository.commit(target):
            return set()
        return self._between(merge_base(self.repository, then, target) or target, target)

    def _between(self, old: str, new: str) -> Lines:
        are_known = all(self.repository.peeled(each, "tree") for each in (old, new))
        return self._lines(old, new, changed_paths(self.repository, old, new)) if are_known else set()

    def _lines(self, old: str, new: str, changed: Iterable[str]) -> Lines:
        """Only in the files of this work."""
        paths = self._paths.intersection(changed)
        texts = [file.path for file in self.facts.files if not file.not_reviewed][:_MOST_READ]
        found = {(path, "") for path in paths}
        for path in paths.intersection(texts):
            before, after = (self._counted(tree, path) for tree in (old, new))
            found |= {(path, f"-{line}") for line in before - after} | {(path, f"+{line}") for line in after - before}
        return found

    def _counted(self, tree: str, path: str) -> Counter[str]:
        """Blank lines and lone brackets are in every change, so they tell nothing."""
        lines = map(str.strip, (self.repository.text(Tree(tree), path) or "").splitlines())
        return Counter(line for line in lines if any(map(str.isalnum, line)))


def work_of(repository: Repository, case: Case) -> Work | None:
    """None if the case has seen no change yet."""
    seen = (event for event in reversed(case.history) if isinstance(event, Reviewed) and event.patch != NO_PATCH)
    return Work(repository, case, last) if (last := next(seen, None)) else None
