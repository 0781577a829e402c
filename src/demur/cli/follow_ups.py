"""`demur gaps --tickets`: show each follow-up, and create those that a person approves."""

from collections.abc import Mapping, Sequence

import click
from msgspec.structs import replace

from demur.cli.common import at_a_terminal, echo
from demur.core.contract import CriterionResult
from demur.core.errors import UsageError
from demur.core.record import Record
from demur.integrations.tickets.follow_ups import choose, create_once, marker_of, recorded
from demur.integrations.tickets.providers import load_providers
from demur.integrations.tickets.tracker import NewTicket
from demur.pipeline.recorded import writable
from demur.repo.git import Repository
from demur.repo.store.case import Case
from demur.views.text import one_line


class Proposal(Record, frozen=True):
    criterion: str
    title: str
    details: str
    marker: str
    url: str | None
    """Of the ticket, once it exists."""


def offer(
    repository: Repository | None,
    case: Case,
    base: str,
    gaps: Mapping[CriterionResult, str],
    approve: Sequence[str],
    provider: str | None,
    as_json: bool,
) -> list[Proposal]:
    """`gaps` gives each open criterion the details that its ticket would hold."""
    say = (lambda text: None) if as_json else echo
    proposals = {gap.id.lower(): _proposal(case, gap, details) for gap, details in gaps.items()}
    if unknown := [id for id in approve if id.lower() not in proposals]:
        remedy = f"The open ones are: {', '.join(gap.id for gap in gaps) or 'none'}. Nothing was created."
        raise UsageError(f"{unknown[0]} is not an open criterion.", remedy)
    for proposal in proposals.values():
        state = f"Created: {one_line(proposal.url)}" if proposal.url else "Proposed"
        say(f"\n{proposal.title}\n  {proposal.details}\n  {state}")
    asking = not approve and not as_json and at_a_terminal()
    waiting = [key for key, proposal in proposals.items() if not proposal.url]
    if wanted := [key for key in waiting if asking or key in map(str.lower, approve)]:
        # An artifact's case has no base commit, and so no providers of a project's.
        providers = load_providers(repository if repository and repository.commit(base) else None, base)
        name, destination = choose(repository, providers, provider)
        say("")
        for key in wanted:
            proposal = proposals[key]
            question = one_line(f"Create the follow-up of {proposal.criterion} in {destination}?")
            if asking and not click.confirm(question):
                continue
            draft = NewTicket(proposal.title, proposal.details, proposal.marker)
            with writable(repository, case) as held:
                url = create_once(repository, held, providers, name, proposal.criterion, draft)
            proposals[key] = replace(proposal, url=url)
            say(one_line(f"{proposal.criterion}: {url}"))
    elif waiting and not approve:
        say("\nNothing was created. Add `--approve ID` for each criterion that should get its ticket.")
    return list(proposals.values())


def _proposal(case: Case, gap: CriterionResult, details: str) -> Proposal:
    marker = marker_of(case, gap)
    earlier = recorded(case).get(marker)
    title = one_line(f"Follow up on {gap.id}: {gap.text}", 120)
    return Proposal(gap.id, title, details, marker, earlier.url if earlier else None)
