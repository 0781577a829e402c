"""The features with which a project runs its tests. Code behind any other feature is not even compiled."""

import re

from demur.stacks.common.parsing import parse_toml
from demur.stacks.common.project import Project
from demur.stacks.common.workflows import lines_running

FLAG = r"""(?<= )(?:--all-features|(?:--features|-F)[= ](?:[\w,/-]+|"[\w,/ -]+"|'[\w,/ -]+'))(?!\S)"""
_RUN = r"cargo (?:\+\S+ )?(?:(?:hack (?:\S+ )*?|all-features )?(?:test|nextest run)|test-all-features|llvm-cov)"
# A run of one part, or one that needs more than the usual toolchain, does not say what the whole suite is run with.
_SPECIAL = r"\+nightly|\$|--no-default-features|--target\b|--manifest-path|-p |--package|--test |--doc\b|-Z"
_IN_TURN = r"--each-feature|--feature-powerset|(?<!--)all-features"
_LEFT_OUT = r"--(?:exclude-features|skip|mutually-exclusive-features)[= ]\S+"
_UNSTABLE = r"(?i)nightly|unstable|simd|rustc.dep"
_NEEDS_NIGHTLY = r"#!\[cfg_attr\(([^\]]*?),\s*feature\("
_REFUSED = r"#\[cfg\(([^\]]*)\]\s*compile_error!"


def flags_of(project: Project) -> list[str]:
    """The flags of the project's first plain run of its tests that has any, less the features that need nightly."""
    declared = {name: needs.lines for name, needs in parse_toml(project.text("Cargo.toml"))["features"].items()}
    roots = project.text(*project.having(r"(^|/)src/(lib|main)\.rs$"))
    unstable = _named_in(_NEEDS_NIGHTLY, roots) | {name for name in declared if re.search(_UNSTABLE, name)}
    for line in lines_running(project, _RUN):
        flags = re.findall(FLAG, line)
        if re.search(_SPECIAL, line):
            continue
        if re.search(_IN_TURN, line):  # one run with them all stands for the many
            left_out = set(re.findall(r"[\w-]+", " ".join(re.findall(_LEFT_OUT, line))))
            flags = _all_but(unstable | left_out | _named_in(_REFUSED, roots), declared)
        elif unstable and "--all-features" in flags:
            flags = _all_but(unstable, declared)
        elif re.search(_UNSTABLE, named := " ".join(flags)) or unstable & set(re.findall(r"[\w-]+", named)):
            continue
        if flags:
            return flags
    return []


def _named_in(attribute: str, source: str) -> set[str]:
    return set(re.findall(r'feature *= *"([^"]+)"', " ".join(re.findall(attribute, source))))


def _all_but(unwanted: set[str], declared: dict[str, list[str]]) -> list[str]:
    """The flag for every feature that is not unwanted, and that switches on none which is."""
    while more := {name for name, needs in declared.items() if unwanted.intersection(needs)} - unwanted:
        unwanted = unwanted | more
    wanted = [name for name in declared if name not in {"default", *unwanted} and re.fullmatch(r"\w[\w-]*", name)]
    return [f"--features {','.join(wanted)}"] if wanted else []
