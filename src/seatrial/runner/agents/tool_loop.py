"""Run the tool loop of a `model` agent, as a client of the gateway like any other agent."""

import asyncio
import os
import socket
from collections.abc import Callable, Mapping
from time import monotonic
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from seatrial.core.agent import Agent
from seatrial.core.base import as_text
from seatrial.core.errors import PlatformError
from seatrial.core.ports import AgentResult, TaskInput
from seatrial.core.tools import Signature
from seatrial.core.trace import Ending, RequestedCall
from seatrial.providers.api import Body, Reply
from seatrial.providers.base import NOT_RELAYED, Prompt, ProviderApi
from seatrial.providers.decoding import decode
from seatrial.providers.retry import describe
from seatrial.providers.transport import open_session
from seatrial.sandbox.forking import allow_many_files


class ModelHost:
    """Stands in for a sandbox. None of the user's code runs, so there is nothing to confine."""

    kind = "none"

    def __init__(self, agent: Agent, api: ProviderApi) -> None:
        self.notes: list[str] = []
        self.signatures: dict[str, Signature] = {}
        self._agent, self._api = agent, api
        self._slots: list[ModelSlot] = []
        self._http: aiohttp.ClientSession | None = None

    async def start(self) -> None:
        allow_many_files()
        self._http = open_session(aiohttp.ClientTimeout(total=None))

    async def open_slot(self) -> "ModelSlot":
        assert self._http
        try:
            self._slots.append(ModelSlot(self._agent, self._api, self._http))
        except OSError as error:
            raise PlatformError(f"Could not open a port: {error}. Try a lower --concurrency.") from error
        return self._slots[-1]

    async def close(self) -> None:
        if self._http:
            await self._http.close()
        for slot in self._slots:
            slot.listener.close()


class _ModelFailed(Exception):
    """The gateway decides whether that was the provider's failure."""


class ModelSlot:
    on_log: Callable[[bytes], None] | None = None

    def __init__(self, agent: Agent, api: ProviderApi, http: aiohttp.ClientSession) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.prefix = f"/{os.urandom(16).hex()}"
        self._gateway = f"http://127.0.0.1:{self.listener.getsockname()[1]}{self.prefix}"
        self._agent, self._api, self._http = agent, api, http
        self._work: asyncio.Task[str] | None = None
        self._stop: tuple[Ending, str] | None = None

    def watch(self, observe: Callable[..., None]) -> None:
        """A model acts only through the gateway, so there is nothing more to see."""

    async def run(self, task_input: TaskInput) -> AgentResult:
        started, self._stop = monotonic(), None
        self._work = work = asyncio.create_task(self._converse(task_input))
        try:
            await asyncio.wait([work])
        finally:
            work.cancel()
        latency = (monotonic() - started) * 1000
        error = None if work.cancelled() else work.exception()
        if self._stop:
            return AgentResult(self._stop[0], latency, detail=self._stop[1])
        if isinstance(error, _ModelFailed):
            return AgentResult("crashed", latency, detail=str(error))
        if error:
            return AgentResult("platform", latency, detail=f"The tool loop failed: {error!r}")
        return AgentResult("completed", latency, work.result())

    def stop(self, ending: Ending, detail: str) -> None:
        self._stop = self._stop or (ending, detail)
        if self._work:
            self._work.cancel()

    async def _converse(self, task: TaskInput) -> str:
        history = _opening(self._agent, task)
        while True:
            while (reply := await self._ask(history, task)).requested:
                # One by one, so that a world with state meets them in the same order every time.
                history += [await self._use_tool(call) for call in reply.requested]
            if not task.conversation:
                return reply.text
            _, body = await self._post("/turn", msgspec.json.encode({"reply": reply.text}))
            if (following := decode(body))["done"]:
                return reply.text
            history.append({"role": "user", "content": following["input"]})

    async def _ask(self, history: list[Body], task: TaskInput) -> Reply:
        """Adds the model's message to `history`."""
        model = self._agent.model or ""
        prompt = Prompt(model.partition(":")[2], history, task.tools, options=self._agent.options)
        request = self._api.compose(prompt)
        if request.format is NOT_RELAYED:
            raise PlatformError(f"POST {request.path} is not among the `routes` of {self._api.name}.")
        path = self._api.gateway_path + request.path + (request.query and f"?{request.query}")
        status, body = await self._post(path, msgspec.json.encode(request.body), request.headers)
        reply = request.format.read_whole(status, body)
        if reply.error:
            raise _ModelFailed(f"{model} failed: {status} {describe(reply.error)}")
        history.append(request.format.assistant_message(decode(body), reply))
        return reply

    async def _use_tool(self, call: RequestedCall) -> Body:
        _, body = await self._post(f"/tools/{quote(call.name, safe='')}", as_text(call.args).encode())
        answer = msgspec.json.decode(body)
        result = answer.get("result", answer)
        return {
            "role": "tool",
            "tool_call_id": call.id,
            "content": "null" if result is None else as_text(result),
        }

    async def _post(
        self, path: str, body: bytes, headers: Mapping[str, str] | None = None
    ) -> tuple[int, bytes]:
        url = URL(self._gateway + path, encoded=True)
        async with self._http.post(url, data=body, headers=headers, allow_redirects=False) as response:
            return response.status, await response.read()


def _opening(agent: Agent, task: TaskInput) -> list[Body]:
    parts = [
        agent.system,
        task.now and f"Current time: {task.now}",
        task.context and f"Context: {as_text(task.context)}",
    ]
    system = "\n\n".join(part for part in parts if part)
    messages = task.messages or [{"role": "user", "content": task.input}]
    return [{"role": "system", "content": system}, *messages] if system else list(messages)
