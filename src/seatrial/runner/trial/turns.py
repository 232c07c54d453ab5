"""Run an agent's turns within its time limit, and hold multi-turn conversations.

The script and the simulated user stay outside the sandbox, so the agent sees only the next message.
"""

import asyncio
from time import perf_counter

from msgspec.structs import replace

from seatrial.core.base import Json, as_text
from seatrial.core.errors import PlatformError
from seatrial.core.ports import AgentResult, Slot, TaskInput
from seatrial.core.printed import marked_answer
from seatrial.core.trace import Conversation, SpokenTurn, Trace
from seatrial.gateway.clock import Clock
from seatrial.gateway.http import Exchange
from seatrial.gateway.listener import SlotListener
from seatrial.gateway.recorder import TrialRecorder
from seatrial.gateway.requested import recorded_places
from seatrial.providers.client import Client
from seatrial.providers.decoding import decode_or_text, mapping
from seatrial.runner.trial.simulated_user import Reaction, UserSimulator


class Conversations:
    """Runs the multi-turn trials of one agent."""

    def __init__(self, client: Client, output_kb: int) -> None:
        self._client, self._output_kb = client, output_kb
        self._under_way: dict[TrialRecorder, _Dialogue] = {}

    async def hold(
        self, slot: Slot, listener: SlotListener, recorder: TrialRecorder, task_input: TaskInput
    ) -> Trace:
        """Run a conversation. An agent that exits after a reply is restarted with the messages so far."""
        dialogue = self._under_way[recorder] = _Dialogue(recorder, self._client)
        try:
            outcome = await dialogue.run(slot, task_input)
        finally:
            del self._under_way[recorder]
        return dialogue.added_to(await listener.finish(outcome))

    async def serve_turn(self, exchange: Exchange, recorder: TrialRecorder) -> None:
        """`POST /turn` takes a reply and gives the user's next message, to an agent that stays running."""
        if exchange.too_large or len(exchange.body) > self._output_kb << 10:
            recorder.stop(f"The agent's reply was larger than {self._output_kb} KB (limits.output_kb).")
        recorder.grow(len(exchange.body))
        sent, dialogue = mapping(decode_or_text(exchange.body)), self._under_way.get(recorder)
        if exchange.method != "POST" or "reply" not in sent:
            await exchange.send_json(400, {"error": 'POST a JSON object such as {"reply": "Hello."}.'})
        elif dialogue and dialogue.user_is_thinking:
            await exchange.send_json(409, {"error": "The user has not yet answered the last reply."})
        elif dialogue and await dialogue.take_reply(sent["reply"]):
            following = {"done": False, "input": dialogue.turns[-1].user, "messages": dialogue.messages}
            await exchange.send_json(200, following)
        else:
            await exchange.send_json(200, {"done": True})


class _Dialogue:
    """One trial's conversation. Its last turn is unanswered while the agent is working on it."""

    def __init__(self, recorder: TrialRecorder, client: Client) -> None:
        case = recorder.case
        self.messages = list(case.messages_sent)
        self.turns = [SpokenTurn(case.text, answered=False)]
        self._recorder, self._script, self._max_turns = recorder, case.script, case.max_turns
        user = case.simulated_user
        self._user = UserSimulator(user, client, (case.id, recorder.repeat)) if user else None
        self._reaction: Reaction | None = None
        self._ended_at: float | None = None
        self._thinking = asyncio.Lock()
        self._turn_began = self._clock_ms()

    @property
    def user_is_thinking(self) -> bool:
        return self._thinking.locked()

    async def run(self, slot: Slot, task_input: TaskInput) -> AgentResult:
        if self._recorder.case.user_opens and not await self._open():
            return AgentResult("platform", 0)
        logs = []
        while True:
            first, began = len(self.turns) - 1, perf_counter()
            is_object = isinstance(task_input.input, dict) and not first
            said = task_input.input if is_object else self.turns[-1].user
            task = replace(task_input, input=said, messages=list(self.messages))
            outcome = await run_in_time(slot, self._recorder.clock, task, self._latency_ms() / 1000)
            # The sandbox times the agent alone. The rest, up to the conversation's end, is start-up.
            start_up_ms = max(((self._ended_at or perf_counter()) - began) * 1000 - outcome.latency_ms, 0)
            logs.append(outcome.log)
            goes_on = outcome.ending == "completed" and await self._take_last_reply(outcome.output)
            if not goes_on and not self.turns[-1].answered:
                self._close_turn()
            took = self.turns[first].latency_ms or 0
            self.turns[first] = replace(self.turns[first], latency_ms=max(took - start_up_ms, 0))
            if not goes_on:
                break
        output = self.turns[-1].reply if outcome.ending == "completed" else None
        # The gateway takes the waiting off again.
        latency_ms = self._latency_ms() + self._recorder.clock.waited_ms
        return replace(outcome, output=output, latency_ms=latency_ms, log="".join(logs))

    async def take_reply(self, reply: Json) -> bool:
        """Take the agent's reply. Returns whether the user answered it, which opens another turn."""
        if self.turns[-1].answered:
            return False
        self._close_turn(reply=reply, answered=True)
        self.messages.append({"role": "assistant", "content": as_text(marked_answer(reply))})
        if self._recorder.doomed:
            return False
        async with self._thinking:
            try:
                with self._recorder.clock.held():
                    turn = await self._next_turn()
            except PlatformError as error:
                self._recorder.fail(str(error))
                return False
        if turn:
            self.turns.append(turn)
            self._recorder.message += 1
            self.messages.append({"role": "user", "content": turn.user})
            self._turn_began = self._clock_ms()
        else:
            self._ended_at = perf_counter()
        return turn is not None

    def added_to(self, trace: Trace) -> Trace:
        # The gateway has put the agent's own tool calls among the steps that it served.
        places = recorded_places(trace.steps)
        turns = tuple(replace(turn, first_step=places[turn.first_step]) for turn in self.turns)
        reaction = self._reaction if trace.ending == "completed" else None
        conversation = Conversation(
            turns,
            cut_off=bool(reaction and reaction.message.strip()),
            satisfaction=reaction.satisfaction if reaction else None,
            comment=reaction.comment if reaction else "",
            user_cost_usd=self._user.cost_usd if self._user else 0,
            user_shared_usd=self._user.shared_usd if self._user else 0,
        )
        trace = replace(trace, conversation=self._recorder.trace_scrubber.data(conversation))
        return _with_replayed_time(trace, self._recorder.skipped_ms) if self._recorder.skipped_ms else trace

    async def _open(self) -> bool:
        """Have the simulated user write the first message. Returns whether it did."""
        assert self._user
        try:
            message = (await self._user.react(self.messages, opening=True)).message.strip()
        except PlatformError as error:
            self._recorder.running = False  # There is no agent to stop.
            self._recorder.fail(str(error))
            return False
        self.turns = [SpokenTurn(message, answered=False, simulated=True)]
        self.messages.append({"role": "user", "content": message})
        self._turn_began = self._clock_ms()
        return True

    async def _take_last_reply(self, reply: Json) -> bool:
        """Take the reply of an agent that has exited."""
        if self.user_is_thinking:  # It sent its reply, and did not stay for the user's.
            async with self._thinking:
                return not self.turns[-1].answered
        return await self.take_reply(reply)

    async def _next_turn(self) -> SpokenTurn | None:
        done = len(self.turns)
        message = self._script[done].user if done < len(self._script) else None
        simulated = message is None
        if simulated and self._user:
            self._reaction = await self._user.react(self.messages)
            message = self._reaction.message.strip() if done < self._max_turns else None
        return (
            SpokenTurn(message, len(self._recorder.steps), answered=False, simulated=simulated)
            if message
            else None
        )

    def _close_turn(self, **fields: Json) -> None:
        self.turns[-1] = replace(self.turns[-1], latency_ms=self._clock_ms() - self._turn_began, **fields)

    def _clock_ms(self) -> float:
        """Return a clock that stops while the agent is kept waiting."""
        return perf_counter() * 1000 - self._recorder.clock.waited_ms

    def _latency_ms(self) -> float:
        return sum(turn.latency_ms or 0 for turn in self.turns)


def _with_replayed_time(trace: Trace, skipped_ms: float) -> Trace:
    """Share out the time that replayed calls once took, so that a slow turn does not pass as fast."""
    assert trace.conversation
    total = sum(call.duration_ms for call in trace.model_calls)
    turns = []
    for turn, part in trace.by_turn():
        share = sum(call.duration_ms for call in part.model_calls) / total
        turns.append(replace(turn, latency_ms=(turn.latency_ms or 0) + share * skipped_ms))
    return replace(trace, conversation=replace(trace.conversation, turns=tuple(turns)))


async def run_in_time(slot: Slot, clock: Clock, task_input: TaskInput, used: float = 0) -> AgentResult:
    """Run the agent until it answers or times out. Earlier turns took `used` seconds of the timeout."""
    deadline = _Deadline(slot, clock, task_input.timeout, used)
    try:
        return await slot.run(task_input)
    finally:
        deadline.cancel()


class _Deadline:
    """Stops the agent at its timeout, not counting waits for a rate limit or for the user."""

    def __init__(self, slot: Slot, clock: Clock, seconds: float, used: float) -> None:
        self._slot, self._clock, self._seconds = slot, clock, seconds
        self._granted = clock.waited_ms / 1000
        self._timer = asyncio.get_running_loop().call_later(seconds - used, self._expire)

    def cancel(self) -> None:
        self._timer.cancel()

    def _expire(self) -> None:
        owed = self._clock.waited_ms / 1000 - self._granted
        if owed > 0:
            self._granted += owed
            self._timer = asyncio.get_running_loop().call_later(max(owed, 0.01), self._expire)
        else:
            self._slot.stop("timeout", f"no answer within {self._seconds:g} s")
