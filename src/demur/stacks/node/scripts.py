"""A package's scripts: what a call of one stands for, and which of them check the package."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice

from demur.stacks import kind_of
from demur.stacks.common.project import Project
from demur.stacks.common.runner import WORD
from demur.stacks.common.stack import Commands
from demur.stacks.node.manifest import BERRY, MANIFEST, call, manager_of, manifest_of, members_of, root_of
from demur.stacks.node.runners import runners_named

END_TO_END = r"(?<![a-z])(e2e|int|integ|integration|acceptance|functional|system|smoke|api|db|live)(?![a-z])"

_QUIET = r"(?: +(?:-s|--silent|--quiet|--if-present))*"
_CALL = rf"(?:(?:npm|pnpm|yarn){_QUIET}(?: +run(?:-script)?)?|bun +run|node +--run){_QUIET} +(\w[\w:.-]*){_QUIET}"
# Scripts that run side by side can as well be run in turn, unless they race, as a server and its tests do.
_ORDER = r"-[splnc]+|--(?:serial|sequential|parallel|silent|print-\w+|continue-on-error|aggregate-output)"
_SEVERAL = rf"(?:run-[sp]|npm-run-all2?)((?: +(?:{_ORDER}|['\"]?\w[\w:.*-]*['\"]?))+)"
_BY_PREFIX = r"""\bpnpm run ['"]?/\^([\w:-]+)(?:\.\*)?/['"]?"""
_MAY_CALL = r"\b(?:npm|pnpm|yarn|bun|run-[sp]|concurrently|node --run)\b[^&;|\n]*"
_SHARES_STATE = r"(?:cd|pushd|export|source|set|unset|\.)\s.*|\w+=\S*"
_DELEGATES = (
    r"\b(?:turbo|nx|lerna|wsrun|lage|ultra|moon|rush)\b|--workspaces?\b|\bnpm\b[^&;|]* -ws?\b|\byarn workspaces?\b"
    r"|\b(?:pnpm|bun)\b[^&;|]* (?:-r|--recursive|--filter|-F|-C|--dir)\b|\bcd |--(?:prefix|cwd)\b"
)
_NARROWS = r"--(?:filter|workspace|scope|prefix|cwd|dir)\b| -[FCw]\b|\bworkspace |\bcd "
_MAX_STEPS = 100
_DEEPEST_CALL = 4
_LONGEST_INLINED = 5_000
_PLACEHOLDER = r"(?i)echo\b[^&;|]*(?:(?:&&|;) *exit \d)?|exit 0"
_WITHOUT_SCRIPT = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha", "ava": "ava"}
_USUAL_SCRIPTS = (
    *("test", "test:unit", "test:run", "test:ci", "tests", "unit", "test-unit"),
    *(f"{prefix}{runner}" for prefix in ("test:", "") for runner in _WITHOUT_SCRIPT),
)
_NAMES_TESTS = (
    r"(?<![a-z])(tests?|specs?|unit|smoke|jest|vitest|mocha|ava|e2e|integration|cypress|cy|playwright)(?![a-z])"
)
_OTHER_PURPOSE = (
    r"(?<![a-z])(watch|w|dev|debug|inspect|ui|open|headed|cov(erage)?|update|u|snap(shots?)?|fix|changed|staged|related"
    r"|lint|format|fmt|prettier|types?(cript|check)?|tsc?|size|audit|bench\w*|perf|report|codegen|record"
    r"|build|compile|generate|install|setup|prepare|clean|seed|migrat\w+|reset|start|serve|stop|up|down|publish)(?![a-z])"
)
_EXTENSIONS = ("js", "mjs", "cjs", "ts", "mts", "json")
_EXECUTE = {"npm": "npx --no-install", "pnpm": "pnpm exec", "yarn": "yarn run", "bun": "bun run"}


def with_scripts(command: str, project: Project) -> str:
    """The command with every script of the project's that it may run, each on a line."""
    return "\n".join((command, *called(command, project).values()))


def called(command: str, project: Project) -> dict[str, str]:
    """The scripts that the command may run, by name."""
    scripts, texts = manifest_of(project).scripts, [command]
    found: dict[str, str] = {}
    for text in texts:
        for part in re.findall(_MAY_CALL, _globbed(text)):
            for word in re.findall(r"[\w:.*-]+", re.sub(r"\b(?:npm|pnpm|yarn):", "", part)):
                matching = [name for name in scripts if fnmatchcase(name, word)] if word.strip("*") else []
                names = (f"{when}{name}" for name in matching for when in ("pre", "", "post"))
                new = {name: scripts[name] for name in names if name in scripts and name not in found}
                found |= new
                texts += new.values()
    return found


def inlined(command: str, project: Project, depth: int = _DEEPEST_CALL) -> str:
    """With each plain call of a script replaced by the script, which so gets the call's variables and arguments."""
    scripts = manifest_of(project).scripts
    if not depth or len(command) > _LONGEST_INLINED:
        return command
    return inlined(re.sub(_CALL, lambda match: scripts.get(match[1], match[0]), command), project, depth - 1)


def _globbed(command: str) -> str:
    """With pnpm's `/^test:/` as the glob that stands for the same scripts."""
    return re.sub(_BY_PREFIX, r"run-p \1**", command)


def delegates(text: str) -> bool:
    """Whether these commands run the scripts of other packages."""
    return bool(re.search(_DELEGATES, text))


def delegated(text: str, root: Project) -> list[Project]:
    """The packages of the workspace whose tests these commands may run."""
    # A step that only builds the packages runs none of their tests.
    text = "\n".join(part for part in re.split(r"[\n;]|&&", text) if re.search(r"\btest(?!ing)|\bcd ", part))
    if not delegates(text):
        return []
    if not re.search(_NARROWS, text):
        return members_of(root)
    words = [word.removeprefix("./").strip("./") for word in re.findall(r"[\w@./*-]+", text)]

    def is_named(member: Project) -> bool:
        names = (manifest_of(member).name, member.folder.removeprefix(f"{root.folder}/"))
        return any(fnmatchcase(name, word) for name in names for word in words if word)

    return list(filter(is_named, members_of(root)))


def entered(command: str, project: Project) -> Iterator[str]:
    """The folders of the packages in which the command, or a script behind it, runs something."""
    for line in with_scripts(command, project).splitlines():
        here = project
        for move, name in re.findall(r"""(\bcd|--prefix|--cwd|--dir|-C)[ =]+['"]?([\w./@-]+)""", line):
            # After a subshell or `concurrently`, a later one starts from the package again.
            places = (Project(project.sources, start.path(name)) for start in (here, project))
            if there := next((place for place in places if place.has(MANIFEST)), None):
                here = there if move == "cd" else here
                yield there.folder


def _only_delegates(root: Project) -> bool:
    """Whether the test script does nothing but run the packages' own, so that each can be run alone."""
    steps = steps_of("npm test", root) or [manifest_of(root).scripts.get("test", "")]
    plain = r"(?:npm|pnpm|yarn|bun|lerna|nx affected)\b[^&;|]*[ =]test(?: +-[^&;|]*)?"
    return len(steps) == 1 and delegates(steps[0]) and bool(re.fullmatch(plain, steps[0]))


def steps_of(command: str, project: Project) -> list[str] | None:
    """The commands behind a call of a script, if there are several. Each is run in the package's folder."""
    if not re.fullmatch(_CALL, command):
        return None
    steps = list(islice(_expanded(command, project, ()), _MAX_STEPS))
    # Only the package manager sets its variables.
    return steps if 1 < len(steps) < _MAX_STEPS and not any(re.search(r"\$\{?npm_", step) for step in steps) else None


def chain(script: str) -> list[str]:
    """The parts of `a && b`. One that changes the shell's state stays with all that follow it."""
    tokens = re.findall(rf"{WORD}|&&|\d*[<>]+&?|\s+|.", script)
    if not {"|", ";", "&", "(", "#", "'", '"'}.isdisjoint(tokens) or re.search(r"[\n`]|\\&|(^|&&) *[{!]", script):
        return [script]
    parts = [part.strip() for part in "".join("\0" if token == "&&" else token for token in tokens).split("\0")]
    end = next((at for at, part in enumerate(parts) if re.fullmatch(_SHARES_STATE, part)), len(parts) - 1)
    return list(filter(None, [*parts[:end], " && ".join(parts[end:])]))


def _expanded(command: str, project: Project, within: tuple[str, ...]) -> Iterator[str]:
    scripts = manifest_of(project).scripts
    if (called := re.fullmatch(_CALL, command)) and called[1] in scripts:
        names = [called[1]]
    elif several := re.fullmatch(_SEVERAL, _globbed(command)):
        patterns = [re.escape(word.strip("'\"")) for word in several[1].split() if word[0] != "-"]
        patterns = [pattern.replace(r"\*\*", ".+").replace(r"\*", "[^:]+") for pattern in patterns]
        names = [name for pattern in patterns for name in scripts if re.fullmatch(pattern, name)]
    else:
        names = []
    if not names or not set(within).isdisjoint(names):
        yield command
        return
    is_bare = command.startswith("node") or (
        command.startswith("yarn") and manager_of(project).package == BERRY.package
    )
    for name in names:
        for each in [name] if is_bare else [f"pre{name}", name, f"post{name}"]:
            for part in chain(scripts.get(each, "")):
                yield from _expanded(part, project, (*within, name))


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
    if script := usual_script(project):
        has_parts = any(map(usual_script, members_of(project))) or project.inner
        return None if has_parts and _only_delegates(project) else call(project, script)
    tests = [path for path in project.having(r"\.[cm]?[jt]sx?$") if kind_of(path) == "test"]
    if tests and (runner := next(filter(manifest_of(project).dependencies.__contains__, _WITHOUT_SCRIPT), None)):
        return f"{_EXECUTE[manager_of(project).program]} {_WITHOUT_SCRIPT[runner]}"
    imported = (match[1] for path in tests if (match := re.search(r"\b(node|bun):test\b", project.text(path))))
    return {"node": "node --test", "bun": "bun test"}.get(next(imported, ""))


def has_own_suite(project: Project) -> bool:
    return bool(usual_script(project) and _tests(project))


def test_scripts(project: Project) -> list[str]:
    """The scripts whose names say that they run tests once. The usual names come first, then the widest."""
    scripts = manifest_of(project).scripts
    hooks = {f"{when}{name}" for name in scripts for when in ("pre", "post")}
    named = (name for name in scripts if name not in hooks and re.search(_NAMES_TESTS, name) and is_for_tests(name))
    others = sorted(named, key=lambda name: (not name.endswith("all"), len(re.findall(r"\w+", name))))
    names = dict.fromkeys((*_USUAL_SCRIPTS, *others))
    return [name for name in names if scripts.get(name) and not re.fullmatch(_PLACEHOLDER, scripts[name])]


def is_for_tests(name: str) -> bool:
    """Whether a script of this name may be one that runs tests once."""
    return bool(re.fullmatch(r"\w[\w:.-]*", name)) and not re.search(_OTHER_PURPOSE, name)


def usual_script(project: Project) -> str | None:
    """The script that runs the package's tests. One without a usual name has to start a runner."""

    def is_suite(name: str) -> bool:
        return not re.search(END_TO_END, name) and bool(runners_named(with_scripts(call(project, name), project)))

    return next((name for name in test_scripts(project) if name in _USUAL_SCRIPTS or is_suite(name)), None)


def _is_run_by_root(project: Project) -> bool:
    """Whether the script of the workspace's root runs this package's tests."""
    root = root_of(project)
    if root is project or not (script := usual_script(root)) or _only_delegates(root):
        return False
    text, own = with_scripts(call(root, script), root), usual_script(project)
    if not own:
        return True
    if members := delegated(text, root):
        return any(member.folder == project.folder for member in members)
    settings = root.text(*(f"{name}.config.{end}" for name in ("jest", "vitest", "vite") for end in _EXTENSIONS))
    spans = re.search(r"\bprojects\W*:", settings) or root.has(*(f"vitest.workspace.{end}" for end in _EXTENSIONS))
    runners = set(runners_named(with_scripts(call(project, own), project)))
    return bool(spans and runners and runners <= set(runners_named(text)))
