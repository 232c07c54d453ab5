"""What a suite says about model providers."""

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


class ProviderSettings(Spec, frozen=True):
    """How one model provider is used."""

    requests_per_minute: Positive | None = None
    """The account's limit, over all its keys. Seatrial keeps to 80% of it."""
    tokens_per_minute: Positive | None = None
    """Likewise, for input and output tokens together."""
    hosted_tools: tuple[Name, ...] = ()
    """Types of tool that the provider may run itself, such as `web_search`. Any other is refused."""


class Providers(Spec, frozen=True):
    """Settings for each model provider."""

    openai: ProviderSettings = ProviderSettings()
    """OpenAI, or the compatible server that `OPENAI_BASE_URL` names."""
    anthropic: ProviderSettings = ProviderSettings()
    """Anthropic, or the compatible server that `ANTHROPIC_BASE_URL` names."""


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
