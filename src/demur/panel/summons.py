"""Who wrote the change, who is there to review it, and which seats it gets."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from demur.core.errors import UsageError
from demur.core.outcome import Facts
from demur.core.pin import PAPERWORK, Edit
from demur.core.policy import Policy, SeatPlan
from demur.core.record import Tier
from demur.core.rules.paths import is_picture
from demur.core.rules.seating import Roster, eligible
from demur.panel.backends.detect import detect
from demur.panel.backends.models import catalogue, family_of, resolve
from demur.panel.backends.signatures import families_in
from demur.panel.dossier import Focus
from demur.panel.guidance import Guide, guides_for
from demur.panel.plan import plan_panel
from demur.repo.config.user import save_answers
from demur.repo.diff import BINARY
from demur.repo.pin import Change
from demur.repo.reading import read_file
from demur.sandbox.bench import Bench
from demur.sandbox.progress import Progress

HUMAN = "human"
_DOMAIN_LENSES = {"dev": (), "design": ("ui-critique", "accessibility"), "marketing": ("sceptic", "data-claims")}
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
    screens: tuple[Edit, ...] = ()
    focus: Focus | None = None

    @property
    def barred(self) -> Collection[str]:
        return () if self.same_family else self.authors


def summon(bench: Bench, facts: Facts, tier: Tier, round: int) -> Summons:
    policy, change, roster = bench.policy, bench.change, roster_of(bench.policy)
    changed = [
        file.path for file in change.files if file.blob and file.not_reviewed == BINARY and is_picture(file.path)
    ]
    screens = _screens(change, facts, round)
    under_review = [path for path in changed if change.pin.artifact or "/screens/" in f"/{path}"]
    to_see = (*under_review, *(screen.path for screen in screens))
    work = [file for file in change.files if file.not_reviewed != PAPERWORK]
    plans = plan_panel(policy, tier, facts.risk, work, _wanted(facts, bool(to_see)))
    guides = guides_for(change, () if change.pin.artifact else policy.guidance)
    same_family = policy.review.same_family
    author: str | None = ",".join(filter(None, (policy.review.author, *facts.pin.authors)))  # a build names its writer
    if roster and not author:
        author, same_family = _ask_once(bench.progress, roster, same_family)
    authors = author_families(change, author, roster) if author else ()
    pictures = to_see or tuple(changed[:_MOST_PICTURES])
    return Summons(tier, plans, roster, authors, same_family, guides, pictures, bool(to_see), screens)


def _wanted(facts: Facts, has_screens: bool) -> list[str]:
    """The lenses that the work calls for, whatever its files are."""
    lenses = ["ui-critique", "accessibility"] if has_screens else []
    if facts.pin.artifact:
        lenses.append("data-claims")
    if contract := facts.contract:
        lenses += ["criteria", *_DOMAIN_LENSES[contract.domain]]
        if contract.ux_heavy == "true":
            lenses += ["accessibility", "ux"]
    return lenses


def _screens(change: Change, facts: Facts, round: int) -> tuple[Edit, ...]:
    """This round's, which need not be in the tree."""
    if not facts.contract or facts.contract.ux_heavy == "false":
        return ()
    from demur.contracts.evidence.requirements import screens

    folder = change.on_disk / "engagement" if facts.engagement else Path(facts.contract.source).parent
    return tuple(Edit(f"demur-{path.relative_to(folder)}", read_file(path)) for path in screens(folder, round))


def roster_of(policy: Policy) -> Roster:
    return {name: resolve(reviewer) for name, reviewer in policy.reviewers.items()} or detect()


def _ask_once(progress: Progress, roster: Roster, same_family: bool) -> tuple[str | None, bool]:
    author = progress.ask("Whose model wrote this change?", (*catalogue().vendors, HUMAN))
    if author:
        if not eligible(roster, [author], same_family):
            question = "Every reviewer here is from that family. Use it anyway, and say so on each verdict?"
            same_family = progress.ask(question, ("yes", "no")) == "yes"
        saved = save_answers(author, same_family)
        progress.say(f"Saved in {saved}" if saved else "Not saved, since answers.toml was edited. Set `review.author`.")
    return author, same_family


def author_families(change: Change, stated: str, roster: Roster) -> tuple[str, ...]:
    """Trailers only add to what is stated: the author writes them, and could name the wrong family."""
    known = {HUMAN, *catalogue().families, *(reviewer.family or "" for reviewer in roster.values())}
    named = {family_of(word) or word.strip().lower() for word in stated.split(",")}
    if unknown := named - known:
        # A misspelt family would exclude nobody.
        raise UsageError(f"The author's family {min(unknown)!r} is not known.", f"Use: {', '.join(sorted(known))}.")
    return tuple(sorted(named | families_in(change.trailers())))
