"""A started sandbox, with a scripted stand-in for the gateway on each slot."""

import asyncio
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from seatrial.core.agent import Agent
from seatrial.core.ports import TaskInput
from seatrial.runner.agents.base import kind_of
from seatrial.sandbox.config import SandboxConfig

AGENT = Path(__file__).with_name("agent.py")
THIRD_PARTY = "tests.sandbox.third_party:SubprocessSandbox"
FORKING = ["namespace", "landlock", "process"]


def copy_agent(folder):
    shutil.copy(AGENT, folder)


class Served:
    def __init__(self, sandbox, slot):
        self.sandbox, self.slot = sandbox, slot
        self.requests = []
        self.connections = set()
        self.held, self.released = asyncio.Event(), asyncio.Event()

    async def run(self, input="", stop_after=60, **fields):
        timer = asyncio.get_running_loop().call_later(stop_after, self.slot.stop, "timeout", "Too slow.")
        try:
            return await self.slot.run(TaskInput(input, **fields))
        finally:
            timer.cancel()

    async def answer(self, input="", **fields):
        outcome = await self.run(input, **fields)
        assert outcome.ending == "completed", outcome
        return outcome.output

    async def handle(self, request):
        assert request.raw_path.startswith(self.slot.prefix + "/")
        path, body = request.raw_path.removeprefix(self.slot.prefix), await request.json()
        self.requests.append((path, body))
        self.connections.add(request.transport)
        if path == "/tools/hold":
            await self._hold(request)
        if path == "/tools/refuse":
            return web.json_response({"error": "Not today."}, status=400)
        if path == "/v1/chat/completions":
            return web.json_response({"choices": [{"message": body["messages"][-1]}]})
        return web.json_response({"result": body})

    async def _hold(self, request):
        await web.StreamResponse().prepare(request)
        self.held.set()
        try:
            await asyncio.Event().wait()
        finally:
            self.released.set()


@asynccontextmanager
async def serving(sandbox):
    served = Served(sandbox, await sandbox.open_slot())
    runner = web.ServerRunner(web.Server(served.handle, handler_cancellation=True), shutdown_timeout=0.01)
    await runner.setup()
    await web.SockSite(runner, served.slot.listener.dup()).start()
    try:
        yield served
    finally:
        await runner.cleanup()


@asynccontextmanager
async def started(folder, agent="agent.py:run", **settings):
    agent = Agent(agent) if isinstance(agent, str) else agent
    sandbox = kind_of(agent).host(
        SandboxConfig(**{"agent": agent, "folder": folder, "project": folder} | settings)
    )
    await sandbox.start()
    try:
        async with serving(sandbox) as served:
            yield served
    finally:
        await sandbox.close()
