"""Ask the build's writer to do one phase."""

import os
import re
import time
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from string import Template
from typing import Any, Generic, TypeVar

import msgspec

from demur.core.build import Lane, Work
from demur.core.calls import Answer, Request, Usage
from demur.core.objection import objection
from demur.core.policy import Reviewer
from demur.core.record import Record, digest
from demur.panel.budget import metered_margin
from demur.panel.prompts import contract_text, fence, sections
from demur.panel.reports import Malformed, read_report, schema_of
from demur.panel.writers import write
from demur.repo.line_endings import with_old_endings
from demur.repo.pin import tree_of
from demur.sandbox.runner import Runner
from demur.workflows.build.estimate import writer_estimate
from demur.workflows.build.results import SentBack, Stopped, json_text
from demur.workflows.build.state import BuildState
from demur.workflows.build.table import prompts, table

W = TypeVar("W", bound=Work)

_PAUSES = (2, 10)
_LONGEST_PAUSE = 120
_ABOUT_ENDINGS = re.compile(r"(?i)\b(line.endings?|crlf|bom|byte.order.marks?)\b")


@dataclass(frozen=True)
class Delivery(Generic[W]):
    """The tree that the writer left, and its report."""

    tree: str
    report: W


class _CachedWork(Record, frozen=True):
    tree: str
    report: dict[str, Any]
    usage: Usage


@dataclass(frozen=True)
class Writer:
    _state: BuildState
    _runner: Runner
    _agent: Reviewer

    def ask(self, lane: Lane, expects: type[W]) -> Delivery[W] | SentBack:
        """An answer is cached, so that a crash before its step is saved costs nothing."""
        name = table().phases[lane.phase or ""].prompt or lane.phase or ""
        fields = {"material": _material(self._state, lane), "phase": name, "asks": prompts()[name].strip()}
        attempt = lane.attempts.get(name, 0) + 1
        key = digest("write", self._agent, self._state.build.id, lane.task, lane.head, fields, attempt)
        if kept := self._runner.cache.get(key, _CachedWork):
            self._state.spend(self._agent, kept.usage)  # the crash lost this from the build's total
            tree, report = kept.tree, msgspec.convert(kept.report, expects)
        else:
            request = Request(
                "write", "W", os.urandom(12).hex(), phase=name, attempt=attempt, schema=schema_of(expects)
            )
            prompt = Template(prompts()["writer"]).substitute(fields, nonce=request.nonce)
            with ExitStack() as copies:  # removing one takes seconds, so the answer is cached first
                tree, answer = self._with_retries(lane, request, prompt, copies)
                try:
                    report = read_report(answer.text, expects, request, lambda path: path)
                except Malformed as problem:
                    return SentBack(lane, f"its answer could not be read: {problem}")
                self._runner.cache.put(key, _CachedWork(tree, msgspec.to_builtins(report), answer.usage))
        if report.status != "COMPLETE":
            return SentBack(lane, "the writer gave up", report.summary)
        if not _ABOUT_ENDINGS.search(self._state.build.request):
            tree = with_old_endings(self._state.repository, tree_of(self._state.repository, lane.head), tree)
        return Delivery(tree, report)

    def _with_retries(self, lane: Lane, request: Request, prompt: str, copies: ExitStack) -> tuple[str, Answer]:
        """The tree that the writer left, and its answer. Every try is paid for, whatever comes of it."""
        tree, pauses = tree_of(self._state.repository, lane.head), list(_PAUSES)
        while True:
            with self._reserving() as limit:
                written = write(self._runner, self._agent, tree, request, prompt, copies, limit)
                answer = written.answer
                self._state.spend(self._agent, answer.usage)
            self._state.log_spending(answer.usage)
            if isinstance(answer, Answer):
                return written.tree, answer
            if not (answer.transient and pauses):
                message, action = f"the writer failed: {answer.message}", f"{answer.remedy} Then `demur resume`."
                code = "budget_exhausted" if answer.code == "budget" else "seat_failed"
                raise Stopped([objection(code, message, action.strip(), detail=answer.excerpt[-2000:])])
            time.sleep(min(max(pauses.pop(0), answer.retry_after or 0), _LONGEST_PAUSE))

    def _reserving(self) -> AbstractContextManager[float]:
        """What the build has left, or this task's share of it."""
        build, policy = self._state.build, self._runner.policy.build
        expected = writer_estimate(build, self._agent) + metered_margin(self._agent)
        share = (policy.max_cost - build.cost) / (policy.width if self._state.pattern.at_once else 1)
        return self._state.reserving(policy.max_cost, expected, max(expected, share))


def _material(state: BuildState, lane: Lane) -> str:
    build, contract, task = state.build, state.contract_for(lane), state.task_of(lane)
    notes = {name: text for name, text in build.documents.items() if not (lane.task and name in ("spec", "plan"))}
    red = "\n\n".join(f"{name}\n{failure}" for name, failure in list(lane.red.items())[:20])
    texts = {
        "The request": build.request,
        **{f"From the phase {name}": text for name, text in notes.items()},
        "The criteria": contract_text(contract) if contract else "",
        "The design": contract.design if contract else "",
        "Your task": json_text(task) if task else "",
        "The tests that fail now": red,
        "Why your phase was sent back. Mend this": lane.feedback,
        "What the person answered": "Go on, with your own assumptions." if lane.answer == "" else lane.answer,
    }
    return sections({title: fence("data", text) for title, text in texts.items() if text})
