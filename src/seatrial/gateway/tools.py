"""Serve a trial's mock tools over plain HTTP."""

from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from seatrial.core.errors import PlatformError
from seatrial.core.ports import ToolReply
from seatrial.core.trace import ToolCall
from seatrial.gateway.http import MAX_BODY, Exchange
from seatrial.gateway.recorder import UNANSWERED, TrialRecorder
from seatrial.providers.decoding import decode, decode_or_text


async def serve_tools(exchange: Exchange, recorder: TrialRecorder) -> None:
    """`GET /tools` lists the tools. `POST /tools/NAME` calls one."""
    name = unquote(exchange.path.removeprefix("/tools").removeprefix("/"))
    if exchange.method == "GET" and not name:
        await exchange.send_json(200, recorder.toolbox.schemas)
        return
    problem = None
    if exchange.method != "POST":
        problem = f"Call a tool with POST, not {exchange.method}."
    elif exchange.too_large:
        problem = f"The arguments are larger than {MAX_BODY >> 20} MB."
    reply = await call_tool(recorder, name, exchange.body or b"{}", problem)
    if reply.error is None:
        await exchange.send_json(200, {"result": reply.result})
    else:
        await exchange.send_json(400 if reply.declared else 404, {"error": reply.error})


async def call_tool(
    recorder: TrialRecorder,
    name: str,
    arguments: bytes,
    problem: str | None = None,
    answer: Callable[[], Awaitable[ToolReply]] | None = None,
) -> ToolReply:
    """Run and record a call that came by any route. With a `problem`, it is recorded and refused.

    `answer` takes the place of the mock.
    """
    args = decode_or_text(arguments)
    if problem is None and not isinstance(args, dict):
        problem = "The arguments must be a JSON object."
    declared = recorder.declares(name)
    call = ToolCall(
        recorder.next_turn(), name, args, at_ms=recorder.clock.now_ms, error=UNANSWERED, declared=declared
    )
    if (place := recorder.take_over(name)) is None:
        place = recorder.open_step(call, len(name) + len(arguments))
    else:
        recorder.steps[place] = call = replace(call, turn=recorder.steps[place].turn)
    try:
        if problem:
            reply = ToolReply(error=problem, declared=declared, rejected=declared)
        else:
            reply = await _run(recorder, name, arguments, answer)
        call = replace(
            call,
            result=reply.result,
            error=reply.error,
            declared=reply.declared,
            rejected=reply.rejected,
            fault=reply.fault,
        )
    except PlatformError as error:
        call = replace(call, error=str(error))
        raise
    finally:
        recorder.close_step(place, replace(call, duration_ms=recorder.clock.now_ms - call.at_ms))
    return reply


async def _run(
    recorder: TrialRecorder, name: str, arguments: bytes, answer: Callable[[], Awaitable[ToolReply]] | None
) -> ToolReply:
    if recorder.planted and not answer:
        answer = partial(recorder.planted.call, recorder.toolbox, name, decode(arguments))
    # The mock and the trace get copies of their own, so that a mock with state cannot rewrite the past.
    reply = await (answer() if answer else recorder.toolbox.call(name, decode(arguments)))
    try:
        encoded = msgspec.json.encode(reply.result)
        result = decode(encoded)
    except (TypeError, ValueError, RecursionError) as error:
        raise PlatformError(f"The mock tool {name!r} returned what is not JSON data: {error}") from None
    recorder.grow(len(encoded) + len(reply.error or ""))
    failure = reply.error and recorder.store_scrubber.text(reply.error)
    scrubbed: ToolReply = recorder.scrubber.data(replace(reply, result=result, error=failure))
    return scrubbed
