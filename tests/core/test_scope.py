"""When a contract needs a question answered before the work starts."""

import pytest

from demur.core.contract import Contract, Criterion, Named
from demur.core.rules.scope import sync_needed, sync_question

CLEAR = Criterion("AC-1", "An expired token is refused.")


def contract(text="A valid token is accepted.", evidence=(), **fields):
    second = Criterion("AC-2", text, evidence=tuple(Named(kind, "x") for kind in evidence))
    return Contract(**{"criteria": (CLEAR, second), "tools": ("pytest",)} | fields)


@pytest.mark.parametrize(
    ("given", "reason", "question"),
    [
        (contract(ux_heavy="true"), "ux_heavy is true", "which screens"),
        (contract(scope="Страница входа."), 'the scope says "Страница"', "what a user sees"),
        (contract(scope="The login page."), 'the scope says "page"', "what a user sees"),
        (contract("It is elegant."), "AC-2 is a matter of taste", 'AC-2 ("elegant")'),
        (contract("It is elegant.", ["file"]), "a matter of taste", "AC-2"),
        (contract("It Looks Good."), "a matter of taste", '"Looks Good"'),
        (contract("It works as expected."), "fewer than two", "can be measured"),
        (contract("It is Fast."), "fewer than two", "can be measured"),
        (contract(criteria=(CLEAR,)), "fewer than two", "can be measured"),
        (contract(tools=()), "a dev contract lists no tools", "Which tools"),
        (contract(tools=(), domain="design"), "a design contract lists no tools", "Which tools"),
    ],
)
def test_a_doubt_has_a_reason_and_a_question(given, reason, question):
    assert reason in sync_needed(given) and question in sync_question(given)


@pytest.mark.parametrize(
    "given",
    [
        contract(),
        contract(scope="The login page.", ux_heavy="minor"),
        contract("It is fast: under 50 ms."),
        contract("It is elegant.", ["file", "test"]),
        contract(tools=(), domain="marketing"),
    ],
)
def test_a_clear_contract_gets_only_the_usual_question(given):
    assert sync_needed(given) is None and "nothing left out" in sync_question(given)
