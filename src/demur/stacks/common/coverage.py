"""How a stack finds out which lines a run executes. It does so in a `coverage.py` of its own, which defines `METER`."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from importlib.util import find_spec

from msgspec import field

from demur.core.record import Record
from demur.core.runs import Hits
from demur.stacks import kind_of, stack_of
from demur.stacks.common.locator import Locator
from demur.stacks.common.syntax import grammar_of

Wanted = dict[str, list[range]]
"""For each file, the lines of each statement to watch."""


class NotMeasured(Exception):
    """The run does not show which lines ran. The message says why."""


class Measurement(Record, frozen=True):
    """What to add to one run. Both scripts find `files` in `$here`."""

    read: Callable[[str], Hits]
    """Reads what `after` printed, and leaves out a file that it cannot speak for. May raise NotMeasured."""
    before: str = ""
    """Runs in the shell that then starts the command."""
    after: str = ""
    files: dict[str, str] = field(default_factory=dict)
    edit: Callable[[str], str] = str
    """Adds arguments to the command."""


class Meter(Record, frozen=True):
    """Which lines of a language can run, and how to see that they do. Tuples name ast-grep's kinds of node."""

    name: str
    """In a run, its files are in `~/.lines/NAME`."""
    plan: Callable[[str, Wanted, Locator], Measurement]
    """For a command. May raise NotMeasured."""
    blocks: tuple[str, ...]
    """Nodes whose children are statements."""
    clauses: tuple[str, ...] = ()
    """Further nodes that count as statements."""
    inert: str = "(?!)"
    """A pattern for the start of a statement that executes nothing, though those inside it may."""
    ignored: str = "(?!)"
    """A pattern for the parts of a file that no test is meant to execute."""


def meter_for(path: str) -> Meter | None:
    stack = stack_of(path)
    return _meter_in(type(stack).__module__) if stack and grammar_of(path) else None


@cache
def _meter_in(package: str) -> Meter | None:
    return import_module(f"{package}.coverage").METER if find_spec(f"{package}.coverage") else None


def none_ran(statements: Iterable[range]) -> dict[int, bool]:
    return {lines.start: False for lines in statements}


def read_log(text: str, wanted: Wanted, locator: Locator) -> Hits:
    """Read a tracer's log. Each row is an event, a line and a path.

    A file was `loaded`, perhaps `unmapped` to any source, or ran `unseen` by the tracer. A line has `code`, or `ran`.
    """
    events: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for row in text.split("\n")[:-1]:
        event, line, path = row.split(" ", 2)
        events[event][path].add(int(line))
    loaded, ran = events["loaded"].keys(), events["ran"]
    if not ran and "test" not in map(kind_of, loaded):
        raise NotMeasured("the tests ran where demur could not watch them")
    # Built code that has no source map may stand for any file.
    is_built = any(path not in locator.paths and kind_of(path) == "code" for path in events["unmapped"])
    return {
        path: {line: line in ran[path] for line in events["code"][path]} if path in loaded else none_ran(statements)
        for path, statements in wanted.items()
        if path not in events["unseen"] and (path in loaded or not is_built)
    }
