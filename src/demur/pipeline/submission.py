"""Pin what is to be reviewed, and open its case. Nothing after this reads a flag."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from demur.core.contract import Contract
from demur.core.events import Built
from demur.core.options import Options
from demur.core.pin import PAPERWORK, SYMLINK, ChangedFile, Edit
from demur.core.policy import Policy
from demur.core.record import digest
from demur.core.rules.paths import is_paperwork
from demur.pipeline.contract import contract_in_force, given_contract
from demur.pipeline.settings import Settings, policy_for, settings_of, under
from demur.repo.artifact import find_artifact, pin_artifact
from demur.repo.checkout import materialise
from demur.repo.files import read_given, text_of
from demur.repo.git import Repository
from demur.repo.pin import Change, patch_of, pin_change
from demur.repo.scratch import scratch_folder
from demur.repo.store.case import Case
from demur.repo.store.identity import case_name, open_case
from demur.repo.store.state import state_folder
from demur.sandbox.progress import Progress
from demur.sandbox.startup import open_runner, start_up

if TYPE_CHECKING:  # `--no-run` starts faster without it
    from demur.sandbox.runner import Runner

_MARKS = ("criteria.md", "handoff.md")


class Submission(NamedTuple):
    """A change, and what it comes with."""

    change: Change
    case: Case
    contract: Contract | None = None
    proposed_contract: Contract | None = None
    engagement: Path | None = None
    account: str = ""
    """The author's own account of the work, which no reviewer sees in its first pass."""
    beneath: Sequence[Case] = ()
    """The other cases whose work the change contains, such as that of the branch on which it is stacked."""


@contextmanager
def open_submission(options: Options, progress: Progress) -> Iterator[tuple[Submission, Settings, "Runner | None"]]:
    """The case stays locked until the block ends. Under `--no-run` there is no runner."""
    with ExitStack() as stack:
        change, policy, state, name = (_artifact if options.artifact else _change)(stack, options, progress)
        change = _with_its_engagement(stack, change) if options.head else change
        engagement = None if options.artifact else _engagement_in(change.on_disk, policy)
        path = Path(options.cwd, options.contract) if options.contract else engagement and engagement / "criteria.md"
        given, handoff = given_contract(path, change) if path else None, _handoff(options, engagement)
        handed = text_of(read_given(handoff, "--handoff"), handoff) if handoff else ""
        change = _without_paperwork(under(policy, change), handoff, bool(engagement))

        waiting = partial(progress.say, f"waiting for another run on {name}")
        case, beneath = stack.enter_context(open_case(change, state, options.case or name, options.head, waiting))
        change = _without_build_documents(change, case)
        account = "\n\n".join(filter(None, (options.description, handed)))
        submission = Submission(change, case, *contract_in_force(case, given, beneath), engagement, account, beneath)
        settings = settings_of(policy, options)
        yield submission, settings, _runner(stack, change, settings, state, progress)


def _runner(stack: ExitStack, change: Change, settings: Settings, state: Path, progress: Progress) -> "Runner | None":
    policy, fleet = settings.policy, None
    if not settings.may_run:
        start_up(change, policy, state)
        return None
    if policy.engine.address:
        from demur.sandbox.fleet.client import open_fleet

        fleet = stack.enter_context(open_fleet(change, policy, progress))
    return stack.enter_context(open_runner(change, policy, state, progress, fleet))


def _handoff(options: Options, engagement: Path | None) -> Path | None:
    if options.handoff:
        return Path(options.cwd, options.handoff).resolve()
    return engagement / "handoff.md" if engagement and (engagement / "handoff.md").is_file() else None


def _without_paperwork(change: Change, handoff: Path | None, agency: bool) -> Change:
    """Mark the documents about the work: no first pass reads them, and editing them starts no round."""

    def is_about_the_work(file: ChangedFile) -> bool:
        is_handoff = file.kind == "prose" and handoff in (Path(change.pin.root, file.path), change.on_disk / file.path)
        return is_handoff or (agency and is_paperwork(file.path))

    return _marked_as_paperwork(change, is_about_the_work)


def _without_build_documents(change: Change, case: Case) -> Change:
    """Mark the brief, the spec and the plan, as long as they are as this case's build wrote them."""
    if not (built := next((event for event in reversed(case.history) if isinstance(event, Built)), None)):
        return change
    from demur.core.build import Build

    written = case.record(built.record, Build).paperwork
    return _marked_as_paperwork(
        change, lambda file: file.path in written and change.text(file.blob) == written[file.path]
    )


def _marked_as_paperwork(change: Change, is_one: Callable[[ChangedFile], bool]) -> Change:
    files = tuple(
        replace(file, not_reviewed=PAPERWORK) if file.change != "renamed" and is_one(file) else file
        for file in change.files
    )
    if files == change.files:
        return change
    patch = patch_of([file for file in files if file.not_reviewed != PAPERWORK], change.diffs)
    return dataclasses.replace(change, files=files, pin=replace(change.pin, patch=patch))


def _change(stack: ExitStack, options: Options, progress: Progress) -> tuple[Change, Policy, Path, str]:
    """The change, its policy, the state folder, and the name of its case."""
    repository = stack.enter_context(Repository(Path(options.cwd)))
    change = pin_change(repository, options.base, options.head)
    policy = policy_for(repository, change.pin.base, options, progress)
    name = options.case or case_name(repository, change.pin.base, options.head)
    return change, policy, state_folder(repository), name


def _artifact(stack: ExitStack, options: Options, progress: Progress) -> tuple[Change, Policy, Path, str]:
    """The same for `--artifact`, under the policy of the repository that demur is run in, if there is one."""
    path = find_artifact(Path(options.cwd), options.artifact or "")
    home = stack.enter_context(Repository.around(Path(options.cwd)))
    state = state_folder(home)
    change = pin_artifact(stack.enter_context(Repository.create(state / "artifacts")), path)
    base = home and home.commit(options.base or home.default_branch() or "HEAD")
    source = (home, base) if home and base else (change.repository, change.pin.base)
    return change, policy_for(*source, options, progress), state, f"artifact-{path.name}-{digest(str(path))[:6]}"


def _with_its_engagement(stack: ExitStack, change: Change) -> Change:
    """The paperwork of a head that is not checked out, as in CI, is read from a copy of that head."""
    repository, head = change.repository, change.head
    has_paperwork = any(repository.read(head, f"engagement/{name}") is not None for name in _MARKS)
    if not has_paperwork or repository.commit("HEAD") == change.pin.head:
        return change
    copy = stack.enter_context(scratch_folder("head"))
    links = (path for path, mode in repository.modes(head).items() if mode == SYMLINK)  # could lead to any file
    materialise(repository, head.edited(*(Edit(path, None) for path in links)), copy)
    return dataclasses.replace(change, copy=copy)


def _engagement_in(root: Path, policy: Policy) -> Path | None:
    folder, profile = root / "engagement", policy.review.profile
    present = any((folder / name).is_file() for name in _MARKS)
    return folder if profile == "agency" or (profile == "auto" and present) else None
