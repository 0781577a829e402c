"""Run one command in a prepared sandbox. Its output and reports are untrusted, so they are bounded and masked."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from demur.core.runs import JUNIT, LINES, Run, RunJob
from demur.repo.checkout import Checkout
from demur.repo.masking import masked
from demur.sandbox import reports
from demur.sandbox.isolation import run_script
from demur.sandbox.process import MAX_LOG_BYTES, Finished
from demur.sandbox.sandbox import Sandbox
from demur.stacks.common.messages import failure_lines

MAX_OUTPUT_CHARACTERS = 20_000

_PRINT_LESS = "Mend the test that prints without end, or make the tests print less."
_LEAST_FREE_BYTES = 1_000_000
_MAX_CLEANED_CHARACTERS = 1_000_000
_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))?")


def execute(sandbox: Sandbox, job: RunJob) -> Run:
    """Raises OSError or ValueError for a job that cannot be started."""
    # A report that came with the tree is not one that the command wrote.
    stale = {path: path.stat().st_mtime_ns for path in _collected(sandbox, job).values()}
    junit = sandbox.folder / "out/junit.xml"
    for name, text in job.files.items():
        sandbox.write(f"~/{name}", text.encode())

    def is_overlong() -> bool:
        """Some runners print to their report, and could fill the disk."""
        return reports.size(junit) > reports.MAX_WRITTEN_BYTES

    def cleaned(text: str) -> str:
        return masked(text.replace(str(sandbox.snapshot), str(sandbox.root)))

    done = run_script(sandbox, _script(sandbox, job), merge_output=True, must_stop=is_overlong)
    output = bounded(done.stdout, _MAX_CLEANED_CHARACTERS)
    cut = done.left_out + len(done.stdout) - len(output)
    output = bounded(cleaned(_ESCAPES.sub("", output)), MAX_OUTPUT_CHARACTERS, cut)
    files = {
        name: path for name, path in _collected(sandbox, job).items() if stale.get(path) != path.stat().st_mtime_ns
    }
    if _is_plain_file(junit):
        files[JUNIT] = junit
    covered = filter(_is_plain_file, junit.parent.glob(f"{junit.name}.*{LINES}"))
    files |= {path.name.removeprefix(f"{junit.name}."): path for path in covered}
    remedy = ""
    if done.flooded:
        problem, remedy = f"it printed more than {MAX_LOG_BYTES // 10**6:,} MB", _PRINT_LESS
    elif done.out_of_memory:
        problem = f"it used more than {sandbox.settings.memory_mb} MB of memory (sandbox.memory_mb)"
        remedy = "Mend what takes the memory, or raise that limit in demur.toml."
    elif done.exit_code != 0 and (disk := shutil.disk_usage(sandbox.folder)).free < _LEAST_FREE_BYTES < disk.total:
        problem, remedy = f"the disk that holds {sandbox.folder.parent} is full", "Free some of it."
    elif not done.timed_out and not _has_started(sandbox):
        problem = f"it could not start: {output.strip()[-500:]}"
    else:
        try:
            texts = reports.read(files, cleaned, are_printed=f">{JUNIT} 2>&1" in job.command)
        except reports.TooLarge as excess:
            problem, remedy = f"its reports {excess}", _PRINT_LESS
        else:
            tells = done.exit_code == 0 and _may_tell_of_failure(done)
            return Run(done.exit_code, output, done.seconds, done.timed_out, reports=texts, may_tell_of_failure=tells)
    return Run(None, output, done.seconds, problem=problem, remedy=remedy)


def run_program(
    sandbox: Sandbox,
    argv: Sequence[str],
    env: Mapping[str, str],
    stdin: str = "",
    cwd: Path = Path(),
    must_stop: Callable[[], bool] = lambda: False,
) -> Finished:
    """Run a writer's or a reviewer's program. Raises OSError when the sandbox does not start."""
    (sandbox.folder / "out/stdin").write_bytes(stdin.encode(errors="replace"))  # a wrapper need not pass input on
    command = f"exec {shlex.join(argv)} < {shlex.quote(str(sandbox.inside('out') / 'stdin'))}\n"
    done = run_script(sandbox, _preamble(sandbox, str(cwd), env) + command, must_stop=must_stop)
    if done.exit_code and not _has_started(sandbox):
        raise OSError(f"the sandbox did not start: {masked(done.stderr).strip()[-500:]}")
    if done.out_of_memory:
        return replace(done, stderr=f"It used more than {sandbox.settings.memory_mb} MB (sandbox.memory_mb).")
    return done


def _preamble(sandbox: Sandbox, cwd: str, env: Mapping[str, str]) -> str:
    """The lines of a sandbox's script that come before its command."""
    lines = [
        *(f"export {shlex.quote(f'{name}={value}')}" for name, value in {**sandbox.env, **env}.items()),
        f'export PATH={shlex.quote("".join(f"{folder}:" for folder in sandbox.programs))}"$PATH"',
        f"cd {shlex.quote(str(sandbox.inside('tree') / cwd))} || exit",
        # Without this mark, a sandbox that failed to start would look like a test that failed.
        f": > {shlex.quote(str(sandbox.inside('out') / 'started'))}",
    ]
    return "".join(f"{line}\n" for line in lines)


def _may_tell_of_failure(done: Finished) -> bool:
    return bool(done.left_out) or any(failure_lines(_ESCAPES.sub("", done.stdout)))


def _has_started(sandbox: Sandbox) -> bool:
    return os.path.lexists(sandbox.folder / "out/started")


def _script(sandbox: Sandbox, job: RunJob) -> str:
    junit = str(sandbox.inside("out") / "junit.xml")
    env = {name: value.replace(JUNIT, junit) for name, value in job.env.items()}
    command = job.command.replace(JUNIT, shlex.quote(junit))
    script = f"{_preamble(sandbox, job.cwd, env)}exec /bin/sh -c {shlex.quote(command)}\n"
    if "\0" in script:
        raise ValueError("the command holds a NUL character")
    return script


def _collected(sandbox: Sandbox, job: RunJob) -> dict[str, Path]:
    folder = Path(os.path.normpath(sandbox.snapshot / job.cwd))
    found = sorted(Path(os.path.normpath(path)) for glob in job.collect for path in folder.glob(glob))
    inside = (path for path in found if path.is_relative_to(sandbox.snapshot) and _is_plain_file(path))
    return {os.fsencode(os.path.relpath(path, folder)).decode(errors="replace"): path for path in inside}


def _is_plain_file(path: Path) -> bool:
    """Not a FIFO, which would block, and not reached through a link, which could lead to any file of the user's."""
    return os.path.realpath(path) == str(path) and path.is_file()


def bounded(text: str, most: int, cut_before: int = 0) -> str:
    """With its middle left out if it is longer than `most`."""
    if (excess := len(text) - most) <= 0:
        return text
    head = most // 4
    return f"{text[:head]}\n[{excess + cut_before:,} characters left out]\n{text[head + excess :]}"


@dataclass(frozen=True)
class Workspace:
    """A sandbox with a copy of a tree and its packages, in which a job runs or a writer edits the tree."""

    sandbox: Sandbox
    placed: tuple[str, ...]
    """What demur put in the snapshot beside the tree."""
    checkout: Checkout

    @property
    def home(self) -> Path:
        return self.sandbox.folder / "home"

    def seen(self, path: Path) -> Path:
        """Where a program in the sandbox finds a file."""
        if not path.is_relative_to(self.sandbox.folder):
            return path
        part, *rest = path.relative_to(self.sandbox.folder).parts
        return self.sandbox.inside(part).joinpath(*rest)
