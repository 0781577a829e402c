"""Python's test runners."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath

import msgspec

from demur.core.runs import JUNIT, TestCase
from demur.stacks.common import junit
from demur.stacks.common.junit import JunitCase
from demur.stacks.common.locator import Locator, id_of
from demur.stacks.common.runner import ARGUMENTS, FOLDER, RunPlan, Selection, Status, TestRunner, joined
from demur.stacks.common.stack import Driver

SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", ".pytest.ini", "pytest.toml")
INSIDE = ".python"
"""The folder, in a run's home, of the scripts from `inside/` and of what they make."""
LINTER_NAMES = "ruff|flake8|pylint|pycodestyle|pyflakes|mypy|pyright|black|isort"
LINTERS = rf"(?!ruff format|black|isort)(?:{LINTER_NAMES})|(?:ruff format|black|isort)(?=.* --check)"
OWN_RUNNER = r"-m [\w.]*\btests?\b[\w.]*|(?:[\w./-]*/)?(?:run_?|all_?)?tests?\.py"
"""What follows `python` to start a test runner of the project's own."""

_PYTHON = rf"""(?:{FOLDER}|['"][^'"]*/)python[\d.]*['"]?(?: +-[WX] +\S+)*"""
_LAUNCHERS = rf"{_PYTHON}|(?:uv|poetry|pdm|hatch|pipenv|{FOLDER}coverage) run"


def _select(tests: Selection, locator: Locator) -> list[str]:
    # Unlike a node id, a keyword that matches nothing is no error, and it narrows the command's own paths.
    words = sorted({test.name if "::" in test.id else posixpath.basename(test.path or "") for test in tests})
    if not all(re.fullmatch(r"[\w.-]+", word) for word in words):
        return []
    # A few tests never reach the coverage that the project asks of all of them.
    settings = "\n".join(locator.text(locator.under_cwd(name)) for name in SETTINGS)
    return ["-k", " or ".join(words), *["--no-cov"] * ("--cov" in added_options(settings))]


def added_options(settings: str) -> str:
    """pytest's `addopts`, from the text of its settings files."""
    text = re.sub(r"(?m)(^|\s)#.*", "", settings)
    return " ".join(re.findall(r"(?m)^addopts *=(.*(?:\n[ \t\"'-].*)*)", text))


def _keeping_imports(command: str) -> str:
    """The command with its PYTHONPATH added to demur's, whose start-up code leads imports to the snapshot."""
    return re.sub(r"(?<![\w$])PYTHONPATH=(?!\S*\$\{?PYTHONPATH)", 'PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}"', command)


class _Pytest(TestRunner, frozen=True):
    def plan(self, command: str, end: int, locator: Locator, only: Selection) -> RunPlan:
        before = _keeping_imports(command[:end])
        return super().plan(before + command[end:], len(before), locator, only)


class _Reported(TestRunner, frozen=True):
    """A runner that writes no report, and so is started through `inside/report.py`."""

    def plan(self, command: str, end: int, locator: Locator, only: Selection) -> RunPlan:
        if JUNIT in command:
            return RunPlan(command, junit.read)
        before, after = command[:end], command[end:]
        start = list(re.finditer(rf"(?<![^\s;&|(]){FOLDER}{self.program}$", before))[-1].start()
        python = "" if re.search(r"python|coverage", re.split(r"[;&|]", before[:start])[-1]) else "python3 "
        reporter = f'{python}"$HOME"/{INSIDE}/report.py {JUNIT} '
        selection = joined(self.selection(only, locator))
        return RunPlan(f"{_keeping_imports(before[:start])}{reporter}{before[start:]} {selection}{after}", self.read)


class _Result(msgspec.Struct):
    file: str
    module: str
    group: str
    name: str
    status: Status
    message: str


def _read(text: str, locator: Locator) -> list[TestCase]:
    cases = []
    for result in msgspec.json.decode(text, type=list[_Result]):
        path = locator.file(result.file) or locator.module(result.module)[0]
        path = path or locator.module(f"{result.module}.__init__")[0]
        case_id, name = id_of(path or result.module, result.group, result.name), result.name or result.group
        cases.append(TestCase(case_id, name or result.module, result.status, path, result.message))
    return cases


def _by_name(tests: Selection, _: Locator) -> list[str]:
    """A test's full name holds those of its module, its class and its method."""
    names = sorted({test.name if "::" in test.id else PurePosixPath(test.path or "").stem for test in tests})
    is_plain = all(re.fullmatch(r"[A-Za-z]\w*", name) for name in names)
    return [f"-k={name}" for name in names] if is_plain else []


PYTEST = _Pytest(
    "pytest",
    rf"py\.?test(?!\S){ARGUMENTS}",
    junit.read,
    _select,
    launchers=_LAUNCHERS,
    always=("--continue-on-collection-errors", "--maxfail=0"),
    report=lambda command: [f"--junitxml={JUNIT}"],
)
RUNNERS = (
    PYTEST,
    _Reported("unittest", rf"-m +unittest(?!\S){ARGUMENTS}", _read, _by_name, _LAUNCHERS),
    _Reported("django", rf"(?:manage\.py|-m +django) +test(?!\S){ARGUMENTS}", _read, _by_name, _LAUNCHERS),
    _Reported("doctest", rf"-m +doctest(?!\S){ARGUMENTS}", _read, launchers=_LAUNCHERS),
)


_STARTED = rf"""(?<![^\s;&|(])(?:({FOLDER}python[\d.]*|['"][^'"]*/python[\d.]*['"])|({FOLDER})py\.?test)(?!\S)"""
_ASSIGNMENT = r"""(?<![^\s;&|(])\w+=(?:'[^']*'|"[^"]*"|[^\s;&|()'"`])* +"""


def python_in(command: str) -> str:
    """The shell's word for the Python that a command runs on."""
    named = re.search(_STARTED, command)
    return named[1] or f"{named[2]}python3" if named else "python3"


class _Driver(Driver, frozen=True):
    def beside(self, test_command: str) -> str:
        """On the Python that runs the tests, and with their variables, without which the code may not load."""
        before = re.split(_STARTED, test_command, maxsplit=1)[0]
        variables = re.findall(_ASSIGNMENT, re.findall(rf"(?:{_ASSIGNMENT})*\Z", before)[0])
        # Those for the interpreter itself, such as PYTHONWARNINGS, would act on the driver too.
        kept = (each for each in variables if not re.match("PYTHON(?!PATH)|PYTEST_", each))
        return f"{''.join(kept)}{python_in(test_command)} {self.command}"


_START = (
    "import sys; sys.version_info >= (3, 9) or sys.exit('it needs Python 3.9 or later'); "
    "sys.path[:1] = sys.argv[1:]; from demur_behaviour.main import main; main()"
)
DRIVER = _Driver(Path(__file__).with_name("behaviour"), f'-c "{_START}" "$DEMUR_BEHAVIOUR"/..', comment="#")


def plan_script(command: str, locator: Locator, only: Selection) -> RunPlan | None:
    """The plan for a script of the project's own that starts unittest or Django's runner."""
    runner = _Reported("script", rf"(?:{OWN_RUNNER})(?!\S){ARGUMENTS}", _read, launchers=_LAUNCHERS)
    if len(ends := runner.find(command)) != 1:
        return None
    start = re.findall(OWN_RUNNER, command)[0]
    is_known = runs_unittest(start, lambda path: locator.text(locator.under_cwd(path)))
    return runner.plan(command, ends[0], locator, only) if is_known else None


def runs_unittest(start: str, read: Callable[[str], str]) -> bool:
    """Whether the script or module that matched `OWN_RUNNER` starts unittest or Django's runner."""
    paths = [start]
    if start.startswith("-m "):
        module = start[3:].replace(".", "/")
        paths = [f"{module}.py", f"{module}/__main__.py"]
        paths += (posixpath.join(posixpath.dirname(path), "__init__.py") for path in paths[:] if read(path))
    text = "".join(map(read, paths))
    starts = re.search(r"unittest\.main|TextTestRunner|get_runner|DiscoverRunner|execute_from_command_line", text)
    return bool(starts) and "pytest" not in text


def amend_pytest(cases: Iterable[JunitCase], locator: Locator) -> Iterator[JunitCase]:
    """pytest writes a file that it cannot import as a test, and writes a test twice when its teardown fails as well."""
    last = ""
    for element, suites, case in cases:
        if not element.get("classname") and element.find("*[@message='collection failure']") is not None:
            title = element.get("name", "")
            case = junit.file_result(element, title, locator.module(title)[0] or locator.file(title))
        if case.id != last or not case.message.startswith("failed on teardown"):
            yield JunitCase(element, suites, case)
        last = case.id
