"""What the agent CLIs have in common: finding the program, running it, and reading its events."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from demur.backends import Call
from demur.backends.failures import excerpt, refusal, too_slow
from demur.execution.process import Finished, run_process
from demur.records.calls import Failure, Usage
from demur.records.policy import Reviewer

STATUS_SECONDS = 30

_PACKAGES = {"claude": "@anthropic-ai/claude-code", "codex": "@openai/codex", "gemini": "@google/gemini-cli"}
_UNKNOWN_FLAG = re.compile(
    r"(unknown (option|argument|feature flag)|unexpected argument|unrecognized subcommand).*", re.I
)
# A prompt that starts with a slash would be taken for one of the CLI's own commands.
OPENING = "Your task follows.\n\n"


def run_agent(call: Call, arguments: Sequence[str], env: Mapping[str, str], stdin: str) -> Finished | Failure:
    return _run(call.reviewer, arguments, env, call.snapshot, call.timeout, stdin)


def query(reviewer: Reviewer, arguments: Sequence[str], env: Mapping[str, str]) -> Finished | Failure:
    """Ask the CLI about itself, in an empty folder so that no project's settings apply."""
    with tempfile.TemporaryDirectory(prefix="demur-") as folder:
        done = _run(reviewer, arguments, env, Path(folder), STATUS_SECONDS)
    if isinstance(done, Finished) and done.timed_out:
        return Failure(
            "timeout", f"{reviewer.backend} did not report its login", f"Check that `{reviewer.backend}` starts."
        )
    return done


def locate(reviewer: Reviewer) -> Path | Failure:
    name = next(iter(reviewer.command), reviewer.backend)
    if program := shutil.which(os.path.expanduser(name)):  # noqa: PTH111
        return Path(program).absolute()  # or a relative name would be looked up in the snapshot
    return Failure(
        "missing", f"{name} is not installed", f"Install it with {_install(reviewer)}, or correct `command`."
    )


def _install(reviewer: Reviewer) -> str:
    return f"`npm install -g {_PACKAGES[reviewer.backend]}@latest`"


def _run(
    reviewer: Reviewer, arguments: Sequence[str], env: Mapping[str, str], cwd: Path, timeout: float, stdin: str = ""
) -> Finished | Failure:
    name, *leading = reviewer.command or (reviewer.backend,)
    program, install = locate(reviewer), _install(reviewer)
    if isinstance(program, Failure):
        return program
    argv = [str(program), *leading, *arguments]
    try:
        done = run_process(argv, cwd=cwd, env={**env, "PWD": str(cwd)}, timeout=timeout, stdin=stdin)
    except OSError as error:
        return Failure("missing", f"{name} cannot be started: {error.strerror}", f"Install it again with {install}.")
    if done.exit_code and not done.stdout and (unknown := _UNKNOWN_FLAG.search(done.stderr)):
        cause = f"this version of {name} lacks a flag that isolates it: {unknown[0][:100]}"
        return Failure("missing", cause, f"Update it with {install}.", excerpt(reviewer, done.stderr))
    return done


def events(done: Finished) -> Iterator[dict[str, Any]]:
    for line in done.stdout.split("\n"):
        with suppress(ValueError):
            if isinstance(event := json.loads(line), dict):
                yield event


def cut_short(call: Call, done: Finished, usage: Usage) -> Failure:
    """The failure of a run that ended without saying how."""
    if done.timed_out:
        return too_slow(call.timeout, usage, excerpt(call.reviewer, done.stderr))
    ending = "printed too much" if done.flooded else f"exited with {done.exit_code} and no answer"
    last_line = done.stderr.strip().rpartition("\n")[2]
    said = f"{call.reviewer.backend} {ending}. {last_line}"
    return refusal(call.reviewer, said, detail=done.stderr or done.stdout, usage=usage)
