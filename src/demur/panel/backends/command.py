"""Any program can be a reviewer: the prompt on its standard input, the report on its standard output."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from demur.core.calls import Answer, Failure, Request, Usage
from demur.core.policy import Reviewer
from demur.panel.backends import Call
from demur.panel.backends.failures import spent_quota, too_slow
from demur.panel.backends.launchers import INERT, hide_launch_files, in_copy, loads_from_its_folder
from demur.repo import unconfined
from demur.sandbox.command import run_program
from demur.sandbox.process import Finished, run_process

_ELSEWHERE = "The files under review are in {}. The working folder holds the project as it was before the change.\n\n"


def ask(call: Call) -> Answer | Failure:
    if call.workspace:
        done = run_program(call.workspace.sandbox, call.reviewer.command, _variables(call, call.request), call.prompt)
    else:
        done = _review(call)
    if done.timed_out:
        return too_slow(call.timeout, Usage(), done.stderr)
    if done.exit_code != 0:
        cause = "its output passed the limit" if done.flooded else f"it exited with {done.exit_code}"
        hint = ", and list the files that it needs in `sandbox.read`" if call.workspace else ""
        crash = Failure("crash", cause, f"Mend the reviewer's command{hint}.", done.stderr or done.stdout)
        return spent_quota(call.reviewer, done.stderr) or spent_quota(call.reviewer, done.stdout) or crash
    return Answer(done.stdout)


def _variables(call: Call, request: Request) -> dict[str, str]:
    file = call.scratch / "request.json"
    file.write_bytes(msgspec.json.encode(request))
    return {"DEMUR_REQUEST": str(call.seen(file)), "DEMUR_TREE": str(call.seen(call.snapshot))}


def _review(call: Call) -> Finished:
    """It starts in the snapshot, unless it would load the change's files there. Then it gets a copy of the base."""
    program = call.tool.folder / call.tool.install(call.tool.folder) if call.tool else None
    argv, folder, prompt, request = list(call.reviewer.command), call.snapshot, call.full_prompt(program), call.request
    if loads_from_its_folder(argv):
        (folder := call.scratch / "base").mkdir()
        call.write_base(folder)
        argv, prompt = [in_copy(word, folder) for word in argv], _ELSEWHERE.format(call.snapshot) + prompt
        files, images = (tuple(str(call.snapshot / path) for path in each) for each in (request.files, request.images))
    else:
        hidden = hide_launch_files(folder, spared=["package.json"])  # its runners are among those that get the base
        files, images = (tuple(_renamed(path, hidden) for path in each) for each in (request.files, request.images))
    request = replace(request, files=files, images=images, run=str(program) if program else None)
    env = unconfined.environment() | _variables(call, request) | {"PWD": str(folder)}
    return run_process(argv, cwd=folder, env=env, timeout=call.timeout, stdin=prompt)


def _renamed(path: str, hidden: set[str]) -> str:
    top, *rest = path.split("/")
    return str(Path(top + INERT, *rest)) if top in hidden else path


def diagnose(reviewer: Reviewer) -> Failure | None:
    if unconfined.which(reviewer.command[0]):
        return None
    remedy = "Install it outside the repository, or correct `command`."
    return Failure("missing", f"{reviewer.command[0]} is not a program", remedy)


def is_metered(reviewer: Reviewer) -> bool:
    return False
