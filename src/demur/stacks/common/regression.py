"""Write a reviewer's reproduction as a test, in the place and the style of the project's nearest test file."""

import json
import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from pathlib import Path
from string import Template
from typing import NamedTuple

import msgspec

from demur.core.finding import Finding
from demur.core.record import Record
from demur.core.report import NewFile, Reproduction
from demur.core.rules.paths import folders_above, words_of
from demur.stacks import kind_of

_RELATIVE_IMPORT = re.compile(r"""(\b(?:from |import ?\(?|require\()['"])(\.\.?(?:/[^'"]*)?)(?=['"])""")
_REQUIRE = re.compile(r'(?m)^const (\{ \w+ \}) = require\(("[^"]+")\);$')
_IMPORT = re.compile(r"""(?m)^import\b.*['"]|^\} from ['"]""")
_MOST_WORDS = 8


class _Style(Record, frozen=True, forbid_unknown_fields=True):
    test: str
    """A template of one test, with `$body`, and `$name` or `$title`."""
    sign: str = ""
    """A pattern for a test file in this style."""
    imports: str = ""


class _Language(Record, frozen=True, forbid_unknown_fields=True):
    scripts: str
    """A pattern for the paths of its source files."""
    tests: str
    """One for the paths that its runners collect."""
    interpreter: str
    """One for the program that runs a script."""
    own_interpreter: str
    """An expression for that program, within a test."""
    defines_tests: str
    """A pattern for a file that is a test already."""
    imports: str
    """One for a line that belongs above a test."""
    needs_a_process: str
    """One for a script that would mean something else as the body of a test, or would disturb other tests."""
    runs_it: str
    """The body of a test that runs `$argv` at the root, which is `$depth` folders up, or `$root` from the package."""
    style: tuple[_Style, ...]


class _Model(NamedTuple):
    """The test file that the new one is to look like."""

    path: str
    text: str
    language: _Language
    style: _Style


def as_tests(finding: Finding, paths: Collection[str], read: Callable[[str], str]) -> Iterator[tuple[NewFile, ...]]:
    """The ways to keep its reproduction in a tree that has these paths, the most readable first."""
    reproduction = finding.reproduction or Reproduction("")
    model = _model_for(finding.path or "", paths, read)
    if not model or any(_is_a_test(file, reproduction.command) for file in reproduction.files):
        yield reproduction.files
        return
    language, words = model.language, [word for word in words_of(finding.title) if word.isascii()][:_MOST_WORDS]
    words = words or words_of(finding.id)
    path, (program, _, argument) = _path_beside(model.path, words), reproduction.command.strip().partition(" ")
    is_interpreted = re.fullmatch(language.interpreter, posixpath.basename(program))
    is_script = is_interpreted and argument in (file.path for file in reproduction.files)

    if len(reproduction.files) == 1 and _can_move(script := reproduction.files[0], model):
        code = _moved(script, path)
        if re.search(language.defines_tests, code, re.MULTILINE):
            yield (NewFile(path, code),)
        elif is_script and not re.search(language.needs_a_process, code, re.MULTILINE):
            yield (NewFile(path, _test(model, words, code)),)

    argv = [argument] if is_script else ["sh", "-c", reproduction.command]
    folders = folders_above(posixpath.dirname(path) or ".")
    package = next((each for each in folders if f"{each}/package.json" in paths), ".")
    code = Template(language.runs_it).substitute(
        argv=", ".join([language.own_interpreter] * bool(is_script) + [json.dumps(word) for word in argv]),
        depth=path.count("/"),
        root=posixpath.relpath(".", package),
    )
    yield (*reproduction.files, NewFile(path, _test(model, words, _in_module_system(model, code))))


@cache
def _languages() -> list[_Language]:
    table = Path(__file__).with_suffix(".toml").read_bytes()
    return msgspec.toml.decode(table, type=dict[str, list[_Language]])["language"]


def _is_a_test(file: NewFile, command: str) -> bool:
    """Whether the project's runner would collect it as it is. In another language, its path has to tell."""
    language = next((each for each in _languages() if re.search(each.scripts, file.path)), None)
    if not language:
        return kind_of(file.path) == "test" and not command.endswith(f"sh {file.path}")
    return bool(re.search(language.tests, file.path) and re.search(language.defines_tests, file.content, re.MULTILINE))


def _model_for(source: str, paths: Collection[str], read: Callable[[str], str]) -> _Model | None:
    """In the source's own language if it is a known one, near the source, and named after it if any is."""
    languages = [each for each in _languages() if re.search(each.scripts, source)] or _languages()
    stem = set(words_of(posixpath.basename(source).partition(".")[0]))

    def distance(path: str) -> tuple[int, bool, int, str]:
        shared = set(folders_above(posixpath.dirname(path) or ".")) & set(folders_above(source))
        return -len(shared), not stem <= set(words_of(posixpath.basename(path))), path.count("/"), path

    for language in languages:
        for path in sorted(filter(re.compile(language.tests).search, paths), key=distance)[:10]:
            text = read(path)
            if style := next((each for each in language.style if re.search(each.sign, text, re.MULTILINE)), None):
                return _Model(path, text, language, style)
    return None


def _path_beside(model: str, words: list[str]) -> str:
    folder, name = posixpath.split(model)
    if name.startswith("test_") and name.endswith(".py"):
        return posixpath.join(folder, f"test_{'_'.join(words)}.py")
    ending = re.split(r"(?=([._-](test|spec))?\.\w+$)", name, maxsplit=1)[-1]
    return posixpath.join(folder, ("_" if name.endswith(".py") else "-").join(words) + ending)


def _can_move(script: NewFile, model: _Model) -> bool:
    """Whether it is in the model's language and module system."""
    is_alike = bool(_IMPORT.search(script.content)) == bool(_IMPORT.search(model.text))
    return is_alike and bool(re.search(model.language.scripts, script.path))


def _moved(script: NewFile, path: str) -> str:
    """The script's text, with its relative imports as they read from the new path."""

    def relocated(found: re.Match[str]) -> str:
        target = posixpath.relpath(
            posixpath.join(posixpath.dirname(script.path), found[2]), posixpath.dirname(path) or "."
        )
        return found[1] + (target if target.partition("/")[0] in (".", "..") else f"./{target}")

    return _RELATIVE_IMPORT.sub(relocated, script.content.replace("\r\n", "\n"))


def _in_module_system(model: _Model, code: str) -> str:
    return _REQUIRE.sub(r"import \1 from \2;", code) if _IMPORT.search(model.text) else code


def _test(model: _Model, words: list[str], code: str) -> str:
    imports, body = _in_module_system(model, model.style.imports).splitlines(), list[str]()
    for line in code.split("\n"):
        (imports if re.match(model.language.imports, line) else body).append(line)
    indent = model.style.test.partition("$body")[0].rpartition("\n")[2]
    text = "\n".join(indent + line if line.strip() else "" for line in body).strip()
    test = Template(model.style.test).substitute(name="_".join(words), title=" ".join(words), body=text)
    return "\n".join([*imports, test]).lstrip() + "\n"
