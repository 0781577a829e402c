"""What each role is told. What all seats share comes first, so that a provider's prompt cache hits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from demur.core.calls import Request
from demur.core.contract import Contract
from demur.core.finding import Finding, Signal
from demur.core.outcome import Facts
from demur.core.record import digest, fields_of
from demur.core.report import Claim, Discovery, Drafts, Statement, Verification
from demur.core.runs import Run
from demur.panel.briefs import Brief, contract_text, fence, fenced_json, template
from demur.panel.guidance import Guide
from demur.panel.parts import Part
from demur.panel.plan import lenses

_MOST_LISTED = 200
_RERUN = """If a finding shows that its file needs a look through a lens that is not yours, name the lens in its `rerun`
field. Only one such request is granted. The lenses are: """


@dataclass(frozen=True)
class Focus:
    """A build's phase, which asks a question of its own."""

    phase: str
    asks: str
    expects: type[Discovery]


@dataclass(frozen=True)
class Dossier:
    """All that a first pass may know. The author's account and earlier verdicts are not in it."""

    facts: Facts
    guides: Sequence[Guide] = ()
    screens: str = ""
    """A hash of the pictures that are not part of the patch."""
    focus: Focus | None = None

    def discovery(self, request: Request, part: Part, reruns: Sequence[str] = ()) -> Brief[Discovery]:
        seat = list(self._own_part(request, reruns))
        request = replace(request, files=tuple(part.paths), phase=self.focus.phase if self.focus else None)
        fields = {
            "material": self._material(part),
            "seat": "\n\n".join(seat),
            "files": fenced_json("files", part.paths),
        }
        expects = self.focus.expects if self.focus else Discovery
        return Brief(request, expects, fields, self._key(request, seat, part.number))

    def verification(self, seat: str, finding: Finding, part: Part, pictures: tuple[str, ...]) -> Brief[Verification]:
        claim = {"id": finding.id, "severity": finding.claimed_severity, **_stated(finding)}
        shown = [fenced_json("finding", claim)]
        if self.focus:
            question = self.focus.asks.partition("\n\n")[0]
            shown.append(f"Its finder was asked this:\n\n{question}")
        if finding.carried:
            shown.append("It was upheld on an earlier version of this change. Reject it only if the code rules it out.")
        if proof := finding.proof:
            runs = f"{proof.reason}\n{_shown('On the change', proof.head)}{_shown('The control', proof.control)}"
            shown.append(f"The program ran its reproduction:\n\n{fence('runs', runs)}")
        fields = {"material": self._material(part), "finding": "\n\n".join(shown), "id": finding.id}
        files = tuple(path for path in part.paths if path == finding.path)
        key = self._key(Request("verify", ""), claim | {"line": None, "trace": None}, proof and proof.flips)
        request = Request("verify", seat, files=files, images=pictures, candidates=(claim,))
        return Brief(request, Verification, fields, key)

    def judging(self, signals: Sequence[Signal], findings: Sequence[Finding], part: Part) -> Brief[Drafts]:
        """Seats appear by their aliases alone."""
        about = {
            found.id: _stated(found) | {"resolution": found.resolution, "seats": found.seats} for found in findings
        }
        shown = tuple({"id": s.id, "signal": s.kind, "says": s.message, "finding": about.get(s.about)} for s in signals)
        fields = {"material": self._material(part), "signals": fenced_json("signals", shown)}
        request = Request("judge", "J1", candidates=shown)
        return Brief(request, Drafts, fields, self._key(Request("judge", ""), [signal.key for signal in signals]))

    def _own_part(self, request: Request, reruns: Sequence[str]) -> Iterator[str]:
        yield f"You are {request.seat}. Look hardest at these, and report any serious defect that you see."
        yield "\n".join(f"- **{name}.** {' '.join(lenses()[name].asks.split())}" for name in request.lenses)
        if request.images:
            yield f"Look at these pictures:\n\n{fenced_json('pictures', request.images)}"
        if reruns:
            yield _RERUN + ", ".join(reruns)
        if "criteria" in request.lenses and (judged := self._to_judge()):
            yield template("criteria").substitute(ids=fenced_json("ids", judged))
        if self.focus:
            yield self.focus.asks

    def _to_judge(self) -> list[str]:
        """The criteria that no test, command or rule settles."""
        criteria = self.facts.contract.criteria if self.facts.contract else ()
        return [
            each.id for each in criteria if not each.evidence or any(named.kind == "file" for named in each.evidence)
        ]

    def _key(self, request: Request, *inputs: object) -> str:
        pin, guides = self.facts.pin, [guide.text for guide in self.guides]
        return digest(pin.patch, pin.contract, guides, self.screens, template(request.role).template, request, inputs)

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
        noticed = [f"{raised.code} {raised.path or ''}: {raised.message}" for raised in facts.objections]
        guides = [fence("guidance", f"From {g.source}:\n{g.text}") for g in self.guides if g.paths & paths]
        sections = {
            **(_terms(facts.contract) if facts.contract else {}),
            "What the project asks of reviewers, from before this change. Judge the work by it": "\n\n".join(guides),
            "What the program's own checks found": _listing("checks", checks + noticed),
            "Other files in this change, which are in the folder but not yours to read": _listing("others", others),
            "The diff": fence("diff", part.diff),
        }
        return "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items() if text)


def second_pass(
    first: Brief[Discovery], own: Sequence[Claim], account: str, peers: Sequence[Claim]
) -> Brief[Discovery]:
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
    return Brief(replace(first.request, pass_number=2), Discovery, fields, key)


def _terms(contract: Contract) -> dict[str, str]:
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


def _shown(title: str, run: Run | None) -> str:
    if not run:
        return ""
    return f"\n{title}: {'timed out' if run.timed_out else f'exit {run.exit_code}'}\n{run.output[-4000:]}\n"
