"""Ask the writer for one phase."""

import os
import time
from contextlib import ExitStack
from dataclasses import dataclass
from string import Template
from typing import Any, Generic, TypeVar

import msgspec

from demur.core.build import Lane, Work
from demur.core.calls import Answer, Request, Usage
from demur.core.objection import objection
from demur.core.record import Record, digest
from demur.panel.prompts import contract_text, fence
from demur.panel.reports import Malformed, read_report, schema_of
from demur.panel.writers import write
from demur.repo.pin import tree_of
from demur.workflows.build.feedback import json_text
from demur.workflows.build.results import Back, Stop
from demur.workflows.build.site import Site
from demur.workflows.build.table import prompts, table

W = TypeVar("W", bound=Work)

_PAUSES = (2, 10)
_LONGEST_PAUSE = 120


@dataclass(frozen=True)
class Done(Generic[W]):
    tree: str
    report: W


class _Kept(Record, frozen=True):
    tree: str
    report: dict[str, Any]
    usage: Usage


def ask_writer(site: Site, lane: Lane, expects: type[W]) -> Done[W] | Back:
    """An answer is cached, so that a crash before its step is saved costs nothing."""
    name = table().phases[lane.phase or ""].prompt or lane.phase or ""
    fields = {"material": _material(site, lane), "phase": name, "asks": prompts()[name].strip()}
    attempt = lane.attempts.get(name, 0) + 1
    key = digest("write", site.writer, site.build.id, lane.task, lane.head, fields, attempt)
    if kept := site.bench.cache.get(key, _Kept):
        site.spend(site.writer, kept.usage)  # the crash lost this from the build's total
        tree, report = kept.tree, msgspec.convert(kept.report, expects)
    else:
        request = Request("write", "W", os.urandom(12).hex(), phase=name, attempt=attempt, schema=schema_of(expects))
        prompt = Template(prompts()["writer"]).substitute(fields, nonce=request.nonce)
        with ExitStack() as copies:  # removing one can take seconds, so the answer is made safe first
            tree, answer = _insist(site, lane, request, prompt, copies)
            try:
                report = read_report(answer.text, expects, request, lambda path: path)
            except Malformed as problem:
                return Back(lane, f"its answer could not be read: {problem}")
            site.bench.cache.put(key, _Kept(tree, msgspec.to_builtins(report), answer.usage))
    return Done(tree, report) if report.status == "COMPLETE" else Back(lane, "the writer gave up", report.summary)


def _insist(site: Site, lane: Lane, request: Request, prompt: str, copies: ExitStack) -> tuple[str, Answer]:
    """The tree that the writer left, and its answer. Every try is paid for, whatever comes of it."""
    tree, pauses = tree_of(site.repository, lane.head), list(_PAUSES)
    while True:
        written = write(site.bench.runner, site.writer, tree, request, prompt, copies)
        answer = written.answer
        site.spend(site.writer, answer.usage)
        site.log_spending(answer.usage)
        if isinstance(answer, Answer):
            return written.tree, answer
        if not (answer.transient and pauses):
            message, action = f"the writer failed: {answer.message}", f"{answer.remedy} Then `demur resume`."
            raise Stop([objection("seat_failed", message, action.strip(), detail=answer.excerpt[-2000:])])
        time.sleep(min(max(pauses.pop(0), answer.retry_after or 0), _LONGEST_PAUSE))


def _material(site: Site, lane: Lane) -> str:
    build, contract, task = site.build, site.contract_for(lane), site.task_of(lane)
    notes = {name: text for name, text in build.documents.items() if not (lane.task and name in ("spec", "plan"))}
    red = "\n\n".join(f"{name}\n{failure}" for name, failure in list(lane.red.items())[:20])
    sections = {
        "The request": build.request,
        **{f"From the phase {name}": text for name, text in notes.items()},
        "The criteria": contract_text(contract) if contract else "",
        "The design": contract.design if contract else "",
        "Your task": json_text(task) if task else "",
        "The tests that fail now": red,
        "Why your phase was sent back. Mend this": lane.feedback,
        "What the person answered": "Go on, with your own assumptions." if lane.answer == "" else lane.answer,
    }
    return "\n\n".join(f"## {title}\n\n{fence('data', text)}" for title, text in sections.items() if text)
