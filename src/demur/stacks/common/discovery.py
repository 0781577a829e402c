"""Where a stack's projects are in a tree."""

import posixpath
import re
from collections import defaultdict
from functools import lru_cache

from demur.core.rules.paths import folders_above, is_within
from demur.stacks import kind_of
from demur.stacks.common.project import Project, Sources
from demur.stacks.common.stack import Stack

_NOT_A_PROJECT = re.compile(
    r"(^|/)(\.[^/]+|node_modules|vendor|third_party|examples?|samples?|templates?|fixtures)/|^(docs|bench\w*|fuzz)/"
)
# Often kept among a project's own tests. It brings tests, options and Python scripts of its own.
_COPIED_FRAMEWORK = re.compile(r"(^|/)(googletest|gtest|gmock|[Cc]atch2)-\d[^/]*/|/googletest/google(test|mock)/")


def projects_of(stack: Stack, sources: Sources) -> list[Project]:
    """Each folder with one of the stack's manifests, and the root too if any file lies outside those."""
    manifests = (path for path in sources.paths if path.rpartition("/")[2] in stack.files.manifests)
    real = (path for path in manifests if kind_of(path) != "test" and not _NOT_A_PROJECT.search(path))
    folders = {posixpath.dirname(path) or "." for path in real}
    folders = {folder for folder in folders if stack.builder(Project(sources, folder)).folder == folder}
    return list(_projects_in(sources, frozenset(folders)))


@lru_cache(4)  # most stacks have no manifest in a tree, and so get the same answer
def _projects_in(sources: Sources, folders: frozenset[str]) -> list[Project]:
    by_folder = defaultdict(list)
    for path in sorted(sources.paths):
        by_folder[path.rpartition("/")[0] or "."].append(path)
    files: dict[str, list[str]] = defaultdict(list)
    for folder, paths in by_folder.items():
        owner = next(filter(folders.__contains__, folders_above(folder)), ".")
        # Only at the top: com/example/ is a Java project's own code.
        if not _NOT_A_PROJECT.match(paths[0].removeprefix(f"{owner}/")) and not _COPIED_FRAMEWORK.search(paths[0]):
            files[owner] += (path.removeprefix(f"{owner}/") for path in paths)

    def within(folder: str) -> tuple[str, ...]:
        others = (other for other in folders - {folder} if is_within(other, folder))
        return tuple(sorted(other.removeprefix(f"{folder}/") for other in others))

    return [Project(sources, folder, tuple(sorted(files[folder])), within(folder)) for folder in sorted(files)]


def project_around(stack: Stack, sources: Sources, folder: str) -> Project | None:
    """The nearest project at or above a folder. A sample counts here, since someone chose to run a command in it."""
    folders = (each.folder for each in Project(sources, folder).above() if each.has(*stack.files.manifests))
    return next((Project.at(sources, folder) for folder in folders), None)
