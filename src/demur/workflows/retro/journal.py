"""The files under `.demur`: YAML that people edit and merge, changed all or not at all.

One atomic write, that of the journal, is the commit. Readers apply a journal that is left over to what they read,
and the next writer finishes it.
"""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import msgspec
import yaml

from demur.core.errors import UsageError
from demur.core.nesting import refuse_deep_yaml
from demur.repo.files import read_file, write_atomically

# None deletes the file. A journal can arrive with a checkout, so it may name nothing but cards and reports.
Changes = dict[Annotated[str, msgspec.Meta(pattern=r"^(backlog|retro)/[^/]+\.(ya?ml|md)$")], bytes | None]
_CONFLICT = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)
_LARGEST = 4_000_000


class Journal:
    def __init__(self, root: Path) -> None:
        self._root, self._path = root, root / "backlog/.transaction.json"
        try:
            self._pending = msgspec.json.decode(read_file(self._path), type=Changes) if self._path.exists() else {}
        except msgspec.DecodeError as error:
            remedy = "Delete it, and check the cards with `git diff`."
            raise UsageError(f"{self._path} is broken: {error}.", remedy) from None

    def names(self, folder: str, pattern: str) -> list[str]:
        names = {f"{folder}/{path.name}" for path in self._root.glob(f"{folder}/*")} | set(self._pending)
        deleted = {name for name, content in self._pending.items() if content is None}
        return sorted(filter(re.compile(f"{folder}/{pattern}").fullmatch, names - deleted))

    def read(self, name: str) -> bytes:
        return self._pending.get(name) or read_file(self._root / name)

    def commit(self, changes: Changes) -> None:
        if not (changes := self._pending | changes):
            return
        for folder in {"backlog", *(name.partition("/")[0] for name in changes)}:
            (self._root / folder).mkdir(parents=True, exist_ok=True)  # the project's folders are not private
        write_atomically(self._path, msgspec.json.encode(changes))
        for name, content in changes.items():
            if content is None:
                (self._root / name).unlink(missing_ok=True)
            else:
                write_atomically(self._root / name, content)
        for leftover in (*self._root.glob("backlog/.partial-*"), *self._root.glob("retro/.partial-*")):
            leftover.unlink()
        self._path.unlink()


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """A key given twice is what a careless merge leaves, and YAML would silently keep the second."""
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise ValueError(f"`{Counter(key.value for key, _ in node.value).most_common(1)[0][0]}` is given twice")
        return mapping


def parse(content: bytes, kind: Any) -> Any:
    """Raises ValueError, with the reason in one line."""
    if len(content) > _LARGEST:
        raise ValueError(f"it is larger than {_LARGEST:,} bytes")
    if _CONFLICT.search(content):
        raise ValueError("it has an unresolved merge conflict")
    try:
        refuse_deep_yaml(content)
        return msgspec.convert(yaml.load(content, _Loader), kind)
    except (yaml.YAMLError, msgspec.ValidationError, LookupError, AttributeError) as error:  # as for `!!bool 2`
        raise ValueError(" ".join(str(error).replace('in "<byte string>", ', "at ").split())) from None


def to_yaml(value: object) -> str:
    return yaml.dump(msgspec.to_builtins(value), Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)
