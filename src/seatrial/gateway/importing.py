"""Relay the model calls that an agent makes while it is imported, such as those that build a search index."""

import socket
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NoReturn
from weakref import WeakKeyDictionary

from seatrial.core.base import Json, digest
from seatrial.core.case import Case
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.ports import AgentResult, GatewaySockets, ToolSchema
from seatrial.core.text import counted
from seatrial.core.trace import Ending, Trace
from seatrial.gateway.http import Exchange
from seatrial.gateway.listener import SlotListener
from seatrial.gateway.recorder import OverLimit, TrialRecorder
from seatrial.gateway.relay import RelayedCall, Source
from seatrial.providers.base import Request
from seatrial.providers.call import Answer
from seatrial.providers.recording import Recording, identity

MAX_CALLS = 10_000
_KEPT_REPLIES = 512 << 20
_IMPORT = Case(id="\0import", input="")
"""Stands for the import in a recording. No suite has this id."""


class ImportCalls:
    """Serves the agent's first import, and gives its replies again to trials that must import it anew."""

    def __init__(self, source: Source, recording: Recording | None) -> None:
        self._source = source
        self._is_unrecorded = bool(
            recording and recording.replay and not recording.trial_file(_IMPORT.id, 0).exists()
        )
        self.most_usd: float | None = None
        """The run's own checks of its budget begin only after the import."""
        self._listener: SlotListener | None = None
        self._recorder: TrialRecorder | None = None
        self._replies: dict[str, list[Answer]] = {}
        self._size = 0
        self._repeated: WeakKeyDictionary[TrialRecorder, Counter[str]] = WeakKeyDictionary()

    def begin(
        self, sockets: Sequence[socket.socket], prefix: str, listen: Callable[[GatewaySockets], SlotListener]
    ) -> None:
        self._listener = listen(_Parent(sockets, prefix))
        self._recorder = self._listener.begin_import(_IMPORT, _NoTools(), MAX_CALLS)

    async def end(self, *, loaded: bool) -> str | None:
        """Return a note of what the calls cost. Raises if they were cut short, since the index may be incomplete."""
        if not (self._listener and self._recorder):
            return None
        trace = await self._listener.finish(AgentResult("completed", 0))
        self._recorder = None
        # The import had no network when older recordings were made, and this one copes without.
        if self._is_unrecorded and loaded:
            return None
        if trace.ending == "platform":
            raise PlatformError(f"A model call failed while the agent was imported. {trace.detail}")
        if trace.ending == "limit":
            raise InputError(f"The agent's import was stopped. {trace.detail.replace(' (limits.steps)', '')}")
        return _note(trace) if any(step.error is None for step in trace.steps) else None

    def review(self, recorder: TrialRecorder) -> None:
        """Fail a trial once a client has gone on using the import's address, since its calls are then lost."""
        if self._listener and self._listener.had_stray_request:
            raise PlatformError(
                "A client that the agent made at import has its own network code, as under uvloop, so it missed "
                "its trial's gateway. Create it inside the agent's function, or use the `namespace` sandbox."
            )

    def forget(self) -> None:
        """Drop the replies, since no trial will import the agent."""
        self._replies.clear()

    async def answer(self, call: RelayedCall) -> Answer:
        """The `Source` of every relayed call."""
        recorder = call.recorder
        if recorder is not self._recorder:
            return await self._source(call)
        if self.most_usd is not None and recorder.upstream.meter.counted_usd > self.most_usd:
            recorder.stop(f"Its model calls cost more than ${self.most_usd:g}. Raise that with --budget.")
            raise OverLimit
        answer = await self._source(call)
        self._size += len(answer.body)
        if answer.reply.error is None and not answer.cut and self._size <= _KEPT_REPLIES:
            self._replies.setdefault(_key(call.request, recorder), []).append(answer)
        return answer

    def earlier_reply(self, request: Request, recorder: TrialRecorder) -> Answer | None:
        """Return the first import's reply, if the trial's own import is now making the same call."""
        if not (self._replies and recorder.is_loading()):
            return None
        key, repeated = _key(request, recorder), self._repeated.setdefault(recorder, Counter())
        replies = self._replies.get(key, [])[repeated[key] :]
        repeated[key] += 1
        return replies[0] if replies else None


async def hang_up(exchange: Exchange, recorder: TrialRecorder) -> None:
    """Leave a call of a tool unanswered: tools belong to a case, and there is none yet."""


class _Parent:
    """The process that imports the agent, in the place of a slot."""

    def __init__(self, sockets: Sequence[socket.socket], prefix: str) -> None:
        self.listener, *self.host_sockets = sockets
        self.prefix = prefix

    def stop(self, ending: Ending, detail: str) -> None:
        """The import ends by itself, or at its time limit."""


class _NoTools:
    schemas: Sequence[ToolSchema] = ()

    async def call(self, name: str, args: Json) -> NoReturn:
        raise PlatformError("No tool can be called while the agent is imported.")


def _key(request: Request, recorder: TrialRecorder) -> str:
    return digest(identity(request, recorder.scrubber))


def _note(trace: Trace) -> str:
    cost = "an unknown cost" if trace.cost_usd is None else f"a cost of ${trace.cost_usd:.4f}"
    return (
        f"Importing the agent made {counted(len(trace.steps), 'model call')}, at {cost}. "
        "That counts towards the budget, and towards no trial."
    )
