"""The three ways in, `build`, `fix` and `resume`, and the record of where a run of them ended."""

import re
import time
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from demur.contracts.formats.contract import read_contract
from demur.core.build import Build, BuildOutcome, Lane
from demur.core.contract import Contract
from demur.core.errors import UsageError
from demur.core.events import Built, Reviewed, Ruled
from demur.core.options import Options
from demur.core.record import digest
from demur.core.rules.verdict import causes_of, settle
from demur.integrations.tickets.request import ticket_for
from demur.pipeline.recorded import current_case, facts_to_decide, writable
from demur.pipeline.stages import first_facts
from demur.pipeline.terms import load_contract
from demur.repo.commits import commit
from demur.repo.git import Repository
from demur.repo.masking import masked
from demur.repo.pin import resolve, tree_of
from demur.repo.store.case import Case
from demur.sandbox.progress import Progress
from demur.workflows.build.feedback import repairs_for
from demur.workflows.build.opening import open_site
from demur.workflows.build.results import Stop
from demur.workflows.build.router import walk
from demur.workflows.build.site import Site
from demur.workflows.build.status import build_of, outcome_of
from demur.workflows.build.table import choices, classify, is_about_prose, table


def build(
    request: str, pattern: str | None, options: Options, progress: Progress, from_author: bool = False
) -> BuildOutcome:
    """The same request on the same commit continues the same build. `from_author` when an agent wrote the request."""
    if not request.strip() or (pattern and pattern not in choices()):
        raise UsageError("A build needs a request, and a known pattern.", f"The patterns are: {', '.join(choices())}.")
    with Repository(Path(options.cwd)) as repository:
        _, base = resolve(repository, "HEAD", None)
        policy_base = _policy_base(repository, base)
        ticket = ticket_for(repository, policy_base, request, Path(options.cwd))
        given = load_contract(Path(options.cwd, options.contract)) if options.contract else _contract_in(ticket.text)
        contract = replace(given, from_author=from_author) if given else None
        pattern, why = (pattern, "--pattern says so") if pattern else classify(ticket.title)
        slug = "-".join(re.findall(r"[a-z0-9]+", ticket.title.lower())[:5])[:40] or "work"
        trunk = Lane("", base, base, table().patterns[pattern].phases[0], is_prose=is_about_prose(ticket.title))
        new = Build(
            id=f"{ticket.id or slug}-{digest(request, base, pattern, contract and contract.hash)[:4]}",
            request=ticket.text,
            pattern=pattern,
            why=why,
            base=base,
            policy_base=policy_base,
            lanes={"": trunk},
            contract=contract,
        )
        if repository.working_tree() != tree_of(repository, base):
            progress.say("The build starts from your last commit; what is not committed stays out of it.")
        return _run(repository, new, options, progress)


def fix(options: Options, progress: Progress) -> BuildOutcome:
    """The rejected change goes onto a branch of demur's own, with its case: findings, rulings and rounds."""
    with Repository(Path(options.cwd)) as repository:
        origin = current_case(repository, options.case)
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
    with open_site(repository, new, options, progress, origin) as site:
        if asked := site.build.asked or _unsaved_question(site):
            said = site.last_say_on(asked)
            if not said or said.directive == "reject":
                return outcome_of(site.build, settle(facts_to_decide(site.case), site.case.history))
            site.update(partial(_answered, said=said))
        else:
            site.update(lambda build: build)  # so that even a build that dies in its first phase can be resumed
        progress.say(f"{site.build.pattern}, because {site.build.why}; on the branch {site.build.branch}")
        try:
            walk(site, site.pattern.phases, site.build.trunk)
        except Stop as stop:
            return outcome_of(site.build, stop.outcome) if stop.outcome else _conclude(site, stop)
        return _conclude(site, Stop(site.build.batch))  # a pattern with no finish


def _policy_base(repository: Repository, head: str) -> str:
    """The base that a review of this branch would have: a branch does not set the rules for work built on it."""
    target = repository.default_branch() or head
    return repository.ask("merge-base", target, head) or repository.commit(target) or head


def _unsaved_question(site: Site) -> str | None:
    """A crash can come after a question is put and before the build notes it. A person may have answered since."""
    last = next((event for event in reversed(site.case.history) if isinstance(event, Built | Reviewed)), None)
    is_asking = any(lane.is_asking for lane in site.build.lanes.values())
    return last.patch if is_asking and isinstance(last, Reviewed) and last.mode == "build" else None


def _answered(build: Build, said: Ruled) -> Build:
    answer = said.reason if said.directive == "directed" else ""
    asking = (lane for lane in build.lanes.values() if lane.is_asking)
    lanes = {lane.task: replace(lane, is_asking=False, answer=answer, causes={}) for lane in asking}
    return replace(build, asked=None, lanes=build.lanes | lanes)


def _conclude(site: Site, stop: Stop) -> BuildOutcome:
    """Record where it stands as facts, so that `show` and `decide` work on a build as on a review."""
    build = site.build
    facts = first_facts(site.between(build.base, build.trunk.head), "build")
    # A ruling is bound to a patch. Each stop gets one of its own, so that no answer serves for a later question.
    patch = digest(build.id, build.steps, len(site.case.history))
    pin = replace(facts.pin, patch=patch, authors=(site.writer.family or "",))
    facts = replace(facts, pin=pin, stalled=stop.escalation, seconds=time.monotonic() - site.started)
    facts = masked(facts.adding(stop.objections))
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
