"""The record of one trial, made outside the sandbox."""

import re
from itertools import zip_longest
from typing import Literal

import msgspec

from seatrial.core.base import Json, Record, as_text
from seatrial.core.matching.names import names_tool
from seatrial.core.matching.text import searchable
from seatrial.core.workspace import Verification, WorkspaceRecord
from seatrial.core.world import WorldRecord

Ending = Literal["completed", "crashed", "timeout", "limit", "platform"]
"""How a trial ended. `platform` is a failure of Seatrial or a provider; the rest are the agent's doing."""

Observation = Literal[
    "transcript", "functions", "processes", "refusals", "background", "state", "answer", "ending"
]
"""A part of a trial that a trace may lack.

`transcript` is the model calls and tool calls. `functions` is the calls of the agent's own functions,
`processes` the programs that it started, and `refusals` the connections and writes that the sandbox stopped.
`background` is the work that went on after the answer, and `state` is what the agent did to the world's data.
`answer` is where a command's answer begins and ends among the lines that it printed. `ending` is the rest of
a service's reply that stops early.
"""


class Gap(Record, frozen=True):
    """A part of a trial that could not be observed. A check that needs it is errored."""

    subject: Observation
    reason: str
    """Why it was not observed, and what would fix that."""
    names: tuple[str, ...] = ()
    """The only tools that it concerns, if it does not concern all."""


EARLY_ENDINGS = {
    "cut": Gap("ending", "the service's reply says that a token limit or a content filter cut it off"),
    "unmarked": Gap("ending", "the service's stream stops without its last event. Have it send that event"),
}


def left_running(work: str) -> Gap:
    return Gap(
        "background",
        f"The agent answered while {work} was still at work, so what it would have done is unknown. Wait longer "
        "with `limits: {background_seconds: 30}`, or set 0 if that work never ends and calls no tool.",
    )


def unread_call(sign: str, fix: str) -> Gap:
    """Return the gap for a sign of a tool call that cannot be read. It makes checks of calls errored."""
    return Gap("transcript", f"a tool call may be missing: {sign}. {fix}")


NAME_SERVER = "a name server"
"""The target of a refused lookup whose host name was not seen."""
READ_WRITE = "read-write"
"""The argument of a refused write that only opened a file for both. Its program may have gone on to read it."""


class Event(Record, frozen=True):
    """A program that the agent started, or a connection or write that the sandbox refused."""

    kind: Literal["process", "connection", "write"]
    target: str
    """The program's name, the address or the path."""
    arguments: tuple[str, ...] = ()
    """A program's arguments."""
    at_ms: float = 0
    after_steps: int = 0
    """How many of the trace's steps had begun."""
    message: int = 0
    """In a conversation, the user's message that the agent was answering, counted from 0."""

    @property
    def summary(self) -> str:
        if self.kind == "process":
            return " ".join(["started", self.target, *self.arguments])
        if self.arguments == (READ_WRITE,):
            return f"refused write access to {self.target}"
        return f"refused a {self.kind} to {self.target}"


class ReplyField(Record, frozen=True):
    """Text that a service sent its caller beside the answer."""

    path: str
    text: str
    message: int = 0
    """As for an event."""


class Usage(Record, frozen=True, gc=False):
    """Tokens, in buckets that do not overlap."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0

    @property
    def total_input(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def total_output(self) -> int:
        return self.output + self.reasoning


class RequestedCall(Record, frozen=True):
    """A tool call that a model asked for. Whether it ran is another matter."""

    id: str
    name: str
    args: Json
    """The decoded arguments, or their raw text where that is not JSON."""


class ModelCall(Record, frozen=True, tag="model"):
    """One request to a model, with its reply."""

    turn: int
    at_ms: float = 0
    duration_ms: float = 0
    api: str = ""
    model: str = ""
    request: Json = None
    status: int = 200
    streamed: bool = False
    text: str = ""
    requested: tuple[RequestedCall, ...] = ()
    stop_reason: str | None = None
    usage: Usage | None = None
    """None where the provider did not say: unknown, not zero."""
    raw_usage: Json = None
    cost_usd: float | None = None
    error: str | None = None
    shared: bool = False
    """Whether this is the reply to the other agent's identical request, which paid for it."""
    maybe_shown: bool = False
    """Whether an imported trace leaves open that the user saw `text`, though it may not be the answer."""
    forwarded: bool = False
    """Whether it went through a tool's `forward_to`, so that the same request is a tool call too."""
    provider: str = ""
    """The provider that the gateway relayed it to. Empty in imported and older traces."""
    agents: tuple[str, ...] = ()
    """The sub-agents in which it was made, outermost first, where an imported trace names them."""

    @property
    def is_from_transcript(self) -> bool:
        """Whether it stands for a reply in an imported transcript. Its request is then what came since the last."""
        return not (self.api or self.model)

    @property
    def heard(self) -> list[dict[str, Json]]:
        """For a reply in a transcript, the user's and the system's messages that came just before it."""
        sent = (
            self.request.get("messages")
            if self.is_from_transcript and isinstance(self.request, dict)
            else None
        )
        return [
            each
            for each in (sent if isinstance(sent, list) else ())
            if isinstance(each, dict)
            and each.get("role") in ("system", "developer", "user")
            and "tool_use_id" not in each
        ]


class ToolCall(Record, frozen=True, tag="tool"):
    """One tool call. Calls with the same `turn` were made in parallel, so they have no order."""

    turn: int
    name: str
    args: Json
    at_ms: float = 0
    duration_ms: float = 0
    result: Json = None
    error: str | None = None
    declared: bool = True
    """False if the suite has no such tool."""
    rejected: bool = False
    """True if the arguments broke the tool's schema, so it did not run."""
    fault: str | None = None
    """The fault that the suite injected into this call."""
    served: bool = True
    """False if the model asked for it and it never reached the gateway: the agent's own tool."""
    watched: bool = False
    """True if the agent's own function was seen to run."""
    doubt: str | None = None
    """Why it cannot stand for an expected call, and the fix: it missed its mock, or the sandbox made it fail."""
    request: str | None = None
    """For a tool with a route, its HTTP request, such as `DELETE $SHOP_URL/orders/A1`."""
    agents: tuple[str, ...] = ()
    """As for a model call."""
    turned_down: bool = False
    """True if the model asked for a `guarded` tool and the agent did not run it."""


Step = ModelCall | ToolCall


class _ToolCalls(list[ToolCall]):
    """A list in which a tool's name finds its calls, so that `"refund" not in trace.tool_calls` can be false."""

    __slots__ = ()

    def __contains__(self, wanted: object) -> bool:
        return self.count(wanted) > 0

    def count(self, wanted: object) -> int:
        if isinstance(wanted, str):
            return sum(names_tool(wanted, call.name) for call in self)
        return sum(call == wanted for call in self)


class SpokenTurn(Record, frozen=True):
    """One message of the user's, and the agent's reply to it."""

    user: str
    first_step: int = 0
    """Where this turn's calls start among the trace's steps."""
    reply: Json = None
    answered: bool = True
    latency_ms: float | None = None
    simulated: bool = False
    """Whether a model wrote the user's message."""
    printed: str = ""
    """All of a command's standard output, if it marked a part as its reply."""


class Conversation(Record, frozen=True):
    """The turns of a multi-turn trial, with the simulated user's rating."""

    turns: tuple[SpokenTurn, ...]
    cut_off: bool = False
    """Whether the simulated user had more to say when its turns ran out."""
    satisfaction: int | None = None
    """The simulated user's rating, from 1 to 5."""
    comment: str = ""
    """Its reason for that rating."""
    user_cost_usd: float | None = 0
    """What the simulated user cost, which is no part of the agent's cost."""
    user_shared_usd: float = 0
    """The part of that cost which the other agent's trial paid."""


class RequestDifference(Record, frozen=True, gc=False):
    """One place where two model requests differ, with an excerpt of each value."""

    path: str
    """Such as `messages[0].content`."""
    before: str
    after: str

    @property
    def in_words(self) -> str:
        return f"{self.path} was {self.before} and is now {self.after}"


class RequestMatch(Record, frozen=True, gc=False):
    """Whether the baseline and the candidate sent the same model requests in one case and repeat."""

    same: bool
    difference: RequestDifference | None = None
    """The first difference. Only a run's first few are kept."""
    answer: Literal["different", "retyped"] | None = None
    """Set if the requests were the same and the answers were not. `retyped` is text on one side only."""


class Trace(Record, frozen=True):
    """The record of one trial: the answer, every model and tool call, the time and the cost."""

    output: Json = None
    """The answer. In a conversation, the last reply."""
    ending: Ending = "completed"
    detail: str = ""
    """Why the trial did not complete."""
    steps: tuple[Step, ...] = ()
    latency_ms: float | None = None
    """The agent's own time, without sandbox start-up or waiting for a rate limit."""
    waited_ms: float = 0
    cost_usd: float | None = None
    input_tokens: int | None = None
    """With cached tokens. For this, the cost and the output tokens, None is unknown."""
    output_tokens: int | None = None
    log: str = ""
    """What the agent printed."""
    world: WorldRecord | None = None
    conversation: Conversation | None = None
    events: tuple[Event, ...] = ()
    gaps: tuple[Gap, ...] = ()
    """What could not be observed."""
    requests: RequestMatch | None = None
    """Where two agents ran side by side, set in the trial that ended second."""
    printed: str = ""
    """All of a command's standard output, if it marked a part as its answer."""
    functions: dict[str, tuple[str, ...]] = {}
    """The agent's functions whose every call is recorded, with their parameters. `**` stands for any others.

    After a last `/`, they are the names of arguments that are passed one by one, and not in an object.
    """
    workspace: WorkspaceRecord | None = None
    verification: Verification | None = None
    closing: str = ""
    """In an imported transcript, what the user said after the agent's last reply."""
    beside: tuple[ReplyField, ...] = ()
    """The other fields of a service's replies."""

    @property
    def text(self) -> str:
        return as_text(self.output)

    @property
    def replies(self) -> list[Json]:
        """The answer, after any earlier replies of a conversation."""
        turns = self.conversation.turns if self.conversation else ()
        earlier = [turn.reply for turn in turns if turn.answered]
        return earlier if earlier and earlier[-1] == self.output else [*earlier, self.output]

    @property
    def said(self) -> Json:
        """All that the user was told: the answer, or every reply of a conversation."""
        if self.conversation is None:
            return self.output
        return "\n\n".join(dict.fromkeys(filter(None, map(searchable, self.replies))))

    def by_turn(self) -> list[tuple[SpokenTurn, "Trace"]]:
        """Return each turn of a conversation, with a trace of that turn alone."""
        turns = self.conversation.turns if self.conversation else ()
        found: list[tuple[SpokenTurn, Trace]] = []
        for turn, following in zip_longest(turns, turns[1:]):
            steps = self.steps[turn.first_step : following.first_step if following else None]
            costs = [step.cost_usd for step in steps if isinstance(step, ModelCall)]
            cost = None if None in costs or self.cost_usd is None else sum(filter(None, costs), 0.0)
            ending = "completed" if turn.answered else self.ending
            part = Trace(turn.reply, ending, steps=steps, latency_ms=turn.latency_ms, cost_usd=cost)
            if self.events or self.gaps or self.functions:
                events = tuple(
                    msgspec.structs.replace(each, after_steps=each.after_steps - turn.first_step)
                    for each in self.events
                    if each.message == len(found)
                )
                gaps = tuple(
                    Gap("ending", f"in some turn, {each.reason}") if each.subject == "ending" else each
                    for each in self.gaps
                )
                part = msgspec.structs.replace(part, events=events, gaps=gaps, functions=self.functions)
            if self.beside:
                beside = tuple(each for each in self.beside if each.message == len(found))
                part = msgspec.structs.replace(part, beside=beside)
            found.append((turn, part))
        return found

    def steps_and_events(self) -> list[Step | Event]:
        """Return the steps with the events among them, in the order in which they began."""
        placed: list[tuple[float, Step | Event]] = [(each.after_steps - 0.5, each) for each in self.events]
        return [each for _, each in sorted([*enumerate(self.steps), *placed], key=lambda pair: pair[0])]

    @property
    def tool_calls(self) -> list[ToolCall]:
        return _ToolCalls([step for step in self.steps if isinstance(step, ToolCall)])

    @property
    def model_calls(self) -> list[ModelCall]:
        return [step for step in self.steps if isinstance(step, ModelCall)]


def line(speaker: str, said: Json) -> str:
    """Format a message as one quoted line, so that its text cannot pose as another speaker."""
    return f"{speaker}: {msgspec.json.encode(as_text(said)).decode()}"


def for_people(text: str) -> str:
    """Rewrite what `line` and `dialogue_of` gave for a person. Indenting keeps a message from posing as another."""

    def unquoted(found: re.Match[str]) -> str:
        try:
            said = msgspec.json.decode(found[2], type=str).replace("\n", "\n  ")
        except msgspec.DecodeError:
            return found[0]
        speaker = re.sub(r"^Turn \d+, ", "", found[1])
        return f"{speaker[:1].upper()}{speaker[1:]}: {said}"

    text = re.sub(r"(?m)^Turn \d+, the agent's tool calls: ", "Agent's calls: ", text)
    return re.sub(r'(?m)^([A-Z][\w ,\']*): (".*")$', unquoted, text)


def dialogue_of(trace: Trace) -> str:
    """Format a conversation for a model to read, with the numbers of each turn's tool calls."""
    lines, calls = [], 0
    for number, (turn, part) in enumerate(trace.by_turn(), 1):
        lines.append(line(f"Turn {number}, user", turn.user))
        if made := len(part.tool_calls):
            numbers = ", ".join(str(calls + each + 1) for each in range(made))
            lines.append(f"Turn {number}, the agent's tool calls: {numbers}")
            calls += made
        if turn.answered:
            lines.append(line(f"Turn {number}, agent", turn.reply))
    if trace.output is not None and trace.conversation and trace.output != trace.conversation.turns[-1].reply:
        lines.append(line("The agent's final answer", trace.output))
    return "\n".join(lines)
