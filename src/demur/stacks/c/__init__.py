"""C and C++: CMake and Meson."""

import re
from collections.abc import Sequence

from demur.stacks import kind_of
from demur.stacks.c import downloads, reports
from demur.stacks.c.commands import with_ctest, with_meson, with_programs
from demur.stacks.common.environment import Environment, Place, Recipe, Toolchain
from demur.stacks.common.project import Project
from demur.stacks.common.runner import TestRunner
from demur.stacks.common.stack import Commands, Files, Signs, Stack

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
    )
    signs = Signs(
        not_downloaded=r"Manually specified source directory is missing|Failed to clone repository"
        r"|Each download failed|wrap-based subproject downloading is disabled",
        not_started="Unable to find executable|Required Files Missing|Fixture dependency failed",
        frames=r"^\[(?: RUN +| +OK |=+|-+| +PASSED +)\].*|^.*:PASS$",  # a program's other tests
    )

    def commands(self, project: Project) -> Commands:
        if not project.has(*self.files.manifests) or re.search(_VENDORED, project.folder):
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
        return downloads.environment(project, places)

    def recipe(self, project: Project) -> Recipe | None:
        return downloads.recipe(project)


STACK = C()
