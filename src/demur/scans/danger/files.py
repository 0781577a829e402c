"""Find the statements in a file of any kind: source, SQL, a script, a CI file or documentation."""

import posixpath
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace

from ast_grep_py import SgNode

from demur.core.rules.paths import extension_of
from demur.scans.danger import shell, source, sql
from demur.scans.danger.rules import CodeStatement, ScannedFile, lines_between
from demur.scans.repeats import long_repeats, without_repeats
from demur.scans.shell import embedded_scripts
from demur.scans.syntax import MINIFIED, is_broken, is_too_deep, lines_of, of_kind, parse
from demur.stacks import kind_of
from demur.stacks.common.syntax import all_syntaxes, grammar_of

_MOST_REREAD, _ALWAYS_ALLOWED = 10, 200_000  # times the file, and characters
_DATA_GRAMMARS = {"yml": "yaml", "yaml": "yaml", "json": "json"}
_MARKUP = r"\.(html?|s?css|sass|less|erb|haml|hbs|ejs|twig|j2|jinja2?)$"
_COMMAND_KEY = (
    r"(.*[-_.])?(run|scripts?|commands?|cmds?|shell|sh|bash|entrypoint|entry|args|uses|install|deploy|success|sql)"
)


def statements_in(scanned: ScannedFile) -> Iterator[CodeStatement]:
    """A statement holds the text of those nested in it, so their sum is limited to keep the time linear."""
    allowed = _MOST_REREAD * len(scanned.text) + _ALWAYS_ALLOWED
    for statement in _statements(scanned) if scanned.rules else ():
        if (allowed := allowed - len(statement.text)) < 0:
            yield CodeStatement("excessive", f"line {statement.lines.start} is nested too deeply", _all_lines(scanned))
            return
        yield statement


def _statements(scanned: ScannedFile) -> Iterator[CodeStatement]:
    name, language = posixpath.basename(scanned.path).lower(), _grammar_in(scanned)
    is_component = name.endswith((".vue", ".svelte"))
    if (language not in (None, "bash") or is_component) and re.search(MINIFIED, scanned.text):
        yield CodeStatement("unparsed", "it has lines of over 5,000 characters", _all_lines(scanned))
        scanned.text = re.sub(MINIFIED, "", scanned.text)
    for start, end in long_repeats(scanned.text):
        lines = lines_between(scanned.text, start, end)
        yield CodeStatement("excessive", f"one piece is repeated at length from line {lines.start}", lines)
    scanned.text = without_repeats(scanned.text)
    if language and is_too_deep(scanned.text, language):
        yield CodeStatement("excessive", "it is nested too deeply", _all_lines(scanned))
    if re.search(r"\.(p?sql|pgsql|ddl|cql)(\.\w+)?$", name) and not language:
        yield from sql.statements(scanned, scanned.text)
    elif language == "bash":
        yield from shell.statements(scanned, scanned.text)
    elif language in ("yaml", "json"):
        yield from _in_data(scanned, language)
    elif language:
        yield from source.statements(scanned, language)
    elif is_component:
        for block in re.finditer(r"<script\b[^>]{0,1000}>(.*?)(?:</script>|\Z)", scanned.text, re.DOTALL):
            script = "\n" * scanned.text.count("\n", 0, block.start(1)) + block[1]
            yield from source.statements(replace(scanned, text=script), "typescript")
    elif embedded := embedded_scripts(scanned.path, scanned.text):
        yield from _in_recipes(scanned, embedded, in_image="file" in name and bool(re.search("docker|container", name)))
    elif kind_of(scanned.path) == "prose":
        yield from _in_prose(scanned)
    elif kind_of(scanned.path) == "code" and not re.search(_MARKUP, name):
        yield CodeStatement("unparsed", "there is no grammar for its language", _all_lines(scanned))


def _all_lines(scanned: ScannedFile) -> range:
    return range(1, scanned.text.count("\n") + 2)


def _grammar_in(scanned: ScannedFile) -> str | None:
    """By the file's extension, or else by its `#!` line, or else by its path."""
    syntaxes = all_syntaxes().values()
    by_line = (each.name for each in syntaxes if re.match(rf"#!.*?({each.interpreter})[\d.]*(\s|$)", scanned.text))
    by_path = (each.name for each in syntaxes if re.search(each.scripts, scanned.path))
    known = grammar_of(scanned.path) or _DATA_GRAMMARS.get(extension_of(scanned.path))
    return known or next(by_line, None) or next(by_path, None)


def _in_recipes(scanned: ScannedFile, recipes: Iterator[re.Match[str]], in_image: bool) -> Iterator[CodeStatement]:
    constants = dict(re.findall(r"^(\w+) *[:?]?= *+([^#\n]*[^#\s])", scanned.text, re.MULTILINE))
    for found in recipes:
        group = found.lastindex or 0
        lines = lines_between(scanned.text, *found.span(group))
        if not scanned.concerns(lines):
            continue
        script = re.sub(r"(?<!\$)\$[({](\w+)[)}]", lambda use: constants.get(use[1], f"${{{use[1]}}}"), found[group])
        script = re.sub(r"\$\((\w+)\)", r"${\1}", script.replace("$$", "$"))
        if in_image:  # a cache in an image is not in a person's home folder
            script = re.sub(r"(/root|~|\$\{?HOME\}?|/home/\w+)/\.(?=cache|npm|cargo|m2|gradle|gem|bundle)", ".", script)
            script = re.sub(r"(?<=\\\n)\s*#.*", "\\\\", script)
        if re.match(r'\[\s*"', script):
            yield from shell.of_words(scanned, re.findall(r'"((?:[^"\\]|\\.)*)"', script), lines)
        else:
            yield from shell.statements(scanned, script, lines.start)


def _in_prose(scanned: ScannedFile) -> Iterator[CodeStatement]:
    for found in re.finditer(r"^ *```.*\n([\s\S]*?)^ *```|`((?>[^`\n]+? )[^`\n]+)`", scanned.text, re.MULTILINE):
        group = found.lastindex or 0
        if scanned.concerns(lines := lines_between(scanned.text, *found.span(group))):
            yield from shell.statements(scanned, re.sub(r"(?m)^\$ ", "", found[group]), lines.start)
            yield from sql.statements(scanned, found[group], lines.start, certain=False)


def _in_data(scanned: ScannedFile, language: str) -> Iterator[CodeStatement]:
    root = parse(scanned.text, language)
    if is_broken(root):
        yield CodeStatement("unparsed", f"it does not parse as {language}", lines_of(root))
    for pair in of_kind(root, ("pair",) if language == "json" else ("block_mapping_pair", "flow_pair")):
        key, value = pair.field("key"), pair.field("value")
        if not key or not value or not re.fullmatch(_COMMAND_KEY, name := key.text().strip("\"'").lower()):
            continue
        if not scanned.concerns(lines_of(pair)):
            continue
        scalars = _scalars(value, named=name == "scripts")
        if name in ("command", "args", "entrypoint", "cmd") and len(scalars) > 1:
            yield from shell.of_words(scanned, [text for text, _ in scalars], lines_of(pair))
        for text, node in scalars:
            yield from (sql if name.endswith("sql") else shell).statements(scanned, text, lines_of(node).start)


def _scalars(value: SgNode, named: bool) -> list[tuple[str, SgNode]]:
    """The strings directly under a key, or in its list. Only `scripts` holds commands under names of their own."""
    kind = value.kind()
    if kind == "string" or kind.endswith("_scalar"):
        return [(_text_of(value), value)]
    if kind.endswith("pair"):
        inner = value.field("value")
        return _scalars(inner, False) if named and inner else []
    return [scalar for child in value.children() for scalar in _scalars(child, named)]


def _text_of(scalar: SgNode) -> str:
    """A YAML or JSON string, with each of its lines kept in place."""
    text = scalar.text()
    folded = not text.startswith("|")
    if text.startswith(("|", ">")):
        text = "\n" + textwrap.dedent(text.partition("\n")[2])
    elif text.startswith('"'):
        text = re.sub(r"\\(.)", lambda escape: {"n": ";", "t": " "}.get(escape[1], escape[1]), text[1:-1])
    elif text.startswith("'"):
        text = text[1:-1].replace("''", "'")
    return re.sub(r"(?<=[^\n\\])\n(?=.)", " \\\\\n", text) if folded else text
