"""The built-in providers: each module or package here is one, and names its `ProviderApi` class as `API`."""

import os
from collections.abc import Iterable
from functools import cache


@cache
def builtin_names() -> tuple[str, ...]:
    """List the built-in providers without importing them."""
    names = (entry.removesuffix(".py") for entry in os.listdir(os.path.dirname(__file__)))
    return tuple(sorted(name for name in names if name.isidentifier() and not name.startswith("_")))


def provider_names(declared: Iterable[str]) -> list[str]:
    """List the built-in providers, then the others among the keys of a suite's `providers`."""
    return list(dict.fromkeys([*builtin_names(), *declared]))


def model_problem(model: str, declared: Iterable[str]) -> str | None:
    """Return a message for the user unless `model` is `PROVIDER:MODEL` with a known provider."""
    provider, _, name = model.partition(":")
    if provider in (known := provider_names(declared)) and name:
        return None
    forms = " or ".join(f"{each}:MODEL" for each in known)
    return f"Write the model {model!r} as {forms}, or add its provider under `providers`."
