"""A question for a model, and the means to write one: templates, and fences for outside text."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import Template
from typing import Generic, TypeVar

import msgspec

from demur.core.calls import Request
from demur.core.contract import Contract
from demur.core.record import digest
from demur.core.report import Report

R = TypeVar("R", bound=Report)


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


def fenced_json(name: str, value: object) -> str:
    return fence(name, json.dumps(msgspec.to_builtins(value), indent=1, ensure_ascii=False))


def contract_text(contract: Contract) -> str:
    parts = {"Scope": contract.scope, "Out of scope": contract.out_of_scope, "Deliverables": contract.deliverables}
    lines = [f"{title}:\n{text}\n" for title, text in parts.items() if text]
    for each in contract.criteria:
        lines.append(
            f"{each.id} ({each.level}): {each.text}" + "".join(f" [{n.kind}: {n.text}]" for n in each.evidence)
        )
    return "\n".join(lines)
