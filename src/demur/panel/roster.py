"""Who is available to review, and who wrote the change."""

from msgspec.structs import replace

from demur.backends.detect import detect
from demur.backends.models import catalogue, families_in, family_of, resolve
from demur.change.pin import Change
from demur.config.user import save_answers
from demur.errors import UsageError
from demur.execution.progress import Progress
from demur.kernel.seating import Roster, eligible
from demur.records.policy import Policy

HUMAN = "human"


def roster_of(policy: Policy) -> Roster:
    return {name: resolve(reviewer) for name, reviewer in policy.reviewers.items()} or detect()


def with_answers(policy: Policy, roster: Roster, progress: Progress) -> Policy:
    """On a terminal, ask once who writes the changes and, if need be, whether that family may review them."""
    review = policy.review
    if not roster or review.author:
        return policy
    author = progress.ask("Whose model wrote this change?", (*catalogue().vendors, HUMAN))
    if not author:
        return policy
    same_family = review.same_family
    if not eligible(roster, [author], same_family):
        question = "Every reviewer here is from that family. Use it anyway, and say so on each verdict?"
        same_family = progress.ask(question, ("yes", "no")) == "yes"
    progress.say(f"Saved in {save_answers(author, same_family)}")
    return replace(policy, review=replace(review, author=author, same_family=same_family))


def author_families(change: Change, stated: str | None, roster: Roster) -> tuple[str, ...]:
    """Empty when unknown. Trailers only add families: the author writes them, and could name the wrong one."""
    if not stated:
        return ()
    known = {HUMAN, *catalogue().families, *(reviewer.family or "" for reviewer in roster.values())}
    named = {family_of(word) or word.strip().lower() for word in stated.split(",")}
    if unknown := named - known:
        # A misspelt family would exclude nobody.
        raise UsageError(f"The author's family {min(unknown)!r} is not known.", f"Use: {', '.join(sorted(known))}.")
    return tuple(sorted(named | families_in(change.trailers())))
