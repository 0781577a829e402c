"""Find the ignored files of the user's that were built from other sources than a run's tree holds."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from demur.core.pin import Tree
from demur.repo.git import Repository
from demur.stacks import is_litter, kind_of
from demur.stacks.common.built import HEADER_BYTES, built_from

_FEW_FILES = 100


def stale_files(repository: Repository, files: Iterable[str], tree: Tree, base: Tree, head: Tree) -> dict[str, str]:
    """Each with one such source. A file was built from what is on disk if it is the newer, and else from the base."""
    if not (files := [file for file in files if not any(map(is_litter, file.split("/")))]):
        return {}
    before, after = repository.entries(base.hash), [repository.entries(each.hash) for each in (tree, head)]
    changed = {path for entries in after for path, _ in before.items() ^ entries.items()}
    changed |= {edit.path for edit in tree.edits}
    sources = sorted(path for path in changed if kind_of(path) in ("code", "unknown", "config"))
    rules = _rules(repository, base, files) if sources and len(files) <= _FEW_FILES else []

    def is_stale(file: str, source: str) -> bool:
        used, on_disk = repository.read(base, source), repository.root / source
        with suppress(OSError):
            if on_disk.is_file() and on_disk.stat().st_mtime_ns <= (repository.root / file).stat().st_mtime_ns:
                used = on_disk.read_bytes()
        return (used or b"").splitlines() != (repository.read(tree, source) or b"").splitlines()

    stale = {}
    for file in files if sources else ():
        named = {word for rule in rules if PurePosixPath(file).name in rule for word in rule}
        with (repository.root / file).open("rb") as content:
            related = built_from(file, content.read(HEADER_BYTES), sources)
        related += [source for source in sources if PurePosixPath(source).name in named]
        if source := next((source for source in related if is_stale(file, source)), None):
            stale[file] = source
    return stale


def _rules(repository: Repository, base: Tree, files: list[str]) -> list[set[str]]:
    """The words of each line that seems to make one of the files: as a target, an output or a copy."""
    names = "|".join(re.sub(r"[^\w-]", ".", PurePosixPath(file).name) for file in files)
    making = rf"^([^ ]*/)?({names}) *:|(-o|>|--out[a-z-]*|(cp|install) .* )[ =]*([^ ]*/)?({names})( |$)"
    texts = (repository.text(base, path) or "" for path in repository.matching(base.hash, [making]))
    lines = (line for text in texts for line in text.splitlines() if re.search(making, line))
    return [set(re.findall(r"[\w.-]+", line)) for line in lines]
