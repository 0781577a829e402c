"""YAML that people edit and merge."""

import re
from collections import Counter
from typing import Any

import msgspec
import yaml

from demur.core.nesting import refuse_deep_yaml

_CONFLICT = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)
_LARGEST = 4_000_000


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
