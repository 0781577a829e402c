"""The tool with which a reviewer runs a command on the head or the base. Each run is an ordinary job of the `Runner`.

A tool keeps its count in a folder and not in memory, since a reviewer may use it from other processes.
"""

import os
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from demur.core.calls import RunGrant, ToolUse, Trial
from demur.core.errors import UsageError
from demur.core.pin import PAPERWORK, Edit, Tree
from demur.core.policy import ReviewPolicy
from demur.core.rules.paths import is_paperwork
from demur.core.runs import Run
from demur.experiments.reproduction import MAX_SECONDS, Refused, attempt, fix_edits
from demur.panel.backends import Tool, ToolError
from demur.panel.backends.schemas import portable
from demur.panel.prompts import fence, template
from demur.panel.reports import schema_of
from demur.repo.files import locked, read_file
from demur.repo.git import Repository
from demur.repo.masking import masked
from demur.repo.pin import Change, change_between
from demur.repo.store.state import state_folder
from demur.sandbox.command import bounded
from demur.sandbox.progress import Progress
from demur.sandbox.runner import Runner
from demur.sandbox.startup import open_runner
from demur.sandbox.toolchains import find_toolchains

_TOTAL_SECONDS = 360  # well within the default time for a call, so that there is time left to report
_MOST_CHARACTERS = 8_000
_MOST_REQUEST_BYTES = 200_000
_GRANT, _USES, _LOCK = ".grant.json", ".uses.jsonl", ".lock"
_DESCRIPTION = "Run a shell command on a fresh copy of the project, with or without the change, and see its output."
# A first pass must not learn the author's account from `git log`.
_HIDE_MESSAGES = 'git update-ref HEAD "$(git commit-tree -p {base} -m Change HEAD: 2>/dev/null)" 2>/dev/null; '
# Whoever starts the program may have these from another project.
_UNSET = ("CI", "CONDA_PREFIX", "PYTHONPATH", "VIRTUAL_ENV")


def grant_for(change: Change, runner: Runner) -> RunGrant | None:
    """None where reviewers get no tool: the policy says so, there is no code to run, or nothing would confine it."""
    policy = runner.policy
    if not policy.review.runs or change.pin.artifact or not _is_confined(runner):
        return None
    paperwork = {file.path for file in change.files if file.not_reviewed == PAPERWORK}
    paperwork.update(filter(is_paperwork, change.repository.entries(change.pin.tree)))
    needed = replace(policy, reviewers={}, writer=None, review=ReviewPolicy(runs=policy.review.runs))
    return RunGrant(change.pin, needed, tuple(sorted(paperwork)))


def _is_confined(runner: Runner) -> bool:
    try:
        return (runner.policy.sandbox.kind if runner.engine else runner.sandbox) != "none"
    except UsageError:
        return False


@dataclass(frozen=True)
class RunTool:
    """The run tool of one call to a reviewer. May be used from several threads and processes, which take turns."""

    grant: RunGrant
    runner: Runner
    folder: Path
    label: str = ""

    @property
    def function(self) -> Tool:
        return Tool("run", _DESCRIPTION, portable(schema_of(Trial)), self.use)

    @property
    def uses(self) -> tuple[ToolUse, ...]:
        return uses_in(self.folder)

    def instructions(self, program: Path | None = None) -> str:
        """What the prompt says of it. `program` is for a reviewer that cannot be given a function."""
        seconds = min(MAX_SECONDS, self.grant.policy.tests.timeout)
        text = template("run_tool").substitute(uses=self.grant.policy.review.runs, seconds=f"{seconds:.0f}")
        return text + (template("run_program").substitute(program=shlex.quote(str(program))) if program else "")

    def use(self, request: bytes) -> str:
        """`request` is a `Trial` as JSON. Raises ToolError if nothing could be run."""
        trial = _parsed(request)
        with locked(self.folder / _LOCK):
            earlier, started = self.uses, time.monotonic()
            left = self.grant.policy.review.runs - len(earlier) - 1
            if left < 0 or sum(use.seconds for use in earlier) > _TOTAL_SECONDS:
                raise ToolError("You have no runs left. Report what you know.")
            runs = dict(self._runs(trial))
            texts = (f"{where}: {run.ending}\n{bounded(run.output, _MOST_CHARACTERS)}" for where, run in runs.items())
            result = "\n\n".join(text.rstrip() for text in texts)
            use = masked(ToolUse(trial, result, round(time.monotonic() - started, 2)))
            with (self.folder / _USES).open("ab") as log:
                log.write(msgspec.json.encode(use) + b"\n")
        reply = f"{fence('runs', use.result)}\nUses left: {left}."
        if all(run.problem for run in runs.values()):
            raise ToolError(reply)
        return reply

    def install(self, folder: Path) -> str:
        """Write a program that is this tool with its count in `folder`, and give its name. It outlives this process."""
        root = self.runner.repository.root
        places = {name: value for name, value in os.environ.items() if _is_path(value) or name in ("PATH", "CI")}
        variables = places | find_toolchains(root).env | {"DEMUR_STATE_DIR": str(self.runner.state)}
        exported = (f"{name}={value}" for name, value in masked(variables).items() if variables.get(name) == value)
        command = shlex.join(["env", *exported, sys.executable, "-P", "-m", "demur", "-C", str(root), "run-tool"])
        script = f'#!/bin/sh\ncd "$(dirname "$0")" || exit\nunset {" ".join(_UNSET)}\nexec {command} "$PWD"\n'
        (folder / _GRANT).write_bytes(msgspec.json.encode(masked(self.grant)))
        (folder / "run").write_bytes(os.fsencode(script))
        (folder / "run").chmod(0o700)
        return "run"

    def _runs(self, trial: Trial) -> Iterator[tuple[str, Run]]:
        pin, removed = self.grant.pin, [Edit(path, None) for path in self.grant.paperwork]
        hashes = {side: hash for side, hash in (("head", pin.tree), ("base", pin.base)) if trial.on in (side, "both")}
        for number, (side, hash) in enumerate(hashes.items()):
            tree, first = Tree(hash).edited(*removed), _HIDE_MESSAGES.format(base=pin.base) if side == "head" else ""
            prepared = replace(trial, command=first + trial.command)
            yield f"On the {side}", attempt(self.runner, prepared, tree, self.label)
            if trial.fix and number == 0:
                yield f"On the {side} with the fix", self._with_fix(prepared, tree)

    def _with_fix(self, trial: Trial, tree: Tree) -> Run:
        try:
            edits = fix_edits(self.runner.repository, tree, trial)
        except Refused as refusal:
            return Run(None, problem=str(refusal))
        return attempt(self.runner, trial, tree.edited(*edits), self.label)


def uses_in(folder: Path) -> tuple[ToolUse, ...]:
    log = folder / _USES
    return tuple(msgspec.json.Decoder(ToolUse).decode_lines(read_file(log))) if log.exists() else ()


def installed_grant(folder: Path) -> RunGrant:
    remedy = "The tool ends with its question. Use the program that the newest request names."
    return msgspec.json.decode(read_file(folder / _GRANT, remedy=remedy), type=RunGrant)


@contextmanager
def open_tool(grant: RunGrant, repository: Repository, folder: Path) -> Iterator[RunTool]:
    """The tool with a runner of its own, for another process than the review's."""
    pin, policy = grant.pin, grant.policy
    change, fleet = change_between(repository, pin, pin.base, pin.tree), None
    with ExitStack() as stack:
        if policy.engine.address:
            from demur.sandbox.fleet.client import open_fleet

            fleet = stack.enter_context(open_fleet(change, policy, Progress()))
        runner = stack.enter_context(open_runner(change, policy, state_folder(repository), Progress(), fleet))
        yield RunTool(grant, runner, folder)


def _is_path(value: str) -> bool:
    """A key in base64 may start with a slash too, but not with a folder of this machine."""
    return value.startswith("/") and os.path.isdir("/" + value.lstrip("/").partition("/")[0])  # noqa: PTH112


def _parsed(request: bytes) -> Trial:
    if len(request) > _MOST_REQUEST_BYTES:
        raise ToolError(f"The request is over {_MOST_REQUEST_BYTES:,} bytes.")
    try:
        return msgspec.json.decode(request.decode("utf-8-sig"), type=Trial)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"Give one JSON object with `command`, and any of `on`, `files` and `fix`. {error}") from None
