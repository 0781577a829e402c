"""A reviewer's exact model, its lineage, its vendor and its key. The facts are in models.toml."""

import os
import re
from collections.abc import Sequence
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import msgspec

from demur.core.calls import Usage
from demur.core.errors import UsageError
from demur.core.policy import ModelSize, Reviewer
from demur.core.record import Record

NO_KEY = "no-key"
"""Sent to a server that needs no key, so that no CLI or SDK falls back on the user's own."""

_NEVER = "(?!)"


class Vendor(Record, frozen=True):
    host: str
    keys: tuple[str, ...]
    defaults: dict[ModelSize, str]
    cli: Literal["claude", "codex", "gemini"] | None = None


class Family(Record, frozen=True):
    models: str
    words: str = _NEVER
    addresses: str = _NEVER


class Catalogue(Record, frozen=True):
    sizes: dict[ModelSize, str]
    aliases: dict[str, str]
    effort: dict[ModelSize, str]
    vendors: dict[str, Vendor]
    families: dict[str, Family]


@cache
def catalogue() -> Catalogue:
    return msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=Catalogue)


def family_of(name: str) -> str | None:
    """The lineage of a model, whoever serves it, or of a vendor's or an agent's name."""
    name = name.strip().lower()
    families = catalogue().families
    if name in families:
        return name
    lineages = {family: facts.models for family, facts in families.items()}
    vendors = {family: facts.words for family, facts in families.items()}
    model = name.rpartition("/")[2]
    return _first_named(lineages, model) or _first_named(lineages, name) or _first_named(vendors, model)


def _first_named(patterns: dict[str, str], name: str) -> str | None:
    found = [(match.start(), key) for key, pattern in patterns.items() if (match := _find_word(pattern, name))]
    return min(found)[1] if found else None


def _find_word(pattern: str, name: str) -> re.Match[str] | None:
    return re.search(rf"(?<![a-z])(?:{pattern})(?![a-z])", name)


def resolve(reviewer: Reviewer) -> Reviewer:
    """The same reviewer with its exact model, family, size and thinking level filled in."""
    _check(reviewer)
    model = _exact_model(reviewer)
    family = _family(reviewer, model)
    size = reviewer.size or _size_of(model or "")
    effort = reviewer.effort
    if not effort and reviewer.backend not in ("command", "inbox") and not reviewer.base_url:
        effort = catalogue().effort.get(size)
    resolved = msgspec.structs.replace(reviewer, model=model, family=family, size=size, effort=effort)
    if reviewer.backend == "api" and not reviewer.base_url and family not in catalogue().vendors:
        raise UsageError(f"demur does not know who serves {model}.", "Set `base_url` to an OpenAI-compatible server.")
    return resolved


def _check(reviewer: Reviewer) -> None:
    if reviewer.backend == "command" and not any(reviewer.command[:1]):
        raise UsageError("A `command` reviewer has no command.", 'Set one, as in command = ["/opt/review.py"].')
    if not reviewer.model and (reviewer.backend == "api" or (reviewer.base_url and reviewer.backend != "command")):
        raise UsageError(f"A reviewer with the backend `{reviewer.backend}` has no model.", "Set its `model`.")
    if reviewer.base_url and not _host(reviewer.base_url):
        raise UsageError("A reviewer's `base_url` is not a web address.", "Write it like http://localhost:11434/v1.")
    if reviewer.api_key_env and not reviewer.api_key_env.isidentifier():
        raise UsageError("A reviewer's `api_key_env` is not a variable's name.", "Give the name, never the key itself.")


def _exact_model(reviewer: Reviewer) -> str | None:
    if reviewer.model:
        return reviewer.model if reviewer.base_url else catalogue().aliases.get(reviewer.model.lower(), reviewer.model)
    vendor = vendor_of(reviewer)
    return vendor.defaults[reviewer.size or "strong"] if vendor and vendor.cli == reviewer.backend else None


def _family(reviewer: Reviewer, model: str | None) -> str:
    if stated := (reviewer.family or "").strip().lower():
        return family_of(stated) or stated
    if family := family_of(model or ""):
        return family
    raise UsageError(
        f"demur cannot tell the family of the reviewer {model or next(iter(reviewer.command), reviewer.backend)}.",
        'Set its `family` to the model\'s lineage, as in family = "qwen".',
    )


def _size_of(model: str) -> ModelSize:
    return next((size for size, pattern in catalogue().sizes.items() if _find_word(pattern, model.lower())), "strong")


def vendor_of(reviewer: Reviewer) -> Vendor | None:
    """The vendor whose own service this reviewer calls; None for any other server."""
    vendors = catalogue().vendors
    if reviewer.base_url:
        secure = reviewer.base_url.startswith("https://")
        return next((each for each in vendors.values() if secure and each.host == _host(reviewer.base_url)), None)
    own = next((each for each in vendors.values() if each.cli == reviewer.backend), None)
    return own or vendors.get(reviewer.family or "")


def is_openrouter(reviewer: Reviewer) -> bool:
    return f".{_host(reviewer.base_url or '')}".endswith(".openrouter.ai") and "/" in (reviewer.model or "")


def sees_images(reviewer: Reviewer) -> bool:
    if reviewer.images is not None:
        return reviewer.images
    return reviewer.backend != "command" and (not reviewer.base_url or vendor_of(reviewer) is not None)


def key_variables(reviewer: Reviewer) -> tuple[str, ...]:
    """Where its key may come from. A vendor's key goes to another server only when the policy names it."""
    if reviewer.api_key_env:
        return (reviewer.api_key_env,)
    vendor = vendor_of(reviewer)
    return vendor.keys if vendor else ()


def has_own_key(reviewer: Reviewer) -> bool:
    """Whether the policy says how a CLI reaches its model, in which case the CLI's login is left out of it."""
    return bool(reviewer.base_url or reviewer.api_key_env)


def key_of(reviewer: Reviewer) -> str | None:
    return next((key for name in key_variables(reviewer) if (key := os.environ.get(name, "").strip())), None)


def is_loopback(url: str | None) -> bool:
    host = _host(url or "")
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _host(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and parts.port != 0  # a port that is no number raises
    except ValueError:
        return ""
    return (parts.hostname or "") if is_web else ""


def estimate(reviewer: Reviewer, prompt_characters: int) -> float | None:
    """Dollars for a typical call: the prompt, some files read over a few cached turns, thinking and a report."""
    fresh = prompt_characters // 4 + 15_000
    cached = 3 * fresh
    return priced([reviewer.model], inputs=fresh + cached, cached=cached, outputs=6_000, requests=4).cost


def priced(
    models: Sequence[str | None], *, inputs: int, cached: int, outputs: int, written: int = 0, requests: int = 1
) -> Usage:
    """By the first of `models` whose price is known. `inputs` includes the tokens read from and written to a cache."""
    from genai_prices import Usage as Tokens
    from genai_prices import calc_price

    # A long request costs more for each token, so a total over several is priced as that many average ones.
    average = Tokens(
        input_tokens=inputs // requests,
        cache_read_tokens=cached // requests,
        cache_write_tokens=written // requests,
        output_tokens=outputs // requests,
    )
    for model in filter(None, models):
        try:
            price = calc_price(average, model.rpartition("/")[2]).total_price
        except (LookupError, ValueError):
            continue
        return Usage(inputs, cached, outputs, float(price) * requests)
    return Usage(inputs, cached, outputs)
