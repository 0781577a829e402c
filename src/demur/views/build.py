"""The phases of a build, as a table for the terminal."""

from collections.abc import Sequence

from click import style, unstyle

from demur.core.build import Step
from demur.views.text import one_line

_MARKS = {"passed": ("✓", "green"), "failed": ("✗", "red"), "pending": ("?", "yellow"), "incomplete": ("!", "red")}


def phases_text(branch: str, pattern: str, steps: Sequence[Step], width: int | None) -> str:
    rows: dict[str, dict[str, list[Step]]] = {}
    for step in steps:
        rows.setdefault(step.task or "", {}).setdefault(step.name, []).append(step)
    lines = [f"{style(one_line(branch), bold=True)}  {style(pattern, dim=True)}"]
    for task, phases in sorted(rows.items(), key=lambda row: (len(row[0]), row[0])):
        lines.append(f"  {style(one_line(task), bold=True)} " if task else " ")
        for tries in phases.values():
            if width and len(unstyle(lines[-1] + _cell(tries))) >= width:
                lines.append("   ")
            lines[-1] += f" {_cell(tries)} "
    return "\n".join(line.rstrip() for line in lines)


def _cell(tries: list[Step]) -> str:
    mark, colour = _MARKS[tries[-1].status]
    number = style(f" ({len(tries)})", dim=True) if len(tries) > 1 else ""
    return f"{style(mark, fg=colour)} {tries[-1].name}{number}"
