"""Make text from a change or a model safe to print, and fit it to a terminal."""

import re
import shutil
from typing import TextIO

from click import unstyle

from demur.repo.masking import masked

# Control characters, and the marks that reorder or hide what stands next to them.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """Mask secrets and replace control characters. This comes before cutting or wrapping, which can split a secret."""
    return _ACTIVE.sub("\ufffd", masked(text).replace("\r\n", "\n"))


def one_line(text: str, width: int = 300) -> str:
    return clipped(inert(" ".join(text.split())), width)


def clipped(line: str, width: int) -> str:
    return line if len(line) <= width else line[: max(width - 1, 0)] + "…"


def width_of(stream: TextIO) -> int | None:
    """None unless it is a terminal."""
    return shutil.get_terminal_size().columns if stream.isatty() else None


def cells(text: str) -> int:
    """How many columns of a terminal it takes."""
    from rich.cells import cell_len  # only a terminal needs it, and it would slow a check in a script

    return cell_len(unstyle(text))


def wrapped(text: str, width: int | None) -> str:
    """Styled text, broken between words and hung under its own indent.

    A path stays whole, so that it can be clicked. So does a command in backticks that fits a row, to be copied.
    """
    if not width:
        return text
    words, rows = re.compile(rf" *(?:`[^`]{{1,{max(width - 16, 1)}}}`|[^ ])+"), []
    for line in text.split("\n"):
        plain = unstyle(line)
        hang = " " * min(len(plain) - len(plain.lstrip()) + 2, 8)
        rows.append("")
        for word in words.findall(line.rstrip(" ")):
            if cells(rows[-1] + word) > width and unstyle(rows[-1]).strip() and unstyle(word).strip():
                rows.append(hang + word.lstrip())
            else:
                rows[-1] += word
    return "\n".join(rows)


def paragraph(text: str, width: int | None) -> list[str]:
    """The rows of an untrusted sentence or two, none of them indented."""
    return [row.strip() for row in wrapped(one_line(text, 600), width).splitlines()]


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
