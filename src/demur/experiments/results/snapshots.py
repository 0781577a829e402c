"""Object to a run that judged other files than the change's: it edited its snapshot, or lacked a submodule."""

import posixpath
from collections.abc import Iterator

from demur.core.objection import Objection, objection
from demur.core.policy import Check
from demur.core.runs import SuiteRun
from demur.experiments.checks.suite import run_check
from demur.sandbox.bench import Bench
from demur.sandbox.checkouts import UPDATE_SUBMODULES
from demur.stacks import kind_of


def snapshot_objections(bench: Bench, check: Check, head: SuiteRun) -> Iterator[Objection]:
    if paths := _newly_edited(bench, check, head):
        more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        message = f"{check.name} rewrites {paths[0]}{more}, which it leaves alone on the base"
        action = f"Run `{check.command}` in the checkout, and keep its edits as part of the change."
        subject, detail = f"{check.name} rewrites files", "\n".join(paths)
        yield objection("tests_failed", message, action, path=paths[0], subject=subject, detail=detail)
    for path in head.run.absent_submodules:
        if head.run.exit_code or "test" in map(kind_of, _naming(bench, path)):
            message = f"{check.name} ran without the submodule {path}, which is not checked out"
            yield objection("tests_not_run", message, UPDATE_SUBMODULES, subject=f"submodule {path}")


def _newly_edited(bench: Bench, check: Check, head: SuiteRun) -> list[str]:
    """Many suites and builds rewrite a tracked file on every tree, such as a report, and that is nobody's fault."""
    if not head.run.edited:
        return []
    base = run_check(bench, check, bench.change.base).run
    old_paths = {file.path: file.old_path for file in bench.change.files}
    if base.exit_code is None:  # there is nothing to compare with, so only the change's own files count
        return [path for path in head.run.edited if path in old_paths]
    excused = set(base.edited)
    return [path for path in head.run.edited if old_paths.get(path, path) not in excused]


def _naming(bench: Bench, submodule: str) -> list[str]:
    return bench.change.repository.mentioning(bench.change.head.hash, posixpath.basename(submodule))
