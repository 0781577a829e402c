"""Write the manual's references from the code: `make docs`. A test fails while they are out of date."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import click
import msgspec
from msgspec import inspect as types

from demur import cli
from demur.core.policy import Policy

DOCS = Path(__file__).parent
MARK = "<!-- `make docs` generates the rest of this page. -->"


def policy() -> Iterator[str]:
    seen = {}
    for table in types.type_info(Policy).fields:
        heading, kind = _unwrapped(table.encode_name, table.type)
        yield f"## `{heading}`\n"
        if kind.cls in seen:
            yield f"It has the keys of `{seen[kind.cls]}`.\n"
            continue
        seen[kind.cls], meanings = heading, _docstrings(kind.cls)
        yield from [f"{kind.cls.__doc__}\n"] if kind.cls.__doc__ else []
        yield "| key | default | meaning |\n| --- | --- | --- |"
        for key in kind.fields:
            yield f"| `{key.encode_name}` | {_default(key)} | {meanings[key.name]}{_choices(key.type)} |"
        yield ""


def commands(command: click.Command = cli.demur, parent: click.Context | None = None) -> Iterator[str]:
    context = click.Context(
        command, parent, command.name, terminal_width=110, max_content_width=110, help_option_names=[]
    )
    yield f"## `{context.command_path}`\n\n```text\n{command.get_help(context)}\n```\n"
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        if not (inner := command.get_command(context, name)).hidden:
            yield from commands(inner, context)


def pages() -> dict[Path, str]:
    generated = {DOCS / "policy.md": policy(), DOCS / "commands.md": commands()}
    return {
        page: "\n".join([page.read_text().partition(MARK)[0] + MARK, "", *rest]) for page, rest in generated.items()
    }


def _unwrapped(name: str, kind: types.Type, form: str = "[{}]") -> tuple[str, types.StructType]:
    """A table's heading in TOML, and its struct."""
    match kind:
        case types.DictType(key_type=key, value_type=inner):
            return _unwrapped(f"{name}.{'TIER' if isinstance(key, types.LiteralType) else 'NAME'}", inner)
        case types.VarTupleType(item_type=inner):
            return _unwrapped(name, inner, "[[{}]]")
        case types.UnionType(types=(inner, _)):
            return _unwrapped(name, inner)
    return form.format(name), kind


def _docstrings(struct: type) -> dict[str, str]:
    body = ast.parse(inspect.getsource(struct)).body[0].body
    pairs = (pair for pair in pairwise(body) if isinstance(pair[0], ast.AnnAssign) and isinstance(pair[1], ast.Expr))
    return {field.target.id: " ".join(text.value.value.split()) for field, text in pairs}


def _default(key: types.Field) -> str:
    if key.required:
        return "required"
    value = key.default_factory() if key.default is msgspec.NODEFAULT else key.default
    if isinstance(value, dict):
        return "`{" + ", ".join(f"{name} = {each:g}" for name, each in value.items()) + "}`"
    return "" if value in (None, ()) else f"`{json.dumps(value)}`"


def _choices(kind: types.Type) -> str:
    match kind:
        case types.LiteralType(values=values):
            return f" Values: {', '.join(f'`{json.dumps(value)}`' for value in values)}."
        case types.VarTupleType(item_type=inner) | types.UnionType(types=(inner, _)):
            return _choices(inner)
    return ""


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
