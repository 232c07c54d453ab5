"""A suite's provider settings and prices, and the names of models."""

import re
from string import Template

from seatrial.core.base import Name, NonNegative, Positive, Spec

HOST_APIS = ("openai", "anthropic", "azure")
"""The APIs that a named host may speak."""
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)

_FRAMING_HEADERS = ("host", "content-length", "content-encoding", "transfer-encoding", "connection")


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


ASSUMED_PRICE = Price(input=10, output=50)
"""What a model of unknown price counts as towards a limit on spending: about that of the dearest models."""
ASSUMED_CALL_USD = 0.05
"""The same, for a call whose tokens are unknown too."""


def assumed_cost(input_tokens: int | None, output_tokens: int | None, calls: int = 1) -> float:
    """Return what calls of unknown cost count as towards a limit. It is never reported as their cost."""
    if not (input_tokens or output_tokens):
        return ASSUMED_CALL_USD * max(calls, 1)
    return ((input_tokens or 0) * ASSUMED_PRICE.input + (output_tokens or 0) * ASSUMED_PRICE.output) / 1e6


class ProviderSettings(Spec, frozen=True):
    """How one model provider is used."""

    requests_per_minute: Positive | None = None
    """The account's limit, over all its keys. Seatrial keeps to 80% of it."""
    tokens_per_minute: Positive | None = None
    """Likewise, for input and output tokens together."""
    hosted_tools: tuple[Name, ...] = ()
    """Types of tool that the provider may run itself, such as `web_search`. Any other is refused."""
    api: Name | None = None
    """For a provider that is not built in: the API that it is compatible with (`openai`, `anthropic` or `azure`), or
    else its `ProviderApi` class, as `file.py:Class` or `package.module:Class`."""
    base_url: Name | None = None
    """The host's address, as its SDK takes it. `$NAME` stands for one of your variables."""
    key: Name | None = None
    """The variable that holds the key, such as `$OPENROUTER_API_KEY`. The agent gets a placeholder in it."""
    headers: dict[str, str] = {}
    """Sent with every call. `$NAME` stands for one of your variables, and `$$` for a dollar."""

    def __post_init__(self) -> None:
        if self.key and not sole_variable(self.key):
            raise ValueError(
                "write `key` as a variable, such as $ACME_API_KEY, to keep the key out of the suite"
            )
        if not all(Template(each).is_valid() for each in (self.base_url or "", *self.headers.values())):
            raise ValueError("`base_url` or a header has a stray $. Write $NAME, or $$ for a dollar")
        if self.base_url and not re.match(r"\$|https?://[^/@\s]+(/\S*)?$", self.base_url):
            raise ValueError("write `base_url` as an http:// or https:// address, with no password in it")
        for name, value in self.headers.items():
            if not HEADER_NAME.fullmatch(name) or name.lower() in _FRAMING_HEADERS:
                raise ValueError(f"a header cannot be called {name!r}. Rename or remove it")
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"the header {name} must be one line of ASCII text")


def sole_variable(text: str) -> str | None:
    """Return the variable's name if `text` is just `$NAME` or `${NAME}`."""
    found = re.fullmatch(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})", text, re.ASCII)
    return (found[1] or found[2]) if found else None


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
