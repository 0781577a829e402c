"""Get a valid report from a reviewer: from the cache if possible, else with retries, one repair, and substitutes."""

import dataclasses
import os
import tempfile
import threading
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Generic

import msgspec
from msgspec.structs import replace

from demur.core.calls import Answer, CallJob, Failure, Request, RunGrant, Usage
from demur.core.outcome import Attempt, Seat, SeatStatus
from demur.core.pin import Edit, Tree
from demur.core.policy import Reviewer
from demur.core.record import Record, digest
from demur.core.report import Citation
from demur.core.rules.seating import Roster
from demur.panel.backends import Call, backend_of, make
from demur.panel.backends.failures import spent_quota
from demur.panel.backends.models import family_of
from demur.panel.budget import Budget, metered_estimate
from demur.panel.citations import update_lines, valid_in_report
from demur.panel.prompts import Prompt, R, fence, template
from demur.panel.reports import MAX_CHARACTERS, Malformed, gaps_of, read_report, schema_of
from demur.panel.run_tool import RunTool, grant_for
from demur.panel.snapshot import inert_base, inert_tree, true_path
from demur.repo.checkout import materialise
from demur.repo.masking import masked
from demur.repo.pin import Change
from demur.sandbox.runner import Engine, Runner

_PAUSES = (1, 4)
_LONGEST_PAUSE = 120
_MOST_AT_ONCE = 12
_NEEDS_A_SUBSTITUTE = ("quota", "login", "outage", "rate_limit")
_MAY_RUN_CODE = ("discover", "mend", "verify")
_BLIND = "every command that it tried failed, so it has read nothing"


@dataclass(frozen=True)
class Question(Generic[R]):
    prompt: Prompt[R]
    reviewers: Sequence[str]
    """The one to ask, then its substitutes."""
    barred: Collection[str] = ()
    """The model families that may not answer."""


@dataclass(frozen=True)
class Reply(Generic[R]):
    request: Request
    reviewer: str
    family: str
    """That of the model which answered."""
    result: R | Failure
    attempts: tuple[Attempt, ...]

    @property
    def report(self) -> R | None:
        return None if isinstance(self.result, Failure) else self.result

    @property
    def failure(self) -> Failure | None:
        return self.result if isinstance(self.result, Failure) else None

    @property
    def gaps(self) -> list[str]:
        return gaps_of(self.report, self.request) if self.report else []


class _CachedReply(Record, frozen=True):
    family: str
    report: dict[str, Any]
    attempts: tuple[Attempt, ...]
    held: tuple[Citation, ...] = ()
    """The citations that were valid when it was stored."""


def _status_of(replies: Sequence[Reply[Any]]) -> SeatStatus:
    if codes := {reply.failure.code for reply in replies if reply.failure}:
        return "waiting" if codes == {"waiting"} else "failed"
    return "incomplete" if any(reply.gaps for reply in replies) else "complete"


class ReviewerClient:
    """Asks about one change, within one budget. May be called from several threads."""

    def __init__(
        self, change: Change, runner: Runner, roster: Roster, budget: Budget, extras: Sequence[Edit] = ()
    ) -> None:
        """Calls use the runner's folders and its fleet. `extras` are files that reviewers see beside the tree."""
        self.budget = budget
        self._change, self._runner, self._roster, self._extras = change, runner, roster, extras
        self._cache, self._progress = runner.cache, runner.progress
        self._slots = threading.Semaphore(_MOST_AT_ONCE)
        self._diagnosis = cache(lambda reviewer: backend_of(reviewer).diagnose(reviewer))

    def ask(self, question: Question[R]) -> Reply[R]:
        if cached := self.cached(question):
            return cached
        attempts: list[Attempt] = []
        # Removing a large snapshot takes seconds, so that waits until the answer is in the cache.
        with tempfile.TemporaryDirectory(dir=self._runner.scratch, ignore_cleanup_errors=True) as folder:
            for name in question.reviewers:
                result = self._with_retries(question.prompt, name, attempts, folder)
                reply = self._reply(question, name, result, attempts)
                if not (reply.failure and reply.failure.code in _NEEDS_A_SUBSTITUTE):
                    break
            if reply.report and not reply.gaps:
                report = msgspec.to_builtins(reply.report)
                kept = _CachedReply(reply.family, report, reply.attempts, valid_in_report(self._change, report))
                self._cache.put(self._key(question.prompt, reply.reviewer), kept)
            return reply

    def cached(self, question: Question[R]) -> Reply[R] | None:
        """A substitute's answer counts too, so that nobody gets a second opinion by asking again."""
        prompt = question.prompt
        for name in question.reviewers:
            kept = self._cache.get(self._key(prompt, name), _CachedReply)
            if kept and kept.family not in question.barred:
                update_lines(self._change, kept.report, kept.held)
                attempts = tuple(replace(attempt, cached=True) for attempt in kept.attempts)
                return Reply(prompt.request, name, kept.family, msgspec.convert(kept.report, prompt.expects), attempts)
        return None

    def begin(self, questions: Sequence[Question[Any]]) -> bool:
        """Announce one seat's questions. False if they would be paid for although the change has been edited since."""
        due = [question for question in questions if not self.cached(question)]
        if due and self._change.has_moved():
            return False
        self.announce(due[:1])
        return True

    def announce(self, questions: Iterable[Question[Any]]) -> None:
        """Print a line for each: seat | backend | role | model | snapshot."""
        for question in questions:
            request, reviewer = question.prompt.request, self._roster[question.reviewers[0]]
            role = ", ".join(request.lenses) or " ".join([request.role, *(each["id"] for each in request.candidates)])
            if request.pass_number > 1:
                role += f" (pass {request.pass_number})"
            model = " ".join(filter(None, (reviewer.model or reviewer.family, reviewer.effort)))
            self._progress.say(f"{request.seat} | {reviewer.backend} | {role} | {model} | {self._change.pin.tree[:10]}")

    def seat_record(self, replies: Sequence[Reply[Any]]) -> Seat:
        request, name = replies[0].request, replies[-1].reviewer
        reviewer = self._roster[name]
        attempts = tuple(attempt for reply in replies for attempt in reply.attempts)
        return Seat(
            request.seat,
            request.role,
            name,
            reviewer.backend,
            replies[-1].family,
            attempts[-1].model or reviewer.model,
            _status_of(replies),
            request.lenses,
            reviewer.effort,
            sum((attempt.usage for attempt in attempts), Usage()),
            round(sum(attempt.seconds for attempt in attempts), 2),
            attempts,
        )

    def _key(self, prompt: Prompt[R], name: str) -> str:
        return digest("call", prompt.key, self._roster[name], bool(self._grant_for(prompt.request)))

    def _grant_for(self, request: Request) -> RunGrant | None:
        return self._grant if request.role in _MAY_RUN_CODE else None

    def _reply(self, question: Question[R], name: str, result: R | Failure, attempts: list[Attempt]) -> Reply[R]:
        """A server may answer with another model than the one asked for, so the family is checked again."""
        served, asked = attempts[-1].model, self._roster[name]
        family = (served != asked.model and family_of(served or "")) or asked.family or ""
        if family in question.barred:
            cause = f"{served} answered in place of {asked.model}, and its family may not take this seat"
            result = Failure("crash", cause, "Make that server give the model asked for, or list another reviewer.")
        return Reply(question.prompt.request, name, family, result, tuple(attempts))

    def _with_retries(self, prompt: Prompt[R], name: str, attempts: list[Attempt], folder: str) -> R | Failure:
        """Ask one reviewer, and add each try to `attempts`."""
        reviewer = self._roster[name]
        if not self._engine_for(reviewer) and (fault := self._diagnosis(reviewer)):
            attempts.append(Attempt(name, "start", time.time(), 0, failure=fault))
            return fault
        nonce = os.urandom(12).hex()
        text, purpose, pauses = prompt.text(nonce), f"pass {prompt.request.pass_number}", list(_PAUSES)
        while True:
            result, attempt = self._attempt(prompt, name, nonce, text, purpose, folder)
            attempts.append(attempt)
            if not isinstance(result, Failure):
                return result
            if result.code == "malformed" and purpose != "repair":
                purpose, previous = "repair", fence("answer", attempt.answer)
                text = template("repair").substitute(prompt=text, problem=result.message, nonce=nonce, answer=previous)
            elif result.transient and pauses and (result.retry_after or 0) <= _LONGEST_PAUSE:
                pause = max(pauses.pop(0), result.retry_after or 0)
                self._progress.say(f"{prompt.request.seat}: {result.message}; trying again in {pause:.0f} s")
                time.sleep(pause)
            else:
                return result

    def _attempt(
        self, prompt: Prompt[R], name: str, nonce: str, text: str, purpose: str, folder: str
    ) -> tuple[R | Failure, Attempt]:
        reviewer = self._roster[name]
        request = replace(masked(prompt.request), nonce=nonce, schema=schema_of(prompt.expects))
        own, grant = Path(tempfile.mkdtemp(dir=folder)).resolve(), self._grant_for(request)
        key = digest(self._key(prompt, name), f"pass {request.pass_number}")
        call = Call(
            reviewer,
            request,
            masked(text),
            snapshot=own / "snapshot",
            scratch=own / "scratch",
            timeout=self._runner.policy.review.timeout,
            key=f"{key} repair" if purpose == "repair" else key,
            state=self._runner.state,
            say=self._progress.say,
            write_base=self._write_base,
            readable=prompt.readable,
            tool=RunTool(grant, self._runner, own, f"{request.seat} runs a command") if grant else None,
            confinement=self._runner.policy.sandbox,
            checkout=self._change.repository.root,
        )
        label = f"{request.seat} {purpose if request.role == 'discover' else request.role} ({name})"
        reserved, cost = self.budget.reserve(reviewer, metered_estimate(reviewer, text)), None
        if isinstance(reserved, Failure):
            return reserved, Attempt(name, purpose, time.time(), 0, failure=reserved)
        try:
            with self._slots, self._progress.step(label):
                started = time.time()
                answer = masked(self._call(dataclasses.replace(call, max_cost=reserved.held or None), prompt.attached))
                cost = answer.usage.cost
        finally:  # other calls may be waiting for this one's share
            self.budget.settle(reviewer, reserved, cost)
        attempt = Attempt(name, purpose, started, round(time.time() - started, 2), answer.usage, uses=answer.uses)
        if isinstance(answer, Failure):
            failure = replace(answer, excerpt=answer.excerpt[-2000:], uses=())
            return failure, replace(attempt, failure=failure)
        attempt = replace(attempt, model=answer.model, answer=answer.text[:MAX_CHARACTERS])
        try:
            report = read_report(answer.text, prompt.expects, request, partial(true_path, call.snapshot))
        except Malformed as problem:
            failure = Failure("malformed", str(problem), "Review again, or list another model.", answer.text[:2000])
            if nonce not in answer.text:  # so it is no report that speaks of a quota
                failure = spent_quota(reviewer, answer.text) or failure
            return failure, replace(attempt, failure=failure)
        if answer.is_blind:
            report = replace(report, status="INCOMPLETE", coverage_gaps=(_BLIND,))
        return report, attempt

    def _call(self, call: Call, attached: Sequence[Edit]) -> Answer | Failure:
        try:
            tree = self._tree.edited(*attached)
            if engine := self._engine_for(call.reviewer):
                job = CallJob(digest(call.reviewer), call.request, call.prompt, tree, call.timeout, call.key)
                job = replace(job, grant=self._grant_for(call.request), max_cost=call.max_cost)
                return engine.call(replace(job, base=self._base) if call.reviewer.backend == "command" else job)
            call.scratch.mkdir()
            materialise(self._change.repository, tree, call.snapshot)
            return make(call)
        except Exception as error:  # whatever goes wrong here fails this seat, and nothing else
            return Failure("crash", f"{type(error).__name__}: {error}", "Run `demur doctor`.")

    def _engine_for(self, reviewer: Reviewer) -> Engine | None:
        """The fleet, if there is one. An inbox is a folder of this machine, so it never goes there."""
        return None if reviewer.backend == "inbox" else self._runner.engine

    def _write_base(self, folder: Path) -> None:
        if self._base:
            materialise(self._change.repository, self._base, folder)

    @cached_property
    def _grant(self) -> RunGrant | None:
        return grant_for(self._change, self._runner)

    @cached_property
    def _base(self) -> Tree | None:
        return inert_base(self._change)

    @cached_property
    def _tree(self) -> Tree:
        return inert_tree(self._change).edited(*self._extras)
