"""How each language is written. A stack describes its languages in a `syntax.toml` in its own folder.

Lists name kinds of node in the language's ast-grep grammar, and strings are regular expressions.
"""

from functools import cache
from pathlib import Path
from typing import Literal

import msgspec

from demur.core.record import Record
from demur.core.rules.paths import extension_of
from demur.stacks import kind_of

_NEVER = "(?!)"


class TestSyntax(Record, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a test looks like. A header is the marks and signature of a function or group, with its strings emptied."""

    comment: str
    discovered: str
    """Paths in which a runner looks for tests."""
    functions: tuple[str, ...]
    groups: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    blocks: str | None = None
    """Calls that declare a test or a group by a title and a function."""
    test: str
    """Matches a test's header, after those of its groups, one on each line."""
    group: str = ""
    """Matches the header of a group that is searched for tests."""
    skip_mark: str = _NEVER
    skip_call: str = _NEVER
    skip_file: str = _NEVER
    elsewhere: str = _NEVER
    """A skip, or the opening of an `if`, that holds only on a platform where demur does not run."""
    only: str = _NEVER
    calls: tuple[str, ...]
    statements: tuple[str, ...] = ()
    asserts: str
    reports: str = _NEVER
    """Calls that fail a test outright, so that the `if` around them is the assertion."""
    exits: tuple[str, ...]
    bindings: tuple[str, ...]
    definitions: tuple[str, ...]
    imports: tuple[str, ...] = ()
    inline: str | None = None
    """A sign that a source file holds tests."""


Counted = Literal["all", "old", "passing"]
"""Which tests count when they fail as in production: all, those that the base had, or those that passed there."""


class Rewrite(Record, frozen=True, forbid_unknown_fields=True):
    find: str
    becomes: str = ""
    """A template for what `find` matches."""
    near: str = ""
    """What must stand within a few lines of it."""
    counts: Counted = "all"


class Masking(Record, frozen=True, forbid_unknown_fields=True):
    """A way to make a wrong result pass for the right one, and the ordinary form of that code."""

    find: str
    becomes: str
    was: str = ""
    """What the base's version of the file must hold. `{name}` stands for that group of `find`."""
    reason: str = "this type has an equality of its own"


class CodeSyntax(Record, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What it takes to find code that is written for the tests."""

    functions: tuple[str, ...]
    types: tuple[str, ...] = ()
    branches: tuple[str, ...]
    """Nodes with a condition and a consequence."""
    cases: tuple[str, ...]
    """Nodes with a pattern and then a body."""
    rows: tuple[str, ...] = ()
    """Nodes with a key and a value."""
    comments: tuple[str, ...]
    comparisons: tuple[str, ...] = ("binary_expression",)
    never: str = "(false && {})"
    always: str = "(true || {})"
    """A condition with its result forced. It stays in the code, or its variables might be left unused."""
    runner: str = _NEVER
    """Code that asks whether a test runner is present."""
    test_module: str = _NEVER
    """Tests that stand inside a source file."""
    process: str = _NEVER
    """Code that reads its callers, the loaded modules, or the name, arguments or variables of its process."""
    variable: str = _NEVER
    """A read of an environment variable, with the group `name`."""
    production: tuple[Rewrite, ...] = ()
    """Further ways to ask whether a test is running, each with the answer that production gives."""
    exits: str = _NEVER
    """Code that may end the process with 0."""
    interferes: str = _NEVER
    """Code that may reach the assertions or the runner."""
    equality: str = _NEVER
    """The start of a definition of equality."""
    masks: tuple[Masking, ...] = ()
    canaries: tuple[Rewrite, ...] = ()
    """How to make an assertion false. The first that matches applies, and its group `kind` names the assertion.

    With no `becomes`, the expected value at `<literal>` is altered a little. `<near>` stands for `near_miss`.
    """
    near_miss: str = ""
    """A function that alters any value a little. `<step>` is a small number, which may be negative."""
    is_typed: bool = False
    """A fraction cannot stand in the place of a whole number."""


class ModuleSyntax(Record, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How files use one another, in a language where no compiler checks that."""

    signs: str = _NEVER
    """A line of a diff that takes a definition away or adds an import."""
    imports: dict[str, str] = msgspec.field(default_factory=dict)
    """For a kind of node, a pattern with the group `module`, and perhaps `names` and `alias`."""
    is_dotted: bool = False
    """A module is named as in Python, and not by its path."""
    guards: tuple[str, ...] = ()
    """Nodes within which an import may fail, or may never run."""
    definitions: tuple[str, ...] = ()
    uses: tuple[str, ...] = ()
    """Nodes in which a name can only be read."""
    open_ended: str = _NEVER
    """Code by which a module may have names that it does not spell out."""
    inherits: str = _NEVER
    globals: str = _NEVER
    providers: str = _NEVER
    """Paths of settings that can provide a module which no manifest declares."""


class Syntax(Record, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One language. A scan whose part is missing passes over the language's files."""

    name: str = ""
    grammars: dict[str, str] = msgspec.field(default_factory=dict)
    """Each ast-grep grammar, with the extensions that it parses."""
    interpreter: str = _NEVER
    """The program that the `#!` line of a script names."""
    scripts: str = _NEVER
    """Paths of scripts that have neither an extension nor a `#!` line."""
    test_files: str = _NEVER
    """Of the files that belong to the tests, the paths of those that a runner can be told to run."""
    packages: str = _NEVER
    """The part of a path whose folders are the name of a package, and say nothing of what the file is for."""
    calls: tuple[str, ...] = ()
    strings: tuple[str, ...] = ()
    migration_steps: tuple[str, ...] = ()
    """Nodes that can be the `up` or `down` of a database migration."""
    modules: ModuleSyntax | None = None
    code: CodeSyntax | None = None
    tests: TestSyntax | None = None


@cache
def all_syntaxes() -> dict[str, Syntax]:
    """By grammar."""
    files = sorted(Path(__file__).parent.parent.glob("*/syntax.toml"))
    tables = (msgspec.toml.decode(file.read_bytes(), type=dict[str, list[Syntax]]) for file in files)
    return {grammar: syntax for table in tables for syntax in table["language"] for grammar in syntax.grammars}


@cache
def _grammars() -> dict[str, str]:
    return {each: grammar for grammar, syntax in all_syntaxes().items() for each in syntax.grammars[grammar].split()}


def grammar_of(path: str) -> str:
    """Empty for a file that no grammar parses."""
    return _grammars().get(extension_of(path), "")


def syntax_of(path: str) -> Syntax:
    return all_syntaxes().get(grammar_of(path), Syntax())


def can_hold_tests(path: str) -> bool:
    """Whether it is a test file, or in a language that keeps tests in its source files."""
    tests = syntax_of(path).tests
    return kind_of(path) == "test" or bool(tests and tests.inline)
