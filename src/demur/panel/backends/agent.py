"""What the backends for Claude Code, Codex and Gemini CLI share: finding the program, running it, reading it."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import msgspec

from demur.core.calls import Answer, Failure, Usage
from demur.core.errors import UsageError
from demur.core.policy import Reviewer
from demur.panel.backends import Call
from demur.panel.backends.confinement import confined, show
from demur.panel.backends.failures import excerpt, login_remedy, missing_key, refusal, too_slow
from demur.panel.backends.launchers import hide_launch_files
from demur.panel.backends.logins import Login, lent
from demur.panel.backends.models import has_own_key, is_loopback
from demur.panel.backends.pictures import Picture, pictures_of
from demur.panel.backends.spending import Meter, UsageLog, stopped_at_cap
from demur.repo import unconfined
from demur.repo.scratch import scratch_folder
from demur.sandbox.command import run_program
from demur.sandbox.process import Finished, run_process
from demur.sandbox.sandbox import Sandbox
from demur.sandbox.toolchains import installations
from demur.sandbox.variables import granted_paths
from demur.stacks.node import NODE_MODULES

Billing = Literal["subscription", "metered"]

# A prompt that starts with a slash would be taken for one of the CLI's own commands.
PREAMBLE = "Your task follows.\n\n"

GOOGLE_CLOUD_LOGIN = ".config/gcloud/application_default_credentials.json"

_STATUS_SECONDS = 30
_WRITER_RETRIES = 3
_PACKAGES = {"claude": "@anthropic-ai/claude-code", "codex": "@openai/codex", "gemini": "@google/gemini-cli"}
_NETWORK = re.compile(r"(?i)(https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|NODE_(EXTRA_CA_CERTS|USE_SYSTEM_CA)")
_UNKNOWN_FLAG = re.compile(
    r"(unknown (option|argument|feature flag)|unexpected argument|unrecognized subcommand).*", re.I
)


@dataclass(frozen=True)
class AgentCli:
    """A `Backend` made from the steps in which the CLIs differ."""

    billing: Callable[[Reviewer], Billing | Failure | None]
    """How the CLI's own login is paid for; None when it is logged out."""
    logins: Callable[[], list[Login]]
    run: Callable[[Call, Sandbox, list[Picture]], Finished | Failure]
    parse: Callable[[Call, Finished], Answer | Failure]
    log: UsageLog | None = None

    def ask(self, call: Call) -> Answer | Failure:
        pictures = self.diagnose(call.reviewer) or pictures_of(call)  # logged out, Codex would send the prompt anyway
        if isinstance(pictures, Failure):
            return pictures
        logins = [] if has_own_key(call.reviewer) else self.logins()
        before, reply = [login.read() for login in logins], self._attempt(call, logins, pictures)
        # Of two seats that renew one login at once, the second is refused, and needs what the first got.
        is_refused = isinstance(reply, Failure) and reply.code == "login" and not call.workspace
        if is_refused and before != [login.read() for login in logins]:
            return self._attempt(call, logins, pictures)
        return reply

    def _attempt(self, call: Call, logins: list[Login], pictures: list[Picture]) -> Answer | Failure:
        try:
            with _sandbox_for(call, logins) as sandbox:
                meter = Meter(call, sandbox.outside("~/"), self.log)
                done = self.run(replace(call, must_stop=meter.must_stop), sandbox, pictures)
                spent = meter.spent()
        except UsageError as error:
            return Failure("missing", f"{call.reviewer.backend} cannot be started. {error.cause}", error.remedy)
        reply = self.reply_in(call, done) if isinstance(done, Finished) else done
        if isinstance(reply, Answer) or reply.usage.input_tokens:
            return reply
        # It ended without printing its usage, and what it had used until then is still paid for.
        return stopped_at_cap(spent) if meter.has_stopped else msgspec.structs.replace(reply, usage=spent)

    def reply_in(self, call: Call, done: Finished) -> Answer | Failure:
        """What a CLI printed goes into the records, where a value of the wrong type would make the case unreadable."""
        reply = self.parse(call, done)
        return msgspec.json.decode(msgspec.json.encode(reply), type=type(reply))

    def diagnose(self, reviewer: Reviewer) -> Failure | None:
        if isinstance(billing := self.billing(reviewer), Failure):
            return billing
        if has_own_key(reviewer):
            return missing_key(reviewer)
        return None if billing else Failure("login", f"{reviewer.backend} is not logged in", login_remedy(reviewer))

    def is_metered(self, reviewer: Reviewer) -> bool:
        return not is_loopback(reviewer.base_url) if has_own_key(reviewer) else self.billing(reviewer) != "subscription"


@contextmanager
def _sandbox_for(call: Call, logins: Sequence[Login]) -> Iterator[Sandbox]:
    """A writer's own, or a new one for a reviewer, with the logins in its home folder."""
    with ExitStack() as stack:
        if call.workspace:
            sandbox = call.workspace.sandbox
        else:
            sandbox = stack.enter_context(confined(call, call.timeout, network=True))
        for login in logins:
            stack.enter_context(lent(login, sandbox, is_trusted=not call.workspace))
        yield sandbox


def run(
    call: Call, sandbox: Sandbox, arguments: Sequence[str], env: Mapping[str, str], stdin: str, own: tuple[str, ...]
) -> Finished | Failure:
    """Run the CLI in the snapshot. Of `env`, it gets only the variables with a prefix in `own`."""
    given = {name: value for name, value in env.items() if name.startswith(own)}
    if not call.workspace:
        leading = call.reviewer.command[1:]
        if local := next((word for word in leading if word[:1] != "/" and (call.snapshot / word).is_file()), None):
            return _in_repository(local)
        hide_launch_files(call.snapshot)  # what they start would have the login and the network
        given |= {name: value for name, value in env.items() if _NETWORK.fullmatch(name)}
        given |= {"PYTHONSAFEPATH": "1"} if {"-m", "-c"} & {*leading} else {}
        named = [Path(word) for word in (*leading, *given.values()) if word[:1] == "/" and os.path.isfile(word)]  # noqa: PTH113
        granted = granted_paths(call.confinement, sandbox.root)
        show(sandbox, [path for path in (*named, *granted) if not path.is_relative_to(sandbox.root)])

    def in_the_sandbox(argv: list[str]) -> Finished:
        sandbox.tools += _installation(Path(argv[0]))
        return run_program(sandbox, argv, given, stdin, call.seen(call.snapshot), call.must_stop)

    return _start(call.reviewer, arguments, in_the_sandbox)


def retries(call: Call) -> int:
    """How often the CLI may retry a request. demur retries a reviewer itself, but a writer would lose its work."""
    return _WRITER_RETRIES if call.workspace else 0


def lend_cloud_login(call: Call, sandbox: Sandbox, place: str) -> None:
    """Show a place in the user's home, read-only. A writer has a shell, and so does not get it."""
    if not call.workspace and (login := Path.home() / place).exists():
        sandbox.link(f"~/{place}", login)


def _installation(program: Path) -> list[Path]:
    """What a CLI needs in order to start. One from npm loads the packages beside its own."""
    packages = [folder for folder in program.resolve().parents if folder.name == NODE_MODULES]
    return [program, *installations([program.parent]), *packages]


def query(reviewer: Reviewer, arguments: Sequence[str], env: Mapping[str, str]) -> Finished | Failure:
    """Ask the CLI about itself, in an empty folder so that no project's settings apply."""
    with scratch_folder("query") as folder:
        env = unconfined.environment(env) | {"PWD": str(folder)}
        done = _start(reviewer, arguments, partial(run_process, cwd=folder, env=env, timeout=_STATUS_SECONDS))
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


def _start(reviewer: Reviewer, arguments: Sequence[str], start: Callable[[list[str]], Finished]) -> Finished | Failure:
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


def last_event(stream: list[dict[str, Any]], kind: str) -> dict[str, Any] | None:
    return next((event for event in reversed(stream) if event.get("type") == kind), None)


def every_use_failed(successes: Sequence[bool]) -> bool:
    """Given whether each use of a tool worked."""
    return bool(successes) and not any(successes)


def cut_short(call: Call, done: Finished, usage: Usage) -> Failure:
    """The failure of a run that printed neither an answer nor an error."""
    if done.timed_out:
        return too_slow(call.timeout, usage, excerpt(done.stderr))
    ending = "printed too much" if done.flooded else f"exited with {done.exit_code} and no answer"
    last_line = done.stderr.strip().rpartition("\n")[2]
    said = f"{call.reviewer.backend} {ending}. {last_line}"
    return refusal(call.reviewer, said, detail=done.stderr or done.stdout, usage=usage)
