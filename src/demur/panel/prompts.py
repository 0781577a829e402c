"""Write the prompts from templates/. What all seats share comes first, so that a provider's prompt cache hits."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import Template
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import replace

from demur.core.calls import Request
from demur.core.contract import Contract
from demur.core.finding import Finding, Signal
from demur.core.outcome import Facts
from demur.core.record import digest, fields_of
from demur.core.report import Claim, Discovery, Drafts, Report, Statement, Verification
from demur.core.runs import Run
from demur.panel.parts import Part
from demur.panel.selection import Panel, lenses

R = TypeVar("R", bound=Report)

_MOST_LISTED = 200
_DIFFERENCES = """Calls on which the old and the new code differ, as the program ran them. Which of these does the \
change's purpose, or its contract, not call for? Such a call is its own reproduction"""
_RERUN = """If a finding shows that its file needs a look through a lens that is not yours, name the lens in its `rerun`
field. Only one such request is granted. The lenses are: """


@dataclass(frozen=True)
class Prompt(Generic[R]):
    request: Request
    expects: type[R]
    template: Template
    fields: dict[str, str]
    key: str
    """A hash of what is asked, without nonces, line positions or timings. Answers are cached under it."""

    def text(self, nonce: str) -> str:
        return self.template.substitute(self.fields, nonce=nonce)


@dataclass(frozen=True)
class Prompter:
    """Writes the prompts of one review. It knows neither the author's account nor earlier verdicts."""

    facts: Facts
    panel: Panel

    def discovery(self, request: Request, part: Part, reruns: Sequence[str] = ()) -> Prompt[Discovery]:
        """`reruns` are the lenses through which this seat may ask for another look at a file."""
        seat, focus = list(self._instructions(request, reruns)), self.panel.focus
        request = replace(request, files=tuple(part.paths), phase=focus.phase if focus else None)
        fields = {
            "material": self._material(part),
            "seat": "\n\n".join(seat),
            "files": fenced_json("files", part.paths),
        }
        expects = focus.expects if focus else Discovery
        return Prompt(request, expects, template("discover"), fields, self._key(request, seat, part.number))

    def verification(self, seat: str, finding: Finding, part: Part, pictures: tuple[str, ...]) -> Prompt[Verification]:
        claim = {"id": finding.id, "severity": finding.claimed_severity, **_stated(finding)}
        shown = [fenced_json("finding", claim)]
        if self.panel.focus:
            question = self.panel.focus.asks.partition("\n\n")[0]
            shown.append(f"Its finder was asked this:\n\n{question}")
        if finding.carried:
            shown.append("It was upheld on an earlier version of this change. Reject it only if the code rules it out.")
        if proof := finding.proof:
            runs = f"{proof.reason}\n{_run_text('On the change', proof.head)}{_run_text('The control', proof.control)}"
            shown.append(f"The program ran its reproduction:\n\n{fence('runs', runs)}")
        fields = {"material": self._material(part), "finding": "\n\n".join(shown), "id": finding.id}
        files = tuple(path for path in part.paths if path == finding.path)
        key = self._key(Request("verify", ""), claim | {"line": None, "trace": None}, proof and proof.flips)
        request = Request("verify", seat, files=files, images=pictures, candidates=(claim,))
        return Prompt(request, Verification, template("verify"), fields, key)

    def judging(self, signals: Sequence[Signal], findings: Sequence[Finding], part: Part) -> Prompt[Drafts]:
        """Seats appear under their ids alone, so that the judge cannot favour a model."""
        about = {
            found.id: _stated(found) | {"resolution": found.resolution, "seats": found.seats} for found in findings
        }
        shown = tuple({"id": s.id, "signal": s.kind, "says": s.message, "finding": about.get(s.about)} for s in signals)
        fields = {"material": self._material(part), "signals": fenced_json("signals", shown)}
        request = Request("judge", "J1", candidates=shown)
        key = self._key(Request("judge", ""), [signal.key for signal in signals])
        return Prompt(request, Drafts, template("judge"), fields, key)

    def _instructions(self, request: Request, reruns: Sequence[str]) -> Iterator[str]:
        yield f"You are {request.seat}. Look hardest at these, and report any serious defect that you see."
        yield "\n".join(f"- **{name}.** {' '.join(lenses()[name].asks.split())}" for name in request.lenses)
        if request.images:
            yield f"Look at these pictures:\n\n{fenced_json('pictures', request.images)}"
        if reruns:
            yield _RERUN + ", ".join(reruns)
        if "criteria" in request.lenses and (judged := self._to_judge()):
            yield template("criteria").substitute(ids=fenced_json("ids", judged))
        if self.panel.focus:
            yield self.panel.focus.asks

    def _to_judge(self) -> list[str]:
        """The criteria that no test, command or rule settles."""
        criteria = self.facts.contract.criteria if self.facts.contract else ()
        return [
            each.id for each in criteria if not each.evidence or any(named.kind == "file" for named in each.evidence)
        ]

    def _key(self, request: Request, *inputs: object) -> str:
        pin, guides = self.facts.pin, [guide.text for guide in self.panel.guides]
        screens = digest(self.panel.screens)
        return digest(pin.patch, pin.contract, guides, screens, template(request.role).template, request, inputs)

    def _material(self, part: Part) -> str:
        facts, paths = self.facts, set(part.paths)
        others = [
            f"{file.change} {file.path!r}" + (f" (not reviewed: {file.not_reviewed})" if file.not_reviewed else "")
            for file in facts.files
            if file.path not in paths
        ]
        checks = [
            f"`{check.command}`: "
            + (f"exit {check.exit_code}" if check.by_exit_code else f"{check.passed} passed, {check.failed} failed")
            for check in facts.checks
        ]
        checks += filter(None, [facts.lines_ran])
        noticed = [f"{raised.code} {raised.path or ''}: {raised.message}" for raised in facts.objections]
        differences = [f"{o.path}:\n{o.detail}" for o in facts.objections if o.code == "behaviour_changed"]
        guides = [fence("guidance", f"From {g.source}:\n{g.text}") for g in self.panel.guides if g.paths & paths]
        texts = {
            **(_contract_sections(facts.contract) if facts.contract else {}),
            "What the project asks of reviewers, from before this change. Judge the work by it": "\n\n".join(guides),
            "What the program's own checks found": _listing("checks", checks + noticed),
            _DIFFERENCES: _listing("differences", differences),
            "Other files in this change, which are in the folder but not yours to read": _listing("others", others),
            "The diff": fence("diff", part.diff),
        }
        return sections(texts)


def second_pass(
    first: Prompt[Discovery], own: Sequence[Claim], account: str, peers: Sequence[Claim]
) -> Prompt[Discovery]:
    """The first prompt again, with the seat's own findings, the author's account and the other seats' findings."""
    news = [f"The author gives this account of the work:\n\n{fence('account', account)}"] if account else []
    if peers:
        theirs = [_stated(claim) | {"reproduction": None} for claim in peers]
        hunt = "Other reviewers found these. Do not repeat them: hunt for what they missed."
        news.append(f"{hunt}\n\n{fenced_json('peers', theirs)}")
    look = template("second_pass").substitute(
        own=fenced_json("findings", own),
        news="\n\n".join(news) or "The other reviewers found nothing. Hunt for what they missed.",
    )
    fields = first.fields | {"seat": f"{first.fields['seat']}\n\n{look}"}
    unplaced = [[replace(claim, line=None, trace=None) for claim in claims] for claims in (own, peers)]
    key = digest(first.key, template("second_pass").template, account, unplaced)
    return Prompt(replace(first.request, pass_number=2), Discovery, first.template, fields, key)


@cache
def template(name: str) -> Template:
    return Template((Path(__file__).with_name("templates") / f"{name}.md").read_text(encoding="utf-8"))


def fence(name: str, text: str) -> str:
    """Mark untrusted text as data. The text cannot close the fence, whose tag is its own hash."""
    tag = digest(text)[:24]
    return f"<<<DATA {name} {tag}\n{text.rstrip()}\n{tag} END>>>"


def fenced_json(name: str, value: object) -> str:
    return fence(name, json.dumps(msgspec.to_builtins(value), indent=1, ensure_ascii=False))


def sections(texts: Mapping[str, str]) -> str:
    """Each text that is not empty, under its title."""
    return "\n\n".join(f"## {title}\n\n{text}" for title, text in texts.items() if text)


def contract_text(contract: Contract) -> str:
    parts = {"Scope": contract.scope, "Out of scope": contract.out_of_scope, "Deliverables": contract.deliverables}
    lines = [f"{title}:\n{text}\n" for title, text in parts.items() if text]
    for each in contract.criteria:
        lines.append(
            f"{each.id} ({each.level}): {each.text}" + "".join(f" [{n.kind}: {n.text}]" for n in each.evidence)
        )
    return "\n".join(lines)


def _contract_sections(contract: Contract) -> dict[str, str]:
    design = "The design. Set `design_change` only on a finding whose one remedy replaces the mechanism named here"
    title = "The contract, which the author wrote" if contract.from_author else "The contract"
    return {
        title: fence("contract", contract_text(contract)),
        design: fence("design", contract.design) if contract.design else "",
    }


def _stated(finding: Statement) -> dict[str, Any]:
    """A finding as other reviewers see it: with no word of who found it, or how many did."""
    return dict(msgspec.to_builtins(fields_of(finding, Statement)))


def _listing(name: str, lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _MOST_LISTED} more"] if len(lines) > _MOST_LISTED else []
    return fence(name, "\n".join([*lines[:_MOST_LISTED], *more])) if lines else ""


def _run_text(title: str, run: Run | None) -> str:
    if not run:
        return ""
    return f"\n{title}: {'timed out' if run.timed_out else f'exit {run.exit_code}'}\n{run.output[-4000:]}\n"
