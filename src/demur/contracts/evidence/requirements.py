"""What a contract needs beside its criteria: tools, screens and traces."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import msgspec

from demur.core.contract import Contract
from demur.core.errors import UsageError
from demur.core.objection import Objection, objection
from demur.core.record import Record
from demur.repo.files import read_file
from demur.stacks import all_stacks

_THEMES = ("light", "dark")
_PNG = b"\x89PNG\r\n\x1a\n"
_PASSING = ("pass", "passed", "ok")
_Said = Annotated[str, msgspec.Meta(pattern=r"\S")]


class _Step(Record, frozen=True):
    action: _Said
    expected: object
    observed: object
    verdict: _Said


class _Trace(Record, frozen=True):
    steps: Annotated[tuple[_Step, ...], msgspec.Meta(min_length=1)]


def requirements(root: Path, contract: Contract, engagement: Path | None, round: int) -> Iterable[Objection]:
    for tool in missing_tools(contract, root):
        yield objection("tool_missing", f"The contract requires {tool}, which is not installed", f"Install {tool}.")
    if contract.ux_heavy == "false":
        return
    folder = engagement or ((root / contract.source).parent if contract.source else root)
    for lack in _screen_problems(folder, round, contract.ux_heavy == "true"):
        yield objection("coverage_gap", lack, f"Save screens as {folder}/screens/{round}/<theme>/<surface>.png.")
    for failing, problem in _trace_problems(folder, round) if contract.ux_heavy == "true" else ():
        record = (
            f"Record each flow as {folder}/traces/{round}/<flow>.json: steps with action, expected, observed, verdict."
        )
        action = "Mend the flow, and record it again." if failing else record
        yield objection("paperwork" if failing else "coverage_gap", problem, action)


def missing_tools(contract: Contract, root: Path) -> list[str]:
    """Those that are neither on the PATH nor among the project's installed programs."""
    own = (str(root / folder) for stack in all_stacks() for folder in stack.toolchain.project_programs)
    path = os.pathsep.join([*os.get_exec_path(), *own])
    return [tool for tool in contract.tools if not any(shutil.which(name, path=path) for name in (tool, tool.lower()))]


def screens(folder: Path, round: int) -> list[Path]:
    """This round's pictures. A file that only has the name of one is none."""
    return [path for path in _files(folder / "screens", round, ".png") if _is_png(path)]


def traces(folder: Path, round: int) -> list[Path]:
    return _files(folder / "traces", round, ".json")


def trace_problems(folder: Path, round: int) -> list[str]:
    """Empty when this round has traces, and each is well formed and passing."""
    return [problem for _, problem in _trace_problems(folder, round)]


def _screen_problems(folder: Path, round: int, in_both_themes: bool) -> Iterator[str]:
    found = screens(folder, round)
    if not found:
        yield f"There are no screens from round {round}"
    taken = {(path.parent.name.lower(), path.stem.lower()) for path in found}
    for theme in _THEMES if in_both_themes else ():
        if lacking := sorted({surface for _, surface in taken if (theme, surface) not in taken}):
            yield f"Round {round} has no screen in the {theme} theme of: {', '.join(lacking)}"


def _trace_problems(folder: Path, round: int) -> Iterator[tuple[bool, str]]:
    """Each with whether it is a step that failed."""
    paths = traces(folder, round)
    if not paths:
        yield False, f"There are no traces from round {round}"
    for path in paths:
        name = path.relative_to(folder)
        try:
            steps = msgspec.json.decode(read_file(path).decode("utf-8-sig"), type=_Trace).steps
        except (UsageError, ValueError, msgspec.DecodeError) as error:
            yield False, f"{name} is not a trace: {getattr(error, 'cause', error)}"
            continue
        for number, step in enumerate(steps, 1):
            if step.verdict.strip().lower() not in _PASSING:
                yield True, f"{name}: step {number} ({step.action}) has the verdict {step.verdict}"
            elif step.expected in (None, "") or step.observed in (None, ""):
                yield False, f"{name}: step {number} does not say what was expected and what was observed"


def _files(folder: Path, round: int, suffix: str) -> list[Path]:
    name = re.compile(rf"(iter(ation)?|round)?[-_ ]?0*{round}", re.IGNORECASE)
    paths = (path for each in folder.glob("*") if name.fullmatch(each.name) for path in each.rglob("[!.]*"))
    # Screens are sent to reviewers, so a link may not bring in a file from elsewhere.
    inside = (path for path in paths if path.is_file() and path.resolve().is_relative_to(folder.parent.resolve()))
    return sorted(path for path in inside if path.suffix.lower() == suffix)


def _is_png(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_PNG)) == _PNG
