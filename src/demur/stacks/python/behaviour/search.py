"""Look for programs on which the old and the new code differ, and shrink them. Counts bound every step."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice, zip_longest
from typing import NamedTuple

from .observe import SOME_ITEMS, contents, difference, refusal, shows_nothing
from .pool import Pool
from .programs import assigns, scaled_down, size_of, smaller, statements_of, tree_of
from .project import JOB
from .sides import NEW, OLD, Sides
from .target import Target
from .vary import Variations
from .worker import DIED, HUNG, TOO_LONG, Ran, Request

NEVER_ENDS = "does not end"
_ROUND, _LINES_FOR_A_CALL, _LINES_TO_START, _LINES_TO_HANG = 120, 1100, 650, 1_000_000
_GROUPS, _MOST_MISSES, _LINES_TO_SHRINK = 12, 6, 400_000
_MOST_REPORTED, _SHRINKS, _LONGEST_SHOWN = 3, 25, 160
_LARGE, _COSTLY = r"\d{4}", 12 * _LINES_FOR_A_CALL
_SHALLOW = 500  # lines, in which a call cannot have come near the limit on recursion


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
    def __init__(self, sides: Sides, function: int, target: Target, is_unordered: bool, most: int) -> None:
        """`function` is its number in the job, and `most` limits the number of programs."""
        self.calls = 0
        self.has_result = False
        """Whether a call was compared that did more than fail by accident."""
        self.problems: Counter[str] = Counter()
        """Why other calls were not."""
        self.pool, self._has_aims = Pool(target.aims), bool(target.aims)
        self.found: list[Finding] = []
        self.seeds: list[str] = []
        self._sides, self._function, self._is_unordered, self._most = sides, function, is_unordered, most
        self._lines, self._seconds, self._patience = (
            200 * JOB["calls"],
            min(JOB["calls"] / 1000, 1) + 0.1,
            most / 1500 + 0.7,
        )
        self._left, self._slowest, self._witnesses = most * _LINES_FOR_A_CALL, 0.0, 1
        self._tried: set[str] = set()
        self._wanted: int | None = None
        self._runs_when_looked_at = False
        self._near: set[str] = set()
        self._mended: list[str] = []
        """Cheaper or longer-running forms of earlier programs, for the next round."""

    @property
    def is_near(self) -> bool:
        """Whether a compared call ran a statement that the edit touched, if it touched any."""
        return self.has_result and self.pool.has_reached_the_edit

    def start_from(self, groups: Iterable[list[str]]) -> None:
        """Compare the programs that reach the function. A group is passed over unless one of a sample does."""
        groups, at_first, most = filter(None, groups), self._left, len(self.seeds) + self._most // 5
        misses = 0
        while (
            self._left > at_first * (0.8 if self.is_near else 0.5)
            and len(self.seeds) < most
            and not self.found
            and (batch := list(islice(groups, _GROUPS)))
        ):
            samples = [group[:: -len(group) // 4] for group in batch]
            hits = self._reaching([each for sample in samples for each in sample])
            rest = (group for group, sample in zip(batch, samples) if not hits.isdisjoint(sample))
            programs = [each for turn in zip_longest(*rest) for each in turn if each and each not in self._tried]
            seeds: list[str] = []
            for start in range(0, min(len(programs), _ROUND), _ROUND // 5):
                if not start or self._left > at_first * 0.8:
                    hits = self._reaching(part := programs[start : start + _ROUND // 5])
                    seeds += (part := [each for each in part if each in hits])
                    self._round(part)
            self.seeds += seeds
            misses = 0 if seeds else misses + 1
            if misses >= (1 if self.is_near else _MOST_MISSES):
                break

    def _reaching(self, programs: list[str]) -> set[str]:
        """They run apart from any comparison, since one that ran in only one version could leave its state there."""
        known = self._sides.entered
        fresh = [each for each in dict.fromkeys(programs) if each not in known]
        for program, ran in zip(fresh, self._run(OLD, fresh)):
            known[program] = ran.entered
            for name in ran.classes[:-1] if len(statements_of(program)) == 1 else ():
                self._sides.makers.setdefault(name, []).append(program)
        return {each for each in programs if self._function in known[each]}

    def accepted(self, guesses: list[str], is_gone: bool) -> list[str]:
        """The first on which both versions give the same result. Its types are probably those that are meant."""
        compared = self._compare(list(dict.fromkeys(guesses))).items()
        fit = (
            each
            for each, (old, _, finding, problem) in compared
            if not (problem or old.refused) and (is_gone or not finding)
        )
        return list(islice(fit, 1))

    def differences(self, variations: Variations) -> list[Difference]:
        self._round(self._mended[:])
        if not (costs := sorted(self.pool.costs.values())):
            return self._reported(self.found)
        usual = min(costs[len(costs) // 2], _COSTLY)
        self._lines, self._seconds = max(20_000, 20 * usual), round(0.1 + 2 * self._slowest, 1)
        self._wanted = self._function if self._has_aims and not self._runs_when_looked_at else None
        variations.learn_steps(list(self.pool.costs))
        unrepeatable: list[Finding] = []
        for turn in range(2 * self._most // _ROUND + 4):
            size = min(_ROUND, self._most - len(self._tried), int(self._left) // (usual + _LINES_TO_START))
            if self.found and turn:
                if shown := self._reported(self.found):
                    return shown
                unrepeatable, self.found, self._left = self.found, [], self._left // 2
            if size <= 0 or self._patience <= 0:
                break
            programs, self._mended = self._mended[: size // 4], []
            programs += (variations.of(each, self.pool.texts[each]) for each in self.pool.choose(size - len(programs)))
            is_costly = self.problems[HUNG] + self.problems[TOO_LONG] > 1
            self._round([each for each in programs if not (is_costly and re.search(r"\d{6}", each))])
            variations.learn_from(self._near)
        return self._reported(self.found or unrepeatable)

    def _round(self, programs: list[str]) -> None:
        programs = [each for each in dict.fromkeys(programs) if each not in self._tried and statements_of(each)]
        self._tried.update(programs)
        for program, (old, new, finding, problem) in self._compare(programs).items():
            self._mended += _without_refused_steps(program, old.refused)
            if old.lines >= _COSTLY:
                self._mended.append(scaled_down(program))
            if problem:
                self.problems[problem] += 1
            else:
                self._note(program, old, new, finding)

    def _note(self, program: str, old: Ran, new: Ran, finding: Finding | None) -> None:
        self.calls += 1
        self.found += [finding] if finding else []
        self._slowest = max(self._slowest, old.seconds, new.seconds)
        if (refused := refusal(old.results[-1])) and not refused[1].value.is_meant and not finding:
            self.problems[f"every call raises {refused[1].value.classes[0]}"] += 1
        elif finding or _shows_something(old):
            self.has_result = True
        else:
            self.problems["its calls have no result to compare"] += 1
        self._runs_when_looked_at |= self._function in old.entered_by_looking
        if self.pool.add(program, old, new):
            self._near.add(program)

    def _compare(self, programs: list[str]) -> dict[str, tuple[Ran, Ran, Finding | None, str]]:
        """For each program: both runs, how they differ, and why they cannot be compared if that is so."""
        olds = dict(zip(programs, self._run(OLD, programs)))
        valid = [each for each, old in olds.items() if not old.problem and self._is_concerned(old)]
        news = dict(zip(valid, self._run(NEW, valid)))
        results: dict[str, tuple[Ran, Ran, Finding | None, str]] = {}
        for program, old in olds.items():
            new = news.get(program, Ran(old.problem or "no call reaches it"))
            if new.problem == TOO_LONG and old.lines < self._lines / 10 and not re.search(_LARGE, program):
                results[program] = old, new, Finding(program, statements_of(program), [], (NEVER_ENDS,)), ""
            elif any(map(_is_too_deep, (old, new))) and min(old.lines, new.lines) > _SHALLOW:
                results[program] = old, new, None, DIED
            else:
                results[program] = old, new, None if new.problem else _finding(program, old, new), new.problem
        differing = [program for program, result in results.items() if result[2]]
        for program in self._unsteady(differing, olds):
            results[program] = olds[program], news[program], None, "its results differ from run to run"
        for program in differing:
            if self._is_unordered and _contents(olds[program]) == _contents(news[program]):
                results[program] = olds[program], news[program], None, ""
        return results

    def _is_concerned(self, old: Ran) -> bool:
        """A function in which only a constant has changed may run just once, to set up what later calls use."""
        return self._function in old.entered or (self.has_result and not self._has_aims)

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
        request = Request(list(map(_spelled_out, programs)), self._lines, self._seconds, patience, wanted=self._wanted)
        found = self._sides.run(side, request._replace(probes=self.pool.probes(side == NEW)))
        self._left -= sum(each.lines + _LINES_TO_START for each in found) // 2
        self._patience -= sum(each.seconds for each in found if each.problem == HUNG)
        return found

    def _reported(self, found: list[Finding]) -> list[Difference]:
        by_kind: dict[object, Finding] = {}
        for finding in sorted(found, key=lambda each: size_of(each.program)):
            by_kind.setdefault(finding.kind, finding)
        shown, left = dict[str, Difference](), self._left
        for finding in list(by_kind.values())[: _MOST_REPORTED + 1]:
            self._left = _LINES_TO_SHRINK // (len(shown) + 1) ** 2
            if pasted := self._pasted(self._shrunk(finding)) or self._pasted(finding):
                shown.setdefault(re.sub(r"\d+|'.*?'", "0", "; ".join(pasted.statements)), pasted)
        self._left = left
        if found and not shown:
            self.has_result = False
            self.problems = Counter(["its results differ, but not in a call that can be repeated alone"])
        return [shown[call] for call in sorted(shown, key=size_of)[:_MOST_REPORTED]]

    def _shrunk(self, finding: Finding) -> Finding:
        for _ in range(_SHRINKS):
            candidates = smaller(finding.program) if self._left > 0 else []
            batches = (
                self._compare(candidates[at : at + 30]).values() for at in range(0, min(len(candidates), 90), 30)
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


def _shows_something(ran: Ran) -> bool:
    return any((*ran.printed, *ran.files)) or not all(map(shows_nothing, (*ran.results, *ran.variables.values())))


def _is_too_deep(ran: Ran) -> bool:
    return any(each.kind == "raises" and each.value.classes[0] == "RecursionError" for each in ran.results)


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
    call, text = getattr(tree_of(last)[0], "value", None), last.encode()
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
    for path in sorted({*old.files, *new.files}) if old.classes and new.classes else ():
        if old.files.get(path) != new.files.get(path):
            return Finding(program, [*written, f"open({path!r}, 'rb').read()"], [], (False, False, True))
    return None


def _contents(ran: Ran) -> list[list[str]]:
    texts = (*ran.printed, *map(repr, ran.files.items()))
    return [*map(contents, (*ran.results, *ran.variables.values())), *map(sorted, texts)]
