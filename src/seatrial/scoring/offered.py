"""Read the tools that an agent offered to its model."""

from collections.abc import Iterable

from seatrial.core.base import Json
from seatrial.core.trace import ModelCall, Trace
from seatrial.providers.decoding import mapping
from seatrial.providers.offered import tools_in


def offered_tools(trace: Trace) -> dict[str, dict[str, Json]]:
    """Return the parameters of each tool that a model was offered, by its name."""
    return offered_in(trace.model_calls)


def offered_in(calls: Iterable[ModelCall]) -> dict[str, dict[str, Json]]:
    return dict(each for call in calls for each in tools_in(mapping(call.request)))
