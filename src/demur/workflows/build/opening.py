"""Set a build up. All that can be wrong with that is found here, before anything is paid for or recorded."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from demur.core.build import Build
from demur.core.errors import UsageError
from demur.core.events import Opened
from demur.core.options import Options
from demur.core.rules.seating import eligible
from demur.panel.roster import roster_of
from demur.panel.writers import choose_writer
from demur.pipeline.policy import policy_for
from demur.pipeline.recorded import writable
from demur.repo.commits import is_ancestor, is_checked_out
from demur.repo.git import Repository
from demur.repo.pin import pin_change
from demur.repo.store.case import Case
from demur.repo.store.files import locked
from demur.repo.store.state import read_case, state_folder
from demur.sandbox.bench import open_bench
from demur.sandbox.progress import Progress
from demur.workflows.build.ending import preview_command
from demur.workflows.build.site import Site, with_lane
from demur.workflows.build.status import build_of, lock_of
from demur.workflows.build.table import table


@contextmanager
def open_site(
    repository: Repository, new: Build, options: Options, progress: Progress, origin: Case | None
) -> Iterator[Site]:
    """`new` is used only if there is no record of it yet. A fix takes over the case of its `origin`."""
    state = state_folder(repository)
    with locked(lock_of(repository, new), lambda: progress.say(f"waiting for another run of {new.id}")):
        case = read_case(state, new.branch)
        stored = build_of(repository, new.branch)[1] if case.has_build else new
        config = str(Path(options.cwd, options.config).resolve()) if options.config else stored.config
        policy = policy_for(repository, stored.policy_base or stored.base, replace(options, config=config), progress)
        writer, roster = choose_writer(policy), roster_of(policy)
        same_family = options.same_family or stored.same_family or policy.review.same_family
        if not eligible(roster, [writer.family or ""], same_family):
            remedy = "List a reviewer of another family, or accept the writer's own with `--same-family`."
            raise UsageError("A build needs a reviewer that is independent of its writer.", remedy)
        if "preview" in table().patterns[stored.pattern].phases:
            preview_command(policy)
        stored = replace(_with_branch(repository, stored), config=config, same_family=same_family)
        with writable(repository, case) as case:
            if not case.history:
                case.append(Opened(new.branch))
            if origin and not case.has_build:
                case.inherit(origin)
        with open_bench(pin_change(repository, stored.base, stored.base), policy, state, progress) as bench:
            yield Site(bench, case, stored, writer, roster, same_family)


def _with_branch(repository: Repository, build: Build) -> Build:
    """Commits that a person added to the branch become part of the work."""
    lane, tip = build.trunk, repository.commit(f"refs/heads/{build.branch}")
    if is_checked_out(repository, build.branch):
        cause = f"{build.branch} is checked out, and a build never touches a checkout."
        raise UsageError(cause, "Switch away from it.")
    if not tip or is_ancestor(repository, tip, lane.head):
        return build
    if not is_ancestor(repository, lane.head, tip):
        remedy = f"Keep it under another name (`git branch -m {build.branch} NAME`), and run this again."
        raise UsageError(f"{build.branch} no longer holds the build's commits.", remedy)
    return with_lane(build, replace(lane, head=tip))
