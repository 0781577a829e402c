"""An outcome as SARIF 2.1.0, in the form that GitHub's code scanning reads: one result for each objection."""

from collections import Counter
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from demur.core.objection import Objection
from demur.core.outcome import Outcome
from demur.core.record import digest
from demur.views.text import one_line

_LEVELS = {"fail": "error", "incomplete": "warning", "pending": "warning", "note": "note"}
_HELP = (
    "The message ends with what to do. An error rejects the change, a warning holds it back, and a note does neither. "
    "`demur show` prints the evidence, and `demur decide` lets a person rule on it."
)


def sarif_of(outcome: Outcome) -> dict[str, Any]:
    # Code scanning ignores SARIF's suppressions, and closes an alert only when its result is gone.
    standing = [raised for raised in outcome.objections if raised.ruling not in ("OVERRULED", "WAIVED")]
    rules = [_rule(code) for code in sorted({raised.code for raised in standing})]
    results, seen = [], Counter[str]()
    for raised in standing:
        key = raised.key or digest(raised.code, raised.path, raised.message)
        seen[key] += 1
        fingerprints = {"demur/v1": key, "primaryLocationLineHash": f"{key}:{seen[key]}"}
        results.append(_result(outcome, raised) | {"partialFingerprints": fingerprints})
    run = {
        "tool": {"driver": {"name": "demur", "version": version("demur"), "rules": rules}},
        "invocations": [{"executionSuccessful": all(raised.effect != "incomplete" for raised in standing)}],
        "results": results,
        "properties": {"status": outcome.status, "base": outcome.pin.base, "tree": outcome.pin.tree},
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _rule(code: str) -> dict[str, Any]:
    name = code.replace("_", " ").capitalize()
    return {
        "id": code,
        "shortDescription": {"text": name},
        "fullDescription": {"text": f"{name}: an objection that demur raised to the change."},
        "help": {"text": _HELP},
    }


def _result(outcome: Outcome, raised: Objection) -> dict[str, Any]:
    # Code scanning refuses a result with no place, so one about the whole change stands at its first file.
    path = raised.path or next((file.path for file in outcome.files), "demur.toml")
    line = max(raised.line or 1, 1)
    region = {"startLine": line, "startColumn": 1, "endLine": line, "endColumn": 1}
    return {
        "ruleId": raised.code,
        "level": _LEVELS[raised.effect],
        "message": {"text": f"{_plain(raised.message)}\n{_plain(raised.action)}".strip()},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": quote(path)}, "region": region}}],
        "properties": {"id": raised.id, "effect": raised.effect},
    }


def _plain(text: str) -> str:
    """Even in SARIF's plain text, `{0}` is a placeholder and `[a](b)` is a link."""
    return one_line(text, 2000).replace("{", "{{").replace("}", "}}").replace("](", "] (")
