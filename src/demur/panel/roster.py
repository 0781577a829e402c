"""Who may review: the reviewers that are available, and the model families that wrote the change and so may not."""

import os
import re

from demur.core.errors import UsageError
from demur.core.policy import Policy, Reviewer
from demur.core.rules.seating import Roster, eligible
from demur.panel.backends import backend_of
from demur.panel.backends.models import catalogue, family_of, resolve
from demur.repo import unconfined
from demur.repo.config.user import save_answers
from demur.repo.pin import Change
from demur.sandbox.progress import Progress
from demur.sandbox.threads import side_by_side

HUMAN = "human"

_SIGNATURE = re.compile(r"([^<>:\n]*)<([^<>\n]*)>")
# What an agent's name may hold beside its lineage. Any other word, such as a surname, makes it a person's.
_AGENT_WORDS = re.compile(r"code|coder|cli|agent|assist|assistant|ai|bot|labs|connector|pro|flash|context|v?\d.*")


def roster_of(policy: Policy) -> Roster:
    return {name: resolve(reviewer) for name, reviewer in policy.reviewers.items()} or detect()


def detect() -> dict[str, Reviewer]:
    """One reviewer for each vendor: its logged-in CLI or, failing that, its API key."""
    if os.environ.get("DEMUR_DETECT") == "0":
        return {}
    return dict(filter(None, side_by_side(_detected, catalogue().vendors)))


def _detected(family: str) -> tuple[str, Reviewer] | None:
    vendor = catalogue().vendors[family]
    if vendor.cli and unconfined.which(vendor.cli):
        reviewer = resolve(Reviewer(vendor.cli))
        if backend_of(reviewer).diagnose(reviewer) is None:
            return vendor.cli, reviewer
    if any(os.environ.get(name, "").strip() for name in vendor.keys):
        return family, resolve(Reviewer("api", vendor.defaults["strong"]))
    return None


def author_families(change: Change, stated: str, roster: Roster) -> tuple[str, ...]:
    """The `stated` families and those in commit trailers. Trailers only add, since the author can forge them."""
    known = {HUMAN, *catalogue().families, *(reviewer.family or "" for reviewer in roster.values())}
    named = {family_of(word) or word.strip().lower() for word in stated.split(",")}
    if unknown := named - known:
        # A misspelt family would exclude nobody.
        raise UsageError(f"The author's family {min(unknown)!r} is not known.", f"Use: {', '.join(sorted(known))}.")
    return tuple(sorted(named | families_in(change.trailers())))


def ask_for_author(progress: Progress, roster: Roster, same_family: bool) -> tuple[str | None, bool]:
    """Ask the user who wrote the change and, if need be, whether that family may review it. Both are remembered."""
    author = progress.ask("Whose model wrote this change?", (*catalogue().vendors, HUMAN))
    if author:
        if not eligible(roster, [author], same_family):
            question = "Every reviewer here is from that family. Use it anyway, and say so on each verdict?"
            same_family = progress.ask(question, ("yes", "no")) == "yes"
        saved = save_answers(author, same_family)
        progress.say(f"Saved in {saved}" if saved else "Not saved, since answers.toml was edited. Set `review.author`.")
    return author, same_family


def families_in(text: str) -> set[str]:
    """The families of the agents among signatures such as `Claude <noreply@anthropic.com>`."""
    signatures = (match for line in text.lower().splitlines() for match in _SIGNATURE.findall(line[:300]))
    return {family for name, address in signatures if (family := _agent_family(name, address.strip()))}


def _agent_family(name: str, address: str) -> str | None:
    for family, facts in catalogue().families.items():
        if re.fullmatch(facts.addresses, address):
            return family
    name, _, remark = name.partition("(")
    if re.search(r"[\d/]", remark) and (named := family_of(remark)):  # aider (gpt-5)
        return named
    words = re.findall(r"[^\W_]+", name)
    is_automatic = "[bot]" in name or re.match(r"no-?reply@", address)
    is_product = len(words) > 1 and all(family_of(word) or _AGENT_WORDS.fullmatch(word) for word in words)
    return family_of(name) if is_automatic or is_product else None
