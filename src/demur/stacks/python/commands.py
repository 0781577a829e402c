"""The commands that check a Python project."""

import posixpath
import re
import shlex
from collections.abc import Iterator

from demur.core.rules.paths import folders_above, is_within
from demur.stacks import kind_of
from demur.stacks.common.parsing import parse_ini
from demur.stacks.common.project import Project
from demur.stacks.common.stack import Commands
from demur.stacks.common.targets import Targets
from demur.stacks.common.tasks import ToolTask
from demur.stacks.python.dependencies import Dependencies, workspace_of
from demur.stacks.python.manifest import Manifest, name_in
from demur.stacks.python.runners import OWN_RUNNER, SETTINGS, runs_unittest
from demur.stacks.python.tasks import guides_of, other_tox_tasks, steps_of, tasks_for_tests, tasks_in_ci, tasks_of_tools

TEST_FILE = r"(^|/)(test_[^/]*|[^/]*_test)\.py$"
_STARTS = {
    r"(?:^|.* )(?:\S*/)?py\.?test(?= |$)": "python3 -m pytest",
    r".*-\w*m unittest(?= |$)": "python3 -m unittest",
    r".*-m doctest(?= )": "python3 -m doctest",
    r"(?:.*-m django|(?:.* )?django-admin) test(?= |$)": "python3 -m django test",
    r"(?:^|.* )(?:\./)?(\S*manage\.py) test(?= |$)": r"python3 \1 test",
    r"(?:^|.* )(?:\./)?((?:\S*/)?run_?tests?\.py)(?= |$)": r"python3 \1",
}
_RUNS = r"(?<![\w.-])(py\.?test|unittest|doctest|(django|django-admin|manage\.py) test|run_?tests?\.py)(?![\w.-])"
_NO_RUN = r"^(#|echo )| (install|add) "
_LAUNCHER = r"(\S*/)?(python[\d.]*|\{env_?python\}|coverage|uv|poetry|pdm|pipenv|hatch|env|django-admin)"
_PLACEHOLDERS = {
    r"""\{\{ *(?i:args|options|flags) *\}\}|"?\$(@|\{@\})"?""": "",
    r"\{(?:posargs|args)(?::([^{}]*))?\}|\[\]": r"\1",
    r"\{env:\w+:([^{}]*)\}": r"\1",
    r"\{(tox_?inidir|tox_root|root)\}": ".",
    r"\{/\}": "/",
}
# Reports, coverage and further processes change no result, and their plugins may be missing.
_NEEDLESS = (
    r" '?(--cov(-report|-config|-fail-under|-context)?|--junit-?xml|--basetemp|--numprocesses|--dist|-n)"
    r"([= ] *(?!-)\S+)?(?= |$)"
    r"| (--cov-\w+|--no-cov\S*|-n(auto|\d+))(?= |$)"
)
_IN_A_FOLDER = r"^cd (tests?)/? *&& *(.*py\.?test)( +-.*|)$"  # as from the root, where the snapshot's code is imported
_CHOOSING = r"""-m +('[^']*'|"[^"]*")|-[vqsm]+|-r\w+|--(doctest-|ignore|verbos|tb|color|durations)\S*|[\w.][\w./-]*"""
_TASK_FILES = ("tox.ini", "noxfile.py", "tasks.py", "Taskfile.yml", "package.json", "gulpfile.js")
_PYTEST_SECTION = r"\[(tool[.:])?pytest"
_SETTINGS_NAME = r"""(?:DJANGO_SETTINGS_MODULE["']? *[=:,]|--settings|--ds)[= ]*["']?([\w.]+)"""


def commands_of(project: Project) -> Commands:
    settings = project.text(*SETTINGS)
    if command := command_for_tests(project):
        yield "tests", _building(project) + command
    if project.having(r"^\.?mypy\.ini$") or re.search(r"(?m)^\[(tool\.)?mypy\]", settings):
        named = re.search(r"(?m)^(files|packages|modules) *=", settings + project.text("mypy.ini", ".mypy.ini"))
        yield "types", "python3 -m mypy" if named else "python3 -m mypy ."
    elif project.has("pyrightconfig.json") or "[tool.pyright]" in settings:
        yield "types", "pyright"
    if project.having(r"^\.?ruff\.toml$") or "[tool.ruff" in settings:
        yield "lint", "ruff check ."
    elif project.has(".flake8") or "[flake8]" in settings:
        yield "lint", without_packages(project, "python3 -m flake8")


def settings_of(project: Project) -> tuple[str, ...]:
    """The files that may hold pytest's settings."""
    return (*SETTINGS, *_settings_apart(project))


def _settings_apart(project: Project) -> list[str]:
    """Its only file of settings for pytest, if that is in a folder, where a plain run does not look."""
    found = project.having(r"^[\w.-]+/pytest\.ini$")
    return found if len(found) == 1 and not re.search(_PYTEST_SECTION, project.text(*SETTINGS)) else []


def _naming_settings(project: Project, tests: list[str]) -> list[str]:
    """The arguments with which pytest reads settings that lie with all of the tests, or with none."""
    for path in _settings_apart(project):
        among = {is_within(test, posixpath.dirname(path)) for test in tests}
        if len(among) == 1:
            return ["-c", path, *["--rootdir=."] * (False in among)]
    return []


def without_packages(project: Project, linters: str) -> str:
    """Of the linters only flake8 enters a venv. Its option takes the place of the setting, and so repeats it."""
    sections = [parse_ini(project.text(name))["flake8"] for name in (".flake8", "setup.cfg", "tox.ini")]
    listed = " ".join(section[key].text for section in sections for key in ("extend-exclude", "extend_exclude"))
    folders = ",".join(dict.fromkeys([*re.findall(r"[^\s,]+", re.sub("#.*", "", listed)), ".venv", "venv"]))
    on_everything = r"\bflake8(?=( +(\.|-\S+))* *($|[&)|]))(?![^&]*--extend-exclude)"
    return re.sub(on_everything, lambda _: f"flake8 --extend-exclude={shlex.quote(folders)}", linters)


def _building(project: Project) -> str:
    """The start of the command, for tests of a program that make builds. A package's backend builds its own."""
    targets, package = Targets(project, "make"), Manifest(project)
    if package.compiles:
        return ""
    if (name := targets.for_tests()) and (needed := targets.builds_for(name)):
        return f"make {' '.join(needed)} && "
    is_only_tested_so = all(kind_of(path) == "test" or "test" in path for path in project.having(r"\.py$"))
    return "make && " * (is_only_tested_so and targets.compiles())


def command_for_tests(project: Project) -> str | None:
    command = _as_given(project)
    if not command or not re.search(r"-m pytest|(manage\.py|django) test", command):
        return command
    is_pytest = "-m pytest" in command
    places = (*SETTINGS, *project.having(r"(^|/)(conftest|tests/__init__)\.py$")) if is_pytest else ()
    if re.search(r"DJANGO_SETTINGS_MODULE|--(ds|settings)\b|settings\.configure", command + project.text(*places)):
        return command
    module = _django_settings(project)
    if not module and is_pytest and project.has("manage.py") and "pytest-django" in _declared(project):
        module = "".join(re.findall(_SETTINGS_NAME, project.text("manage.py"))[:1])
    return command.replace("python3 ", f"DJANGO_SETTINGS_MODULE={module} python3 ") if module else command


def _django_settings(project: Project) -> str:
    """The module of settings for tests that the project names, or its only one if no manage.py names another."""
    files = project.having(r"^(?=.*test).*settings[\w/]*\.py$")
    files = [path for path in files if re.search(r"INSTALLED_APPS|DATABASES|import \*", project.text(path))]
    if not files or not (project.has("manage.py") or "django" in project.text(*files, *SETTINGS).lower()):
        return ""
    modules = [path.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for path in files]
    named = re.findall(_SETTINGS_NAME, steps_of(project) + guides_of(project) + project.text(*_TASK_FILES))
    only = modules if len(modules) == 1 and not project.has("manage.py") else []
    return next((name for name in (*named, *only) if name in modules and re.fullmatch(r"[\w.]+", name)), "")


def _as_given(project: Project) -> str | None:
    """The runner's command as the project's own tasks give it, or else the usual one."""
    tasks = list(tasks_for_tests(Manifest(project)))
    usual = _usual(project)
    for task in tasks if usual or not project.inner else ():
        commands = commands_in(task)
        runners = {found[0] for command in commands if (found := re.search(_RUNS, command))}
        # Several runs of one runner are one suite in parts, which its usual command runs whole.
        if commands and len(runners) == len(commands):
            return " && ".join(f"{_assignments(task)}{command}" for command in commands)
    return _assignments(tasks[-1]) + (_as_in_ci(project, usual) or usual) if usual else _without_test_files(project)


def _without_test_files(project: Project) -> str | None:
    """For a project whose only tests are doctests or features."""
    in_ci = (command for task in tasks_in_ci(project) for command in commands_in(task) if "doctest" in command)
    return next(in_ci, "behave" if has_features(project) else None)


def has_features(project: Project) -> bool:
    return bool(project.having(r"^features/.*\.feature$") and project.having(r"^features/steps/.*\.py$"))


def commands_in(task: ToolTask) -> list[str]:
    starts = (line for line in task.lines if re.search(_RUNS, line) and not re.search(_NO_RUN, line.lstrip()))
    return list(dict.fromkeys(map(_plain_command, starts)))


def _as_in_ci(project: Project, usual: str) -> str | None:
    """CI's only command, if it says no more than which tests to run. Other options may need CI's own machine."""
    tasks = sorted(
        tasks_in_ci(project), key=lambda task: -len(task.env)
    )  # the plainest counts; others are further tests
    found = {command: task for task in tasks for command in commands_in(task)}
    if len(found) != 1 or project.inner:
        return None
    ((command, task),) = found.items()
    chosen = re.fullmatch(rf"(?:\w+=\S* )*python3 (-m pytest|manage\.py test)((?: +(?:{_CHOOSING}))*)", command)
    if not chosen or chosen[1] not in usual:
        return None
    return _assignments(task) + command + usual.partition(chosen[1])[2]


def lines_of_tasks(project: Project) -> Iterator[list[str]]:
    package = Manifest(project)
    for task in (*tasks_of_tools(package), *other_tox_tasks(package)):
        yield [_with_defaults(line) for line in task.lines]


def _plain_command(line: str) -> str:
    """A task's line as a plain start of its runner. Empty if it needs more of the tool that it was written for."""
    line = re.sub(_IN_A_FOLDER, r"\2 \1\3", _with_defaults(line).strip())
    variables = "".join(re.findall(r"^(?:\w+=[^\s'\"`${]* +)*", line))
    line = line.removeprefix(variables)
    for pattern, start in _STARTS.items():
        if found := re.match(pattern, line):
            is_plain = " " not in found[0] or re.match(rf"{_LAUNCHER} |\S*manage\.py", line)
            arguments = re.sub("  +", " ", re.sub(_NEEDLESS, "", line[found.end() :])).rstrip()
            if is_plain and not re.search(r"[{}$`;&|<>#]", found[0].partition(" ")[2] + arguments):
                python = "".join(["python3", *re.findall(r" -W ?[\w:.]+", found[0])])
                return variables + found.expand(start).replace("python3", python, 1) + arguments
    return ""


def _with_defaults(text: str) -> str:
    for pattern, value in _PLACEHOLDERS.items():
        text = re.sub(pattern, value, text)
    return text


def _assignments(task: ToolTask) -> str:
    """The task's variables as the start of a command, without those that only its own tool can fill in."""
    words = []
    for name, template in task.env.items():
        value = _with_defaults(template)
        if re.fullmatch(r"(?!COV|PIP_|UV_|FORCE_COLOR|PY_COLORS|PATH$|HOME$)[A-Za-z_]\w*", name) and not re.search(
            r"[{$]", value
        ):
            words.append(f"{name}={shlex.quote(value)} ")
    return "".join(words)


def _usual(project: Project) -> str | None:
    """The command of the runner that the tests are written for."""
    settings = project.text(*settings_of(project))
    named = project.having(TEST_FILE)
    if not project.has(*SETTINGS) and all(_is_program(project.text(path)) for path in named):
        named = []
    alike = sorted(set(project.having(r"(^|/)test[^/]*\.py$")) - set(named))
    others = [path for path in alike if has_tests(project.text(path))]
    configured = re.search(r"python_files|--doctest-", settings)
    within = (path for path in project.sources.paths if any(is_within(path, project.path(at)) for at in project.inner))
    if not (named or others) and (not configured or "test" in map(kind_of, within)):
        return None
    scripts = [path for path in project.having(r"^(tests/)?run_?tests?\.py$") if "django" in project.text(path)]
    if scripts or "django" in project.text("manage.py"):
        if "pytest-django" not in _declared(project) and not re.search(r"DJANGO_SETTINGS_MODULE|--ds\b", settings):
            return f"python3 {scripts[0]}" if scripts else "python3 manage.py test"
    elif not re.search(_PYTEST_SECTION, settings):
        if _django_settings(project) and not _needs_pytest(project, named):
            return "python3 -m django test"
        if command := _unittest(project, [*named, *others]):
            return _own_runner(project) or command
    words = [f"--ignore={folder}" for folder in project.inner] + _naming_settings(project, [*named, *others])
    # pytest imports each file that matches, which goes wrong for source that is only named like a test.
    patterns = ["test*.py"] if others == alike else ["test_*.py", *others]
    words += ["-o", f"python_files={' '.join(patterns)} *_test.py"] if others and not configured else []
    return shlex.join(["python3", "-m", "pytest", *words])


def has_tests(source: str) -> bool:
    """Whether it defines any, outside a long string such as a template's."""
    return bool(re.search(r"TestCase\):|(?m:^(async )?def test_)", re.sub(r"(?s)(\"{3}|'{3}).*?\1", "", source)))


def _is_program(source: str) -> bool:
    """Whether it is only named like a test, as a script is that drives a program in another language."""
    return "sys.argv" in source and not re.search(r"(?i)\b(def|class) \w*test|unittest|pytest", source)


def _own_runner(project: Project) -> str | None:
    """The project's own program around unittest, which may add tests or run them in several modes."""
    for start, arguments in re.findall(rf"(?m)python[\d.]* ({OWN_RUNNER})((?: [\w./=-]+)*)$", steps_of(project)):
        if not re.search(r"[ ./]test_", f" {start}") and runs_unittest(start, project.text):
            return f"python3 {start}{arguments}"
    return None


def _declared(project: Project) -> set[str]:
    return set(map(name_in, Dependencies(workspace_of(project)).all))


def _needs_pytest(project: Project, tests: list[str]) -> bool:
    if project.having(r"(^|/)conftest\.py$") or any("pytest" in project.text(path) for path in tests):
        return True
    return any(name.startswith("pytest") for name in _declared(project))


def _unittest(project: Project, tests: list[str]) -> str | None:
    """The command for unittest, if every test is written for it and its discovery finds them all."""
    if not tests or project.inner:
        return None
    for path in tests:
        text = project.text(path)
        if re.search(r"(?m)^(async )?def test|^class Test\w*(\((object)?\))?:", text):
            return None
        if not posixpath.basename(path).startswith("test") or not re.search(r"unittest|TestCase|class \w+\(", text):
            return None
    if _needs_pytest(project, tests):
        return None
    # Discovery enters only packages, so it must start in the nearest folder that is none.
    above = (folders_above(posixpath.dirname(path) or ".") for path in tests)
    starts = {next((each for each in folders if not project.has(f"{each}/__init__.py")), ".") for folders in above}
    if len(starts) > 1:
        return None
    return shlex.join(["python3", "-m", "unittest", *(() if starts == {"."} else ("discover", "-s", *starts))])
