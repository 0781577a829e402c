"""C and C++: CMake and Meson, and the sources that they would download through FetchContent and wraps."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from demur.stacks import kind_of
from demur.stacks.c import reports
from demur.stacks.c.commands import LISTS, code_of, with_ctest, with_meson, with_programs
from demur.stacks.common.environment import Environment, Folder, Place, Recipe, Toolchain
from demur.stacks.common.parsing import read_file
from demur.stacks.common.project import Project
from demur.stacks.common.runner import TestRunner
from demur.stacks.common.stack import Commands, Files, Signs, Stack
from demur.stacks.common.targets import Targets

_VENDORED = r"(?i)(^|/)(deps?|dependencies|ext|extern(als?)?|(3rd|third)[-_]?party|vendored|subprojects|contrib)(/|$)"
_EXTENSION = r"(?i)skbuild|scikit.build|mesonpy|(pybind11|nanobind)_add_module|python3?_add_library|cmake.js"

_CTEST = TestRunner(
    "ctest",
    r"ctest(?![\w.-])(?![^;&|\n]* (?:-Q|--quiet|-N|-S|--build-and-test)\b)",
    reports.ctest,
    report=lambda command: ["--verbose"],
    prints=True,
)
_MESON = TestRunner("meson test", r"meson +test(?![\w-])", reports.meson, collect=("**/meson-logs/testlog.json",))
_FETCHED = ".fetched"
_DECLARATION = r"(?i)\bFetchContent_Declare\s*\(\s*(\w[\w-]*)\s([^()]*)\)"
# Only what says where the source is. Other arguments, such as PATCH_COMMAND, run code.
_SOURCE = r"""\b(GIT_REPOSITORY|URL(?=\s+"?https?://)|GIT_TAG|URL_HASH)\s+"?(\w[\w.:/@+=%~-]*)"?(?=\s|$)"""
_ADDRESS = r"https?://[^\s\"]+"


class C(Stack):
    name = "c"
    programs = "cmake|ctest|meson|ninja"
    suites = ("ctest",)
    builds_inner = True
    runners = (_CTEST, _MESON)
    linters = "cppcheck|cpplint|clang-tidy"
    files = Files(
        source="c h cc cpp cxx hpp hh cu s asm m mm",
        manifests=("CMakeLists.txt", "meson.build"),
        config=r"^CMakeLists\.txt$ ^meson(\.build|\.options|_options\.txt)$ \.(cmake|wrap)$",
        tests=r"(^|/)(tests?|test_[^/]*|[^/]*_unittest)\.(c|cc|cpp|cxx)$",
        runner_statements={
            "CMakeLists.txt": r"""(?imx) ^[\ \t]* (?: add_test | enable_testing | set_tests_properties
                | \w+_(?:add|discover)_tests | set_property(?=\s*\(\s*TEST\b) | include(?=\s*\(\s*CTest\b)
                | add_subdirectory(?=\s*\([^)]*test) ) \s* \( [^)]* \)""",
            "meson.build": r"(?m)^[ \t]*(?:test|subdir(?=\s*\([^)]*test))\s*\([^)]*\)",
        },
        listed="c h cc cpp cxx hpp hh cu s asm m mm o obj",
        generated="c cc h o a so exe wasm",
        builds={"native": "c h cc cpp cxx hh hpp m mm s"},
    )
    toolchain = Toolchain(
        parts={"bin/cmake": "share/cmake*"},
        variables=("CC", "CXX", "CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH"),
        always={"CTEST_OUTPUT_ON_FAILURE": "1"},  # or else any two failures of a test would look the same
    )
    signs = Signs(
        not_downloaded=r"Manually specified source directory is missing|Failed to clone repository"
        r"|Each download failed|wrap-based subproject downloading is disabled",
        not_started="Unable to find executable|Required Files Missing|Fixture dependency failed",
        frames=r"^\[(?: RUN +| +OK |=+|-+| +PASSED +)\].*|^.*:PASS$",  # a program's other tests
    )

    def commands(self, project: Project) -> Commands:
        # A library of headers alone needs a build only for its tests.
        is_headers = project.having(r"^(include/.*|[^/]+)\.h(pp)?$") and not Targets(project, "make").for_tests()
        if not (is_headers or project.has(*self.files.manifests)) or re.search(_VENDORED, project.folder):
            return
        own = project._replace(files=tuple(name for name in project.files if not re.search(_VENDORED, name)))
        has_tests = any(kind_of(path) == "test" for path in own.having(r"\.(c|cc|cpp|cxx|cu)$"))
        if not has_tests and re.search(_EXTENSION, project.text(*self.files.manifests, "pyproject.toml")):
            return
        # A name that the tree does not use, one level down: tests often find their data by `../`.
        taken = {name.partition("/")[0].lower() for name in project.files}
        build = next(name for count in range(len(taken) + 1) if (name := "_" * count + "build") not in taken)
        if command := with_ctest(own, build) or with_meson(own, build) or with_programs(own, build):
            yield "tests", command

    def environment(self, project: Project, places: Sequence[Place]) -> Environment:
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

    def recipe(self, project: Project) -> Recipe | None:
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


STACK = C()
