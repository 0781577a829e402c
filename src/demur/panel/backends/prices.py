"""What a call costs at the list price."""

from collections.abc import Sequence

from demur.core.calls import Usage
from demur.core.policy import Reviewer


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
