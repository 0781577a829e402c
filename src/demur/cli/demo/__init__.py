"""`demur demo`: show a few real reviews of a sample repository. The sample and the scenes are in demo.toml."""

import os
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import click
import msgspec
from click import style

from demur.cli.console import echo, echo_json, showing_progress, terminal_width
from demur.cli.flags import json_flag
from demur.core.options import Options
from demur.core.outcome import Outcome
from demur.core.policy import SandboxPolicy
from demur.core.record import Record
from demur.core.report import Claim, Replacement
from demur.pipeline.review import review
from demur.repo.commits import commit_everything, start_branch
from demur.repo.config.user import inline_toml, user_folder
from demur.repo.git import Repository
from demur.repo.pin import pin_change
from demur.repo.scratch import scratch_folder
from demur.sandbox.isolation import NoSandbox, choose_sandbox
from demur.sandbox.progress import Progress
from demur.views.packet import packet_text
from demur.views.text import one_line

_USER_CONFIG = """\
[sandbox]
kind = "{sandbox}"

[reviewers.stored]
backend = "command"
command = {command}
family = "stored-report"
"""
_REVIEWER = """\
import json, os, sys
request, findings = (json.load(open(path, "rb")) for path in (os.environ["DEMUR_REQUEST"], sys.argv[1]))
report = {"nonce": request["nonce"], "status": "COMPLETE", "coverage_gaps": []}
print(json.dumps(report | {"files_read": request["files"], "findings": findings}))
"""
_OPENING = (
    "Real reviews of a small invoicing library, in a temporary repository. No model is called and nothing is spent: "
    "the reviewer replays stored reports. Tests and reproductions run live, "
)
_UNCONFINED = "with no sandbox, since none works here. `demur doctor` says why."
_SIDES = {"+": "green", "-": "red"}


class Scene(Record, frozen=True, forbid_unknown_fields=True):
    """One change to the sample, and how its review must end."""

    branch: str
    title: str
    caption: str
    edits: tuple[Replacement, ...]
    status: str
    codes: frozenset[str] = frozenset()
    """The codes of the objections that must block it."""
    survivors: int | None = None
    """How many mutants the tests must miss. Without it, the probe does not run."""
    refactor: bool = False
    findings: tuple[Claim, ...] = ()
    """What the stored reviewer reports. Each must end up reproduced."""

    def ended_as_captioned(self, outcome: Outcome) -> bool:
        codes = frozenset(raised.code for raised in outcome.standing)
        reproduced = sum(finding.evidence == "reproduced" for finding in outcome.findings)
        survivors = sum(raised.code == "mutant_survived" for raised in outcome.objections)
        promised = self.status, self.codes, len(self.findings), self.survivors or 0
        return (outcome.status, codes, reproduced, survivors) == promised

    @property
    def probes(self) -> bool:
        return self.survivors is not None


class _DemoFile(Record, frozen=True, forbid_unknown_fields=True):
    files: dict[str, str]
    scenes: tuple[Scene, ...]


@dataclass(frozen=True)
class SampleProject:
    """The sample repository, with a reviewer that replays stored findings."""

    repository: Repository
    scenes: tuple[Scene, ...]
    sandbox: str
    findings: Path
    """Where the stored reviewer finds what to say."""

    def commit(self, scene: Scene) -> dict[str, str]:
        """Make the scene's change on a branch of its own, and give its hunks by path."""
        start_branch(self.repository, scene.branch, "main")
        for edit in scene.edits:
            path = self.repository.root / edit.path
            path.write_text(path.read_text().replace(edit.old, edit.new, 1))
        commit_everything(self.repository, scene.title)
        return pin_change(self.repository).diffs

    def review(self, scene: Scene, progress: Progress) -> Outcome:
        self.findings.write_bytes(msgspec.json.encode(scene.findings))
        return review(Options(cwd=str(self.repository.root), probe=scene.probes, refactor=scene.refactor), progress)


@contextmanager
def open_sample() -> Iterator[SampleProject]:
    demo = msgspec.toml.decode(Path(__file__).with_name("demo.toml").read_bytes(), type=_DemoFile)
    with scratch_folder("demo") as folder, _apart_from_the_user(folder):
        sandbox, findings = _sandbox(), folder / "findings.json"
        # No reviewer may start from a checkout, and demur's own environment can lie in one.
        command = [os.path.realpath(sys.executable), "-I", str(folder / "replay.py"), str(findings)]
        _write(folder, {"replay.py": _REVIEWER})
        config = _USER_CONFIG.format(sandbox=sandbox, command=inline_toml(command))
        _write(user_folder(), {"config.toml": config})
        _write(folder / "sample", demo.files)
        with Repository.create(folder / "sample") as repository:
            commit_everything(repository, "Start")
            # The behaviour diff runs only in a sandbox.
            scenes = tuple(scene for scene in demo.scenes if sandbox != "none" or not scene.refactor)
            yield SampleProject(repository, scenes, sandbox, findings)


def _sandbox() -> str:
    try:
        return choose_sandbox(SandboxPolicy())
    except NoSandbox:
        return "none"  # all the code that the demo runs is demur's own


@contextmanager
def _apart_from_the_user(folder: Path) -> Iterator[None]:
    """None of their reviewers, records or git settings is found, and `python3` is the one that runs demur."""
    before = dict(os.environ)
    for name in before:
        if name.startswith("GIT_") and name != "GIT_EXEC_PATH":
            del os.environ[name]
    os.environ.update(
        DEMUR_DETECT="0",
        DEMUR_STATE_DIR=str(folder / "state"),
        XDG_CONFIG_HOME=str(folder / "config"),
        GIT_CONFIG_GLOBAL=os.devnull,
        GIT_CONFIG_NOSYSTEM="1",
        PATH=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
    )
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


@click.command
@json_flag
def demo_command(as_json: bool) -> int:
    """Review a few changes to a sample repository.

    Spends nothing. Exits with 1 if a review does not end as its caption says.
    """
    with open_sample() as sample:
        if not as_json:
            echo(_filled(_OPENING + (_UNCONFINED if sample.sandbox == "none" else f"in {sample.sandbox}.")))
        played = [(scene, _show(sample, scene, as_json)) for scene in sample.scenes]
    astray = [scene.title for scene, outcome in played if not scene.ended_as_captioned(outcome)]
    if as_json:
        scenes = [{"title": scene.title, "outcome": outcome} for scene, outcome in played]
        echo_json({"schema": 1, "ok": not astray, "sandbox": sample.sandbox, "scenes": scenes})
    elif not astray:
        echo("\nNext, in a repository of yours: `demur doctor`, then `demur review`.")
    for title in astray:
        click.echo(f'demur: "{title}" did not end as its caption says. `demur doctor` may say why.', err=True)
    return int(bool(astray))


def _show(sample: SampleProject, scene: Scene, as_json: bool) -> Outcome:
    diffs = sample.commit(scene)
    if as_json:
        return sample.review(scene, Progress())
    echo("\n" + style(f"{sample.scenes.index(scene) + 1}. {scene.title}", bold=True))
    typed = "$ demur review" + (" --probe" if scene.probes else "") + (" --refactor" if scene.refactor else "")
    echo("\n".join([_filled(scene.caption), "", *_changed_lines(diffs), "", style(typed, bold=True)]))
    with showing_progress() as progress:
        outcome = sample.review(scene, progress)
    echo("\n".join([packet_text(outcome, terminal_width()), *_runs(outcome)]))
    return outcome


def _changed_lines(diffs: dict[str, str]) -> Iterator[str]:
    for path, hunks in diffs.items():
        yield style(f"  {path}", fg="cyan")
        changed = (line for line in hunks.splitlines() if line[:1] in _SIDES and line[1:].strip())
        yield from (style(f"  {line[0]} {line[1:]}", fg=_SIDES[line[0]]) for line in changed)


def _runs(outcome: Outcome) -> Iterator[str]:
    for finding in outcome.findings:
        if (proof := finding.proof) and proof.flips == "fix" and proof.head and proof.control:
            yield f"\nWhat the reproduction of {finding.id} printed:"
            yield f"  on the change  {style(one_line(proof.head.output), fg='red')}"
            yield f"  with the fix   {style(one_line(proof.control.output), fg='green')}"


def _filled(text: str) -> str:
    return textwrap.fill(text, min(terminal_width() or 100, 100))
