"""Price a model call. Anything billed that has no price makes the whole cost unknown."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, TypeAlias

from seatrial.core.providers import Price
from seatrial.core.trace import Usage
from seatrial.providers.api import HOUR_LONG_WRITES, Reply
from seatrial.providers.base import ProviderApi

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_Listing: TypeAlias = "tuple[Provider, ModelInfo]"

_NOTHING = Usage()
_LISTED_TOOLS = {"web_search": "web_searches_kcount", "file_search": "storage_searches_kcount"}
_MEDIA = ("input_audio", "output_audio", "output_image")
"""Tokens that cost far more than text. An image in a prompt costs what text does, unless the list says more."""
_HOUR_LONG_WRITE_TO_INPUT = 2
"""The ratio of these two prices, for every model of the price list that has both."""


def cost_of(
    reply: Reply, asked_for: str, api: ProviderApi, overrides: Mapping[str, Price], factor: float = 1
) -> float | None:
    """Return US dollars, or None if the usage or a price is unknown. `factor` multiplies list prices of tokens."""
    model = reply.model or asked_for
    own = _own_price(overrides, api, model, asked_for)
    if reply.usage is None:
        return 0.0 if own and _is_free(own) and not (reply.hosted_uses or reply.side_calls) else None
    if reply.raw_usage is None and reply.usage == _NOTHING:  # A refusal, or a route that is free.
        return 0.0
    if own is None and (reported := api.reported_cost(reply)) is not None:
        return reported
    address = None if api.resells else api.endpoint.base_url

    def tokens(name: str, usage: Usage, details: dict[str, int]) -> float | None:
        if price := own if name == model else _own_price(overrides, api, name):
            return _at_own_price(price, usage, details)
        listing = _find(name, api.price_name, address)
        listed = _at_list_price(listing, usage, details, reply.tier) if listing else None
        return listed and listed * factor

    costs = [tokens(model, reply.usage, reply.token_details)]
    for name, usage in reply.side_calls:
        costs.append(tokens(name or model, usage, {}))
    for tool, uses in reply.hosted_uses.items():
        each = _price_of_tool(tool, own, _find(model, api.price_name, address))
        costs.append(None if each is None else uses * each)
    return None if None in costs else sum(filter(None, costs), 0.0)


def _own_price(prices: Mapping[str, Price], api: ProviderApi, *models: str) -> Price | None:
    """A price for `PROVIDER:MODEL` comes before one for the model at any provider."""
    names = (*(f"{api.name}:{each}" for each in models), *models)
    return next((prices[name] for name in names if name in prices), None)


def _is_free(price: Price) -> bool:
    """Such a model's cost is known without a count of tokens."""
    rates = ("input", "output", "cache_read", "cache_write", *_MEDIA)
    return not any(getattr(price, each) for each in rates) and not any(price.hosted_tools.values())


def _at_own_price(price: Price, usage: Usage, details: dict[str, int]) -> float | None:
    surcharge = 0.0
    for medium in _MEDIA:
        if tokens := details.get(f"{medium}_tokens"):
            if (each := getattr(price, medium)) is None:
                return None
            surcharge += tokens * (each - (price.input if medium.startswith("input") else price.output))
    write = price.input if price.cache_write is None else price.cache_write
    return (
        usage.input * price.input
        + usage.cache_read * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_write * write
        + details.get(HOUR_LONG_WRITES, 0) * max(_HOUR_LONG_WRITE_TO_INPUT * price.input - write, 0)
        + usage.total_output * price.output
        + surcharge
    ) / 1e6


def _at_list_price(
    listing: _Listing, usage: Usage, details: dict[str, int], tier: dict[str, str]
) -> float | None:
    import genai_prices

    provider, model = listing
    try:
        amounts = genai_prices.Usage(
            input_tokens=usage.total_input,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            output_tokens=usage.total_output,
            **details,
        )
        price = model.calc_price(amounts, provider, price_context=tier)
    except ValueError:
        return None
    # The list names some models without pricing them, or prices only their text.
    listed = vars(price.model_price)
    unlisted = any(f"{each}_tokens" in details and listed.get(f"{each}_mtok") is None for each in _MEDIA)
    return float(price.total_price) if any(listed.values()) and not unlisted else None


def _price_of_tool(tool: str, own: Price | None, listing: "_Listing | None") -> float | None:
    if own and tool in own.hosted_tools:
        return own.hosted_tools[tool]
    prices = vars(listing[1].get_prices(datetime.now(UTC))) if listing else {}
    a_thousand = prices.get(_LISTED_TOOLS.get(tool, ""))
    return float(a_thousand) / 1000 if isinstance(a_thousand, Decimal) else None


@lru_cache(maxsize=256)
def _find(name: str, provider: str | None, base_url: str | None) -> "_Listing | None":
    """Find the price of the service at that address, or with none the provider's, or else the model's maker's."""
    from genai_prices.data_snapshot import get_snapshot

    for seller, address in ((None if base_url else provider, base_url), (None, None), (provider, None)):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, seller, address)
    return None
