"""package.json, and the workspace that a package belongs to."""

import posixpath
import re
from functools import lru_cache

from demur.stacks.common.parsing import Parsed, parse_json, parse_yaml
from demur.stacks.common.project import Project, Sources

MANIFEST = "package.json"
PNPM_WORKSPACE = "pnpm-workspace.yaml"


class PackageJson(Parsed):
    def __init__(self, text: str) -> None:
        super().__init__(parse_json(text).value)
        self.name, self.version, self.scripts = self["name"].text, self["version"].text, self["scripts"].texts
        optional = self["optionalDependencies"].texts
        self.dependencies = self["dependencies"].texts | self["devDependencies"].texts | optional
        """All that installing the package itself brings."""


def manifest_of(project: Project) -> PackageJson:
    return _manifest(project.sources, project.folder)


def members_of(root: Project) -> list[Project]:
    """The packages of a workspace, without its root."""
    return [Project(root.sources, folder) for folder in _members(root.sources, root.folder)]


def root_of(project: Project) -> Project:
    """The root of its workspace, or the project itself."""
    roots = (each for each in project.above()[1:] if each.has(MANIFEST))
    return next((root for root in roots if project.folder in _members(root.sources, root.folder)), project)


@lru_cache(1024)
def _manifest(sources: Sources, folder: str) -> PackageJson:
    return PackageJson(Project(sources, folder).text(MANIFEST))


@lru_cache(16)
def _members(sources: Sources, folder: str) -> dict[str, None]:
    root = Project(sources, folder)
    listed = manifest_of(root)["workspaces"]
    globs = parse_yaml(root.text(PNPM_WORKSPACE))["packages"].lines or (listed["packages"] or listed).lines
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
