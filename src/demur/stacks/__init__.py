"""All that demur knows of each ecosystem: its files, toolchain, environments and test runners.

A stack is a module or package in this folder that defines `STACK`. It needs no registering. To add one, start with
`common/stack.py`, which is the interface, and `go/`, which is a short example.

Stacks read files and return descriptions, such as shell commands. They never start a program.
"""

import importlib
import posixpath
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from demur.core.pin import Kind
from demur.core.rules.paths import extension_of, is_ci

if TYPE_CHECKING:  # the stacks themselves import this module
    from demur.stacks.common.stack import Stack

# These belong to no stack. Each stack's `Files` adds its own.
_EXTENSIONS: dict[Kind, str] = {
    "config": """json jsonc json5 jsonl yaml yml toml ini cfg conf config env properties xml plist in nix tf tfvars hcl
        bicep proto graphql gql prisma thrift avsc service csv tsv po pot example sample template dist patch""",
    "prose": "md mdx markdown rst txt adoc asciidoc tex org rtf cff",
    "asset": """png jpg jpeg gif webp avif svg ico bmp tiff pdf woff woff2 ttf otf eot mp3 mp4 wav ogg webm mov
        docx xlsx pptx""",
}
_PATTERNS = {
    "locks": r"\.lockb?$ [-.]lock\.(json|ya?ml|hcl)$",
    "config": r"^\.[^.]+$ ^\.env\. ^(docker|container|proc|brew|jenkins|vagrant)file\b ^(CODEOWNERS|VERSION)$",
    "tests": r"""(^|/)([Tt]ests?|testdata|test[-_](data|utils|helpers)|e2e)/
        [._-](tests?|spec)\.(?!json|ya?ml|md)\w+$ \.(snap|golden)$""",
}
_PROSE_NAME = r"(?i)(README|LICEN[CS]E|COPYING|NOTICE|AUTHORS|CHANGE(S|LOG)|CONTRIBUT(ING|ORS)|NEWS|TODO)[-\w]*"


@cache
def all_stacks() -> tuple["Stack", ...]:
    """Every stack in order of name, but with `other`, the fallback, last."""
    names = {entry.stem for entry in Path(__file__).parent.glob("[a-z]*")} - {"common"}
    ordered = sorted(names, key=lambda name: (name == "other", name))
    return tuple(importlib.import_module(f"{__name__}.{name}").STACK for name in ordered)


def kind_of(path: str) -> Kind:
    """What a file is, judged by its path."""
    name = posixpath.basename(path)
    if _pattern("locks").search(name):
        return "lock"
    if _pattern("tests").search(path):
        return "test"
    if _pattern("config").search(name):
        return "config"
    if re.fullmatch(_PROSE_NAME, name):
        return "prose"
    return _kinds().get(extension_of(path), "unknown")


def is_code(path: str) -> bool:
    """Whether the extension is a programming language's. That holds for tests too."""
    return _kinds().get(extension_of(path)) == "code"


def stack_of(path: str) -> "Stack | None":
    """The stack in whose language the file is written."""
    return next((stack for stack in all_stacks() if extension_of(path) in stack.files.source.split()), None)


def is_test_module(path: str) -> bool:
    """Whether a runner can be told to run this file alone."""
    return bool((stack := stack_of(path)) and re.search(stack.files.test_modules, path))


def is_oracle(path: str) -> bool:
    """Whether the file affects what the tests report: a test, a runner's settings or a CI workflow."""
    return kind_of(path) == "test" or is_ci(path) or bool(_pattern("runner_settings").search(path))


def declares_dependencies(path: str) -> bool:
    """Whether the file is a manifest, or another list of dependencies that people write."""
    name = posixpath.basename(path)
    return any(name in stack.files.manifests for stack in all_stacks()) or bool(_pattern("requirements").search(path))


def is_litter(name: str) -> bool:
    """Whether tools leave a file or folder of this name behind as they run."""
    return bool(_pattern("litter").fullmatch(name))


def is_stale_output(path: str) -> bool:
    """Whether the file is compiled, and a runtime could prefer it to its source."""
    return bool(_pattern("stale_output").search(path))


def runner_keys(path: str) -> list[str]:
    """The dotted keys of a manifest that decide which tests run, and how."""
    name = posixpath.basename(path)
    return [key for stack in all_stacks() for key in stack.files.runner_keys.get(name, "").split()]


@cache
def sign(field: str, *common: str) -> re.Pattern[str]:
    """The pattern that matches one field of any stack's `Signs`, or any of the further patterns."""
    return any_of((*(getattr(stack.signs, field) for stack in all_stacks()), *common), re.MULTILINE)


def any_of(patterns: Iterable[str], flags: int = 0) -> re.Pattern[str]:
    """One pattern that matches where any of these does. Empty ones are left out."""
    return re.compile("|".join(filter(None, patterns)) or "(?!)", flags)


@cache
def _pattern(field: str) -> re.Pattern[str]:
    lists = (_PATTERNS.get(field, ""), *(getattr(stack.files, field) for stack in all_stacks()))
    return any_of(" ".join(lists).split(), 0 if field == "tests" else re.IGNORECASE)


@cache
def _kinds() -> dict[str, Kind]:
    kinds = {extension: kind for kind, names in _EXTENSIONS.items() for extension in names.split()}
    return kinds | {extension: "code" for stack in all_stacks() for extension in stack.files.source.split()}
