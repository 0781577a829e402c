"""Whether a variable or a file holds a secret, as against a value from a committed example, which is in `stock`."""

import os
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from demur.core.rules.paths import is_private
from demur.repo.masking.formats import legible, secrets_in, url_passwords
from demur.repo.masking.known import is_secret, secrets_of_settings, settings_in

_MOST_FILES, _MOST_BYTES = 2000, 1_000_000
_SETTINGS = r"(?i)(^|\.)env\b|\.(json|ya?ml|toml|ini|cfg|conf|properties|vars)$|settings|config|rc$"
_SAID_TO_BE_SECRET = r"(?i)secret|credential|token|passw|(\b|_)keys?(\b|_)"


def variable_is_secret(name: str, stock: Collection[tuple[str, str]]) -> bool:
    value = os.environ.get(name, "")
    return (name, value) not in stock and (is_secret(name, value, is_granted=True) or bool(secrets_in(value)))


def path_is_secret(path: Path, stock: Collection[tuple[str, str]]) -> bool:
    """A folder with too many files to look through counts as one, and so do the settings of the user's programs."""
    real, home = path.resolve(), Path.home().resolve()
    if real.is_relative_to(home) and re.match(r"\.(?!cache/|local/share/)", str(real.relative_to(home))):
        return True
    files = list(islice(filter(Path.is_file, path.rglob("*")), _MOST_FILES + 1)) if path.is_dir() else [path]
    return len(files) > _MOST_FILES or any(_file_is_secret(file, stock) for file in files)


def start_of(file: Path) -> str:
    """The first megabyte of a file. Empty if it is no readable file."""
    if not (file.is_file() and os.access(file, os.R_OK)):
        return ""
    with file.open("rb") as content:
        return legible(content.read(_MOST_BYTES).removeprefix(b"\xef\xbb\xbf"))


def _file_is_secret(file: Path, stock: Collection[tuple[str, str]]) -> bool:
    is_closed = is_private(file.name) or bool(re.search(_SAID_TO_BE_SECRET, file.name))
    if not re.search(_SETTINGS, file.name):
        return is_closed or bool(secrets_in(text := start_of(file))) or any(url_passwords(text))
    lines = (line for line in start_of(file).splitlines() if not any(pair in stock for pair in settings_in(line)))
    lines = (line for line in lines if not re.fullmatch(r"[\w# ]+=\s*", line))  # a name alone can look random
    own = "\n".join(lines)
    is_named = any(is_secret(name, value, is_granted=False) for name, value in settings_in(own))
    return is_named or bool(secrets_in(own)) or any(secrets_of_settings(own, is_granted=is_closed))
