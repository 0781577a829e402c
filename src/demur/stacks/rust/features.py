"""The features with which a project runs its tests. Code behind any other feature is not even compiled."""

import re
from collections.abc import Iterable, Iterator

from demur.stacks.common.project import Project
from demur.stacks.common.stack import LeftOut
from demur.stacks.common.workflows import lines_anywhere, lines_running
from demur.stacks.rust.conditions import Condition, features_in
from demur.stacks.rust.members import UNSTABLE, Member, enabled_by, members_of

FLAG = r"""(?<= )(?:--all-features|(?:--features|-F)[= ](?:[\w,/-]+|"[\w,/ -]+"|'[\w,/ -]+'))(?!\S)"""
_RUN = r"cargo (?:\+\S+ )?(?:(?:hack (?:\S+ )*?|all-features )?(?:test|nextest run)|test-all-features|llvm-cov)"
_NO_DEFAULT = "--no-default-features"
_OTHER_TOOLCHAIN = r"\+nightly|--target\b|-Z"
# A run of one part, or one that needs more than the usual toolchain, does not say what the whole suite is run with.
_SPECIAL = rf"{_OTHER_TOOLCHAIN}|\$|--manifest-path|-p |--package|--test |--doc\b"
_IN_TURN = r"--each-feature|--feature-powerset|(?<!--)all-features"
_SKIPPED = r"--(?:exclude-features|skip|mutually-exclusive-features)[= ]\S+"
_SETS_VARIABLES = re.compile(r"\.?ci/.*|(\.[\w/]+/)?[^/]+\.ya?ml|(?i:make|just)file")

_Conditions = set[tuple[Member, Condition]]


def flags_of(project: Project) -> list[str]:
    """The flags of the project's first plain run of its tests that has any, less the features that need nightly."""
    root = Member(project)
    unstable = root.unstable()
    for line in lines_running(project, _RUN):
        flags = re.findall(FLAG, line)
        if re.search(_SPECIAL, line) or _NO_DEFAULT in line:
            continue
        if re.search(_IN_TURN, line):  # one run with them all stands for the many
            flags = _all_but(unstable | root.exclusive() | _words_in(_SKIPPED, line), root)
        elif unstable and "--all-features" in flags:
            flags = _all_but(unstable, root)
        elif UNSTABLE.search(" ".join(flags)) or unstable & _words_in(FLAG, line):
            continue
        if flags:
            return flags
    return []


def left_out(project: Project, commands: str, command: str) -> Iterator[LeftOut]:
    """Grouped by the runs of `command` that take them in. The last group has those that none does."""
    members = members_of(project)
    waiting = {(member, condition) for member in members for condition in member.conditions()}
    for line in re.findall(rf"{_RUN}.*", commands):
        waiting -= _met_by(line, waiting, members)
    for flags in _further_flags(project, waiting) if waiting else ():
        met = _met_by(flags, waiting, members)
        # Every developer runs it with no flags, so there any code that is new to the compiler is reason enough.
        if _tests_behind(met) or (met and not flags):
            waiting -= met
            yield LeftOut(_tests_behind(met), f"{command} {flags}".strip())
    if files := _tests_behind(waiting):
        yield LeftOut(files)


def _met_by(flags: str, conditions: _Conditions, members: list[Member]) -> _Conditions:
    asked = set(re.findall(r"[\w/-]+", " ".join(re.findall(FLAG, f" {flags}"))))
    if "--all-features" in asked:
        asked = {name for member in members for name in member.features()}
    enabled = enabled_by(asked if _NO_DEFAULT in flags else {*asked, "default"}, members)
    return {(member, condition) for member, condition in conditions if condition.may_hold(enabled[member])}


def _tests_behind(conditions: _Conditions) -> list[str]:
    return sorted({path for _, condition in conditions for path in condition.tests})


def _further_flags(project: Project, waiting: _Conditions) -> list[str]:
    """No flag; then every feature that tests wait for and the project tests with; then the project's own choices."""
    lines = [line for line in lines_anywhere(project, _RUN) if not re.search(_OTHER_TOOLCHAIN, line)]
    said = "\n".join(lines)
    takes_all = re.search(rf"{_IN_TURN}|--all-features", said)
    named, wanted = _words_in(".+", said), []
    if re.search(r"\$|\{\{", said):  # most often the entries of a matrix
        setting = filter(_SETS_VARIABLES.fullmatch, project.sources.paths)
        named |= _words_in(".+", " ".join(map(project.sources.text, setting)))
    for member in {member for member, _ in waiting}:
        needed = features_in(" ".join(each.text for owner, each in waiting if owner is member and each.tests))
        usable = (needed & member.features()) - member.unstable() - member.exclusive() - _words_in(_SKIPPED, said)
        prefix = "" if member.folder == "." else f"{member.name}/"
        wanted += [prefix + name for name in usable if takes_all or name in named]
    plain = (line for line in lines if not re.search(rf"{_SPECIAL}|{_IN_TURN}|--all-features", line))
    own = (" ".join(re.findall(rf"{FLAG}|{_NO_DEFAULT}|--(?:lib|tests)\b", line)) for line in plain)
    unstable = Member(project).unstable()
    return ["", *_flag(sorted(wanted)), *(flags for flags in own if not unstable & _words_in(".+", flags))]


def _words_in(pattern: str, text: str) -> set[str]:
    return set(re.findall(r"[\w-]+", " ".join(re.findall(pattern, text))))


def _all_but(unwanted: set[str], member: Member) -> list[str]:
    unwanted = {"default", *member.with_users(unwanted)}
    return _flag(name for name in member.declared if name not in unwanted)


def _flag(features: Iterable[str]) -> list[str]:
    plain = [name for name in features if re.fullmatch(r"\w[\w/-]*", name)]
    return [f"--features {','.join(plain)}"] if plain else []
