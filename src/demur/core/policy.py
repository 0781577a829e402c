"""The shape of `demur.toml`. The manual's reference is generated from it."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from demur.core.record import Record, Severity, Tier

Seconds = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(gt=0)]
ModelSize = Literal["strong", "mid", "small"]
PathChange = Literal["added", "modified", "deleted"]


class Table(Record, frozen=True, forbid_unknown_fields=True):
    """A table of the policy, in which a misspelt key is an error."""


class TestsPolicy(Table, frozen=True):
    command: str | None = None
    """A shell command; `{junit}` is the path for its report. By default it is detected."""
    setup: str | None = None
    """Installs dependencies, with the network open."""
    carry: tuple[str, ...] = ()
    """Ignored paths that a run needs, such as generated code."""
    timeout: Seconds = 900
    """Seconds for one run."""
    never_run: tuple[str, ...] = ()
    """Ids, files or globs of tests that cannot run in the sandbox. Every verdict counts them."""
    coverage: Literal["note", "block", "off"] = "note"
    """What comes of changed lines that no test ran. `"off"` does not measure them."""


class Check(Table, frozen=True):
    """A further suite, linter or type checker."""

    name: str
    """What the packet calls it."""
    command: str
    """A shell command, like `tests.command`."""
    cwd: str = "."
    """Its folder."""
    paths: tuple[str, ...] = ()
    """Globs of the files that concern it; by default all."""


class Preparation(Table, frozen=True):
    """A step that starts each run in a folder, such as a generator or a migration. It is confined as the tests are."""

    command: str
    """A shell command."""
    cwd: str = "."
    """The folder, which is that of a check."""


class SandboxPolicy(Table, frozen=True):
    kind: Literal["auto", "bubblewrap", "landlock", "sandbox-exec", "wrapper", "none"] = "auto"
    """How runs are confined."""
    read: tuple[str, ...] = ()
    """Further paths that a run may read."""
    network: bool = False
    """Open the network."""
    env: tuple[str, ...] = ()
    """Variables to pass in."""
    wrapper: tuple[str, ...] = ()
    """The command that wraps each run."""
    memory_mb: Count = 8192
    """The limit on a run's memory."""
    ports: tuple[Annotated[int, Meta(gt=0, lt=65536)], ...] = ()
    """TCP ports of your loopback that a run may reach, such as a database's. The rest of the network stays closed."""


class Reviewer(Table, frozen=True):
    """With none listed, demur detects them."""

    backend: Literal["claude", "codex", "gemini", "api", "command", "inbox"]
    """How it is reached."""
    model: str | None = None
    """By default, what its backend chooses."""
    effort: str | None = None
    """The model's thinking level."""
    size: ModelSize | None = None
    """By default, what its model suggests."""
    family: str | None = None
    """Its lineage; by default that of its model."""
    command: tuple[str, ...] = ()
    """The program to run."""
    base_url: str | None = None
    """Another server."""
    api_key_env: str | None = None
    """The variable that holds its key."""
    folder: str | None = None
    """Where an `inbox` reviewer finds its prompts; by default among the records."""
    images: bool | None = None
    """Whether it can see pictures; by default, what its backend and model suggest."""
    part_size: Annotated[int, Meta(ge=4000)] = 400_000
    """Characters of diff in one prompt."""


class SeatPlan(Table, frozen=True):
    """Replaces a tier's panel, one table a seat."""

    lenses: Annotated[tuple[str, ...], Meta(min_length=1)]
    """What the seat looks for."""
    size: ModelSize = "strong"
    """The size of model that it prefers."""
    high_risk_only: bool = False
    """Seat it only for a high-risk change."""
    informed: bool = False
    """Its second pass sees its peers' findings."""


class ReviewPolicy(Table, frozen=True):
    author: str | None = None
    """The default for `--author`."""
    small: Literal["if-available", "always", "never"] = "if-available"
    """Whether tier S gets a reviewer."""
    same_family: bool = False
    """Let the author's family review when there is no other."""
    sign_off: tuple[Tier, ...] = ("L",)
    """Tiers that wait for a person."""
    timeout: Seconds = 900
    """Seconds for one call to a reviewer."""
    max_cost: dict[Tier, float] = field(default_factory=lambda: {"S": 1.0, "M": 5.0, "L": 20.0})
    """US dollars of metered calls in one review."""
    max_calls: dict[Tier, int] = field(default_factory=lambda: {"S": 30, "M": 80, "L": 300})
    """Calls of any kind in one review."""
    leave_out: tuple[str, ...] = ()
    """Globs that reviewers do not read. They are listed as not reviewed."""
    language: Literal["en", "ru"] = "en"
    """Of an escalation."""
    profile: Literal["auto", "default", "agency"] = "auto"
    """`"auto"` means `"agency"` when there is an `engagement/criteria.md`."""
    material: tuple[Severity, ...] = ()
    """Severities besides P0 and P1 that get a verifier."""
    runs: Annotated[int, Meta(ge=0)] = 20
    """Uses of the [run tool](reviewers.md#the-run-tool) in one call to a reviewer. With 0, it has no such tool."""


class Guidance(Table, frozen=True):
    """Gives reviewers a file of the base."""

    file: str
    """Its path."""
    heading: str | None = None
    """Only this section."""
    paths: tuple[str, ...] = ()
    """Only when one of these changed."""


class ProbePolicy(Table, frozen=True):
    seconds: Annotated[float, Meta(ge=0)] = 0
    """The probe's time box. Above 0, it always runs."""


class BehaviourPolicy(Table, frozen=True):
    calls: Annotated[int, Meta(ge=0)] = 300
    """The size of the behaviour diff, in inputs for each function. With 0, it runs only for a refactoring."""


class OracleRule(Table, frozen=True):
    """Guards paths that the built-in rules do not know."""

    globs: Annotated[tuple[str, ...], Meta(min_length=1)]
    """Written as in `.gitignore`."""
    class_: str = field(name="class")
    """A name for what the paths hold, such as `"snapshot"`. A waiver names it."""
    changes: Annotated[tuple[PathChange, ...], Meta(min_length=1)] = ("added", "modified", "deleted")
    """A rename deletes one path and adds another."""
    action: Literal["halt", "flag"] = "halt"
    """`"halt"` fails the change with `oracle_rule`; `"flag"` makes that a note."""


class Danger(Table, frozen=True):
    rules: tuple[dict[str, Any], ...] = ()
    """Further dangerous operations. A malformed one is `gate_error`."""


class BuildPolicy(Table, frozen=True):
    max_cost: Annotated[float, Meta(ge=0)] = 50
    """US dollars for a whole build."""
    timeout: Seconds = 3600
    """Seconds for one call to the writer."""
    preview: str | None = None
    """The `infra` pattern's command, such as `terraform plan`."""
    width: Count = 4
    """Tasks at once under `parallel`."""


class Hook(Table, frozen=True):
    run: Literal["no-run", "check", "review"] = "no-run"
    """What the Stop hook runs."""


class EnginePolicy(Table, frozen=True):
    """Sends runs and calls to a [fleet](fleet.md)."""

    address: str | None = None
    """The Temporal server's `host:port`. Without it, every job is done on this machine."""
    remote: str | None = None
    """The git remote, by name or URL, through which trees, prompts and results travel."""
    namespace: str = "default"
    """Temporal's namespace."""
    queue: str = "demur"
    """Names the two task queues: `QUEUE-runs` and `QUEUE-calls`."""
    wait: Seconds = 300
    """Seconds that a job may wait for a worker."""


class Policy(Table, frozen=True):
    tests: TestsPolicy = TestsPolicy()
    checks: tuple[Check, ...] = ()
    prepare: tuple[Preparation, ...] = ()
    review: ReviewPolicy = field(default_factory=ReviewPolicy)
    guidance: tuple[Guidance, ...] = ()
    oracle: tuple[OracleRule, ...] = ()
    danger: Danger = Danger()
    probe: ProbePolicy = ProbePolicy()
    behaviour: BehaviourPolicy = BehaviourPolicy()
    sandbox: SandboxPolicy = SandboxPolicy()
    reviewers: dict[str, Reviewer] = field(default_factory=dict)
    writer: Reviewer | None = None
    build: BuildPolicy = BuildPolicy()
    hook: Hook = Hook()
    engine: EnginePolicy = EnginePolicy()
    panels: dict[Tier, Annotated[tuple[SeatPlan, ...], Meta(min_length=1)]] = field(default_factory=dict)
