"""Run a reviewer's reproduction. It is proven when it fails on the change, and passes with its fix or on the base."""

import re
from collections.abc import Sequence

from demur.core.finding import Proof
from demur.core.pin import EXECUTABLE, SYMLINK, Edit, Tree
from demur.core.report import Reproduction
from demur.core.rules.paths import stays_inside
from demur.core.runs import Evidence, Run, RunJob
from demur.experiments.checks.suite import ended
from demur.experiments.compare import Tests, compare, passing
from demur.repo.git import Repository
from demur.repo.line_endings import line_ending
from demur.repo.masking import MASK, restored
from demur.repo.pin import Change
from demur.sandbox.runner import Runner
from demur.stacks import is_oracle

MAX_SECONDS = 120


class Refused(Exception):
    """The reproduction or its fix breaks a rule, and is not run."""


def prove(
    change: Change,
    runner: Runner,
    evidence: Evidence,
    reproduction: Reproduction,
    label: str,
    earlier: Sequence[Reproduction] = (),
    try_base: bool = False,
) -> Proof:
    """`earlier` are reproductions from earlier rounds that pass on the head, and that a fix must not break.

    With `try_base`, it is run on the base even if its fix has proven it.
    """
    head = attempt(runner, reproduction, change.head, label)
    if head.problem:
        return Proof(None, f"not run: {head.problem}", head)
    if head.exit_code == 0:
        return Proof(None, "its reproduction passes on the change", head)

    try:
        fix, unfixed = fix_edits(change.repository, change.head, reproduction), "it has no fix"
    except Refused as refusal:
        fix, unfixed = (), str(refusal)
    fixed = None
    if fix:
        variant = change.head.edited(*fix)
        fixed = attempt(runner, reproduction, variant, f"{label} with its fix")
        if fixed.exit_code == 0:
            breaks = broken_by(runner, evidence, variant) + tuple(
                f"the earlier reproduction `{old.command}`"
                for old in earlier
                if attempt(runner, old, variant, "an earlier reproduction").exit_code != 0
            )
            reason = "fails now, passes with the fix" + (f", which breaks {breaks[0]}" if breaks else "")
            is_old = _also_on_base(change, runner, reproduction, fix, head, label)
            is_new = try_base and attempt(runner, reproduction, change.base, f"{label} on the base").exit_code == 0
            return Proof("fix", reason, head, fixed, breaks, also_on_base=is_old, passes_on_base=is_new)
        unfixed = "it fails with its fix too"

    base = attempt(runner, reproduction, change.base, f"{label} on the base")
    if base.exit_code == 0:
        return Proof("base", "fails now, passes on the base", head, base)
    if unrun := next((run for run in (fixed, base) if run and run.problem), None):
        return Proof(None, f"it fails on the change, and its control was not run: {unrun.problem}", head, unrun)
    return Proof(None, f"its reproduction fails on the base too, and {unfixed}", head, base, fixed=fixed)


def same_defect(change: Change, runner: Runner, one: Reproduction, other: Reproduction) -> bool | None:
    """They show one defect if every fix that works makes both pass, and two if each fix mends only its own."""
    label = "Comparing two findings"

    def mends(fixer: Reproduction, shown: Reproduction) -> bool:
        try:
            fix = fix_edits(change.repository, change.head, fixer)
        except Refused:
            return False
        return bool(fix) and attempt(runner, shown, change.head.edited(*fix), label).exit_code == 0

    heads = (attempt(runner, each, change.head, label) for each in (one, other))
    if any(run.problem or run.exit_code == 0 for run in heads):
        return None
    crossed = [mends(fixer, shown) for fixer, shown in ((one, other), (other, one)) if mends(fixer, fixer)]
    return True if crossed and all(crossed) else False if crossed == [False, False] else None


def broken_by(runner: Runner, evidence: Evidence, variant: Tree) -> tuple[str, ...]:
    """The tests and commands that passed on the head, and no longer do on a tree that a reviewer edited."""
    broken = []
    for check, head in zip(evidence.checks, evidence.head, strict=True):
        difference = compare(head, variant, Tests(runner, check, untrusted=True))
        if passing(head) and (difference.could_not_run or difference.is_worse):
            has_report = not difference.could_not_run and ended(difference.after) and difference.after.tests
            lost = difference.lost if has_report else []
            broken += sorted(test.id for test in lost) or [check.name]
    return tuple(broken)


def attempt(runner: Runner, reproduction: Reproduction, tree: Tree, label: str) -> Run:
    taken = runner.repository.modes(tree)
    for file in reproduction.files:
        if not stays_inside(file.path):
            return Run(None, problem=f"{file.path} is not a path inside the snapshot")
        if file.path in taken:
            return Run(None, problem=f"{file.path} would replace an existing file")
    files = (Edit(file.path, runnable(file.content).encode(), EXECUTABLE) for file in reproduction.files)
    timeout = min(MAX_SECONDS, runner.policy.tests.timeout)
    return runner.run(RunJob(tree.edited(*files), runnable(reproduction.command), timeout, untrusted=True), label)


def attempt_again(change: Change, runner: Runner, reproduction: Reproduction, id: str) -> Run:
    """On a later patch. The author may have added the reproduction to it, but the reviewer's version counts."""
    tree = change.head.edited(*(Edit(file.path, None) for file in reproduction.files))
    return attempt(runner, reproduction, tree, f"{id}'s reproduction")


def runnable(code: str) -> str:
    """A URL with the mask's brackets in it does not parse, so a plain word stands in for the password."""
    return code.replace(MASK, "secret") if f":{MASK}@" in code else code


def fix_edits(repository: Repository, head: Tree, reproduction: Reproduction) -> tuple[Edit, ...]:
    fixed: dict[str, bytes] = {}
    for step in reproduction.fix or ():
        if is_oracle(step.path) or step.path in (file.path for file in reproduction.files):
            raise Refused(f"its fix touches {step.path}, which judges the work")
        content = fixed.get(step.path) or repository.read(head, step.path)
        if content is None or repository.modes(head).get(step.path, SYMLINK) == SYMLINK:
            raise Refused(f"its fix edits {step.path}, which is not a file of the change's tree")
        text = content.decode(errors="surrogateescape")
        for ending in (line_ending(text), "\n", "\r\n"):  # a model ignores the file's, and has seen it masked
            old, new = (ending.join(re.split(r"\r?\n", part)) for part in (step.old, step.new))
            old, new = restored(old, text, new)
            if old in text:
                break
        if text.count(old) != 1:
            raise Refused(f"the text that its fix replaces is not in {step.path} exactly once")
        fixed[step.path] = text.replace(old, new).encode(errors="surrogateescape")
    return tuple(Edit(path, content) for path, content in fixed.items())


def fails_alike(one: Run, other: Run) -> bool:
    """Line numbers, times and addresses may differ."""
    first, second = ("".join(char for char in run.output if not char.isdigit()) for run in (one, other))
    return (one.exit_code, first) == (other.exit_code, second)


def _also_on_base(
    change: Change, runner: Runner, reproduction: Reproduction, fix: Sequence[Edit], head: Run, label: str
) -> bool:
    """Whether the same fix to untouched files makes the same reproduction flip on the base."""
    if {edit.path for edit in fix} & {file.path for file in change.files}:
        return False
    before = attempt(runner, reproduction, change.base, f"{label} on the base")
    if before.exit_code == 0 or before.problem or before.timed_out != head.timed_out:
        return False
    return attempt(runner, reproduction, change.base.edited(*fix), f"{label} on the fixed base").exit_code == 0
