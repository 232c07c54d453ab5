"""Detect a replaced tool that answers the model without reaching its mock."""

from collections.abc import Mapping

from seatrial.core.errors import PlatformError
from seatrial.core.matching.json_schema import schema_violation
from seatrial.core.text import brief
from seatrial.core.tools import Signature, Tool
from seatrial.core.trace import ModelCall, ToolCall
from seatrial.gateway.recorder import TrialRecorder


class ReplacedTools:
    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self._unproven = {
            name: tool.replaces for name, tool in tools.items() if tool.replaces and not tool.guarded
        }
        """Once a tool has reached its mock, a call that does not was turned down by the agent."""
        self._signatures: Mapping[str, Signature] = {}
        self._names: dict[str, str] = {}
        self.fatal: PlatformError | None = None

    def adopt(self, signatures: Mapping[str, Signature]) -> None:
        self._signatures = signatures
        self._names = {other: name for name, each in signatures.items() for other in each.other_names}
        self._names |= {name: name for name in signatures}

    def review(self, recorder: TrialRecorder) -> None:
        """Raises `PlatformError` if the real function seems to have run."""
        recorder.naming.replaced = self._names
        recorder.naming.over_mcp.update(name for name, each in self._signatures.items() if each.over_mcp)
        for step in recorder.steps:
            if isinstance(step, ToolCall):
                self._unproven.pop(step.name, None)
        answered = [
            (call, recorder.shown[place, call.id][1])
            for place, step in enumerate(recorder.steps if self._unproven else ())
            if isinstance(step, ModelCall)
            for call in step.requested
            if (place, call.id) in recorder.shown
        ]
        for call, result in answered:
            name = self._names.get(call.name, "")
            if name in self._unproven and not schema_violation(self._signatures[name].parameters, call.args):
                self.fatal = PlatformError(
                    f"In case {recorder.case.id!r} the model called {call.name} and was told {brief(result)}, but "
                    f"{self._unproven[name]} was never called, so a real tool may have run. Set `replaces` to the "
                    "function that the agent uses. If the agent turns such calls down, add `guarded: true`."
                )
                raise self.fatal
