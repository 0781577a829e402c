"""The commands that a shell script runs."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator

from ast_grep_py import SgNode

from demur.scans.danger import sql
from demur.scans.danger.rules import CodeStatement, ScannedFile
from demur.scans.shell import parse_script, text_in, unquoted
from demur.scans.syntax import MINIFIED, enclosing, is_broken, lines_of

# Programs that run the command among their arguments.
_WRAPPER = r"""(?x)(sudo|doas|su|env|cross-env|dotenv|time|timeout|nohup|nice|exec|eval|command(?!\ -v)
    |xargs|retry|trap|flock|ssh|(ba|z|da)?sh|npx|bunx|pnpx|uvx|yarn(?!\ (add|remove|run))|pnpm(?!\ (add|remove|run|i))
    |python[\d.]*|concurrently|(bundle|npm|aws-vault|kubectl|docker(.compose)?)\ (.*\ )?exec
    |(uv|poetry|pipx|pipenv|pdm|heroku|doppler|docker(.compose)?)\ (.*\ )?run)(\ |$)"""
_PRINTER = r"echo|printf|grep"
_DATABASE = r"\b(psql|mysql|mariadb|sqlite3?|sqlcmd|duckdb|clickhouse|cockroach|dbshell|bq|d1|pg:psql)\b"
_ASSIGNMENT = r"[A-Za-z_]\w*="
_MAX_DEPTH = 3


def statements(scanned: ScannedFile, script: str, first: int = 1, depth: int = 0) -> Iterator[CodeStatement]:
    if depth > _MAX_DEPTH or not (scanned.is_hinted("command", script) or scanned.is_hinted("sql", script)):
        return
    for long in re.finditer(MINIFIED, script):
        if scanned.is_hinted("command", long[0]) or scanned.is_hinted("sql", long[0]):
            line = first + script.count("\n", 0, long.start())
            yield CodeStatement("excessive", f"line {line} has over 5,000 characters", range(line, line + 1))
    script = re.sub(MINIFIED, "", script)
    # Rules look at names, so `${{ env.HOME }}` is read as the variable `$env_HOME`.
    script = re.sub(r"\$\{\{\s*+(.{0,500}?)(?<!\s)\s*\}\}", lambda found: "$" + re.sub(r"\W", "_", found[1]), script)
    root = parse_script(script)
    if is_broken(root):
        lines = range(first, first + script.count("\n") + 1)
        yield CodeStatement("unparsed", f"the shell script from line {first} does not parse", lines)
    variables, folder, until = _constants(script, root), "", 0
    for command in root.find_all(kind="command"):
        words = [
            _word(text_in(script, child), variables) for child in command.children() if "redirect" not in child.kind()
        ]
        if words and (name := command.field("name")) and name.text().lstrip('"').startswith("$"):
            words[:1] = words[0].split()
        if words[:1] == ["cd"]:
            subshell = enclosing(command, ("subshell", "command_substitution", "function_definition")) or root
            folder, until = "".join(words[1:]) or "~", subshell.range().end.index
        elif "rm" in words[:2]:
            start, here = words.index("rm") + 1, folder if command.range().start.index < until else ""
            words[start:] = [_reached(word, here) for word in words[start:]]
        yield from of_words(scanned, words, lines_of(command, first), depth)
        yield from _of_input(scanned, script, command, words, first, depth)
    for redirect in root.find_all(kind="file_redirect", regex=r"^\d?>"):
        target = _word(text_in(script, redirect).lstrip("12>| "), variables)
        yield CodeStatement("command", f"> {target}", lines_of(redirect, first))


def _reached(operand: str, folder: str) -> str:
    """A path without its detours. A relative one starts from the folder, if that is the root or a home."""
    if re.match(r"[-~]|.*[$`]", operand):
        return operand
    operand = posixpath.normpath(operand) if re.search(r"(?<!\.)/\.\.?(/|$)", operand) else operand
    return posixpath.join(folder, operand) if re.fullmatch(r"(/\w*|~|\$\{?HOME\}?)/?", folder) else operand


def of_words(scanned: ScannedFile, words: list[str], lines: range, depth: int = 0) -> Iterator[CodeStatement]:
    """A command, and those that it hands to a wrapper, a shell or a database."""
    settings: list[str] = []
    wrapped = False
    for index, word in enumerate(words):
        if re.match(_ASSIGNMENT, word):
            settings.append(word)
            continue
        if wrapped and re.search(r"\s", word):
            yield from _spanning(lines, statements(scanned, word, lines.start, depth + 1))
            continue
        # A variable named after a program, such as $(TERRAFORM), holds that program.
        program = posixpath.basename(re.sub(r"(?<=\w)@.*", "", word)).strip("${}").lower().removesuffix(".exe")
        text = " ".join(re.sub(r"\s", "\u00a0", part) for part in [program, *words[index + 1 :], *settings])
        if re.fullmatch(_PRINTER, program):
            return
        yield CodeStatement("command", text.replace("\u00a0", " "), lines, text)
        if re.fullmatch(_DATABASE, program):
            for argument in words[index + 1 :]:
                query = re.sub(r"^(--\w+=|-[ce])", "", argument)
                yield from _spanning(lines, sql.statements(scanned, query, lines.start, certain=" " in query))
        wrapped = wrapped or bool(re.match(_WRAPPER, text))
        if not wrapped:
            return


def _spanning(lines: range, inner: Iterator[CodeStatement]) -> Iterator[CodeStatement]:
    return (statement._replace(lines=lines) for statement in inner)


def _of_input(
    scanned: ScannedFile, script: str, command: SgNode, words: list[str], first: int, depth: int
) -> Iterator[CodeStatement]:
    """What is fed to a database or a shell by a here-document or a pipe."""
    feeds_database = any(re.fullmatch(_DATABASE, posixpath.basename(word)) for word in words)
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
        text, line = text_in(script, node), lines_of(node, first).start
        text = text if node.kind() == "heredoc_body" else unquoted(text)
        yield from sql.statements(scanned, text, line) if feeds_database else statements(scanned, text, line, depth + 1)


def _constants(script: str, root: SgNode) -> dict[str, str]:
    """Variables that are set once."""
    pairs = [(node.field("name"), node.field("value")) for node in root.find_all(kind="variable_assignment")]
    counts = Counter(name.text() for name, _ in pairs if name)
    known: dict[str, str] = {}
    for name, value in pairs:
        if name and value and counts[name.text()] == 1 and not value.find(kind="command_substitution"):
            known[name.text()] = _word(text_in(script, value), known)[:1000]
    return known


def _word(text: str, variables: dict[str, str]) -> str:
    use = r"\$(?:(\w+)|\{(\w+)(?::\?[^}]*)?\})"
    return re.sub(use, lambda found: variables.get(found[1] or found[2], found[0]), unquoted(text))
