"""Dollars for tokens. An unknown price is None, never zero."""

import time
from functools import lru_cache
from typing import Any

from signoff.team.schema import Model


def usd(model: Model, input_tokens: int, cached_tokens: int, output_tokens: int, written: int = 0) -> float | None:
    """`written` is the part of the input that went into the provider's cache."""
    if price := model.price:
        fresh, cached, output, fee = price.input, price.cached, price.output, 0.0
    elif (listed := _listed(model.model, model.base_url, int(time.time() // 60))) is not None:
        fresh, cached = _rate(listed, "input_mtok", input_tokens) or 0, _rate(listed, "cache_read_mtok", input_tokens)
        output = _rate(listed, "output_mtok", input_tokens) or 0
        fee = (_rate(listed, "requests_kcount", input_tokens) or 0) / 1000 if input_tokens else 0
        fee += written * max((_rate(listed, "cache_write_mtok", input_tokens) or 0) - fresh, 0) / 1e6
    else:
        return None
    read = (input_tokens - cached_tokens) * fresh + cached_tokens * (fresh if cached is None else cached)
    return (read + output_tokens * output) / 1e6 + fee


@lru_cache(maxsize=256)
def _listed(name: str, base_url: str | None, minute: int) -> dict[str, Any] | None:
    """genai-prices' rates, kept because its own sum is slow, and for a minute because some go by the time of day."""
    import genai_prices  # slow to import, and not needed for a model with its own price

    # The provider behind the address knows best. Behind a proxy, the model's name has to do.
    for address in dict.fromkeys((base_url, None)):
        try:
            return vars(genai_prices.calc_price(genai_prices.Usage(), name, provider_api_url=address).model_price)
        except LookupError:
            continue
    return None


def _rate(listed: dict[str, Any], name: str, input_tokens: int) -> float | None:
    """Past a tier's start, all of a call's tokens cost that tier's rate."""
    if (rate := listed.get(name)) is None:
        return None
    reached = (tier.price for tier in reversed(getattr(rate, "tiers", ())) if input_tokens > tier.start)
    return float(next(reached, getattr(rate, "base", rate)))
