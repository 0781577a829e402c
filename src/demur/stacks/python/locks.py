"""Turn lock files, and the tables in which Poetry and Pipenv name dependencies, into requirements in pip's form."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from demur.stacks.common.declared import Package
from demur.stacks.common.parsing import Parsed, parse_json, parse_toml
from demur.stacks.python.manifest import canonical

LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml")
HASH = r"sha(?:256|384|512):[0-9a-fA-F]+"


@lru_cache(8)
def constraints_in(name: str, text: str) -> list[str]:
    """The versions that a lock file fixes. A package that is locked twice gets each under its marker."""
    by_name: dict[str, dict[str, str]] = defaultdict(dict)
    for package, pin, entry in _entries(name, text):
        by_name[package][pin] = _marker(entry)
    constraints = []
    for package, pins in by_name.items():
        if len(pins) == 1:
            constraints.append(package + next(iter(pins)))
        elif all(pins.values()):
            constraints += (f"{package}{pin} ; {marker}" for pin, marker in pins.items())
        elif versions := sorted((pin[2:] for pin in pins if pin.startswith("==")), key=_numbers):
            constraints.append(f"{package}>={versions[0]},<={versions[-1]}")
    return constraints


@lru_cache(8)
def hashes_in(name: str, text: str) -> dict[str, list[str]]:
    """For each pin, such as `a==1.0`, the hashes of its files. One with a file that has none is left out."""
    listed_apart = parse_toml(text)["metadata.files"].items()  # by older versions of Poetry and PDM
    apart = {canonical(key): files for key, files in listed_apart}
    found = {}
    for package, pin, entry in _entries(name, text):
        older = apart.get(package) or apart.get(canonical(f"{package} {pin[2:]}")) or Parsed()
        files = (*entry["files"], *entry["wheels"], *entry["sdist"], *entry["archive"], *older)
        hashes = entry["hashes"].lines or [at["hash"].text or f"sha256:{at['hashes.sha256'].text}" for at in files]
        if hashes and all(re.fullmatch(HASH, each) for each in hashes):
            found[package + pin] = hashes
    return found


def packages_in(name: str, text: str) -> Iterator[Package]:
    for package, entry in _listed(name, text):
        pin = _pin(entry)
        named = " ".join(part for key in ("source", "index", "path", "directory") for part in entry[key].walk())
        source = pin.removeprefix(" @ ") if pin.startswith(" @ ") else named
        yield Package(package, entry["version"].text.lstrip("="), source)


def _entries(name: str, text: str) -> Iterator[tuple[str, str, Parsed]]:
    """Each package that does not come from a folder: its name, its pin and its entry in the lock file."""
    return ((package, pin, entry) for package, entry in _listed(name, text) if (pin := _pin(entry)))


def _listed(name: str, text: str) -> Iterator[tuple[str, Parsed]]:
    if name == "Pipfile.lock":
        entries = [pair for key, group in parse_json(text).items() if key != "_meta" for pair in group.items()]
    else:
        entries = [(entry["name"].text, entry) for key in ("package", "packages") for entry in parse_toml(text)[key]]
    return ((canonical(package), entry) for package, entry in entries)


def _pin(entry: Parsed) -> str:
    """What follows the package's name in a requirement on exactly this entry. Empty for one from a folder."""
    source, kind = entry["source"], entry["source.type"].text
    if git := source["git"].text:  # uv: URL?rev=main&subdirectory=lib#commit
        folder = re.search(r"subdirectory=([^&#]+)", git)
        return from_git(re.split(r"[?#]", git)[0], git.partition("#")[2], folder[1] if folder else "")
    if kind == "git":
        return from_git(source["url"].text, source["resolved_reference"].text, source["subdirectory"].text)
    if entry["git"]:
        return from_git(entry["git"].text, entry["revision"].text or entry["ref"].text, entry["subdirectory"].text)
    if vcs := entry["vcs"]:
        return from_git(vcs["url"].text, vcs["commit-id"].text, vcs["subdirectory"].text)
    if url := (source["url"].text if kind != "legacy" else "") or entry["url"].text or entry["archive.url"].text:
        return f" @ {url}" if url.startswith("http") else ""
    is_local = source["editable"] or source["virtual"] or source["directory"] or entry["path"] or entry["directory"]
    return "" if is_local or kind == "directory" or not entry["version"] else f"=={entry['version'].text.lstrip('=')}"


def from_git(url: str, revision: str, folder: str) -> str:
    """What follows a package's name in a requirement on a git repository."""
    return f" @ git+{url.removeprefix('git+')}{revision and f'@{revision}'}{folder and f'#subdirectory={folder}'}"


def _marker(entry: Parsed) -> str:
    by_group = [marker.text for _, marker in entry["markers"].items()]
    markers = [*entry["resolution-markers"].lines, *entry["marker"].lines, *entry["markers"].lines, *by_group]
    return " or ".join(f"({marker})" for marker in markers)


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,9}", version)]


def requirements_in(table: Parsed, optional: bool = False) -> Iterator[str]:
    """The requirements in one of Poetry's or Pipenv's tables: its optional ones, or else the others."""
    for name, choices in table.items():
        for choice in choices if name != "python" else ():
            if (choice["optional"].value is True) == optional:
                yield _requirement(name, choice)


def _requirement(name: str, choice: Parsed) -> str:
    extras = f"[{','.join(choice['extras'].lines)}]" if choice["extras"] else ""
    if path := choice["path"].text:
        return f"./{path}{extras}"
    if choice["git"]:
        revision = next(filter(None, (choice[key].text for key in ("rev", "tag", "branch", "ref"))), "")
        wanted = from_git(choice["git"].text, revision, choice["subdirectory"].text)
    else:
        wanted = f" @ {choice['url'].text}" if choice["url"] else specifier(choice.text or choice["version"].text)
    bounds = re.findall(r"([<>=!~]+)([^,]+)", specifier(choice["python"].text))
    markers = [f"python_{'full_' * (version.count('.') > 1)}version {sign} '{version}'" for sign, version in bounds]
    markers += [f"sys_platform == '{platform}'" for platform in choice["platform"].lines]
    markers += [f"sys_platform {test}" for test in choice["sys_platform"].lines]
    markers += [f"({marker})" for marker in choice["markers"].lines]
    return f"{name}{extras}{wanted}" + f" ; {' and '.join(markers)}" * bool(markers)


def specifier(constraint: str) -> str:
    """Poetry's constraint as a standard one. Empty for alternatives, which that cannot hold."""
    parts = []
    for sign, version in re.findall(r"([\^~<>=!]*) *(\d[\w.*+!]*)", "" if "|" in constraint else constraint):
        if sign not in ("^", "~"):
            parts.append(f"{'==' if sign in ('', '=') else sign}{version}")
            continue
        numbers = [int(number) for number in re.findall(r"(?:^|\.)(\d{1,9})", version)]
        first = next((place for place, number in enumerate(numbers) if number), len(numbers) - 1)
        kept = first if sign == "^" else min(1, len(numbers) - 1)
        parts += [f">={version.removesuffix('.*')}", "<" + ".".join(map(str, [*numbers[:kept], numbers[kept] + 1]))]
    return ",".join(parts)
