"""Who wrote the change, who is there to review it, and which seats it gets."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from demur.backends.detect import detect
from demur.backends.models import catalogue, families_in, family_of, resolve
from demur.change.pin import Change
from demur.config.user import save_answers
from demur.errors import UsageError
from demur.execution.bench import Bench
from demur.execution.progress import Progress
from demur.kernel.seating import Roster, eligible
from demur.panel.plan import plan_panel
from demur.records import Risk, Tier
from demur.records.policy import Policy, SeatPlan

HUMAN = "human"


@dataclass(frozen=True)
class Summons:
    tier: Tier
    plans: Sequence[SeatPlan]
    roster: Roster
    authors: tuple[str, ...]
    """Their families; empty when unknown."""
    same_family: bool

    @property
    def barred(self) -> Collection[str]:
        return () if self.same_family else self.authors


def summon(bench: Bench, tier: Tier, risk: Risk) -> Summons:
    policy, roster = bench.policy, roster_of(bench.policy)
    plans = plan_panel(policy, tier, risk, bench.change.files)
    author, same_family = policy.review.author, policy.review.same_family
    if roster and not author:
        author, same_family = _ask_once(bench.progress, roster, same_family)
    return Summons(tier, plans, roster, author_families(bench.change, author, roster) if author else (), same_family)


def roster_of(policy: Policy) -> Roster:
    return {name: resolve(reviewer) for name, reviewer in policy.reviewers.items()} or detect()


def _ask_once(progress: Progress, roster: Roster, same_family: bool) -> tuple[str | None, bool]:
    author = progress.ask("Whose model wrote this change?", (*catalogue().vendors, HUMAN))
    if author:
        if not eligible(roster, [author], same_family):
            question = "Every reviewer here is from that family. Use it anyway, and say so on each verdict?"
            same_family = progress.ask(question, ("yes", "no")) == "yes"
        progress.say(f"Saved in {save_answers(author, same_family)}")
    return author, same_family


def author_families(change: Change, stated: str, roster: Roster) -> tuple[str, ...]:
    """Trailers only add to what is stated: the author writes them, and could name the wrong family."""
    known = {HUMAN, *catalogue().families, *(reviewer.family or "" for reviewer in roster.values())}
    named = {family_of(word) or word.strip().lower() for word in stated.split(",")}
    if unknown := named - known:
        # A misspelt family would exclude nobody.
        raise UsageError(f"The author's family {min(unknown)!r} is not known.", f"Use: {', '.join(sorted(known))}.")
    return tuple(sorted(named | families_in(change.trailers())))
