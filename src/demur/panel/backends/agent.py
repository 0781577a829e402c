"""What the backends for Claude Code, Codex and Gemini CLI share: finding the program, running it, reading it."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import msgspec

from demur.core.calls import Answer, Failure, Usage
from demur.core.policy import Reviewer
from demur.panel.backends import Call
from demur.panel.backends.failures import excerpt, login_remedy, missing_key, refusal, too_slow
from demur.panel.backends.launchers import hide_launch_files
from demur.panel.backends.models import has_own_key, is_loopback
from demur.panel.backends.tools import Picture, pictures_of
from demur.repo import unconfined
from demur.repo.scratch import scratch_folder
from demur.sandbox.process import Finished, run_process
from demur.sandbox.toolchains import installations
from demur.stacks.node import NODE_MODULES

Billing = Literal["subscription", "metered"]

# A prompt that starts with a slash would be taken for one of the CLI's own commands.
PREAMBLE = "Your task follows.\n\n"

_STATUS_SECONDS = 30
_WRITER_RETRIES = 3
_PACKAGES = {"claude": "@anthropic-ai/claude-code", "codex": "@openai/codex", "gemini": "@google/gemini-cli"}
_UNKNOWN_FLAG = re.compile(
    r"(unknown (option|argument|feature flag)|unexpected argument|unrecognized subcommand).*", re.I
)


@dataclass(frozen=True)
class AgentCli:
    """A `Backend` made from the three steps in which the CLIs differ."""

    billing: Callable[[Reviewer], Billing | Failure | None]
    """How the CLI's own login is paid for; None when it is logged out."""
    run: Callable[[Call, list[Picture]], Finished | Failure]
    parse: Callable[[Call, Finished], Answer | Failure]

    def ask(self, call: Call) -> Answer | Failure:
        pictures = self.diagnose(call.reviewer) or pictures_of(call)  # logged out, Codex would send the prompt anyway
        done = pictures if isinstance(pictures, Failure) else self.run(call, pictures)
        reply = done if isinstance(done, Failure) else self.parse(call, done)
        # What a CLI printed goes into the records, where a value of the wrong type would make the case unreadable.
        return msgspec.json.decode(msgspec.json.encode(reply), type=type(reply))

    def diagnose(self, reviewer: Reviewer) -> Failure | None:
        if isinstance(billing := self.billing(reviewer), Failure):
            return billing
        if has_own_key(reviewer):
            return missing_key(reviewer)
        return None if billing else Failure("login", f"{reviewer.backend} is not logged in", login_remedy(reviewer))

    def is_metered(self, reviewer: Reviewer) -> bool:
        return not is_loopback(reviewer.base_url) if has_own_key(reviewer) else self.billing(reviewer) != "subscription"


def run_agent(
    call: Call, arguments: Sequence[str], env: Mapping[str, str], stdin: str, own: tuple[str, ...]
) -> Finished | Failure:
    """Run the CLI in the snapshot. A writer is sandboxed, and gets only the variables with a prefix in `own`."""
    if workspace := call.workspace:

        def confined(argv: list[str]) -> Finished:
            workspace.sandbox.tools += _installation(Path(argv[0]))
            return workspace.run(argv, {name: value for name, value in env.items() if name.startswith(own)}, stdin)

        return _run(call.reviewer, arguments, confined)

    leading = call.reviewer.command[1:]
    for word in leading:
        if not word.startswith("/") and (call.snapshot / word).is_file():
            return _in_repository(word)
    hide_launch_files(call.snapshot)
    if not {"-m", "-c"}.isdisjoint(leading):
        env = {**env, "PYTHONSAFEPATH": "1"}
    return _run(call.reviewer, arguments, _unconfined(env, call.snapshot, call.timeout, stdin))


def retries(call: Call) -> int:
    """How often the CLI may retry a request. demur retries a reviewer itself, but a writer would lose its work."""
    return _WRITER_RETRIES if call.workspace else 0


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
        done = _run(reviewer, arguments, _unconfined(env, folder, _STATUS_SECONDS))
    if isinstance(done, Finished) and done.timed_out:
        name = reviewer.backend
        return Failure("timeout", f"{name} did not report its login", f"Check that `{name}` starts.")
    return done


def locate(reviewer: Reviewer) -> Path | Failure:
    """The CLI's program, which must lie outside the repository."""
    name = next(iter(reviewer.command), reviewer.backend)
    if found := unconfined.which(os.path.expanduser(name)):  # noqa: PTH111
        program = Path(found).absolute()  # or a relative name would be looked up in the snapshot
        inside = next(filter(unconfined.in_checkout, (str(program), *reviewer.command[1:])), None)
        return _in_repository(inside) if inside else program
    remedy = f"Install it with {_install(reviewer)}, or correct `command`."
    return Failure("missing", f"{name} is not installed", remedy)


def _in_repository(path: str) -> Failure:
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


def events(done: Finished) -> list[dict[str, Any]]:
    """The JSON lines that it printed, up to the first garbled one: past that, a remark could pass for the answer."""
    found = []
    for line in done.stdout.split("\n"):
        try:
            if isinstance(event := json.loads(line), dict):
                found.append(event)
        except ValueError:
            if line.startswith('{"') or '"type":' in line:
                break
    return found


def cut_short(call: Call, done: Finished, usage: Usage) -> Failure:
    """The failure of a run that printed neither an answer nor an error."""
    if done.timed_out:
        return too_slow(call.timeout, usage, excerpt(done.stderr))
    ending = "printed too much" if done.flooded else f"exited with {done.exit_code} and no answer"
    last_line = done.stderr.strip().rpartition("\n")[2]
    said = f"{call.reviewer.backend} {ending}. {last_line}"
    return refusal(call.reviewer, said, detail=done.stderr or done.stdout, usage=usage)
