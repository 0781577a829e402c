"""A contract in `spec.json`."""

import json
import re
from difflib import get_close_matches
from typing import Any, cast, get_args

import msgspec

from demur.contracts.formats.criteria import checked, evidence_in, id_of
from demur.core.contract import Contract, Criterion, Level, Named
from demur.core.errors import UsageError
from demur.core.record import Record

_SHAPE = """It should look like this:

  {"acceptance_criteria": [{"id": "AC-1", "requirement": "MUST", "criterion": "An expired token gets 401."}]}"""


class _Criterion(Record, frozen=True, forbid_unknown_fields=True):
    id: str | None = None
    requirement: str | None = None
    type: Any = None
    scenario: Any = None
    criterion: Any = None
    enforcement: str | None = None


class _TestCase(Record, frozen=True, forbid_unknown_fields=True):
    id: str = "a test case"
    covers: str | tuple[str, ...] = ()
    scenario: Any = None
    test_name_glob: str | None = None

    @property
    def ids(self) -> list[str]:
        return [id_of(id) for id in (self.covers.split(",") if isinstance(self.covers, str) else self.covers)]


class _Verification(Record, frozen=True, forbid_unknown_fields=True):
    commands: tuple[str, ...] = ()
    test_cases: tuple[_TestCase, ...] = ()


class _Scope(Record, frozen=True, forbid_unknown_fields=True):
    inside: Any = msgspec.field(default=None, name="in")
    out: Any = None


class _Spec(Record, frozen=True, forbid_unknown_fields=True):
    title: str | None = None
    problem_statement: Any = None
    proposed_solution: Any = None
    scope: _Scope | None = None
    acceptance_criteria: tuple[_Criterion, ...] = ()
    verification: _Verification | None = None


_OBJECTS = {"scope": _Scope, "acceptance_criteria": _Criterion, "verification": _Verification, "test_cases": _TestCase}
_UNKNOWN = re.compile(r"(?s)Object contains unknown field `(?P<key>.*?)`( - at `\$.*\.(?P<within>\w+)[\[\]\d]*`)?")


def read_spec(text: str, name: str) -> Contract:
    try:
        return _contract(_decode(text, name), name)
    except RecursionError:
        raise UsageError(f"{name} is nested too deeply.", _SHAPE) from None


def _contract(spec: _Spec, name: str) -> Contract:
    if not spec.acceptance_criteria:
        raise UsageError(f"{name} has no acceptance_criteria.", _SHAPE)
    verification, scope = spec.verification or _Verification(), spec.scope or _Scope()
    given = [_criterion(entry, n, verification, name) for n, entry in enumerate(spec.acceptance_criteria, 1)]
    for case in verification.test_cases:
        if case.test_name_glob and not case.ids:
            raise UsageError(f"{name}: {case.id} covers no criterion.", "Name one in its `covers`.")
        if unknown := sorted(set(case.ids) - {criterion.id for criterion in given}):
            cause = f"{name}: {case.id} covers {unknown[0]}, and no criterion has that id."
            raise UsageError(cause, "Correct `covers`, or add the criterion.")
    # The commands belong to no criterion, and would prove none, so each is one of its own.
    commands = [
        Criterion(f"CMD-{n}", f"`{command}` succeeds.", evidence=(Named("command", command.strip()),))
        for n, command in enumerate(verification.commands, 1)
    ]
    return Contract(
        form="spec",
        name=spec.title or "",
        criteria=checked((name, criterion) for criterion in (*given, *commands)),
        scope="\n".join(filter(None, (_prose(spec.problem_statement), _prose(scope.inside)))),
        out_of_scope=_prose(scope.out),
        design=_prose(spec.proposed_solution),
        source=name,
    )


def _decode(text: str, name: str) -> _Spec:
    def once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for key, value in pairs:
            if key.lower() in values:
                raise UsageError(f"{name}: `{key}` is given twice in one object.", "Keep one.")
            values[key.lower()] = value
        return values

    try:
        # Encoding refuses half a surrogate pair, which no record could hold.
        return msgspec.json.decode(msgspec.json.encode(json.loads(text, object_pairs_hook=once)), type=_Spec)
    except json.JSONDecodeError as error:
        raise UsageError(f"{name}, line {error.lineno}: not valid JSON: {error.msg}.", "Mend it there.") from None
    except (ValueError, msgspec.ValidationError) as error:
        if unknown := _UNKNOWN.fullmatch(str(error)):
            keys = _OBJECTS.get(unknown["within"], _Spec).__struct_encode_fields__
            nearest = get_close_matches(unknown["key"], keys, 1, 0)[0]
            cause = f"{name}: unknown key `{unknown['key']}` in {unknown['within'] or 'the spec'}."
            raise UsageError(cause, f"Did you mean `{nearest}`? The keys there are: {', '.join(keys)}.") from None
        raise UsageError(f"{name} is not a spec: {error}.", _SHAPE) from None


def _criterion(entry: _Criterion, position: int, verification: _Verification, name: str) -> Criterion:
    id, level = id_of(entry.id or f"AC-{position}"), (entry.requirement or "MUST").strip().upper()
    if level not in get_args(Level):
        raise UsageError(f"{name}: {id} has the requirement {entry.requirement!r}.", "Use MUST, SHOULD or MAY.")
    text, named = evidence_in(f"{_prose(entry.criterion)} {_prose(entry.scenario)}")
    if enforcement := (entry.enforcement or "").strip():
        remark, enforced = evidence_in(f"`` {enforcement} ``")  # it may be evidence as a whole, with no backticks
        if not enforced:
            remark, enforced = evidence_in(enforcement)
        named += enforced
        if remark and text:
            text += f" Enforced by: {remark}"
    globs = (case.test_name_glob for case in verification.test_cases if id in case.ids)
    tests = tuple(Named("test", glob.strip()) for glob in globs if glob)
    return Criterion(id, text, cast(Level, level), named + tests)


def _prose(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(f"- {_prose(entry)}" for entry in value)
    if isinstance(value, dict):
        # Sorted, as the order of keys means nothing; a scenario's steps go in the order in which they happen.
        keys = sorted(value, key=lambda key: (key == "then", key))
        return "; ".join(_prose(value[key]) if key == "item" else f"{key}: {_prose(value[key])}" for key in keys)
    return "" if value is None else " ".join(str(value).split())
