"""The commands of a CI file, a Makefile or a script, and whether a failure of each one counts."""

import json
import re
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from demur.scans.settings.edits import Edit, without_comments

_RULES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_TARGET = r"(make|just|task|rake|npm|pnpm|yarn|bun|composer|turbo|nx)\b(?! (?:install|add|ci|i)\b)(.*)"
_TARGET += r"|(\S+\.(?:ba)?sh|\S*scripts?/\S+)"
_MOST_LAUNCHERS = 100
DELEGATE = "anything"


class Step(NamedTuple):
    purpose: str
    """Tests, types, lint, or DELEGATE."""
    tool: str
    command: str
    excuse: str
    """The words that let it fail, if any."""
    edit: Edit


class UnreadableError(Exception):
    pass


def steps_of(edit: Edit, text: str) -> list[Step]:
    return [Step(*found, edit) for found in _steps(edit.path, text)]


@cache
def _steps(path: str, text: str) -> list[tuple[str, str, str, str]]:
    return [found for script, excuse in _scripts(path, text) for found in _commands(script, excuse)]


def _scripts(path: str, text: str) -> Iterator[tuple[str, str]]:
    if path.endswith((".yml", ".yaml")):
        import yaml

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
    elif re.search(r"(?i)(make|just)file$|\.mk$", path):
        ignored = re.search(r"(?m)^\.IGNORE:\s*$", text)
        for recipe in re.findall(r"(?m)^[ \t]+((?:.*\\\n)*.*)", text):
            yield recipe, ignored[0].strip() if ignored else ""
    else:
        yield re.sub(r"""(?m)^[ \t]*(?:sh|bat)[ (]+(["'])(.+)\1\)?$""", r"\2", text), ""


def _walk(node: Any, excuse: str, is_command: bool, seen: set[tuple[int, str]]) -> Iterator[tuple[str, str]]:
    if isinstance(node, str):
        if is_command:
            yield node, excuse
    elif (id(node), excuse) not in seen:  # aliases can multiply a small file without bound
        seen.add((id(node), excuse))
        if isinstance(node, dict):
            excuse = excuse or _excuse(node)
            if isinstance(inputs := node.get("with"), dict) and "command" in inputs:  # an action that wraps one tool
                yield f"{str(node.get('uses')).partition('@')[0]} {inputs['command']}", excuse
            for key, value in node.items():
                yield from _walk(value, excuse, key in _RULES["commands"], seen)
        else:
            for item in node or ():
                yield from _walk(item, excuse, is_command, seen)


def _excuse(node: dict[str, Any]) -> str:
    rules = node.get("rules")
    only_rule = rules[0] if isinstance(rules, list) and len(rules) == 1 and isinstance(rules[0], dict) else {}
    for key, values in _RULES["optional"].items():
        value = node.get(key, only_rule.get(key))
        if isinstance(value, str) and re.sub(r"[${}\s]|&&.*", "", value).lower() in values:
            return f"{key}: {value}"
    return ""


def _commands(script: str, excuse: str) -> Iterator[tuple[str, str, str, str]]:
    script = without_comments(re.sub(r"\\\n\s*", " ", script))
    lines, unchecked = [line.strip() for line in script.split("\n") if line.strip()], ""
    if lines[-1:] == ["exit 0"] and script.startswith("#!") and not re.search(r"\s-\w*e|errexit|\$\?", script):
        unchecked = "exit 0"
    for index, line in enumerate(lines):
        parts = list(re.finditer(r"""(?:"[^"]*"|'[^']*'|[^;&|]|(?<=>)&)+""", line))
        tolerants = list(re.finditer(_RULES["tolerant"], line))
        dash = "a leading -" if re.match(r"[@+]*-(?!-)", line) else ""
        handled = re.search("exit|=1", line.partition("||")[2])
        for part in parts:
            words = part[0].strip()
            if switch := re.match(r"set ([-+])(?:\w*e|o errexit)", words):
                unchecked = words if switch[1] == "+" and "$?" not in "".join(lines[index:]) else ""
            elif words == "exit 0" and len(parts) == 1 and index == 0:
                excuse = words
            elif found := _identify(words.lstrip("@+-( ").rstrip(")")):
                tolerant = next((each for each in tolerants if each.start() >= part.start()), None)
                yield *found, excuse or (tolerant[0].strip() if tolerant else dash or ("" if handled else unchecked))


def _identify(words: str) -> tuple[str, str, str] | None:
    """A command's purpose, its tool, and its text from the tool onwards."""
    words = re.sub(r"^\$[({](MAKE|GO|CARGO|NPM|PYTEST)[)}]", lambda name: name[1].lower(), " ".join(words.split()))
    for _ in range(_MOST_LAUNCHERS):
        bare = re.sub(r"^\S*/|^(yarn|pnpm) ", "", words)
        for purpose, tools in _RULES["tools"].items():
            if (tool := re.match(tools, bare)) and bare[tool.end() : tool.end() + 1] in " @":
                return None if re.search(r"--(version|fix|watch)(?!\S)", bare) else (purpose, tool[0], bare)
        if target := re.match(_TARGET, words):
            for purpose in ("lint", "types", "tests"):
                if re.search(rf"(?<![a-z])({_RULES['targets'][purpose]})(?![a-z])", target[2] or target[3] or ""):
                    return None if re.search("fix|watch", words) else (purpose, target[1] or "script", words)
        if re.match(_RULES["delegate"], words):
            return DELEGATE, "script", words
        launcher = re.match(f"(?x)(?:{_RULES['launcher'].removeprefix('(?x)')})\\ ", words)
        if not launcher:
            break
        words = words[launcher.end() :]
    return None
