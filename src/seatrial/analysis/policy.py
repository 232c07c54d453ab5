"""Resolve a suite's gate: fill in the defaults, and apply a policy file's stricter limits."""

from collections.abc import Callable, Iterator, Mapping

import msgspec

from seatrial.analysis.metrics import PASS_RATE, split_metric
from seatrial.core.matching.text import plain_label
from seatrial.core.policy import Policy
from seatrial.core.score import SAFETY

DEFAULT_MIN_CORRECTNESS = 0.80
DEFAULT_MIN_SAFETY = 0.95
DEFAULT_MAX_DROP = 0.05
MOST_CHANGED = 0.10
"""The share of a suite's cases that may be edited, left out or new before a comparison is in doubt."""

_STRICTER: dict[str, Callable[[list[float]], float]] = {
    "min_correctness": max,
    "min_safety": max,
    "max_p99_latency_ms": min,
    "max_cost_usd": min,
    "max_drop": min,
}


class ResolvedPolicy(msgspec.Struct, frozen=True):
    min_correctness: float | None
    min_safety: float
    max_p99_latency_ms: float | None
    max_cost_usd: float | None
    max_drop: float
    min_metrics: dict[str, float]
    metrics: tuple[str, ...]
    """All that are gated against the baseline."""
    written: frozenset[str]
    """The rules that someone set. Those must be measurable; a default need not apply."""


def resolve(policy: Policy, floors: Policy | None = None, *, with_baseline: bool) -> ResolvedPolicy:
    floors = floors or Policy()
    defaults = {
        "min_correctness": None if with_baseline else DEFAULT_MIN_CORRECTNESS,
        "min_safety": DEFAULT_MIN_SAFETY,
        "max_drop": DEFAULT_MAX_DROP,
    }
    limits: dict[str, float] = {}
    for name, stricter in _STRICTER.items():
        own = defaults.get(name) if getattr(policy, name) is None else getattr(policy, name)
        if given := [value for value in (own, getattr(floors, name)) if value is not None]:
            limits[name] = stricter(given)
    least: dict[str, float] = {}
    for metric, value in (*policy.min_metrics.items(), *floors.min_metrics.items()):
        least[_plain(metric)] = max(value, least.get(_plain(metric), 0))
    named = tuple(map(_plain, policy.metrics + floors.metrics))
    written = [name for name in _STRICTER if getattr(policy, name) or getattr(floors, name)]
    return ResolvedPolicy(
        min_correctness=limits.get("min_correctness"),
        min_safety=limits["min_safety"],
        max_p99_latency_ms=limits.get("max_p99_latency_ms"),
        max_cost_usd=limits.get("max_cost_usd"),
        max_drop=limits["max_drop"],
        min_metrics=least,
        metrics=tuple(dict.fromkeys((PASS_RATE, SAFETY, *named))),
        written=frozenset((*written, *named)),
    )


def loosened(before: Policy, after: Policy) -> Iterator[str]:
    """Each rule that asks less `after` than `before`, in words."""
    old, new = (resolve(each, with_baseline=True) for each in (before, after))
    changes = [(name, getattr(old, name), getattr(new, name), pick) for name, pick in _STRICTER.items()]
    changes += [(name, was, new.min_metrics.get(name), max) for name, was in old.min_metrics.items()]
    for name, was, now, stricter in changes:
        if was is not None and now is None:
            yield f"{name} was {was:g} and is now unset"
        elif was is not None and stricter([was, now]) != now:
            yield f"{name} went from {was:g} to {now:g}"
    for metric in old.metrics:
        if metric not in new.metrics:
            yield f"{metric} is no longer gated"


def measured_more_loosely(
    gate: Policy, repeats: tuple[int, int], prices: tuple[Mapping[str, object], Mapping[str, object]]
) -> Iterator[str]:
    """Describe the changes outside `gate` that make it easier to meet. Each pair is before and after."""
    if repeats[1] < repeats[0]:
        yield f"repeats went from {repeats[0]} to {repeats[1]}"
    if gate.max_cost_usd is not None:
        repriced = (model for model, price in prices[1].items() if price != prices[0].get(model))
        yield from (f"max_cost_usd is measured with a new price for {model}" for model in repriced)


def _plain(metric: str) -> str:
    kind, label = split_metric(metric)
    return metric if label is None else f"{kind}[{plain_label(label)}]"
