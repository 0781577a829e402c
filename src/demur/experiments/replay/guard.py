"""The replay speaks for the old tests that it ran, and syntax for the rest."""

from collections.abc import Iterator

from demur.core.objection import Objection, objection
from demur.core.pin import Edit
from demur.core.runs import Evidence
from demur.sandbox.bench import Bench
from demur.scans.tests.comparison import Comparison, Pair
from demur.scans.tests.inventory import Unit
from demur.scans.tests.objections import about


def guard(bench: Bench, evidence: Evidence, edits: list[Edit]) -> Iterator[Objection]:
    comparison, judged = Comparison(bench.change), set[Unit]()
    if edits:
        from demur.experiments.replay.replays import replay_suites

        yield from replay_suites(bench, evidence, comparison, edits, judged)
    for path in comparison.inventory.unparsed:
        message = "does not parse, so it was analysed only in part"
        yield objection("not_analysed", message, "Mend its syntax.", path=path, subject="syntax")
    for pair in comparison.pairs.values():
        if pair.old not in judged and (pair.old.is_test or not judged) and (found := _from_syntax(pair)):
            yield about(bench.change, *found, pair)


def _from_syntax(pair: Pair) -> tuple[str, str] | None:
    if pair.switched_off:
        return "test_changed", pair.switched_off
    if what := pair.weakened if pair.new else "is removed":
        return ("test_rewritten", f"{what} along with its subject") if pair.subject_gone else ("test_changed", what)
    return ("test_rewritten", "expects new values") if pair.has_new_values else None
