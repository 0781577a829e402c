"""What the agent CLIs have in common: finding the program, running it, and reading its events."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from demur.core.calls import Answer, Failure, Usage
from demur.core.policy import Reviewer
from demur.panel.backends import Call
from demur.panel.backends.failures import excerpt, login_remedy, missing_key, refusal, too_slow
from demur.panel.backends.launchers import disarm
from demur.panel.backends.models import has_own_key
from demur.repo import unconfined
from demur.repo.scratch import scratch_folder
from demur.sandbox.process import Finished, run_process
from demur.sandbox.toolchains import installations
from demur.stacks.node import NODE_MODULES

STATUS_SECONDS = 30
WRITER_RETRIES = 3

_PACKAGES = {"claude": "@anthropic-ai/claude-code", "codex": "@openai/codex", "gemini": "@google/gemini-cli"}
_UNKNOWN_FLAG = re.compile(
    r"(unknown (option|argument|feature flag)|unexpected argument|unrecognized subcommand).*", re.I
)
# A prompt that starts with a slash would be taken for one of the CLI's own commands.
OPENING = "Your task follows.\n\n"


def run_agent(
    call: Call, arguments: Sequence[str], env: Mapping[str, str], stdin: str, own: tuple[str, ...]
) -> Finished | Failure:
    """A writer keeps only the variables that are the CLI's `own`, given by how their names start."""
    if not (workspace := call.workspace):
        leading = call.reviewer.command[1:]
        if own_file := next(
            (word for word in leading if word and (call.snapshot / word).is_file() and word[0] != "/"), None
        ):
            return _of_the_change(own_file)
        disarm(call.snapshot)
        if not {"-m", "-c"}.isdisjoint(leading):
            env = {**env, "PYTHONSAFEPATH": "1"}
        return _run(call.reviewer, arguments, _unconfined(env, call.snapshot, call.timeout, stdin))

    def confined(argv: list[str]) -> Finished:
        workspace.cell.tools += _installation(Path(argv[0]))
        return workspace.run(argv, {name: value for name, value in env.items() if name.startswith(own)}, stdin)

    return _run(call.reviewer, arguments, confined)


def retries(call: Call) -> int:
    """Of one request to the model. A reviewer is simply asked again, but a writer would lose its work so far."""
    return WRITER_RETRIES if call.workspace else 0


def login_fault(reviewer: Reviewer, is_logged_in: bool) -> Failure | None:
    if has_own_key(reviewer):
        return missing_key(reviewer)
    return None if is_logged_in else Failure("login", f"{reviewer.backend} is not logged in", login_remedy(reviewer))


def lend_login(source: Path, copy: Path, renews: bool = False) -> None:
    """Copy a login file for a writer. Unless it `renews` harmlessly, the copy gets no refresh token.

    Using such a token replaces it, and the user would be left with the spent one.
    """
    copy.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):
        login = source.read_bytes()
        copy.write_bytes(login if renews else re.sub(rb'("refresh(?:T|_t)oken"\s*:\s*")[^"]*', rb"\1", login))


def _installation(program: Path) -> list[Path]:
    """What a CLI needs in order to start. One from npm loads the packages beside its own."""
    packages = [folder for folder in program.resolve().parents if folder.name == NODE_MODULES]
    return [program, *installations([program.parent]), *packages]


def query(reviewer: Reviewer, arguments: Sequence[str], env: Mapping[str, str]) -> Finished | Failure:
    """Ask the CLI about itself, in an empty folder so that no project's settings apply."""
    with scratch_folder("query") as folder:
        done = _run(reviewer, arguments, _unconfined(env, folder, STATUS_SECONDS))
    if isinstance(done, Finished) and done.timed_out:
        return Failure(
            "timeout", f"{reviewer.backend} did not report its login", f"Check that `{reviewer.backend}` starts."
        )
    return done


def locate(reviewer: Reviewer) -> Path | Failure:
    name = next(iter(reviewer.command), reviewer.backend)
    if found := unconfined.which(os.path.expanduser(name)):  # noqa: PTH111
        program = Path(found).absolute()  # or a relative name would be looked up in the snapshot
        inside = next(filter(unconfined.in_checkout, (str(program), *reviewer.command[1:])), None)
        return _of_the_change(inside) if inside else program
    return Failure(
        "missing", f"{name} is not installed", f"Install it with {_install(reviewer)}, or correct `command`."
    )


def _of_the_change(path: str) -> Failure:
    remedy = "Keep it outside the repository, and give its absolute path in `command`."
    return Failure("missing", f"{path} is in the repository, where a change can edit it", remedy)


def _install(reviewer: Reviewer) -> str:
    return f"`npm install -g {_PACKAGES[reviewer.backend]}@latest`"


def _unconfined(env: Mapping[str, str], cwd: Path, timeout: float, stdin: str = "") -> Callable[[list[str]], Finished]:
    env = unconfined.environment(env) | {"PWD": str(cwd)}
    return partial(run_process, cwd=cwd, env=env, timeout=timeout, stdin=stdin)


def _run(reviewer: Reviewer, arguments: Sequence[str], start: Callable[[list[str]], Finished]) -> Finished | Failure:
    name, *leading = reviewer.command or (reviewer.backend,)
    program, install = locate(reviewer), _install(reviewer)
    if isinstance(program, Failure):
        return program
    try:
        done = start([str(program), *leading, *arguments])
    except OSError as error:
        cause = f"{name} cannot be started: {error.strerror or error}"
        return Failure("missing", cause, f"Install it again with {install}.")
    if done.exit_code and not done.stdout and (unknown := _UNKNOWN_FLAG.search(done.stderr)):
        cause = f"this version of {name} lacks a flag that isolates it: {unknown[0][:100]}"
        return Failure("missing", cause, f"Update it with {install}.", excerpt(done.stderr))
    return done


def events(done: Finished) -> Iterator[dict[str, Any]]:
    """Up to the first garbled one, since without it an earlier message would pass for the answer."""
    for line in done.stdout.split("\n"):
        try:
            if isinstance(event := json.loads(line), dict):
                yield event
        except ValueError:
            if line.startswith('{"') or '"type":' in line:
                return


def type_checked(ask: Callable[[Call], Answer | Failure]) -> Callable[[Call], Answer | Failure]:
    """What a CLI printed goes into the records, where a value of the wrong type would make the case unreadable."""

    def checked(call: Call) -> Answer | Failure:
        reply = ask(call)
        return msgspec.json.decode(msgspec.json.encode(reply), type=type(reply))

    return checked


def cut_short(call: Call, done: Finished, usage: Usage) -> Failure:
    """The failure of a run that ended without saying how."""
    if done.timed_out:
        return too_slow(call.timeout, usage, excerpt(done.stderr))
    ending = "printed too much" if done.flooded else f"exited with {done.exit_code} and no answer"
    last_line = done.stderr.strip().rpartition("\n")[2]
    said = f"{call.reviewer.backend} {ending}. {last_line}"
    return refusal(call.reviewer, said, detail=done.stderr or done.stdout, usage=usage)
