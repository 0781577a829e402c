"""The names of the variables and settings files that runs were given, never their values.

With them, a command that reads no policy, such as `show` or `decide`, masks what a review masks.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from demur.core.record import Record
from demur.core.rules.paths import is_private
from demur.repo.files import write_atomically
from demur.repo.masking import learn_environment, learn_settings

_FILE = "grants.json"


class _Grants(Record, frozen=True):
    variables: frozenset[str] = frozenset()
    files: frozenset[str] = frozenset()


def note_grants(state: Path, variables: Iterable[str], files: Iterable[Path]) -> None:
    """Their secret values are masked from now on, by this command and by later ones."""
    old = _read(state)
    new = _Grants(old.variables.union(variables), old.files.union(map(str, files)))
    _learn(new)
    if new != old:
        write_atomically(state / _FILE, msgspec.json.encode(new))


def recall_grants(state: Path) -> None:
    _learn(_read(state))


def _learn(grants: _Grants) -> None:
    if grants.variables:
        learn_environment(grants.variables)
    for file in grants.files:
        learn_settings(Path(file), by_name=not is_private(file))


def _read(state: Path) -> _Grants:
    with suppress(OSError, msgspec.DecodeError):  # the next review writes it again
        return msgspec.json.decode((state / _FILE).read_bytes(), type=_Grants)
    return _Grants()
