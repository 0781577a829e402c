"""The tree as a seat sees it: nothing in it that an agent would load or follow by itself."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from demur.change.git import decode
from demur.execution.bench import Bench
from demur.kernel.paths import is_paperwork
from demur.records.pin import PAPERWORK, REGULAR, SUBMODULE, SYMLINK, Edit, Tree

_SUFFIX = ".inert"
_LIVE = r"(?i)(?<![^/])((?:CLAUDE|AGENTS|GEMINI)(?:\.\w+)?\.md|\.(?:claude|codex|gemini|agents|cursor|demur|opencode)"
_LIVE += r"|\.mcp\.json|\.(?:gemini|rg)?ignore|\.env|opencode\.json)"


def inert_tree(bench: Bench) -> Tree:
    return bench.change.head.edited(*_edits(bench))


def true_path(snapshot: Path, seen: str) -> str:
    path = seen.removeprefix(f"{snapshot}/").removeprefix("./")
    return re.sub(rf"{_LIVE}{re.escape(_SUFFIX)}(?![^/])", r"\1", path)


def _edits(bench: Bench) -> Iterator[Edit]:
    change, live = bench.change, re.compile(rf"{_LIVE}(?![^/])")
    entries = change.repository.entries(change.pin.tree)
    links = {path for path, entry in entries.items() if entry.mode == SYMLINK}
    paperwork = {file.path for file in change.files if file.not_reviewed == PAPERWORK}
    for path, entry in entries.items():
        if path in paperwork or is_paperwork(path):
            yield Edit(path, None)
            continue
        name = live.sub(rf"\1{_SUFFIX}", path)
        if entry.mode == SUBMODULE or (name == path and path not in links and path not in change.diffs):
            continue
        content = change.repository.blob(entry.blob) or b""
        text = decode(content)
        if path in links:  # a reviewer's tools would follow it, perhaps out of the snapshot
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), text))
            content = f"A symbolic link to {target}\n".encode()
        elif (masked := bench.mask.text(text)) != text:
            content = masked.encode()
        elif name == path:
            continue
        yield Edit(path, None)
        yield Edit(name, content, REGULAR)
