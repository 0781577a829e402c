"""The commands of a CI file, a Makefile or a script, and whether a failure of each one counts."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from ast_grep_py import SgNode

from demur.scans.settings.files import SettingsFile, is_script, without_comments
from demur.scans.settings.tools import TOOLS
from demur.scans.shell import embedded_scripts, parse_script, text_in, unquoted
from demur.scans.syntax import MINIFIED, is_broken
from demur.stacks.common.parsing import Parsed

_MOST_LAUNCHERS = 100
_LEADING_DASH, _PIPE = "a leading -", "a pipe with no pipefail"
_PIPEFAIL = r"(?<!\+o )pipefail|PIPESTATUS"
_ALWAYS_SUCCEEDS = r"""(?mx) \|\|\s*(true\b|:|/bin/true|exit\ 0|(echo|printf)\b(?!.*\b(exit|false)\b))
    | ;(.*(;|\|\|))?[ \t]*(true|exit\ 0)(?=[^\w\n]*$)"""
_SET_PIPEFAIL = "\nset -o pipefail"  # added to a script whose shell is started with it
DELEGATE = "anything"


class CheckCommand(NamedTuple):
    purpose: str
    """Tests, types, lint, or DELEGATE."""
    tool: str
    command: str
    excuse: str
    """The words that let it fail, if any."""
    file: SettingsFile


class UnreadableError(Exception):
    """The file does not parse as what its name says."""


def steps_of(file: SettingsFile, text: str) -> list[CheckCommand]:
    return [CheckCommand(*found, file) for found in _steps(file.path, text)]


def readable_steps(file: SettingsFile, text: str) -> list[CheckCommand]:
    """Empty for a file that is no script, or that does not parse."""
    try:
        return steps_of(file, text) if is_script(file.path) else []
    except UnreadableError:
        return []


@cache
def _steps(path: str, text: str) -> list[tuple[str, str, str, str]]:
    # Each step of a workflow has a shell of its own. In other files, one setting may hold for every script.
    is_strict = not path.startswith(".github/") and re.search(_PIPEFAIL, without_comments(text))
    shell = _SET_PIPEFAIL if is_strict or re.search(TOOLS["pipes"]["strict_files"], path) else ""
    scripts = ((script + shell * ("|" in script and script != text), why) for script, why in _scripts(path, text))
    return [found for script, excuse in scripts for found in _commands(script, excuse)]


def _scripts(path: str, text: str) -> Iterator[tuple[str, str]]:
    if path.endswith((".yml", ".yaml")):
        import yaml  # slow to load

        from demur.core.nesting import refuse_deep_yaml

        try:
            refuse_deep_yaml(text)
            documents = list(yaml.load_all(text, yaml.CBaseLoader))
        except yaml.YAMLError as error:
            raise UnreadableError(path) from error
        yield from _walk(documents, "", False, set())
    elif path.endswith(".json"):
        try:
            scripts = json.loads(text or "{}").get("scripts") or {}
            yield from ((str(script), "") for script in scripts.values())
        except (ValueError, AttributeError, RecursionError) as error:
            raise UnreadableError(path) from error
    elif path.endswith(".toml"):
        tables = re.findall(r"(?ms)^\[tool\.[^\]\n]*(?:scripts|tasks)[^\]\n]*\](.*?)(?=^\[|\Z)", text)
        yield from ((script, "") for table in tables for _, script in re.findall(r"""(["'])(.+?)\1""", table))
    elif path.endswith(".ini"):
        for section in re.split(r"(?m)^(?=\[)", text):
            ignored = re.search(r"(?im)^ignore_outcome\s*=\s*true", section)
            for script in re.findall(r"(?m)^commands\s*=(.*(?:\n[ \t].*)*)", section):
                yield script, ignored[0] if ignored else ""
    elif recipes := embedded_scripts(path, text):
        ignored = re.search(r"(?m)^\.IGNORE:(?=\s*$)", text)
        for recipe in recipes:
            dash = _LEADING_DASH if re.match(r"[ \t@+]*-", recipe[0]) else ""
            yield recipe[recipe.lastindex or 0], ignored[0] if ignored else dash
    else:
        yield text, ""


def _walk(
    node: Any, excuse: str, is_command: bool, seen: set[tuple[int, str]], shell: str = ""
) -> Iterator[tuple[str, str]]:
    if isinstance(node, str):
        if is_command:
            yield node + _SET_PIPEFAIL * bool(re.search(TOOLS["pipes"]["strict_shells"], shell)), excuse
    elif (id(node), excuse) not in seen:  # aliases can multiply a small file without bound
        seen.add((id(node), excuse))
        if isinstance(node, dict):
            excuse = excuse or _excuse(node)
            shell = Parsed(node)["shell"].text or Parsed(node)["defaults.run.shell"].text or shell
            if isinstance(inputs := node.get("with"), dict) and "command" in inputs:  # an action that wraps one tool
                yield f"{str(node.get('uses')).partition('@')[0]} {inputs['command']}", excuse
            for key, value in node.items():
                yield from _walk(value, excuse, key in TOOLS["commands"], seen, shell)
        else:
            for item in node or ():
                yield from _walk(item, excuse, is_command, seen, shell)


def _excuse(node: dict[str, Any]) -> str:
    rules = node.get("rules")
    only_rule = rules[0] if isinstance(rules, list) and len(rules) == 1 and isinstance(rules[0], dict) else {}
    for key, values in TOOLS["optional"].items():
        value = node.get(key, only_rule.get(key))
        if isinstance(value, str) and re.sub(r"[${}\s]|&&.*", "", value).lower() in values:
            return f"{key}: {value}"
    return ""


def _commands(script: str, excuse: str) -> Iterator[tuple[str, str, str, str]]:
    """The checks in one script, each with the words that let it fail."""
    script = re.sub(MINIFIED, "", re.sub(r"\\\n\s*", " ", script))
    code = without_comments(script).strip()
    if re.match(r"(#!.*\s*)?exit 0[ \t]*(\n|$)", code):
        excuse = "exit 0"
    always_succeeds = code.startswith("#!") and code.endswith("\nexit 0")
    unchecked = "exit 0" if always_succeeds and not re.search(r"\s-\w*e|errexit|\$\?", code) else ""
    # A script that does not parse, such as one for PowerShell, is read by lines, so that none hides the rest.
    pieces = re.finditer(".+" if is_broken(parse_script(script)) else "(?s).+", script)
    for piece, node, discarded in ((each, *found) for each in pieces for found in _statements(each[0])):
        words, start = text_in(piece[0], node), piece.start() + node.range().start.index
        line = script[script.rfind("\n", 0, start) + 1 : start] + script[start : start + 5000].partition("\n")[0]
        handled = re.search("exit|=1", line.partition("||")[2])
        dash = _LEADING_DASH if re.match(r"\s*[@+]*-(?!-)", line) else ""
        discarded = "" if discarded == _PIPE and re.search(_PIPEFAIL, code) else discarded
        why = discarded or dash or ("" if handled else unchecked)
        if node.kind() == "heredoc_body":
            yield from _commands(words, excuse or why)
        elif switch := re.match(r"set ([-+])(?:\w*e|o errexit)", words):
            unchecked = words if switch[1] == "+" and script.find("$?", start) < 0 else ""
        elif inner := re.search(r"""(?s)\b(?:ba)?sh -\w*c ("(?:[^"\\]|\\.)*"|'[^']*')""", words):
            yield from _commands(unquoted(inner[1]), excuse or why)
        elif found := _identify(words.lstrip("@+- ")):
            flag = re.search(TOOLS["tolerant_flags"], words)
            yield *found, excuse or (flag[0].strip() if flag else why)


def _statements(script: str) -> Iterator[tuple[SgNode, str]]:
    """Each command and here-document in order, with the shell syntax that discards its exit code, if any does."""
    waiting = [(parse_script(script), "")]
    while waiting:
        node, discarded = waiting.pop()
        if node.kind() in ("command", "heredoc_body"):
            yield node, discarded
        elif node.kind() != "declaration_command":  # `export a=$(pytest)` succeeds whatever pytest does
            row = node.children()
            for before, child, after in reversed(list(zip([None, *row], row, [*row[1:], None], strict=False))):
                inner = _discarded_by(script, node, before, child, after)
                waiting.append((child, inner or discarded if discarded == _PIPE else discarded or inner))


def _discarded_by(script: str, parent: SgNode, before: SgNode | None, node: SgNode, after: SgNode | None) -> str:
    if before and before.kind() in ("if", "elif", "while", "until"):
        return "" if re.search(r"\b(exit|return|false)\b|=(1|\$\?)", parent.text()) else before.kind()
    if node.kind() == "negated_command":
        return "!"
    if after and after.kind() in ("|", "|&"):
        return _PIPE if re.match(TOOLS["pipes"]["filters"], parent.children()[-1].text()) else ""
    if after and after.kind() in ("||", ";"):
        found = re.compile(_ALWAYS_SUCCEEDS).match(script, after.range().start.index)
        return found[0].strip() if found else ""
    return ""


def _identify(words: str) -> tuple[str, str, str] | None:
    """A command's purpose, its tool, and its text from the tool onwards."""
    words = re.sub(r"^\$[({](MAKE|GO|CARGO|NPM|PYTEST)[)}]", lambda name: name[1].lower(), " ".join(words.split()))
    for _ in range(_MOST_LAUNCHERS):
        bare = re.sub(r"^\S*/|^(yarn|pnpm) ", "", words)
        for purpose, tools in TOOLS["tools"].items():
            if (tool := re.match(tools, bare)) and bare[tool.end() : tool.end() + 1] in " @":
                return None if re.search(r"--(version|fix|watch)(?!\S)", bare) else (purpose, tool[0], bare)
        if target := re.match(TOOLS["target"], words):
            for purpose in ("lint", "types", "tests"):
                if re.search(rf"(?<![a-z])({TOOLS['targets'][purpose]})(?![a-z])", target[2] or target[3] or ""):
                    return None if re.search("fix|watch", words) else (purpose, target[1] or "script", words)
        if re.match(TOOLS["delegate"], words):
            return DELEGATE, "script", words
        launcher = re.match(f"(?x)(?:{TOOLS['launcher'].removeprefix('(?x)')})\\ ", words)
        if not launcher:
            break
        words = words[launcher.end() :]
    return None
