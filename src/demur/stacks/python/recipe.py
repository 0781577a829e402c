"""Make a virtual environment with uv, or else with pip."""

import re
import shlex
from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import Path

from packaging.requirements import Requirement

from demur.stacks.common.environment import Place, Recipe
from demur.stacks.common.parsing import parse_ini, parse_toml, read_file, without_logins
from demur.stacks.common.project import Project
from demur.stacks.python.interpreters import UV_PYTHONS, Interpreter, installed_pythons, pinned_version
from demur.stacks.python.manifest import canonical
from demur.stacks.python.needs import Needs, allows, applying
from demur.stacks.python.tasks import steps_of

_OLDEST = 9  # the minor version of the oldest Python on which all of demur's own scripts run
_OLDEST_FOR_TESTS = 7
_YEAR_OF_3_0 = 2012  # as it would be, had there always been one release a year: 3.8 was the newest for most of 2020


def recipe_for(project: Project, day: date | None = None, base: Project | None = None) -> Recipe | None:
    """The recipe has no inputs: the lists that it writes hold all that matters, so other edits cost nothing.

    With a `day`, the Python and the packages and build tools that no lock file fixes are those of that time,
    but for what the project asks for otherwise than its `base` does.
    """
    needs = Needs(project)
    before = Needs(base) if base else needs
    keeps_python = not base or _named_pythons(needs) == _named_pythons(before)
    if not (pythons := _pythons(needs, day if keeps_python else None)):
        return None
    python = pythons[0]
    declared, version = needs.declared, python.version
    wanted, tools = needs.to_install(version), list(applying(needs.to_build, version))
    pins = [pin for pin in applying(declared.constraints, version) if canonical(pin.name) not in needs.own]
    # An installer takes a package from a URL only if it is asked for it directly, and then from no other.
    from_urls = {canonical(pin.name): pin.url for pin in pins if pin.url}
    wanted += (pin for pin in pins if pin.url)
    overrides = list(applying(declared.overrides, version))
    edited = _edited(_asked(before, version), _asked(needs, version)) if base else []
    options = "".join(f"{option} {url}\n" for option, url in dict.fromkeys(declared.indexes))
    lists = {
        "wanted": options + _listed(wanted, from_urls),
        "dispensable": _listed((each for each in wanted if needs.is_dispensable(canonical(each.name))), from_urls),
        "pythons": "".join(f"{each.program}\n" for each in pythons[1:]),
        "locked": "".join(f"{pin.name}{pin.specifier}\n" for pin in pins if not pin.url),
        "before": f"{day + timedelta(days=1)}T00:00:00Z" if day else "",
        "edited": options * bool(edited) + _listed(edited, {}),
        "hashes": "".join(_with_hashes((*pins, *wanted), declared.hashes)),
        "overrides": _listed(overrides, {}),
        "tools": options * bool(tools) + _listed(tools, {}),
    }
    urls = [from_urls.get(canonical(each.name), each.url) for each in (*wanted, *tools, *overrides) if each.url]
    start = f'sh "$HOME"/install/install.sh {shlex.quote(str(python.program))}'
    return Recipe(
        inputs=(),
        # pip builds a requirement that is given by URL even when it is told to take wheels only.
        download=f"{start} wheels" if all(url.endswith(".whl") and "+" not in url[:9] for url in urls) else "",
        download_running_code=f"{_user_indexes()}{start} sources",
        build=f"{start} build",
        registries=tuple(sorted({*(url for _, url in declared.indexes), *map(_without_revision, urls)})),
        files={f"~/install/{name}.txt": text for name, text in lists.items()}
        | {"~/install/install.sh": (Path(__file__).with_name("inside") / "install.sh").read_text()},
        borrows=(UV_PYTHONS,),
        leftovers=("~/install", "~/.cache"),
        undated=tuple(sorted({canonical(each.name) for each in edited})),
    )


def _asked(needs: Needs, python: str) -> set[Requirement]:
    declared = needs.declared
    lines = (*declared.all, *declared.constraints, *declared.overrides, *needs.to_build)
    return {each for each in applying(lines, python) if canonical(each.name) not in needs.own}


def _edited(old: set[Requirement], new: set[Requirement]) -> list[Requirement]:
    """What is now asked of each package whose requirement is added, altered or freed of a bound."""
    names = {canonical(each.name) for each in old ^ new if each.specifier or each in new}
    names -= {canonical(each.name) for each in new if each.url}
    return [*map(Requirement, names), *(each for each in new if canonical(each.name) in names)]


def _user_indexes() -> str:
    """Shell lines that name the user's indexes, since a step that runs code gets no settings file."""
    pip = [parse_ini(read_file(Path.home() / name)) for name in (".pip/pip.conf", ".config/pip/pip.conf")]
    uv = parse_toml(read_file(Path.home() / ".config/uv/uv.toml"))
    tables = [uv, *(settings[section] for settings in pip for section in ("global", "install"))]
    first = [url for table in tables for url in table["index-url"].lines]
    further = [url for table in tables for url in table["extra-index-url"].lines]
    for index in uv["index"]:
        (first if index["default"].value else further).append(index["url"].text)
    values = {"PIP_INDEX_URL": "".join(first[-1:]), "PIP_EXTRA_INDEX_URL": " ".join(further)}
    quoted = {name: shlex.quote(without_logins(value)) for name, value in values.items() if value}
    return "".join(f'[ -n "${name}" ] || export {name}={value}; ' for name, value in quoted.items())


def _pythons(needs: Needs, day: date | None) -> list[Interpreter]:
    """The Python to use, and then the newer ones, for when a package asks for more than the project says."""
    nowhere = Path("/nowhere")
    pythons = list(installed_pythons(needs.project, Place(nowhere, Path.home(), nowhere, False, False, False)))
    allowed = [python for python in pythons if allows(needs.declared.python, python.version)]
    pinned, used = _named_pythons(needs)
    # Settings that have gone stale are common, and only versions that were fixed back then call for an old Python.
    specifiers = (line.partition(";")[0] for line in needs.declared.wanted["run"])
    is_fixed = needs.declared.constraints or any("==" in line for line in specifiers)

    def distance(python: Interpreter) -> tuple[bool, int, int]:
        minor = _minor(python)
        beyond = max(min(used) - minor, minor - max(used) if is_fixed else 0, 0) if used else 0
        is_pinned = f"{pinned}.".startswith(f"{python.version}.") and (is_fixed or minor >= _OLDEST)
        return not is_pinned, beyond if minor >= _OLDEST else 100, abs(minor - _minor(pythons[0]))

    chosen = sorted(allowed, key=distance)[:1]
    if day and chosen:
        newest = min(day.year - _YEAR_OF_3_0, max(used, default=_minor(chosen[0])))
        then = range(max(newest, _OLDEST_FOR_TESTS), _minor(chosen[0]))
        chosen = sorted((python for python in allowed if _minor(python) in then), key=_minor)[:1] or chosen
    newer = {_minor(python): python for python in reversed(allowed) if _minor(python) > _minor(chosen[0])}
    return chosen + [newer[minor] for minor in sorted(newer)]


def _minor(python: Interpreter) -> int:
    return int(python.version.partition(".")[2])


def _named_pythons(needs: Needs) -> tuple[str, set[int]]:
    """The version that the project pins, and the minor versions of Python 3 that its CI, image and tools name."""
    project = needs.project
    stated = needs.declared.manifest.pipfile["requires.python_version"].text or project.text("runtime.txt")
    files = project.text("Dockerfile", ".tool-versions", "mise.toml", ".mise.toml", "environment.yml", "tox.ini")
    pattern = r"(?:(?<![\w.=])3\.|python=?3\.|\bpy(?:3|\{3))([5-9]|[12]\d)(?!\d)"
    used = set(map(int, re.findall(pattern, f"{steps_of(project)}\n{files}")))
    return pinned_version(project) or stated.strip().removeprefix("python-"), used


def _listed(requirements: Iterable[Requirement], urls: dict[str, str]) -> str:
    """The lines of a requirements file, written afresh so that no option reaches the installer inside one."""
    lines = set()
    for each in requirements:
        name, extras = canonical(each.name), f"[{','.join(sorted(each.extras))}]" * bool(each.extras)
        url = urls.get(name, each.url)
        lines.add(f"{name}{extras} @ {url}\n" if url else f"{name}{extras}{each.specifier}\n")
    return "".join(sorted(lines))


def _with_hashes(requirements: Iterable[Requirement], hashes: dict[str, list[str]]) -> list[str]:
    """A line for each requirement on exactly one version or URL whose hashes are known."""
    pins = {canonical(each.name) + (f" @ {each.url}" if each.url else str(each.specifier)) for each in requirements}
    return [f"{pin} --hash={' --hash='.join(hashes[pin])}\n" for pin in sorted(pins) if hashes.get(pin)]


def _without_revision(url: str) -> str:
    return re.sub(r"(://[^/]*/[^@#]*)[@#].*", r"\1", url)
