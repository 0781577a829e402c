"""The oracle guard: has the change weakened whatever decides that it is right?

The replay is the general mechanism. Syntax trees sharpen its answer, and stand in for it where nothing ran.
"""

from collections.abc import Iterable

from demur.core.objection import Objection
from demur.core.runs import Evidence
from demur.sandbox.bench import Bench
from demur.stacks import kind_of


def guard_oracle(bench: Bench, evidence: Evidence) -> Iterable[Objection]:
    """Most changes leave the oracle alone, and load no more of the guard than it takes to see that."""
    edits = []
    if evidence.checks:
        from demur.experiments.replay.restore import restoring

        edits = restoring(bench.change, evidence.checks)
    paths = (path for file in bench.change.files for path in (file.path, file.old_path) if path)
    if not edits and not any(kind_of(path) == "test" or path.endswith(".rs") for path in paths):
        return ()
    from demur.experiments.replay.guard import guard

    return guard(bench, evidence, edits)
