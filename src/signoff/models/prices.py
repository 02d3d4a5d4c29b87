"""Dollars for tokens. An unknown price is None, never zero."""

import time
from functools import lru_cache
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from signoff.models.backends import clients, providers
from signoff.team.schema import Model


def usd(model: Model, input_tokens: int, cached_tokens: int, output_tokens: int, written: int = 0) -> float | None:
    """`written` is the part of the input that went into the provider's cache."""
    provider = providers.listed(model)
    if price := model.price:
        fresh, cached, output = price.input, price.cached, price.output
        fee = 0 if price.written is None else written * (price.written - fresh) / 1e6
    elif provider.self_hosted:  # A local server passes a model whose name ends so on to its maker's cloud.
        return 0.0 if _local(clients.address(model, provider)) and not model.model.endswith("cloud") else None
    elif (listed := _listed(model.model, model.base_url, provider.prices, int(time.time() // 60))) is not None:
        fresh, cached = _rate(listed, "input_mtok", input_tokens) or 0, _rate(listed, "cache_read_mtok", input_tokens)
        output = _rate(listed, "output_mtok", input_tokens) or 0
        fee = (_rate(listed, "requests_kcount", input_tokens) or 0) / 1000 if input_tokens else 0
        fee += written * max((_rate(listed, "cache_write_mtok", input_tokens) or 0) - fresh, 0) / 1e6
    else:
        return None
    read = (input_tokens - cached_tokens) * fresh + cached_tokens * (fresh if cached is None else cached)
    return (read + output_tokens * output) / 1e6 + fee


def _local(address: str) -> bool:
    name = urlsplit(f"//{clients.host(address)}").hostname or ""
    try:
        return ip_address(name).is_loopback or ip_address(name).is_unspecified
    except ValueError:
        return name == "localhost"


@lru_cache(maxsize=256)
def _listed(name: str, base_url: str | None, provider: str, minute: int) -> dict[str, Any] | None:
    """genai-prices' rates, kept because its own sum is slow, and for a minute because some go by the time of day."""
    import genai_prices  # slow to import, and not needed for a model with its own price

    # The provider behind the address knows best. Behind a proxy, the model's name has to do.
    clues: list[dict[str, Any]] = [{"provider_api_url": base_url}, {"provider_id": provider}]
    for clue in (*(clue for clue in clues if all(clue.values())), {}):
        try:
            return vars(genai_prices.calc_price(genai_prices.Usage(), name, **clue).model_price)
        except LookupError:
            continue
    return None


def _rate(listed: dict[str, Any], name: str, input_tokens: int) -> float | None:
    """Past a tier's start, all of a call's tokens cost that tier's rate."""
    if (rate := listed.get(name)) is None:
        return None
    reached = (tier.price for tier in reversed(getattr(rate, "tiers", ())) if input_tokens > tier.start)
    return float(next(reached, getattr(rate, "base", rate)))
