"""Read and answer requests on a connection that speaks HTTP/2. Importing this is slow."""

from collections.abc import Mapping
from contextlib import suppress

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError
from h2.settings import SettingCodes

from seatrial.gateway.http import MAX_BODY, MAX_HEAD, MAX_UNANSWERED, Connection, Exchange

_WINDOW = 1 << 24
"""Wide enough that a client need not wait for us in the middle of a request."""


class Http2:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.state = H2Connection(H2Configuration(client_side=False))
        self.streams: dict[int, _Stream] = {}
        self._bodies: dict[int, bytearray] = {}
        """Those of the requests that are still arriving."""
        self.state.initiate_connection()
        self.state.update_settings(
            {
                SettingCodes.INITIAL_WINDOW_SIZE: _WINDOW,
                SettingCodes.MAX_CONCURRENT_STREAMS: MAX_UNANSWERED,
                SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEAD,
            }
        )
        self.state.increment_flow_control_window(_WINDOW)

    @property
    def unfinished(self) -> int | None:
        return sum(map(len, self._bodies.values())) if self._bodies else None

    def feed(self, data: bytes) -> bool:
        try:
            for event in self.state.receive_data(data):
                self._handle(event)
        except ProtocolError:
            return False
        finally:
            self.flush()
        return True

    def flush(self) -> None:
        self.connection.send_soon(self.state.data_to_send())

    def _handle(self, event: events.Event) -> None:
        if isinstance(event, events.RequestReceived):
            headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in event.headers}
            self.streams[event.stream_id] = _Stream(self, event.stream_id, headers)
            self._bodies[event.stream_id] = bytearray()
        elif isinstance(event, events.DataReceived):
            stream, body = self.streams[event.stream_id], self._bodies[event.stream_id]
            body += event.data
            if stream.too_large or len(body) > MAX_BODY:
                stream.too_large = True
                body.clear()
            with suppress(ProtocolError):  # The same read held the client's goodbye.
                self.state.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, events.StreamEnded):
            stream = self.streams[event.stream_id]
            stream.body = bytes(self._bodies.pop(event.stream_id))
            self.connection.hand_over(stream)
        elif isinstance(event, events.StreamReset):
            self._bodies.pop(event.stream_id, None)
            self.streams.pop(event.stream_id, None)


class _Stream(Exchange):
    def __init__(self, session: Http2, number: int, headers: dict[str, str]) -> None:
        plain = {name: value for name, value in headers.items() if not name.startswith(":")}
        plain.setdefault("host", headers.get(":authority", ""))
        super().__init__(session.connection, headers[":method"], headers.get(":path", ""), plain, True)
        self._session, self._number = session, number

    @property
    def abandoned(self) -> bool:
        return super().abandoned or self._number not in self._session.streams

    async def send(self, status: int, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        headers = {"content-type": "application/json"} if headers is None else headers
        await self.start_stream(status, {**headers, "content-length": str(len(body))})
        await self.stream(b"" if self.method == "HEAD" else body)
        await self.end_stream()

    async def start_stream(self, status: int, headers: Mapping[str, str]) -> None:
        fields = [(name, value.encode(errors="replace")) for name, value in headers.items()]
        with suppress(ProtocolError):  # Here and below, the client has closed the stream.
            self._session.state.send_headers(self._number, [(":status", b"%d" % status), *fields])
        self._session.flush()

    async def stream(self, chunk: bytes) -> None:
        state, sent = self._session.state, 0
        with suppress(ProtocolError):
            while sent < len(chunk) and not self.abandoned:
                room = min(state.local_flow_control_window(self._number), state.max_outbound_frame_size)
                if room <= 0 or self._connection.is_backed_up:
                    await self._connection.wait()
                    continue
                state.send_data(self._number, chunk[sent : sent + room])
                self._session.flush()
                sent += room

    async def end_stream(self) -> None:
        with suppress(ProtocolError):
            self._session.state.end_stream(self._number)
        self._session.flush()
        self.answered = True

    def take_socket(self) -> None:
        """A stream has no socket of its own, so it cannot carry a tunnel."""

    def release(self) -> None:
        if not self.answered:
            with suppress(ProtocolError):
                self._session.state.reset_stream(self._number, ErrorCodes.INTERNAL_ERROR)
            self._session.flush()
        self._session.streams.pop(self._number, None)
        self.answered = True  # The connection's other streams go on.
        super().release()
