"""Look for programs on which the old and the new code differ, and shrink them. Counts bound every step."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Collection
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from .observe import SOME_ITEMS, contents, difference, refusal
from .programs import assigns, scaled_down, size_of, smaller, statements_of
from .project import JOB, watched_at
from .sides import NEW, OLD, Sides
from .vary import Variations
from .worker import HUNG, TOO_LONG, Ran, Request

NEVER_ENDS = "does not end"
_ROUND, _LINES_FOR_A_CALL, _LINES_TO_HANG = 60, 3000, 1_000_000
_MOST_REPORTED, _SHRINKS, _LONGEST_SHOWN = 3, 25, 160
_LARGE, _COSTLY = r"\d{4}", 4 * _LINES_FOR_A_CALL


class Finding(NamedTuple):
    program: str
    statements: list[str]
    """What shows the difference. The value of the last is to be looked at."""
    way: list[str]
    """From that value to the part that differs."""
    kind: tuple[object, ...]
    """Shrinking keeps it the same, and each reported call has another."""


class Difference(NamedTuple):
    statements: list[str]
    was: str
    now: str


class Search:
    def __init__(self, sides: Sides, name: str, is_unordered: bool, most: int) -> None:
        """`name` is the function's own, without its class, and `most` limits the number of programs."""
        self.calls = 0
        self.entered: set[str] = set()
        """The functions that ran in calls which were compared and gave a result."""
        self.problems: Counter[str] = Counter()
        """Why other calls were not."""
        self.ran: dict[int, list[str]] = {}
        """For each of the job's statements that a compared program ran, the programs that did."""
        self._sides, self._name, self._is_unordered, self._most = sides, name, is_unordered, most
        self._lines, self._seconds, self._patience = 200 * most, min(most / 600 + 0.1, 2), most / 200
        self._spent, self._slowest, self._witnesses = 0, 0.0, 1
        self._tried: set[str] = set()
        self._branches: set[tuple[object, ...]] = set()
        self._useful: list[str] = []
        self._usable: dict[str, int] = {}

    def accepted(self, guesses: list[str]) -> list[str]:
        """The first on which both versions give the same result. Its types are probably those that are meant."""
        compared = self._compare(list(dict.fromkeys(guesses))).items()
        return [each for each, (old, _, finding, problem) in compared if not (problem or finding or old.refused)][:1]

    def differences(self, seeds: list[str], variations: Variations) -> list[Difference]:
        most, found = self._most, list[Finding]()
        seeds = sorted(seeds, key=size_of)[: max(most // 3, 1)]
        for start in range(0, len(seeds), 10):
            if self._spent < most * _LINES_FOR_A_CALL / 2 and self._patience > most / 400:
                found += self._round(seeds[start : start + 10])
        if not (seeds := self._cheap(self._usable)):
            return self._reported(found)
        usual = sorted(self._usable[each] for each in seeds)[len(seeds) // 2]
        self._lines, self._seconds = max(20_000, 10 * usual), round(0.1 + 2 * self._slowest, 1)
        variations.learn(seeds)
        firsts = list(dict.fromkeys([*self._nearest(1), *self._cheap(self._useful)]))[: 1 + most // 100]
        in_order = variations.in_order(firsts)
        for _ in range(2 * most // _ROUND + 4):
            affordable = (most * _LINES_FOR_A_CALL - self._spent) // (usual + 1)
            size = min(_ROUND, most - len(self._tried), affordable)
            if size <= 0 or (found and len(self._tried) > len(seeds)) or self._patience <= 0:
                break
            pool, nearest = self._cheap(self._useful) * 3 + seeds, self._nearest(4)
            programs = list(islice(in_order, size // 2))
            programs += [
                variations.at_random(nearest if at % 2 and nearest else pool) for at in range(len(programs), size)
            ]
            is_costly = self.problems[HUNG] + self.problems[TOO_LONG] > 1
            found += self._round([each for each in programs if not (is_costly and re.search(r"\d{9}", each))])
        return self._reported(found)

    def _cheap(self, programs: Collection[str]) -> list[str]:
        return [each for each in programs if self._usable[each] < _COSTLY] or list(programs)

    def _nearest(self, count: int) -> list[str]:
        """Small programs that ran each changed statement or, where none has, the last one before it that any ran."""
        found, last = list[str](), list[str]()
        for number, statement in enumerate(JOB["statements"]):
            last = self._cheap(self.ran.get(number, last))
            if statement["changed"]:
                found += sorted(last, key=size_of)[:: max(len(last) // (2 * count), 1)][:count]
        return found

    def _round(self, programs: list[str]) -> list[Finding]:
        programs = [each for each in dict.fromkeys(programs) if each not in self._tried]
        self._tried.update(programs)
        found, mended = [], []
        for program, (old, new, finding, problem) in self._compare(programs).items():
            self._spent += old.lines
            mended += _without_refused_steps(program, old.refused)
            if old.lines >= _COSTLY:
                mended.append(scaled_down(program))
            if problem:
                self.problems[problem] += 1
            else:
                self._note(program, old, new, finding)
                found += [finding] if finding else []
        return found + (self._round(mended) if mended else [])

    def _note(self, program: str, old: Ran, new: Ran, finding: Finding | None) -> None:
        self.calls += 1
        self._slowest = max(self._slowest, old.seconds, new.seconds)
        if (refused := refusal(old.results[-1])) and not refused[1].value[1] and not finding:
            self.problems[f"every call raises {refused[1].value[0][0]}"] += 1
        else:
            self.entered |= old.entered | new.entered
        for number in {watched_at(file, line) for file, _, line in new.branches}:
            if number is not None:
                self.ran.setdefault(number, []).append(program)
        self._usable[program] = old.lines
        branches = {(side, *each) for side, ran in enumerate((old, new)) for each in ran.branches}
        if not branches <= self._branches:
            self._branches |= branches
            self._useful.append(program)

    def _compare(self, programs: list[str]) -> dict[str, tuple[Ran, Ran, Finding | None, str]]:
        """For each program: both runs, how they differ, and why they cannot be compared if that is so."""
        olds = dict(zip(programs, self._run(OLD, programs)))
        valid = [each for each, old in olds.items() if not old.problem and self._name in old.entered]
        news = dict(zip(valid, self._run(NEW, valid)))
        results: dict[str, tuple[Ran, Ran, Finding | None, str]] = {}
        for program, old in olds.items():
            new = news.get(program, Ran(old.problem or "no call reaches it"))
            if new.problem == TOO_LONG and old.lines < self._lines / 20 and not re.search(_LARGE, program):
                results[program] = old, new, Finding(program, statements_of(program), [], (NEVER_ENDS,)), ""
            else:
                results[program] = old, new, None if new.problem else _finding(program, old, new), new.problem
        differing = [program for program, result in results.items() if result[2]]
        for program in self._unsteady(differing, olds):
            results[program] = olds[program], news[program], None, "its results differ from run to run"
        for program in differing:
            if self._is_unordered and _contents(olds[program]) == _contents(news[program]):
                results[program] = olds[program], news[program], None, ""
        return results

    def _unsteady(self, programs: list[str], olds: dict[str, Ran]) -> set[str]:
        """Those on which the old code differs from itself. Once it has, agreement may be chance, so it runs oftener."""
        found, side = {each for each in programs if olds[each].is_random}, OLD
        while side < self._witnesses and (programs := [each for each in programs if each not in found]):
            side += 1
            for program, again in zip(programs, self._run(side, programs)):
                if again.problem or _finding(program, olds[program], again):
                    found.add(program)
                    self._witnesses = 5
                    self._is_unordered |= not again.problem and _contents(again) == _contents(olds[program])
        return found

    def _run(self, side: int, programs: list[str]) -> list[Ran]:
        patience = max(self._patience, 2 * self._seconds)
        found = self._sides.run(side, Request(list(map(_spelled_out, programs)), self._lines, self._seconds, patience))
        self._patience -= sum(each.seconds for each in found if each.problem == HUNG)
        return found

    def _reported(self, found: list[Finding]) -> list[Difference]:
        by_kind: dict[object, Finding] = {}
        for finding in sorted(found, key=lambda each: size_of(each.program)):
            by_kind.setdefault(finding.kind, finding)
        shown: dict[str, Difference] = {}
        for finding in list(by_kind.values())[: _MOST_REPORTED + 1]:
            if pasted := self._pasted(self._shrunk(finding)) or self._pasted(finding):
                shown.setdefault(re.sub(r"\d+|'.*?'", "0", "; ".join(pasted.statements)), pasted)
        if found and not shown:
            self.entered.clear()
            self.problems = Counter(["its results differ, but not in a call that can be repeated alone"])
        return [shown[call] for call in sorted(shown, key=size_of)[:_MOST_REPORTED]]

    def _shrunk(self, finding: Finding) -> Finding:
        for _ in range(_SHRINKS):
            candidates = smaller(finding.program)
            batches = (
                self._compare(candidates[at : at + 15]).values() for at in range(0, min(len(candidates), 60), 15)
            )
            alike = (each for batch in batches for _, _, each, _ in batch if each and each.kind[:3] == finding.kind[:3])
            if not (better := next(alike, None)):
                break
            finding = better
        return finding

    def _pasted(self, finding: Finding) -> Difference | None:
        """The plainest call that shows the difference when it is run alone, in a new process."""
        *before, last = finding.statements
        if len(before) == 1 and last.startswith("obj.") and before[0].startswith("obj = ") and "obj" not in last[3:]:
            before, last = [], before[0][len("obj = ") :] + last[len("obj") :]
        plain_from = max((at + 1 for at, way in enumerate(finding.way) if not way.startswith("{}[")), default=0)
        whole = [way.replace(SOME_ITEMS, "list({})") for way in finding.way]
        lines, seconds = (_LINES_TO_HANG, 5.0) if finding.kind == (NEVER_ENDS,) else (self._lines, self._seconds)
        ways = [whole[:plain_from], finding.way[:plain_from], finding.way]
        for way in (each for at, each in enumerate(ways) if each not in ways[:at]):
            statements = [*before, _followed(last, way)]
            old, new, again = (
                self._sides.run(side, Request([statements], lines, seconds, is_pasted=True))[0]
                for side in (OLD, NEW, OLD + 1)
            )
            now = NEVER_ENDS if new.problem == TOO_LONG and lines == _LINES_TO_HANG else "" if new.problem else new.text
            is_short = max(len(old.text), len(now)) <= _LONGEST_SHOWN or way == finding.way
            if not old.problem and now and old.text == again.text != now and is_short:
                return Difference(statements, old.text, now)
        return None


def _followed(expression: str, way: list[str]) -> str:
    for step in way:
        expression = step.replace("{}", expression, 1)
    return expression


def _without_refused_steps(program: str, refused: tuple[int, ...]) -> list[str]:
    """A history ends at a step that raises. Without such steps, it runs to its end."""
    *steps, last = statements_of(program)
    dropped = [at for at in refused if at < len(steps)]
    if not dropped or any(assigns(steps[at]) for at in dropped):
        return []
    return ["; ".join([*(step for at, step in enumerate(steps) if at not in dropped), last])]


@lru_cache(maxsize=4096)
def _spelled_out(program: str) -> list[str]:
    """Its statements, with a variable for each argument of the last call that the call could change."""
    *before, last = statements_of(program)
    call, text = getattr(ast.parse(last).body[0], "value", None), last.encode()
    arguments = [*call.args, *(each.value for each in call.keywords)] if isinstance(call, ast.Call) else []
    for number, node in reversed(list(enumerate(arguments, 1))):
        source = text[node.col_offset : node.end_col_offset].decode()
        if isinstance(node, (ast.List, ast.Dict, ast.Set)) or re.match(
            r"([A-Z]\w*|bytearray|deque|set|defaultdict)\(", source
        ):
            before.append(f"arg{number} = {source}")
            text = b"%barg%d%b" % (text[: node.col_offset], number, text[node.end_col_offset :])
    return [*before, text.decode()]


def _finding(program: str, old: Ran, new: Ran) -> Finding | None:
    written, run = statements_of(program), _spelled_out(program)
    for at, (was, now) in enumerate(zip(old.results, new.results)):
        way = difference(was, now)
        if way is None and not refusal(was) and not refusal(now) and old.printed[at] != new.printed[at]:
            way = ["printed(lambda: {})"]
        if way is not None:
            *before, last = written if at == len(run) - 1 else run[: at + 1]
            kind = bool(refusal(was)), bool(refusal(now)), False, old.branches, new.branches
            return Finding(program, [*before, re.sub(r"^\w+ = ", "", last)], way, kind)
    for name, was in old.variables.items():
        if name in new.variables and (way := difference(was, new.variables[name])) is not None:
            return Finding(program, [*(run if name.startswith("arg") else written), name], way, (False, False, True))
    return None


def _contents(ran: Ran) -> list[list[str]]:
    return [*map(contents, (*ran.results, *ran.variables.values())), *map(sorted, ran.printed)]
