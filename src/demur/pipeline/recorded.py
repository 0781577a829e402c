"""Find what was recorded. Nothing here runs a test or calls a model."""

from demur.change.git import Repository
from demur.errors import UsageError
from demur.records.outcome import Facts
from demur.store.case import Case
from demur.store.state import all_cases, case_name, read_case, state_folder


def current_case(repository: Repository | None, name: str | None) -> Case:
    """The case that was used last here: this branch's, an artifact's, or off a branch one that goes by its base."""
    state = state_folder(repository)
    case = read_case(state, name or (case_name(repository, "", None) if repository else "artifact-"))
    own = case.name if case.name in ("base-", "artifact-") else case.folder.name
    return case if name else next(all_cases(state, own, "artifact-"), case)


def last_facts(case: Case) -> Facts:
    if facts := case.latest("review", "check"):
        return facts
    raise UsageError("Nothing has been reviewed here yet.", "Run `demur review` or `demur check` first.")
