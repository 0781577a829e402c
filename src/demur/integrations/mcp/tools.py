"""The tools that an author may call. Each is the command of the same name, and its docstring is its description.

An author picks no base, policy, test command, contract, case or family: each of those would choose the rules.
"""

from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta

from demur.core.record import Record, Tier
from demur.workflows.build.table import choices

Probe = Annotated[bool, Meta(description="Break the changed lines, and see whether a test notices.")]
Refactor = Annotated[bool, Meta(description="Behaviour must not change: a call that differs stops the change.")]
Pattern = Annotated[str, Meta(description=f"{', '.join(choices())}; by default chosen from the request.")]


class McpTool(Record, frozen=True, forbid_unknown_fields=True):
    """A subclass is a tool, and its fields are the tool's arguments."""

    returns: ClassVar[tuple[str, ...]] = ("status", "objections")
    """The fields that its result is sure to have."""
    server_flags: ClassVar[tuple[str, ...]] = ()
    """Those of the server's own flags that the command takes."""
    fixed_flags: ClassVar[tuple[str, ...]] = ()
    positional: ClassVar[str | None] = None
    only_reads: ClassVar[bool] = False
    outlasts_a_timeout: ClassVar[bool] = False


class ReviewTool(McpTool, frozen=True):
    """Have the working tree reviewed: scans, tests, independent reviewers and a verdict. May take minutes and cost
    money. Only the status `passed` is acceptance. For `failed`, do what each objection's `action` says and review
    again. For `pending`, `incomplete` or an `escalation`, stop and tell the user. If the call times out, the review
    goes on: call it again."""

    outlasts_a_timeout = True
    server_flags = ("base", "config", "contract", "author", "same_family")

    handoff: Annotated[str, Meta(description="The path of a file with your account of the work.")] | None = None
    tier: Annotated[Tier, Meta(description="Review at this tier or higher.")] | None = None
    effort: Annotated[Literal["default", "max"], Meta(description="max seats the next panel up.")] = "default"
    probe: Probe = False
    refactor: Refactor = False


class CheckTool(McpTool, frozen=True):
    """Run the scans and the tests on the working tree, with no model, no cost and no verdict."""

    server_flags = ("base", "config", "contract")

    no_run: Annotated[bool, Meta(description="Execute nothing: only read the change.")] = False
    quick: Annotated[bool, Meta(description="Run only the tests that reach your latest edits.")] = False
    probe: Probe = False
    refactor: Refactor = False


class ShowTool(McpTool, frozen=True):
    """Give the last outcome, or one of its objections, findings or seats in full."""

    returns = ()
    positional = "id"
    only_reads = True

    id: Annotated[str, Meta(description="An id from the last outcome, such as R1-F1.")] | None = None
    all: Annotated[bool, Meta(description="The whole outcome, which can be long.")] = False


class GapsTool(McpTool, frozen=True):
    """List the criteria that the last outcome left open, and what would close each."""

    returns = ("gaps",)
    only_reads = True


class BuildTool(McpTool, frozen=True):
    """Have demur's own writer take a request or a ticket to a reviewed branch. The checkout is left alone. May take
    an hour and cost money. The status `pending` waits for a person; call `resume` once they have decided."""

    outlasts_a_timeout = True
    server_flags = ("config", "same_family")
    fixed_flags = ("--from-author",)  # or a contract in the request could waive objections
    positional = "request"

    request: Annotated[str, Meta(description="A sentence, or a ticket's id.")]
    pattern: Pattern | None = None


class ResumeTool(McpTool, frozen=True):
    """Go on with a build after a person's decision or an interruption. No finished phase is repeated."""

    outlasts_a_timeout = True
    server_flags = ("config",)
    positional = "branch"

    branch: Annotated[str, Meta(description="By default the build that was worked on last.")] | None = None


TOOLS = {tool.__name__.removesuffix("Tool").lower(): tool for tool in McpTool.__subclasses__()}


def command_line(name: str, arguments: dict[str, Any], server_flags: dict[str, str | bool | None]) -> tuple[str, ...]:
    """The arguments for `demur` that make this call, written so that no value can be read as a flag."""
    tool = TOOLS[name]
    values = msgspec.structs.asdict(msgspec.convert(arguments, tool))
    last = values.pop(tool.positional or "", None)
    values |= {flag: server_flags[flag] for flag in tool.server_flags}
    words = [name, "--json", *tool.fixed_flags]
    for key, value in values.items():
        flag = f"--{key.replace('_', '-')}"
        if value:
            words.append(flag if value is True else f"{flag}={value}")
    return (*words, "--", last) if last else tuple(words)


def schema_of(tool: type[McpTool]) -> dict[str, Any]:
    """Of its arguments. MCP wants an object at the top, where msgspec puts a reference."""
    schema = msgspec.json.schema_components([tool])[1][tool.__name__]
    return {key: value for key, value in schema.items() if key not in ("title", "description")}
