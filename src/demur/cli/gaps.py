"""`demur gaps`: list the open criteria, and create the follow-up tickets that a person approves."""

from collections.abc import Sequence
from pathlib import Path

import click
from msgspec.structs import replace

from demur.cli.console import at_a_terminal, echo, echo_json
from demur.cli.flags import recorded_case_flags
from demur.core.contract import CriterionResult
from demur.core.errors import UsageError
from demur.core.record import Record
from demur.integrations.tickets.follow_ups import choose, create_once, marker_of, recorded
from demur.integrations.tickets.providers import load_providers
from demur.integrations.tickets.tracker import NewTicket
from demur.pipeline.recorded import current_case, last_facts, writable
from demur.repo.git import Repository
from demur.repo.store.case import Case
from demur.views.text import one_line


@click.command
@click.option("--tickets", is_flag=True, help="Propose a follow-up ticket for each, and create those that you approve.")
@click.option("--approve", metavar="ID", multiple=True, help="Create this criterion's follow-up.  [default: ask]")
@click.option("--provider", metavar="NAME", help="The tracker that gets them.  [default: the only one set up]")
@recorded_case_flags
def gaps_command(
    tickets: bool, approve: tuple[str, ...], provider: str | None, case: str | None, as_json: bool
) -> None:
    """List the open criteria, and what would close each."""
    if (approve or provider) and not tickets:
        raise UsageError("--approve and --provider are about follow-up tickets.", "Add --tickets.")
    with Repository.around(Path()) as repository:
        current = current_case(repository, case)
        facts = last_facts(current)
        gaps, total = [result for result in facts.criteria if result.status != "pass"], len(facts.criteria)
        result = {"schema": 1, "case": facts.case, "total": total, "gaps": gaps}
        if not as_json:
            echo(_listing([] if tickets else gaps, total - len(gaps), total))
        if tickets:
            result["tickets"] = _offer(repository, current, facts.pin.base, gaps, approve, provider, as_json)
    if as_json:
        echo_json(result)


def _listing(gaps: list[CriterionResult], met: int, total: int) -> str:
    if not total:
        return "The last outcome has no criteria. Give it some with `demur review --contract FILE`."
    return "\n\n".join([f"Criteria met: {met} of {total}", *map(_text, gaps)])


def _text(result: CriterionResult) -> str:
    head = f"{result.id} ({result.level}) {result.status.replace('_', ' ')}: {result.text}"
    return "\n  ".join(one_line(line, 1000) for line in (head, f"Gap: {result.gap}", f"Do: {result.action}"))


class _Proposal(Record, frozen=True):
    criterion: str
    title: str
    details: str
    marker: str
    url: str | None
    """Of the ticket, once it exists."""


def _offer(
    repository: Repository | None,
    case: Case,
    base: str,
    gaps: Sequence[CriterionResult],
    approve: Sequence[str],
    provider: str | None,
    as_json: bool,
) -> list[_Proposal]:
    """Show the ticket that each gap would get, and create those that are approved."""
    say = (lambda text: None) if as_json else echo
    proposals = {gap.id.lower(): _proposal(case, gap) for gap in gaps}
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


def _proposal(case: Case, gap: CriterionResult) -> _Proposal:
    marker = marker_of(case, gap)
    earlier = recorded(case).get(marker)
    title = one_line(f"Follow up on {gap.id}: {gap.text}", 120)
    return _Proposal(gap.id, title, _text(gap), marker, earlier.url if earlier else None)
