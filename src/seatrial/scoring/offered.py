"""Read the tools that an agent offered to its model, and find the calls of its own tools that failed."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from msgspec.structs import replace

from seatrial.core.base import Json
from seatrial.core.matching.json_schema import schema_violation
from seatrial.core.matching.names import names_tool
from seatrial.core.trace import ToolCall, Trace
from seatrial.providers.decoding import mapping, objects, text

_LISTS = ("tools", "functions", "functionDeclarations", "function_declarations")
_WRAPPERS = ("function", "custom", "toolSpec", "toolConfig")
_SCHEMAS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")
_NO_FAILURE = re.compile(
    r"[\w.]*\b(GraphInterrupt|NodeInterrupt|ParentCommand|CallDeferred|ApprovalRequired)\b"
)
"""Exceptions by which a framework's tool pauses the run or hands it on."""
_OFTEN_TOLERATED = re.compile(r"is not of type|'(anyOf|oneOf)' keyword|Additional properties| is not a \"")
"""Many frameworks convert a value's type, drop an unknown argument and ignore a format."""


def offered_tools(trace: Trace) -> dict[str, dict[str, Json]]:
    """Return the parameters of each tool that a model was offered, by its name."""
    return dict(each for call in trace.model_calls for each in _offered(mapping(call.request)))


def with_failures(trace: Trace, names: Collection[str]) -> list[ToolCall]:
    """Return the tool calls. One of the agent's own tools in `names` is `rejected` if it failed."""
    return [
        replace(call, rejected=True, error=why)
        if call.name in names and not (call.served or call.doubt) and (why := _failure(call, trace))
        else call
        for call in trace.tool_calls
    ]


def _failure(call: ToolCall, trace: Trace) -> str | None:
    if not call.watched:
        return _broken_schema(call, trace)
    if not call.error or _NO_FAILURE.match(call.error):
        return None
    end_ms = call.at_ms + call.duration_ms
    within = (each for each in trace.tool_calls if each.served and call.at_ms <= each.at_ms <= end_ms)
    passes_on_a_mocks_error = any(each.error and not (each.fault or each.rejected) for each in within)
    return None if passes_on_a_mocks_error else call.error


def _broken_schema(call: ToolCall, trace: Trace) -> str | None:
    """Check a call that was not seen to run against the schema in the request that led to it."""
    requests = (mapping(each.request) for each in trace.model_calls if each.turn == call.turn)
    schema = dict(each for request in requests for each in _offered(request)).get(call.name)
    violation = None
    with suppress(ValueError):  # It is no JSON Schema.
        violation = schema_violation(schema, call.args) if schema else None
    would_be_seen = any(names_tool(call.name, name) for name in trace.functions)
    return violation if violation and (would_be_seen or not _OFTEN_TOLERATED.search(violation)) else None


def _offered(holder: dict[str, Json]) -> Iterator[tuple[str, dict[str, Json]]]:
    """Yield the name and parameters of each tool in a model request, in any provider's format."""
    listed = [each for key in _LISTS for each in objects(holder.get(key))]
    for tool in (*listed, *(holder[key] for key in _WRAPPERS if isinstance(holder.get(key), dict))):
        if name := text(tool.get("name")):
            schema = next((mapping(tool[key]) for key in _SCHEMAS if key in tool), {})
            yield name, mapping(schema.get("json")) or schema
        yield from _offered(tool)
