"""What a grant gives to the code under review, in words that a person can decide on."""

from demur.cli.onboarding.fix.candidates import Candidates
from demur.core.policy import Policy
from demur.experiments.results.services import sockets_in
from demur.repo.config.grants import Grant
from demur.stacks import is_code


def exposure(grant: Grant, candidates: Candidates, policy: Policy) -> str:
    if grant.key == "ports":
        return "A change's code can use the server there, and alter its data. The rest of the network stays closed."
    if grant.key == "prepare":
        effect = (
            "It can alter any database that a run reaches." if candidates.migrates(grant) else "It gets nothing more."
        )
        return f"The change's version of it runs before the tests, in their sandbox. {effect}"
    if sockets_in(str(grant.value)):
        return "A change's code can use the database server behind this socket as you, and alter its data."
    what = {"env": "its value", "carry": "a copy of it", "read": "it, but not write to it"}[grant.key]
    sentences = [f"A change's code can read {what}."]
    if candidates.holds_secret(grant):
        sentences.append("It holds a secret, which demur masks in what it prints and stores.")
    if grant.key == "carry" and is_code(str(grant.value)):
        sentences.append("It is code, and is not generated again for a change.")
    if policy.sandbox.network or (grant.key != "carry" and policy.tests.setup):
        sentences.append(
            f"{'That code' if policy.sandbox.network else '`tests.setup` gets it too, and'} has the network."
        )
    return " ".join(sentences)
