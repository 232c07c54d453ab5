"""The prices that genai-prices lists. Importing it is slow, so that waits for the first look-up."""

import math
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from time import monotonic
from typing import TYPE_CHECKING

from seatrial.core.providers import Price
from seatrial.core.trace import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, PriceCalculation, Provider

_TOOL_RATES = {"web_search": "web_searches_kcount", "file_search": "storage_searches_kcount"}
_TOKEN_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")
_PLAIN_RATES = {*_TOKEN_RATES, *_TOOL_RATES.values()}
_FRESH_SECONDS = 10
"""Some prices follow the time of day."""


class Listing:
    """One model, as one provider sells it."""

    def __init__(self, provider: "Provider", model: "ModelInfo") -> None:
        self._provider, self._model = provider, model
        self._plain: tuple[Price | None, float] = (None, 0)
        self._plain_for: tuple[dict[str, str], float] | None = None

    def cost(self, usage: Usage, details: dict[str, int], tier: dict[str, str]) -> float | None:
        try:
            price = self._calculate(usage, details, tier)
        except ValueError:
            return None
        # The list names some models without pricing them.
        return float(price.total_price) if any(vars(price.model_price).values()) else None

    def plain_price(self, usage: Usage, tier: dict[str, str]) -> Price | None:
        """The price, where four rates are all there is to it. Using them is far quicker than `cost`."""
        if self._plain_for != (occasion := (tier, monotonic() // _FRESH_SECONDS)):
            self._plain, self._plain_for = self._read_plain_price(tier), occasion
        price, longest_context = self._plain
        return price if usage.total_input <= longest_context else None

    def price_of_tool(self, tool: str) -> float | None:
        a_thousand = vars(self._model.get_prices(datetime.now(UTC))).get(_TOOL_RATES.get(tool, ""))
        return float(a_thousand) / 1000 if isinstance(a_thousand, Decimal) else None

    def _read_plain_price(self, tier: dict[str, str]) -> tuple[Price | None, float]:
        """The price, and the most input tokens for which it holds."""
        try:
            listed = vars(self._calculate(Usage(), {}, tier).model_price)
        except ValueError:
            return None, 0
        rates = {key: rate for key, rate in listed.items() if rate is not None}
        if not (rates.get("input_mtok") and rates.keys() <= _PLAIN_RATES):
            return None, 0
        starts = [step.start for rate in rates.values() for step in getattr(rate, "tiers", ())]
        base = {key: float(getattr(rate, "base", rate)) for key, rate in rates.items()}
        price = Price(
            base["input_mtok"],
            base.get("output_mtok", 0),
            base.get("cache_read_mtok"),
            base.get("cache_write_mtok"),
        )
        return price, min(starts, default=math.inf)

    def _calculate(self, usage: Usage, details: dict[str, int], tier: dict[str, str]) -> "PriceCalculation":
        import genai_prices

        amounts = genai_prices.Usage(
            input_tokens=usage.total_input,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            output_tokens=usage.total_output,
            **details,
        )
        return self._model.calc_price(amounts, self._provider, price_context=tier)


@lru_cache(maxsize=256)
def find_listing(model: str, provider: str, base_url: str) -> Listing | None:
    """That of the service at the address, or else that of the model's maker."""
    from genai_prices.data_snapshot import get_snapshot

    for seller, address in ((None, base_url), (None, None), (provider, None)):
        with suppress(LookupError):
            return Listing(*get_snapshot().find_provider_model(model, None, seller, address))
    return None
