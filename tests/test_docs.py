"""The manual is checked against the code."""

import re
import runpy
import tomllib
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
    def leads_somewhere(page, link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not anchor or not target.exists():
            return target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
        return anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]

    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^):]+)\)", page.read_text())]
    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []


def test_pages_that_the_source_names_exist():
    files = [file for pattern in ("*.py", "*.toml") for file in (ROOT / "src").rglob(pattern)]
    named = {page for file in files for page in re.findall(r"\bdocs/[\w-]+\.md", file.read_text())}
    assert named and [page for page in named if not (ROOT / page).exists()] == []


def test_the_architecture_lists_the_layers_in_their_order():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    [layers] = [contract["layers"] for contract in contracts if contract["type"] == "layers"]
    assert re.findall(r"(?m)^\| `(\w+)/` \|", (ROOT / "docs/architecture.md").read_text()) == layers


def test_paths_in_the_architecture_exist():
    paths = re.findall(r"`([a-z]+/[a-z_/.]*)`", (ROOT / "docs/architecture.md").read_text())
    folders = {path: ROOT if path.startswith(("src/", "tests/")) else ROOT / "src/demur" for path in paths}
    assert paths and [path for path, folder in folders.items() if not (folder / path).exists()] == []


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
