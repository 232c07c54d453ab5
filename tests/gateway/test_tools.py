import asyncio
import json
import socket
from contextlib import ExitStack, suppress

import aiohttp
import pytest

from seatrial.gateway import http, listener, recorder


def raw_call(name, body=b"{}", extra=""):
    return f"POST /secret/tools/{name} HTTP/1.1\r\n{extra}content-length: {len(body)}\r\n\r\n".encode() + body


async def test_a_trial_without_calls_costs_nothing(harness):
    trace = await harness.finish(output="done")
    assert (trace.output, trace.steps, trace.cost_usd, trace.input_tokens) == ("done", (), 0, 0)


async def test_tools_are_listed_and_called(harness):
    assert json.loads((await harness.post("/tools", method="GET")).data)[0]["name"] == "echo"
    assert json.loads((await harness.post("/tools/a%2Fb%20c", {"n": 1})).data) == {"result": {"n": 1}}
    [call] = (await harness.finish()).steps
    assert (call.name, call.args, call.result, call.error) == ("a/b c", {"n": 1}, {"n": 1}, None)


async def test_undeclared_and_malformed_calls_are_recorded(harness, monkeypatch):
    monkeypatch.setattr(http, "MAX_BODY", 5000)
    replies = [
        await harness.post("/tools/nope", {}),
        await harness.post("/tools/echo", data=b"{oops\xff"),
        await harness.post("/tools/echo", [1]),
        await harness.post("/tools/echo", data=b'{"a":' * 200 + b"1" + b"}" * 200),
        await harness.post("/tools/echo", {"a": "x" * 6000}),
        await harness.post("/tools/echo", method="GET"),
    ]
    calls = (await harness.finish()).tool_calls
    assert [reply.status for reply in replies] == [404, 400, 400, 400, 400, 400]
    assert [call.error for call in calls] == [json.loads(reply.data)["error"] for reply in replies]
    assert [call.declared for call in calls] == [False, True, True, True, True, True]


async def test_only_calls_that_overlap_share_a_turn(harness):
    await harness.post("/tools/echo", {})
    await asyncio.gather(harness.post("/tools/slow", {"seconds": 0.3}), harness.post("/tools/slow", {}))
    await harness.post("/tools/echo", {})
    assert [call.turn for call in (await harness.finish()).steps] == [0, 1, 1, 2]


async def test_a_long_call_does_not_hide_the_order_of_others(harness):
    with socket.create_connection(harness.address) as client:
        client.sendall(raw_call("slow", b'{"seconds": 100}'))
        for _ in range(2):
            await harness.post("/tools/echo", {})
    assert [call.turn for call in (await harness.finish("crashed")).steps] == [0, 0, 1]


@pytest.mark.parametrize("ending", ["completed", "crashed"])
async def test_calls_sent_just_before_exit_stay_in_their_trial(harness, ending):
    with socket.create_connection(harness.address) as client:
        client.sendall(raw_call("echo") + raw_call("nope"))
    assert [call.name for call in (await harness.finish(ending)).steps] == ["echo", "nope"]
    harness.begin()
    assert (await harness.finish()).steps == ()


async def test_nothing_sent_before_a_trial_lands_in_it(harness):
    with (
        socket.create_connection(harness.address) as early,
        socket.create_connection(harness.address) as late,
    ):
        early.sendall(raw_call("echo")[:-1])
        await harness.finish()
        late.sendall(raw_call("echo"))
        harness.begin()
        early.sendall(b"}")
        await asyncio.sleep(0.02)
        assert (await harness.finish()).steps == ()


async def test_a_call_that_never_ends_is_recorded(harness, monkeypatch):
    monkeypatch.setattr(listener, "GRACE_SECONDS", 0.02)
    with socket.create_connection(harness.address) as client:
        client.sendall(raw_call("slow", b'{"seconds": 100}'))
    [call] = (await harness.finish()).steps
    assert "ended before" in call.error


async def test_the_step_limit_stops_the_trial(harness):
    harness.begin(step_limit=2)
    for _ in range(2):
        await harness.post("/tools/echo", {})
    assert harness.slot.stops == []
    with pytest.raises(aiohttp.ClientError):
        await harness.post("/tools/nope", {})
    trace = await harness.finish()
    assert (harness.slot.stops, trace.ending, trace.steps[-1].name) == (["limit"], "limit", "nope")


async def test_a_trace_has_a_largest_size(harness, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_TRACE", 3000)
    await harness.post("/tools/echo", {"a": "x" * 1000})
    with pytest.raises(aiohttp.ClientError):
        await harness.post("/tools/echo", {"a": "x" * 1000})
    assert (await harness.finish()).ending == "limit"


async def test_a_broken_mock_is_not_the_agents_fault(harness):
    with pytest.raises(aiohttp.ClientError):
        await harness.post("/tools/broken", {})
    trace = await harness.finish("crashed")
    assert (trace.ending, trace.detail) == ("platform", "The mock is broken.")


async def test_the_prefix_is_needed(harness):
    harness.url = harness.url.replace("secret", "public")
    assert (await harness.post("/tools/echo", {})).status == 404
    assert (await harness.finish()).steps == ()


async def test_secrets_are_scrubbed(harness):
    assert b"hunter2" not in (await harness.post("/tools/echo", {"a": ["is hunter2-hunter2"]})).data
    trace = await harness.finish(output={"hunter2-hunter2": 1}, log="hunter2-hunter2")
    assert "hunter2" not in repr(trace)
    assert trace.steps[0].args == {"a": ["is [redacted]"]}


async def test_large_and_chunked_bodies_pass_whole(harness):
    async def parts():
        yield b'{"a": "'
        yield b"x" * 5_000_000
        yield b'"}'

    reply = await harness.post("/tools/echo", data=parts(), expect100=True)
    assert json.loads(reply.data) == {"result": {"a": "x" * 5_000_000}}


async def test_pipelined_answers_keep_their_order_and_an_upgrade_is_declined(harness):
    reader, writer = await asyncio.open_connection(*harness.address)
    writer.write(raw_call("slow", b'{"n":1}', "connection: upgrade\r\nupgrade: h2c\r\n"))
    writer.write(raw_call("echo", b'{"n":2}'))
    writer.write_eof()
    answers = await reader.read()
    writer.close()
    assert answers.index(b'{"n":1}') < answers.index(b'{"n":2}')


ENDLESS_TRAILERS = b"POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n0\r\n" + b"a: b\r\n" * 50_000


@pytest.mark.parametrize(
    "junk", [b"\x01\x03 not HTTP or TLS", b"GET /" + b"x" * 200_000, ENDLESS_TRAILERS], ids=len
)
async def test_what_is_not_http_loses_only_its_connection(harness, junk):
    reader, writer = await asyncio.open_connection(*harness.address)
    writer.write(junk)
    with suppress(ConnectionError):
        assert await reader.read() == b""
    writer.close()
    await harness.post("/tools/echo", {})
    trace = await harness.finish()
    assert (trace.ending, len(trace.steps)) == ("completed", 1)


@pytest.mark.parametrize(("limit", "value"), [("MAX_CONNECTIONS", 2), ("MAX_IN_FLIGHT", 50_000)])
async def test_unfinished_requests_are_bounded(harness, monkeypatch, limit, value):
    monkeypatch.setattr(listener, limit, value)
    with ExitStack() as stack:
        for _ in range(3):
            client = stack.enter_context(socket.create_connection(harness.address))
            client.sendall(raw_call("echo", b"x" * 20_000)[:-1])
        assert (await harness.finish()).ending == "limit"
