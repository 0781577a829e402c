"""Have a coding agent edit a sandboxed copy of a tree."""

import re
from contextlib import ExitStack

from msgspec.structs import replace

from demur.core.calls import Answer, Failure, Request
from demur.core.errors import UsageError
from demur.core.pin import Tree
from demur.core.policy import Policy, Reviewer
from demur.core.record import Record
from demur.panel.backends import Call, backend_of
from demur.panel.backends.models import resolve
from demur.panel.roster import detect
from demur.repo.capture import capture
from demur.repo.masking import masked
from demur.sandbox.isolation import choose_sandbox
from demur.sandbox.runner import Runner

_AGENTS = ("claude", "codex", "gemini")


class WriterResult(Record, frozen=True):
    tree: str
    """As the writer left it, even if it then failed."""
    answer: Answer | Failure


def choose_writer(policy: Policy) -> Reviewer:
    """Raises UsageError unless there is a writer that can start."""
    writer = policy.writer or next((found for found in detect().values() if found.backend in _AGENTS), None)
    if not writer:
        remedy = "Log in to claude, codex or gemini, or set `[writer]` in the policy."
        raise UsageError("There is no coding agent to write the change.", remedy)
    if writer.backend not in (*_AGENTS, "command"):
        remedy = "Set `writer.backend` to claude, codex, gemini or command."
        raise UsageError(f"The backend `{writer.backend}` cannot edit files, so it cannot be the writer.", remedy)
    try:
        writer = resolve(writer)
    except UsageError as error:
        raise UsageError(_reworded(error.cause), _reworded(error.remedy)) from None
    if fault := backend_of(writer).diagnose(writer):
        raise UsageError(f"The writer cannot start: {fault.message}.", fault.remedy)
    choose_sandbox(policy.sandbox)
    return writer


def write(
    runner: Runner,
    writer: Reviewer,
    tree: str,
    request: Request,
    prompt: str,
    later: ExitStack | None = None,
    max_cost: float | None = None,
) -> WriterResult:
    """One attempt. May be called from several threads. With `later`, the copy is removed only when that closes."""
    timeout, answer = runner.policy.build.timeout, None
    try:
        with ExitStack() as now:
            opening = runner.workspace(Tree(tree), timeout, network=writer.backend in _AGENTS)
            workspace = (later or now).enter_context(opening)
            copy, text = workspace.sandbox.snapshot, masked(prompt)
            home, limit = workspace.home, max_cost if backend_of(writer).is_metered(writer) else None
            call = Call(writer, masked(request), text, copy, home, timeout, workspace=workspace, max_cost=limit)
            answer = backend_of(writer).ask(call)
            tree, left_out = capture(runner.repository, tree, workspace.checkout, workspace.placed)
            if left_out and isinstance(answer, Answer):
                cause = f"it edited {left_out[0]}, which is in a submodule and cannot be part of this change"
                remedy = "Make that edit in the submodule's own repository, and pin the new commit here."
                answer = Failure("malformed", cause, remedy, usage=answer.usage)
    except Exception as error:  # whatever goes wrong here fails this attempt, and nothing else
        cause = "its work could not be read" if answer else "it could not be run"
        failure = Failure("crash", f"{cause}: {' '.join(str(error).split())}", "Run `demur doctor`.")
        answer = replace(failure, usage=answer.usage) if answer else failure
    if isinstance(answer, Failure):
        answer = replace(answer, remedy=_reworded(answer.remedy))
    return WriterResult(tree, masked(answer))


def _reworded(text: str) -> str:
    """Adapt a backend's message, which speaks of a reviewer."""
    return re.sub(r"\breviewer\b", "writer", text).replace("review.timeout", "build.timeout")
