"""Record each trial's model calls, or answer them from a recording."""

import asyncio

from msgspec.structs import replace

from seatrial.core.base import Json, digest
from seatrial.core.errors import PlatformError
from seatrial.core.text import some_of
from seatrial.gateway.recorder import TrialRecorder
from seatrial.gateway.relay import KEPT_REQUESTS, RelayedCall, live
from seatrial.providers.api import Reply
from seatrial.providers.call import Answer
from seatrial.providers.recording import RecordedCall, Recording, differences, identity, recorded_call
from seatrial.providers.secrets import Scrubber

_DIFFERENCES_SHOWN = 3
_UNANSWERED = 0
"""The status of a call whose trial ended first."""


class RecordingSource:
    """Call the provider, and save each trial's calls when it ends."""

    def __init__(self, recording: Recording, scrubber: Scrubber) -> None:
        self._recording = recording
        self._scrubber = scrubber
        """A replay matches by digest, so a request's text can lose all that the store's would."""
        self._calls: dict[TrialRecorder, list[RecordedCall]] = {}

    async def answer(self, call: RelayedCall) -> Answer:
        try:
            answer = await live(call)
        except asyncio.CancelledError:
            self._keep(call, Answer(_UNANSWERED, {}, b"", Reply()))
            raise
        self._keep(call, answer)
        return answer

    def _keep(self, call: RelayedCall, answer: Answer) -> None:
        recorder = call.recorder
        recorded = recorded_call(call.request, answer, recorder.trace_scrubber)
        recorded = replace(
            recorded,
            request=self._scrubber.data(recorded.request)
            if recorder.request_bytes <= KEPT_REQUESTS
            else None,
            at_ms=round(call.sent_at_ms, 1),
            duration_ms=round(recorder.clock.now_ms - call.sent_at_ms, 1),
        )
        self._calls.setdefault(recorder, []).append(recorded)

    def end(self, recorder: TrialRecorder) -> None:
        calls = sorted(self._calls.pop(recorder, []), key=lambda recorded: recorded.at_ms)
        self._recording.save(self._recording.trial_file(recorder.case.id, recorder.repeat), calls)


class ReplaySource:
    """Give each recorded reply once, to the same request in the same case and repeat."""

    def __init__(self, recording: Recording, timeout: float) -> None:
        self._recording = recording
        self._timeout = timeout
        self._unused: dict[TrialRecorder, list[RecordedCall]] = {}
        self._used: dict[TrialRecorder, list[RecordedCall]] = {}

    async def answer(self, call: RelayedCall) -> Answer:
        recorder = call.recorder
        if recorder not in self._unused:
            self._unused[recorder] = self._recording.load(
                self._recording.trial_file(recorder.case.id, recorder.repeat)
            )
        unused = self._unused[recorder]
        asked = identity(call.request, recorder.trace_scrubber)
        wanted = digest(asked)
        recorded = next((recorded for recorded in unused if recorded.digest == wanted), None)
        if recorded is None:
            raise PlatformError(f"{_mismatch(unused, asked)} Record the run again with --record.")
        unused.remove(recorded)
        if recorded.status == _UNANSWERED:
            call.sending()
            await asyncio.Event().wait()
        self._used.setdefault(recorder, []).append(recorded)
        call.skipped_ms = recorded.duration_ms
        answer = recorded.answer()
        if answer.streamed:
            await call.start_stream(answer.status, answer.headers)
            await call.stream(answer.body)
        return answer

    def end(self, recorder: TrialRecorder) -> None:
        """Add the time that the calls took when recorded, so that a slow agent does not pass as fast."""
        self._unused.pop(recorder, None)
        recorder.timeout_ms = (recorder.case.timeout or self._timeout) * 1000
        reached = 0.0
        for recorded in sorted(self._used.pop(recorder, []), key=lambda recorded: recorded.at_ms):
            ended = recorded.at_ms + recorded.duration_ms
            recorder.skipped_ms += max(ended - max(recorded.at_ms, reached), 0)
            reached = max(reached, ended)


def _mismatch(unused: list[RecordedCall], asked: Json) -> str:
    if not unused:
        return "The recording holds no further model call for this case and repeat."
    nearest = min(
        ([each.in_words for each in differences(recorded.request, asked)] for recorded in unused[:20]),
        key=len,
    )
    listed = some_of(nearest, _DIFFERENCES_SHOWN, "; ") or "its recorded digest is not that of its text"
    return f"A model request differs from the recording: {listed}."
