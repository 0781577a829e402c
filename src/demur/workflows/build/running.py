"""Start, fix or resume a build: check that it can run, walk its phases, and record where it stopped."""

import re
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from demur.contracts.formats.contract import read_contract
from demur.core.build import Build, BuildOutcome, Lane, Ticket
from demur.core.contract import Contract
from demur.core.errors import UsageError
from demur.core.events import Built, Opened, Reviewed, Ruled, last_ruling
from demur.core.options import Options
from demur.core.record import digest
from demur.core.rules.seating import eligible
from demur.core.rules.verdict import settle
from demur.panel.roster import roster_of
from demur.panel.writers import choose_writer
from demur.pipeline.contract import load_contract
from demur.pipeline.recorded import current_case, facts_to_decide, writable
from demur.pipeline.settings import policy_for
from demur.repo.commits import commit, is_ancestor, is_checked_out, merge_base
from demur.repo.files import locked
from demur.repo.git import Repository
from demur.repo.pin import pin_change, resolve, tree_of
from demur.repo.store.case import Case
from demur.repo.store.state import read_case, state_folder
from demur.repo.worktree import WorkingTree
from demur.sandbox.progress import Progress
from demur.sandbox.startup import open_runner
from demur.workflows.build.estimate import estimate_text
from demur.workflows.build.finishing import preview_command
from demur.workflows.build.results import Stopped, repairs_for
from demur.workflows.build.router import Router
from demur.workflows.build.stages import Stages
from demur.workflows.build.state import BuildState, build_of, lock_of, outcome_of, with_lane
from demur.workflows.build.table import classify, is_about_prose, table
from demur.workflows.build.writer import Writer


def policy_base(repository: Repository) -> str:
    """The base that a review of this branch would have: a branch does not set the rules for work built on it."""
    _, head = resolve(repository, "HEAD", None)
    target = repository.default_branch() or head
    return merge_base(repository, target, head) or repository.commit(target) or head


def new_build(
    repository: Repository,
    request: str,
    ticket: Ticket,
    progress: Progress,
    pattern: str | None = None,
    contract_file: str | None = None,
    from_author: bool = False,
) -> Build:
    """The same request on the same commit gets the same id. `from_author` when an agent wrote the request."""
    _, base = resolve(repository, "HEAD", None)
    given = load_contract(Path(contract_file)) if contract_file else _contract_in(ticket.text)
    if WorkingTree(repository).tree() != tree_of(repository, base):
        progress.say("The build starts from your last commit; what is not committed stays out of it.")
    contract = replace(given, from_author=from_author) if given else None
    criteria = len(contract.criteria) if contract else 0
    pattern, why = (pattern, "--pattern says so") if pattern else classify(ticket.title, ticket.text, criteria)
    slug = "-".join(re.findall(r"[a-z0-9]+", ticket.title.lower())[:5])[:40] or "work"
    trunk = Lane("", base, base, table().patterns[pattern].phases[0], is_prose=is_about_prose(ticket.title))
    return Build(
        id=f"{ticket.id or slug}-{digest(request, base, pattern, contract and contract.hash)[:4]}",
        request=ticket.text,
        pattern=pattern,
        why=why,
        base=base,
        policy_base=policy_base(repository),
        lanes={"": trunk},
        contract=contract,
    )


def new_fix(repository: Repository, case: str | None) -> tuple[Build, Case]:
    """A build that repairs a rejected change, and that change's case."""
    origin = current_case(repository, case)
    facts = origin.latest("review")
    repairs = repairs_for(settle(facts, origin.history)) if facts else ""
    if not (facts and repairs):
        raise UsageError("No review here has an objection that a writer could mend.", "Run `demur review` first.")
    if origin.name.startswith("demur/") or facts.pin.artifact:
        raise UsageError(f"{origin.name} is not a change of yours in git.", "For a build, use `demur resume`.")
    pin = facts.pin
    committed = tree_of(repository, pin.head) == pin.tree
    head = pin.head if committed else commit(repository, pin.tree, "Work as it was reviewed\n", pin.head)
    id = f"fix-{re.sub(r'[^A-Za-z0-9]+', '-', origin.name)[:40]}-{pin.patch[:4]}"
    lane, why = Lane("", head, head, "keep-tests", repairs), table().patterns["fix"].because
    request = "Mend what the review of this change objected to, and keep the rest of it."
    return Build(id=id, request=request, pattern="fix", why=why, base=pin.base, lanes={"": lane}), origin


def run_build(
    repository: Repository,
    new: Build,
    progress: Progress,
    config: str | None = None,
    same_family: bool = False,
    origin: Case | None = None,
) -> BuildOutcome:
    """Go on with the saved build of this id, or else start `new`, which inherits the findings and rulings of `origin`.

    Whatever is wrong with the setup is found before anything is paid for or recorded.
    """
    folder = state_folder(repository)
    with locked(lock_of(repository, new), lambda: progress.say(f"waiting for another run of {new.id}")):
        case = read_case(folder, new.branch)
        stored = build_of(repository, new.branch)[1] if case.has_build else new
        config = str(Path(config).resolve()) if config else stored.config
        policy = policy_for(repository, stored.policy_base or stored.base, Options(config=config), progress)
        writer, roster = choose_writer(policy), roster_of(policy)
        same_family = same_family or stored.same_family or policy.review.same_family
        if not (reviewers := eligible(roster, [writer.family or ""], same_family)):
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
        with open_runner(pin_change(repository, stored.base, stored.base), policy, folder, progress) as runner:
            state = BuildState(repository, case, stored)
            stages = Stages(state, runner, roster, writer.family or "")
            router = Router(state, Writer(state, runner, writer), stages, runner)
            estimate = estimate_text(stored, writer, roster[reviewers[0]], policy.build.max_cost)
            return _continue(state, router, stages, progress, estimate)


def _continue(state: BuildState, router: Router, stages: Stages, progress: Progress, estimate: str) -> BuildOutcome:
    if asked := state.build.asked or _unsaved_question(state):
        said = last_ruling(state.case.history, asked)
        if not said or said.directive == "reject":
            return outcome_of(state.build, settle(facts_to_decide(state.case), state.case.history))
        state.update(partial(_answered, said=said))
    else:
        state.update(lambda build: build)  # so that even a build that dies in its first phase can be resumed
    progress.say(f"{state.build.pattern}, because {state.build.why}; on the branch {state.build.branch}")
    progress.say(estimate)
    try:
        router.walk(state.pattern.phases, state.build.trunk)
    except Stopped as stop:
        return outcome_of(state.build, stop.outcome) if stop.outcome else _conclude(state, stages, stop)
    return _conclude(state, stages, Stopped(state.build.batch))  # only a pattern with no final review gets here


def _unsaved_question(state: BuildState) -> str | None:
    """A crash can come after a question is put and before the build notes it. A person may have answered since."""
    last = next((event for event in reversed(state.case.history) if isinstance(event, Built | Reviewed)), None)
    is_asking = any(lane.is_asking for lane in state.build.lanes.values())
    return last.patch if is_asking and isinstance(last, Reviewed) and last.mode == "build" else None


def _answered(build: Build, said: Ruled) -> Build:
    answer = said.reason if said.directive == "directed" else ""
    asking = (lane for lane in build.lanes.values() if lane.is_asking)
    lanes = {lane.task: replace(lane, is_asking=False, answer=answer, causes={}) for lane in asking}
    return replace(build, asked=None, lanes=build.lanes | lanes)


def _conclude(state: BuildState, stages: Stages, stop: Stopped) -> BuildOutcome:
    """Record where it stands as facts, so that `show` and `decide` work on a build as on a review."""
    build = state.build
    change = stages.change(build.base, build.trunk.head)
    facts = stages.facts(change, "build")
    # A ruling is bound to a patch. Each stop gets one of its own, so that no answer serves for a later question.
    patch = digest(build.id, build.steps, len(state.case.history))
    pin = replace(facts.pin, patch=patch, authors=(stages.author,))
    outcome = stages.record(change, replace(facts, pin=pin, stalled=stop.escalation).adding(stop.objections))
    state.update(lambda build: replace(build, asked=pin.patch if stop.asks else None))
    return outcome_of(state.build, outcome)


def _contract_in(ticket: str) -> Contract | None:
    """None for a ticket in prose, for which a build makes its own."""
    contract = read_contract(ticket.encode(), "the ticket")
    return None if contract.form == "prose" else contract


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
