"""Run programs on one version of the code. They run in forked processes, so one that dies costs only itself."""

from __future__ import annotations

import datetime
import gc
import io
import math
import os
import pickle
import random
import re
import resource
import shutil
import signal
import sys
import time
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from .observe import ADDRESS, Observer, Seen, is_lazy, refusal
from .programs import assigns
from .project import FOLDER, IS_WIDE, ROOT
from .tracing import Probes, Tracer

_MEMORY = 1 << 29  # bytes, beyond what the imports took
_LINES_FOR_A_PART = 10  # looking at a part of a value takes about as long as running that many
_ITEMS_LEFT = 8  # that are looked at in a variable, once the calls are over
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_EDITS = ("os.remove", "os.rmdir", "os.rename", "os.chmod", "os.chown", "os.truncate", "os.utime", "shutil.rmtree")
_FORBIDDEN = re.compile(
    r"os\.(system|exec|posix_spawn|spawn|fork|forkpty|kill|killpg|chdir|link|symlink)|subprocess\.Popen|builtins\.input"
    r"|socket\.(connect|bind|send\w+|get(addr|host|name)\w+)"
)
_HARMLESS = {"object.__getattr__", "builtins.id"}  # the tracer causes these at every call
SIDE_EFFECT, DIED = "its calls have side effects", "its calls crash"
TOO_LONG, HUNG = "its calls run too many lines", "its calls hang"


class Request(NamedTuple):
    programs: list[list[str]]
    """The statements of each."""
    lines: int
    """How many one program may run, as `Ran` counts them."""
    seconds: float
    """The processor time that it may take, for loops that run no such line."""
    patience: float = math.inf
    """The processor time that programs which hang may take together, after which the rest are not run."""
    is_pasted: bool = False
    """Run each in a new process, and give only the text of its last value."""
    setup: tuple[str, ...] = ()
    probes: Probes = {}  # noqa: RUF012 (never changed)
    wanted: int | None = None
    """One of the job's functions. The old code's values are looked at only after it has run."""


class Ran(NamedTuple):
    """What one program did."""

    problem: str = ""
    results: tuple[Seen, ...] = ()
    """One for each statement, up to the first that raised."""
    printed: tuple[str, ...] = ()
    variables: dict[str, Seen] = {}  # noqa: RUF012 (never changed)
    files: dict[str, bytes] = {}  # noqa: RUF012 (never changed)
    """The new ones that it left in the project."""
    entered: frozenset[int] = frozenset()
    """The job's functions that it ran."""
    entered_by_looking: frozenset[int] = frozenset()
    """Those that first ran when a value was looked at, as a property does."""
    branches: frozenset[int] = frozenset()
    """Each stands for two lines of those, or of their new helpers, that ran one after the other."""
    called: frozenset[int] = frozenset()
    states: frozenset[tuple[int, str]] = frozenset()
    texts: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    """The names of those that its last value is an instance of."""
    lines: int = 0
    """Those that it ran in the job's functions, and a few for each other call and each part that was looked at."""
    seconds: float = 0
    is_random: bool = False
    text: str = ""
    refused: tuple[int, ...] = ()
    """Which statements raise if the program goes on after each that does."""


class _Stop(BaseException):
    """Not an Exception, which the project's handlers would catch."""


class _Execution:
    """One program's run. It may make new files, which are removed afterwards, and may change nothing else."""

    current: _Execution | None = None

    def __init__(self, request: Request) -> None:
        self.problem = ""
        self.tracer = Tracer(request.lines, request.probes, partial(self._stop, TOO_LONG))
        self.made: list[str] = []

    def on_audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        creates = event == "os.mkdir" or (event == "open" and arguments[2] & _WRITING)
        if creates or event in _EDITS or (event == "sqlite3.connect" and ":memory:" not in str(arguments[0])):
            for name in arguments[: 2 if event == "os.rename" else 1]:
                self._claim(name, event == "os.mkdir")
        elif _FORBIDDEN.fullmatch(event) or (event == "os.scandir" and self._differs_by_itself(arguments[0])):
            self._stop(SIDE_EFFECT)

    def _differs_by_itself(self, folder: Any) -> bool:
        """Whether a listing could show the machine, or which version of the code is in place."""
        path = "" if isinstance(folder, int) else os.path.realpath(os.fsdecode(folder or "."))
        return bool(path) and not path.startswith((f"{ROOT}/", sys.prefix, *self.made))

    def _claim(self, name: Any, is_folder: bool) -> None:
        path = os.devnull if isinstance(name, int) else os.path.realpath(os.fsdecode(name))
        if not os.path.lexists(path):
            self.made.append(path)
        elif path not in (*self.made, os.devnull) and not is_folder:
            self._stop(SIDE_EFFECT)

    def _stop(self, problem: str) -> None:
        self.problem = problem
        raise _Stop

    def clean_up(self) -> None:
        for path in map(Path, reversed(self.made)):
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _run(statements: list[str], names: dict[str, Any], request: Request, seed: int) -> Ran:
    execution, calls = _Execution(request), [partial(_evaluated, each) for each in statements]
    tracer, names = execution.tracer, dict(names)
    random.seed(seed)
    state, started = random.getstate(), time.process_time()
    signal.setitimer(signal.ITIMER_PROF, request.seconds)
    signal.setitimer(signal.ITIMER_REAL, 2 + 20 * request.seconds)
    _Execution.current = execution
    sys.settrace(tracer.on_call)
    try:
        ran = _pasted(calls, names) if request.is_pasted else _observed(calls, names, execution, request.wanted)
    except BaseException:
        ran = Ran(DIED)
    finally:
        sys.settrace(None)
        _Execution.current = None
        execution.clean_up()
    return ran._replace(
        problem=execution.problem or ran.problem,
        entered=ran.entered or frozenset(tracer.entered),
        lines=tracer.lines + tracer.other_lines + ran.lines,
        seconds=time.process_time() - started,
        is_random=random.getstate() != state,
    )


def _evaluated(statement: str, names: dict[str, Any]) -> Any:
    return eval(compile(statement, "<call>", "exec" if assigns(statement) else "eval"), names)


def _observed(calls: list[partial[Any]], names: dict[str, Any], execution: _Execution, wanted: int | None) -> Ran:
    tracer = execution.tracer
    known, observer, results, printed = set(names), Observer(), list[Seen](), list[str]()
    looked_into, classes = set[int](), list[str]()

    def look(value: Any) -> Seen:
        """That takes longer than most calls, and nothing can differ before the function has run."""
        classes[:] = (each.__name__ for each in type(value).__mro__)
        if is_lazy(value):
            return observer.see(value)
        before = set(tracer.entered)
        if wanted is not None:
            sys.settrace(None)
        is_due = wanted is None or wanted in before or not tracer.is_old  # the new code may do without the function
        seen = observer.see(value) if is_due else Seen("unknown")
        sys.settrace(tracer.on_call)
        looked_into.update(tracer.entered - before)
        return seen

    for call in calls:
        sys.stdout = output = io.StringIO()
        results.append(observer.result(partial(call, names), look))
        printed.append(output.getvalue())
        if refused_by := refusal(results[-1]):
            if tracer.is_old and refused_by[1].value.is_unknown_name:
                return Ran("its calls use names that the old code lacks")
            break
    last = () if refusal(results[-1]) else tuple(classes)
    if not IS_WIDE:  # an object may work out its items one by one, without end
        observer.most_items = _ITEMS_LEFT
    variables = {name: look(names[name]) for name in list(names) if name not in known and last}
    made = (each for each in map(Path, execution.made) if last and each.is_relative_to(ROOT) and each.is_file())
    ran = Ran(
        results=tuple(results),
        printed=tuple(printed),
        variables=variables,
        files={os.path.relpath(each): each.read_bytes() for each in made},
        entered=frozenset(tracer.entered),
        entered_by_looking=frozenset(looked_into),
        branches=frozenset(tracer.branches),
        called=frozenset(tracer.called),
        states=frozenset(tracer.states),
        texts=tuple(tracer.texts),
        classes=last,
    )
    later = [at for at in range(len(results), len(calls)) if refusal(observer.result(partial(calls[at], names), look))]
    refused = (len(results) - 1, *later) if refusal(results[-1]) else ()
    return ran._replace(lines=_LINES_FOR_A_PART * observer.parts, refused=refused)


def _pasted(calls: list[partial[Any]], names: dict[str, Any]) -> Ran:
    sys.stdout = io.StringIO()
    for call in calls[:-1]:
        call(names)
    try:
        value = calls[-1](names)
    except (Exception, SystemExit) as error:
        return Ran(text=f"raises {type(error).__name__}")
    return Ran(text=re.sub(ADDRESS, "", repr(value)))


def _in_children(request: Request, names: dict[str, Any], seed: int) -> list[bytes]:
    """Each program's pickled `Ran`. After one that ends its process, the rest get another."""
    found, patience = list[bytes](), request.patience
    while (rest := request.programs[len(found) :][: 1 if request.is_pasted else None]) and patience > 0:
        expected = len(found) + len(rest)
        with (FOLDER / "results").open("w+b") as results, suppress(EOFError, pickle.UnpicklingError):
            if not (child := os.fork()):
                try:
                    _confine()
                    for statements in rest:
                        results.write(pickle.dumps(pickle.dumps(_run(statements, names, request, seed))))
                        results.flush()
                finally:
                    os._exit(0)
            status = os.waitpid(child, 0)[1]
            results.seek(0)
            for _ in rest:
                found.append(pickle.load(results))
        if len(found) < expected:
            has_hung = -os.waitstatus_to_exitcode(status) in (signal.SIGPROF, signal.SIGALRM)
            patience -= request.seconds * has_hung
            found.append(pickle.dumps(Ran(HUNG, seconds=request.seconds) if has_hung else Ran(DIED)))
    return found + [pickle.dumps(Ran(HUNG))] * (len(request.programs) - len(found))


def _on_audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _HARMLESS and _Execution.current:
        _Execution.current.on_audit(event, arguments)


def _confine() -> None:
    sys.dont_write_bytecode = True
    for timer in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(timer, signal.SIG_DFL)
    with suppress(OSError, ValueError):  # macOS has no such file, and the sandbox's own limit holds there
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + _MEMORY, used + _MEMORY))
    sys.addaudithook(_on_audit)
    os.urandom = vars(random)["_urandom"] = random.randbytes
    if asyncio := sys.modules.get("asyncio"):
        sleep = asyncio.sleep
        vars(asyncio)["sleep"] = lambda delay, result=None: sleep(0, result)


def _stop_the_clock(now: float) -> None:
    vars(time).update(time=lambda: now, time_ns=lambda: int(now) * 10**9, sleep=lambda seconds: None)
    # `datetime` reads the system's clock by itself, and refuses new attributes except through its own dictionary.
    with suppress(IndexError, AttributeError):
        gc.get_referents(vars(datetime.datetime))[0].update(
            now=classmethod(lambda kind, tz=None: kind.fromtimestamp(now, tz)),
            utcnow=classmethod(lambda kind: kind.fromtimestamp(now, datetime.timezone.utc).replace(tzinfo=None)),
        )


def serve() -> None:
    """Answer each request with the results, and with the error of each set-up statement that failed."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    Tracer.is_old, seed, now, folders = pickle.load(requests)
    sys.path[:] = dict.fromkeys([*folders, *sys.path])
    warnings.simplefilter("ignore")
    _stop_the_clock(now)
    names: dict[str, Any] = {"__builtins__": __builtins__}
    errors: dict[str, str] = {}
    while True:
        request: Request = pickle.load(requests)
        for statement in (each for each in request.setup if not errors.get(each)):
            try:
                random.seed(seed)
                exec(statement, names)
                errors[statement] = ""
            except BaseException as error:
                errors[statement] = f"{type(error).__name__}: {error}"
        gc.freeze()  # or each child's collector would copy every page
        answers.write(pickle.dumps((_in_children(request, names, seed), errors)))
        answers.flush()
