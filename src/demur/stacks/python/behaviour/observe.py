"""What a caller can see of a value, and where two such views differ.

Private attributes, reprs, addresses, messages, the order of a set or a dict, and a float's last digits are not seen.
"""

from __future__ import annotations

import io
import math
import re
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Set
from enum import Enum
from functools import cache, partial
from itertools import islice
from opcode import opmap
from types import AsyncGeneratorType, CoroutineType
from typing import Any, NamedTuple

from .project import IS_WIDE, is_own

ADDRESS = r" at 0x[0-9a-fA-F]+| @ [0-9]{9,}(?=>)"
_MOST_ITEMS, _MOST_PARTS, _DEEPEST = 100, 3000, 6
_PARTS_FOR_ATTRIBUTES = _MOST_PARTS if IS_WIDE else 80  # after which an object that has a text is known by that alone
SOME_ITEMS = f"list(islice({{}}, {_MOST_ITEMS}))"
HELPERS = {
    "islice": "from itertools import islice",
    "asyncio": "import asyncio",
    "collected": "async def collected(items):\n    return [item async for item in items]\n",
    "printed": "def printed(call):\n    import contextlib, io\n"
    "    with contextlib.redirect_stdout(io.StringIO()) as text:\n        call()\n    return text.getvalue()\n",
}
"""What defines each name that a way to a part may use."""


class Seen(NamedTuple):
    kind: str
    value: Any = None
    parts: dict[str, Seen] = {}  # noqa: RUF012 (never changed)
    """By the expression that gives the part, in which {} stands for the whole."""


class Refusal(NamedTuple):
    classes: list[str]
    is_meant: bool
    """A `raise` statement of the project's own made it."""
    is_unpacking: bool
    is_unknown_name: bool
    """The program itself used a name or an attribute that is not there."""


def raised(error: BaseException) -> Seen:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    assert trace
    code, classes = trace.tb_frame.f_code, [kind.__name__ for kind in type(error).__mro__]
    is_meant = is_own(code.co_filename) and code.co_code[trace.tb_lasti] == opmap["RAISE_VARARGS"]
    is_unknown = code.co_filename in ("<call>", "<string>") and isinstance(error, (NameError, AttributeError))
    return Seen("raises", Refusal(classes, is_meant, "to unpack" in str(error.args[:1]), is_unknown))


class Observer:
    """Looks at one call's values, up to a limit on their size."""

    def __init__(self) -> None:
        self.parts, self.most_items = 0, _MOST_ITEMS
        self._within: set[int] = set()
        """The objects on the way to the part in hand, to which a part may lead back."""

    def result(self, make: Callable[[], Any], look: Callable[[Any], Seen] | None = None, depth: int = 0) -> Seen:
        try:
            value = make()
        except (Exception, SystemExit) as error:
            if isinstance(error, MemoryError) or (depth and isinstance(error, RecursionError)):
                raise
            return raised(error)
        return look(value) if look else self.see(value, depth)

    def see(self, value: Any, depth: int = 0) -> Seen:
        self.parts += 1
        depth += 1
        if value is None or isinstance(value, (int, float, complex, str, bytes, bytearray)):
            return Seen("value", _plain(value))
        if self.parts > _MOST_PARTS or depth > _DEEPEST or id(value) in self._within:
            return Seen("unknown")
        self._within.add(id(value))
        try:
            return self._whole(value, depth)
        finally:
            self._within.remove(id(value))

    def _whole(self, value: Any, depth: int) -> Seen:
        if isinstance(value, (list, tuple)):
            parts = {f"{{}}[{at}]": self.see(item, depth) for at, item in enumerate(islice(value, _MOST_PARTS))}
            return Seen("list" if isinstance(value, list) else "tuple", len(value), parts)
        if isinstance(value, Mapping):
            return self._mapping(value, depth)
        if isinstance(value, Set) and not _is_own(value):
            return Seen("set", sorted(_key(item) for item in value))
        if isinstance(value, (CoroutineType, AsyncGeneratorType)):
            way = "asyncio.run({})" if isinstance(value, CoroutineType) else "asyncio.run(collected({}))"
            return Seen("lazy", way, {way: self.result(lambda: _awaited(value), depth=depth)})
        if isinstance(value, (io.StringIO, io.BytesIO)) and not value.closed:
            return Seen("object", None, {"{}.getvalue()": self.see(value.getvalue())})
        if isinstance(value, Iterator):
            items = self.result(lambda: list(islice(value, self.most_items)), depth=depth)
            return Seen("lazy", SOME_ITEMS, {SOME_ITEMS: items})
        return self._object(value, depth)

    def _mapping(self, value: Mapping[Any, Any], depth: int) -> Seen:
        items = list(islice(value.items(), _MOST_PARTS))
        parts = {f"{{}}[{key!r}]": self.see(item, depth) for key, item in items if _key(key) != "?"}
        if isinstance(value, OrderedDict) or _is_own(value):
            parts["list({})"] = self.see([key for key, _ in items], depth)
            parts["len({})"] = self.see(len(value))
        return Seen("dict", sorted(_key(key) for key, _ in items), parts)

    def _object(self, value: Any, depth: int) -> Seen:
        kind: Any = type(value)
        if isinstance(value, Enum):
            return Seen("value", f"<member {value.name}>")
        if kind.__module__ in ("decimal", "fractions"):
            return Seen("value", value)
        if callable(value) and not _is_own(value):
            return Seen("function")
        if isinstance(value, BaseException):
            return Seen("error", kind.__name__)
        if not _is_own(value):
            if kind.__name__ in ("deque", "dict_values", "SimpleNamespace"):
                way, inner = ("vars({})", vars(value)) if hasattr(value, "__dict__") else ("list({})", list(value))
                return Seen("object", None, {way: self.see(inner, depth)})
            return Seen("foreign", re.sub(ADDRESS, "", repr(value)))
        parts = {} if kind.__name__[0] == "_" else {"type({}).__name__": Seen("value", kind.__name__)}
        if kind.__str__ is not object.__str__:
            parts["str({})"] = self.result(lambda: str(value), depth=depth)
            if depth > 1 and self.parts > _PARTS_FOR_ATTRIBUTES:
                return Seen("object", None, parts)
        for name in (each for each in dir(value) if each[0] != "_" and not callable(getattr(kind, each, None))):
            parts[f"{{}}.{name}"] = self.result(partial(getattr, value, name), depth=depth + 1)
        if hasattr(kind, "__iter__"):
            parts[SOME_ITEMS] = self.result(lambda: list(islice(value, self.most_items)), depth=depth)
        return Seen("object", None, parts)


def is_lazy(value: object) -> bool:
    """Whether it runs code, or holds what does, only when it is used."""
    parts = value[:_MOST_ITEMS] if type(value) in (list, tuple) else ()  # type: ignore[index]
    return any(isinstance(each, (Iterator, CoroutineType, AsyncGeneratorType)) for each in (value, *parts))


def _is_own(value: object) -> bool:
    kind: Any = type(value)
    return _is_own_class(kind)


@cache
def _is_own_class(kind: type) -> bool:
    modules = (sys.modules.get(each.__module__) for each in kind.__mro__)
    return any(is_own(getattr(each, "__file__", None) or "") for each in modules)


def _plain(value: Any) -> Any:
    """As the built-in type, so that no `__eq__` of the project's takes part in the comparison."""
    if isinstance(value, str):
        return re.sub(ADDRESS, "", "".join(value)) if type(value) is not str or " at 0x" in value else value
    if isinstance(value, (bytes, bytearray)):
        return bytes(value)
    kinds: tuple[Any, ...] = (int, float, complex)
    return next((kind(value) for kind in kinds if isinstance(value, kind)), None)


def _key(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_key, value))})"
    if isinstance(value, float) and value.is_integer():
        return repr(int(value))
    is_plain = value is None or isinstance(value, (int, float, str, bytes))
    return (
        repr(_plain(value))
        if is_plain
        else "?"
        if _is_own(value) or isinstance(value, Set)
        else re.sub(ADDRESS, "", repr(value))
    )


def _awaited(value: Any) -> Any:
    import asyncio

    async def collected() -> list[Any]:
        return [item async for item in value]

    return asyncio.run(value if isinstance(value, CoroutineType) else collected())


def refusal(seen: Seen) -> tuple[list[str], Seen] | None:
    """The way to the exception, for a call that raises at once or when its result is used."""
    if seen.kind == "lazy" and seen.parts[seen.value].kind == "raises":
        return [seen.value], seen.parts[seen.value]
    return ([], seen) if seen.kind == "raises" else None


def difference(old: Seen, new: Seen) -> list[str] | None:
    """The way to the first part that differs. It is empty if the wholes do, and None if nothing does."""
    before, after = refusal(old), refusal(new)
    if before and after:
        # Two refusals are the same, unless a handler for the exception that the old code chose would miss the new one.
        was, now = before[1].value, after[1].value
        return max(before[0], after[0]) if was.is_meant and was.classes[0] not in now.classes else None
    if refused := before or after:
        # A record of the wrong length was never meant.
        return None if before and before[1].value.is_unpacking else refused[0]
    if "unknown" in (old.kind, new.kind):
        return None
    if old.kind != new.kind or not _is_equal(old.value, new.value):
        return []
    for way, part in old.parts.items():
        if way in new.parts and (rest := difference(part, new.parts[way])) is not None:
            return [way, *rest]
    return None


def _is_equal(old: Any, new: Any) -> bool:
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=1e-9, abs_tol=1e-12) or (math.isnan(old) and math.isnan(new))
    return bool(old == new or (type(old) is type(new) and old != old and new != new))


def shows_nothing(seen: Seen) -> bool:
    """Whether it would look the same whatever the call did."""
    return seen.kind in ("unknown", "function") or seen == Seen("value")


def contents(seen: Seen) -> list[str]:
    """What is left of a value when all order is taken from it, that of a string's characters too."""
    own = [] if seen.kind in ("list", "tuple", "lazy", "dict") else list(str(seen.value))
    return sorted([*own, *(each for part in seen.parts.values() for each in contents(part))])
