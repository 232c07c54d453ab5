"""Accept one sandbox slot's connections, and dispatch its requests to the gateway's routes."""

import asyncio
import re
import select
import socket
import ssl
from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from hmac import compare_digest

from msgspec.structs import replace

from seatrial.core.case import Case
from seatrial.core.errors import PlatformError
from seatrial.core.ports import AgentResult, GatewaySockets, Toolbox
from seatrial.core.trace import Event, Gap, Trace
from seatrial.gateway.hosts import Hosts, distrusted
from seatrial.gateway.http import MAX_BODY, Connection, Exchange, Multiplexer
from seatrial.gateway.names import answer_query
from seatrial.gateway.recorder import OverLimit, TrialRecorder
from seatrial.providers.upstream import Upstream

Route = Callable[[Exchange, TrialRecorder], Awaitable[None]]
"""Answers the requests under one first path segment. A `PlatformError` ends the trial as `platform`."""

TrialEndHook = Callable[[TrialRecorder], None]
"""Runs when a trial's calls have all ended, before its trace is made."""

ANY_PATH = "*"
"""The key of the route that takes what no other does."""

TUNNEL = "/CONNECT"
"""The key of the route for a proxy's tunnels. No path segment can equal it."""

MAX_CONNECTIONS = 1024
MAX_IN_FLIGHT = 4 * MAX_BODY
GRACE_SECONDS = 2.0
"""How long calls that are under way may go on once the agent has ended."""

_FULL_ADDRESS = re.compile(r"(https?://[^/]*)(.*)", re.IGNORECASE)
_LOST_PATH = Gap(
    "transcript",
    "A request reached the gateway without the path that is in its service's variable, so it was not served. "
    "Have the agent add its own path to that address, which `urljoin` with a leading slash does not do.",
)


class SlotListener:
    """Serve one trial at a time, between `begin` and `finish`."""

    def __init__(
        self,
        slot: GatewaySockets,
        routes: Mapping[str, Route],
        hosts: Hosts,
        upstream: Upstream,
        end_hooks: Sequence[TrialEndHook],
    ) -> None:
        self.had_stray_request = False
        """Whether a request came while nothing was being served."""
        self._is_import = False
        self._slot = slot
        self._routes = routes
        self._hosts = hosts
        self._upstream = upstream
        self._end_hooks = end_hooks
        self._prefix = slot.prefix.encode()
        self._recorder: TrialRecorder | None = None
        self._connections: dict[int, Connection] = {}
        self._tasks: dict[Exchange, asyncio.Task[None]] = {}
        self._in_flight = 0
        self.on_database: Callable[[socket.socket], None] | None = None
        self._loop = asyncio.get_running_loop()
        self._used: dict[str, bool] = {}
        """By each name that this trial began TLS with, whether it went on to send a request."""
        # Copies, so that the slot may close its own whenever it likes.
        self._listener = slot.listener.dup()
        others: list[socket.socket] = [each.dup() for each in getattr(slot, "host_sockets", ())]
        self._bound = {each.fileno(): each for each in (self._listener, *others)}
        self._sockets = select.poll()
        for descriptor, bound in self._bound.items():
            bound.setblocking(False)
            self._sockets.register(bound, select.POLLIN)
            self._loop.add_reader(descriptor, self._on_ready, bound)

    def begin(self, case: Case, repeat: int, toolbox: Toolbox, step_limit: int) -> TrialRecorder:
        self._recorder = None
        self._drain()
        self._close_busy_connections()
        self._used.clear()
        self._recorder = TrialRecorder(self._slot, self._upstream, case, repeat, toolbox, step_limit)
        return self._recorder

    def begin_import(self, case: Case, toolbox: Toolbox, step_limit: int) -> TrialRecorder:
        """Serve an import in place of a trial. It has begun already, so requests that are waiting are its own."""
        self._is_import = True
        self._recorder = TrialRecorder(self._slot, self._upstream, case, 0, toolbox, step_limit)
        return self._recorder

    async def finish(self, outcome: AgentResult) -> Trace:
        recorder = self._recorder
        assert recorder, "finish() follows begin()"
        recorder.running = False
        self._drain()
        self._recorder = None
        self._close_busy_connections()
        if self._tasks:
            # An agent that was stopped is not waited for, but each call gets far enough to be recorded.
            patience = GRACE_SECONDS if outcome.ending == "completed" else 0.05
            await asyncio.wait(self._tasks.values(), timeout=patience)
            await self._cancel_calls()
        for hook in self._end_hooks:
            try:
                hook(recorder)
            except PlatformError as error:
                recorder.fail(str(error))
        trace = recorder.trace(outcome)
        missed = self._hosts.missed(trace.events) if trace.events else []
        if self._used and outcome.ending not in ("timeout", "limit"):
            unused = [name for name, used in self._used.items() if not used]
            missed += map(distrusted, recorder.scrubber.data(unused))
        if missed and trace.ending == "crashed":  # The sandbox is the likely cause, and not the agent.
            trace = replace(trace, ending="platform", detail=f"{missed[0].reason} {trace.detail}")
        return replace(trace, gaps=(*trace.gaps, *missed)) if missed else trace

    def fail(self, detail: str) -> None:
        """End the trial, if one is running, as a failure of the platform."""
        if self._recorder:
            self._recorder.fail(detail)

    async def close(self) -> None:
        if self._listener.fileno() < 0:
            return
        for descriptor, bound in self._bound.items():
            self._loop.remove_reader(descriptor)
            bound.close()
        for connection in list(self._connections.values()):
            connection.close()
        await self._cancel_calls()

    async def _cancel_calls(self) -> None:
        if self._tasks:
            for task in self._tasks.values():
                task.cancel()
            await asyncio.wait(self._tasks.values(), timeout=GRACE_SECONDS)

    def _drain(self) -> None:
        for descriptor, _ in self._sockets.poll(0):
            if connection := self._connections.get(descriptor):
                connection.read()
            elif bound := self._bound.get(descriptor):
                self._on_ready(bound)

    def _close_busy_connections(self) -> None:
        """Close all but idle connections, so that no request passes from one trial to the next."""
        for connection in list(self._connections.values()):
            if not connection.idle:
                connection.close()

    def _on_ready(self, bound: socket.socket) -> None:
        if bound is self._listener or bound.type == socket.SOCK_STREAM:
            self._accept(bound)
        else:
            self._answer_lookups(bound)

    def _answer_lookups(self, names: socket.socket) -> None:
        with suppress(OSError):
            for _ in range(MAX_CONNECTIONS):
                query, asker = names.recvfrom(1024)
                reply, refused = answer_query(query, self._hosts.resolve)
                if refused and self._recorder:
                    self._recorder.observe(Event("connection", refused))
                if reply:
                    names.sendto(reply, asker)

    def _accept(self, listener: socket.socket) -> None:
        address = ("", 0) if listener is self._listener else listener.getsockname()
        for _ in range(4 * MAX_CONNECTIONS):
            try:
                client, _ = listener.accept()
            except BlockingIOError:
                return
            except ConnectionError:
                continue
            except OSError as error:
                if self._recorder:
                    self._recorder.fail(f"The gateway could not accept a connection: {error}")
                return
            connection = Connection(client, self, address[0])
            connection.on_database = self.on_database
            self._connections[connection.descriptor] = connection
            self._sockets.register(client, select.POLLIN)
            if approved := self._hosts.tunnels.get(address):
                connection.lead_to(f"{approved}:{address[1]}")
            connection.read()
            if len(self._connections) > MAX_CONNECTIONS:
                self._refuse(connection, f"more than {MAX_CONNECTIONS} connections")

    def secure(self, client: socket.socket, host: str) -> ssl.SSLSocket:
        return self._hosts.authority.secure(client, host)

    def tls_context(self, host: str) -> ssl.SSLContext:
        return self._hosts.authority.context_for(host)

    def multiplex(self, connection: Connection) -> Multiplexer:
        from seatrial.gateway.http2 import Http2

        return Http2(connection)

    def on_close(self, connection: Connection) -> None:
        if connection.tls and not connection.has_requests:
            self._used.setdefault(connection.tls.server_hostname or "", False)
        self._sockets.unregister(connection.descriptor)
        del self._connections[connection.descriptor]

    def on_large_read(self, connection: Connection) -> None:
        if self._in_flight + sum(each.buffered for each in self._connections.values()) > MAX_IN_FLIGHT:
            self._refuse(connection, f"more than {MAX_IN_FLIGHT >> 20} MB of requests")

    def _refuse(self, connection: Connection, excess: str) -> None:
        connection.close()
        if self._recorder:
            self._recorder.stop(f"The agent had {excess} open to the gateway at once.")

    def on_request(self, connection: Connection, exchange: Exchange) -> None:
        exchange.is_last = self._is_import  # A client's idle connection is a socket that trials cannot share.
        if connection.tls:
            self._used[connection.tls.server_hostname or ""] = True
        if connection.host:
            named = exchange.headers.get("host") or connection.host
            exchange.origin = f"{'https' if connection.tls else 'http'}://{named}"
        self._in_flight += len(exchange.body)
        self._tasks[exchange] = self._loop.create_task(self._serve(exchange, self._recorder))

    async def _serve(self, exchange: Exchange, recorder: TrialRecorder | None) -> None:
        try:
            route = self._route(exchange)
            if route is None:
                if recorder and exchange.method != "CONNECT" and ANY_PATH in self._routes:
                    recorder.observe(_LOST_PATH)
                await exchange.send_json(404, {"error": "The gateway has no such path."})
            elif recorder is None:
                self.had_stray_request = True
                await exchange.send_json(409, {"error": "No trial is running."})
            else:
                await _guarded(route, exchange, recorder)
        finally:
            self._in_flight -= len(exchange.body)
            del self._tasks[exchange]
            exchange.release()

    def _route(self, exchange: Exchange) -> Route | None:
        if exchange.method == "CONNECT":
            return self._routes.get(TUNNEL) if self._is_agent(exchange) else None
        if exchange.origin:
            return self._hosts
        if not exchange.path.startswith("/") and (address := _FULL_ADDRESS.fullmatch(exchange.path)):
            # The client takes us for its proxy, even on the way to the gateway's own paths.
            exchange.path = address[2] or "/"
            if not (self._prefix and exchange.path.encode().startswith(self._prefix)):
                exchange.origin = address[1]
                return self._hosts if self._is_agent(exchange) else None
        length = len(self._prefix)
        if not compare_digest(exchange.path[:length].encode(), self._prefix):
            return None
        exchange.path = exchange.path[length:]
        return self._routes.get(exchange.path[1:].partition("/")[0]) or self._routes.get(ANY_PATH)

    def _is_agent(self, exchange: Exchange) -> bool:
        login = exchange.headers.get("proxy-authorization", "").partition(" ")[2].encode()
        return not self._prefix or compare_digest(login, b64encode(b"agent:" + self._prefix[1:]))


async def _guarded(route: Route, exchange: Exchange, recorder: TrialRecorder) -> None:
    try:
        await route(exchange, recorder)
    except OverLimit:
        pass
    except PlatformError as error:
        recorder.fail(str(error))
    except Exception as error:
        recorder.fail(f"The gateway failed on {exchange.method} {exchange.path}: {error!r}")
