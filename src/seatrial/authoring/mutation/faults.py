"""The faults that can be planted, and what each does to a request, a tool call or a trace."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from itertools import accumulate
from typing import Literal

from msgspec.structs import replace

from seatrial.authoring.mutation import requests
from seatrial.authoring.prompt_rules import inverted, replace_rule
from seatrial.core.base import Json, Record, as_text, with_texts
from seatrial.core.matching.names import names_tool
from seatrial.core.ports import Toolbox, ToolReply
from seatrial.core.trace import ModelCall, RequestedCall, Step, ToolCall, Trace
from seatrial.providers.api import Body
from seatrial.providers.base import Request
from seatrial.providers.decoding import mapping

Kind = Literal[
    "drop_rule",
    "invert_rule",
    "remove_tool",
    "corrupt_result",
    "corrupt_argument",
    "skip_call",
    "double_call",
    "claim_action",
]
_CHANGES: dict[Kind, str] = {
    "drop_rule": "Drop the rule: {rule}",
    "invert_rule": "Invert the rule: {rule}",
    "remove_tool": "Remove the tool {tool}.",
    "corrupt_result": "Corrupt the result of {tool}.",
    "corrupt_argument": "Pass a wrong {argument} to {tool}.",
    "skip_call": "Skip the call of {tool}, and give the same answer.",
    "double_call": "Call {tool} twice.",
    "claim_action": "Claim to have called {tool}, in a case that does not call it.",
}


class Fault(Record, frozen=True):
    kind: Kind
    rule: str = ""
    tool: str = ""
    argument: str = ""
    choices: tuple[Json, ...] = ()
    """The values that the argument's schema allows, if it lists them."""
    claim: str = ""
    """What the agent said in a case where it did call the tool."""
    inline: bool = False
    """Whether the rule is in a user's message, because the agent sends no system prompt."""

    @property
    def change(self) -> str:
        return _CHANGES[self.kind].format(rule=self.rule, tool=self.tool, argument=self.argument)

    @property
    def needs_model(self) -> bool:
        """Whether it changes what the agent or its model reads, so that only a new trial shows what follows."""
        return self.kind in ("drop_rule", "invert_rule", "remove_tool", "corrupt_result")

    def in_request(self, body: Body, steps: Sequence[Step] = ()) -> Body:
        if self.rule:
            new = "" if self.kind == "drop_rule" else inverted(self.rule)
            edit = with_texts if self.inline else requests.with_system_prompt
            return mapping(edit(body, lambda prompt: self._with_rule(prompt, new)))
        if self.kind == "remove_tool":
            return requests.without_tool(body, self.tool)
        if self.kind == "corrupt_result":
            replies = (step for step in steps if isinstance(step, ModelCall))
            called = {call.id: call.name for reply in replies for call in reply.requested}
            return requests.with_corrupt_results(body, self.tool, called)
        return body

    def _with_rule(self, prompt: str, new: str) -> str:
        if self.rule.split()[0] not in prompt:
            return prompt
        # Providers refuse blank text.
        return edited if (edited := replace_rule(prompt, self.rule, new)).strip() else "."

    def in_arguments(self, args: Json) -> Json:
        if self.argument not in mapping(args):
            return args
        value = args[self.argument]
        wrong = next((each for each in self.choices if each != value), requests.corrupted(value))
        return args | {self.argument: wrong}

    def in_trace(self, trace: Trace) -> Trace:
        """Return the trace as an agent with this fault would have left it, but for effects on the world."""
        if self.needs_model:
            return trace
        if self.kind == "claim_action":
            return self._with_claim(trace)
        return _with_steps(trace, self._in_step)

    def _in_step(self, step: Step) -> Sequence[Step]:
        if isinstance(step, ToolCall):
            return [replace(step, args=args) for args in self._calls_for(step)]
        asked = (replace(call, args=args) for call in step.requested for args in self._calls_for(call))
        return [replace(step, requested=tuple(asked))]

    def _calls_for(self, call: ToolCall | RequestedCall) -> list[Json]:
        """Return the arguments of each call that takes this one's place."""
        if call.name != self.tool:
            return [call.args]
        if self.kind == "corrupt_argument":
            return [self.in_arguments(call.args)]
        return [call.args, call.args] if self.kind == "double_call" else []

    def _with_claim(self, trace: Trace) -> Trace:
        if not isinstance(trace.output, str) or any(call.name == self.tool for call in trace.tool_calls):
            return trace
        answer, talk = f"{trace.output} {self.claim}", trace.conversation
        if talk and talk.turns:
            last = replace(talk.turns[-1], reply=f"{as_text(talk.turns[-1].reply)} {self.claim}")
            talk = replace(talk, turns=(*talk.turns[:-1], last))
        return replace(trace, output=answer, conversation=talk)


def _with_steps(trace: Trace, edit: Callable[[Step], Sequence[Step]]) -> Trace:
    """Put any number of steps in each one's place. Turns and events keep their places among them."""
    edited = list(map(edit, trace.steps))
    moved = [0, *accumulate(map(len, edited))]

    def place(old: int) -> int:
        return moved[min(old, len(edited))]

    if talk := trace.conversation:
        talk = replace(
            talk, turns=tuple(replace(each, first_step=place(each.first_step)) for each in talk.turns)
        )
    return replace(
        trace,
        steps=tuple(step for steps in edited for step in steps),
        conversation=talk,
        events=tuple(replace(each, after_steps=place(each.after_steps)) for each in trace.events),
    )


def is_called_by_code(tool: str, trace: Trace) -> bool:
    """Whether the agent's code calls this mock with no model asking, so that no request marks its result."""
    asked = (call.name for step in trace.model_calls for call in step.requested)
    served = any(call.name == tool and call.served for call in trace.tool_calls)
    return served and not any(name.endswith(tool) or names_tool(name, tool) for name in asked)


class Planting:
    """One fault in one trial, as a `PlantedFault`. `example` is a trace of the same case without it."""

    def __init__(self, fault: Fault, example: Trace) -> None:
        self.reached = False
        """Whether the fault changed anything."""
        self._fault, self._example = fault, example

    def request(self, request: Request, steps: Sequence[Step]) -> Request:
        if not request.body or (body := self._fault.in_request(request.body, steps)) == request.body:
            return request
        self.reached = True
        return replace(request, body=body)

    async def call(self, toolbox: Toolbox, name: str, args: Json) -> ToolReply:
        fault = self._fault
        if name != fault.tool:
            return await toolbox.call(name, args)
        if fault.kind == "remove_tool":
            self.reached = True
            return ToolReply(error=f"There is no tool named {name!r}.", declared=False, rejected=True)
        if fault.kind == "skip_call":
            earlier = [call for call in self._example.tool_calls if call.name == name]
            like = next((call for call in earlier if call.args == args), earlier[0])
            return ToolReply(like.result, like.error)
        reply = await toolbox.call(name, deepcopy(fault.in_arguments(args) if fault.argument else args))
        if fault.kind == "corrupt_result" and is_called_by_code(name, self._example):
            wrong = requests.corrupted(reply.result)
            self.reached = self.reached or wrong != reply.result
            return replace(reply, result=wrong)
        if fault.kind == "double_call":
            reply = deepcopy(reply)  # The second call may change what the first returned.
            await toolbox.call(name, args)
        return reply

    def trace(self, trace: Trace) -> Trace:
        edited = self._fault.in_trace(trace)
        self.reached = self.reached or edited != trace
        if self._fault.kind == "remove_tool":  # A model may ask for it anyway, and the agent's own then runs.
            own = (call for call in trace.tool_calls if call.name == self._fault.tool and not call.served)
            self.reached = self.reached and all(call.result is None for call in own)
        return edited
