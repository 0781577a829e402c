"""Questions that take one key."""

from collections.abc import Mapping

import click

from demur.cli.common import echo
from demur.views.text import one_line


def ask_key(question: str, choices: Mapping[str, str]) -> str:
    options = "  ".join(f"{click.style(f'[{key}]', bold=True)} {one_line(label)}" for key, label in choices.items())
    echo(f"{question}  {options} ", nl=False)
    while (key := click.getchar().lower()) not in choices:
        pass
    echo(f"→ {one_line(choices[key])}")
    return key
