"""Write the prompts from templates/. What all seats share comes first, so that a provider's prompt cache hits."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from string import Template
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import replace

from demur.core.calls import Request
from demur.core.contract import Contract
from demur.core.finding import Finding, Proof, Signal
from demur.core.outcome import Facts
from demur.core.pin import Edit
from demur.core.record import digest, fields_of
from demur.core.report import Claim, Discovery, Drafts, Report, Statement, Verification
from demur.panel.context import Context, EarlierRound
from demur.panel.parts import Part
from demur.panel.selection import Panel, lenses
from demur.panel.snapshot import attachment
from demur.repo.masking import masked

R = TypeVar("R", bound=Report)

_SHARED_TEXTS = ("folder", "severity", "reproduction")
_SHORT, _LONG = 3_000, 20_000  # the characters that a prompt quotes of a list, and of a text to be read whole
_DIFFERENCES = """Calls on which the old and the new code differ, as the program ran them. Which of these does the \
change's purpose, or its contract, not call for? Such a call is its own reproduction"""
_LOCKS = """What changed in the lock files. Look for a package or source that the change has no reason to bring in, \
and for a new version that breaks the way in which the project uses it. Cite the lock file, or the code that breaks"""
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
    attached: tuple[Edit, ...] = ()
    """Files that this call's snapshot gains."""
    readable: tuple[Path, ...] = ()
    """Folders outside the snapshot that the reviewer may read."""

    def text(self, nonce: str) -> str:
        return self.template.substitute(self.fields, nonce=nonce)


@dataclass
class _Quoter:
    """Quotes texts for one prompt. Of a long one it quotes the start, and keeps the whole as a file."""

    files: list[Edit] = field(default_factory=list)

    def __call__(self, name: str, text: str, most: int = _SHORT) -> str:
        if len(text) <= most:
            return fence(name, text) if text else ""
        self.files.append(whole := attachment(f"{name}.txt", text))
        start = masked(text)[:most]  # masked first, since half a secret would not be recognised
        return f"{fence(name, start)}\n\nThat is only its start. All of it is in `{whole.path}`."


@dataclass(frozen=True)
class Prompter:
    """Writes the prompts of one review. It knows neither the author's account nor earlier verdicts."""

    context: Context
    panel: Panel

    @property
    def facts(self) -> Facts:
        return self.context.facts

    @property
    def to_judge(self) -> list[str]:
        criteria = self.facts.contract.criteria if self.facts.contract else ()
        return [each.id for each in criteria if each.needs_judging]

    def discovery(self, request: Request, part: Part, reruns: Sequence[str] = ()) -> Prompt[Discovery]:
        """`reruns` are the lenses through which this seat may ask for another look at a file."""
        seat, focus = list(self._instructions(request, reruns)), self.panel.focus
        request = replace(request, files=tuple(part.paths), phase=focus.phase if focus else None)
        fields = {"seat": "\n\n".join(seat), "files": fenced_json("files", part.paths)}
        expects = focus.expects if focus else Discovery
        return self._prompt(request, expects, part, fields, self._key(request, seat, part.number))

    def verification(self, seat: str, finding: Finding, part: Part, pictures: tuple[str, ...]) -> Prompt[Verification]:
        claim = _claim(finding)
        shown = [fenced_json("finding", claim)]
        if self.panel.focus:
            question = self.panel.focus.asks.partition("\n\n")[0]
            shown.append(f"Its finder was asked this:\n\n{question}")
        if finding.carried:
            shown.append("It was upheld on an earlier version of this change. Reject it only if the code rules it out.")
        if proof := finding.proof:
            shown.append(_runs(proof))
        fields = {"finding": "\n\n".join(shown), "id": finding.id}
        files = tuple(path for path in part.paths if path == finding.path)
        key = self._key(Request("verify", ""), claim | {"line": None, "trace": None}, proof and proof.flips)
        request = Request("verify", seat, files=files, images=pictures, candidates=(claim,))
        return self._prompt(request, Verification, part, fields, key)

    def mending(self, finding: Finding, proof: Proof, part: Part) -> Prompt[Discovery]:
        """For the one seat that made this claim."""
        claim, (source,) = _claim(finding), finding.sources
        fields = {"finding": f"{fenced_json('finding', claim)}\n\n{_runs(proof)}", "id": finding.id}
        request = Request("mend", source.seat, pass_number=source.pass_number)
        key = self._key(request, claim | {"id": None, "line": None, "trace": None})
        return self._prompt(replace(request, candidates=(claim,)), Discovery, part, fields, key)

    def judging(self, signals: Sequence[Signal], findings: Sequence[Finding], part: Part) -> Prompt[Drafts]:
        """Seats appear under their ids alone, so that the judge cannot favour a model."""
        about = {
            found.id: _stated(found) | {"resolution": found.resolution, "seats": found.seats} for found in findings
        }
        shown = tuple({"id": s.id, "signal": s.kind, "says": s.message, "finding": about.get(s.about)} for s in signals)
        fields = {"signals": fenced_json("signals", shown)}
        request = Request("judge", "J1", candidates=shown)
        key = self._key(Request("judge", ""), [signal.key for signal in signals])
        return self._prompt(request, Drafts, part, fields, key)

    def _instructions(self, request: Request, reruns: Sequence[str]) -> Iterator[str]:
        yield f"You are {request.seat}. Look hardest at these, and report any serious defect that you see."
        yield "\n".join(f"- **{name}.** {' '.join(lenses()[name].asks.split())}" for name in request.lenses)
        if request.images:
            yield f"Look at these pictures:\n\n{fenced_json('pictures', request.images)}"
        if reruns:
            yield _RERUN + ", ".join(reruns)
        if "criteria" in request.lenses and self.to_judge:
            yield template("criteria").substitute(ids=fenced_json("ids", self.to_judge))
        if self.panel.focus:
            yield self.panel.focus.asks

    def _key(self, request: Request, *inputs: object) -> str:
        pin, guides = self.facts.pin, [guide.text for guide in self.panel.guides]
        contract = pin.contract, self.facts.contract and self.facts.contract.description
        screens = digest(self.panel.screens)
        return digest(pin.patch, contract, guides, screens, template(request.role).template, request, inputs)

    def _prompt(self, request: Request, expects: type[R], part: Part, fields: dict[str, str], key: str) -> Prompt[R]:
        quote, context = _Quoter(), self.context
        fields = fields | {"material": self._material(part, quote)}
        attached = (*quote.files, *(file for files in context.files.values() for file in files))
        return Prompt(request, expects, template(request.role), fields, key, attached, context.installed.folders)

    def _material(self, part: Part, quote: _Quoter) -> str:
        facts, context, paths = self.facts, self.context, set(part.paths)
        others = "\n".join(
            f"{file.change} {file.path!r}" + (f" (not reviewed: {file.not_reviewed})" if file.not_reviewed else "")
            for file in facts.files
            if file.path not in paths
        )
        guides = [fence("guidance", f"From {g.source}:\n{g.text}") for g in self.panel.guides if g.paths & paths]
        texts = {
            **(_contract_sections(facts.contract, quote) if facts.contract else {}),
            "What the project asks of reviewers, from before this change. Judge the work by it": "\n\n".join(guides),
            "What else you can open": "\n".join(f"- {line}" for line in context.files),
            "What the program's own checks found": quote("checks", context.checks),
            "Tests that say nothing of this change: skipped, or failing without it": quote(
                "blind", context.blind_tests
            ),
            "Changed lines that no test ran. Try these first": quote("unrun", context.unrun_lines),
            _DIFFERENCES: quote("differences", context.differences, _LONG),
            _LOCKS: quote("locks", context.locks, _LONG),
            "Other files in this change. You need not review them, but open any that you need": quote("others", others),
            "The diff": fence("diff", part.diff) if part.diff else "",
        }
        return sections(texts)


def second_pass(
    first: Prompt[Discovery], own: Sequence[Claim], account: str, peers: Sequence[Claim], earlier: EarlierRound | None
) -> Prompt[Discovery]:
    """The first prompt again, with the seat's own findings and all that its first pass was not to see."""
    news = [f"The author gives this account of the work:\n\n{fence('account', account)}"] if account else []
    quote, stopped_for = _Quoter(), _in_brief(earlier.findings if earlier else ())
    if earlier:
        edits = quote("edits", earlier.edits, _LONG) or "(They cannot be shown. Read the code as it now stands.)"
        news.append(template("earlier").substitute(findings=fenced_json("earlier", stopped_for), edits=edits))
    if peers:
        hunt = "Other reviewers found these. Do not repeat them: hunt for what they missed."
        news.append(f"{hunt}\n\n{fenced_json('peers', _in_brief(peers))}")
    look = template("second_pass").substitute(
        own=fenced_json("findings", own),
        news="\n\n".join(news) or "The other reviewers found nothing. Hunt for what they missed.",
    )
    unplaced = [[replace(claim, line=None, trace=None) for claim in claims] for claims in (own, peers)]
    texts = [template(name).template for name in ("second_pass", "earlier")]
    return dataclasses.replace(
        first,
        request=replace(first.request, pass_number=2),
        fields=first.fields | {"seat": f"{first.fields['seat']}\n\n{look}"},
        key=digest(first.key, texts, account, unplaced, earlier and earlier.patch, stopped_for),
        attached=(*first.attached, *quote.files),
    )


@cache
def template(name: str) -> Template:
    """With the texts that several templates share filled in."""

    def read(name: str) -> str:
        return (Path(__file__).with_name("templates") / f"{name}.md").read_text(encoding="utf-8")

    return Template(Template(read(name)).safe_substitute({each: read(each).strip() for each in _SHARED_TEXTS}))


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


def _contract_sections(contract: Contract, quote: _Quoter) -> dict[str, str]:
    design = "The design. Set `design_change` only on a finding whose one remedy replaces the mechanism named here"
    title = "The contract, which the author wrote" if contract.from_author else "The contract"
    return {
        "The ticket, which says what the work is for": quote("ticket", contract.description, _LONG),
        title: fence("contract", contract_text(contract)),
        design: fence("design", contract.design) if contract.design else "",
    }


def _stated(finding: Statement) -> dict[str, Any]:
    """A finding as other reviewers see it: with no word of who found it, or how many did."""
    return dict(msgspec.to_builtins(fields_of(finding, Statement)))


def _claim(finding: Finding) -> dict[str, Any]:
    return {"id": finding.id, "severity": finding.claimed_severity, **_stated(finding)}


def _in_brief(findings: Sequence[Statement]) -> list[dict[str, Any]]:
    return [_stated(finding) | {"reproduction": None} for finding in findings]


def _runs(proof: Proof) -> str:
    runs = {"On the change": proof.head, "With the fix": proof.fixed, proof.control_name: proof.control}
    ran = {title: run for title, run in runs.items() if run and not run.problem}
    texts = (f"\n{title}: {run.ending}\n{run.output[-4000:]}\n" for title, run in ran.items())
    shown = proof.reason + "\n" + "".join(texts)
    return f"The program ran its reproduction:\n\n{fence('runs', shown)}"
