"""A model's API as a reviewer: Anthropic, OpenAI, Google, or any OpenAI-compatible server."""

from demur.core.calls import Answer, Failure
from demur.core.policy import Reviewer
from demur.panel.backends import Call
from demur.panel.backends.failures import missing_key
from demur.panel.backends.models import is_loopback


def ask(call: Call) -> Answer | Failure:
    # The SDKs take a second to import, which a review answered from the cache never needs.
    from demur.panel.backends.conversation import converse

    return diagnose(call.reviewer) or converse(call)


def diagnose(reviewer: Reviewer) -> Failure | None:
    return missing_key(reviewer)


def is_metered(reviewer: Reviewer) -> bool:
    return not is_loopback(reviewer.base_url)
