"""Get a valid report out of a reviewer: the cache, retries, one repair, and a substitute."""

import os
import tempfile
import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Generic

import msgspec
from msgspec.structs import replace

from demur.core.calls import Answer, CallJob, Failure, Request, Usage
from demur.core.outcome import Attempt, Seat
from demur.core.pin import Edit, Tree
from demur.core.policy import Reviewer
from demur.core.record import Record, digest
from demur.core.report import Citation
from demur.core.rules.seating import Roster
from demur.panel.backends import Call, backend_of
from demur.panel.backends.models import family_of
from demur.panel.briefs import Brief, R, fence, template
from demur.panel.budget import Budget, metered_estimate
from demur.panel.citations import follow, holding
from demur.panel.reports import MAX_CHARACTERS, Malformed, gaps_of, read_report
from demur.panel.snapshot import inert_base, inert_tree, true_path
from demur.repo.masking import masked
from demur.repo.snapshot import materialise
from demur.sandbox.bench import Bench
from demur.sandbox.engine import Engine

_PAUSES = (1, 4)
_LONGEST_PAUSE = 120
_MOST_AT_ONCE = 12
_SUBSTITUTED = ("quota", "login", "outage", "rate_limit")


@dataclass(frozen=True)
class Reply(Generic[R]):
    request: Request
    reviewer: str
    family: str
    """That of the model which answered."""
    result: R | Failure
    attempts: tuple[Attempt, ...]

    @property
    def gaps(self) -> list[str]:
        return [] if isinstance(self.result, Failure) else gaps_of(self.result, self.request)


class _Remembered(Record, frozen=True):
    family: str
    report: dict[str, Any]
    attempts: tuple[Attempt, ...]
    held: tuple[Citation, ...] = ()


class Caller:
    def __init__(self, bench: Bench, roster: Roster, budget: Budget, extras: Sequence[Edit] = ()) -> None:
        """`extras` are files that seats see besides the tree."""
        self._extras = extras
        self.bench, self.roster, self.budget = bench, roster, budget
        self._slots = threading.Semaphore(_MOST_AT_ONCE)
        self._diagnosis = cache(lambda reviewer: backend_of(reviewer).diagnose(reviewer))

    def ask(self, brief: Brief[R], names: Sequence[str], barred: Collection[str]) -> Reply[R]:
        """Ask the first of `names`; the others stand in for it. A model of a `barred` family may not answer."""
        if remembered := self.recall(brief, names, barred):
            return remembered
        # Removing a large snapshot takes seconds, so it waits until the answer is safe.
        with tempfile.TemporaryDirectory(dir=self.bench.scratch, ignore_cleanup_errors=True) as place:
            return self._ask_afresh(brief, names, barred, place)

    def _ask_afresh(self, brief: Brief[R], names: Sequence[str], barred: Collection[str], place: str) -> Reply[R]:
        attempts: list[Attempt] = []
        for name in names:
            result = None if self._engine_for(self.roster[name]) else self._diagnosis(self.roster[name])
            if result:
                attempts.append(Attempt(name, "start", time.time(), 0, failure=result))
            reply = self._insist(brief, name, barred, attempts, result, place)
            if not (isinstance(reply.result, Failure) and reply.result.code in _SUBSTITUTED):
                break
        if not isinstance(reply.result, Failure) and not reply.gaps:
            report = msgspec.to_builtins(reply.result)
            kept = _Remembered(reply.family, report, reply.attempts, holding(self.bench.change, report))
            self.bench.cache.put(self._key(brief, reply.reviewer), kept)
        return reply

    def recall(self, brief: Brief[R], names: Sequence[str], barred: Collection[str]) -> Reply[R] | None:
        """A substitute's answer counts too: an opinion is never sought twice."""
        for name in names:
            kept = self.bench.cache.get(self._key(brief, name), _Remembered)
            if kept and kept.family not in barred:
                follow(self.bench.change, kept.report, kept.held)
                attempts = tuple(replace(attempt, cached=True) for attempt in kept.attempts)
                return Reply(brief.request, name, kept.family, msgspec.convert(kept.report, brief.expects), attempts)
        return None

    def announce(self, wave: Sequence[tuple[Request, str]]) -> None:
        """The seat matrix: seat | backend | role | model | snapshot."""
        for request, name in wave:
            reviewer, tree = self.roster[name], self.bench.change.pin.tree[:10]
            role = ", ".join(request.lenses) or " ".join([request.role, *(each["id"] for each in request.candidates)])
            role += f" (pass {request.pass_number})" * (request.pass_number > 1)
            model = " ".join(filter(None, (reviewer.model or reviewer.family, reviewer.effort)))
            self.bench.progress.say(f"{request.seat} | {reviewer.backend} | {role} | {model} | {tree}")

    def seat_record(self, replies: Sequence[Reply[Any]]) -> Seat:
        request, name = replies[0].request, replies[-1].reviewer
        reviewer = self.roster[name]
        attempts = tuple(attempt for reply in replies for attempt in reply.attempts)
        failed = any(isinstance(reply.result, Failure) for reply in replies)
        return Seat(
            request.seat,
            request.role,
            name,
            reviewer.backend,
            replies[-1].family,
            attempts[-1].model or reviewer.model,
            "failed" if failed else "incomplete" if any(reply.gaps for reply in replies) else "complete",
            request.lenses,
            reviewer.effort,
            sum((attempt.usage for attempt in attempts), Usage()),
            round(sum(attempt.seconds for attempt in attempts), 2),
            attempts,
        )

    def _key(self, brief: Brief[R], name: str) -> str:
        return digest("call", brief.key, self.roster[name])

    def _insist(
        self,
        brief: Brief[R],
        name: str,
        barred: Collection[str],
        attempts: list[Attempt],
        unfit: Failure | None,
        place: str,
    ) -> Reply[R]:
        nonce = os.urandom(12).hex()
        prompt, purpose, pauses = brief.prompt(nonce), f"pass {brief.request.pass_number}", list(_PAUSES)
        result: R | Failure | None = unfit
        while result is None:
            result, attempt = self._attempt(brief, name, nonce, prompt, purpose, place)
            attempts.append(attempt)
            if not isinstance(result, Failure):
                break
            if result.code == "malformed" and purpose != "repair":
                previous = fence("answer", attempt.answer)
                prompt = template("repair").substitute(
                    prompt=prompt, problem=result.message, nonce=nonce, answer=previous
                )
                purpose, result = "repair", None
            elif result.transient and pauses and (result.retry_after or 0) <= _LONGEST_PAUSE:
                pause = max(pauses.pop(0), result.retry_after or 0)
                self.bench.progress.say(f"{brief.request.seat}: {result.message}; trying again in {pause:.0f} s")
                time.sleep(pause)
                result = None
        served, asked = attempts[-1].model, self.roster[name]
        family = (served != asked.model and family_of(served or "")) or asked.family or ""
        if family in barred:
            cause = f"{served} answered in place of {asked.model}, and its family may not take this seat"
            result = Failure("crash", cause, "Make that server give the model asked for, or list another reviewer.")
        return Reply(brief.request, name, family, result, tuple(attempts))

    def _attempt(
        self, brief: Brief[R], name: str, nonce: str, prompt: str, purpose: str, place: str
    ) -> tuple[R | Failure, Attempt]:
        bench, reviewer = self.bench, self.roster[name]
        request = replace(masked(brief.request), nonce=nonce, schema=schema_of(brief.expects))
        estimated = metered_estimate(reviewer, prompt)
        if refusal := self.budget.reserve(estimated):
            return refusal, Attempt(name, purpose, time.time(), 0, failure=refusal)
        with (
            self._slots,
            bench.progress.step(f"{request.seat} {purpose if request.role == 'discover' else request.role} ({name})"),
        ):
            folder = tempfile.mkdtemp(dir=place)
            started, snapshot, scratch = time.time(), Path(folder, "snapshot"), Path(folder, "scratch")
            key = digest(self._key(brief, name), f"pass {request.pass_number}") + " repair" * (purpose == "repair")
            limit = bench.policy.review.timeout
            text, say = masked(prompt), bench.progress.say
            call = Call(
                reviewer, request, text, snapshot, scratch, limit, key, bench.state, say, None, self._write_base
            )
            answer = masked(self._call(call))
        self.budget.correct(reviewer, estimated, answer.usage.cost)
        attempt = Attempt(name, purpose, started, round(time.time() - started, 2), answer.usage)
        if isinstance(answer, Failure):
            failure = replace(answer, excerpt=answer.excerpt[-2000:])
            return failure, replace(attempt, failure=failure)
        attempt = replace(attempt, model=answer.model, answer=answer.text[:MAX_CHARACTERS])
        try:
            return read_report(answer.text, brief.expects, request, partial(true_path, snapshot)), attempt
        except Malformed as problem:
            failure = Failure("malformed", str(problem), "Review again, or list another model.", answer.text[:2000])
            return failure, replace(attempt, failure=failure)

    def _call(self, call: Call) -> Answer | Failure:
        try:
            if engine := self._engine_for(call.reviewer):
                job = CallJob(digest(call.reviewer), call.request, call.prompt, self._tree, call.timeout, call.key)
                return engine.call(replace(job, base=self._base) if call.reviewer.backend == "command" else job)
            call.scratch.mkdir()
            materialise(self.bench.change.repository, self._tree, call.snapshot)
            return backend_of(call.reviewer).ask(call)
        except Exception as error:  # whatever goes wrong here fails this seat, and nothing else
            return Failure("crash", f"{type(error).__name__}: {error}", "Run `demur doctor`.")

    def _engine_for(self, reviewer: Reviewer) -> Engine | None:
        """An inbox is a folder of this machine."""
        return None if reviewer.backend == "inbox" else self.bench.engine

    def _write_base(self, folder: Path) -> None:
        if self._base:
            materialise(self.bench.change.repository, self._base, folder)

    @cached_property
    def _base(self) -> Tree | None:
        return inert_base(self.bench)

    @cached_property
    def _tree(self) -> Tree:
        return inert_tree(self.bench).edited(*self._extras)


@cache
def schema_of(report: type) -> dict[str, Any]:
    """With the report itself at the root, where backends expect it."""
    definitions = msgspec.json.schema(report)["$defs"]
    return {**definitions.pop(report.__name__), "$defs": definitions}
