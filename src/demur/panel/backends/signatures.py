"""Tell a coding agent from a person, by how a commit is signed."""

import re

from demur.panel.backends.models import catalogue, family_of

_SIGNATURE = re.compile(r"([^<>:\n]*)<([^<>\n]*)>")
# What an agent's name may hold beside its lineage. Any other word, such as a surname, makes it a person's.
_AGENT_WORDS = re.compile(r"code|coder|cli|agent|assist|assistant|ai|bot|labs|connector|pro|flash|context|v?\d.*")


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
