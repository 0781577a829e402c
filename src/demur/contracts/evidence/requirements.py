"""What a contract needs beside its criteria: tools, screens and traces."""

import os
import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec

from demur.contracts.formats.markdown import entry
from demur.core.contract import Contract
from demur.core.errors import UsageError
from demur.core.objection import Objection, objection
from demur.core.record import Record
from demur.repo.files import read_file
from demur.stacks import all_stacks

_THEMES = ("light", "dark")
_PNG = b"\x89PNG\r\n\x1a\n"
_PASSING = ("pass", "passed", "ok")
_NotBlank = Annotated[str, msgspec.Meta(pattern=r"\S")]


class _Step(Record, frozen=True):
    action: _NotBlank
    expected: object
    observed: object
    verdict: _NotBlank


class _Trace(Record, frozen=True):
    steps: Annotated[tuple[_Step, ...], msgspec.Meta(min_length=1)]


def requirements(root: Path, contract: Contract, engagement: Path | None, round: int) -> Iterator[Objection]:
    for tool in missing_tools(contract, root):
        yield objection("tool_missing", f"The contract requires {tool}, which is not installed", f"Install {tool}.")
    if contract.ux_heavy == "false":
        return
    folder = engagement or ((root / contract.source).parent if contract.source else root)
    for lack in _screen_problems(folder, round, contract.ux_heavy == "true"):
        yield objection("coverage_gap", lack, f"Save screens as {folder}/screens/{round}/<theme>/<surface>.png.")
    if contract.ux_heavy == "true":
        yield from trace_objections(folder, round)


def missing_tools(contract: Contract, root: Path) -> list[str]:
    """Those that are neither on the PATH nor among the project's installed programs."""
    own = (str(root / folder) for stack in all_stacks() for folder in stack.toolchain.project_programs)
    path = os.pathsep.join([*os.get_exec_path(), *own])
    return [tool for tool in contract.tools if not any(shutil.which(name, path=path) for name in (tool, tool.lower()))]


def screens(folder: Path, round: int) -> list[Path]:
    """This round's pictures. A file that is named .png and holds something else does not count."""
    return [path for path in _files(entry(folder, "screens"), round, ".png") if _is_png(path)]


def traces(folder: Path, round: int) -> list[Path]:
    return _files(entry(folder, "traces"), round, ".json")


def _screen_problems(folder: Path, round: int, in_both_themes: bool) -> Iterator[str]:
    found = screens(folder, round)
    if not found:
        yield f"There are no screens from round {round}"
    taken = {(path.parent.name.lower(), path.stem.lower()) for path in found}
    for theme in _THEMES if in_both_themes else ():
        if lacking := sorted({surface for _, surface in taken if (theme, surface) not in taken}):
            yield f"Round {round} has no screen in the {theme} theme of: {', '.join(lacking)}"


def trace_objections(folder: Path, round: int) -> Iterator[Objection]:
    """There are none when this round has traces, and each is well formed and passing."""
    action = f"Record each flow as {folder}/traces/{round}/<flow>.json: steps with action, expected, observed, verdict."
    gap = partial(objection, "coverage_gap", action=action)
    if not (paths := traces(folder, round)):
        yield gap(f"There are no traces from round {round}")
    for path in paths:
        name = path.relative_to(folder)
        try:
            steps = msgspec.json.decode(read_file(path).decode("utf-8-sig"), type=_Trace).steps
        except (UsageError, ValueError, msgspec.DecodeError) as error:
            yield gap(f"{name} is not a trace: {getattr(error, 'cause', error)}")
            continue
        for number, step in enumerate(steps, 1):
            if step.verdict.strip().lower() not in _PASSING:
                message = f"{name}: step {number} ({step.action}) has the verdict {step.verdict}"
                yield objection("paperwork", message, "Mend the flow, and record it again.")
            elif step.expected in (None, "") or step.observed in (None, ""):
                yield gap(f"{name}: step {number} does not say what was expected and what was observed")


def _files(folder: Path, round: int, suffix: str) -> list[Path]:
    name = re.compile(rf"(iter(ation)?|round)?[-_ ]?0*{round}", re.IGNORECASE)
    paths = (path for each in folder.glob("*") if name.fullmatch(each.name) for path in each.rglob("[!.]*"))
    # Screens are sent to reviewers, so a link may not bring in a file from elsewhere.
    inside = (path for path in paths if path.is_file() and path.resolve().is_relative_to(folder.parent.resolve()))
    return sorted(path for path in inside if path.suffix.lower() == suffix)


def _is_png(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_PNG)) == _PNG
