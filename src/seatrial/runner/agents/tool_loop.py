"""Run the tool loop of a `model` agent, as a client of the gateway like any other agent."""

import asyncio
import os
import re
import socket
from collections.abc import Callable, Mapping
from time import monotonic
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from seatrial.core.agent import Agent
from seatrial.core.base import Json, as_text
from seatrial.core.errors import PlatformError
from seatrial.core.ports import AgentResult, TaskInput
from seatrial.core.tools import Signature
from seatrial.core.trace import Ending, RequestedCall
from seatrial.providers.api import BROKEN_STOPS, CUT_STOPS, FULL_CONTEXT_STOP, Body, Reply
from seatrial.providers.base import NOT_RELAYED, Prompt, ProviderApi, tool_name_problem
from seatrial.providers.client import worked_around
from seatrial.providers.decoding import decode, mapping
from seatrial.providers.retry import describe
from seatrial.providers.transport import open_session
from seatrial.sandbox.forking import allow_many_files

_TOKEN_LIMIT = re.compile(r"max_?(output|completion)?_?tokens", re.IGNORECASE)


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
    """If a call failed, the gateway decides whether that was the provider's failure."""

    def __init__(self, detail: str, ending: Ending = "crashed") -> None:
        super().__init__(detail)
        self.ending = ending


class ModelSlot:
    on_log: Callable[[bytes], None] | None = None

    def __init__(self, agent: Agent, api: ProviderApi, http: aiohttp.ClientSession) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.prefix = f"/{os.urandom(16).hex()}"
        self._gateway = f"http://127.0.0.1:{self.listener.getsockname()[1]}{self.prefix}"
        self._agent, self._api, self._http = agent, api, http
        self._work: asyncio.Task[str] | None = None
        self._stop: tuple[Ending, str] | None = None
        self._workarounds: frozenset[str] = frozenset()
        self._remark = ""

    def watch(self, observe: Callable[..., None]) -> None:
        """A model acts only through the gateway, so there is nothing more to see."""

    async def run(self, task_input: TaskInput) -> AgentResult:
        started, self._stop = monotonic(), None
        self._workarounds, self._remark = frozenset(), ""  # So that a trial's calls depend on no earlier one.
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
            return AgentResult(error.ending, latency, detail=str(error))
        if error:
            return AgentResult("platform", latency, detail=f"The tool loop failed: {error!r}")
        return AgentResult("completed", latency, work.result(), detail=self._remark)

    def stop(self, ending: Ending, detail: str) -> None:
        self._stop = self._stop or (ending, detail)
        if self._work:
            self._work.cancel()

    async def _converse(self, task: TaskInput) -> str:
        rule = self._api.tool_names_for((self._agent.model or "").partition(":")[2])
        if problem := tool_name_problem(self._api.name, rule, (tool.name for tool in task.tools)):
            raise _ModelFailed(problem, "platform")
        history = _opening(self._agent, task)
        while True:
            while (reply := await self._ask(history, task)).requested or reply.stop_reason == "pause_turn":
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
        name, options = model.partition(":")[2], self._agent.options
        prompt = Prompt(name, history, task.tools, options=options, workarounds=self._workarounds)
        request = self._api.compose(prompt)
        if request.format is NOT_RELAYED:
            raise PlatformError(f"POST {request.path} is not among the `routes` of {self._api.name}.")
        path = self._api.gateway_path + request.path + (request.query and f"?{request.query}")
        status, body = await self._post(path, msgspec.json.encode(request.body), request.headers)
        reply = request.format.read_whole(status, body)
        if again := worked_around(self._api, prompt, status, reply):
            self._workarounds = again.workarounds
            return await self._ask(history, task)
        if reply.error:
            raise _ModelFailed(f"{model} failed: {status} {describe(reply.error)}")
        self._require_whole(reply, request.body or {})
        history.append(request.format.assistant_message(decode(body), reply))
        return reply

    def _require_whole(self, reply: Reply, sent: Body) -> None:
        """Never run the tool calls of a reply that was cut short, as their arguments may be incomplete."""
        stopped = f"The reply of {self._agent.model} stopped with {reply.stop_reason!r}"
        if reply.stop_reason in BROKEN_STOPS:
            raise _ModelFailed(f"{stopped}, so the provider did not finish it.", "platform")
        if reply.stop_reason == FULL_CONTEXT_STOP:
            raise _ModelFailed(f"{stopped}: the conversation is too long for the model.", "limit")
        if reply.stop_reason not in CUT_STOPS:
            return
        cut = f"{stopped}, and is cut short. Raise its limit of tokens under the agent's `options`."
        if _has_limit(sent) and not _has_limit(self._agent.options):
            raise _ModelFailed(f"{cut} The limit was Seatrial's default.", "platform")
        if reply.requested or not reply.text:
            raise _ModelFailed(cut, "limit")
        self._remark = cut  # The agent's author may want no more than the start, such as a label.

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


def _has_limit(fields: Mapping[str, Json]) -> bool:
    names = [*fields, *(name for value in fields.values() for name in mapping(value))]
    return any(map(_TOKEN_LIMIT.fullmatch, names))


def _opening(agent: Agent, task: TaskInput) -> list[Body]:
    parts = [
        agent.system,
        task.now and f"Current time: {task.now}",
        task.context and f"Context: {as_text(task.context)}",
    ]
    system = "\n\n".join(part for part in parts if part)
    messages = task.messages or [{"role": "user", "content": task.input}]
    return [{"role": "system", "content": system}, *messages] if system else list(messages)
