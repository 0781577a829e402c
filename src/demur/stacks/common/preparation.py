"""What a project makes before its tests: its commands that generate or migrate, and the sources of built files."""

import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Literal

from demur.stacks import all_stacks
from demur.stacks.common.project import Project

Purpose = Literal["generate", "migrate"]

# Whole names, so that no script that resets, rolls back or deploys is taken.
_NAMES: dict[Purpose, str] = {
    "generate": r"(?:(?:prisma|graphql|api)[-_:])?(?:gen|generate|codegen|protos?)"
    r"(?:[-_:](?:types|code|client|protos?))?",
    "migrate": r"(?:(?:db|test|prisma)[-_:])?(?:migrate|migrations?[-_:]run)(?:[-_:](?:test|up|latest))?",
}
HEADER_BYTES = 2000

# How a compiled file starts, and its keys in `Files.builds`. Two formats share the last mark.
_FORMATS = {
    (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"!<arch>\n", b"\0asm"): ("native",),
    (b"\xca\xfe\xba\xbe",): ("native", "class"),
}
_OUTPUT_FOLDER = r"(.*?/)??(?:dist|build|out|lib|target)/"


def preparing_commands(project: Project, purpose: Purpose) -> Iterator[str]:
    """Commands for the project's folder. Its own scripts come before the commands that its tools imply."""
    pattern, stacks = _NAMES[purpose], all_stacks()
    yield from (command for stack in stacks for name, command in stack.scripts(project) if re.fullmatch(pattern, name))
    interpreters = {extension: program for stack in stacks for extension, program in stack.files.interpreters.items()}
    for path in project.having(rf"^(?:(?:scripts?|bin|tools)/)?{pattern}\.(?:{'|'.join(interpreters)})$"):
        yield f"{interpreters[path.rpartition('.')[2]]} {shlex.quote(path)}"
    for stack in stacks:
        implied = stack.files.preparations.get(purpose, {})
        yield from (command for file, command in implied.items() if project.has(file))


def built_from(path: str, header: bytes, sources: Iterable[str]) -> list[str]:
    """The sources that compile to its format, that its output folder is built from, or that share its name."""
    file = PurePosixPath(path)
    compiled = _built_to(*next((keys for starts, keys in _FORMATS.items() if header.startswith(starts)), ()))
    output, bundled = re.match(_OUTPUT_FOLDER, path), _built_to(file.suffix[1:])
    # Only these are built under their source's name. Data, such as users.json beside users.py, merely shares it.
    generated = "|".join(extension for stack in all_stacks() for extension in stack.files.generated.split())
    stem = re.fullmatch(rf"(?:lib)?(.+?)(?:_pb2?\w*|\.pb)?(?:\.(?:{generated}))?", file.name)
    is_generated = re.search(rb"(?i)generated|do not edit", header)

    def is_source(source: PurePosixPath) -> bool:
        extension = source.suffix[1:].lower()
        return bool(
            extension in compiled
            or (output and extension in bundled and source.is_relative_to(output[1] or "."))
            or (stem and source.stem.removeprefix("lib") == stem[1] and source.suffix != file.suffix)
            or (is_generated and source.name.encode() in header)
        )

    return [source for source in sources if is_source(PurePosixPath(source))]


def _built_to(*outputs: str) -> list[str]:
    return " ".join(stack.files.builds.get(output, "") for stack in all_stacks() for output in outputs).split()
