"""Parse OTLP JSON into spans."""

from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec

from seatrial.core.base import Json, Record, as_text
from seatrial.providers.spans.dialects import translated

Attributes = dict[str, Json]
Kind = Literal["agent", "model", "tool"]
_Nanoseconds = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]

_KINDS: dict[str, Kind] = {
    "invoke_agent": "agent",
    "execute_tool": "tool",
    **dict.fromkeys(("chat", "text_completion", "generate_content", "embeddings"), "model"),
}
_FAILED = (2, "STATUS_CODE_ERROR")


class _Value(Record, frozen=True, rename="camel"):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None
    double_value: float | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Pairs | None" = None


class _Pair(Record, frozen=True):
    key: str
    value: _Value = _Value()


class _Array(Record, frozen=True):
    values: tuple[_Value, ...] = ()


class _Pairs(Record, frozen=True):
    values: tuple[_Pair, ...] = ()


class _Named(Record, frozen=True):
    name: str = ""
    attributes: tuple[_Pair, ...] = ()


class _Status(Record, frozen=True):
    code: int | str = 0
    message: str = ""


class _Span(Record, frozen=True, rename="camel"):
    trace_id: str
    span_id: str
    start_time_unix_nano: _Nanoseconds
    end_time_unix_nano: _Nanoseconds
    parent_span_id: str = ""
    name: str = ""
    attributes: tuple[_Pair, ...] = ()
    events: tuple[_Named, ...] = ()
    status: _Status = _Status()


class _Scope(Record, frozen=True, rename="camel"):
    scope: _Named = _Named()
    spans: tuple[_Span, ...] = ()
    instrumentation_library: _Named = _Named()


class _Resource(Record, frozen=True, rename="camel"):
    resource: _Named = _Named()
    scope_spans: tuple[_Scope, ...] = ()
    instrumentation_library_spans: tuple[_Scope, ...] = ()
    """The older name, which Tempo still writes."""


class _Request(Record, frozen=True, rename="camel"):
    resource_spans: tuple[_Resource, ...] | None = None
    batches: tuple[_Resource, ...] | None = None
    """Tempo's name for them."""
    resource_logs: Json = None
    resource_metrics: Json = None


# Not strict, since OTLP writes 64-bit numbers as text.
_decode = msgspec.json.Decoder(_Request, strict=False).decode


class Span(Record, frozen=True, eq=False):
    """A parsed span. `kind` is None if it is not a GenAI span; `line` is where the file has it."""

    trace: str
    id: str
    parent: str
    name: str
    kind: Kind | None
    start_ns: int
    end_ns: int
    attributes: Attributes
    """Includes the attributes of its resource."""
    events: list[tuple[str, Attributes]]
    error: str | None
    line: int | None
    scope: str = ""
    """The library that wrote it."""
    repeats: tuple["Span", ...] = ()
    """Other spans of the same call."""

    @property
    def embeds(self) -> bool:
        return as_text(self.get("gen_ai.operation.name")) == "embeddings"

    @property
    def duration_ms(self) -> float:
        return max(self.end_ns - self.start_ns, 0) / 1e6

    def get(self, *names: str) -> Json:
        """Return the value of the first of these attributes that is set."""
        return next((self.attributes[name] for name in names if self.attributes.get(name) is not None), None)


def spans_in(text: str, line: int | None) -> Iterator[Span]:
    """Yield the spans of one export request. Raises `ValueError` for any other text."""
    try:
        if (request := _decode(text)) == _Request():
            raise ValueError("This line has no `resourceSpans`. Keep spans in a file of their own.")
        for resource in request.resource_spans or request.batches or ():
            shared = _mapping(resource.resource.attributes)
            for each in resource.scope_spans or resource.instrumentation_library_spans:
                scope = each.scope.name or each.instrumentation_library.name
                yield from (_plain(span, shared, scope, line) for span in each.spans)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"This is not OTLP JSON: {error}. Export the spans again.") from None


def _plain(span: _Span, shared: Attributes, scope: str, line: int | None) -> Span:
    attributes = translated(shared | _mapping(span.attributes))
    failed = span.status.code in _FAILED or "error.type" in attributes
    return Span(
        trace=span.trace_id,
        id=span.span_id,
        parent=span.parent_span_id,
        name=span.name,
        kind=kind_of(attributes),
        start_ns=span.start_time_unix_nano,
        end_ns=span.end_time_unix_nano,
        attributes=attributes,
        events=[(event.name, _mapping(event.attributes)) for event in span.events],
        error=(span.status.message or as_text(attributes.get("error.type")) or "it failed")
        if failed
        else None,
        line=line,
        scope=scope,
    )


def kind_of(attributes: Attributes) -> Kind | None:
    operation = as_text(attributes.get("gen_ai.operation.name"))
    if operation in _KINDS:
        return _KINDS[operation]
    # Older instrumentation names no operation.
    if "gen_ai.tool.name" in attributes or attributes.get("traceloop.span.kind") == "tool":
        return "tool"
    if "final_result" in attributes:
        return "agent"
    return "model" if "gen_ai.request.model" in attributes and operation != "create_agent" else None


def _mapping(pairs: tuple[_Pair, ...]) -> Attributes:
    return {pair.key: _data(pair.value) for pair in pairs}


def _data(value: _Value) -> Json:
    if value.array_value:
        return list(map(_data, value.array_value.values))
    if value.kvlist_value:
        return _mapping(value.kvlist_value.values)
    return next((each for each in msgspec.structs.astuple(value) if each is not None), None)
