"""The Test Anything Protocol, versions 12 to 14, with any other output between its lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from demur.core.runs import TestCase
from demur.stacks.common.locator import Locator, id_of

_LINE = (
    r"(?P<indent>(?:    ){0,50})(?:(?P<version>TAP version \d+$)|(?P<bail>(?i:Bail out!).*)"
    r"|1\.\.(?P<plan>\d{1,9}) *(?:#.*)?$|(?P<result>ok|not ok)(?: +(?P<number>\d{1,9}))?(?: +-)?(?: (?P<rest>.*))?$"
    r"|# ?(?P<comment>.*))"
)
_DIRECTIVE = r"(?i)(?:^| )# *(?:(skip|todo)\S* *(.*)|time=\S+)$"
MISNUMBERED = "it ran as many tests as it planned, but under other numbers"


@dataclass
class _Point:
    """One line that starts with "ok" or "not ok"."""

    title: str
    is_ok: bool
    number: int = 0
    excuse: str | None = None
    """The reason of a SKIP or TODO directive."""
    heading: str = ""
    notes: list[str] = field(default_factory=list)
    inner: "_Level | None" = None

    def message(self) -> str:
        """Its error leads. Without one, the title does where the first line is only a key, such as `stack: |`."""
        text = "\n".join(note for note in self.notes if not note.startswith("duration_ms: "))
        if error := re.search(r"(?m)^error: (?:[|>]-?\n +|')(.+?)'?$", text):
            return f"{error[1]}\n{text}"
        if details := re.search(r"(?m)^(?:details|values):\n +'(.+)': \|-\n((?: .*\n){1,6})", text):  # as AVA writes
            return f"{' '.join(f'{details[1]} {details[2]}'.split())}\n{text}"
        return f"{self.title}\n{text}" if re.match(r"\w+: *[|>]?-?(\n|$)", text) else text


@dataclass
class _Level:
    """A whole stream, or one subtest."""

    points: list[_Point] = field(default_factory=list)
    plan: int | None = None
    bail: str = ""

    def fault(self) -> str:
        ran = len({point.number for point in self.points})
        if self.bail or self.plan is None:
            return self.bail or f"it ended after {ran} tests with no plan"
        is_met = ran == len(self.points) == self.plan and all(point.number <= ran for point in self.points)
        if not is_met and len(self.points) == self.plan:
            return MISNUMBERED
        return "" if is_met else f"it planned {self.plan} tests and ran {len(self.points)}"


def read(text: str, locator: Locator, headings: bool = False) -> list[TestCase]:
    """With `headings`, a comment names the test that the next points belong to, as tape writes it."""
    return [case for stream in _streams(text, headings) for case in _cases(stream, (), None, locator)]


def _streams(text: str, headings: bool) -> Iterator[_Level]:
    """The points and plan of each program that printed TAP."""
    levels, heading = [_Level()], ""
    last: _Point | None = None
    block: str | None = None  # the indent of an open YAML block
    for line in re.sub(r"\x1b\[[\d;]*m|\r|^\ufeff", "", text).split("\n"):
        if last and block is not None and (line.startswith(block) or not line):
            if line.rstrip() == f"{block}...":
                block = None
            else:
                last.notes.append(line.removeprefix(block))
            continue
        block = line[: line.index("-")] if last and line.startswith(" ") and line.strip() == "---" else None
        if not (match := re.match(_LINE, line.rstrip())):
            continue
        depth, top = len(match["indent"]) // 4, levels[0]
        if match["comment"] is not None:
            if headings:
                heading = match["comment"]
            elif last and not last.is_ok and not match["comment"].startswith("Subtest"):
                last.notes.append(match["comment"])
            continue
        starts_again = match["version"] or match["number"] == "1" or (match["plan"] and top.plan is not None)
        if depth == 0 and starts_again and (top.points or (top.plan is not None and not match["result"])):
            inner = levels[1:] if match["result"] else []  # they are the subtests of this very point
            yield _closed(levels[: len(levels) - len(inner)], 0)
            levels, last = [_Level(), *inner], None
        if len(levels) > depth + 1 and (points := levels[depth].points) and points[-1].title.endswith(" {"):
            # A buffered subtest stands after its point, in braces.
            points[-1].title, points[-1].inner = points[-1].title[:-2], _closed(levels, depth + 1)
            del levels[depth + 1 :]
        levels += [_Level() for _ in range(depth + 1 - len(levels))]
        if match["bail"]:
            levels[0].bail = match["bail"]
        elif match["plan"]:
            levels[depth].plan = int(match["plan"])
        elif match["result"]:
            last = _point(match, len(levels[depth].points) + 1, heading)
            last.inner = _closed(levels, depth + 1) if len(levels) > depth + 1 else None
            del levels[depth + 1 :]
            levels[depth].points.append(last)
    if len(levels) > 1 or levels[0] != _Level():
        yield _closed(levels, 0)


def _closed(levels: list[_Level], depth: int) -> _Level:
    """The level at this depth, with the subtests that never got a point of their own."""
    for inner, outer in zip(levels[:depth:-1], levels[-2::-1], strict=False):
        if inner.points:
            outer.points.append(_Point("", True, inner=inner))
    return levels[depth]


def _point(match: re.Match[str], position: int, heading: str) -> _Point:
    rest = match["rest"] or ""
    directive = re.search(_DIRECTIVE, rest)
    title = re.sub(r"\\([\\#])", r"\1", rest[: directive.start()] if directive else rest).strip()
    number = int(match["number"] or position)
    excuse = directive[2] if directive else None
    return _Point(title or f"test {number}", match["result"] == "ok", number, excuse, heading)


def _cases(level: _Level, titles: tuple[str, ...], path: str | None, locator: Locator) -> Iterator[TestCase]:
    for point in level.points:
        file = None if path else locator.file(point.title)
        home, names = file or path, (*titles, point.heading, file or point.title)
        case_id, name = id_of(*names), point.heading or point.title
        if point.excuse is not None:
            yield TestCase(case_id, name, "skipped", home, point.excuse)
            continue
        inner = list(_cases(point.inner, names, home, locator)) if point.inner else []
        yield from inner
        if not point.is_ok and all(case.status in ("passed", "skipped") for case in inner):
            yield TestCase(case_id, name, "unloadable" if file and not inner else "failed", home, point.message())
        elif point.is_ok and not point.inner:
            yield TestCase(case_id, name, "passed", home)
    # A failure can throw a runner's numbering off, and is reason enough.
    if (fault := level.fault()) and (fault != MISNUMBERED or all(point.is_ok for point in level.points)):
        yield TestCase(id_of(*titles, "the plan"), "the plan", "error", path, fault)
