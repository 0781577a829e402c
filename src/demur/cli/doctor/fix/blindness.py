"""Explain why tests stay blind, which means that they cannot run in the sandbox, and what a person can do about it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from demur.cli.doctor.fix.candidates import CANNOT_CONNECT, Candidates
from demur.cli.doctor.fix.search import SearchResult
from demur.cli.doctor.fix.trials import WHOLE_CHECK, TrialResult
from demur.core.record import Record
from demur.experiments.checks import causes
from demur.experiments.results.blind import Blind
from demur.experiments.results.services import is_listening, ports_in, service_at, sockets_in
from demur.repo.config.grants import Grant
from demur.stacks.common.locator import function_of
from demur.stacks.common.messages import said
from demur.stacks.common.project import Sources

AGAIN = "demur doctor --fix"
_UNSET = (
    r"""(?:KeyError: |key not found: |[Vv]ariable:? )["'`]?([A-Z][A-Z0-9_]+)\b|\b([A-Z][A-Z0-9_]+)\W* (?:is )?not set"""
)
_NOTHING_HELPS = f"No grant mends it. Make the base pass outside demur, as its README says, then run `{AGAIN}`."
_COMPOSE_FILES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")


class Obstacle(Record, frozen=True):
    check: str
    tests: tuple[str, ...]
    """Empty when it is about the whole check."""
    cause: str
    remedy: str


def causes_of(
    check: str, found: SearchResult, refused: Mapping[Grant, TrialResult], candidates: Candidates, sources: Sources
) -> Iterator[Obstacle]:
    """`refused` has the result that each grant would have given."""
    run = found.result.run
    if run.timed_out:
        yield Obstacle(check, (), "it did not end in time", "Mend what hangs, or raise `tests.timeout` in demur.toml.")
    elif run.problem:
        yield Obstacle(check, (), causes.headline(run.problem), run.remedy or _remedy(run.problem))
    else:
        groups = defaultdict(list)
        for name, blind in found.result.blind.items():
            # A grant that won nothing may still have brought out what is really wrong.
            result = found.furthest if name in found.furthest.blind else found.result
            if helping := [grant for grant, better in refused.items() if name not in better.blind]:
                why = f"{helping[-1]} is not granted", f"To be asked, run `{AGAIN}` at a terminal."
            else:
                why = _explained(result.blind.get(name, blind), result, candidates, sources)
            groups[why].append(name)
        for (cause, remedy), names in groups.items():
            yield Obstacle(check, tuple(filter(None, names)), cause, causes.toolchain_first(run, remedy))


def never_run_entries(result: TrialResult) -> list[str]:
    """The blind tests for `tests.never_run`. A file or a function stands for its tests if all of them are blind."""
    seeing = {test.path for name, test in result.tests.items() if name not in result.blind}
    functions = {function_of(test) for name, test in result.tests.items() if name not in result.blind}
    tests = (blind.test for name, blind in result.blind.items() if name != WHOLE_CHECK)
    names = ((test.path, test.id if function_of(test) in functions else function_of(test)) for test in tests)
    return list(dict.fromkeys(path if path and path not in seeing else name for path, name in names))


def _explained(blind: Blind, result: TrialResult, candidates: Candidates, sources: Sources) -> tuple[str, str]:
    test, kind = blind.test, blind.withheld and blind.withheld.kind
    statement = "\n".join(said(test.message))
    for path in sockets_in(statement):
        if Path(path).is_socket():
            return f"this sandbox cannot pass on the socket {path}", f"Use TCP: `PGHOST=localhost {AGAIN}`."
    if kind == "network":
        return "the network is closed", "Only `sandbox.network = true` in demur.toml opens it, and for every test."
    if re.search(CANNOT_CONNECT, statement):
        ports = candidates.ports_of(replace(result, tests={test.id: test}))
        if ports and not is_listening(ports[0]) and (ports_in(statement) or not any(map(is_listening, ports))):
            return _nothing_listens(ports[0], sources)
    for name in map("".join, re.findall(_UNSET, statement)):
        if name not in os.environ:
            return f"the variable {name} is not set here either", f"Set it, and run `{name}=... {AGAIN}`."
    words = causes.last_words(result.run) if test.id == WHOLE_CHECK else causes.headline(statement)
    cause = f"{blind.withheld} is missing: {words}" if kind and kind != "service" else words
    return cause, _remedy(statement)


def _remedy(text: str) -> str:
    """The usual remedy, unless that is to run `doctor --fix`, which has just found nothing more."""
    remedy = causes.remedy(text, AGAIN)
    return _NOTHING_HELPS if AGAIN in remedy else remedy


def _nothing_listens(port: int, sources: Sources) -> tuple[str, str]:
    service = service_at(port)
    cause = f"nothing listens on port {port}" + (f", which is {service.name}'s" if service else "")
    if any(re.search(rf"\b{port}:\d", sources.text(name)) for name in _COMPOSE_FILES):
        return cause, f"Run `docker compose up -d --wait && {AGAIN}`."
    if service:
        return cause, f"Run `sudo systemctl start {service.unit} && {AGAIN}`."
    return cause, f"Start the service on that port, then run `{AGAIN}`."
