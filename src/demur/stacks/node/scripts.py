"""What a call of a package's script stands for."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice

from demur.stacks.common.project import Project
from demur.stacks.common.runner import WORD
from demur.stacks.node.managers import BERRY, manager_of
from demur.stacks.node.manifest import manifest_of, members_of

_QUIET = r"(?: +(?:-s|--silent|--quiet|--if-present))*"
_CALL = rf"(?:(?:npm|pnpm|yarn){_QUIET}(?: +run(?:-script)?)?|bun +run|node +--run){_QUIET} +(\w[\w:.-]*){_QUIET}"
_IN_TURN = r"(?:run-s|npm-run-all2?)(?: +(?:-s|--serial|--sequential))?((?: +['\"]?\w[\w:.*-]*['\"]?)+)"
_SHARES_STATE = r"(?:cd|pushd|export|source|set|unset|\.)\s.*|\w+=\S*"
_DELEGATES = (
    r"\b(?:turbo|nx|lerna|wsrun|lage|ultra|moon|rush)\b|--workspaces?\b|\bnpm\b[^&;|]* -ws?\b|\byarn workspaces?\b"
    r"|\b(?:pnpm|bun)\b[^&;|]* (?:-r|--recursive|--filter|-F|-C|--dir)\b|\bcd |--(?:prefix|cwd)\b"
)
_NARROWS = r"--(?:filter|workspace|scope|prefix|cwd|dir)\b| -[FCw]\b|\bworkspace |\bcd "
_MAX_STEPS = 100


def with_scripts(command: str, project: Project) -> str:
    """The command with every script of the project's that it may run, each on a line."""
    scripts, texts = dict(manifest_of(project).scripts), [command]
    for text in texts:
        for part in re.findall(r"\b(?:npm|pnpm|yarn|bun|run-[sp]|concurrently|node --run)\b[^&;|\n]*", text):
            for word in re.findall(r"[\w:.*-]+", re.sub(r"\b(?:npm|pnpm|yarn):", "", part)):
                called = [name for name in scripts if fnmatchcase(name, word)] if word.strip("*") else []
                names = (f"{when}{name}" for name in called for when in ("pre", "", "post"))
                texts += [scripts.pop(name) for name in names if name in scripts]
    return "\n".join(texts)


def delegates(text: str) -> bool:
    """Whether these commands run the scripts of other packages."""
    return bool(re.search(_DELEGATES, text))


def delegated(text: str, root: Project) -> list[Project]:
    """The packages of the workspace whose tests these commands may run."""
    # A step that only builds the packages runs none of their tests.
    text = "\n".join(part for part in re.split(r"[\n;]|&&", text) if re.search(r"\btest|\bcd ", part))
    if not delegates(text):
        return []
    if not re.search(_NARROWS, text):
        return members_of(root)
    words = [word.removeprefix("./").strip("./") for word in re.findall(r"[\w@./*-]+", text)]

    def is_named(member: Project) -> bool:
        names = (manifest_of(member).name, member.folder.removeprefix(f"{root.folder}/"))
        return any(fnmatchcase(name, word) for name in names for word in words if word)

    return list(filter(is_named, members_of(root)))


def only_delegates(root: Project) -> bool:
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
    elif several := re.fullmatch(_IN_TURN, command):
        patterns = [re.escape(word.strip("'\"")) for word in several[1].split()]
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
