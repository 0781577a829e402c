"""Where a workspace's crates come from, and how to download them."""

import json
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from demur.stacks.common.environment import Recipe
from demur.stacks.common.parsing import Parsed, parse_toml, read_file
from demur.stacks.common.project import Project

_CONFIGS = (".cargo/config.toml", ".cargo/config")
# The only settings that a download gets from the project. Others can name a program to run.
_SOURCE_KEYS = {
    "source": ("replace-with", "registry", "git", "branch", "tag", "rev"),
    "registries": ("index",),
}
_ADDRESS_KEYS = ("git", "index", "registry-index", "source")
_DEFAULT_REGISTRY = r"https://github\.com/rust-lang/crates\.io-index"
_TARGET_FOLDERS = {"bin": "src/bin", "test": "tests", "example": "examples", "bench": "benches"}


def user_sources() -> str:
    """The user's mirrors, without logins. Cargo finds a download only under the address that it came from."""
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    config = read_file(home / "config.toml") or read_file(home / "config")
    return re.sub(r"(?<=://)[^/\s]*:[^/\s]*@", "", _sources(config))  # `git@` in an address is no login


def recipe(project: Project) -> Recipe | None:
    """`cargo fetch`, which sees only the manifests, the lock file and the addresses in the project's settings."""
    if not project.has("Cargo.toml"):
        return None
    above = project.above()
    configs = {each.path(name): each.text(name) for each in above for name in _CONFIGS if each.has(name)}
    sources = [source for text in configs.values() for _, source in parse_toml(text)["source"].items()]
    if any(source["directory"] or source["local-registry"] for source in sources):
        return None
    # Any other crate in the tree may be a dependency by its path.
    inputs = project.sources.files_named("Cargo.toml", "Cargo.lock")
    documents = {path: parse_toml(project.sources.text(path)) for path in (*inputs, *configs)}
    files = {stub: "" for path in inputs if path.endswith(".toml") for stub in _targets(path, documents[path])}
    files |= {path: _sources(text) for path, text in configs.items()} | {"~/.cargo/config.toml": user_sources()}
    registries = sorted({address for document in documents.values() for address in _addresses(document)})
    download = f"CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS=cargo:token {_toolchain(above)}cargo fetch"
    return Recipe(inputs, download, registries=tuple(registries), files=files)


def _toolchain(above: list[Project]) -> str:
    """Variables that choose the project's version of Rust, since each keeps its downloads in its own way."""
    text = next(filter(None, (each.text("rust-toolchain", "rust-toolchain.toml") for each in above)), "")
    channel = parse_toml(text)["toolchain.channel"].text or text.strip()
    is_name = re.fullmatch(r"\w[\w.-]*", channel)
    return f"RUSTUP_AUTO_INSTALL=0 RUSTUP_TOOLCHAIN=${{RUSTUP_TOOLCHAIN:-{channel}}} " if is_name else ""


def _sources(config: str) -> str:
    """Cargo's settings, cut down to the addresses that crates come from."""
    return "".join(
        f"{section}.{json.dumps(name)}.{key} = {json.dumps(value)}\n"
        for section, keys in _SOURCE_KEYS.items()
        for name, source in parse_toml(config)[section].items()
        for key, value in source.texts.items()
        if key in keys
    )


def _targets(path: str, manifest: Parsed) -> Iterator[str]:
    """The files without which Cargo will not read the manifest."""
    names = [(folder, target["name"].text) for kind, folder in _TARGET_FOLDERS.items() for target in manifest[kind]]
    names += [("src", "lib"), ("src/bin", manifest["package.default-run"].text)]
    names += [("", "build")] * bool(manifest["package.links"])
    for folder, name in names:
        if manifest["package"] and re.fullmatch(r"[\w-]+", name):
            yield posixpath.join(posixpath.dirname(path), folder, f"{name}.rs")


def _addresses(document: Parsed) -> Iterator[str]:
    """The registries and repositories that a manifest, lock file or settings file names."""
    waiting: list[tuple[str, object]] = [("", document.value)]
    for key, value in waiting:
        if isinstance(value, dict):
            waiting += (item for item in value.items() if item[0] != "metadata")
        elif isinstance(value, list):
            waiting += (("", each) for each in value)
        elif isinstance(value, str) and (key in _ADDRESS_KEYS or (key == "registry" and ":" in value)):
            address = re.sub(r"^(git|registry|sparse)\+|(\.git)?/?([?#].*)?$", "", value)
            if not re.fullmatch(_DEFAULT_REGISTRY, address):
                yield address
