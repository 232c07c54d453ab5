"""`ProviderApi`: all that Seatrial needs to know about a model provider."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import msgspec

from seatrial.core.base import Json
from seatrial.core.ports import ToolSchema
from seatrial.core.providers import HEADER_NAME
from seatrial.files.credentials import names_a_secret
from seatrial.providers.api import Body, Reply, WireFormat
from seatrial.providers.decoding import text
from seatrial.providers.retry import Cause, cause_of, retry_after

PLACEHOLDER_KEY = "seatrial-placeholder-key"

NOT_RELAYED = WireFormat("")
"""The format of a request that matches none of its provider's routes."""

PROXY_HEADERS = (
    "http-referer",
    "x-title",
    "ocp-apim-subscription-key",
    "cf-aig-authorization",
    "helicone-auth",
    "x-portkey-api-key",
    "x-portkey-provider",
    "x-portkey-virtual-key",
)
"""What identifies an agent to a proxy before a model. Other headers can name a host to send the key on to."""

SERVED_MODEL_HEADER = "x-ms-served-model"
"""Where Azure names the model behind a deployment."""

_PARAMETER = re.compile(r"\{(\w+)\}")
_SEGMENT = r"[\w.:@%+=,~-]+"
_DOT_SEGMENT = re.compile(r"(^|[/\\])\.\.?($|[/\\;])")


@dataclass(frozen=True, slots=True, repr=False)
class Endpoint:
    """A provider's address, and the user's keys for it."""

    base_url: str
    query: str
    keys: tuple[str, ...]
    """One empty key stands for a server of the user's own that needs none."""
    problem: str
    """Why no call can be made; empty if one can."""
    completion: str = ""
    """What Seatrial added to the user's address, such as `/v1`. An agent may add it too."""

    def url(self, path: str = "", query: str = "") -> str:
        joined = "&".join(filter(None, (self.query, query)))
        if self.completion and path.startswith(f"{self.completion}/"):
            path = path.removeprefix(self.completion)
        return f"{self.base_url}{path}?{joined}" if joined else self.base_url + path


class Prompt(msgspec.Struct, frozen=True):
    """What a judge, a simulated user or a model agent asks of a model."""

    model: str
    """The model's name, without the provider's."""
    messages: Sequence[Body]
    """In the Chat Completions form: `role` and `content`, with `tool_calls` or `tool_call_id` in a tool loop."""
    tools: Sequence[ToolSchema] = ()
    schema: Body | None = None
    """The JSON Schema that the reply's text must fit."""
    max_tokens: int | None = None
    options: Mapping[str, Json] = {}
    """Further fields that the user wrote for the request, such as `temperature`."""
    workarounds: frozenset[str] = frozenset()
    """What `ProviderApi.workaround` has returned for this model, for `compose` to act on."""


class ToolNames(NamedTuple):
    """The names that an API accepts for a tool."""

    pattern: str
    in_words: str


class Request(msgspec.Struct):
    """A call to a provider, without its address or key. `ProviderApi.request` makes one."""

    provider: "ProviderApi"
    format: WireFormat
    model: str
    path: str
    """From the base URL on, such as `/chat/completions`."""
    body: Body | None
    """None for a GET."""
    query: str
    headers: Mapping[str, str]
    host: str = ""
    """The host that the agent addressed, if it wrote one that the provider `claims`."""


@dataclass(slots=True, repr=False)
class HttpRequest:
    """One attempt at a call, exactly as it will be sent. `ProviderApi.sign` may change any field."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None
    call: Request | None = None
    """The call that this is an attempt at."""
    secrets: Sequence[str] = ()
    """Credentials that `sign` fetched, such as a short-lived token. They are redacted from replies."""
    held: Callable[[], AbstractContextManager[object]] = nullcontext
    """Wraps a slow sign-in, so that its time is not counted as the agent's."""


class ProviderApi(ABC):
    """Describe a model provider. Subclasses set the first three attributes and implement `compose`.

    Every run creates every provider, so import slow libraries inside the methods that need them.
    """

    base_url_variables: Sequence[str]
    """The variables from which SDKs read the base URL. The agent gets the gateway's address in each."""
    key_variable: str
    """The variable that holds the key. The agent gets a placeholder. With an `S` added, it lists several keys."""
    routes: Mapping[str, WireFormat]
    """The only requests that are relayed, such as `POST /models/{model}/generate`, from the base URL on.

    A name in braces matches within one path segment. List inference only: each is sent with the user's key.
    """

    key_aliases: Sequence[str] = ()
    """Other variables from which SDKs read the key."""
    default_url = ""
    """The base URL when no variable gives one."""
    base_path = ""
    """What SDKs expect a base URL to end in, such as `/v1`."""
    agent_variables: Mapping[str, str] = {}
    """Further variables for the agent, with fixed values."""
    passed_headers: Sequence[str] = ()
    """The agent's request headers that reach the provider, besides `accept` and `user-agent`. In lower case."""
    returned_headers: Sequence[str] = ()
    """The provider's reply headers that reach the agent, besides those for type, request id and retries."""
    rate_limit_headers: Sequence[str] = ("x-ratelimit-{part}-{unit}",)
    """Header names, where `part` is `limit`, `remaining` or `reset`, and `unit` is `requests` or `tokens`."""
    limits_cached_tokens = True
    """Whether tokens read from the prompt cache count towards the rate limit."""
    composes_images = False
    """Whether `compose` sends a message's `image_url` parts as images. Only then can it judge a trial with one."""
    composes_pdfs = False
    """The same for `file` parts, whose `file_data` is a PDF as a `data:` URL."""
    price_name: str | None = None
    """The provider's id in the genai-prices list, for models that the address and the name do not identify."""
    resells = False
    """Whether `price_name` has prices of its own for other makers' models, which apply at any address."""
    yields_to_suite = False
    """Whether a suite may use this provider's variables and hosts for something else, such as cloud storage.

    Its `env` then wins over the placeholders. With a `route` at one of the variables, or a `connect_to` for one
    of the hosts, the agent gets none of the provider's variables.
    """
    keeps_keys = False
    """Whether its placeholders win over the suite's `env` even so, as its keys have no other use."""
    on_demand = False
    """Whether the agent gets its variables only while it is `in_use`. Agents choose a provider by what is set."""
    tool_names: ToolNames | None = None
    """The API's rule, by which a model agent's tools are checked before any call."""

    def __init__(self, name: str, environ: Mapping[str, str]) -> None:
        self.name = name
        """What comes before the colon in `NAME:MODEL`."""
        self.environ = environ
        """The user's real variables."""
        self.endpoint = self._find_endpoint()
        self.in_use = any(self.endpoint.keys) or any(map(environ.get, self.base_url_variables))
        """Whether the user has set a key or an address for it, or the suite lists it."""
        self.added_headers: dict[str, str] = {}
        """The user's own headers, which are sent with every call in place of any of the agent's."""
        self.added_secrets: list[str] = []
        """The secrets in those headers."""

    def why_not_composed(self, part: Body) -> str | None:
        """Say why a part of a message would not reach the model, and the fix. None if it would."""
        kind = part.get("type")
        what = {"image_url": "images", "file": "pdfs"}.get(str(kind))
        if not what or getattr(self, f"composes_{what}"):
            return None
        return (
            f"does not send {what.replace('pdf', 'PDF')}. Choose another model, or have its `compose` send "
            f"`{kind}` parts and set `composes_{what} = True`"
        )

    @abstractmethod
    def compose(self, prompt: Prompt) -> Request:
        """Return `self.request(...)` for an unstreamed reply to `prompt`."""

    @classmethod
    def tool_names_for(cls, model: str) -> ToolNames | None:
        """Return the rule for one model, where a provider serves models of several APIs."""
        return cls.tool_names

    def workaround(self, prompt: Prompt, complaint: str) -> str | None:
        """Name a change that would get past the server's refusal of `prompt`, to have it composed again."""
        return None

    def reported_cost(self, reply: Reply) -> float | None:
        """Return the US dollars that a reply says it cost. Only the suite's `prices` come before this."""
        return None

    def price_factor(self, request: Request) -> float:
        """Return the multiple of the list price that this request's tokens cost, as in a dearer region."""
        return 1

    def add_headers(self, headers: Mapping[str, str], secrets: Sequence[str] = ()) -> None:
        self.added_secrets += filter(None, secrets)
        for name, value in headers.items():
            self.added_headers[name.lower()] = value
            if not (HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
                problem = (
                    f"A header for {self.name} has a line break or another character that it cannot hold."
                )
                self.endpoint = replace(self.endpoint, problem=problem)

    def add_headers_from(self, listing: str, singles: Mapping[str, str]) -> None:
        """Add the `Name: value` lines of the variable `listing`, and a header for each variable in `singles`."""
        headers = {header: self.environ.get(variable, "").strip() for variable, header in singles.items()}
        for line in self.environ.get(listing, "").splitlines():
            name, _, value = line.partition(":")
            headers[name.strip().lower()] = value.strip()
        headers = {name: value for name, value in headers.items() if value}
        self.add_headers(
            headers, [value.split()[-1] for name, value in headers.items() if names_a_secret(name)]
        )

    async def sign(self, request: HttpRequest, key: str) -> None:
        """Add the credentials to one attempt. `key` is empty for a server that needs none.

        Raise `ConnectionError` to have the attempt retried, or `PlatformError` to stop the run.
        """
        if key and "authorization" not in self.added_headers:
            request.headers["authorization"] = f"Bearer {key}"

    def agent_environment(self, given: Mapping[str, str]) -> dict[str, str]:
        """Return the placeholders and other fixed variables for an agent to which the suite has `given` others."""
        return {
            **dict.fromkeys((self.key_variable, *self.key_aliases), PLACEHOLDER_KEY),
            **self.agent_variables,
        }

    def agent_addresses(self, given: Mapping[str, str]) -> dict[str, str]:
        """Return the agent's variables that name the gateway, each with its path there."""
        return dict.fromkeys(self.base_url_variables, self.gateway_path)

    def withheld_variables(self, given: Mapping[str, str]) -> Sequence[str]:
        """Return the variables that the agent must not have, since its SDK would fail on them in a sandbox."""
        return ()

    def clashing_variables(self, others: Mapping[str, "ProviderApi"]) -> Sequence[str]:
        """Return the other providers' base URL variables that would mislead this one's SDKs."""
        return ()

    def local_reply(self, method: str, path: str) -> Body | None:
        """Return the gateway's own reply to a request that is no model call, such as an SDK's sign-in."""
        return None

    def keys(self) -> Sequence[str]:
        """Return the user's keys. Calls are spread over them, and blank ones are ignored."""
        listed = self.environ.get(f"{self.key_variable}S", "")
        # An alias may hold the key of another service, so it only stands in.
        key = next(filter(None, map(self.environ.get, (self.key_variable, *self.key_aliases))), "")
        return [key, *listed.split(",")]

    def secrets(self) -> Sequence[str]:
        """Return the values to redact from replies and from all that is stored."""
        return self.endpoint.keys

    def classify(self, status: int, error: Body, headers: Mapping[str, str]) -> Cause:
        """Say why a call failed, which decides whether it is retried and whether the agent is to blame."""
        return cause_of(status, error)

    def retry_after(self, error: Body, headers: Mapping[str, str]) -> float | None:
        """Return the seconds that the provider asks to wait after a failure, if it says."""
        return retry_after(headers)

    def variant(self, request: Request) -> Body:
        """Return what can change a reply besides the path and body. A replay matches on all three."""
        found = {name: request.headers[name] for name in self.passed_headers if name in request.headers}
        return found | {"query": request.query} if request.query else found

    def claims(self, host: str) -> bool:
        """Whether requests that an agent addresses to `host`, a name in lower case, are this provider's.

        They are relayed to the base URL like any other, and never to a host of the agent's choosing.
        """
        return any(host == name for name, _ in self._own_addresses())

    def claimed_path(self, host: str, path: str) -> str | None:
        """Return a claimed host's `path` from the base URL on, as `routes` has it. None if it lies elsewhere."""
        bases = [base for name, base in self._own_addresses() if name == host] or [self.base_path]
        return next((path.removeprefix(base) for base in bases if path.startswith(f"{base}/")), None)

    def compose_embeddings(self, model: str, texts: Sequence[str]) -> Request | None:
        """Return the request for a vector for each text, or None if the provider has no embeddings."""
        return None

    def embeds_at_once(self, model: str) -> int | None:
        """Return the most texts that `compose_embeddings` takes, if there is a limit."""
        return None

    def read_embeddings(self, body: Body) -> list[list[float]]:
        """Return the vectors in a reply to `compose_embeddings`, in the order of the texts."""
        return []

    def request(
        self,
        path: str,
        body: Body | None,
        *,
        method: str = "POST",
        query: str = "",
        headers: Mapping[str, str] | None = None,
    ) -> Request:
        """Match `path` with a route. The model is the path's `{model}`, or else the body's `model`."""
        route, model = f"{method} {path}", text(body.get("model")) if body else ""
        wire_format = None if "{" in path else self.routes.get(route)
        if wire_format is None and not _DOT_SEGMENT.search(unquote(path)):
            for pattern, candidate in self._patterns:
                if found := pattern.fullmatch(route):
                    wire_format, model = candidate, unquote(found.groupdict().get("model", "")) or model
                    break
        return Request(self, wire_format or NOT_RELAYED, model, path, body, query, headers or {})

    @property
    def gateway_path(self) -> str:
        """The provider's base URL within the gateway."""
        return f"/{self.name}{self.base_path}"

    @cached_property
    def _patterns(self) -> list[tuple[re.Pattern[str], WireFormat]]:
        return [(_pattern(route), each) for route, each in self.routes.items() if "{" in route]

    def _own_addresses(self) -> list[tuple[str | None, str]]:
        urls = map(urlsplit, filter(_is_web_address, (self.endpoint.base_url, self.default_url)))
        return [(url.hostname, url.path.rstrip("/")) for url in urls]

    def _find_endpoint(self) -> Endpoint:
        environ, variables = self.environ, self.base_url_variables
        keys = tuple(dict.fromkeys(filter(None, map(str.strip, self.keys()))))
        variable = next((each for each in variables if environ.get(each, "").strip()), None)
        base_url, _, query = (environ[variable].strip() if variable else self.default_url).partition("?")
        problem = ""
        if not base_url and not variable:
            problem = f"Set {variables[0]} to call {self.name}."
        elif not _is_web_address(base_url):
            problem = (
                f"{variable or variables[0]} must be an http:// or https:// address, with no password in it."
            )
        elif not keys and not variable:
            problem = f"Set {self.key_variable} to call {self.name}, or {variables[0]} for your own server."
        elif not all(key.isascii() and key.isprintable() for key in keys):
            problem = f"{self.key_variable} holds a character that no key has. Copy the key again."
        return Endpoint(base_url.rstrip("/"), query, keys or ("",), problem)


def tool_name_problem(provider: str, rule: ToolNames | None, names: Iterable[str]) -> str | None:
    """Return a message for the user if the provider would refuse one of these names."""
    for name in names:
        if rule and not re.fullmatch(rule.pattern, name):
            return f"{provider} refuses the tool name {name!r}. Rename the tool, using {rule.in_words}."
    return None


def is_placeholder(value: str) -> bool:
    """Return whether a variable's value is one that Seatrial put in a secret's place."""
    return value.startswith("seatrial-placeholder")


def _pattern(route: str) -> re.Pattern[str]:
    pieces = _PARAMETER.split(route)
    parts = (f"(?P<{each}>{_SEGMENT})" if at % 2 else re.escape(each) for at, each in enumerate(pieces))
    return re.compile("".join(parts), re.ASCII)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return (
            parts.scheme in ("http", "https")
            and bool(parts.hostname)
            and not parts.password
            and parts.port != -1
        )
    except ValueError:
        return False
