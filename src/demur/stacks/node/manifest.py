"""package.json, and the workspace that a package belongs to."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from demur.core.rules.paths import folders_above
from demur.stacks.common.project import Project, Sources

MANIFEST = "package.json"
PNPM_WORKSPACE = "pnpm-workspace.yaml"


class Manifest(NamedTuple):
    """Any field may be missing or of the wrong type, and is then empty."""

    fields: dict[str, Any]

    @classmethod
    def parse(cls, text: str | bytes) -> "Manifest":
        try:
            return cls(msgspec.json.decode(text, type=dict[str, Any]))
        except ValueError:
            return cls({})

    def text(self, key: str) -> str:
        return value if isinstance(value := self.fields.get(key), str) else ""

    def table(self, *keys: str) -> dict[str, str]:
        tables = (table for key in keys if isinstance(table := self.fields.get(key), dict))
        return {name: value for table in tables for name, value in table.items() if isinstance(value, str)}

    @property
    def scripts(self) -> dict[str, str]:
        return self.table("scripts")

    @property
    def dependencies(self) -> dict[str, str]:
        """All that installing the package itself brings."""
        return self.table("dependencies", "devDependencies", "optionalDependencies")


def manifest_of(project: Project) -> Manifest:
    return _manifest(project.sources, project.folder)


def yaml_of(text: str) -> dict[str, Any]:
    if not text:
        return {}
    import yaml

    try:
        settings = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError):
        return {}
    return settings if isinstance(settings, dict) else {}


def strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def members_of(root: Project) -> list[Project]:
    """The packages of a workspace, without its root."""
    return [Project(root.sources, folder) for folder in _members(root.sources, root.folder)]


def root_of(project: Project) -> Project:
    """That of its workspace, or the project itself."""
    above = (folder for folder in folders_above(project.folder)[1:] if Project(project.sources, folder).has(MANIFEST))
    root = next((folder for folder in above if project.folder in _members(project.sources, folder)), None)
    return project if root is None else Project(project.sources, root)


@lru_cache(1024)
def _manifest(sources: Sources, folder: str) -> Manifest:
    return Manifest.parse(Project(sources, folder).text(MANIFEST))


@lru_cache(16)
def _members(sources: Sources, folder: str) -> dict[str, None]:
    root = Project(sources, folder)
    listed = yaml_of(root.text(PNPM_WORKSPACE)).get("packages") or manifest_of(root).fields.get("workspaces")
    globs = list(strings_in(listed.get("packages") if isinstance(listed, dict) else listed))
    if not globs:
        return {}
    from pathspec import PathSpec

    lines = (
        "!" * glob.startswith("!") + "/" + root.path(f"{variant.lstrip('!')}/{MANIFEST}")
        for glob in globs
        for variant in _without_braces(glob)
    )
    matches = PathSpec.from_lines("gitignore", lines).match_file
    manifests = (path for path in sources.paths if path.endswith(f"/{MANIFEST}") and "node_modules/" not in path)
    return dict.fromkeys(sorted({posixpath.dirname(path) for path in manifests if matches(path)} - {folder}))


def _without_braces(glob: str) -> list[str]:
    choice = re.fullmatch(r"([^{]*)\{([^{}]*)\}(.*)", glob)
    return [f"{choice[1]}{option}{choice[3]}" for option in choice[2].split(",")] if choice else [glob]
