"""Record the replies of real services and functions, or answer from a recording of them.

A service has state, so a reply holds only after the writes that came before it. Each is recorded with those writes,
and is given only to a trial that has made the same ones.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator
from functools import cached_property
from pathlib import Path
from time import perf_counter
from urllib.parse import parse_qsl, urlsplit

from msgspec.structs import replace

from seatrial.core.base import Json, digest, digest_bytes
from seatrial.core.errors import PlatformError
from seatrial.core.ports import ToolReply
from seatrial.core.text import brief, some_of
from seatrial.core.tools import NOT_RECORDED, Tool
from seatrial.gateway.http import Exchange
from seatrial.gateway.recorder import TrialRecorder
from seatrial.providers.decoding import decode, decode_or_text
from seatrial.providers.recording import RecordedRequest, Recording, ServiceReply, differences
from seatrial.providers.stand_ins import StandIns

_READS = ("GET", "HEAD", "OPTIONS")
_SLACK_SECONDS = 3.0
"""How much longer than in the recording an agent may wait for a reply that never came."""
_NEAREST_OF = 200

_Send = Callable[[], Awaitable[ServiceReply]]


class _Write:
    def __init__(self, server: str, request: str) -> None:
        self.server, self.request = server, request
        self.done = False


class RecordedServices:
    """Stands between one trial and the real services. Call `end` when its calls are over."""

    def __init__(self, recording: Recording, recorder: TrialRecorder) -> None:
        self._recording, self._recorder = recording, recorder
        self._file = recording.service_file(recorder.case.id, recorder.repeat)
        self._stand_ins = recorder.trace_scrubber = StandIns(recorder.scrubber, recorder.store_scrubber)
        self._writes: list[_Write] = []
        self._made: list[RecordedRequest] = []
        self._loaded: dict[Path, list[RecordedRequest]] = {}
        self._used: set[int] = set()

    async def request(self, name: str, arguments: bytes, exchange: Exchange, send: _Send) -> ServiceReply:
        """Answer an HTTP request of a tool with `forward_to`."""
        tool = self._tool(name)
        assert tool.forward_to
        asked = {"route": tool.route, "args": _without(tool.volatile, decode(arguments))}
        asked |= _beyond_arguments(exchange, tool.volatile)
        self._stand_ins.learn(decode(arguments))
        writes = exchange.method not in _READS and not tool.safe_to_call
        return await self._answer(name, asked, urlsplit(tool.forward_to.url).netloc, send, writes=writes)

    def covers(self, name: str) -> bool:
        return (name in self._recorder.case.tools or name in self._recorder.tools) and bool(
            self._tool(name).real_function
        )

    async def call(self, name: str, args: Json, run: Callable[[], Awaitable[ToolReply]]) -> ToolReply:
        """Answer a call of a function that is `safe_to_call`. It may read what any server holds."""

        async def send() -> ServiceReply:
            return ServiceReply(function=await run())

        self._stand_ins.learn(args)
        asked = {"tool": name, "args": _without(self._tool(name).volatile, args)}
        reply = await self._answer(name, asked, None, send, writes=False)
        return reply.function or ToolReply()

    def end(self) -> None:
        """Save the trial's requests. Those of an earlier recording stay, for the agent that made them."""
        if not self._made:
            return
        renewed = {(each.digest, each.after) for each in self._made}
        try:
            earlier = self._recording.load_requests(self._file)
        except PlatformError:  # Recording again is how a damaged file is mended.
            earlier = []
        kept = [each for each in earlier if (each.digest, each.after) not in renewed]
        self._recording.save(self._file, [*map(self._scrubbed, self._made), *kept])

    def _tool(self, name: str) -> Tool:
        return self._recorder.case.tools.get(name) or self._recorder.tools[name]

    async def _answer(
        self, name: str, asked: Json, server: str | None, send: _Send, *, writes: bool
    ) -> ServiceReply:
        asked = self._stand_ins.data(asked)
        request = RecordedRequest(digest(asked), asked)
        before = self._writes_to(server)
        own = _Write(server or "", request.digest)
        if writes:
            self._writes.append(own)
        if self._recording.replay:
            return await _replayed(name, self._find(name, request, before, repeatable=not writes))
        settled = [each for each in before if each.done]
        place, began, reply = len(self._made), perf_counter(), None
        self._made.append(request)
        try:
            reply = await send()
            self._learn_from(reply)
            return reply
        finally:
            own.done = True
            during = (each for each in self._writes_to(server) if each is not own and each not in settled)
            self._made[place] = replace(
                request,
                reply=reply,
                duration_ms=round((perf_counter() - began) * 1000, 1),
                after=tuple(sorted(each.request for each in settled)),
                during=tuple(sorted(each.request for each in during)),
            )

    def _writes_to(self, server: str | None) -> list[_Write]:
        return [each for each in self._writes if server in (None, each.server)]

    def _learn_from(self, reply: ServiceReply) -> None:
        returned = [reply.function.result, reply.function.error] if reply.function else []
        self._stand_ins.learn([decode_or_text(reply.content), reply.headers, returned])

    def _scrubbed(self, made: RecordedRequest) -> RecordedRequest:
        if reply := made.reply:
            made = replace(made, reply=replace(reply, binary=self._stand_ins.raw(reply.binary)))
        scrubbed: RecordedRequest = self._stand_ins.data(made)
        return scrubbed

    @cached_property
    def _files(self) -> list[Path]:
        """The case's recorded repeats. This trial's own comes first, and further repeats take turns."""
        files = sorted(self._file.parent.glob("*.json"))
        first = files.index(self._file) if self._file in files else self._recorder.repeat % (len(files) or 1)
        return files[first:] + files[:first]

    def _recorded(self) -> Iterator[list[RecordedRequest]]:
        for file in self._files:
            if file not in self._loaded:
                self._loaded[file] = self._recording.load_requests(file)
            yield self._loaded[file]

    def _find(
        self, name: str, request: RecordedRequest, before: list[_Write], *, repeatable: bool
    ) -> RecordedRequest:
        """Equal requests get their replies in order, and a read that is made more often gets the last again."""
        written, unanswered = Counter(each.request for each in before), None
        for repeat in self._recorded():
            fitting = [each for each in repeat if each.digest == request.digest and _holds(each, written)]
            most = max((len(each.after) for each in fitting), default=0)
            unused = [each for each in fitting if id(each) not in self._used]
            if repeatable:
                fitting = [each for each in fitting if len(each.after) == most]
                unused = [each for each in unused if len(each.after) == most] or fitting[-1:]
            if unused and (unused[0].reply or repeat is self._loaded.get(self._file)):
                self._used.add(id(unused[0]))
                return unused[0]
            unanswered = unanswered or next(iter(unused), None)
        if unanswered:
            return unanswered
        raise PlatformError(
            f"{NOT_RECORDED} {name}({brief(request.request['args'])}) {self._why_missing(request)} "
            "Record the run again with --record."
        )

    def _why_missing(self, request: RecordedRequest) -> str:
        asked = request.request
        others = [each for repeat in self._recorded() for each in repeat]
        if any(each.digest == request.digest for each in others):
            return "was recorded only after other writes to its service, so its reply may not hold."
        alike = [each.request for each in others if _endpoint(each.request) == _endpoint(asked)]
        if not alike:
            return "is of a tool that this case never called in the recording."
        found = ([each.in_words for each in differences(old, asked)] for old in alike[:_NEAREST_OF])
        listed = some_of(min(found, key=len), 3, "; ") or "its recorded digest is not that of its text"
        return f"differs from the nearest that was: {listed}."


def _endpoint(request: Json) -> Json:
    return isinstance(request, dict) and (request.get("route") or request.get("tool"))


def _holds(recorded: RecordedRequest, written: Counter[str]) -> bool:
    return Counter(recorded.after) <= written <= Counter(recorded.after + recorded.during)


async def _replayed(name: str, recorded: RecordedRequest) -> ServiceReply:
    # Waiting keeps latency, timeouts and the overlap of calls true for any agent, whatever its order of calls.
    await asyncio.sleep(recorded.duration_ms / 1000)
    if recorded.reply:
        return recorded.reply
    await asyncio.sleep(_SLACK_SECONDS)
    raise PlatformError(f"{NOT_RECORDED} {name} got no reply in the recording. Record the run again.")


def _without(names: Collection[str], value: Json) -> Json:
    if names and isinstance(value, dict):
        return {key: _without(names, each) for key, each in value.items() if key not in names}
    return [_without(names, each) for each in value] if names and isinstance(value, list) else value


def _beyond_arguments(exchange: Exchange, volatile: Collection[str]) -> dict[str, Json]:
    """Return what can change the reply to a request, and is not in its arguments."""
    headers, body = exchange.headers, exchange.body
    kind, _, boundary = headers.get("content-type", "").partition("boundary=")
    boundary = boundary.partition(";")[0].strip('" ')
    try:
        is_text = not (body.decode() and boundary)
    except UnicodeDecodeError:
        is_text = False
    parts = {
        "query": sorted(
            {name for name, _ in parse_qsl(exchange.query, keep_blank_values=True)} - {*volatile}
        ),
        "content_type": body and kind.partition(";")[0].strip().lower(),
        "accept": headers.get("accept", "").removeprefix("*/*"),
        "accept_language": headers.get("accept-language", "").removeprefix("*"),
        # A client picks a new boundary for each upload.
        "body_digest": not is_text and digest_bytes(body.replace(boundary.encode(errors="replace"), b"")),
    }
    return {name: value for name, value in parts.items() if value}
