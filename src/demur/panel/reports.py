"""Validate a reviewer's report, whatever the backend promised."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec

from demur.core.calls import Request
from demur.core.report import Discovery, Report, Verification
from demur.core.rules.paths import stays_inside
from demur.panel.prompts import R
from demur.repo.masking import masked

MAX_CHARACTERS = 64_000
# It also matches a fence that never closes, or the search would start again at each opening.
_FENCE = re.compile(r"(?ims)^[ \t]*```json[ \t]*\r?\n(.*?)(?:^[ \t]*(```)[ \t]*\r?$|\Z)")


class Malformed(Exception):
    """The answer is not a valid report. The message says why, to the model and to the user."""


@cache
def schema_of(report: type) -> dict[str, Any]:
    """The JSON schema, with the report itself at the root, where backends expect it."""
    definitions = msgspec.json.schema(report)["$defs"]
    return {**definitions.pop(report.__name__), "$defs": definitions}


def read_report(answer: str, expects: type[R], request: Request, true_path: Callable[[str], str]) -> R:
    """`true_path` turns a path as the seat saw it into the tree's."""
    if len(answer) > MAX_CHARACTERS:
        raise Malformed(f"the answer is longer than {MAX_CHARACTERS:,} characters")
    try:
        report = msgspec.convert(_with_true_paths(object_in(answer), true_path), expects)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Malformed(f"the report does not fit its schema: {error}") from None
    if report.nonce != request.nonce:
        raise Malformed("the report does not carry this request's nonce")
    if outside := [path for path in _cited(report) if not stays_inside(path)]:
        raise Malformed(f"the report cites {outside[0][:200]!r}, which is not a path inside the project")
    asked = sorted(candidate["id"] for candidate in request.candidates)
    if isinstance(report, Verification) and sorted(ruling.id for ruling in report.rulings) != asked:
        raise Malformed(f"the report must rule once on {', '.join(asked)} and on nothing else")
    return report


def object_in(answer: str) -> Any:
    text = answer.removeprefix("\ufeff").strip()
    fences = [] if text.startswith("{") else [body for body, closed in _FENCE.findall(text) if closed]
    if not text.startswith("{") and len(fences) != 1:
        raise Malformed("the answer is neither one JSON object nor exactly one `json` fence")
    return msgspec.json.decode(fences[0] if fences else text)


def gaps_of(report: Report, request: Request) -> list[str]:
    """What the reviewer says that it left out, and the files that it was given and does not list as read."""
    gaps = [gap for gap in report.coverage_gaps if gap.strip()]
    if report.status != "COMPLETE" and not gaps:
        gaps.append("it calls its own review incomplete")
    if isinstance(report, Discovery) and (unread := sorted(set(masked(request.files)) - set(report.files_read))):
        gaps.append(f"it did not read {', '.join(unread)}")
    return gaps


def _with_true_paths(value: Any, true_path: Callable[[str], str], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _with_true_paths(item, true_path, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_true_paths(item, true_path, key) for item in value]
    return true_path(value) if isinstance(value, str) and key in ("path", "files_read") else value


def _cited(report: Report) -> list[str]:
    claims = report.findings if isinstance(report, Discovery) else ()
    rulings = report.rulings if isinstance(report, Verification) else ()
    traces = [claim.trace for claim in claims] + [ruling.trace for ruling in rulings]
    return [claim.path for claim in claims if claim.path] + [step.path for trace in traces for step in trace or ()]
