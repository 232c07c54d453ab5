"""Answer a proxy's CONNECT: with a tunnel to a host that the suite has approved, or in a served host's place."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress

import msgspec

from seatrial.core.errors import PlatformError
from seatrial.core.ports import ToolReply
from seatrial.core.tools import parse_host
from seatrial.core.trace import Event, Gap
from seatrial.gateway.hosts import Hosts
from seatrial.gateway.http import Exchange
from seatrial.gateway.recorder import TrialRecorder
from seatrial.gateway.tools import call_tool

CONNECT_SECONDS = 10
_MODEL_HOST = re.compile(
    r"(^|[.-])(openai|anthropic|generativelanguage|aiplatform|bedrock(-agent)?-runtime|openrouter|mistral|groq"
    r"|cohere|together|deepseek|fireworks|perplexity|cerebras|sambanova|deepinfra|moonshot|dashscope|githubcopilot"
    r"|ollama|litellm|vllm|llm|inference)[.-]"
    r"|(^|\.)(api\.[xz]\.ai|ai\.azure\.com|router\.huggingface\.co|models\.github\.ai|ai-gateway\.vercel\.sh)$",
    re.IGNORECASE,
)
_Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Tunnels:
    def __init__(self, approved: Mapping[tuple[str, int], str], hosts: Hosts) -> None:
        """`approved` has the tool that approves each host and port."""
        self._names, self._hosts = approved, hosts
        self.variables = dict.fromkeys(("HTTPS_PROXY", "https_proxy") if self._names else (), "{proxy}")

    async def __call__(self, exchange: Exchange, recorder: TrialRecorder) -> None:
        address = None
        with suppress(ValueError):
            address = parse_host(exchange.path)
        name = self._names.get(address) if address else None
        if address and not name and self._hosts.serves(*address):
            exchange.stand_in_for(address[0])
            return
        if not (address and name) or (
            name in recorder.case.tools and not recorder.case.tools[name].connect_to
        ):
            refusal = f"The suite has not approved {exchange.path}."
            if self._names:
                await call_tool(recorder, f"CONNECT {exchange.path}", b"{}", refusal)
            else:  # As where it is the name's lookup that is refused.
                recorder.observe(Event("connection", exchange.path[:300].removesuffix(":443")))
            await exchange.send_json(403, {"error": refusal})
            return
        with ExitStack() as stack:
            ends: list[_Streams] = []

            async def connect() -> ToolReply:
                ends.append(await _open(*address))
                stack.callback(ends[0][1].close)
                return ToolReply("connected")

            await call_tool(
                recorder, name, msgspec.json.encode({"host": address[0], "port": address[1]}), answer=connect
            )
            if _MODEL_HOST.search(address[0]):
                recorder.has_unseen_cost = True
                recorder.observe(_unread_model(name, address[0]))
            if client := exchange.take_socket():
                near = await asyncio.open_connection(sock=client)
                stack.callback(near[1].close)
                await _join(near, ends[0], exchange)


def _unread_model(tool: str, host: str) -> Gap:
    return Gap(
        "transcript",
        f"The tool {tool!r} connects to {host}, which serves models. The connection is encrypted, so their cost "
        "and the tool calls that they asked for are unknown. Reach it as a provider, as with OPENAI_BASE_URL, "
        "or with `forward_to` in place of `connect_to`.",
    )


async def _open(host: str, port: int) -> _Streams:
    try:
        return await asyncio.wait_for(asyncio.open_connection(host, port), CONNECT_SECONDS)
    except (OSError, TimeoutError) as error:
        raise PlatformError(f"No answer from {host}:{port}: {str(error) or type(error).__name__}") from None


async def _join(near: _Streams, far: _Streams, exchange: Exchange) -> None:
    """Copy both ways until either side closes, or the trial ends."""
    work = (_copy(near[0], far[1]), _copy(far[0], near[1]), exchange.closed())
    tasks = [asyncio.create_task(each) for each in work]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while (chunk := await reader.read(1 << 16)) and not writer.is_closing():
            writer.write(chunk)
            await writer.drain()
