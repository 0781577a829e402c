"""`demur demo`: show a few real reviews of a sample repository."""

import textwrap
from collections.abc import Iterator

import click
from click import style

from demur.cli.console import echo, echo_json, showing_progress, terminal_width
from demur.cli.flags import json_flag
from demur.cli.onboarding.demo import SampleProject, Scene, open_sample
from demur.core.outcome import Outcome
from demur.sandbox.progress import Progress
from demur.views.packet import packet_text
from demur.views.text import one_line

_OPENING = (
    "Real reviews of a small invoicing library, in a temporary repository. No model is called and nothing is spent: "
    "the reviewer replays stored reports. Tests and reproductions run live, "
)
_UNCONFINED = "with no sandbox, since none works here. `demur doctor` says why."
_SIDES = {"+": "green", "-": "red"}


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
    typed = "$ demur review --probe" if scene.probes else "$ demur review"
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
