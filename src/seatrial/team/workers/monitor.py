"""Serve health checks and metrics on a separate port, which need not be public."""

import asyncio
import json
import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TYPE_CHECKING, Any

from seatrial.core.errors import InputError, PlatformError
from seatrial.store.store import Store

if TYPE_CHECKING:
    from prometheus_client.registry import Collector

VARIABLE = "SEATRIAL_MONITOR"
_SECONDS = 4

_log = logging.getLogger("seatrial.monitor")


class _Probe:
    """Runs a check in a thread. One that hangs is not restarted, since a client may retry for minutes."""

    def __init__(self, check: Callable[[], object]) -> None:
        self._check = check
        self._outcome: Future[bool] | None = None

    def start(self) -> "Future[bool]":
        if self._outcome is None or self._outcome.done():
            self._outcome = Future()
            threading.Thread(target=self._run, args=[self._outcome], daemon=True).start()
        return self._outcome

    def _run(self, outcome: "Future[bool]") -> None:
        try:
            self._check()
        except Exception as error:
            _log.warning("A health check failed: %s", error)
            outcome.set_result(False)
        else:
            outcome.set_result(True)


class _Monitor(ThreadingHTTPServer):
    def __init__(self, host: str, port: int, store: Store, collectors: "tuple[Collector, ...]") -> None:
        from prometheus_client import CollectorRegistry, ProcessCollector

        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self._metrics = CollectorRegistry()
        ProcessCollector(registry=self._metrics)
        for collector in collectors:
            self._metrics.register(collector)
        loop = asyncio.get_running_loop()
        alive = {"process": _Probe(lambda: asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result())}
        stores = {
            "database": _Probe(lambda: store.list_runs(limit=1)),
            "artifacts": _Probe(lambda: store.artifacts.put("health", b"")),
        }
        self._probes = {"/health": alive, "/ready": alive | stores}

    def answer(self, path: str) -> tuple[int, str, bytes]:
        from prometheus_client import generate_latest

        if path in self._probes:
            outcomes = {name: probe.start() for name, probe in self._probes[path].items()}
            wait(outcomes.values(), _SECONDS)
            found = {name: each.done() and each.result() for name, each in outcomes.items()}
            return 200 if all(found.values()) else 503, "application/json", json.dumps(found).encode()
        if path != "/metrics":
            return 404, "text/plain", b"Ask for /health, /ready or /metrics.\n"
        try:
            return 200, "text/plain; version=0.0.4; charset=utf-8", generate_latest(self._metrics)
        except PlatformError:
            return 503, "text/plain", b"The store cannot be read.\n"


class _Handler(BaseHTTPRequestHandler):
    server: _Monitor
    timeout = 10

    def do_GET(self) -> None:
        status, kind, body = self.server.answer(self.path.partition("?")[0])
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def monitored(store: Store, *collectors: "Collector") -> Iterator[None]:
    """Serve the checks if SEATRIAL_MONITOR is set. Enter it in the event loop that `/health` should watch."""
    if not (address := os.environ.get(VARIABLE, "").strip()):
        yield
        return
    host, _, port = address.rpartition(":")
    try:
        monitor = _Monitor(host.strip("[]") or "127.0.0.1", int(port), store, collectors)
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot listen on {VARIABLE}={address}: {error}. Give a free HOST:PORT.") from None
    with monitor:
        threading.Thread(target=monitor.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield
        finally:
            monitor.shutdown()
