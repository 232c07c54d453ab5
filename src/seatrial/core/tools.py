"""Mock tools as a suite declares them, and patterns for calls to them."""

import re
from typing import Annotated, ClassVar, NamedTuple
from urllib.parse import urlsplit

import msgspec

from seatrial.core.base import FunctionName, Json, Name, PositiveCount, Record, Spec, given
from seatrial.core.matching.patterns import validate_pattern

_ROUTE = re.compile(
    r"(?i:(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS))\s+(?:\$\{(\w+)\}|\$(\w+)|(\w+://[^\s/?#]*))(/[^\s?#]*)?",
    re.ASCII,
)
_ORIGIN = re.compile(r"(?i:(https?))://((?:[\w.-]|\{[A-Za-z_][\w-]*\}){1,253})(?::(\d{1,5}))?", re.ASCII)
_LOOPBACK = re.compile(r"localhost|127(\.(25[0-4]|2[0-4]\d|1\d\d|[1-9]?\d)){3}")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"([\w.-]+)(?::(\d{1,5}))?", re.ASCII)
STDIO = "stdio:"
"""Starts a `replaces` that names an MCP server by a word of its command."""
PATH_PARAMETER = re.compile(r"\{([A-Za-z_][\w-]*)\}")
NOT_RECORDED = "Not in the recording, so not sent:"
"""Starts the reason of a trial that asked a real service for something new."""


class CallPattern(Spec, frozen=True, gc=False):
    """A tool call, by name and optionally by arguments."""

    shorthand: ClassVar[str] = "tool"

    tool: Name
    """The tool's name."""
    args: dict[str, Json] = {}
    """The listed arguments must match; others may be present."""

    def __post_init__(self) -> None:
        validate_pattern(self.args)


class Response(Spec, frozen=True):
    """What a tool gives back when its arguments match."""

    args: dict[str, Json] = {}
    """The listed arguments must match; others may be present."""
    returns: Json = None
    """The result to return."""
    error: Name | None = None
    """An error message that the agent gets in place of a result."""
    after: CallPattern | None = None
    """A call that must have succeeded earlier in the trial, such as the write that changes this result."""
    times: PositiveCount | None = None
    """The most calls in a trial that this entry answers. Later ones go on to the next entry."""

    def __post_init__(self) -> None:
        validate_pattern(self.args)
        if self.error and self.returns is not None:
            raise ValueError("give a response `returns` or `error`, not both")


class Forwarding(Spec, frozen=True):
    """A real server that a route is approved to reach."""

    shorthand: ClassVar[str] = "url"

    url: Name
    """What the route's variable would hold outside a trial, or the scheme and host of the route's address."""
    headers: dict[str, str] = {}
    """Headers added outside the sandbox. `$NAME` stands for one of your variables, such as a key."""

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError(f"{self.url!r} is not an address. Write one such as https://api.example.com/v1")
        if parts.query or parts.fragment or "@" in parts.netloc:
            raise ValueError("give the address without a query or a login, and put keys under `headers`")


class Tool(Spec, frozen=True):
    """A mock tool. It answers from the first matching `responses` entry, else `function` or `returns`."""

    description: str = ""
    """What the agent is told about the tool. Unset, the docstring of `function`."""
    parameters: dict[str, Json] | None = None
    """A JSON Schema for the arguments. Unset, the signature of `function`, or else any arguments."""
    returns: Json = None
    """The result when no entry of `responses` matches."""
    responses: tuple[Response, ...] = ()
    """Results for particular arguments. The first entry that matches is used."""
    function: FunctionName | None = None
    """`file.py:function` or `package.module:function`, called outside the sandbox with the arguments."""
    replaces: Name | None = None
    """What this tool stands in for: `file.py:name`, `module:name`, `file.ts:name`, or an MCP server's `stdio:WORD`."""
    guarded: bool = False
    """With `replaces`: the agent may answer the model without running the function, as a guardrail does."""
    route: Name | None = None
    """The HTTP request that this tool answers, such as `GET $CRM_URL/customers/{id}` or `POST https://crm.example/notes`."""
    status: Annotated[int, msgspec.Meta(ge=200, le=299)] = 200
    """The HTTP status of a route's result."""
    forward_to: Forwarding | None = None
    """Approves a real server for this `route`. Its requests leave the sandbox, and are recorded."""
    connect_to: Name | None = None
    """Approves a real HTTPS host, as `host` or `host:port`. Only the connections to it are recorded."""
    safe_to_call: bool = False
    """The real tool only reads. Its `function`, or else the one that it `replaces`, is called outside the sandbox,
    and `--record` keeps its results. With `forward_to`, it marks a request such as a search by POST as no write."""
    volatile: tuple[Name, ...] = ()
    """Arguments that differ in every run, such as a request's id. They are left out in matching a recording."""
    extends: bool = False
    """In a case: keep the suite's tool of this name, and try these `responses` before its own."""

    def __post_init__(self) -> None:
        if self.route:
            parse_route(self.route)
        if self.connect_to:
            parse_host(self.connect_to)
        if self.replaces and not all(self.replaces.rpartition(":")):
            raise ValueError(
                f"{self.replaces!r} names no function. Write file.py:name, package.module:name or file.ts:name"
            )
        if sum(map(bool, (self.replaces, self.route, self.connect_to))) > 1:
            raise ValueError("give a tool only one of `replaces`, `route` and `connect_to`")
        if self.status != 200 and not self.route:
            raise ValueError("`status` is for a tool with a `route`")
        if self.guarded and not self.replaces:
            raise ValueError("`guarded` is for a tool that `replaces` a function")
        if self.forward_to and not self.route:
            raise ValueError("a tool with `forward_to` needs a `route`")
        answers = self.has_answer or self.status != 200
        if self.is_real and (answers or self.parameters):
            raise ValueError("a real server answers this tool, so give it no parameters and no answer")
        if self.function and self.returns is not None:
            raise ValueError("give a tool `returns` or `function`, not both")
        if self.extends and given(self).keys() - {"extends", "responses", "returns"}:
            raise ValueError("a tool that `extends` the suite's can add only `responses` and `returns`")
        self._check_recorded()

    def _check_recorded(self) -> None:
        if re.search(r"\.[cm]?[jt]sx?:", self.real_function or ""):
            raise ValueError(
                "only a Python function can be `safe_to_call`. Record its requests with `forward_to`"
            )
        if self.safe_to_call and not (self.function or self.replaces or self.forward_to):
            raise ValueError("`safe_to_call` is for a tool with `function`, `replaces` or `forward_to`")
        if self.safe_to_call and (self.responses or self.returns is not None):
            raise ValueError(
                "the real tool answers, so give one that is `safe_to_call` no `returns` or `responses`"
            )
        if self.volatile and not (self.safe_to_call or self.forward_to):
            raise ValueError(
                "`volatile` is for a tool that can be recorded, with `forward_to` or `safe_to_call`"
            )

    @property
    def real_function(self) -> str | None:
        """The function that is `safe_to_call`."""
        return (self.function or self.replaces) if self.safe_to_call else None

    @property
    def is_real(self) -> bool:
        return bool(self.forward_to or self.connect_to)

    @property
    def has_answer(self) -> bool:
        return bool(self.function or self.real_function or self.responses or self.returns is not None)

    @property
    def only_connects(self) -> bool:
        """Whether it says how the agent reaches a tool, and not what the tool answers."""
        return not (self.is_offered or self.is_real or self.has_answer)

    @property
    def is_offered(self) -> bool:
        """False where the agent has the tool already, as a function or a service of its own."""
        return not (self.replaces or self.route or self.connect_to)


class Signature(Record, frozen=True):
    """What the sandbox found out about a replaced function."""

    description: str
    parameters: dict[str, Json]
    other_names: tuple[str, ...] = ()
    """What a framework has renamed it to."""
    elsewhere: bool = False
    """Whether a process that the trial starts must replace it, and say that it has."""
    over_mcp: bool = False
    """Whether it is in an MCP server, whose tools a model may know by longer names."""


class Origin(NamedTuple):
    """The start of an address. In a route, the host may have `{parameters}`."""

    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}{'' if self.port == _DEFAULT_PORTS[self.scheme] else f':{self.port}'}"

    @property
    def host_pattern(self) -> str:
        """A regular expression, with a group for each parameter."""
        return "([^./:]+)".join(map(re.escape, PATH_PARAMETER.split(self.host)[::2]))


def is_local(host: str) -> bool:
    return bool(_LOOPBACK.fullmatch(host))


def parse_origin(origin: str) -> Origin:
    """Read `scheme://host` or `scheme://host:port`. Raises `ValueError`."""
    parts = _ORIGIN.fullmatch(origin)
    if not parts or not 0 < int(parts[3] or 1) < 65536 or not parts[2].strip("."):
        raise ValueError(f"{origin!r} is not an address. Write one such as https://api.example.com")
    scheme, pieces = parts[1].lower(), PATH_PARAMETER.split(parts[2].rstrip("."))
    host = "".join(f"{{{each}}}" if at % 2 else each.lower() for at, each in enumerate(pieces))
    if host.replace(".", "").isdigit() and not is_local(host):
        raise ValueError(
            f"the sandbox cannot stand in for the IP address {host}. Have the agent use a host's name, or read the "
            "address from a variable"
        )
    return Origin(scheme, host, int(parts[3] or _DEFAULT_PORTS[scheme]))


def is_address(service: str) -> bool:
    """Whether a route's service is written as an address, and not as a variable."""
    return "://" in service


def parse_route(route: str) -> tuple[str, str, str]:
    """Split a route into its method, service and path. The service is a variable or an origin. Raises `ValueError`."""
    parts = _ROUTE.fullmatch(route.strip())
    path = parts[5] if parts and parts[5] else ""
    if not parts or re.search("[{}]", PATH_PARAMETER.sub("", path)):
        raise ValueError(
            f"{route!r} is not a route. Write a method, the service's address or the variable that holds it, "
            "and a path with no query, as in `GET $CRM_URL/customers/{id}` or `POST https://crm.example/notes`"
        )
    return parts[1].upper(), parts[2] or parts[3] or str(parse_origin(parts[4])), path


def parse_host(address: str) -> tuple[str, int]:
    """Split `host` or `host:port`; the port is 443 by default. Raises `ValueError`."""
    parts = _HOST.fullmatch(address.strip())
    if not parts or not 0 < int(parts[2] or 443) < 65536:
        raise ValueError(
            f"{address!r} is not a host. Write one such as api.example.com or api.example.com:8443"
        )
    return parts[1].lower(), int(parts[2] or 443)
