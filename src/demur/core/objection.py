"""An objection is anything that stands in the way of acceptance, or is worth a note. Its code gives its effect."""

from typing import Literal

from demur.core.record import Record, digest

Effect = Literal["fail", "incomplete", "pending", "note"]

_CODES: dict[Effect, str] = {
    "fail": """empty_change test_tampering oracle_rule hardcoded_answer dangerous_operation secret_added
        tests_failed finding_confirmed criterion_failed paperwork rejected_by_person not_accepted build_stopped""",
    "incomplete": """drift gate_error review_halted tests_not_run tool_missing author_unknown no_reviewer
        seat_failed seat_waiting coverage_gap budget_exhausted finding_unverified criterion_unverified
        build_unfinished""",
    "pending": """test_changed test_flaky policy_changed contract_changed unreviewable_file finding_disputed
        undeclared_dependency error_suppressed editing_accident unmet_beneath
        design_change sign_off approval deviation behaviour_not_compared""",
    "note": """suggestion pre_existing no_tests not_evaluated test_proves_nothing mutant_survived
        already_failing not_analysed test_rewritten criterion_unmet other_packages
        cheat_survived as_built not_covered instructions_changed migration_edited behaviour_changed""",
}
EFFECTS: dict[str, Effect] = {code: effect for effect, codes in _CODES.items() for code in codes.split()}


class ProposedTest(Record, frozen=True):
    path: str
    content: str


class DifferingCall(Record, frozen=True):
    call: str
    was: str
    now: str


class Objection(Record, frozen=True):
    id: str
    code: str
    effect: Effect
    message: str
    action: str
    path: str | None = None
    line: int | None = None
    key: str = ""
    """What a person's ruling is bound to: the code, the path and the content, but not the line."""
    detail: str = ""
    before: str = ""
    after: str = ""
    """The old and the new test."""
    calls: tuple[DifferingCall, ...] = ()
    """Those on which the behaviour diff saw a difference."""
    ruling: str | None = None
    """SUSTAINED, OVERRULED or WAIVED, when that is why it has this effect."""
    waivable: str | None = None
    """The class of oracle update that a work order may waive it as."""
    test: ProposedTest | None = None
    """A new file that passes on the base and fails on the head."""
    parts: tuple[str, ...] = ()
    """For a test with a table, a key for each changed row and one for the rest. A ruling on all of them covers it."""

    @property
    def ruled_as(self) -> str:
        """Its ruling, in the word that a person reads."""
        return "confirmed" if is_confirmation(self.code, self.ruling) else (self.ruling or "").lower()


def is_confirmation(code: str, ruling: str | None) -> bool:
    """demur only asks whether a test change was meant, so a yes overrules nothing."""
    return (code, ruling) == ("test_changed", "OVERRULED")


def objection(
    code: str,
    message: str,
    action: str,
    *,
    path: str | None = None,
    line: int | None = None,
    subject: str | None = None,
    detail: str = "",
    effect: Effect | None = None,
    id: str | None = None,
    waivable: str | None = None,
) -> Objection:
    """Raise an objection. `subject` is the statement or test that it is about, by default the message."""
    key = digest(code, path, "".join((message if subject is None else subject).split()))
    name = id or f"{code[0].upper()}-{key[:5]}"
    return Objection(name, code, effect or EFFECTS[code], message, action, path, line, key, detail, waivable=waivable)
