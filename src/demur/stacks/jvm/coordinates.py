"""The dependencies and repositories that a Gradle build spells out, read without running its scripts."""

import re
from collections.abc import Iterator

from demur.stacks.common.parsing import Parsed, parse_toml

_QUOTED = r"""["']([^"'\s]+)["']"""
# Each gives the parts of a coordinate: as one string, or as named arguments.
_LIBRARIES = (
    r"""["']([\w.-]+):([\w.-]+)(?::([^"'\s:@]+))?["']""",
    rf"group *[:=] *{_QUOTED}, *name *[:=] *{_QUOTED}(?:, *version *[:=] *{_QUOTED})?",
)
_PLUGIN = rf"\bid[ (]+{_QUOTED}[ ).]+version[ (]+{_QUOTED}"
_ASSIGNMENT = r"""(?m)(\w+)["']?\]? *[=:,] *["']?(\d[\w.+-]*)["']?[ \t,;)\]]*(?://.*)?$"""
_REPOSITORY = r"""\bmaven\s*(?:\(|\{[^{}]*?\b(?:url|setUrl))[\s=(]*(?:url *= *)?(?:uri\()?["'](https?://[^"'\s$]+)"""
_PUBLISHING = r"(?ms)^([ \t]*)publishing *\{ *$.*?^\1\}"


def coordinates_in(files: dict[str, str]) -> list[str]:
    """Each as `group:name:version`, or `group:name` where a platform gives the version. Some may be no dependency."""
    scripts = "\n".join(text for path, text in files.items() if not path.endswith(".toml"))
    versions = dict(re.findall(_ASSIGNMENT, scripts))
    scripts = re.sub(r"\$\{?(?:\w+\.)*(\w+)\}?", lambda use: versions.get(use[1], "$"), scripts)
    found = [parts for pattern in _LIBRARIES for parts in re.findall(pattern, scripts)]
    found += (_marker(*plugin) for plugin in re.findall(_PLUGIN, scripts))
    found += (parts for path in files if path.endswith(".toml") for parts in _catalog(parse_toml(files[path])))
    joined = (":".join(filter(None, parts)) for parts in found)
    return sorted({each for each in joined if re.fullmatch(r"[\w.-]+:[\w.-]+(:[\w.+-]+)?", each)})


def repositories_in(files: dict[str, str]) -> list[str]:
    """The URLs that the build names for its dependencies, in its order."""
    return list(dict.fromkeys(re.findall(_REPOSITORY, re.sub(_PUBLISHING, "", "\n".join(files.values())))))


def _catalog(catalog: Parsed) -> Iterator[tuple[str, ...]]:
    versions = catalog["versions"].texts

    def version(entry: Parsed) -> str:
        return entry["version"].text or versions.get(entry["version.ref"].text, "")

    for _, entry in catalog["libraries"].items():
        yield entry.text or entry["module"].text, entry["group"].text, entry["name"].text, version(entry)
    for _, entry in catalog["plugins"].items():
        name, _, stated = entry.text.partition(":")
        yield _marker(name or entry["id"].text, stated or version(entry))


def _marker(plugin: str, version: str) -> tuple[str, ...]:
    """The coordinate under which Gradle looks a plugin up."""
    return plugin, f"{plugin}.gradle.plugin", version
