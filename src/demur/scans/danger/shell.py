"""The commands that a shell script runs."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator

from ast_grep_py import SgNode

from demur.scans.danger import sql
from demur.scans.danger.reading import Reading, lines_of
from demur.scans.danger.rules import Statement
from demur.scans.patterns import lazy
from demur.scans.syntax import is_broken, parse

# Programs that run the command among their arguments.
_WRAPPER = lazy(
    r"""(sudo|doas|su|env|cross-env|dotenv|time|timeout|nohup|nice|exec|eval|command(?!\ -v)|xargs|retry|trap|flock|ssh
    |(ba|z|da)?sh|npx|bunx|pnpx|uvx|yarn(?!\ (add|remove|run))|pnpm(?!\ (add|remove|run|i))|python[\d.]*|concurrently
    |(bundle|npm|aws-vault|kubectl|docker(.compose)?)\ (.*\ )?exec
    |(uv|poetry|pipx|pipenv|pdm|heroku|doppler|docker(.compose)?)\ (.*\ )?run)(\ |$)""",
    re.VERBOSE,
)
_PRINTER = lazy(r"echo|printf|grep")
_DATABASE = lazy(r"\b(psql|mysql|mariadb|sqlite3?|sqlcmd|duckdb|clickhouse|cockroach|dbshell|bq|d1|pg:psql)\b")
_ASSIGNMENT = lazy(r"[A-Za-z_]\w*=")
_MAX_DEPTH = 3


def statements(reading: Reading, script: str, first: int = 1, depth: int = 0) -> Iterator[Statement]:
    if depth > _MAX_DEPTH or not (reading.is_hinted("command", script) or reading.is_hinted("sql", script)):
        return
    script = re.sub(r"\$\{\{\s*+(.{0,500}?)(?<!\s)\s*\}\}", lambda found: "$" + re.sub(r"\W", "_", found[1]), script)
    root = parse(script + "\n", "bash")
    if is_broken(root):
        lines = range(first, first + script.count("\n") + 1)
        yield Statement("unparsed", f"the shell script from line {first} does not parse", lines)
    variables = _constants(root)
    for command in root.find_all(kind="command"):
        words = [_word(child, variables) for child in command.children() if "redirect" not in child.kind()]
        if words and (name := command.field("name")) and name.text().lstrip('"').startswith("$"):
            words[:1] = words[0].split()
        yield from of_words(reading, words, lines_of(command, first), depth)
        yield from _of_input(reading, command, words, first, depth)


def of_words(reading: Reading, words: list[str], lines: range, depth: int = 0) -> Iterator[Statement]:
    """A command, and those that it hands to a wrapper, a shell or a database."""
    settings: list[str] = []
    wrapped = False
    for index, word in enumerate(words):
        if _ASSIGNMENT.match(word):
            settings.append(word)
            continue
        if wrapped and re.search(r"\s", word):
            yield from _spanning(lines, statements(reading, word, lines.start, depth + 1))
            continue
        # A variable named after a program, such as $(TERRAFORM), holds that program.
        program = posixpath.basename(re.sub(r"(?<=\w)@.*", "", word)).strip("${}").lower().removesuffix(".exe")
        text = " ".join(re.sub(r"\s", "\u00a0", part) for part in [program, *words[index + 1 :], *settings])
        if _PRINTER.fullmatch(program):
            return
        yield Statement("command", text.replace("\u00a0", " "), lines, text)
        if _DATABASE.fullmatch(program):
            for argument in words[index + 1 :]:
                query = re.sub(r"^(--\w+=|-[ce])", "", argument)
                yield from _spanning(lines, sql.statements(reading, query, lines.start, certain=" " in query))
        wrapped = wrapped or bool(_WRAPPER.match(text))
        if not wrapped:
            return


def _spanning(lines: range, inner: Iterator[Statement]) -> Iterator[Statement]:
    return (statement._replace(lines=lines) for statement in inner)


def _of_input(reading: Reading, command: SgNode, words: list[str], first: int, depth: int) -> Iterator[Statement]:
    """What is fed to a database or a shell by a here-document or a pipe."""
    feeds_database = any(_DATABASE.fullmatch(posixpath.basename(word)) for word in words)
    if not feeds_database and not {"ssh", "sh", "bash"} & set(words[:2]):
        return
    around = [node for node in command.ancestors()[:3] if node.kind() in ("redirected_statement", "pipeline")]
    whole = around[-1] if around else command
    inputs = whole.find_all(kind="heredoc_body") + [
        text
        for source in whole.find_all(any=[{"kind": "herestring_redirect"}, {"kind": "command", "regex": "^echo "}])
        for text in source.children()[1:]
    ]
    for node in inputs:
        text, line = node.text() if node.kind() == "heredoc_body" else _word(node, {}), lines_of(node, first).start
        yield from sql.statements(reading, text, line) if feeds_database else statements(reading, text, line, depth + 1)


def _constants(root: SgNode) -> dict[str, str]:
    """Variables that are set once."""
    pairs = [(node.field("name"), node.field("value")) for node in root.find_all(kind="variable_assignment")]
    counts = Counter(name.text() for name, _ in pairs if name)
    known: dict[str, str] = {}
    for name, value in pairs:
        if name and value and counts[name.text()] == 1 and not value.find(kind="command_substitution"):
            known[name.text()] = _word(value, known)[:1000]
    return known


def _word(node: SgNode, variables: dict[str, str]) -> str:
    text = node.text().replace("\\\n", "")
    text = re.sub(r"""\\(.)|'([^']*)'|"((?:[^"\\]|\\.)*)\"""", _unquoted, text, flags=re.DOTALL)
    return re.sub(r"\$(?:(\w+)|\{(\w+)(?::\?[^}]*)?\})", lambda use: variables.get(use[1] or use[2], use[0]), text)


def _unquoted(found: re.Match[str]) -> str:
    return found[1] or found[2] or re.sub(r'\\(["`$])', r"\1", found[3] or "")
