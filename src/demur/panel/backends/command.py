"""Any program can be a reviewer: the prompt on its standard input, the report on its standard output."""

import os
from pathlib import Path

import msgspec
from msgspec.structs import replace

from demur.core.calls import Answer, Failure, Request, Usage
from demur.core.policy import Reviewer
from demur.panel.backends import Call
from demur.panel.backends.failures import too_slow
from demur.panel.backends.launchers import entering, in_copy, own_script
from demur.repo import unconfined
from demur.sandbox.process import Finished, run_process

_ELSEWHERE = "The files under review are in {}. The working folder holds the project as it was before the change.\n\n"


def ask(call: Call) -> Answer | Failure:
    if call.workspace:
        done = call.workspace.run(call.reviewer.command, _variables(call, call.request), call.prompt)
    elif script := own_script(call.reviewer.command):
        done = _in_the_snapshot(call, script)
    else:
        done = _in_the_base(call)
    if done.timed_out:
        return too_slow(call.timeout, Usage(), done.stderr)
    if done.exit_code != 0:
        cause = "its output passed the limit" if done.flooded else f"it exited with {done.exit_code}"
        hint = ", and list the files that it needs in `sandbox.read`" if call.workspace else ""
        return Failure("crash", cause, f"Mend the reviewer's command{hint}.", done.stderr or done.stdout)
    return Answer(done.stdout)


def _variables(call: Call, request: Request) -> dict[str, str]:
    file = call.scratch / "request.json"
    file.write_bytes(msgspec.json.encode(request))
    return {"DEMUR_REQUEST": str(call.seen(file)), "DEMUR_TREE": str(call.seen(call.snapshot))}


def _in_the_snapshot(call: Call, script: Path) -> Finished:
    env = unconfined.environment() | _variables(call, call.request) | {"PWD": str(call.snapshot)}
    # A `python -m` that the script starts would otherwise import from the snapshot.
    env |= {"PYTHONSAFEPATH": "1", "PYTHONPATH": f"{env['PYTHONPATH']}{os.pathsep}{script.resolve().parent}"}
    argv = entering(call.snapshot, call.reviewer.command)
    return run_process(argv, cwd=call.scratch, env=env, timeout=call.timeout, stdin=call.prompt)


def _in_the_base(call: Call) -> Finished:
    """Run it in a copy of the base, since make, npx or a shell script may load any file of its working folder."""
    base, asked = call.scratch / "base", call.request
    base.mkdir()
    call.write_base(base)
    files, images = (tuple(str(call.snapshot / path) for path in paths) for paths in (asked.files, asked.images))
    request = replace(asked, files=files, images=images)
    env = unconfined.environment() | _variables(call, request) | {"PWD": str(base)}
    argv = [in_copy(word, base) for word in call.reviewer.command]
    prompt = _ELSEWHERE.format(call.snapshot) + call.prompt
    return run_process(argv, cwd=base, env=env, timeout=call.timeout, stdin=prompt)


def diagnose(reviewer: Reviewer) -> Failure | None:
    if unconfined.which(reviewer.command[0]):
        return None
    remedy = "Install it outside the repository, or correct `command`."
    return Failure("missing", f"{reviewer.command[0]} is not a program", remedy)


def is_metered(reviewer: Reviewer) -> bool:
    return False
