"""A suite's provider settings and prices, and the names of models."""

import re

from seatrial.core.base import Name, NonNegative, Positive, Spec


class Price(Spec, frozen=True):
    """US dollars for a million tokens. Cached tokens cost the same as input unless priced here."""

    input: NonNegative
    """The price of input tokens."""
    output: NonNegative
    """The price of output tokens."""
    cache_read: NonNegative | None = None
    """The price of tokens read from the provider's prompt cache."""
    cache_write: NonNegative | None = None
    """The price of tokens written to that cache."""
    hosted_tools: dict[str, NonNegative] = {}
    """US dollars for one use of a tool that the provider runs, by its type, such as `web_search`."""
    input_audio: NonNegative | None = None
    """The price of audio tokens in a prompt. Without it, a call that has some has an unknown cost."""
    output_audio: NonNegative | None = None
    """Likewise, for audio tokens in a reply."""
    output_image: NonNegative | None = None
    """Likewise, for image tokens in a reply."""


class ProviderSettings(Spec, frozen=True):
    """How one model provider is used."""

    requests_per_minute: Positive | None = None
    """The account's limit, over all its keys. Seatrial keeps to 80% of it."""
    tokens_per_minute: Positive | None = None
    """Likewise, for input and output tokens together."""
    hosted_tools: tuple[Name, ...] = ()
    """Types of tool that the provider may run itself, such as `web_search`. Any other is refused."""
    api: Name | None = None
    """For a provider that is not built in: its `ProviderApi` class, as `file.py:Class` or `package.module:Class`."""


def check_model_name(text: str) -> None:
    """Raises `ValueError` unless `text` has the form `PROVIDER:MODEL`. The loader checks the provider."""
    provider, _, name = text.partition(":")
    if not (provider and name):
        raise ValueError(f"write the model {text!r} as PROVIDER:MODEL, such as openai:MODEL")


def without_provider(model: str) -> str:
    return model.partition(":")[2] or model


def same_model(one: str, other: str) -> bool:
    """Compare two names, one of which may start with a provider, ignoring the date that replies add."""
    one, other = (re.sub(r"-(\d{4}-?\d\d-?\d\d|latest)$", "", each.lower()) for each in (one, other))
    return one in (other, without_provider(other)) or other == without_provider(one)
