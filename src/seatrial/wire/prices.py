"""What a model call cost."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from seatrial.core.providers import Price
from seatrial.core.trace import Usage
from seatrial.wire.api import Reply
from seatrial.wire.endpoint import Endpoint

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_NOTHING = Usage()


def cost_of(reply: Reply, asked_for: str, endpoint: Endpoint, overrides: Mapping[str, Price]) -> float | None:
    """US dollars, or None if the usage or a price is unknown."""
    if reply.usage is None:
        return None
    if reply.usage == _NOTHING and reply.raw_usage is None:
        return 0.0
    model = reply.model or asked_for
    total = 0.0
    for name, usage, extras in [
        (model, reply.usage, reply.extras),
        *((*call, {}) for call in reply.side_calls),
    ]:
        name = name or model
        own = overrides.get(name) or (overrides.get(asked_for) if name == model else None)
        cost = _at(own, usage) if own else _listed(name, endpoint, usage, extras, reply.tier)
        if cost is None:
            return None
        total += cost
    return total


def _at(price: Price, usage: Usage) -> float:
    return (
        usage.input * price.input
        + usage.cache_read * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_write * (price.input if price.cache_write is None else price.cache_write)
        + usage.total_output * price.output
    ) / 1e6


def _listed(
    name: str, endpoint: Endpoint, usage: Usage, extras: dict[str, int], tier: dict[str, str]
) -> float | None:
    import genai_prices

    if (found := _find(name, endpoint.name, endpoint.base_url)) is None:
        return None
    provider, model = found
    try:
        amounts = genai_prices.Usage(
            input_tokens=usage.total_input,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            output_tokens=usage.total_output,
            **extras,
        )
        price = model.calc_price(amounts, provider, price_context=tier)
    except ValueError:
        return None
    # The list names some models without pricing them.
    return float(price.total_price) if any(vars(price.model_price).values()) else None


@lru_cache(maxsize=256)
def _find(name: str, provider: str, base_url: str) -> "tuple[Provider, ModelInfo] | None":
    """The price of the service at that address, or else that of the model's maker."""
    from genai_prices.data_snapshot import get_snapshot

    for seller, address in ((None, base_url), (None, None), (provider, None)):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, seller, address)
    return None
