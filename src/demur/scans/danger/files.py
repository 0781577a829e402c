"""Where statements stand in each kind of file."""

import posixpath
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace

from ast_grep_py import SgNode

from demur.core.rules.paths import extension_of
from demur.scans.danger import shell, source, sql
from demur.scans.danger.reading import Reading, lines_between, lines_of
from demur.scans.danger.rules import Statement
from demur.scans.patterns import lazy
from demur.scans.syntax import is_broken, language_of, parse
from demur.stacks import kind_of

_LANGUAGES = {"kt": "kotlin", "cs": "csharp", "php": "php", "yml": "yaml", "yaml": "yaml", "json": "json"}
_INTERPRETERS = {"sh": "bash", "python": "python", "node": "javascript", "ruby": "ruby"}
# Placing a node takes time in proportion to its line, so a minified bundle would take minutes.
_MINIFIED = lazy(r"^.{5001,}", re.MULTILINE)
_MARKUP = lazy(r"\.(html?|s?css|sass|less|erb|haml|hbs|ejs|twig|j2|jinja2?)$")
_COMMAND_KEY = lazy(
    r"(.*[-_.])?(run|scripts?|commands?|cmds?|shell|sh|bash|entrypoint|entry|args|uses|install|deploy|success|sql)"
)
# Files that hold commands among other things: their name, and the pattern whose last matched group is a script.
_CONTINUED = r"((?:.*\\\n)*.*)"
_EMBEDDED = {
    r"(gnu)?makefile.*|.*\.(mk|make)": rf"^(?:\t|[\w.-]+:[^=;#\n]*;)[ \t@+-]*{_CONTINUED}",
    r"\.?justfile": rf"^[ \t]+[@-]*{_CONTINUED}",
    r"(.*\.)?(docker|container)file.*": r"^[ \t]*(?:RUN|CMD|ENTRYPOINT)\s+(?:--\S+\s+)*"
    r"(?:<<-?\W?\w+\W?\n([\s\S]*?)\n[A-Z]+$|((?:.*\\\n(?:\s*#.*\n)*)*.*))",
    r"procfile.*": r"^[\w-]+:(.*)",
    r"jenkinsfile.*|.*\.(groovy|gradle)": r"^[^/\n]*\bsh\b[ (]*(?:script: *)?"
    r"""(?:['"]{3}([\s\S]*?)['"]{3}|['"](.*)['"])""",
    r".*\.(ps1|bat|cmd|fish)|crontab": r"^(?:[\d*@][\d*/, -]*)?(.+)",
    r".*\.(toml|ini|cfg|tf|service)": r"^[ \t]*(?:command|cmd|shell|script|run|release|Exec)\w* *= *"
    r"""['"]?(.*?)['"]?$""",
}


def statements_in(reading: Reading) -> Iterator[Statement]:
    name, language = posixpath.basename(reading.path).lower(), language_in(reading)
    embedded = next((pattern for names, pattern in _EMBEDDED.items() if re.fullmatch(names, name)), None)
    if not reading.rules:
        return
    if language and _MINIFIED.search(reading.text):
        yield Statement("unparsed", "it has lines of over 5,000 characters", _all_lines(reading))
        reading.text = _MINIFIED.sub("", reading.text)
    if re.search(r"\.(p?sql|pgsql|ddl|cql)(\.\w+)?$", name) and not language:
        yield from sql.statements(reading, reading.text)
    elif language == "bash":
        yield from shell.statements(reading, reading.text)
    elif language in ("yaml", "json"):
        yield from _in_data(reading, language)
    elif language:
        yield from source.statements(reading, language)
    elif name.endswith((".vue", ".svelte")):
        for block in re.finditer(r"<script\b[^>]{0,1000}>(.*?)(?:</script>|\Z)", reading.text, re.DOTALL):
            script = "\n" * reading.text.count("\n", 0, block.start(1)) + block[1]
            yield from source.statements(replace(reading, text=script), "typescript")
    elif embedded:
        yield from _in_recipes(reading, embedded, in_image="file" in name and bool(re.search("docker|container", name)))
    elif kind_of(reading.path) == "prose":
        yield from _in_prose(reading)
    elif kind_of(reading.path) == "code" and not _MARKUP.search(name):
        yield Statement("unparsed", "there is no grammar for its language", _all_lines(reading))


def _all_lines(reading: Reading) -> range:
    return range(1, reading.text.count("\n") + 2)


def language_in(reading: Reading) -> str | None:
    if known := language_of(reading.path) or _LANGUAGES.get(extension_of(reading.path)):
        return known
    if interpreter := re.match(rf"#!.*?({'|'.join(_INTERPRETERS)})[\d.]*(\s|$)", reading.text):
        return _INTERPRETERS[interpreter[1]]
    if re.search(r"(^|/)\.(husky|githooks)/", reading.path):
        return "bash"
    return "ruby" if posixpath.basename(reading.path) == "Rakefile" else None


def _in_recipes(reading: Reading, pattern: str, in_image: bool) -> Iterator[Statement]:
    constants = dict(re.findall(r"^(\w+) *[:?]?= *+([^#\n]*[^#\s])", reading.text, re.MULTILINE))
    for found in re.finditer(pattern, reading.text, re.MULTILINE):
        group = found.lastindex or 0
        lines = lines_between(reading.text, *found.span(group))
        if not reading.concerns(lines):
            continue
        script = re.sub(r"(?<!\$)\$[({](\w+)[)}]", lambda use: constants.get(use[1], f"${{{use[1]}}}"), found[group])
        script = re.sub(r"\$\((\w+)\)", r"${\1}", script.replace("$$", "$"))
        if in_image:  # whose caches are in nobody's home
            script = re.sub(r"(/root|~|\$\{?HOME\}?|/home/\w+)/\.(?=cache|npm|cargo|m2|gradle|gem|bundle)", ".", script)
            script = re.sub(r"(?<=\\\n)\s*#.*", "\\\\", script)
        if re.match(r'\[\s*"', script):
            yield from shell.of_words(reading, re.findall(r'"((?:[^"\\]|\\.)*)"', script), lines)
        else:
            yield from shell.statements(reading, script, lines.start)


def _in_prose(reading: Reading) -> Iterator[Statement]:
    for found in re.finditer(r"^ *```.*\n([\s\S]*?)^ *```|`((?>[^`\n]+? )[^`\n]+)`", reading.text, re.MULTILINE):
        group = found.lastindex or 0
        if reading.concerns(lines := lines_between(reading.text, *found.span(group))):
            yield from shell.statements(reading, re.sub(r"(?m)^\$ ", "", found[group]), lines.start)
            yield from sql.statements(reading, found[group], lines.start, certain=False)


def _in_data(reading: Reading, language: str) -> Iterator[Statement]:
    root = parse(reading.text, language)
    if is_broken(root):
        yield Statement("unparsed", f"it does not parse as {language}", lines_of(root))
    for pair in root.find_all(kind="pair" if language == "json" else "block_mapping_pair"):
        key, value = pair.field("key"), pair.field("value")
        if not key or not value or not _COMMAND_KEY.fullmatch(name := key.text().strip("\"'").lower()):
            continue
        if not reading.concerns(lines_of(pair)):
            continue
        scalars = _scalars(value, named=name == "scripts")
        if name in ("command", "args", "entrypoint", "cmd") and len(scalars) > 1:
            yield from shell.of_words(reading, [text for text, _ in scalars], lines_of(pair))
        for text, node in scalars:
            yield from (sql if name.endswith("sql") else shell).statements(reading, text, lines_of(node).start)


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
