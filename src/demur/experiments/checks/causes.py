"""Why a run failed, in one line, and what mends it."""

import posixpath
import re
from collections.abc import Iterable, Sequence, Sized

from demur.core.runs import Run, TestCase
from demur.repo.pin import Change
from demur.stacks import all_stacks, any_of, declares_dependencies
from demur.stacks.common.messages import INCIDENTAL, first_line

_MISSING = any_of((stack.signs.missing for stack in all_stacks()), re.MULTILINE)
_NO_PROGRAM = any_of([r": (command )?not found$", *(stack.signs.no_program for stack in all_stacks())], re.MULTILINE)
_CUT_SHORT = any_of((stack.signs.cut_short for stack in all_stacks()), re.MULTILINE)
_OLD_TOOLCHAIN = any_of((stack.signs.old_toolchain for stack in all_stacks()), re.MULTILINE)
_TELLING = (
    r"^(E  |error\b|\w*Error\b)|: error\b| \(\w+Error\)$|: command not found$",
    r"(?i)(error|fail)(?![\w/-]{0,99}\.[a-z])|not found|no module|cannot|denied|refused",  # but not in a file's name
    r".",
)
DOCTOR = "Run `demur doctor --fix`, which finds what it lacks in the sandbox and offers to grant it."
_INSTALL = "Run `demur doctor --fix`, or set `tests.setup` in demur.toml to the command that installs dependencies."
_REMEDIES = {
    r"(?i)connection ?refused|ECONNREFUSED|could not connect": (
        "Start the service, then run `demur doctor --fix`, which offers to add its port to `sandbox.ports`."
    ),
    r"(?i)name resolution|resolve host|network is unreachable|\bENOTFOUND|EAI_AGAIN": _INSTALL,
    any_of(stack.signs.not_downloaded for stack in all_stacks()).pattern: _INSTALL,
    **{sign: action for stack in all_stacks() for sign, action in stack.signs.remedies.items()},
    _MISSING.pattern: f"{_INSTALL} If the module is generated and ignored by git, list it in `tests.carry`.",
    r"(?m): (command )?not found$": "Install it (`tests.setup` can), or add its folder to `sandbox.read`.",
    r"(?i)environment variable": "Run `demur doctor --fix`, or name the variable in `sandbox.env` in demur.toml.",
    r"No such file|ENOENT": (
        "Run `demur doctor --fix`, or list ignored files in `tests.carry` and others that it reads in `sandbox.read`."
    ),
}


def headline(text: str) -> str:
    """The line of a failure that says most."""
    line = " ".join(first_line(text).split()) or "no message"
    return line if len(line) <= 160 else f"{line[:157]}..."


def last_words(run: Run) -> str:
    lines = [line for line in run.output.splitlines() if line.strip()]
    found = (line for sign in _TELLING for line in reversed(lines) if re.search(sign, line))
    return headline(next(found, "it printed nothing"))


def where_it_ended(run: Run) -> tuple[int | None, list[str]]:
    """Its exit code, and the lines at which make or just gave up."""
    return run.exit_code, re.findall(r"(?m)^(?:g?make\S*: \*\*\* \[|error: Recipe ).*", run.output)


def complaint(run: Run) -> str:
    """Its last words, without what differs from run to run."""
    return re.sub(r"\w*\d\w*", "", re.sub(INCIDENTAL, "", last_words(run)))


def remedy(text: str, otherwise: str) -> str:
    return next((action for sign, action in _REMEDIES.items() if re.search(sign, text)), otherwise)


def toolchain_first(run: Run, action: str) -> str:
    """Too old a toolchain can fail in any way, so it comes before the remedy that the failure itself suggests."""
    found = _OLD_TOOLCHAIN.search(run.output)
    return f"{found[0]} If that does not mend it: {action}" if found else action


def detail(tests: Iterable[TestCase]) -> str:
    return "\n\n".join(f"{test.id}\n{test.message}".strip() for test in list(tests)[:5])


def more(things: Sized) -> str:
    return f" and {len(things) - 1} more" if len(things) > 1 else ""


def first_and_more(names: Sequence[str]) -> str:
    """Such as `test_total and 2 more`."""
    return " ".join(names[0].split()) + more(names)


def never_started(run: Run) -> bool:
    return run.exit_code in (126, 127) or bool(run.exit_code and _NO_PROGRAM.search(run.output))


def cut_short(run: Run, tests: Iterable[TestCase]) -> str | None:
    """The runner's own words for having stopped before its last test."""
    texts = (run.output, *(test.message for test in tests if test.status not in ("passed", "skipped")))
    return next((match[0].strip("! ") for text in texts if (match := _CUT_SHORT.search(text))), None)


def new_dependency(text: str, change: Change) -> str | None:
    """The package that a failure misses, if this change is what declares it."""
    missing = [name for match in _MISSING.finditer(text) for name in match.groups() if name]
    if not missing:
        return None
    added = {
        path: _plain("\n".join(line for line in diff.splitlines() if line.startswith("+")))
        for path, diff in change.diffs.items()
    }
    declared = "\n".join(lines for path, lines in added.items() if declares_dependencies(path))
    trees = (change.repository.entries(tree.hash) for tree in (change.base, change.head))
    own = {posixpath.splitext(part)[0] for tree in trees for path in tree for part in path.split("/")}
    for name in missing:
        # A Python package need not be called what it is imported as: `bs4` comes from beautifulsoup4.
        imported = any(re.search(rf"(import|from) {re.escape(_plain(name))}\b", lines) for lines in added.values())
        required = re.search(r"[\w\]] ?[=>~]= ?\d", declared)
        if name not in own and ("/".join(_plain(name).split("/")[:3]) in declared or (imported and required)):
            return name
    return None


def _plain(text: str) -> str:
    return text.lower().replace("_", "-")
