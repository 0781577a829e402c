"""Rust: Cargo's workspaces, `cargo test` and nextest."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from demur.core.rules.paths import is_within
from demur.stacks.common.declared import Package
from demur.stacks.common.environment import Environment, Place, Precompiled, Recipe, Toolchain
from demur.stacks.common.locator import Locator
from demur.stacks.common.parsing import parse_toml
from demur.stacks.common.project import Project
from demur.stacks.common.runner import ARGUMENTS, RunPlan, Selection, TestRunner, names_of
from demur.stacks.common.stack import Commands, Files, LeftOut, Signs, Stack
from demur.stacks.common.workflows import lines_running
from demur.stacks.rust import conditions, crates, features, report

_FLAGS = rf"{features.FLAG}|(?<= )(?:--(?:workspace|all|no-default-features|release)|-p[= ][\w-]+)(?!\S)"
# Cargo goes by dates, so the result is made older than any file of a snapshot. The stubs' own programs are dropped.
_PRECOMPILE = r"""
keep_manifests ! \( -type f -name '*.rs' \)
find "$top" -type f -name '*.rs' -exec sh -c 'for stub; do echo "fn main() { }" > "$stub"; done' sh {} +
cargo test "$@" --no-run || test -d target  # a part is better than nothing
find target -type f -perm -100 ! -path '*/deps/*' ! -path '*/build/*' -delete
find target -exec touch -h -t 200001010000 {} +
"""
_NEXTEST_SETTINGS = {"~/.nextest.toml": '[profile.default.junit]\npath = "junit.xml"\n'}

_CARGO = r"cargo(?: [+-]\S+)*"
# These change only what is printed: they hide the tests' names, or part a failure from its message.
_PRINTING = r"[ \t]+(?:-q|--quiet|-v+|--verbose|--no-?capture|--show-output|--(?:format|color)[= ]\w+)(?![^\s;&|)])"


def _select(tests: Selection, _: Locator) -> list[str]:
    names = [] if any(test.name == "doctest" for test in tests) else names_of(tests, r"[\w:]+")
    return names and ["--", *names]


def _select_for_nextest(tests: Selection, _: Locator) -> list[str]:
    names = names_of(tests, r"\w+")
    return names and ["-E", f"test(/(^|::)({'|'.join(names)})$/)"]


class _CargoTest(TestRunner, frozen=True):
    def plan(self, command: str, end: int, locator: Locator, only: Selection) -> RunPlan:
        command = re.sub(rf"{_CARGO} (?:test|t)\b[^;&|\n]*", lambda own: re.sub(_PRINTING, "", own[0]), command)
        return super().plan(command, self.find(command)[0], locator, only)


class _Nextest(TestRunner, frozen=True):
    def plan(self, command: str, end: int, locator: Locator, only: Selection) -> RunPlan:
        settings = ' --tool-config-file "demur:$HOME/.nextest.toml"'
        always = () if re.search(r"--(fail-fast|ff|max-fail)\b", command) else self.always
        command = command[:end] + settings + command[end:]
        return TestRunner.plan(replace(self, always=always), command, end, locator, only)


_RUNNERS = (
    _CargoTest(
        "cargo",
        rf"{_CARGO} (?:test|t)(?!\S){ARGUMENTS}",
        report.read,
        _select,
        always=("--no-fail-fast",),
        prints=True,
        env={"CARGO_TERM_COLOR": "never", "CARGO_TERM_QUIET": "false", "CARGO_TERM_VERBOSE": "false"},
    ),
    _Nextest(
        "nextest",
        rf"{_CARGO} nextest (?:run|r)(?!\S){ARGUMENTS}",
        report.read_nextest,
        _select_for_nextest,
        always=("--no-fail-fast",),
        collect=("**/target/nextest/*/*.xml",),
    ),
)


class Rust(Stack):
    name = "cargo"
    programs = "cargo"
    builds_inner = True
    runners = _RUNNERS
    linters = "cargo (?:clippy|check|fmt(?=.* --check))"
    own_options = r"#\[(ignore)\b"
    variants = r"--(?:release|no-default-features|(?:include-)?ignored|all-targets|examples|benches|manifest-path)\b"
    files = Files(
        source="rs",
        manifests=("Cargo.toml",),
        tests=r"(^|/)(test_[^/]*|tests?)\.rs$",
        runner_settings=r"(^|/)(Cargo|nextest)\.toml$ (^|/)\.cargo/config(\.toml)?$",
        inline_tests="#[cfg(test)]",
        builds={"native": "rs"},
        runner_keys={
            "Cargo.toml": """test lib.test lib.doctest lib.harness package.autotests features.default profile.test
                workspace.members workspace.default-members workspace.exclude"""
        },
        preparations={"migrate": {"diesel.toml": "diesel migration run"}},
    )
    toolchain = Toolchain(
        managers={"RUSTUP_HOME": ".rustup"},
        readable=("RUSTUP_HOME",),
        installs=("toolchains/*/bin",),
        variables=("RUSTUP_TOOLCHAIN",),
        stores={".cargo/registry": ("CARGO_HOME/registry",), ".cargo/git": ("CARGO_HOME/git",)},
        package_stores=(".cargo/registry",),
        registry_variables=r"CARGO_(HTTP_(CAINFO|PROXY)|REGISTRIES_\w+_INDEX)",
        registry_files=(".cargo/credentials.toml", ".cargo/credentials"),
        offline={"CARGO_NET_OFFLINE": "true", "RUSTUP_AUTO_INSTALL": "0"},
    )
    signs = Signs(
        missing=r"no matching package named `([^`]+)|failed to (?:get|download) `([\w-]+)",
        not_downloaded=r"^error: (?:no matching package (?:named `[\w-]+` )?found$"
        r"|failed to (?:download|unpack package) `[\w-]+ v\d|failed to download replaced source "
        r"|failed to get `[\w-]+` as a dependency of |failed to load source for dependency `"
        r"|failed to select a version for (?:the requirement )?`[\w-]+[ `])",
        cut_short=r"process didn't exit successfully: .*\(signal.*",
        frames=r"^stack backtrace:(?s:.*)|^note: run with .*",
        heading="thread '.*panicked at",
    )

    def commands(self, project: Project) -> Commands:
        if project.has("Cargo.toml"):
            if any(conditions.TEST.search(project.text(path)) for path in project.having(r"\.rs$")):
                yield "tests", " ".join([_own_runner(project), "--workspace", *features.flags_of(project)])
            if project.having(r"^\.?clippy\.toml$") or "lints.clippy" in project.text("Cargo.toml"):
                yield "lint", "cargo clippy --workspace"

    def left_out(self, project: Project, commands: str) -> Iterator[LeftOut]:
        return features.left_out(project, commands, f"{_own_runner(project)} --workspace")

    def includes(self, outer: Project, inner: Project) -> bool:
        """Whether `cargo test --workspace` in the outer crate's folder covers the inner one."""
        manifest = parse_toml(outer.text("Cargo.toml"))
        if not manifest["workspace"]:
            return not manifest["package"]
        is_excluded = any(is_within(inner.folder, outer.path(name)) for name in manifest["workspace.exclude"].lines)
        return not is_excluded and not parse_toml(inner.text("Cargo.toml"))["workspace"]

    def workspace(self, project: Project) -> Project:
        return self.builder(project)

    def environment(self, project: Project, places: Sequence[Place]) -> Environment:
        if not project.has("Cargo.toml"):
            return Environment()
        return Environment(env={"~/.cargo/config.toml": crates.user_sources(), **_NEXTEST_SETTINGS})

    def locked(self, name: str, text: str) -> Iterator[Package]:
        for entry in parse_toml(text)["package"] if name == "Cargo.lock" else ():
            yield Package(entry["name"].text, entry["version"].text, entry["source"].text or "the workspace")

    def place_of(self, package: Package) -> str:
        return f"src/*/{package.name}-{package.version}"

    def recipe(self, project: Project) -> Recipe | None:
        return crates.recipe(project)

    def precompiled(self, project: Project, command: str, can_mount: bool) -> Precompiled | None:
        """Cargo's results are good only at the paths where they were built."""
        if not (can_mount and project.has("Cargo.toml")):
            return None
        if re.match(r"(make|just)\b", command):
            command = next((text for role, text in self.commands(project) if role == "tests"), "")
        if not re.search(r"\bcargo +(test|nextest)\b", command):
            return None
        flags = shlex.join(shlex.split(" ".join(re.findall(_FLAGS, command))))
        manifests = ("Cargo.toml", "Cargo.lock", "config.toml", "config", "rust-toolchain.toml", "rust-toolchain")
        rustup = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
        own = Path(project.sources.which("rustc") or "/").resolve()
        compilers = (own, rustup / "settings.toml", *rustup.glob("toolchains/*/bin/rustc"))
        return Precompiled(manifests, f"set -- {flags}{_PRECOMPILE}", project.path("target"), compilers)


def _own_runner(project: Project) -> str:
    """nextest skips the examples in documentation, so it is chosen only where the project uses nothing else."""
    used = {line.split()[1] for line in lines_running(project, "cargo (?:test|nextest)")}
    return "cargo nextest run" if used == {"nextest"} and project.sources.which("cargo-nextest") else "cargo test"


STACK = Rust()
