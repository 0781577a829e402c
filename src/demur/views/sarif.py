"""An outcome as SARIF 2.1.0: one result for each objection."""

from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from demur.core.objection import Objection
from demur.core.outcome import Outcome
from demur.core.record import digest
from demur.views.text import one_line

_LEVELS = {"fail": "error", "incomplete": "warning", "pending": "warning", "note": "note"}


def sarif_of(outcome: Outcome) -> dict[str, Any]:
    codes = sorted({raised.code for raised in outcome.objections})
    rules = [{"id": code, "shortDescription": {"text": code.replace("_", " ").capitalize()}} for code in codes]
    is_complete = all(raised.effect != "incomplete" for raised in outcome.objections)
    run = {
        "tool": {"driver": {"name": "demur", "version": version("demur"), "rules": rules}},
        "invocations": [{"executionSuccessful": is_complete}],
        "results": [_result(outcome, raised) for raised in outcome.objections],
        "properties": {"status": outcome.status, "base": outcome.pin.base, "tree": outcome.pin.tree},
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _result(outcome: Outcome, raised: Objection) -> dict[str, Any]:
    result: dict[str, Any] = {
        "ruleId": raised.code,
        "level": _LEVELS[raised.effect],
        "message": {"text": f"{_plain(raised.message)}\n{_plain(raised.action)}".strip()},
        "partialFingerprints": {"demur/v1": raised.key or digest(raised.code, raised.path, raised.message)},
        "properties": {"id": raised.id, "effect": raised.effect},
    }
    # Code scanning wants a place for every result, so one about the whole change stands at its first file.
    if path := raised.path or next((file.path for file in outcome.files), None):
        place = {"artifactLocation": {"uri": quote(path)}, "region": {"startLine": max(raised.line or 1, 1)}}
        result["locations"] = [{"physicalLocation": place}]
    if raised.ruling in ("OVERRULED", "WAIVED"):
        result["suppressions"] = [{"kind": "external", "justification": raised.ruling.lower()}]
    return result


def _plain(text: str) -> str:
    """Even in SARIF's plain text, `{0}` is a placeholder and `[a](b)` is a link."""
    return one_line(text, 2000).replace("{", "{{").replace("}", "}}").replace("](", "] (")
