"""A gateway with one slot listener, and stand-ins for the sandbox and the world on either side of it."""

import asyncio
import socket

import aiohttp

from seatrial.core.case import Case
from seatrial.core.errors import PlatformError
from seatrial.core.ports import AgentResult, ToolReply, ToolSchema
from seatrial.core.suite import Suite
from seatrial.gateway.gateway import Gateway


class Slot:
    prefix = "/secret"

    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.stops = []

    def stop(self, ending, detail):
        self.stops.append(ending)


class Toolbox:
    schemas = tuple(ToolSchema(name, "", {}) for name in ("echo", "slow", "broken", "a/b c"))

    async def call(self, name, args):
        if name == "broken":
            raise PlatformError("The mock is broken.")
        if name == "slow":
            await asyncio.sleep(args.get("seconds", 0.05))
        if name not in [schema.name for schema in self.schemas]:
            return ToolReply(error="No such tool.", declared=False)
        return ToolReply(result=args)


class Harness:
    """Use as `async with Harness(environ) as harness`. A trial has begun on entry."""

    def __init__(self, environ, secrets=(), suite=None, **options):
        self.gateway = Gateway(Suite(name="s", cases=(), **suite or {}), environ, secrets, **options)
        self.slot = Slot()
        self.address = self.slot.listener.getsockname()
        self.url = f"http://127.0.0.1:{self.address[1]}{self.slot.prefix}"

    async def __aenter__(self):
        self.listener = self.gateway.open_listener(self.slot)
        self.session = aiohttp.ClientSession()
        self.begin()
        return self

    async def __aexit__(self, *_):
        await self.session.close()
        await self.gateway.close()
        self.slot.listener.close()

    def begin(self, case="case", repeat=0, step_limit=1000):
        self.recorder = self.listener.begin(Case(id=case, input="hi"), repeat, Toolbox(), step_limit)

    async def finish(self, ending="completed", latency_ms=1.0, **fields):
        return await self.listener.finish(AgentResult(ending, latency_ms, **fields))

    async def post(self, path, body=None, method="POST", **options):
        """The response, with its whole body as `.data`."""
        async with self.session.request(method, self.url + path, json=body, **options) as response:
            response.data = await response.read()
            return response

    async def chat(self, content="hi", **fields):
        body = {"model": "gpt-4o", "messages": [{"role": "user", "content": content}]} | fields
        return await self.post("/openai/v1/chat/completions", body)
