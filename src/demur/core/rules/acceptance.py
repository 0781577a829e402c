"""Whether a recorded outcome lets its work be merged. The gate, a pull request's status and exports all ask."""

from demur.core.events import History, frozen_contract
from demur.core.outcome import Facts
from demur.core.rules.verdict import settle


def merge_obstacle(facts: Facts, history: History) -> str | None:
    """Why exactly the tree that was examined may not be merged, if it may not."""
    outcome = settle(facts, history)
    if outcome.status != "passed":
        return f"the {facts.mode} of this tree is {outcome.status}"
    if outcome.verdict != "ACCEPT":
        return "the check passed, but nothing has reviewed the change"
    if facts.checks_replaced:
        return "the review ran --test-command in place of the policy's checks"
    return "the contract changed after the review" if has_new_contract(facts, history) else None


def has_new_contract(facts: Facts, history: History) -> bool:
    frozen = frozen_contract(history)
    return (frozen.hash if frozen else None) != facts.pin.contract
