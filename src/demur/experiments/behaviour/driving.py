"""Start a stack's driver in the sandbox. It records calls, varies them, and runs them on the old and the new code."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import msgspec

from demur.core.objection import DifferingCall, ProposedTest
from demur.core.pin import Edit
from demur.core.record import Record
from demur.core.runs import JUNIT, Run, RunJob, TestCase
from demur.experiments.behaviour.definitions import called_as
from demur.experiments.behaviour.functions import Edited, Function
from demur.experiments.behaviour.watched import Watched
from demur.experiments.checks.steps import after_earlier_steps
from demur.experiments.compare import Suite
from demur.repo.pin import Change
from demur.sandbox.runner import Runner
from demur.stacks import kind_of
from demur.stacks.common.locator import Locator
from demur.stacks.common.stack import Driver

OUT_OF_TIME = "the time ran out"
_FOLDER = "demur_behaviour"
_GRACE = 5
# The test command stands here as it is written, since the run's environment is chosen by the programs that it names.
_SCRIPT = """\
export DEMUR_BEHAVIOUR="$HOME"/.behaviour/{folder}
mkdir -p "$HOME"/.behaviour && mv {root}/{folder} "$DEMUR_BEHAVIOUR" || exit
cat >"$DEMUR_BEHAVIOUR"/tests.sh <<'END_OF_THE_TESTS'
{tests}
END_OF_THE_TESTS
{driver}
rm -f {{junit}}; cp "$DEMUR_BEHAVIOUR"/result.json {{junit}} 2>/dev/null
"""


class Box(Record, frozen=True):
    """How much one comparison may do. The counts bound it, and the times are a backstop."""

    calls: int
    """Inputs for each function."""
    functions: int
    tests: int
    seconds: int


class Job(Record, frozen=True):
    """What a driver reads from job.json. Paths are from the repository's root."""

    root: str
    """From the folder in which the driver starts."""
    tests: str
    """A shell command that runs the tests concerned. Empty if there are none."""
    test_files: list[str]
    record_seconds: float
    calls: int
    seconds: float
    old: list[str]
    """The changed files whose content in the base is under old/."""
    added: list[str]
    functions: Sequence[Function]
    statements: Sequence[Watched]
    other_test_files: list[str]
    """The suite's remaining files with a passing test, for a driver that can tell which of them reach the change."""


class Compared(Record, frozen=True):
    """What a driver found out about one function."""

    path: str
    name: str
    calls: int = 0
    problem: str = ""
    """Why it could not be compared."""
    differences: tuple[DifferingCall, ...] = ()
    """The smallest first."""
    setup: str = ""
    """What to paste before the calls."""
    test: ProposedTest | None = None
    ran: tuple[int, ...] = ()
    """The job's statements that the compared calls ran, by their places in its list."""


class _Result(Record, frozen=True):
    functions: list[Compared]


def drive(
    change: Change, runner: Runner, driver: Driver, suite: Suite | None, edited: Edited, box: Box
) -> list[Compared]:
    """Every changed function is in the result, with a `problem` if need be."""
    run = runner.run(_run_job(change, driver, suite, edited, box), "old and new code on the same calls", _is_whole)
    found = _read(run)
    last_line = run.output.strip().rpartition("\n")[2][:200]
    problem = OUT_OF_TIME if found is not None or run.timed_out else run.problem or f"its run broke: {last_line}"
    results = {(each.path, each.name): each for each in found or ()}
    return [
        results.get((each.path, each.name)) or Compared(each.path, each.name, problem=problem * each.changed)
        for each in edited.functions
    ]


def _read(run: Run) -> list[Compared] | None:
    try:
        return msgspec.json.decode(run.reports.get(JUNIT, ""), type=_Result).functions
    except msgspec.DecodeError:
        return None


def _is_whole(run: Run) -> bool:
    return bool(found := _read(run)) and all(each.problem != OUT_OF_TIME for each in found or ())


def _run_job(change: Change, driver: Driver, suite: Suite | None, edited: Edited, box: Box) -> RunJob:
    cwd = suite.tests.check.cwd if suite else "."
    root, command, env = posixpath.relpath("/", posixpath.join("/", cwd)), "", dict[str, str]()
    files, tests = _tests_concerned(change, suite, edited.functions, box.tests) if suite else ([], [])
    if suite:
        plan = suite.tests.only(tests).plan(Locator(change.repository, change.head, cwd))
        command, env = after_earlier_steps(suite.tests.check, plan.command), plan.env
    sources = [file for file in change.files if file.kind not in ("test", "lock")]
    old = {file.old_path: change.repository.blob(file.old_blob) for file in sources if file.old_path and file.old_blob}
    added = [file.path for file in sources if file.blob and file.path not in old]
    start = 'sh "$DEMUR_BEHAVIOUR"/tests.sh' * bool(command)
    limits = box.seconds * 0.4, box.calls, box.seconds
    passing = {test.path for test in (suite and suite.head.tests) or () if test.path and test.status == "passed"}
    others = sorted(passing.difference(files))
    job = Job(root, start, files, *limits, list(old), added, edited.functions, edited.statements, others)
    contents = {path.name: path.read_bytes() for path in sorted(driver.folder.iterdir()) if path.is_file()}
    contents |= {f"old/{path}": content or b"" for path, content in old.items()}
    contents["job.json"] = msgspec.json.encode(job)
    tree = change.head.edited(*(Edit(f"{_FOLDER}/{name}", content) for name, content in contents.items()))
    recorded = command.replace(JUNIT, '"$DEMUR_BEHAVIOUR"/report')
    script = _SCRIPT.format(folder=_FOLDER, root=root, tests=recorded, driver=driver.beside(command))
    return RunJob(tree, script, box.seconds + _GRACE, cwd, env)


def _tests_concerned(
    change: Change, suite: Suite, functions: Sequence[Function], most: int
) -> tuple[list[str], list[TestCase]]:
    """The likeliest test files and passing tests. Each function gets its first test before any gets a second."""
    homes = [each.name.partition(".")[0] for each in functions]
    homes += (posixpath.basename(each.path).partition(".")[0] for each in functions)
    called = [called_as(each.name) for each in functions]
    words = list(dict.fromkeys([*called, *homes]))

    def mentioning(names: list[str]) -> list[str]:
        return [path for path in change.repository.mentioning(change.head.hash, *names) if kind_of(path) == "test"]

    # A method's name alone, such as `pop`, is in many other tests.
    calling = mentioning(called)
    files = sorted(mentioning(homes), key=lambda path: path not in calling) or calling
    passing = {(test.path, test.name): test for test in suite.head.tests or () if test.status == "passed"}
    texts = [pair for path in files for pair in _sources(change, path, passing)]
    rank: dict[TestCase, tuple[bool, int]] = {}
    # A word at the edit that only a few tests have, such as an option's name, shows which of them come there.
    for word in dict.fromkeys(word for each in functions if each.changed for word in each.dictionary.near):
        if len(having := [test for test, text in texts if word in text]) <= most // 4:
            rank |= {test: min(rank.get(test, (False, at)), (False, at)) for at, test in enumerate(having)}
    for word in words:
        pattern, is_wider = re.compile(rf"\b{re.escape(word)}\b"), word not in called
        for number, test in enumerate(test for test, text in texts if word in text and pattern.search(text)):
            rank[test] = min(rank.get(test, (is_wider, number)), (is_wider, number))
    tests = (sorted(rank, key=rank.__getitem__) or [test for test, _ in texts] or list(passing.values()))[:most]
    return list(dict.fromkeys(test.path for test in tests if test.path)) or files, tests


def _sources(
    change: Change, path: str, tests: dict[tuple[str | None, str], TestCase]
) -> Iterator[tuple[TestCase, str]]:
    """Each test of a file, with the text from its name to the next test's."""
    text, own = (
        change.repository.text(change.head, path) or "",
        {name: tests[at, name] for at, name in tests if at == path},
    )
    names = "|".join(map(re.escape, sorted(filter(None, own), key=len, reverse=True)))
    starts = list(re.finditer(rf"(?<!\w)(?:{names})(?!\w)", text)) if names else []
    for start, following in pairwise([*starts, None]):
        if start:
            yield own[start[0]], text[start.start() : following.start() if following else None]
