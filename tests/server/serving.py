"""A real server on loopback, in a thread of the test's process."""

import secrets
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from websockets.sync.client import connect

from seatrial.server.app import create_app
from seatrial.server.registry import read_registry
from seatrial.server.serving import listen, server_for
from seatrial.server.site import Site
from seatrial.store.store import open_store
from seatrial.team import tokens


class Served:
    def __init__(self, stack, app, port):
        self._stack = stack
        self.app, self.site, self.store = app, app.state.site, app.state.site.store
        self.url = f"http://127.0.0.1:{port}"
        self.http = self._client()

    def token(self, role, team="default"):
        return tokens.create(self.store.of_team(team).db, f"{role}-{secrets.token_hex(4)}", role).secret

    def client(self, role, team="default"):
        return self._client(authorization=f"Bearer {self.token(role, team)}")

    def socket(self, path, **headers):
        return connect(f"ws{self.url.removeprefix('http')}{path}", additional_headers=headers, proxy=None)

    def _client(self, **headers):
        client = httpx.Client(base_url=self.url, headers=headers, trust_env=False, timeout=60)
        return self._stack.enter_context(client)


@contextmanager
def serving(*suites, registry=None, store=None, **options):
    with ExitStack() as stack:
        opened = stack.enter_context(open_store(store))
        app = create_app(Site(opened, read_registry(opened, suites, registry), **options))
        listener = stack.enter_context(listen("127.0.0.1", 0))
        server = server_for(app)
        thread = threading.Thread(target=server.run, args=([listener],))
        served = Served(stack, app, listener.getsockname()[1])
        thread.start()
        try:
            yield served
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serve(own_settings):
    """Starts servers on the test's store, which `project.seatrial(...)` shares."""
    with ExitStack() as stack:
        yield lambda *suites, **options: stack.enter_context(serving(*suites, **options))
