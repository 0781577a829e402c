"""Patterns that are compiled at their first use. Most runs use few, and compiling all takes a tenth of a check."""

import re
from typing import cast


class _Lazy:
    def __init__(self, pattern: str, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> object:
        setattr(self, name, method := getattr(re.compile(*self._source), name))
        return method


def lazy(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Use it by its own methods: the functions of `re` do not take it."""
    return cast(re.Pattern[str], _Lazy(pattern, flags))
