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
from demur.kernel.paths import is_picture
from demur.kernel.seating import Roster, eligible
from demur.panel.guidance import Guide, guides_for
from demur.panel.plan import plan_panel
from demur.records import Risk, Tier
from demur.records.policy import Policy, SeatPlan

HUMAN = "human"
_MOST_PICTURES = 8  # of those that only come along with a change


@dataclass(frozen=True)
class Summons:
    tier: Tier
    plans: Sequence[SeatPlan]
    roster: Roster
    authors: tuple[str, ...]
    """Their families; empty when unknown."""
    same_family: bool
    guides: Sequence[Guide] = ()
    pictures: tuple[str, ...] = ()
    must_see: bool = False
    """Whether the pictures are themselves under review, so that leaving them unseen is a gap."""

    @property
    def barred(self) -> Collection[str]:
        return () if self.same_family else self.authors


def summon(bench: Bench, tier: Tier, risk: Risk) -> Summons:
    policy, roster = bench.policy, roster_of(bench.policy)
    change = bench.change
    pictures = tuple(file.path for file in change.files if file.blob and is_picture(file.path))
    screens = tuple(path for path in pictures if change.pin.artifact or "/screens/" in f"/{path}")
    wanted = ["data-claims"] * bool(change.pin.artifact) + ["ui-critique", "accessibility"] * bool(screens)
    plans = plan_panel(policy, tier, risk, change.files, wanted)
    guides = guides_for(change, () if change.pin.artifact else policy.guidance)
    author, same_family = policy.review.author, policy.review.same_family
    if roster and not author:
        author, same_family = _ask_once(bench.progress, roster, same_family)
    authors = author_families(change, author, roster) if author else ()
    return Summons(
        tier, plans, roster, authors, same_family, guides, screens or pictures[:_MOST_PICTURES], bool(screens)
    )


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
