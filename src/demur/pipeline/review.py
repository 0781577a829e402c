"""A review from top to bottom: pin, gates, evidence, panel, proof, verdict."""

import math
from collections.abc import Sequence

from demur.core.objection import Objection
from demur.core.options import Options
from demur.core.outcome import Outcome
from demur.pipeline.gates import assess_criteria, check_terms, run_gates, run_tests, weigh_tests
from demur.pipeline.sitting import open_sitting
from demur.pipeline.stages import choose_panel, consult_panel, first_facts, halt_of, withhold_from_fleet
from demur.sandbox.progress import Progress


def review(options: Options, progress: Progress, batch: Sequence[Objection] = (), budget: float = math.inf) -> Outcome:
    """A build brings its `batch` of decisions, and what is left of its `budget`."""
    with open_sitting(options, progress, budget) as sitting:  # pins the change, and locks its case
        facts = first_facts(sitting, "review").adding(batch)  # its tier, and the findings of earlier rounds
        facts = run_gates(sitting, facts)  # secrets, dangers, settings, hard-coded answers
        sitting, facts = withhold_from_fleet(sitting, facts)
        if not facts.files:
            return sitting.conclude(facts)
        facts = check_terms(sitting, facts)  # what its contract requires
        panel = choose_panel(sitting, facts)
        facts, evidence = run_tests(sitting, facts)  # its own tests, and the base's replayed on it
        facts = weigh_tests(sitting, facts, evidence)  # would they notice a mistake?
        if halt := halt_of(sitting, facts):  # before any model is paid
            return sitting.conclude(assess_criteria(sitting, facts, evidence).adding([halt]))
        facts = consult_panel(sitting, facts, evidence, panel)  # findings, reproductions, verifiers
        facts = assess_criteria(sitting, facts, evidence, final=True)
        return sitting.conclude(facts)  # the kernel settles the verdict, and the case records it


def check(options: Options, progress: Progress, batch: Sequence[Objection] = ()) -> Outcome:
    """Gates and evidence alone: no model, no verdict, no round."""
    with open_sitting(options, progress) as sitting:
        facts = first_facts(sitting, "check").adding(batch)
        facts = run_gates(sitting, facts)
        sitting, facts = withhold_from_fleet(sitting, facts)
        if not facts.files:
            return sitting.conclude(facts)
        facts = check_terms(sitting, facts)
        facts, evidence = run_tests(sitting, facts)
        facts = weigh_tests(sitting, facts, evidence)
        return sitting.conclude(assess_criteria(sitting, facts, evidence))
