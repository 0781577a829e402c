"""Tell which source files a built file may have come from."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from demur.stacks import all_stacks

HEADER_BYTES = 2000

# How a compiled file starts, and its keys in `Files.builds`. Two formats share the last mark.
_FORMATS = {
    (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"!<arch>\n", b"\0asm"): ("native",),
    (b"\xca\xfe\xba\xbe",): ("native", "class"),
}
_OUTPUT_FOLDER = r"(.*?/)??(?:dist|build|out|lib|target)/"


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
