"""Records hold no code, so what a report shows of it is read again from the pinned trees."""

import os
from collections.abc import Iterator

from demur.core.errors import UsageError
from demur.core.finding import Finding
from demur.core.objection import ProposedTest
from demur.core.outcome import Outcome
from demur.core.pin import EXECUTABLE, REGULAR, Edit, ShownCode, Tree
from demur.core.rules.paths import stays_inside
from demur.experiments.reproduction import Refused, fix_edits, runnable
from demur.repo.diff import changed_files, patch_between
from demur.repo.files import decode
from demur.repo.git import Repository
from demur.repo.limits import MAX_FILE_BYTES
from demur.repo.line_endings import line_ending
from demur.repo.masking import masked
from demur.repo.secrets import learn_changed
from demur.stacks import is_code, kind_of
from demur.stacks.common.regression import as_tests


def shown_code_of(repository: Repository | None, outcome: Outcome) -> ShownCode | None:
    """None when git no longer has the trees: nothing refers to a working tree's, so `git gc` prunes it in time."""
    if not repository:
        return None
    try:
        _, diffs = changed_files(repository, outcome.pin.base, outcome.pin.tree)
    except UsageError:
        return None
    paths = {raised.path for raised in outcome.objections if raised.path and raised.line}
    paths |= {finding.path for finding in outcome.findings if finding.path and finding.line}
    cited = {path: repository.read(Tree(outcome.pin.tree), path) for path in paths}
    learn_changed(repository, outcome.files)
    sources = {path: decode(content) for path, content in cited.items() if content and len(content) < MAX_FILE_BYTES}
    return masked(ShownCode(diffs, sources))


def patch_adding(test: ProposedTest) -> bytes:
    """The sandbox chose its path, which must therefore be checked."""
    if not stays_inside(test.path) or kind_of(test.path) != "test":
        raise UsageError(f"{test.path} is no place for a test.", "Copy the calls from `demur show ID`.")
    return patch_between([], [Edit(os.path.normpath(test.path), test.content.encode(), REGULAR)], 3)


def tests_keeping(repository: Repository, head: Tree, finding: Finding) -> Iterator[list[Edit]]:
    """The ways to keep a finding's reproduction as a test, each as the files that the head does not have yet."""
    paths = repository.modes(head)
    ending = line_ending(repository.text(head, finding.path or "") or "")
    for files in as_tests(finding, paths, lambda path: repository.text(head, path) or ""):
        edits = []
        for file in (file for file in files if file.path not in paths):
            text, is_program = runnable(file.content), file.content.startswith("#!")
            if kind_of(file.path) == "test" and is_code(file.path) and not is_program:
                text = text.replace("\r\n", "\n").replace("\n", ending)
            edits.append(Edit(file.path, text.encode(), EXECUTABLE if is_program else REGULAR))
        yield edits


def patch_of(repository: Repository | None, outcome: Outcome, finding: Finding) -> bytes:
    """The reproduction as a test, and its fix."""
    reproduction, head = finding.reproduction, Tree(outcome.pin.tree)
    if not reproduction or not (reproduction.files or reproduction.fix):
        raise UsageError(f"{finding.id} has no reproduction file and no fix.", f"Read it: `demur show {finding.id}`.")
    if not repository or not repository.peeled(head.hash, "tree"):
        raise UsageError("git no longer has the tree that was reviewed.", "Review again, and ask for the patch then.")
    modes = repository.modes(head)
    try:
        taken = () if finding.carried else modes  # an earlier patch may have added them
        if astray := [file.path for file in reproduction.files if file.path in taken or not stays_inside(file.path)]:
            raise Refused(f"{astray[0]} is not a new file inside the tree")
        fix = fix_edits(repository, head, reproduction)
    except Refused as refusal:
        raise UsageError(f"{finding.id} makes no patch: {refusal}.", f"Read it: `demur show {finding.id}`.") from None
    before = [Edit(os.path.normpath(edit.path), repository.read(head, edit.path), modes[edit.path]) for edit in fix]
    after = [Edit(os.path.normpath(edit.path), edit.content, modes[edit.path]) for edit in fix]
    after += next(tests_keeping(repository, head, finding))
    learn_changed(repository, outcome.files)
    masked([decode(edit.content or b"") for edit in before])  # a hunk may show a key without its first line
    for context in (3, 1):  # a masked line would not apply
        patch = patch_between(before, after, context)
        if masked(decode(patch)) == decode(patch):
            return patch
    raise UsageError(
        "The patch would show a secret that stands by the fix.", f"Make it by hand: `demur show {finding.id}`."
    )
