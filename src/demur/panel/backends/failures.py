"""Turn what a model service said into a failure with a cause and a remedy."""

import re

from demur.core.calls import Failure, FailureCode, Usage
from demur.core.policy import Reviewer
from demur.panel.backends.models import has_own_key, key_of, key_variables
from demur.repo.masking import learn_environment, masked

_EXCERPT_CHARACTERS = 2000

_STATUSES: dict[int, FailureCode] = {401: "login", 402: "quota", 403: "login", 408: "outage", 429: "rate_limit"}
_QUOTA = (
    r"hit your .{0,30}limit|usage.limit.reached|out of (credits|\w+ usage)"
    r"|insufficient.quota|quota exceeded\.|credit balance|exhausted your daily quota"
    r"|reached your .{0,30}usage limit|limit reached.{0,9}resets|billing.hard.limit|insufficient (balance|credits)"
)
# For errors that come without a status. The first match decides.
_WORDS: dict[FailureCode, str] = {
    "login": r"not logged in|/login|unauthori[sz]ed|(log|sign) in again|api.key.(not.|in)valid",
    "rate_limit": r"rate.limit|too many requests",
    "outage": r"high demand|overloaded|at capacity|connect|timed out|error sending request|fetch failed",
}
_REMEDIES: dict[FailureCode, str] = {
    "quota": "Wait for the limit to reset, add credit, or list another reviewer.",
    "rate_limit": "Try again shortly, or list another reviewer.",
    "outage": "Check the network, the server and any `base_url`, then try again.",
    "crash": "Check the reviewer's `model`, `effort` and `base_url`.",
}
_LOGINS = {
    "claude": "Run `claude auth login`.",
    "codex": "Run `codex login`.",
    "gemini": "Set GEMINI_API_KEY, or sign in to `gemini` with an organisation's account and set GOOGLE_CLOUD_PROJECT.",
}


def refusal(
    reviewer: Reviewer,
    said: str,
    *,
    status: int | None = None,
    code: FailureCode | None = None,
    detail: str = "",
    retry_after: float | None = None,
    usage: Usage = Usage(),  # noqa: B008
) -> Failure:
    """Classify the error that a service or a CLI `said`, by its HTTP status or else by its words."""
    if re.search(_QUOTA, said, re.IGNORECASE):  # it comes with the same status as a rate limit
        code = "quota"
    code = code or _code(said, status)
    remedy = login_remedy(reviewer) if code == "login" else _REMEDIES[code]
    learn_environment(keys=key_variables(reviewer))  # a service may repeat the key that it refuses
    cause = " ".join(masked(said).split())[:300]
    if retry_after is None and (wait := re.search(r"(?:try again|retry) in (\d+(?:\.\d+)?) ?(ms|s)", said)):
        retry_after = float(wait[1]) / (1000 if wait[2] == "ms" else 1)
    return Failure(code, cause, remedy, excerpt(detail or said), retry_after, usage)


def spent_quota(reviewer: Reviewer, text: str) -> Failure | None:
    """For what came in place of a report, from a program or a chat window whose errors have no fixed form."""
    lines = [line for line in excerpt(text).splitlines() if re.search(rf"(?i){_QUOTA}|\bquota\b", line)]
    return refusal(reviewer, lines[-1], code="quota", detail=text) if lines else None


def _code(said: str, status: int | None) -> FailureCode:
    if status and (status >= 500 or status in _STATUSES):
        return _STATUSES.get(status, "outage")
    matching = [code for code, words in _WORDS.items() if re.search(words, said, re.IGNORECASE)]
    named: FailureCode = matching[0] if matching else "crash"
    # Google answers a bad key with 400. Any other rejected request would only be rejected again.
    return named if not status or named == "login" else "crash"


def too_slow(seconds: float, usage: Usage, detail: str = "") -> Failure:
    return Failure("timeout", f"no answer within {seconds:.0f} s", "Raise `review.timeout`.", detail, usage=usage)


def missing_key(reviewer: Reviewer) -> Failure | None:
    if key_of(reviewer) or not key_variables(reviewer):
        return None
    return Failure("login", f"{key_variables(reviewer)[0]} is not set", login_remedy(reviewer))


def login_remedy(reviewer: Reviewer) -> str:
    if reviewer.backend in _LOGINS and not has_own_key(reviewer):
        return _LOGINS[reviewer.backend]
    if variables := key_variables(reviewer):
        return f"Set {variables[0]} to a valid key."
    return "Set `api_key_env` to the name of the variable that holds this server's key."


def excerpt(text: str) -> str:
    # Masked before it is cut, since half a key would no longer be recognised.
    return masked(text).strip()[-_EXCERPT_CHARACTERS:]
