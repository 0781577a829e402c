"""The command that configures, builds and tests a CMake or Meson project in the folder `build`."""

import posixpath
import re
import shlex
from collections.abc import Iterator

from demur.stacks.common.parsing import parse_json
from demur.stacks.common.project import Project
from demur.stacks.common.runner import PROCESSORS
from demur.stacks.common.workflows import jobs_of

LISTS = "CMakeLists.txt"
_CMAKE_FILES = r"(^|/)CMakeLists\.txt$|\.cmake$"
_ADDS_TESTS = r"(?i)\b\w*(add_tests?|discover_tests|ParseAndAddCatchTests)\s*\("
_ENABLES_TESTS = r"(?i)\benable_testing\s*\(|\binclude\s*\(\s*CTest\b"
_PROJECT = r"""(?i)\bproject\s*\(\s*"?([\w.${}+-]+)"""
_OPTION = r"(?i)\b\w*option\s*\(\s*(\w+)|\bset\s*\(\s*(\w+)\s+\w+\s+CACHE\s+BOOL"
_RENAMED = r"""(?i)\bset_target_properties\s*\(\s*([\w-]+)\s[^)]*?\bOUTPUT_NAME\s+"?([\w.-]+)["\s)]"""
_MESON_ON = {"boolean": "true", "feature": "enabled"}
_TESTS = {"test", "tests", "testing", "unittest", "unittests", "testsuite", "developer"}
_NEUTRAL = {"build", "enable", "with", "unit", "opt", "option", "mode", "suite", "regress", "self", "all", "make"}
_UNWANTED = (
    r"(?i)(^|_)(no|disable|skip|without|use|system|external|install|download|docs?|long|slow)(_|$)"
    r"|fuzz|cuda|gpu|bench|perf|integration|network|online|cov|valgrind|sanit|[atm]san|ubsan|tidy|werror|safe_stack"
)


def code_of(project: Project, *names: str) -> str:
    """The text of these files, or else of all that CMake reads, without comments."""
    text = project.text(*(names or project.having(_CMAKE_FILES)))
    return re.sub(r"(?m)(^|[ \t])#.*", "", text)


def with_ctest(project: Project, build: str) -> str | None:
    if not project.has(f"{_source(project)}/{LISTS}") or not re.search(_ADDS_TESTS, code_of(project)):
        return None
    source, files = _source(project), project.having(_CMAKE_FILES)
    enabling = (name for name in files if re.search(_ENABLES_TESTS, code_of(project, name)))
    folders = {posixpath.dirname(name) if name.endswith(LISTS) else "" for name in enabling}
    # CTest finds nothing above the folder that enables testing.
    tested = posixpath.normpath(f"{build}/{folders.pop()}") if len(folders) == 1 and source == "." else build
    return f"{_building(project, build)} && (cd {shlex.quote(tested)} && ctest)"


def with_programs(project: Project, build: str) -> str | None:
    """The command for a project that builds test programs and does not tell CTest of them."""
    code = code_of(project) if project.has(f"{_source(project)}/{LISTS}") else ""
    names = sorted(set(re.findall(r"(?i)\badd_executable\s*\(\s*((?:[\w-]*(?:[_-]|unit))?tests?(?:[_-]\w+)?)\s", code)))
    renamed = dict(re.findall(_RENAMED, code))
    runs = (f'"$(find {build} . -type f -name {renamed.get(name, name)} -perm -u+x | head -n 1)"' for name in names)
    return " && ".join([_building(project, build), *runs]) if names else None


def with_meson(project: Project, build: str) -> str | None:
    name = re.search(r"(?m)^\s*project\s*\(\s*'([^']*)'", project.text("meson.build"))
    if not name or not re.search(r"(?m)^[ \t]*test\s*\(", project.text(*project.having(r"(^|/)meson\.build$"))):
        return None
    declared = project.text("meson.options", "meson_options.txt")
    options = re.findall(r"(?ms)^option\s*\(\s*'([\w-]+)'(?:(?!^option).)*?\btype\s*:\s*'(boolean|feature)'", declared)
    flags = "".join(f" -D{option}={_MESON_ON[kind]}" for option, kind in options if _switches_tests_on(option, name[1]))
    # Offline, Meson would retry each download for half a minute.
    flags += " --wrap-mode=nodownload" * any(path.endswith(".wrap") for path in project.sources.paths)
    return f"meson setup {build}{flags} && meson compile -C {build} && meson test -C {build}"


def _source(project: Project) -> str:
    """The folder to configure. Where the top one adds no tests, they may be a project of their own."""
    if re.search(_ADDS_TESTS, code_of(project, LISTS)):
        return "."
    for folder in ("test", "tests"):
        is_included = re.search(rf"(?i)add_subdirectory\s*\([^)]*\b{folder}\b", code_of(project, LISTS))
        if not is_included and re.search(_PROJECT, code_of(project, f"{folder}/{LISTS}")):
            return folder
    return "."


def _building(project: Project, build: str) -> str:
    code = code_of(project)
    flags = [f"-D{name}={value}" for name, value in sorted(_settings(project, code).items())]
    steps = [
        shlex.join(["cmake", "-S", _source(project), "-B", build, *flags]),
        f"cmake --build {build} -j {PROCESSORS}",
    ]
    targets = re.findall(r"(?i)add_custom_target\s*\(\s*((?:build[_-]?|all[_-]|unit[_-]?)?tests|check)[\s)]", code)
    in_tests = code_of(project, LISTS, *project.having(r"(?i)test.*CMakeLists\.txt$"))
    if targets and re.search(r"(?i)add_(executable|subdirectory)\s*\([^)]*EXCLUDE_FROM_ALL", in_tests):
        steps.append(f"{steps[-1]} --target {min(targets, key=lambda name: name == 'check')}")
    return " && ".join(steps)


def _settings(project: Project, code: str) -> dict[str, str]:
    """The cache variables that switch the tests on, and those that CI or a preset sets and any machine can have."""
    name = found[1] if (found := re.search(_PROJECT, code_of(project, LISTS))) else ""
    code = code.replace("${PROJECT_NAME}", name)
    options = {first or second for first, second in re.findall(_OPTION, code)}
    asked = set(re.findall(r"(?i)\b(?:if\s*\(|AND\s|OR\s)\s*(?:\$\{)?(\w+)", code))
    asked -= set(re.findall(r"(?i)\bset\s*\(\s*(\w+)", code))

    def is_wanted(option: str, value: str) -> bool:
        if re.fullmatch(r"CMAKE_(C|CXX)_STANDARD", option):
            return value.isdigit()
        # CI installs packages that this machine may lack.
        finds = rf"(?is)\bif\s*\([^)]*\b{option}\b(?:(?!endif).){{0,2000}}?\b(find_|pkg_|FetchContent)"
        is_on = option in options and value in ("ON", "1", "TRUE", "YES")
        return is_on and not _is_unwanted(option) and not re.search(finds, code)

    chosen = {
        option: value for option, value in (*_in_ci(project, options), *_in_preset(project)) if is_wanted(option, value)
    }
    return chosen | {option: "ON" for option in options | asked if _switches_tests_on(option, name)}


def _in_ci(project: Project, options: set[str]) -> set[tuple[str, str]]:
    """The settings on which all of CI's builds that set the project's options agree."""
    steps = (step for job in jobs_of(project.sources) for step in job.steps)
    scripts = (step.script for step in steps if "cmake" in step.script.lower())
    lines = (line for script in scripts for line in script.splitlines())
    builds = [found for line in lines if (found := set(re.findall(r"""-D ?(\w+)(?::\w+)?=["']?([\w$]+)""", line)))]
    builds = [{(option, value.upper()) for option, value in settings} for settings in builds]
    builds = [settings for settings in builds if any(option in options for option, _ in settings)] or builds
    return set.intersection(*builds) if builds else set()


def _in_preset(project: Project) -> Iterator[tuple[str, str]]:
    """The settings behind the first test preset, the inherited ones first. Its generator and compiler are left out."""
    presets = parse_json(project.text("CMakePresets.json"))
    by_name = {preset["name"].text: preset for preset in presets["configurePresets"]}
    tested = (preset["configurePreset"].text for preset in presets["testPresets"])
    names = [name for name in tested if name and not re.search("(?i)win|msvc|mac|xcode", name)][:1]
    chain = []
    for name in names:
        if preset := by_name.pop(name, None):
            chain.append(preset)
            names += preset["inherits"].lines
    for preset in reversed(chain):
        for option, value in preset["cacheVariables"].items():
            yield option, str((value["value"] or value).value).upper()


def _is_unwanted(option: str) -> bool:
    """Whether it switches something off, or asks for more than a developer's machine has."""
    return bool(re.search(_UNWANTED, "_".join(_words(option))))


def _switches_tests_on(option: str, project: str) -> bool:
    """True of `BUILD_TESTS` and `JSON_BuildTests`, and not of `FMT_MODULE_TEST`. The first word may be any prefix."""
    words, own = _words(option), _words(project)
    is_plain = set(words[1:]) <= _TESTS | _NEUTRAL | set(own) and not _TESTS.isdisjoint(words)
    return is_plain and not _is_unwanted("_".join(word for word in words if word not in own))


def _words(name: str) -> list[str]:
    return re.split(r"[\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
