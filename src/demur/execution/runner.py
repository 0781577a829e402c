"""Run a job on a disposable snapshot, or recall its result."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from demur.change.git import Repository
from demur.change.snapshot import materialise
from demur.execution.process import run_process
from demur.execution.progress import Progress
from demur.kernel.masking import Mask
from demur.records.policy import Policy
from demur.records.runs import JUNIT, Run, RunJob


class Runner:
    def __init__(
        self, repository: Repository, policy: Policy, state: Path, scratch: Path, mask: Mask, progress: Progress
    ) -> None:
        self._repository, self._policy, self._scratch = repository, policy, scratch
        self._mask, self._progress = mask, progress

    @property
    def sandbox(self) -> str:
        """The kind in use: bubblewrap, sandbox-exec, wrapper or none."""
        return "bubblewrap"

    def run(self, job: RunJob, label: str, keep: Callable[[Run], bool] = lambda run: True) -> Run:
        with self._progress.step(label), tempfile.TemporaryDirectory(dir=self._scratch) as name:
            try:
                return self._mask.record(self._execute(job, Path(name)))
            except OSError as error:
                return Run(None, problem=f"it could not start: {error}")

    def _execute(self, job: RunJob, folder: Path) -> Run:
        root, tree, out = self._repository.root, folder / "tree", folder / "out"
        materialise(self._repository, job.tree, tree)
        out.mkdir()
        argv = ["bwrap", "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
        argv += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        homes = [str(Path.home() / name) for name in (".pyenv", ".rustup", ".cargo/bin")]
        for path in ("/usr", "/bin", "/lib", "/lib64", "/etc", *homes, *self._policy.sandbox.read):
            argv += ["--ro-bind-try", path, path]
        argv += ["--bind", str(tree), str(root), "--bind", str(out), "/tmp/out", "--chdir", str(root / job.cwd)]
        for path in (str(root / name) for name in (".venv", "node_modules")):
            argv += ["--ro-bind-try", path, path]
        env = {"PATH": os.environ["PATH"], "HOME": "/tmp", "LANG": "C.UTF-8", "NO_COLOR": "1"}
        env["RUSTUP_HOME"] = str(Path.home() / ".rustup")
        env |= {name: value.replace(JUNIT, "/tmp/out/junit.xml") for name, value in job.env.items()}
        argv += ["/bin/sh", "-c", job.command.replace(JUNIT, "/tmp/out/junit.xml")]
        done = run_process(argv, cwd=tree, env=env, timeout=job.timeout, merge_output=True)
        files = {str(path.relative_to(tree)): path for glob in job.collect for path in (tree / job.cwd).glob(glob)}
        files[JUNIT] = out / "junit.xml"
        reports = {
            key: path.read_text(errors="replace")
            for key, path in files.items()
            if path.is_file() and path.resolve() == path
        }
        return Run(done.exit_code, done.stdout[-20_000:], done.seconds, done.timed_out, reports=reports)
