"""Any other project: the test target of a Makefile or justfile, or what its CI, scripts or README run."""

import posixpath
import re
import shlex
from collections.abc import Iterable
from functools import lru_cache

from demur.core.rules.paths import extension_of
from demur.core.runs import JUNIT
from demur.stacks import all_stacks as all_stacks
from demur.stacks.common.discovery import projects_of
from demur.stacks.common.environment import Toolchain
from demur.stacks.common.locator import Locator
from demur.stacks.common.planning import all_hints, plan_for, runner_in
from demur.stacks.common.project import Project, Sources
from demur.stacks.common.runner import PROCESSORS, WORD, RunPlan, Selection
from demur.stacks.common.stack import Commands, Files, Signs, Stack
from demur.stacks.common.targets import Targets, targets_in
from demur.stacks.common.workflows import CiStep, jobs_of
from demur.stacks.other import reports

_AUTOMAKE = "make -k check VERBOSE=1"
_MAKEMAKER, _MODULE_BUILD, _PROVE = "make test TEST_VERBOSE=1", "./Build test verbose=1", "prove -lrv t"
_RUNS_TESTS = (
    r"(?m)(^|[;&|(] *)((g?make|just)\b[^;&|\n]* (tests?|check|run[-_]tests|unittest)\b"
    r"|prove\b|bats\b|\./Build test|cmake --build)"
)
_ONE_RUN = rf"({_AUTOMAKE}|{_MAKEMAKER}|{_MODULE_BUILD}|^(prove|bats) [^;&|\n]*)$"
_TEST_TARGET = r"((ci|run|unit|all|self)[-_]?)?(tests?|smoke)([-_](all|unit|local|c|\w{1,2}))?|unit|spec"
_SCRIPT = r"^((tests?|scripts?|bin)/)?((run|all|unit)[-_]?)*tests?(\.(ba)?sh)?$|^tests?/(run|all|runner)(\.(ba)?sh)?$"
_README_BLOCK = r"(?im)^#+ .{0,40}\btest(?:s|ing)?\b.*\n(?:(?!#|```).*\n)*```(?:\w*sh|shell|console)?\n((?:.*\n)*?)```"
_INTERPRETERS = {"lua": "lua", "pl": "perl", "tcl": "tclsh", "sh": "bash"}
_CALL = r"(make|just) ([\w-]+)"
# Output that is too long to read as a report still leaves the exit code.
_SHOW = f"tail -c 1000000 {JUNIT}; [ $(wc -l <{JUNIT}) -lt 500000 ] || : >{JUNIT}"
_STOPPED = "a step ended the command, and any later ones did not run"
_TESTS = r"(?i)(?<![a-z])(?:run|unit)?tests?(?![a-z])|\b(prove|bats|phpunit|pest|busted|shellspec|spec|make check)\b"
_BUILDS = (
    r"(\./(configure|autogen|bootstrap|build)|autoreconf|make|cmake|meson|ninja|g?cc|[cg]\+\+|clang|chmod)\b"
    r"|\w+ (build|compile)\b"
)
# Beside CMake, these build the same tests once more, for the sake of those who depend on the project.
_OTHER_BUILD = r"\b(bazel(isk)?|buck2?|xmake|conan) +(test|create)\b"
_ASSIGNMENTS = rf"^(\w+=({WORD})? +)+"
# Steps that set up CI's own machine, or report to it.
_NOT_LOCAL = (
    r"\$\{\{|\$\{?(GITHUB|RUNNER|CI|TRAVIS)_|^(sudo|apt|apt-get|apk|brew|curl|wget|docker|git|gh)\b"
    r"|^\S+( \S+){0,3} (install|ci|deps\.get|restore|deploy|publish|upload)(\s|$)"
)


class Other(Stack):
    name = "other"
    suites = ("prove", "bats")
    further_runners = r"(prove|bats) "
    linters = "shellcheck|yamllint|codespell"
    files = Files(
        source="""cs fs vb swift pl pm t bats lua r jl dart ex exs erl hs ml mli clj cljs elm zig nim sol sh bash
            zsh fish ps1 bat cmd sql html htm css scss sass less j2 jinja jinja2 hbs ejs tmpl tpl twig haml tcl awk""",
        locks=r"^Package\.resolved$",
        config=r"^(GNU)?(make|just)file\b ^(BUILD|WORKSPACE)$ \.(mk|csproj|sln|bzl|bazel)$",
        tests=r"[a-z](Tests?|IT)\.(cs|swift)$ (^|/)t/.*\.t$ \.bats$",
        runner_settings=r"(^|/)(GNU)?(make|just)file$",
        generated="css sh",
        builds={"native": "zig f f90", "css": "css scss less"},
        interpreters={"sh": "bash"},
        preparations={"generate": {"buf.gen.yaml": "buf generate"}},
    )
    # What serves every language: version managers, Homebrew, proxies and certificates.
    toolchain = Toolchain(
        parts={
            ".": "bin lib lib64 libexec include",
            "shims": "shims versions version installs plugins *env.d",
            "Cellar": "Cellar opt share etc Frameworks",
        },
        managers={"ASDF_DATA_DIR": ".asdf"},
        variables=("PERL5LIB",),
        stores={".local/share/mise/installs": ("MISE_DATA_DIR/installs",)},
        registry_variables="(https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|CURL_CA_BUNDLE|GIT_SSL_CAINFO",
    )
    signs = Signs(cut_short=_STOPPED)

    def commands(self, project: Project) -> Commands:
        ways = [_target, _autotools, _perl, lambda each: _from_ci(each.sources), _test_programs, _bats]
        commands = [command for way in ways if (command := way(project))]
        # Beside another stack's suite, these would most often be that suite once more.
        likely = [command for way in (_named_targets, _script, _from_readme, _interpreted) if (command := way(project))]
        commands += likely if likely and not _other_suites(project.sources) else ()
        if command := min(commands, key=lambda command: _needs_more(command, project), default=None):
            yield "tests", command

    def scripts(self, project: Project) -> Iterable[tuple[str, str]]:
        return ((name, f"{targets.program} {name}") for targets in targets_in(project) for name in targets.by_name)

    def plan(self, command: str, locator: Locator, only: Selection) -> RunPlan | None:
        runs_tests = re.search(_RUNS_TESTS, command) or (locator.cwd == "." and self._is_own(command, locator))
        if JUNIT in command or not runs_tests:
            return None
        is_one_run = bool(re.search(_ONE_RUN, command))
        if len(lines := _lines_of(command, locator)) == 1 and (plan := plan_for(lines[0], locator, only)).read:
            return plan
        if call := re.fullmatch(rf"(?:\./configure && )?(?:make && )?{_CALL}", command):
            is_one_run = Targets(Project(locator, locator.cwd), call[1]).is_one_run(call[2])
        # An old failure in an early step must not pass for a run of them all.
        warn = "" if is_one_run else f"[ $code = 0 ] || echo '{_STOPPED}'; "
        script = f"({command}\n) >{JUNIT} 2>&1; code=$?; {_SHOW}; {warn}exit $code"
        return RunPlan(script, reports.read, all_hints(locator, only), reports.JUNIT_FILES, is_optional=True)

    def _is_own(self, command: str, locator: Locator) -> bool:
        return command == _from_ci(locator) or ("tests", command) in self.commands(Project.at(locator, "."))

    def steps(self, command: str, locator: Locator) -> list[str] | None:
        lines = _lines_of(command, locator)
        if not any(map(runner_in, lines)):  # then nothing tells the steps that test from those that lint
            return None
        return [f"({line})" if re.match(r"(cd|export) ", line) else line for line in lines]  # each has its own shell


def _lines_of(command: str, locator: Locator) -> list[str]:
    call = re.fullmatch(_CALL, command)
    return Targets(Project(locator, locator.cwd), call[1]).plain_lines(call[2]) if call else []


def _target(project: Project) -> str | None:
    if project.has("Makefile.am"):
        return None
    for folder in (".", "src", "test", "tests"):
        targets = Targets(Project(project.sources, project.path(folder)), "make")
        if name := targets.for_tests():
            steps = [*_configuring(project), *[f"cd {folder}"] * (folder != "."), *["make"] * targets.needs_build(name)]
            return " && ".join([*steps, f"make {name}", *[f"./{name}"] * targets.only_builds(name)])
        if folder == "." and (name := Targets(project, "just").for_tests()):
            return f"just {name}"
    return None


def _test_programs(project: Project) -> str | None:
    """For a Makefile that links programs such as `shop-test`, and has no target that runs them."""
    targets = Targets(project, "make")
    named = filter(re.compile(r"tests?[-_]\w+|\w[\w-]*[-_]tests?").fullmatch, targets.by_name)
    names = list(filter(targets.only_builds, named))
    steps = [*_configuring(project), f"make {' '.join(names)}", *(f"./{name}" for name in names)]
    return " && ".join(steps) if names else None


@lru_cache(2)
def _other_suites(sources: Sources) -> set[str]:
    """The folders in which another stack has tests to run."""
    projects = ((stack, project) for stack in all_stacks()[:-1] for project in projects_of(stack, sources))
    return {project.folder for stack, project in projects if "tests" in dict(stack.commands(project))}


def _needs_more(command: str, project: Project) -> bool:
    """Whether it needs Docker, or starts with a program that CI fetches and a checkout lacks."""
    folder = re.match(r"(?:\./)?(\w[\w.-]*/)", command)
    is_fetched = folder and not any(path.startswith(project.path(folder[1])) for path in project.sources.paths)
    return bool(is_fetched) or _needs_docker(command, project)


def _needs_docker(command: str, project: Project) -> bool:
    targets = Targets(project, "make")
    names = " ".join(re.findall(r"\bmake ([\w -]+)", command)).split()
    return any(re.search(r"\b(docker|podman)\b", line) for name in names for _, line in targets.likely_lines(name))


def _named_targets(project: Project) -> str | None:
    """Targets such as `smoke` or `test-unit`, less those that another of them needs."""
    targets = Targets(project, "make")
    named = (name for name in targets.by_name if re.fullmatch(_TEST_TARGET, name) and targets.starts_a_program(name))
    names = [name for name in named if not _needs_docker(f"make {name}", project)]
    needed = {need for name in names for need in targets.by_name[name].needs}
    names = [name for name in names if name not in needed]
    return f"make {' '.join(names)}" if names else None


def _script(project: Project) -> str | None:
    for path in sorted(project.having(_SCRIPT), key=lambda path: path.count("/")):
        if interpreter := re.match(r"#! ?(?:\S*/env +)?(\S.*)", project.text(path)):
            is_executable = project.sources.paths[project.path(path)] == "100755"
            command = f"./{path}" if is_executable else f"{interpreter[1]} {path}"
            return "make && " * Targets(project, "make").compiles() + command
    return None


def _from_readme(project: Project) -> str | None:
    """The first block of commands under a heading about tests."""
    text = project.text(*project.having(r"(?i)^(readme|contributing|testing)[\w-]*\.(md|markdown)$"))
    for block in re.findall(_README_BLOCK, text):
        lines = re.findall(r"(?m)^ *[$%] +(.+)", block) or block.splitlines()
        lines = [re.sub(r"\s+#.*", "", line).strip() for line in lines if "bench" not in line.lower()]
        step = _local(CiStep("\n".join(filter(None, lines)), ".", {}))
        if step and (_runs_tests(step.script) or (_builds(step.script) and "test" in step.script.lower())):
            return _as_command(step)
    return None


def _interpreted(project: Project) -> str | None:
    """A lone test file in a scripting language."""
    if len(paths := project.having(rf"^(tests?/)?(run_?)?tests?\.({'|'.join(_INTERPRETERS)})$")) != 1:
        return None
    folder, name = posixpath.split(paths[0])
    program = _INTERPRETERS[extension_of(name)]
    return f"cd {folder} && {program} {name}" if folder and "../" in project.text(*paths) else f"{program} {paths[0]}"


def _bats(project: Project) -> str | None:
    folders = sorted({posixpath.dirname(path) for path in project.having(r"^(tests?|spec)/[^/]+\.bats$")})
    return " ".join(["bats", *folders]) if folders else None


def _configuring(project: Project) -> list[str]:
    if project.has("configure"):
        return ["./configure"]
    if not project.has("configure.ac", "configure.in"):
        return []
    script = next(filter(project.has, ("autogen.sh", "bootstrap.sh", "bootstrap", "buildconf")), None)
    return [f"NOCONFIGURE=1 ./{script}" if script else "autoreconf -i", "./configure"]


def _autotools(project: Project) -> str | None:
    rules = project.text(*project.having(r"\.am$")) if project.has("Makefile.am") else ""
    if re.search(r"(?m)^\s*(TESTS\s*\+?=|check-local\s*:)", rules):
        return " && ".join([*_configuring(project), f"make -j {PROCESSORS}", _AUTOMAKE])
    name = re.search(r"(?m)^(tests?|check)\s*:", project.text("Makefile.am"))
    return " && ".join([*_configuring(project), f"make -j {PROCESSORS}", f"make {name[1]}"]) if name else None


def _perl(project: Project) -> str | None:
    if not project.having(r"^t/.*\.t$"):
        return None
    # Module::Install is the author's tool, and only a release carries it.
    if project.has("Makefile.PL") and ("inc::Module" not in project.text("Makefile.PL") or project.having("^inc/")):
        return f"perl Makefile.PL && {_MAKEMAKER}"
    compiles = project.having(r"\.xs$") and project.has("Build.PL")
    return f"perl Build.PL && ./Build && {_MODULE_BUILD}" if compiles else _PROVE


def _from_ci(sources: Sources) -> str | None:
    """The test steps of the first CI job that has any, after its steps that build."""
    for job, has_services in jobs_of(sources):
        if "CMakeLists.txt" in sources.paths and any(re.search(_OTHER_BUILD, step.script) for step in job):
            continue
        if has_services and _other_suites(sources):  # its tests would wait for those on every run
            continue
        own = (step for step in job if posixpath.normpath(step.folder) not in _other_suites(sources) - {"."})
        steps = [local for step in own if (local := _local(step))]
        if tests := [index for index, step in enumerate(steps) if _runs_tests(step.script)]:
            wanted = (step for step in steps[: tests[-1] + 1] if _runs_tests(step.script) or _builds(step.script))
            return " && ".join(map(_as_command, wanted))
    return None


def _local(step: CiStep) -> CiStep | None:
    """The step without the lines and variables that make sense only in CI. None if nothing is left."""
    lines = [line for line in step.script.splitlines() if not re.search(rf"{_NOT_LOCAL}|^#", line.strip())]
    env = {name: value for name, value in step.env.items() if "$" not in value and name.isidentifier()}
    env = {name: value for name, value in env.items() if name not in ("CC", "CXX")}  # each job tries another compiler
    return CiStep("\n".join(lines), step.folder, env) if lines and "$" not in step.folder else None


def _runs_tests(script: str) -> bool:
    """Judged by each command's first words, so that a linter that is given the folder of tests does not count."""
    commands = (re.sub(_ASSIGNMENTS, "", command.strip()) for command in re.split(r"[\n;&|]", script))
    others = r"(test|\[+|if|echo|cd|mkdir|cp|mv|rm|ls|cat|chmod|export|grep|\S*(lint|check|fmt|format)\S*)\s"
    starts = (" ".join(command.split()[:3]) for command in commands if not re.match(others, command))
    return any(re.search(_TESTS, start) and not re.search(r"/bench[\w.]*( |$)", start) for start in starts)


def _builds(script: str) -> bool:
    return any(re.match(_BUILDS, re.sub(_ASSIGNMENTS, "", line.strip())) for line in script.splitlines())


def _as_command(step: CiStep) -> str:
    if step.folder == "." and not step.env and re.fullmatch(r"(?!cd )[\w ./=:,*+-]+", step.script):
        return step.script
    script = step.script if step.folder == "." else f"cd {shlex.quote(step.folder)}\n{step.script}"
    variables = "".join(f"{name}={shlex.quote(value)} " for name, value in step.env.items())
    return f"{variables}bash -e -o pipefail -c {shlex.quote(script)}"


STACK = Other()
