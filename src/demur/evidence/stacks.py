"""What each kind of package says about its own test, type and lint commands."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from demur.evidence.identity import SCRIPTS
from demur.kernel.paths import kind_of


@dataclass(frozen=True)
class Package:
    folder: str
    files: tuple[str, ...]
    """Relative to the folder, without those of packages of the same stack within it."""
    inner: tuple[str, ...]
    """The folders of those packages, relative to this one."""
    read: Callable[[str], str]

    def text(self, *names: str) -> str:
        return "\n".join(self.read(posixpath.normpath(f"{self.folder}/{name}")) for name in names if name in self.files)

    def having(self, pattern: str) -> list[str]:
        return list(filter(re.compile(pattern).search, self.files))


Commands = Iterator[tuple[str, str]]
"""Each is a role (tests, types or lint) and its command."""


@dataclass(frozen=True)
class Stack:
    name: str
    manifests: tuple[str, ...]
    extensions: tuple[str, ...]
    commands: Callable[[Package], Commands]
    own_name: str | None = None
    """A pattern for the name by which other packages' manifests depend on this one."""
    builds_inner: bool = False
    """The outermost package's command covers those within it."""


def scripts_of(manifest: str) -> dict[str, str]:
    try:
        scripts: Any = msgspec.json.decode(manifest, type=dict[str, Any]).get("scripts")
    except msgspec.DecodeError:
        return {}
    return {name: text for name, text in scripts.items() if isinstance(text, str)} if isinstance(scripts, dict) else {}


def _python(package: Package) -> Commands:
    settings = package.text("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", ".pytest.ini", "pytest.toml")
    usual = package.having(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
    unittest = [path for path in package.having(r"(^|/)test[^/]*\.py$") if path not in usual]
    unittest = [path for path in unittest if re.search(r"TestCase\):|(?m:^def test_)", package.text(path))]
    configured = re.search(r"python_files|--doctest-", settings)
    if (usual or unittest) and "django" in package.text("manage.py") and "DJANGO_SETTINGS_MODULE" not in settings:
        yield "tests", "python3 manage.py test"
    elif usual or unittest or configured:
        words = [f"--ignore={folder}" for folder in package.inner]
        words += ["-o", "python_files=test*.py *_test.py"] if unittest and not configured else []
        yield "tests", shlex.join(["python3", "-m", "pytest", *words])
    if package.having(r"^\.?mypy\.ini$") or re.search(r"(?m)^\[(tool\.)?mypy\]", settings):
        named = re.search(r"(?m)^(files|packages|modules) *=", settings + package.text("mypy.ini", ".mypy.ini"))
        yield "types", "python3 -m mypy" if named else "python3 -m mypy ."
    elif package.having(r"^pyrightconfig\.json$") or "[tool.pyright]" in settings:
        yield "types", "pyright"
    if package.having(r"^\.?ruff\.toml$") or "[tool.ruff" in settings:
        yield "lint", "ruff check ."
    elif package.having(r"^\.flake8$") or "[flake8]" in settings:
        yield "lint", "python3 -m flake8"


def _node(package: Package) -> Commands:
    manifest = package.text("package.json")
    scripts = scripts_of(manifest)
    tests = [path for path in package.having(rf"\.({'|'.join(SCRIPTS)})$") if kind_of(path) == "test"]
    script = scripts.get("test", "")
    if script and "no test specified" not in script:
        # In a workspace's root with no tests of its own, the script only calls the packages' scripts.
        if tests or not package.inner or re.search(r"\b(jest|vitest)\b", script):
            yield "tests", "npm test"
    elif tests and (runner := re.search(r'"(vitest|jest)"\s*:', manifest)):
        yield "tests", "npx --no-install vitest run" if runner[1] == "vitest" else "npx --no-install jest"
    elif any("node:test" in package.text(path) for path in tests):
        yield "tests", "node --test"
    if types := next(filter(re.compile(r"(check[:-])?types?([:-]?check)?|tsc").fullmatch, scripts), None):
        yield "types", f"npm run {types}"
    elif "tsconfig.json" in package.files and not package.inner:
        yield "types", "npx --no-install tsc --noEmit"
    if lint := next(filter(re.compile(r"(check[:-])?lint").fullmatch, scripts), None):
        yield "lint", f"npm run {lint}"


def _go(package: Package) -> Commands:
    if "go.mod" in package.files:
        if package.having(r"_test\.go$"):
            yield "tests", "go test ./..."
        yield "lint", "go vet ./..."


def _cargo(package: Package) -> Commands:
    if "Cargo.toml" in package.files:
        marks = re.compile(r"#\[(\w+::)*\w*test\b|//[/!] ```")
        if any(marks.search(package.text(path)) for path in package.having(r"\.rs$")):
            yield "tests", "cargo test --workspace"
        if package.having(r"^\.?clippy\.toml$") or "lints.clippy" in package.text("Cargo.toml"):
            yield "lint", "cargo clippy --workspace"


def _maven(package: Package) -> Commands:
    if "pom.xml" in package.files and package.having(r"(^|/)src/test/"):
        yield "tests", "mvn --batch-mode --offline test"


_TOML_NAME = r"""(?m)^name *= *["']([^"']+)"""
STACKS = (
    Stack("python", ("pyproject.toml", "setup.py", "pytest.ini", "manage.py"), ("py", "pyi"), _python, _TOML_NAME),
    Stack("node", ("package.json",), (*SCRIPTS, "vue", "svelte"), _node, r'"name"\s*:\s*"([^"]+)"'),
    Stack("go", ("go.mod",), ("go",), _go, r"(?m)^module\s+(\S+)"),
    Stack("cargo", ("Cargo.toml",), ("rs",), _cargo, builds_inner=True),
    Stack("maven", ("pom.xml",), ("java", "kt", "scala"), _maven, builds_inner=True),
)
