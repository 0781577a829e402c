"""Write the prompts. What all seats share comes first, so that a provider's prompt cache hits."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import Template
from typing import Any, Generic, TypeVar

import msgspec

from demur.panel.parts import Part
from demur.panel.plan import lenses
from demur.records import digest, fields_of
from demur.records.calls import Request
from demur.records.finding import Finding
from demur.records.outcome import Facts
from demur.records.policy import SeatPlan
from demur.records.report import Discovery, Report, Statement, Verification
from demur.records.runs import Run

R = TypeVar("R", bound=Report)

_MOST_LISTED = 200


@dataclass(frozen=True)
class Brief(Generic[R]):
    request: Request
    expects: type[R]
    fields: dict[str, str]
    key: str
    """A hash of what is asked, without nonces, line positions or timings."""

    def prompt(self, nonce: str) -> str:
        return template(self.request.role).substitute(self.fields, nonce=nonce)


@cache
def template(name: str) -> Template:
    return Template((Path(__file__).with_name("prompts") / f"{name}.md").read_text(encoding="utf-8"))


def fence(name: str, text: str) -> str:
    """The tag is a hash of the text, and no text can contain its own hash."""
    tag = digest(text)[:24]
    return f"<<<DATA {name} {tag}\n{text.rstrip()}\n{tag} END>>>"


def discovery_brief(facts: Facts, seat: str, plan: SeatPlan, part: Part, number: int) -> Brief[Discovery]:
    looks = "\n".join(f"- **{name}.** {' '.join(lenses()[name].asks.split())}" for name in plan.lenses)
    fields = {
        "material": _material(facts, part),
        "seat": f"You are {seat}. Look hardest at these, and report any serious defect that you see.\n\n{looks}",
        "files": fence("files", json.dumps(part.paths, ensure_ascii=False)),
    }
    request = Request("discover", seat, lenses=plan.lenses, files=tuple(part.paths))
    return Brief(request, Discovery, fields, _key(facts, request, looks, number))


def verification_brief(facts: Facts, seat: str, finding: Finding, part: Part) -> Brief[Verification]:
    claim = as_claimed(finding)
    shown = [fence("finding", json.dumps(claim, indent=1, ensure_ascii=False))]
    if finding.carried:
        shown.append("It was upheld on an earlier version of this change. Reject it only if the code now rules it out.")
    if proof := finding.proof:
        runs = f"{proof.reason}\n{_shown('On the change', proof.head)}{_shown('The control', proof.control)}"
        shown.append(f"The program ran its reproduction:\n\n{fence('runs', runs)}")
    fields = {"material": _material(facts, part), "finding": "\n\n".join(shown), "id": finding.id}
    files = tuple(path for path in part.paths if path == finding.path)
    request = Request("verify", seat, files=files, candidates=(claim,))
    flips = finding.proof and finding.proof.flips
    return Brief(request, Verification, fields, _key(facts, Request("verify", ""), claim | {"line": None}, flips))


def as_claimed(finding: Finding) -> dict[str, Any]:
    """A finding as other reviewers see it: with no word of who found it, or how many did."""
    stated = msgspec.to_builtins(fields_of(finding, Statement))
    return {"id": finding.id, "severity": finding.claimed_severity, **stated}


def _key(facts: Facts, request: Request, *inputs: object) -> str:
    return digest(facts.pin.patch, facts.pin.contract, template(request.role).template, request, inputs)


def _material(facts: Facts, part: Part) -> str:
    others = [
        f"{file.change} {file.path!r}" + (f" (not reviewed: {file.not_reviewed})" if file.not_reviewed else "")
        for file in facts.files
        if file.path not in part.paths
    ]
    checks = [
        f"`{check.command}`: "
        + (f"exit {check.exit_code}" if check.by_exit_code else f"{check.passed} passed, {check.failed} failed")
        for check in facts.checks
    ]
    noticed = [f"{raised.code} {raised.path or ''}: {raised.message}" for raised in facts.objections]
    sections = {
        "What the program's own checks found": _listing("checks", checks + noticed),
        "Other files in this change, which are in the folder but not yours to read": _listing("others", others),
        "The diff": fence("diff", part.diff),
    }
    return "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items() if text)


def _listing(name: str, lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _MOST_LISTED} more"] if len(lines) > _MOST_LISTED else []
    return fence(name, "\n".join([*lines[:_MOST_LISTED], *more])) if lines else ""


def _shown(title: str, run: Run | None) -> str:
    return (
        f"\n{title}: {'timed out' if run.timed_out else f'exit {run.exit_code}'}\n{run.output[-4000:]}\n" if run else ""
    )
