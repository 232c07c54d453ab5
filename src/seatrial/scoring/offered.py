"""Read the tools that an agent offered to its model, and the calls that the model asked for."""

from collections.abc import Iterable, Iterator

from seatrial.core.base import Json
from seatrial.core.trace import ModelCall, ToolCall, Trace
from seatrial.providers.decoding import mapping
from seatrial.providers.offered import schemas_in, tools_in


def offered_tools(trace: Trace) -> dict[str, dict[str, Json]]:
    """Return the parameters of each tool that a model was offered, by its name."""
    return offered_in(trace.model_calls)


def requested_calls(trace: Trace) -> Iterator[ToolCall]:
    """Yield each call as its model asked for it, whether or not it ran."""
    return (
        ToolCall(step.turn, each.name, each.args) for step in trace.model_calls for each in step.requested
    )


def descriptions_in(trace: Trace) -> dict[str, str]:
    """Return what the model was told of each tool, by its name."""
    requests = (mapping(call.request) for call in trace.model_calls if call.requested)
    return {tool.name: tool.description for request in requests for tool in schemas_in(request)}


def offered_in(calls: Iterable[ModelCall]) -> dict[str, dict[str, Json]]:
    return dict(each for call in calls for each in tools_in(mapping(call.request)))
