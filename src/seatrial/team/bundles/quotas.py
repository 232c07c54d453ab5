"""Enforce the operator's quotas on a submitted suite, whose own caps are set by its sender."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import asdict, replace

from seatrial.core.base import Positive, PositiveCount, Spec
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.providers import Price, ProviderSettings
from seatrial.core.suite import Suite
from seatrial.core.trace import Usage
from seatrial.files.validate import read_spec
from seatrial.providers.api import Reply
from seatrial.providers.builtin import builtin_names, provider_names
from seatrial.providers.loading import builtin_provider
from seatrial.providers.prices import cost_of

_VARIABLE = "SEATRIAL_CEILINGS"
_TOKENS = 1000
"""Few enough to be priced as a short context."""


class MaxLimits(Spec, frozen=True):
    memory_mb: PositiveCount = 8192
    processes: PositiveCount = 1024
    output_kb: PositiveCount = 65_536
    scratch_mb: PositiveCount = 4096


class Quotas(Spec, frozen=True):
    monthly_usd: Positive | None = None
    """For each team."""
    limits: MaxLimits = MaxLimits()
    prices: dict[str, Price] = {}
    """What models really cost, where the built-in list is wrong or silent."""
    providers: dict[str, ProviderSettings] = {}
    """The named hosts that suites may list, each with the `api`, `base_url`, `key` and `headers` that they may give."""


def read_quotas(variables: Mapping[str, str]) -> Quotas:
    if not (file := variables.get(_VARIABLE)):
        return Quotas()
    try:
        return read_spec(Path(file), Quotas)
    except InputError as error:
        raise PlatformError(
            f"A worker cannot use its {_VARIABLE}, which its operator must mend: {error}"
        ) from None


def apply_quotas(suite: Suite, variables: Mapping[str, str]) -> Suite:
    """Apply the monthly cap. Refuse high limits and low prices: adjusting them could change the verdict."""
    quotas = read_quotas(variables)
    if problems := [*_high_limits(suite, quotas), *_low_prices(suite, quotas, variables)]:
        raise InputError(*problems)
    monthly = min(filter(None, (suite.budget.monthly_usd, quotas.monthly_usd)), default=None)
    budget = replace(suite.budget, monthly_usd=monthly)
    return replace(suite, budget=budget, prices=quotas.prices | suite.prices)


def _high_limits(suite: Suite, quotas: Quotas) -> Iterator[str]:
    for name, most in asdict(quotas.limits).items():
        if (asked := getattr(suite.limits, name)) > most:
            yield (
                f"limits.{name} is {asked}, and workers allow {most}. "
                f"Lower it, or ask their operator to raise it in {_VARIABLE}."
            )


def _low_prices(suite: Suite, quotas: Quotas, variables: Mapping[str, str]) -> Iterator[str]:
    fix = f"ask the workers' operator to price it in {_VARIABLE}"
    providers = provider_names(suite.providers)
    for model in suite.prices:
        provider, _, rest = model.partition(":")
        # `mistral:7b` may be a model's whole name, or a provider and a model.
        names = [model, rest] if rest and provider in providers else [model]
        for kind in ("input", "output", "cache_read", "cache_write"):
            rates = (_rate(name, kind, quotas.prices, variables) for name in names)
            least = _rate(model, kind, quotas.prices, variables) if model in quotas.prices else _most(rates)
            written = _rate(model, kind, suite.prices, variables) or 0
            if least is None and quotas.monthly_usd:
                yield f"Workers keep a monthly cap, and cannot check prices.{model}. Use another model, or {fix}."
                break
            if least and written < least:
                yield (
                    f"prices.{model}.{kind} is {written:g}, and workers pay {least:g}. "
                    f"Raise it, remove the model from `prices`, or {fix}."
                )


def _most(rates: Iterable[float | None]) -> float | None:
    return max((each for each in rates if each is not None), default=None)


def _rate(model: str, kind: str, prices: Mapping[str, Price], variables: Mapping[str, str]) -> float | None:
    """Return US dollars per million tokens of one kind, at the worker's cheapest provider."""
    reply = Reply(model, usage=Usage(**{kind: _TOKENS}))
    costs = (cost_of(reply, model, builtin_provider(each, variables), prices) for each in builtin_names())
    return min((round(cost * 1e6 / _TOKENS, 6) for cost in costs if cost is not None), default=None)
