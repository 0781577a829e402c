"""Give each test an id that is the same on every tree, and find the file that it is in."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from demur.core.pin import Tree
from demur.core.rules.paths import extension_of, is_within
from demur.core.runs import TestCase
from demur.stacks import all_stacks
from demur.stacks.common.project import Sources, TreeReader

_DEEPEST_MODULE = 50


class Locator(Sources):
    """A tree's files, looked up by the names that a runner started in `cwd` gives them."""

    def __init__(self, repository: TreeReader, tree: Tree, cwd: str) -> None:
        super().__init__(repository, tree)
        self.cwd = posixpath.normpath(cwd)
        self._declared: dict[tuple[str, str], Counter[str]] = {}
        self._modules: dict[str, tuple[str | None, list[str]]] = {}

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.paths:
            found[path.rpartition("/")[2]].append(path)
        for namesakes in found.values():
            if len(namesakes) > 1:
                namesakes.sort(key=lambda path: (not is_within(path, self.cwd), len(path), path))
        return dict(found)

    def under_cwd(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.cwd, path))

    def named(self, name: str) -> list[str]:
        """The files with this name in any folder, the nearest first."""
        return self._by_name.get(name, [])

    def file(self, reported: str) -> str | None:
        """The file for a path that is absolute, wherever the snapshot was, or relative to some folder."""
        reported = reported.removeprefix("file://")
        namesakes = self.named(posixpath.basename(reported))
        if reported.startswith("/"):
            return max((path for path in namesakes if reported.endswith(f"/{path}")), key=len, default=None)
        if self.under_cwd(reported) in self.paths:
            return self.under_cwd(reported)
        return next((path for path in namesakes if f"/{path}".endswith(f"/{reported}")), None)

    def module(self, dotted: str) -> tuple[str | None, list[str]]:
        """The file of `tests.test_shop.TestTotal` or `com.acme.ShopTest$Inner`, and the classes within it."""
        if dotted not in self._modules:
            parts = re.split(r"[.$]", dotted)
            found = (
                (path, parts[end:])
                for end in range(min(len(parts), _DEEPEST_MODULE), 0, -1)
                for stack in all_stacks()
                for extension in stack.files.dotted.split()
                if (path := self._dotted_file(parts[:end], extension))
            )
            self._modules[dotted] = next(found, (None, parts))
        return self._modules[dotted]

    def _dotted_file(self, parts: list[str], extension: str) -> str | None:
        # A folder's own name may hold dots, so compare in the dotted spelling.
        wanted = ".".join(["", *parts, extension])
        namesakes = self.named(f"{parts[-1]}.{extension}")
        return next((path for path in namesakes if f".{path}".replace("/", ".").endswith(wanted)), None)

    def declares(self, path: str, pattern: str) -> Counter[str]:
        """How often a file declares each function or test title, as the pattern's group `name` finds them."""
        if (path, pattern) not in self._declared:
            names = (match["name"] for match in re.finditer(pattern, self.text(path)))
            self._declared[path, pattern] = Counter(re.sub(r"\\(.)", r"\1", name) for name in names)
        return self._declared[path, pattern]

    def with_extension(self, *extensions: str) -> list[str]:
        return sorted(path for path in self.paths if extension_of(path) in extensions and is_within(path, self.cwd))


def id_of(*parts: str | None) -> str:
    """A test's id, from its file, groups and title. Empty parts are left out."""
    return "::".join(filter(None, parts))


def unique(cases: Iterable[TestCase]) -> tuple[TestCase, ...]:
    """Number the second and later tests that share a title."""
    seen: Counter[str] = Counter()
    numbered = []
    for case in cases:
        name = case.id
        while seen[name]:
            seen[case.id] += 1
            name = f"{case.id} #{seen[case.id]}"
        seen[name] += 1
        numbered.append(replace(case, id=name))
    return tuple(numbered)


def function_of(case: TestCase) -> str:
    """The id without parameters or subtests, which all rows of one test function share."""
    head = re.match(rf"(?s).*?::{re.escape(case.name)}(?=$|[\[(/]| #\d+$)", case.id)
    return head[0] if head else case.id
