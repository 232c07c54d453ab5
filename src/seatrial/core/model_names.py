"""How a suite names a model."""

import re

_PROVIDERS = ("openai", "anthropic")


def is_model_name(text: str) -> bool:
    provider, _, name = text.partition(":")
    return provider in _PROVIDERS and bool(name)


def check_model_name(text: str) -> None:
    if not is_model_name(text):
        raise ValueError(f"write the model {text!r} as openai:MODEL or anthropic:MODEL")


def same_model(one: str, other: str) -> bool:
    """Apart from the provider, and from the date that a provider adds to a name in its replies."""
    extras = rf"^({'|'.join(_PROVIDERS)}):|-(\d{{4}}-?\d\d-?\d\d|latest)$"
    return re.sub(extras, "", one.lower()) == re.sub(extras, "", other.lower())
