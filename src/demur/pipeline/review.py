"""A review from top to bottom: pin, gates, evidence, panel, proof, verdict."""

from demur.execution.progress import Progress
from demur.pipeline.sitting import open_sitting
from demur.pipeline.stages import choose_panel, consult_panel, first_facts, halt_of, run_gates, run_tests, weigh_tests
from demur.records.options import Options
from demur.records.outcome import Outcome


def review(options: Options, progress: Progress) -> Outcome:
    with open_sitting(options, progress) as sitting:
        facts = first_facts(sitting, "review")
        facts = run_gates(sitting, facts)
        if not facts.files:
            return sitting.conclude(facts)
        summons = choose_panel(sitting, facts)
        facts, evidence = run_tests(sitting, facts)
        facts = weigh_tests(sitting, facts, evidence)
        if halt := halt_of(sitting, facts):
            return sitting.conclude(facts.adding([halt]))
        return sitting.conclude(consult_panel(sitting, facts, evidence, summons))


def check(options: Options, progress: Progress) -> Outcome:
    """Gates and evidence alone: no model, no verdict, no round."""
    with open_sitting(options, progress) as sitting:
        facts = first_facts(sitting, "check")
        facts = run_gates(sitting, facts)
        if facts.files:
            facts = weigh_tests(sitting, *run_tests(sitting, facts))
        return sitting.conclude(facts)
