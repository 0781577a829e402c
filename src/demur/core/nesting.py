"""A limit on how deeply YAML nests. Its loader in C overflows the stack, and the one in Python takes minutes."""

import yaml

_DEEPEST = 100


def refuse_deep_yaml(text: str | bytes) -> None:
    """Raises YAMLError. The parser alone does not recurse."""
    depth = 0
    for event in yaml.parse(text, yaml.CBaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST:
            raise yaml.YAMLError(f"it is nested more than {_DEEPEST} deep")
