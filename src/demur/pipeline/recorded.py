"""Find what was recorded. Nothing here runs a test or calls a model."""

from demur.change.git import Repository
from demur.errors import UsageError
from demur.records.outcome import Facts
from demur.store.case import Case
from demur.store.state import all_cases, case_name, read_case, state_folder


def current_case(repository: Repository, name: str | None) -> Case:
    """This branch's case. Off a branch, where a case goes by its base, the one that was used last."""
    state = state_folder(repository)
    case = read_case(state, name or case_name(repository, "", None))
    if case.name == "base-":
        return next(all_cases(state), case)
    return case


def last_facts(case: Case) -> Facts:
    if facts := case.latest("review", "check"):
        return facts
    raise UsageError("Nothing has been reviewed here yet.", "Run `demur review` or `demur check` first.")
