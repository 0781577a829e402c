"""The grants that may mend a check's failures, the narrowest and likeliest first."""

import os
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from demur.cli.doctor.fix.secrecy import path_is_secret, start_of, variable_is_secret
from demur.cli.doctor.fix.trials import TrialResult
from demur.core.policy import Check, Policy, Preparation
from demur.core.rules.paths import folders_above, is_ci
from demur.experiments.results.services import PORT_LINES, is_listening, ports_in, services_in, sockets_in
from demur.repo.config.grants import Grant, grants_in
from demur.repo.config.user import user_folder
from demur.repo.masking.known import settings_in
from demur.repo.pin import Change
from demur.stacks import is_code, kind_of
from demur.stacks.common.preparation import Purpose, preparing_commands
from demur.stacks.common.project import Project, Sources

CANNOT_CONNECT = r"(?i)refused|connect|not (running|available|reachable)|unreachable|unavailable|\bdial\b"

_CALLS_FOR: dict[Purpose, str] = {
    "generate": r"(?i)no module|cannot (find|import|load|resolve)|no such file|ENOENT|not ?found|undefined|generate",
    "migrate": r"(?i)(relation|table|column) \S+ does ?n.?t exist|no such (table|column)|UndefinedTable|migrat",
}
_EXAMPLE = r"((?:.*/)?\.env(?:\.\w+)?)[.-](?:example|sample|template|dist)"
_DOTENV = (".env", ".env.local", ".env.test", ".env.test.local", ".env.testing")
# A copy of what a build made would be tested in place of the changed source.
_BUILT = r"(^|/)(dist|_?build|out|target|lib|bin|obj)(/|$)"
# These say where programs and their settings are, which demur decides for each run.
_NEVER_PASSED = r"""(?ix) \w*PATH | \w*HOME | \w*ROOT | \w*PREFIX | \w*_PROXY | (LD|DYLD|XDG|SSH|GIT|DEMUR|LC)_\w+
    | CI | LANG | TERM | TMPDIR | (OLD)?PWD | SHELL | SHLVL | VIRTUAL_ENV | .{1,2}"""
# A server that embeds its front end's build does not compile without one, and its own source cannot make that stale.
_NOT_EMBEDDED = ": no matching files found at "

Bundle = list[Grant]


class Candidates:
    def __init__(self, base: Change, policy: Policy, check: Check) -> None:
        self._repository, self._cwd = base.repository, posixpath.normpath(check.cwd)
        self._sources, self._given = Sources(base.repository, base.base), grants_in(policy)
        self._folders = folders_above(self._cwd)

    def for_result(self, result: TrialResult) -> Iterator[Bundle]:
        """Grants come in bundles, since some win only together. Each bundle is tried on top of the result's own."""
        said = result.messages
        named = list(self._named(result))
        # Generating code afresh comes before carrying a copy that a change can leave stale.
        generated = [grant for grant in named if grant.key == "carry" and is_code(str(grant.value))]
        named = [grant for grant in named if grant not in generated]
        yield self._with_ports(named, result, ports_in(said))
        yield from ([*named, step] for step in self._steps("migrate", said))
        guessed = [*named, *self._settings_files(), *self._variables(said)]
        yield self._with_ports(guessed, result, self.ports_of(result))
        for step, example in self._copies(result):
            yield self._with_ports([*named, step], result, [*ports_in(example), *self.ports_of(result)])
        if sockets := [path for path in sockets_in(said) if Path(path).is_socket()]:
            yield [Grant("read", path) for path in sockets]
        yield from ([step] for step in self._steps("generate", said))
        yield generated

    def ports_of(self, result: TrialResult) -> list[int]:
        """The ports that the failures name, or else those that the project's files and services suggest."""
        said = result.messages
        if named := ports_in(said):
            return named
        if not (services := services_in(said)) and not re.search(CANNOT_CONNECT, said):
            return []
        granted = ports_in(self._settings_text(result.grants))
        return list(dict.fromkeys([*granted, *(service.port for service in services), *self._project_ports]))

    def holds_secret(self, grant: Grant) -> bool:
        if grant.key == "env":
            return variable_is_secret(str(grant.value), self._example_settings)
        return any(path_is_secret(path, self._example_settings) for path in self.paths_of(grant))

    def migrates(self, grant: Grant) -> bool:
        return grant in self._all_steps("migrate")

    def paths_of(self, grant: Grant) -> list[Path]:
        """Where a granted file or folder is. A worktree may get an ignored one from the main checkout."""
        if grant.key == "carry":
            paths = (root / str(grant.value) for root in self._repository.checkouts)
            return [path for path in paths if path.exists()][:1]
        return [self._repository.root / Path(str(grant.value)).expanduser()] if grant.key == "read" else []

    def _named(self, result: TrialResult) -> Iterator[Grant]:
        for kind, name in result.withheld:
            if kind == "variable" and not re.fullmatch(_NEVER_PASSED, name):
                yield Grant("env", name)
            elif kind == "file" and (not re.search(_BUILT, name) or _NOT_EMBEDDED in result.messages):
                yield from _and_its_folder(Grant("carry", name), result.grants)
            elif kind == "folder" and _may_show(path := Path(name), self._repository.root):
                home = Path.home()
                grant = Grant("read", f"~/{path.relative_to(home)}" if path.is_relative_to(home) else name)
                widened = _and_its_folder(grant, result.grants)
                yield from (each for each in widened if _may_show(self.paths_of(each)[0], self._repository.root))

    def _with_ports(self, bundle: Bundle, result: TrialResult, further: Iterable[int]) -> Bundle:
        """Add the ports on which something listens. That is read from the kernel's tables, without connecting."""
        ports = dict.fromkeys([*further, *ports_in(self._settings_text([*result.grants, *bundle]))])
        every = [*bundle, *(Grant("ports", port) for port in ports if is_listening(port))]
        return [grant for grant in every if grant not in self._given]

    def _settings_text(self, grants: Iterable[Grant]) -> str:
        every = [*self._given, *grants]
        variables = (f"{grant.value}={os.environ.get(str(grant.value), '')}" for grant in every if grant.key == "env")
        return "\n".join([*variables, *(start_of(path) for grant in every for path in self.paths_of(grant))])

    def _settings_files(self) -> Iterator[Grant]:
        for path in (posixpath.normpath(f"{folder}/{name}") for folder in self._folders for name in _DOTENV):
            if path not in self._sources.paths and any(map(Path.is_file, self.paths_of(Grant("carry", path)))):
                yield Grant("carry", path)

    def _variables(self, said: str) -> Iterator[Grant]:
        """The variables that are set here, and that the project or the client of a named service reads."""
        implied = "|".join(service.variables for service in services_in(said))
        for name in sorted(os.environ):
            is_read = name in self._project_variables or re.fullmatch(implied, name)
            if is_read and not re.fullmatch(_NEVER_PASSED, name):
                yield Grant("env", name)

    def _copies(self, result: TrialResult) -> Iterator[tuple[Grant, str]]:
        """For each `.env` that a run lacks, the step that copies its committed example, and that example's text."""
        for example, target in self._examples.items():
            is_there = target in self._sources.paths or Grant("carry", target) in (*self._given, *result.grants)
            if (posixpath.dirname(target) or ".") in self._folders and not is_there:
                source, copy = (shlex.quote(posixpath.relpath(path, self._cwd)) for path in (example, target))
                step = Preparation(f"test -e {copy} || cp {source} {copy}", self._cwd)
                yield Grant("prepare", step), self._sources.text(example)

    def _steps(self, purpose: Purpose, said: str) -> list[Grant]:
        steps = self._all_steps(purpose) if re.search(_CALLS_FOR[purpose], said) else []
        return [step for step in steps if step not in self._given]

    def _all_steps(self, purpose: Purpose) -> list[Grant]:
        commands = preparing_commands(Project.at(self._sources, self._cwd), purpose)
        return [Grant("prepare", Preparation(command, self._cwd)) for command in commands]

    @cached_property
    def _examples(self) -> dict[str, str]:
        return {path: match[1] for path in self._sources.paths if (match := re.fullmatch(_EXAMPLE, path))}

    @cached_property
    def _example_settings(self) -> set[tuple[str, str]]:
        return {pair for path in self._examples for pair in settings_in(self._sources.text(path))}

    @cached_property
    def _project_ports(self) -> list[int]:
        return ports_in(self._text_matching(PORT_LINES))

    @cached_property
    def _project_variables(self) -> set[str]:
        lines = re.findall(r"(?m)^.*(?:(?i:env)|\$\{?[A-Z]).*$", self._text_matching(r"env|Env|ENV|\$\{?[A-Z]"))
        return {*re.findall(r"\b[A-Z][A-Z0-9_]+\b", "\n".join(lines)), *(name for name, _ in self._example_settings)}

    def _text_matching(self, pattern: str) -> str:
        paths = self._repository.matching(self._sources.tree.hash, [pattern])
        read = (path for path in paths if kind_of(path) in ("code", "test", "config") and not is_ci(path))
        return "\n".join(map(self._sources.text, read))


def _and_its_folder(grant: Grant, granted: Iterable[Grant]) -> list[Grant]:
    """For the second file that is missing from one folder, try the whole folder too: more may follow."""
    folder = posixpath.dirname(str(grant.value))
    is_second = any(other.key == grant.key and posixpath.dirname(str(other.value)) == folder for other in granted)
    return [grant, Grant(grant.key, folder)] if folder and is_second else [grant]


def _may_show(path: Path, root: Path) -> bool:
    """Not a socket, and no folder that holds the home folder, the checkout, demur's answers or the system's sockets."""
    real = path.resolve()
    kept_out = (Path.home(), root, user_folder(), Path("/tmp"), Path("/var/tmp"), Path("/run"))
    is_too_wide = any(each.resolve().is_relative_to(real) for each in kept_out) or real.is_relative_to("/run")
    return not is_too_wide and (real.is_file() or (real.is_dir() and not any(map(Path.is_socket, real.rglob("*")))))
