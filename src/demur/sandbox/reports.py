"""Read a run's reports, within limits that keep their parsers' time and memory bounded."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import groupby, islice
from pathlib import Path

from demur.core.runs import LINES
from demur.stacks import sign
from demur.stacks.common.junit import markup_of

MAX_WRITTEN_BYTES = 256_000_000
MAX_READ_BYTES = 64_000_000
MAX_PARTS = 1_000_000

# A parser's time and memory go by these more than by bytes.
_PARTS = {"lines": r"\n", "objects": r"\{"}
_XML_PARTS = {"tags": "<", "attributes": r"""=\s*["']"""}
_MARKUP = re.compile(r"""<|(\]\]|["'])>""")
_RESULT = re.compile(r"(?i)\b(ok|x?pass|x?fail|skip|error|panic|running|test|bail)|^\s*(\{|1\.\.\d|# Subtest)")
_LINES_KEPT = 30


class TooLarge(Exception):
    """Its text completes "its reports"."""


def read(files: Mapping[str, Path], cleaned: Callable[[str], str], are_printed: bool) -> dict[str, str]:
    """Where they are too large, what the tests printed is shortened. `are_printed`: they are the command's output."""
    if (written := sum(map(size, files.values()))) > MAX_WRITTEN_BYTES:
        raise TooLarge(f"are larger than {MAX_WRITTEN_BYTES // 10**6} MB")
    if written <= MAX_READ_BYTES:
        with suppress(TooLarge):
            return _within_limits({name: path.read_bytes() for name, path in files.items()}, cleaned)
    shortened = {name: _shortened(path, are_printed and not name.endswith(LINES)) for name, path in files.items()}
    return _within_limits(shortened, cleaned)


def size(path: Path) -> int:
    try:
        return path.lstat().st_size
    except OSError:
        return 0


def _within_limits(contents: Mapping[str, bytes], cleaned: Callable[[str], str]) -> dict[str, str]:
    if sum(map(len, contents.values())) > MAX_READ_BYTES:
        raise TooLarge(f"are larger than {MAX_READ_BYTES // 10**6} MB")
    texts = {name: _decoded(content) for name, content in contents.items()}
    _count(texts.values(), _PARTS)
    texts = {name: cleaned(text) for name, text in texts.items()}
    _count(map(markup_of, texts.values()), _XML_PARTS)
    return texts


def _count(texts: Iterable[str], parts: Mapping[str, str]) -> None:
    whole = "".join(texts)
    for name, pattern in parts.items():
        if any(islice(re.finditer(pattern, whole), MAX_PARTS, None)):
            raise TooLarge(f"hold more than {MAX_PARTS:,} {name}")


def _shortened(path: Path, is_printed: bool) -> bytes:
    """Without the middle of each long stretch of lines that hold no result. Only XML and output have such lines."""
    with path.open(encoding="latin-1", newline="\n") as file:  # which gives back every byte as it was
        is_xml = file.read(1) == "<"
        file.seek(0)
        if not is_xml and not is_printed:
            return file.read(MAX_READ_BYTES + 1).encode("latin-1")
        kept = bytearray()
        for has_result, lines in groupby(file, partial(_has_result, is_xml)):
            for line in lines if has_result else _ends(lines):
                kept += line.encode("latin-1")
                if len(kept) > MAX_READ_BYTES:
                    return bytes(kept)
        return bytes(kept)


def _has_result(is_xml: bool, line: str) -> bool:
    return bool(_MARKUP.search(line) if is_xml else not sign("printed").match(line) and _RESULT.search(line))


def _ends(lines: Iterator[str]) -> Iterator[str]:
    yield from islice(lines, _LINES_KEPT)
    last = deque(enumerate(lines), _LINES_KEPT)
    if last and (skipped := last[0][0]):
        yield f"[{skipped:,} lines left out]\n"
    yield from (line for _, line in last)


def _decoded(report: bytes) -> str:
    """By its byte-order mark or its XML declaration, else as UTF-8. These are the rules of XML itself."""
    declared = re.match(rb"""(?i)<\?xml[^>]* encoding=["']((?!utf)[\w-]+)""", report)
    try:
        return report.decode(declared[1].decode() if declared else json.detect_encoding(report), "replace")
    except (LookupError, UnicodeError):
        return report.decode(errors="replace")
