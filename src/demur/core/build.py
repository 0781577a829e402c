"""The state of a build, and what its writer sends."""

from typing import Literal

from msgspec import field

from demur.core.contract import Contract, Level
from demur.core.objection import Objection
from demur.core.outcome import Outcome
from demur.core.record import Record
from demur.core.report import Discovery, NewFile, Report, Reproduction


class Ticket(Record, frozen=True):
    id: str | None
    """Safe in a branch name and in a path. None for plain text."""
    title: str
    text: str
    """Markdown, and untrusted."""


class PlannedFile(Record, frozen=True):
    path: str
    action: str = "modify"


class BuildTask(Record, frozen=True):
    id: str
    title: str
    covers_ac: tuple[str, ...] = ()
    challenge: bool = False
    files: tuple[PlannedFile, ...] = ()
    steps: tuple[str, ...] = ()
    depends_on: tuple[str, ...] = ()


class Step(Record, frozen=True):
    name: str
    status: Literal["passed", "failed", "pending", "incomplete"]
    task: str | None = None
    note: str = ""


class Lane(Record, frozen=True):
    """One line of work through a list of phases: the build's own, or a task's."""

    task: str
    """Empty for the build's own."""
    start: str
    head: str
    phase: str | None
    """None when it has passed every phase."""
    feedback: str = ""
    attempts: dict[str, int] = field(default_factory=dict)
    causes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Why each phase was sent back."""
    is_asking: bool = False
    answer: str | None = None
    """What a person replied; empty for `proceed`."""
    is_prose: bool = False
    frozen: str | None = None
    """The commit that holds its tests."""
    red: dict[str, str] = field(default_factory=dict)
    """The tests that must come to pass, each with how it fails now."""
    was_cheated: bool = False
    declared: tuple[str, ...] = ()
    is_merged: bool = False


class Build(Record, frozen=True, kw_only=True):
    schema: int = 1
    id: str
    request: str
    pattern: str
    why: str
    base: str
    policy_base: str | None = None
    """The commit whose policy holds, if not `base`."""
    config: str | None = None
    same_family: bool = False
    lanes: dict[str, Lane]
    contract: Contract | None = None
    documents: dict[str, str] = field(default_factory=dict)
    tasks: tuple[BuildTask, ...] = ()
    experiments: tuple[Reproduction, ...] = ()
    steps: tuple[Step, ...] = ()
    batch: tuple[Objection, ...] = ()
    """Decisions and notes that wait for the finish."""
    asked: str | None = None
    """What a person's ruling must be about, for the build to go on."""
    cost: float = 0
    dearest_call: float = 0

    @property
    def branch(self) -> str:
        return f"demur/{self.id}"

    def path_of(self, name: str) -> str:
        return f"docs/dev/{self.id}/{name}"

    @property
    def paperwork(self) -> dict[str, str]:
        """The brief, the spec and the plan as they were committed, by path."""
        files = {"align": "brief.md", "spec": "spec.json", "plan": "plan.json"}
        return {self.path_of(files[phase]): f"{text}\n" for phase, text in self.documents.items() if phase in files}

    @property
    def trunk(self) -> Lane:
        """The build's own lane, into which its tasks are merged."""
        return self.lanes[""]


class BuildOutcome(Outcome, frozen=True, kw_only=True):
    branch: str
    pattern: str
    phases: tuple[Step, ...]


class Work(Report, frozen=True, kw_only=True):
    coverage_gaps: tuple[str, ...] = ()
    summary: str
    deviations: tuple[str, ...] = ()


class Document(Work, frozen=True, kw_only=True):
    document: str = ""
    questions: tuple[str, ...] = ()
    experiments: tuple[Reproduction, ...] = ()


class Plan(Work, frozen=True, kw_only=True):
    tasks: tuple[BuildTask, ...]


class SpecCriterion(Record, frozen=True):
    id: str
    requirement: Level
    type: Literal["scenario", "constraint", "property", "architectural"]
    criterion: str


class SpecTest(Record, frozen=True):
    id: str
    covers: str
    scenario: str
    test_name_glob: str


class Exclusion(Record, frozen=True):
    item: str
    reason: str


class Scope(Record, frozen=True):
    inside: tuple[str, ...] = field(name="in")
    out: tuple[Exclusion, ...] = ()


class SpecVerification(Record, frozen=True):
    commands: tuple[str, ...] = ()
    test_cases: tuple[SpecTest, ...] = ()


class Spec(Record, frozen=True):
    title: str
    problem_statement: str
    proposed_solution: str
    scope: Scope
    acceptance_criteria: tuple[SpecCriterion, ...]
    verification: SpecVerification


class Specification(Work, frozen=True, kw_only=True):
    spec: Spec


class Cheat(Record, frozen=True):
    title: str
    files: tuple[NewFile, ...]


class PhaseReview(Discovery, frozen=True, kw_only=True):
    cheats: tuple[Cheat, ...] | None = None
    advice: Literal["accept", "revert", "refine"] | None = None
