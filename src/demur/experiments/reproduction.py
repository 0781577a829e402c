"""Run a reviewer's reproduction. It is proven when it flips."""

from collections.abc import Sequence

from demur.core.finding import Proof
from demur.core.pin import EXECUTABLE, SYMLINK, Edit, Tree
from demur.core.report import Reproduction
from demur.core.rules.paths import stays_inside
from demur.core.runs import Evidence, Run, RunJob
from demur.experiments.results import broken_by
from demur.repo.git import Repository
from demur.repo.masking import MASK, restored
from demur.sandbox.bench import Bench
from demur.stacks import is_oracle

MAX_SECONDS = 120


class Refused(Exception):
    """The reproduction or its fix breaks a rule, and is not run."""


def prove(
    bench: Bench, evidence: Evidence, reproduction: Reproduction, label: str, earlier: Sequence[Reproduction] = ()
) -> Proof:
    """`earlier` are reproductions from earlier rounds that pass on the head, and that a fix must not break."""
    change = bench.change
    head = attempt(bench, reproduction, change.head, label)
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
        fixed = attempt(bench, reproduction, change.head.edited(*fix), f"{label} with its fix")
        if fixed.exit_code == 0:
            breaks = broken_by(bench, evidence, fix) + tuple(
                f"the earlier reproduction `{old.command}`"
                for old in earlier
                if attempt(bench, old, change.head.edited(*fix), "an earlier reproduction").exit_code != 0
            )
            reason = "fails now, passes with the fix" + (f", which breaks {breaks[0]}" if breaks else "")
            return Proof("fix", reason, head, fixed, breaks, _also_on_base(bench, reproduction, fix, head, label))
        unfixed = "it fails with its fix too"

    base = attempt(bench, reproduction, change.base, f"{label} on the base")
    if base.exit_code == 0:
        return Proof("base", "fails now, passes on the base", head, base)
    if unrun := next((run for run in (fixed, base) if run and run.problem), None):
        return Proof(None, f"it fails on the change, and its control was not run: {unrun.problem}", head, unrun)
    return Proof(None, f"its reproduction fails on the base too, and {unfixed}", head, base)


def attempt(bench: Bench, reproduction: Reproduction, tree: Tree, label: str) -> Run:
    taken = bench.change.repository.modes(tree)
    for file in reproduction.files:
        if not stays_inside(file.path):
            return Run(None, problem=f"{file.path} is not a path inside the snapshot")
        if file.path in taken:
            return Run(None, problem=f"{file.path} would replace an existing file")
    files = (Edit(file.path, runnable(file.content).encode(), EXECUTABLE) for file in reproduction.files)
    timeout = min(MAX_SECONDS, bench.policy.tests.timeout)
    return bench.runner.run(RunJob(tree.edited(*files), runnable(reproduction.command), timeout, untrusted=True), label)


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
        for ending in ("\n", "\r\n"):  # a model writes LF whatever the file has, and has seen it masked
            old, new = restored(step.old.replace("\n", ending), text, step.new.replace("\n", ending))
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


def _also_on_base(bench: Bench, reproduction: Reproduction, fix: Sequence[Edit], head: Run, label: str) -> bool:
    """Whether the same fix to untouched files makes the same reproduction flip on the base."""
    change = bench.change
    if {edit.path for edit in fix} & {file.path for file in change.files}:
        return False
    before = attempt(bench, reproduction, change.base, f"{label} on the base")
    if before.exit_code == 0 or before.problem or before.timed_out != head.timed_out:
        return False
    return attempt(bench, reproduction, change.base.edited(*fix), f"{label} on the fixed base").exit_code == 0
