"""The commands that check a package, by its own scripts."""

import re

from demur.stacks import kind_of
from demur.stacks.common.project import Project
from demur.stacks.common.stack import Commands
from demur.stacks.node.managers import call, manager_of
from demur.stacks.node.manifest import manifest_of, members_of, root_of
from demur.stacks.node.runners import runners_named
from demur.stacks.node.scripts import delegated, only_delegates, with_scripts

_TEST_SCRIPTS = ("test", "test:unit", "test:run", "test:ci", "tests", "unit", "test-unit")
_PLACEHOLDER = r"(?i)echo\b[^&;|]*(?:(?:&&|;) *exit \d)?|exit 0"
_WITHOUT_SCRIPT = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha", "ava": "ava"}
_EXTENSIONS = ("js", "mjs", "cjs", "ts", "mts", "json")
_EXECUTE = {"npm": "npx --no-install", "pnpm": "pnpm exec", "yarn": "yarn run", "bun": "bun run"}


def commands(project: Project) -> Commands:
    scripts = manifest_of(project).scripts
    if tests := _tests(project):
        yield "tests", tests
    if types := next(filter(re.compile(r"(check[:-])?types?([:-]?check)?|tsc").fullmatch, scripts), None):
        yield "types", call(project, types)
    elif project.has("tsconfig.json") and not project.inner:
        yield "types", f"{_EXECUTE[manager_of(project).program]} tsc --noEmit"
    if lint := next(filter(re.compile(r"(check[:-])?lint").fullmatch, scripts), None):
        yield "lint", call(project, lint)


def _tests(project: Project) -> str | None:
    if _is_run_by_root(project):
        return None
    if script := _test_script(project):
        has_parts = any(map(_test_script, members_of(project))) or project.inner
        return None if has_parts and only_delegates(project) else call(project, script)
    tests = [path for path in project.having(r"\.[cm]?[jt]sx?$") if kind_of(path) == "test"]
    if tests and (runner := next(filter(manifest_of(project).dependencies.__contains__, _WITHOUT_SCRIPT), None)):
        return f"{_EXECUTE[manager_of(project).program]} {_WITHOUT_SCRIPT[runner]}"
    imported = (match[1] for path in tests if (match := re.search(r"\b(node|bun):test\b", project.text(path))))
    return {"node": "node --test", "bun": "bun test"}.get(next(imported, ""))


def _test_script(project: Project) -> str | None:
    scripts = manifest_of(project).scripts
    real = (name for name in _TEST_SCRIPTS if scripts.get(name) and not re.fullmatch(_PLACEHOLDER, scripts[name]))
    return next(real, None)


def _is_run_by_root(project: Project) -> bool:
    """Whether the script of the workspace's root runs this package's tests."""
    root = root_of(project)
    if root is project or not (script := _test_script(root)) or only_delegates(root):
        return False
    text, own = with_scripts(call(root, script), root), _test_script(project)
    if not own:
        return True
    if members := delegated(text, root):
        return any(member.folder == project.folder for member in members)
    settings = root.text(*(f"{name}.config.{end}" for name in ("jest", "vitest", "vite") for end in _EXTENSIONS))
    spans = re.search(r"\bprojects\W*:", settings) or root.has(*(f"vitest.workspace.{end}" for end in _EXTENSIONS))
    runners = set(runners_named(with_scripts(call(project, own), project)))
    return bool(spans and runners and runners <= set(runners_named(text)))
