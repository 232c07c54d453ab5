"""What a model call cost. Anything billed that has no price makes the whole cost unknown."""

from collections.abc import Mapping

from seatrial.core.providers import Price
from seatrial.core.trace import Usage
from seatrial.wire.api import HOUR_LONG_WRITES, Reply
from seatrial.wire.endpoint import Endpoint
from seatrial.wire.price_list import find_listing

_NOTHING = Usage()
_HOUR_LONG_WRITE_TO_INPUT = 2
"""The ratio of these two prices, for every model of the price list that has both."""


def cost_of(reply: Reply, asked_for: str, endpoint: Endpoint, overrides: Mapping[str, Price]) -> float | None:
    """US dollars, or None if the usage or a price is unknown."""
    if reply.usage is None:
        return None
    if reply.raw_usage is None and reply.usage == _NOTHING:  # A refusal, or a route that is free.
        return 0.0
    model = reply.model or asked_for
    own = overrides.get(model) or overrides.get(asked_for)
    costs = [_of_tokens(reply, model, own, endpoint)]
    for name, usage in reply.side_calls:
        price = own if name in ("", model) else overrides.get(name)
        costs.append(_of_tokens(Reply(usage=usage, tier=reply.tier), name or model, price, endpoint))
    for tool, uses in reply.hosted_uses.items():
        each = _of_tool(tool, model, own, endpoint)
        costs.append(None if each is None else uses * each)
    return None if None in costs else sum(filter(None, costs), 0.0)


def _of_tokens(reply: Reply, model: str, own: Price | None, endpoint: Endpoint) -> float | None:
    usage, details = reply.usage or _NOTHING, reply.token_details
    if own:
        return _at(own, usage, details)
    if not (listing := find_listing(model, endpoint.name, endpoint.base_url)):
        return None
    if not details and (plain := listing.plain_price(usage, reply.tier)):
        return _at(plain, usage, details)
    return listing.cost(usage, details, reply.tier)


def _of_tool(tool: str, model: str, own: Price | None, endpoint: Endpoint) -> float | None:
    if own and tool in own.hosted_tools:
        return own.hosted_tools[tool]
    listing = find_listing(model, endpoint.name, endpoint.base_url)
    return listing.price_of_tool(tool) if listing else None


def _at(price: Price, usage: Usage, details: dict[str, int]) -> float:
    write = price.input if price.cache_write is None else price.cache_write
    return (
        usage.input * price.input
        + usage.cache_read * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_write * write
        + details.get(HOUR_LONG_WRITES, 0) * max(_HOUR_LONG_WRITE_TO_INPUT * price.input - write, 0)
        + usage.total_output * price.output
    ) / 1e6
