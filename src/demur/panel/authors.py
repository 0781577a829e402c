"""Tell which model families wrote a change, so that they do not review it."""

import re

from demur.core.errors import UsageError
from demur.core.rules.seating import Roster, eligible
from demur.panel.backends.models import catalogue, family_of
from demur.repo.config.user import save_answers
from demur.repo.pin import Change
from demur.sandbox.progress import Progress

_HUMAN = "human"

_SIGNATURE = re.compile(r"([^<>:\n]*)<([^<>\n]*)>")
# What an agent's name may hold beside its lineage. Any other word, such as a surname, makes it a person's.
_AGENT_WORDS = re.compile(r"code|coder|cli|agent|assist|assistant|ai|bot|labs|connector|pro|flash|context|v?\d.*")


def author_families(change: Change, stated: str, roster: Roster) -> tuple[str, ...]:
    """The `stated` families and those in commit trailers. Trailers only add, since the author can forge them."""
    known = {_HUMAN, *catalogue().families, *(reviewer.family or "" for reviewer in roster.values())}
    named = {family_of(word) or word.strip().lower() for word in stated.split(",")}
    if unknown := named - known:
        # A misspelt family would exclude nobody.
        raise UsageError(f"The author's family {min(unknown)!r} is not known.", f"Use: {', '.join(sorted(known))}.")
    return tuple(sorted(named | families_in(change.trailers())))


def ask_for_author(progress: Progress, roster: Roster, same_family: bool) -> tuple[str | None, bool]:
    """Ask the user who wrote the change and, if need be, whether that family may review it. Both are remembered."""
    author = progress.ask("Whose model wrote this change?", (*catalogue().vendors, _HUMAN))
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
