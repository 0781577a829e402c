"""A tree's Cargo workspaces, where their crates come from, and how to download those."""

import json
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from demur.core.rules.paths import folders_above, is_within
from demur.stacks.common.environment import Recipe
from demur.stacks.common.project import Project

Table = dict[str, Any]

_CONFIGS = (".cargo/config.toml", ".cargo/config")
# The only settings that a download gets from the project. Others can name a program to run.
_SOURCE_KEYS = {
    "source": ("replace-with", "registry", "git", "branch", "tag", "rev"),
    "registries": ("index",),
}
_ADDRESS_KEYS = ("git", "index", "registry-index", "source")
_DEFAULT_REGISTRY = r"https://github\.com/rust-lang/crates\.io-index"
_TARGET_FOLDERS = {"bin": "src/bin", "test": "tests", "example": "examples", "bench": "benches"}


@lru_cache(256)
def parsed(text: str) -> Table:
    """Empty if it is not TOML, which Cargo will say."""
    import tomllib

    with suppress(ValueError, RecursionError):
        return tomllib.loads(text.removeprefix("\ufeff"))
    return {}


def table(parent: Table, name: str) -> Table:
    return found if isinstance(found := parent.get(name), dict) else {}


def includes(outer: Project, inner: Project) -> bool:
    """Whether `cargo test --workspace` in the outer crate's folder covers the inner one."""
    manifest = parsed(outer.text("Cargo.toml"))
    if "workspace" not in manifest:
        return "package" not in manifest
    excluded = (outer.path(name) for name in _list(table(manifest, "workspace"), "exclude", str))
    is_own_root = "workspace" in parsed(inner.text("Cargo.toml"))
    return not is_own_root and not any(is_within(inner.folder, folder) for folder in excluded)


def user_sources() -> str:
    """The user's mirrors, without logins. Cargo finds a download only under the address that it came from."""
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    for name in map(posixpath.basename, _CONFIGS):
        with suppress(OSError):
            return re.sub(r"(?<=://)[^/\s]*:[^/\s]*@", "", _sources((home / name).read_text("utf-8", "replace")))
    return ""


def recipe(project: Project) -> Recipe | None:
    """Of the project it sees only the manifests, the lock file and the addresses in its settings."""
    if not project.has("Cargo.toml"):
        return None
    above = [Project(project.sources, folder) for folder in folders_above(project.folder)]
    configs = {each.path(name): each.text(name) for each in above for name in _CONFIGS if each.has(name)}
    sources = [source for text in configs.values() for source in table(parsed(text), "source").values()]
    if any(isinstance(source, dict) and source.keys() & {"directory", "local-registry"} for source in sources):
        return None
    # Any other crate in the tree may be a dependency by its path.
    inputs = project.sources.files_named("Cargo.toml", "Cargo.lock")
    documents = {path: parsed(project.sources.text(path)) for path in (*inputs, *configs)}
    files = {stub: "" for path in inputs if path.endswith(".toml") for stub in _targets(path, documents[path])}
    files |= {path: _sources(text) for path, text in configs.items()} | {"~/.cargo/config.toml": user_sources()}
    registries = sorted({address for document in documents.values() for address in _addresses(document)})
    download = f"CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS=cargo:token {_toolchain(above)}cargo fetch"
    return Recipe(inputs, download, registries=tuple(registries), files=files)


def _toolchain(above: list[Project]) -> str:
    """The version that the project names, since each keeps its downloads in its own way. Never a path."""
    text = next(filter(None, (each.text("rust-toolchain", "rust-toolchain.toml") for each in above)), "")
    channel = str(table(parsed(text), "toolchain").get("channel", text.strip()))
    is_name = re.fullmatch(r"\w[\w.-]*", channel)
    return f"RUSTUP_AUTO_INSTALL=0 RUSTUP_TOOLCHAIN=${{RUSTUP_TOOLCHAIN:-{channel}}} " if is_name else ""


def _sources(config: str) -> str:
    settings = (
        (section, name, key, value)
        for section, keys in _SOURCE_KEYS.items()
        for name in table(parsed(config), section)
        for key, value in table(parsed(config)[section], name).items()
        if key in keys and isinstance(value, str)
    )
    return "".join(
        f"{section}.{json.dumps(name)}.{key} = {json.dumps(value)}\n" for section, name, key, value in settings
    )


def _targets(path: str, manifest: Table) -> Iterator[str]:
    """The files without which Cargo will not read the manifest."""
    names = [(at, target.get("name")) for kind, at in _TARGET_FOLDERS.items() for target in _list(manifest, kind, dict)]
    names += [("src", "lib"), ("src/bin", table(manifest, "package").get("default-run"))]
    names += [("", "build")] * ("links" in table(manifest, "package"))
    for folder, name in names:
        if "package" in manifest and isinstance(name, str) and re.fullmatch(r"[\w-]+", name):
            yield posixpath.join(posixpath.dirname(path), folder, f"{name}.rs")


def _addresses(document: Table) -> Iterator[str]:
    waiting: list[tuple[str, object]] = [("", document)]
    for key, value in waiting:
        if isinstance(value, dict):
            waiting += (item for item in value.items() if item[0] != "metadata")
        elif isinstance(value, list):
            waiting += (("", each) for each in value)
        elif isinstance(value, str) and (key in _ADDRESS_KEYS or (key == "registry" and ":" in value)):
            address = re.sub(r"^(git|registry|sparse)\+|(\.git)?/?([?#].*)?$", "", value)
            if not re.fullmatch(_DEFAULT_REGISTRY, address):
                yield address


def _list(parent: Table, name: str, kind: type) -> list[Any]:
    found = parent.get(name)
    return [each for each in found if isinstance(each, kind)] if isinstance(found, list) else []
