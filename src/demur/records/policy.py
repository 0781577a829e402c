"""The shape of `demur.toml`."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from demur.records import Record, Severity, Tier

Seconds = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(gt=0)]
ModelSize = Literal["strong", "mid", "small"]
PathChange = Literal["added", "modified", "deleted"]


class Table(Record, frozen=True, forbid_unknown_fields=True):
    """A table of the policy, in which a misspelt key is an error."""


class Tests(Table, frozen=True):
    command: str | None = None
    setup: str | None = None
    carry: tuple[str, ...] = ()
    timeout: Seconds = 900


class Check(Table, frozen=True):
    name: str
    command: str
    cwd: str = "."
    paths: tuple[str, ...] = ()


class Sandbox(Table, frozen=True):
    kind: Literal["auto", "bubblewrap", "sandbox-exec", "wrapper", "none"] = "auto"
    read: tuple[str, ...] = ()
    network: bool = False
    env: tuple[str, ...] = ()
    wrapper: tuple[str, ...] = ()
    memory_mb: Count = 8192


class Reviewer(Table, frozen=True):
    backend: Literal["claude", "codex", "gemini", "api", "command", "inbox"]
    model: str | None = None
    effort: str | None = None
    size: ModelSize | None = None
    family: str | None = None
    command: tuple[str, ...] = ()
    base_url: str | None = None
    api_key_env: str | None = None
    folder: str | None = None
    images: bool | None = None
    """Whether it can see pictures; by default, what its backend and model suggest."""
    part_size: Annotated[int, Meta(ge=4000)] = 400_000


class SeatPlan(Table, frozen=True):
    lenses: Annotated[tuple[str, ...], Meta(min_length=1)]
    size: ModelSize = "strong"
    high_risk_only: bool = False
    informed: bool = False


class Review(Table, frozen=True):
    author: str | None = None
    small: Literal["if-available", "always", "never"] = "if-available"
    same_family: bool = False
    sign_off: tuple[Tier, ...] = ("L",)
    timeout: Seconds = 900
    max_cost: dict[Tier, float] = field(default_factory=lambda: {"S": 1.0, "M": 5.0, "L": 20.0})
    max_calls: dict[Tier, int] = field(default_factory=lambda: {"S": 30, "M": 80, "L": 300})
    leave_out: tuple[str, ...] = ()
    language: Literal["en", "ru"] = "en"
    profile: Literal["auto", "default", "agency"] = "auto"
    material: tuple[Severity, ...] = ()


class Guidance(Table, frozen=True):
    file: str
    heading: str | None = None
    paths: tuple[str, ...] = ()


class Probe(Table, frozen=True):
    seconds: Annotated[float, Meta(ge=0)] = 0


class OracleRule(Table, frozen=True):
    globs: Annotated[tuple[str, ...], Meta(min_length=1)]
    class_: str = field(name="class")
    changes: Annotated[tuple[PathChange, ...], Meta(min_length=1)] = ("added", "modified", "deleted")
    action: Literal["halt", "flag"] = "halt"


class Danger(Table, frozen=True):
    rules: tuple[dict[str, Any], ...] = ()
    """The gate checks their form, so that a malformed one is `gate_error`."""


class Build(Table, frozen=True):
    max_cost: Annotated[float, Meta(ge=0)] = 50
    timeout: Seconds = 3600
    preview: str | None = None
    width: Count = 4


class Hook(Table, frozen=True):
    run: Literal["no-run", "check", "review"] = "no-run"


class Policy(Table, frozen=True):
    tests: Tests = Tests()
    checks: tuple[Check, ...] = ()
    review: Review = field(default_factory=Review)
    guidance: tuple[Guidance, ...] = ()
    oracle: tuple[OracleRule, ...] = ()
    danger: Danger = Danger()
    probe: Probe = Probe()
    sandbox: Sandbox = Sandbox()
    reviewers: dict[str, Reviewer] = field(default_factory=dict)
    writer: Reviewer | None = None
    build: Build = Build()
    hook: Hook = Hook()
    panels: dict[Tier, Annotated[tuple[SeatPlan, ...], Meta(min_length=1)]] = field(default_factory=dict)
