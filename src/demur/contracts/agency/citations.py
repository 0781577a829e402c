"""Find the paths that a text cites, with their lines, and tell them from calls, routes and product names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from demur.core.rules.paths import extension_of
from demur.stacks import kind_of

_LINES = r"(?:(?::L?|#L| L| lines? )(\d{1,9})(?:[-\u2013]L?(\d{1,9}))?)?"
_IN_PROSE = re.compile(rf"(?<![\w/.:@~*\\}}>$-])([\w.@-]+(?:/[\w.@-]+)*\.\w+)(?![\w/*(@-]){_LINES}")
_IN_CODE = re.compile(rf"([\w.@][\w.@/()\[\]+ -]*?){_LINES}(?::\d+|::.*|#.*)?")
_NOT_PATHS = re.compile(r"(application|audio|font|image|multipart|text|video)/[^/]*$|[\w-]+(\.[\w-]+)+/|.*\.\.\.")
_SPAN = re.compile(r"`([^`]*)`")


@dataclass(frozen=True)
class Cited:
    path: str
    first: int | None = None
    last: int | None = None

    def __str__(self) -> str:
        return self.path + (f":{self.last}" if self.last is not None else "")


def citations(text: str) -> Iterator[Cited]:
    """In the order of a passage's text."""
    for index, part in enumerate(_SPAN.split(text)):
        in_code = index % 2 == 1
        matches = [_IN_CODE.fullmatch(part)] if in_code else list(_IN_PROSE.finditer(part))
        for found in filter(None, matches):
            path, first, last = found[1].removeprefix("./"), found[2], found[3] or found[2]
            if _is_path(path, in_code, bool(first)):
                yield Cited(path, int(first) if first else None, int(last) if last else None)


def _is_path(path: str, in_code: bool, has_line: bool) -> bool:
    # A space before the first slash, or before a flag, makes it a command.
    if _NOT_PATHS.match(path) or " " in path.partition("/")[0] or re.search(r" -| \S*/|\.\w+ ", path):
        return False
    if path.endswith("/"):
        return in_code
    kind = kind_of(f"name.{extension_of(path)}")
    if kind == "unknown":
        return False
    if "/" in path:  # but not a pair such as React/Next.js
        return in_code or has_line or not re.search(r"^[A-Z].*/[A-Z]\w+\.js$", path)
    # By itself, `response.json` is more often a call, `self.c` a field, and Node.js a product.
    doubtful = kind == "config" or len(extension_of(path)) < 2 or (path.endswith(".js") and not in_code)
    return has_line or not (doubtful or re.fullmatch(r"[A-Z]\w+\.js|(self|this)\..*|.*\.org", path))
