"""Write TOML. The library loads here, since only commands that write it should wait for it."""

from collections.abc import Mapping


def to_toml(document: Mapping[str, object]) -> str:
    import tomlkit

    return tomlkit.dumps(document)


def inline_toml(value: object) -> str:
    """A value as it stands after `=`, on one line."""
    import tomlkit

    array = tomlkit.array()  # within an array, tables are written inline
    array.append(value)
    return array.as_string()[1:-1]
