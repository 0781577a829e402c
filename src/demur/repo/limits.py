"""How large a change may be. docs/status.md gives the reasons."""

from collections.abc import Mapping

from demur.core.errors import UsageError

MAX_FILE_BYTES = 2_000_000
MAX_CHANGE_BYTES = 250_000_000
MAX_CHANGE_FILES = 50_000

_REMEDY = "Ignore what does not belong in git, keep large files in Git LFS, or split the change and review each part."


def limit_files(count: int) -> None:
    if count > MAX_CHANGE_FILES:
        raise UsageError(f"The change has {count:,} files, and the limit is {MAX_CHANGE_FILES:,}.", _REMEDY)


def limit_bytes(sizes: Mapping[str, int]) -> None:
    if (total := sum(sizes.values())) > MAX_CHANGE_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        cause = f"The changed files hold {_megabytes(total)}, and the limit is {_megabytes(MAX_CHANGE_BYTES)}."
        raise UsageError(f"{cause} The largest is {largest}, with {_megabytes(sizes[largest])}.", _REMEDY)


def _megabytes(size: int) -> str:
    return f"{-(-size // 1_000_000):,} MB"
