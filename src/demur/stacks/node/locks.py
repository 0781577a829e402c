"""Versions and addresses: those in a lock file, and npm's ranges of versions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from demur.stacks.common.declared import Package
from demur.stacks.common.parsing import Parsed, parse_json

_NAME = r"(?:@[\w.~-]+/)?[\w.~-]+"
_VERSION = r"\d+\.\d+\.\d+(?:-[a-zA-Z\d.-]+)?"
_ENTRIES = (
    rf"""(?m)^  ['"]?/?({_NAME})[@/]({_VERSION})""",  # pnpm
    rf"""(?m)^"?(?:{_NAME}@npm:)?({_NAME})@.*: *\n(?:  name .*\n)?  version "({_VERSION})""",  # Yarn 1
    rf"""(?m)^  resolution: "({_NAME})@npm:({_VERSION})""",  # later Yarns
    rf"""(?m)^    "[^"]+": \["({_NAME})@({_VERSION})""",  # Bun
)
_ADDRESS = r"""(?<![\w+.-])(?:[a-z][\w+.-]{0,20}://|git@(?=[a-z][\w.-]*\.[a-z]+:)|(?:github|gitlab|bitbucket|gist|exec):(?=\S))[^\s'",}\]]+"""
_RESOLVED = r"""(?:resolved "|tarball: )([^\s"},]+)"""  # Yarn 1 and pnpm
_COMPARATOR = r"(\^|~>?|[<>]=?|=)? *v?(\d{1,9})(?:\.(\d{1,9}|[x*]))?(?:\.(\d{1,9}|[x*]))?(?:[-+][\w.+-]+)?"


@lru_cache(4)
def versions_in(lock: str) -> dict[str, set[str]]:
    """The locked versions of each package, from the lock file of any package manager."""
    found = defaultdict(set)
    for name, version, _ in packages_in(lock):
        if release := release_of(version):
            found[name].add(release)
    return dict(found)


def packages_in(lock: str) -> list[Package]:
    """From the lock file of any package manager."""
    entries = [(name, entry["version"].text, entry["resolved"].text) for name, entry in _npm_entries(lock)]
    for pattern in () if entries else _ENTRIES:
        _, *split = re.split(pattern, lock)
        for name, version, rest in zip(split[::3], split[1::3], split[2::3], strict=True):
            address = re.search(_RESOLVED, rest.partition("\n\n")[0])
            entries.append((name, version, address[1] if address else ""))
    return [Package(name, version, _registry_of(name, version, address)) for name, version, address in entries]


def _registry_of(name: str, version: str, address: str) -> str:
    """The whole address, unless it is where a registry keeps this very package."""
    return address.partition(f"/{name}/-/{name.rpartition('/')[2]}-{version}.tgz")[0]


def release_of(version: str) -> str:
    """A version without a leading `v` or the part after `+`. Empty for what is no version."""
    match = re.match(rf"[v= ]*({_VERSION})", version)
    return match[1] if match else ""


def addresses_in_lock(lock: str) -> list[str]:
    if entries := [entry for _, entry in _npm_entries(lock)]:
        keys = ("resolved", "version", "dependencies", "devDependencies", "optionalDependencies")
        return addresses_in(" ".join(text for entry in entries for key in keys for text in entry[key].walk()))
    text = re.sub(r"(?m)^( +)deprecated:.*(?:\n\1 .*|\n(?=\n))*", "", lock)
    return [*addresses_in(text), *re.findall(r"(?m)^.*\\.*$", text)]  # an escape could spell any address


def addresses_in(text: str) -> list[str]:
    return re.findall(_ADDRESS, text, re.IGNORECASE)


def _npm_entries(lock: str) -> Iterator[tuple[str, Parsed]]:
    """Each package in npm's lock file, with its name. Before npm 7, the entries were nested."""
    parsed = parse_json(lock)
    flat = parsed["packages"].items()
    entries = [pair for pair in flat if "node_modules/" in pair[0]] if flat else parsed["dependencies"].items()
    for path, entry in entries:
        if isinstance(entry.value, dict):
            yield entry["name"].text or path.rpartition("node_modules/")[2], entry
            entries += [] if flat else entry["dependencies"].items()


def excludes(wanted: str, version: str) -> bool:
    """Whether the range surely rules the version out. A tag or an address rules out none; prereleases are ignored."""
    if not (match := re.match(r"v?(\d{1,9})\.(\d{1,9})\.(\d{1,9})", version)):
        return False
    numbers = tuple(map(int, match.groups()))
    for choice in re.sub(r"^npm:.+@", "", wanted).split("||"):
        bounds = re.sub(r"^\s*(\S+) - (\S+)", r">=\1 <=\2", choice)
        if re.sub(_COMPARATOR, "", bounds).strip() or all(
            _holds(operator, parts, numbers) for operator, *parts in re.findall(_COMPARATOR, bounds)
        ):
            return False
    return True


def series_below(wanted: str) -> list[str]:
    """The series, such as `18` or `20.3`, that the range rules out in favour of a later one."""
    bounds = [(int(major), int(minor or 0)) for major, minor in re.findall(r"(?<![\d.])(\d\d?)(?:\.(\d\d?))?", wanted)]
    allowed = [(major, minor) for major, minor in bounds if not excludes(wanted, f"{major}.{minor}.999")]
    majors = (str(major) for major in range(max(allowed, default=(0, 0))[0]))
    minors = (f"{major}.{each}" for major, minor in allowed for each in range(minor))
    return [series for series in (*majors, *minors) if excludes(wanted, f"{series}.999.999")]


def _holds(operator: str, parts: list[str], version: tuple[int, ...]) -> bool:
    bound = tuple(int(part) for part in parts if part.isdigit())
    own = version[: len(bound)]
    if operator.startswith(("^", "~")):
        fixed = next((at + 1 for at, part in enumerate(bound) if part), len(bound)) if operator == "^" else 2
        return own >= bound and own[:fixed] == bound[:fixed]
    return {">": own > bound, ">=": own >= bound, "<": own < bound, "<=": own <= bound}.get(operator, own == bound)
