"""Start a build, take one up again, and say how it stands."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from demur.build.ending import preview_command, repairs_for
from demur.build.results import Stop
from demur.build.router import walk
from demur.build.site import Site, with_lane
from demur.build.status import build_of, lock_of, outcome_of
from demur.build.table import choices, classify, is_about_prose, table
from demur.change.commits import commit, is_ancestor, is_checked_out
from demur.change.git import Repository
from demur.change.pin import pin_change, resolve, tree_of
from demur.errors import UsageError
from demur.execution.bench import open_bench
from demur.execution.progress import Progress
from demur.formats.contract import read_contract
from demur.kernel.seating import eligible
from demur.kernel.verdict import causes_of, settle
from demur.panel.summons import roster_of
from demur.pipeline.recorded import current_case, facts_to_decide, writable
from demur.pipeline.sitting import policy_for
from demur.pipeline.stages import first_facts
from demur.pipeline.terms import load_contract
from demur.records import digest
from demur.records.build import Build, BuildOutcome, Lane
from demur.records.contract import Contract
from demur.records.events import Opened, Reviewed, Ruled
from demur.records.options import Options
from demur.services.tickets import ticket_for
from demur.store.case import Case
from demur.store.files import locked
from demur.store.state import read_case, state_folder
from demur.writers import choose_writer


def build(
    request: str, pattern: str | None, options: Options, progress: Progress, from_author: bool = False
) -> BuildOutcome:
    """The same request on the same commit continues the same build. `from_author` when an agent wrote the request."""
    if not request.strip() or (pattern and pattern not in choices()):
        raise UsageError("A build needs a request, and a known pattern.", f"The patterns are: {', '.join(choices())}.")
    with Repository(Path(options.cwd)) as repository:
        _, base = resolve(repository, "HEAD", None)
        ticket = ticket_for(repository, base, request, Path(options.cwd))
        given = load_contract(Path(options.cwd, options.contract)) if options.contract else _contract_in(ticket.text)
        given = given and replace(given, from_author=from_author)
        pattern, why = (pattern, "--pattern says so") if pattern else classify(ticket.title)
        slug = "-".join(re.findall(r"[a-z0-9]+", ticket.title.lower())[:5])[:40] or "work"
        id = f"{ticket.id or slug}-{digest(request, base, pattern, given and given.hash)[:4]}"
        lane = Lane("", base, base, table().patterns[pattern].phases[0], is_prose=is_about_prose(ticket.title))
        new = Build(id=id, request=ticket.text, pattern=pattern, why=why, base=base, lanes={"": lane}, contract=given)
        if repository.working_tree() != tree_of(repository, base):
            progress.say("The build starts from your last commit; what is not committed stays out of it.")
        return _run(repository, new, options, progress)


def fix(options: Options, progress: Progress) -> BuildOutcome:
    """The rejected change goes onto a branch of demur's own, with its case: findings, rulings and rounds."""
    with Repository(Path(options.cwd)) as repository:
        origin = current_case(repository, options.case)
        facts = origin.latest("review")
        outcome = facts and settle(facts, origin.history)
        if not (facts and outcome and (repairs := repairs_for(outcome))):
            raise UsageError("No review here has an objection that a writer could mend.", "Run `demur review` first.")
        if origin.name.startswith("demur/") or facts.pin.artifact:
            raise UsageError(f"{origin.name} is not a change of yours in git.", "For a build, use `demur resume`.")
        pin = facts.pin
        committed = tree_of(repository, pin.head) == pin.tree
        head = pin.head if committed else commit(repository, pin.tree, "Work as it was reviewed\n", pin.head)
        id = f"fix-{re.sub(r'[^A-Za-z0-9]+', '-', origin.name)[:40]}-{pin.patch[:4]}"
        lane, why = Lane("", head, head, "repair", repairs), table().patterns["fix"].because
        request = "Mend what the review of this change objected to, and keep the rest of it."
        new = Build(id=id, request=request, pattern="fix", why=why, base=pin.base, lanes={"": lane})
        return _run(repository, new, options, progress, origin)


def resume(options: Options, progress: Progress) -> BuildOutcome:
    with Repository(Path(options.cwd)) as repository:
        return _run(repository, build_of(repository, options.case)[1], options, progress)


def _run(
    repository: Repository, new: Build, options: Options, progress: Progress, origin: Case | None = None
) -> BuildOutcome:
    with _open_site(repository, new, options, progress, origin) as site:
        said = [e for e in site.case.history if isinstance(e, Ruled) and e.patch == site.build.asked]
        if site.build.asked and (not said or said[-1].directive == "reject"):
            return outcome_of(site.build, settle(facts_to_decide(site.case), site.case.history))
        site.update(lambda build: _answered(build, said[-1]) if said else build)
        progress.say(f"{site.build.pattern}, because {site.build.why}; on the branch {site.build.branch}")
        try:
            walk(site, table().patterns[site.build.pattern].phases, site.build.lanes[""])
        except Stop as stop:
            return outcome_of(site.build, stop.outcome) if stop.outcome else _conclude(site, stop)
        return _conclude(site, Stop())


@contextmanager
def _open_site(
    repository: Repository, new: Build, options: Options, progress: Progress, origin: Case | None
) -> Iterator[Site]:
    """All that can be wrong with the set-up is found here, before anything is paid for or recorded."""
    state = state_folder(repository)
    with locked(lock_of(repository, new), lambda: progress.say(f"waiting for another run of {new.id}")):
        case = read_case(state, new.branch)
        stored = build_of(repository, new.branch)[1] if case.has_build else new
        config = str(Path(options.cwd, options.config).resolve()) if options.config else stored.config
        policy = policy_for(repository, stored.base, replace(options, config=config), progress)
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
    lane, tip = build.lanes[""], repository.commit(f"refs/heads/{build.branch}")
    if is_checked_out(repository, build.branch):
        raise UsageError(
            f"{build.branch} is checked out, and a build never touches a checkout.", "Switch away from it."
        )
    if not tip or is_ancestor(repository, tip, lane.head):
        return build
    if not is_ancestor(repository, lane.head, tip):
        remedy = f"Keep it under another name (`git branch -m {build.branch} NAME`), and run this again."
        raise UsageError(f"{build.branch} no longer holds the build's commits.", remedy)
    return with_lane(build, replace(lane, head=tip))


def _answered(build: Build, said: Ruled) -> Build:
    answer = said.reason if said.directive == "directed" else ""
    asking = (lane for lane in build.lanes.values() if lane.is_asking)
    lanes = {lane.task: replace(lane, is_asking=False, answer=answer, causes={}) for lane in asking}
    return replace(build, asked=None, lanes=build.lanes | lanes)


def _conclude(site: Site, stop: Stop) -> BuildOutcome:
    """Record where it stands as facts, so that `show` and `decide` work on a build as on a review."""
    build = site.build
    facts = first_facts(site.between(build.base, build.lanes[""].head), "build")
    pin = replace(
        facts.pin, patch=digest(build.id, build.steps, len(site.case.history)), authors=(site.writer.family or "",)
    )
    facts = site.bench.mask.record(
        replace(facts, pin=pin, stalled=stop.escalation, seconds=time.monotonic() - site.started).adding(
            stop.objections
        )
    )
    with writable(site.repository, site.case) as case:
        outcome, pinned = settle(facts, case.history), (pin.base, pin.head, pin.tree, pin.patch, pin.policy)
        case.append(Reviewed("build", case.keep(facts), *pinned, facts.tier, outcome.status, causes_of(outcome)))
    site.update(lambda build: replace(build, asked=pin.patch if stop.asks else None))
    return outcome_of(site.build, outcome)


def _contract_in(ticket: str) -> Contract | None:
    try:
        return read_contract(ticket.encode(), "ticket.md")
    except UsageError:
        return None  # most requests list no criteria
