"""Open the listening socket and run the server with uvicorn."""

import os
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack

import uvicorn
from fastapi import FastAPI

from seatrial.core.errors import InputError
from seatrial.runner import block_on
from seatrial.server.app import create_app
from seatrial.server.guard import is_loopback
from seatrial.server.registry import Registry
from seatrial.server.site import Site
from seatrial.server.warming import background_warming
from seatrial.store.store import Store
from seatrial.team.processes import require_team_extra, set_up_logs
from seatrial.team.workers import monitor


def serve(
    store: Store,
    registry: Registry,
    host: str,
    port: int,
    *,
    sign_in: bool,
    rate_limit: int,
    say: Callable[[str], None],
) -> None:
    """Serve the API and the dashboard until Ctrl-C or SIGTERM."""
    set_up_logs()
    with listen(host, port) as listener, background_warming(store):
        address, port = listener.getsockname()[:2]
        site = Site(store, registry, sign_in=sign_in or not is_loopback(address), rate_limit=rate_limit)
        server = server_for(create_app(site))
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        say(f"The dashboard is at {url} and the API is described at {url}/docs")
        if site.sign_in:
            say("Sign in with a token from `seatrial token create`. Beyond this machine, put TLS in front.")
        # Uvicorn raises the signal again once it has stopped, which would skip the tidying up here.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        block_on(_serve_monitored(server, listener, store))


async def _serve_monitored(server: uvicorn.Server, listener: socket.socket, store: Store) -> None:
    with ExitStack() as stack:
        if os.environ.get(monitor.VARIABLE):
            require_team_extra()
            from seatrial.server.automation.metrics import StoreMetrics

            stack.enter_context(monitor.monitored(store, StoreMetrics(store.db)))
        await server.serve([listener])


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error}. Give another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_for(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        server_header=False,
        ws_max_size=4096,
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)
