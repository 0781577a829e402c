"""The sources that a build would download: CMake's FetchContent and Meson's wraps."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from demur.stacks.c.commands import LISTS, code_of
from demur.stacks.common.environment import Environment, Folder, Place, Recipe
from demur.stacks.common.parsing import read_file
from demur.stacks.common.project import Project

_FETCHED = ".fetched"
_DECLARATION = r"(?i)\bFetchContent_Declare\s*\(\s*(\w[\w-]*)\s([^()]*)\)"
# Only what says where the source is. Other arguments, such as PATCH_COMMAND, run code.
_SOURCE = r"""\b(GIT_REPOSITORY|URL(?=\s+"?https?://)|GIT_TAG|URL_HASH)\s+"?(\w[\w.:/@+=%~-]*)"?(?=\s|$)"""
_ADDRESS = r"https?://[^\s\"]+"


def environment(project: Project, places: Sequence[Place]) -> Environment:
    """The sources that are at hand. The build itself says when one is missing, since it may not need them all."""
    folders, settings = list(_subprojects(project, places)), []
    for name, (source, may_be_installed) in _declared(project).items():
        place = f"~/{_FETCHED}/{name}"
        found = next((folder for each in places for folder in _fetched(project, each, name, source)), None)
        folders += [Folder(place, found, "copy")] if found else []
        # A folder that is missing fails at once, where a download would be retried for over a minute.
        if found or not may_be_installed:
            settings.append(f'set(FETCHCONTENT_SOURCE_DIR_{name.upper()} "{{home}}/{place[2:]}" CACHE PATH "")\n')
    env = {f"~/{_FETCHED}.cmake": "".join(settings), "CMAKE_TOOLCHAIN_FILE": f"{{home}}/{_FETCHED}.cmake"}
    return Environment(folders=tuple(folders), env=env if settings else {})


def recipe(project: Project) -> Recipe | None:
    files, steps = {}, []
    if declared := _declared(project):
        files["~/fetch.cmake"] = "include(FetchContent)\n" + "".join(
            f"FetchContent_Populate({name} {' '.join(f'{key} {value}' for key, value in source.items())}"
            f" SOURCE_DIR $ENV{{HOME}}/{_FETCHED}/{name})\n"
            for name, (source, _) in declared.items()
        )
        steps.append('(mkdir "$HOME/work" && cd "$HOME/work" && cmake -P ../fetch.cmake)')
    if wraps := _wraps(project):
        files[project.path("meson.build")] = "project('downloads')\n"
        steps.append("meson subprojects download")
    patches = f"{project.path('subprojects/packagefiles')}/"
    patch_files = (path for path in project.sources.paths if wraps and path.startswith(patches))
    inputs = (*map(project.path, wraps), *patch_files)
    urls = [source.get("GIT_REPOSITORY") or source["URL"] for source, _ in declared.values()]
    urls += re.findall(r"(?m)^[ \t]*\w*url[ \t]*[=:][ \t]*(\S+)", project.text(*wraps))
    leftovers = ("~/work", project.path("subprojects/packagecache"))
    download = " && ".join(steps)
    return Recipe(inputs, download, registries=tuple(urls), files=files, leftovers=leftovers) if download else None


def _declared(project: Project) -> dict[str, tuple[dict[str, str], bool]]:
    """For each name, where its source is, and whether an installed package may stand in for it."""
    if not project.has(LISTS) or "fetchcontent" not in (code := code_of(project)).lower():
        return {}
    values = dict(re.findall(r"""(?i)\bset\s*\(\s*(\w+)\s+"?([^\s"()]+)""", code))
    declared: dict[str, tuple[dict[str, str], bool]] = {}
    for name, written in re.findall(_DECLARATION, code):
        arguments = re.sub(r"\$\{(\w+)\}", lambda variable: values.get(variable[1], variable[0]), written)
        source = dict(re.findall(_SOURCE, arguments))
        if re.match(_ADDRESS, source.get("GIT_REPOSITORY") or source.get("URL", "")) and (
            "GIT_TAG" in source or "GIT_TAG" not in arguments
        ):
            declared.setdefault(name.lower(), (source, "FIND_PACKAGE_ARGS" in arguments))
    return declared


def _fetched(project: Project, place: Place, name: str, source: dict[str, str]) -> Iterator[Path]:
    """What the recipe downloaded, or what a build folder has from the same address and tag."""
    if place.is_made:
        yield from filter(None, [place.folder(f"~/{_FETCHED}/{name}")])
        return
    for depth in ("*", "*/*"):
        for record in sorted((place.tree / project.folder).glob(f"{depth}/_deps/{name}-subbuild/{LISTS}")):
            words = re.findall(r"[\w.:/@+=%~-]+", read_file(record).replace("[==[", " "))
            if set(source.values()) <= set(words) and (folder := record.parents[1] / f"{name}-src").is_dir():
                yield folder


def _wraps(project: Project) -> list[str]:
    return project.having(r"^subprojects/[^/]+\.wrap$") if project.has("meson.build") else []


def _subprojects(project: Project, places: Sequence[Place]) -> Iterator[Folder]:
    """Each subproject that some place has downloaded from the same wrap file."""
    for wrap in _wraps(project):
        text = project.text(wrap)
        named = re.search(r"(?m)^directory[ \t]*=[ \t]*(\w[\w.+-]*)", text)
        path = project.path(f"subprojects/{named[1]}" if named else wrap.removesuffix(".wrap"))
        for place in places:
            if (folder := place.folder(path)) and read_file(place.tree / project.path(wrap)).split() == text.split():
                yield Folder(path, folder, "copy")
                break
