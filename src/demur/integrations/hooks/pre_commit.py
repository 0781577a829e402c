"""git's pre-commit hook, which checks the branch with what is staged."""

from pathlib import Path

from msgspec.structs import replace

from demur.core.options import Options
from demur.core.outcome import Outcome
from demur.pipeline.review import check
from demur.repo.branches import target_of
from demur.repo.commits import commit
from demur.repo.git import Repository
from demur.repo.pin import resolve, tree_of
from demur.repo.store.identity import case_name
from demur.repo.worktree import staged_tree
from demur.sandbox.progress import Progress


def check_staged(options: Options, progress: Progress) -> Outcome | None:
    """None for a first commit, a merge, or an index that is the same as the base: there is no change to check."""
    with Repository(Path(options.cwd)) as repository:
        if not repository.commit("HEAD") or repository.commit("MERGE_HEAD"):
            return None
        target = options.base or target_of(repository)
        base, _ = resolve(repository, target, None)
        if (tree := staged_tree(repository)) == tree_of(repository, base):
            return None
        # On the base, or a secret in an earlier commit would stop the `--amend` that takes it out.
        staged, case = commit(repository, tree, "Staged work\n", base), case_name(repository, base, None)
    return check(replace(options, base=target, head=staged, case=case), progress)
