"""The gates and the tests of `demur check`, on part of the work."""

from demur.core.objection import Objection
from demur.core.runs import Evidence
from demur.pipeline.gates import run_gates, run_tests
from demur.pipeline.sitting import Sitting
from demur.pipeline.stages import first_facts


def scanned(sitting: Sitting) -> list[Objection]:
    """The gates alone. They run before a commit joins the branch, so that no secret ever reaches it."""
    facts = run_gates(sitting, first_facts(sitting, "check"))
    return list(sitting.settle(facts).objections)


def checked(sitting: Sitting) -> tuple[list[Objection], Evidence]:
    facts, evidence = run_tests(sitting, run_gates(sitting, first_facts(sitting, "check")))
    return list(sitting.settle(facts).objections), evidence
