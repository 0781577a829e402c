"""Find what works only because of a package that an install from the head's manifest would not bring.

A package that is declared and absent is installed before any test runs. What is left is an environment that holds too
much. Its own records say what each package needs, so this takes no download.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from typing import TYPE_CHECKING

import msgspec

from demur.core.objection import Objection, objection
from demur.core.rules.paths import is_within
from demur.core.runs import JUNIT, Evidence, Run, RunJob
from demur.experiments.checks import causes, covered
from demur.experiments.compare import CouldNotRun
from demur.repo.pin import Change
from demur.sandbox.runner import Runner
from demur.stacks import all_stacks, declares_dependencies, kind_of, stack_of
from demur.stacks.common.declared import Declared, InstalledPackage
from demur.stacks.common.discovery import project_around
from demur.stacks.common.product import is_product, is_sample
from demur.stacks.common.project import Project, Sources
from demur.stacks.common.stack import Stack
from demur.stacks.common.syntax import ModuleSyntax, syntax_of

if TYPE_CHECKING:
    from demur.scans.imports import Import

_Uses = dict[str, tuple[str, "Import"]]
"""For each package's module, the file and the statement that need it most."""

_CHORES = r"(^|/)(scripts?|tools?|ci|tasks|templates?|\.\w+)/|(^|/)(setup|noxfile|fabfile|tasks|hatch_build)\.py$"
_ADDS_IMPORT = r"(?m)^\+.*\b(import|require|from|import_module)\b"
_SECONDS = 60
_DECLARE = "Declare it in the manifest, and bring the lock file up to date; or do without it."


def try_fresh_install(change: Change, runner: Runner, evidence: Evidence) -> Iterator[Objection]:
    base, head = (Sources(change.repository, tree) for tree in (change.base, change.head))
    checks = [check for check, result in zip(evidence.checks, evidence.head, strict=True) if not result.run.problem]
    for (stack, folder), paths in _concerned(change, head).items():
        check = next((each for each in checks if covered(each, paths)), None)
        new = _new_imports(change, base, head, stack, paths) if check else {}
        if not check or not (new or any(map(declares_dependencies, paths))):
            continue
        if not (now := stack.declared(Project(head, folder), check.command)):
            continue
        then = stack.declared(Project(base, folder), check.command) or Declared()
        yield from _unlocked(head, then, now)
        new = {name: use for name, use in new.items() if _plain(name) not in map(_plain, now.named | now.provided)}
        if not new and (then.named, then.required) == (now.named, now.required):
            continue
        # A Python that the command names by a relative path is found only from the command's folder.
        installed = _installed(runner, change, now.listing, check.cwd if "/" in now.listing.split()[0] else folder)
        if absent := sorted(name for name in now.shipped - then.named - installed.keys() if "[" not in name):
            yield from _not_installed(runner, RunJob(change.head, stack.name, _SECONDS, folder), absent, now)
        lost = _brought(then.named - now.named, installed) - _brought(now.shipped, installed)
        modules = {module for name in lost for module in _modules_of(name, installed)}
        users = change.repository.mentioning(change.pin.tree, *modules) if modules else ()
        old = _imports(head, stack, [path for path in users if is_within(path, folder) and not is_sample(path)])
        yield from _unprovided(new, old, installed, then, now)


def _concerned(change: Change, head: Sources) -> dict[tuple[Stack, str], list[str]]:
    """The changed manifests, and the source that gains a line with an import, by stack and project folder."""
    projects = defaultdict(list)
    for path, diff in change.diffs.items():
        is_source = is_product(path) and syntax_of(path).modules and re.search(_ADDS_IMPORT, diff)
        stacks = all_stacks() if declares_dependencies(path) else [stack_of(path)] if is_source else []
        for stack in (each for each in stacks if each and not is_sample(path) and kind_of(path) != "test"):
            if project := project_around(stack, head, posixpath.dirname(path) or "."):
                projects[stack, project.folder].append(path)
    return projects


def _new_imports(change: Change, base: Sources, head: Sources, stack: Stack, paths: list[str]) -> _Uses:
    """What the source imports for the first time, unless a folder or a setting may provide it, as for an alias."""
    mentioning, found = change.repository.mentioning, {}
    known = _imports(base, stack, [file.old_path for file in change.files if file.old_path and file.path in paths])
    for name, use in _imports(head, stack, paths).items():
        first = name.partition("/")[0]
        own = re.compile(rf"(^|/)@?{re.escape(first.lstrip('@'))}(/|\.(?:py|[cm]?[jt]s))")
        if name in known or any(map(own.search, head.paths)):
            continue
        providers = (syntax_of(use[0]).modules or ModuleSyntax()).providers
        is_provided = any(re.search(providers, path) for path in mentioning(change.pin.tree, first))
        if not is_provided and name not in _imports(base, stack, filter(is_product, mentioning(change.pin.base, name))):
            found[name] = use
    return found


def _imports(sources: Sources, stack: Stack, paths: Iterable[str]) -> _Uses:
    """Those that are neither the platform's nor the tree's own. A script may declare its own dependencies."""
    texts = {path: sources.text(path) for path in paths if stack_of(path) is stack}
    if not texts:
        return {}
    from demur.scans.imports import Modules, imports_in

    found = [
        (path, each) for path, text in texts.items() if "# /// script" not in text for each in imports_in(path, text)
    ]
    found.sort(key=lambda use: (not use[1].is_guarded, is_product(use[0])))
    uses = {name: use for use in found if (name := stack.package_of(use[1].module))}
    modules = Modules(sources.paths if uses else ())
    return {name: use for name, use in uses.items() if not modules.place_of(use[0], name)}


def _installed(runner: Runner, change: Change, listing: str, cwd: str) -> dict[str, InstalledPackage]:
    label = "listing the installed packages"
    run = runner.run(RunJob(change.head, f"{listing} >{JUNIT}", _SECONDS, cwd), label)
    if run.exit_code != 0:
        raise CouldNotRun(label, msgspec.structs.replace(run, problem=run.problem or causes.last_words(run)))
    return msgspec.json.decode(run.reports[JUNIT], type=dict[str, InstalledPackage])


def _not_installed(runner: Runner, job: RunJob, names: list[str], now: Declared) -> Iterator[Objection]:
    """New dependencies that the tests ran without, as when their command brings its own environment."""
    if not now.required.isdisjoint(names) and isinstance(run := runner.environments(job), Run):
        raise CouldNotRun(f"an install with {causes.first_and_more(names)}", run)
    if optional := [name for name in names if name not in now.required]:
        message = f"{causes.first_and_more(optional)} is newly declared as optional, and was not installed"
        yield objection("not_analysed", message, "Check that the package exists, and is the one that you mean.")


def _unprovided(
    new: _Uses, old: _Uses, installed: dict[str, InstalledPackage], then: Declared, now: Declared
) -> Iterator[Objection]:
    dropped = then.named - now.named
    for name, (path, statement) in (old | new).items():
        providers = {each for each in {*installed, *then.named, *now.named} if name in _modules_of(each, installed)}
        if providers & (now.named | _brought(now.shipped if is_product(path) else now.named, installed)):
            continue
        if causes_of_loss := [each for each in sorted(dropped) if providers & _brought({each}, installed)]:
            message = f"imports `{name}`, and this change drops {causes_of_loss[0]} from the dependencies"
        elif name in new:
            message = f"imports `{name}`, which no declared dependency brings"
        else:
            continue
        # A new dependency that is not installed may hold it under another name.
        is_unsure = not providers and now.named - then.named - installed.keys()
        here = f"comes from {min(holders)}" if (holders := providers & installed.keys()) else "is missing"
        yield objection(
            "undeclared_dependency",
            message,
            _DECLARE,
            path=path,
            line=statement.line,
            subject=name,
            detail=f"in the environment of the tests: `{name}` {here}\nfrom the manifest alone: it is missing",
            effect="note" if statement.is_guarded or is_unsure or re.search(_CHORES, path) else None,
        )


def _unlocked(head: Sources, then: Declared, now: Declared) -> Iterator[Objection]:
    """A lock file that the project kept in step, and that lacks a new dependency, stops an install from the lock."""
    if now.lock and now.lock == then.lock and (added := now.required - then.required):
        locked = set(map(_plain, re.findall(r"(?:@[\w.-]+/)?[\w.-]+", head.text(now.lock))))
        missing = {name for name in now.required if "[" not in name and _plain(name) not in locked}
        for name in sorted(missing) if missing <= added else ():
            message = f"{name} is newly declared and not locked, so an install from the lock file fails"
            action = "Check that the package exists, and bring the lock file up to date."
            yield objection("undeclared_dependency", message, action, path=now.lock)


def _brought(names: Set[str], installed: dict[str, InstalledPackage]) -> set[str]:
    """These packages and all that they need."""
    found, waiting = set(names), list(names)
    for name in waiting:
        more = installed[name].needs - found if name in installed else frozenset()
        found |= more
        waiting += more
    return found


def _modules_of(package: str, installed: dict[str, InstalledPackage]) -> frozenset[str]:
    """Where it is not installed, its name must tell."""
    if package in installed:
        return installed[package].modules
    return frozenset({package, re.sub(r"^(python-|django-|py)|-(python|binary)$", "", package).replace("-", "_")})


def _plain(name: str) -> str:
    return re.sub(r"[_.]", "-", name.lower())
