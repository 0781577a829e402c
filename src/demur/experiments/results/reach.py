"""Whether a test could run what a change edits."""

import posixpath
from functools import cached_property

from demur.core.rules.paths import extension_of
from demur.repo.pin import Change
from demur.stacks import all_stacks, kind_of
from demur.stacks.common.locator import Locator


class Reach:
    """Where nobody can tell, it could."""

    def __init__(self, change: Change, cwd: str) -> None:
        self._change = change
        self._trees = [Locator(change.repository, tree, cwd) for tree in (change.head, change.base)]
        self._imports: dict[tuple[str, Locator], set[str] | None] = {}
        self._loaded: dict[str, set[str] | None] = {}

    def meets_change(self, path: str | None, is_indirect: bool = False) -> bool:
        """`is_indirect` says that the test uses a fixture or a service, which may run source that it never imports."""
        if path is None or (loaded := self._loaded_by(path)) is None:
            return True
        if is_indirect and all(kind_of(file) == "test" for file in loaded):
            return True
        source = next(stack.files.source.split() for stack in all_stacks() if _is_of(stack.files.source, path))
        texts = [self._trees[0].text(file) for file in loaded]

        def is_used(file: str) -> bool:
            if kind_of(file) == "prose":
                return any(posixpath.basename(file) in text or f'.{extension_of(file)}"' in text for text in texts)
            return file in loaded or extension_of(file) not in source

        return any(map(is_used, self._changed))

    @cached_property
    def _changed(self) -> set[str]:
        return {path for file in self._change.files for path in (file.path, file.old_path) if path}

    def _loaded_by(self, path: str) -> set[str] | None:
        """On either side, since the change may remove a file that is still imported."""
        if path not in self._loaded:
            sides = [self._closure(path, tree) for tree in self._trees if path in tree.paths]
            self._loaded[path] = None if not sides or None in sides else set().union(*filter(None, sides))
        return self._loaded[path]

    def _closure(self, path: str, tree: Locator) -> set[str] | None:
        stack = next((stack for stack in all_stacks() if _is_of(stack.files.source, path)), None)
        if stack is None:
            return None
        loaded, waiting = {path}, [path]
        while waiting:
            if ((file := waiting.pop()), tree) not in self._imports:
                self._imports[file, tree] = stack.imports(file, tree)
            if (found := self._imports[file, tree]) is None:
                return None
            waiting += found - loaded
            loaded |= found
        return loaded


def _is_of(extensions: str, path: str) -> bool:
    return extension_of(path) in extensions.split()
