"""Serve a trial's mock tools over MCP, with or without the `initialize` handshake.

The address names the trial, so there are no sessions, and each message is answered with plain JSON.
"""

import shlex
import sys
from base64 import b64encode
from collections.abc import Collection
from pathlib import Path
from urllib.parse import parse_qs

import msgspec

from seatrial.core.base import Json, as_text
from seatrial.core.ports import ToolSchema
from seatrial.gateway.http import MAX_BODY, Exchange
from seatrial.gateway.recorder import TrialRecorder
from seatrial.gateway.tools import call_tool
from seatrial.providers.decoding import decode, mapping, text

HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_VERSION = "2026-07-28"

_BRIDGE = Path(__file__).parents[1] / "sandbox" / "guest" / "mcp_stdio.py"
_META = "io.modelcontextprotocol/"
_SERVER = {"name": "seatrial", "version": "1"}
_CAPABILITIES: Json = {"tools": {}}
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}  # The next case may have other tools.
_PARSE_ERROR, _INVALID_REQUEST, _NO_METHOD, _INVALID_PARAMS = -32700, -32600, -32601, -32602
_HEADER_MISMATCH, _UNSUPPORTED_VERSION = -32020, -32022


def mcp_variables() -> dict[str, str]:
    """Return the variables that lead to this server."""
    command = f"{shlex.join([sys.executable, '-IS', str(_BRIDGE)])} {{url}}/mcp"
    return {"SEATRIAL_MCP_URL": "/mcp", "SEATRIAL_MCP_COMMAND": command}


class _RpcError(Exception):
    def __init__(self, code: int, message: str, status: int = 200, **more: Json) -> None:
        self.error = {"code": code, "message": message, **more}
        self.status = status


class McpServer:
    def __init__(self, unlisted: Collection[str]) -> None:
        self._unlisted = unlisted
        """The tools that the agent has by other means."""

    async def __call__(self, exchange: Exchange, recorder: TrialRecorder) -> None:
        if exchange.method != "POST":
            await exchange.send(405, b"", {"allow": "POST"})
            return
        try:
            message = _message_of(exchange)
        except _RpcError as refusal:
            await exchange.send_json(refusal.status, {"jsonrpc": "2.0", "id": None, "error": refusal.error})
            return
        if isinstance(message, list) and message:
            replies = [(await self._reply(each, exchange, recorder))[1] for each in message]
            status, reply = 200, [each for each in replies if each]
        else:
            status, reply = await self._reply(message, exchange, recorder)
        await (exchange.send_json(status, reply) if reply else exchange.send(202, b"", {}))

    async def _reply(self, message: Json, exchange: Exchange, recorder: TrialRecorder) -> tuple[int, Json]:
        message = mapping(message)
        method, params = text(message.get("method")), mapping(message.get("params"))
        envelope = {"jsonrpc": "2.0", "id": message.get("id")}
        if method and method != "tools/call" and "id" not in message:
            return 202, None
        stateless = f"{_META}protocolVersion" in mapping(params.get("_meta"))
        refusal = _protocol_error(method, params, exchange, stateless)
        try:
            if method == "tools/call":
                result = await _call(params, recorder, refusal)
            elif refusal:
                raise refusal
            else:
                result = self._describe(method, params, stateless, exchange, recorder)
        except _RpcError as refused:
            return refused.status, envelope | {"error": refused.error}
        if stateless:
            result |= {"resultType": "complete", "_meta": {f"{_META}serverInfo": _SERVER}}
        return 200, envelope | {"result": result}

    def _describe(
        self,
        method: str,
        params: dict[str, Json],
        stateless: bool,
        exchange: Exchange,
        recorder: TrialRecorder,
    ) -> dict[str, Json]:
        match method, stateless:
            case "tools/list", _:
                asked = parse_qs(exchange.query).get("tools")
                names = ",".join(asked).split(",") if asked else None
                tools = [
                    _listed(each)
                    for each in recorder.toolbox.schemas
                    if (each.name in names if names else each.name not in self._unlisted)
                ]
                recorder.naming.over_mcp.update(each["name"] for each in tools)
                return {"tools": tools} | (_UNCACHED if stateless else {})
            case "server/discover", True:
                return {"supportedVersions": [STATELESS_VERSION], "capabilities": _CAPABILITIES} | _UNCACHED
            case "initialize", _:
                wanted = params.get("protocolVersion")
                version = wanted if wanted in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[-1]
                return {"protocolVersion": version, "capabilities": _CAPABILITIES, "serverInfo": _SERVER}
            case "ping", False:
                return {}
        raise _RpcError(_NO_METHOD, f"There is no method {method[:100]!r}.", 404 if stateless else 200)


def _message_of(exchange: Exchange) -> Json:
    if exchange.too_large:
        raise _RpcError(_INVALID_REQUEST, f"The message is larger than {MAX_BODY >> 20} MB.", 413)
    try:
        return decode(exchange.body)
    except ValueError as error:
        raise _RpcError(_PARSE_ERROR, f"The message is not JSON: {error}", 400) from None


def _protocol_error(
    method: str, params: dict[str, Json], exchange: Exchange, stateless: bool
) -> _RpcError | None:
    headers = exchange.headers
    if "origin" in headers and headers["origin"] != f"http://{headers.get('host')}":
        return _RpcError(_INVALID_REQUEST, "A page of another origin may not call this server.", 403)
    if not method:
        return _RpcError(_INVALID_REQUEST, "The message names no method.", 400)
    if not stateless:
        return None
    version = params["_meta"][f"{_META}protocolVersion"]
    mirrored = {"mcp-protocol-version": version, "mcp-method": method}
    if method == "tools/call":
        mirrored["mcp-name"] = params.get("name")
    for header, value in mirrored.items() if headers.get("seatrial-transport") != "stdio" else ():
        if headers.get(header) not in (value, f"=?base64?{b64encode(text(value).encode()).decode()}?="):
            return _RpcError(_HEADER_MISMATCH, f"The header {header} does not match the message.", 400)
    if version != STATELESS_VERSION:
        data = {"supported": [STATELESS_VERSION, *HANDSHAKE_VERSIONS], "requested": version}
        return _RpcError(_UNSUPPORTED_VERSION, "This protocol version is not supported.", 400, data=data)
    return None


async def _call(
    params: dict[str, Json], recorder: TrialRecorder, refusal: _RpcError | None
) -> dict[str, Json]:
    """Call a tool. A refused call is recorded too, as the attempt is evidence."""
    name, arguments = text(params.get("name")), params.get("arguments")
    encoded = msgspec.json.encode({} if arguments is None else arguments)
    if recorder.declares(name):
        recorder.naming.over_mcp.add(name)
    reply = await call_tool(recorder, name, encoded, refusal.error["message"] if refusal else None)
    if refusal:
        raise refusal
    if not reply.declared:
        raise _RpcError(_INVALID_PARAMS, reply.error or "")
    failed = reply.error is not None
    content = [{"type": "text", "text": reply.error if failed else as_text(reply.result)}]
    structured = {"structuredContent": reply.result} if isinstance(reply.result, dict) else {}
    return {"content": content, "isError": failed} | structured


def _listed(schema: ToolSchema) -> dict[str, Json]:
    parameters = schema.parameters | {"type": "object"}
    return {"name": schema.name, "description": schema.description, "inputSchema": parameters}
