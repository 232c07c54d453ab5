"""From an address to a running server."""

import socket

import uvicorn
from fastapi import FastAPI

from seatrial.core.errors import InputError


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
        app, log_level="warning", server_header=False, ws_max_size=4096, timeout_graceful_shutdown=5
    )
    return uvicorn.Server(config)
