"""The manual is checked against the code."""

import re
import runpy
from pathlib import Path

import click

from demur import cli
from demur.core.objection import EFFECTS

ROOT = Path(__file__).parent.parent


def test_the_references_are_those_that_the_code_generates():
    for page, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert page.read_text() == text, "Run `make docs`."


def test_every_objection_code_has_its_effect_and_a_remedy():
    table = (ROOT / "docs/verdict.md").read_text().partition("## Objection codes")[2]
    rows = re.findall(r"(?m)^\| (`.*?) \| (\w+).*? \| \S.* \|$", table)
    assert {code: effect for codes, effect in rows for code in re.findall(r"\w+", codes)} == EFFECTS


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", page.read_text())]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"](docs/{page.name})" not in readme] == []


def test_every_command_argument_and_option_has_help():
    def without_help(command):
        yield from [command.name] if not command.help else []
        yield from (f"{command.name} {p.name}" for p in command.params if not (p.help or getattr(p, "hidden", False)))
        for name in command.list_commands(None) if isinstance(command, click.Group) else ():
            yield from without_help(command.get_command(None, name))

    assert list(without_help(cli.demur)) == []
