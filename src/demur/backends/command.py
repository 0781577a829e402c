"""Any program can be a reviewer: the prompt on its standard input, the report on its standard output."""

import os
import shutil

import msgspec

from demur.backends import Call
from demur.backends.failures import too_slow
from demur.execution.process import run_process
from demur.records.calls import Answer, Failure, Usage
from demur.records.policy import Reviewer


def ask(call: Call) -> Answer | Failure:
    request = call.scratch / "request.json"
    request.write_bytes(msgspec.json.encode(call.request))
    command, env = call.reviewer.command, {"DEMUR_REQUEST": str(call.seen(request))}
    if call.workspace:
        done = call.workspace.run(command, env, call.prompt)
    else:
        env = {**os.environ, **env, "PWD": str(call.snapshot)}
        done = run_process(command, cwd=call.snapshot, env=env, timeout=call.timeout, stdin=call.prompt)
    if done.timed_out:
        return too_slow(call.timeout, Usage(), done.stderr)
    if done.exit_code != 0:
        cause = "its output passed the limit" if done.flooded else f"it exited with {done.exit_code}"
        hint = ", and list the files that it needs in `sandbox.read`" if call.workspace else ""
        return Failure("crash", cause, f"Mend the reviewer's command{hint}.", done.stderr or done.stdout)
    return Answer(done.stdout)


def diagnose(reviewer: Reviewer) -> Failure | None:
    if shutil.which(reviewer.command[0]):
        return None
    return Failure("missing", f"{reviewer.command[0]} is not a program", "Install it, or correct `command`.")


def is_metered(reviewer: Reviewer) -> bool:
    return False
