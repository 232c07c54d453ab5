"""The built-in providers: each module or package here is one, and names its `ProviderApi` class as `API`."""

import os
from collections.abc import Collection, Iterable
from functools import cache

from seatrial.providers.known_hosts import KNOWN_HOSTS


@cache
def builtin_names() -> tuple[str, ...]:
    """List the built-in providers without importing them."""
    names = (entry.removesuffix(".py") for entry in os.listdir(os.path.dirname(__file__)))
    return tuple(sorted(name for name in names if name.isidentifier() and not name.startswith("_")))


def provider_names(declared: Iterable[str]) -> list[str]:
    """List the built-in providers and the well-known hosts, then the others among the keys of a suite's `providers`."""
    return list(dict.fromkeys([*builtin_names(), *KNOWN_HOSTS, *declared]))


def model_problem(model: str, declared: Collection[str]) -> str | None:
    """Return a message for the user unless `model` is `PROVIDER:MODEL` with a known provider."""
    provider, _, name = model.partition(":")
    if provider in (known := provider_names(declared)) and name:
        return None
    shown = dict.fromkeys(["anthropic", "openai", *declared])
    forms = " or ".join(f"{each}:MODEL" for each in shown)
    others = ", ".join(sorted(each for each in known if each not in shown))
    also = f" These are built in too: {others}." if others else ""
    return f"Write the model {model!r} as {forms}, or add its provider under `providers`.{also}"
