"""The real SDKs, through the gateway, against a scripted provider."""

import asyncio
import json
import threading
from contextlib import suppress

import aiohttp
import anthropic
import openai
import pytest

from seatrial.core.providers import Price, ProviderSettings
from seatrial.core.trace import Usage
from seatrial.gateway import relay as relayed_call
from tests.gateway.harness import Harness
from tests.gateway.provider import KEY, Raw, Say, chat, error, events, messages

HI = [{"role": "user", "content": "hi"}]
CHAT, RESPONSES, MESSAGES = "/openai/v1/chat/completions", "/openai/v1/responses", "/anthropic/v1/messages"
STREAMED = {"model": "gpt-4o", "stream": True}


def sdk(harness, name):
    kind = openai.AsyncOpenAI if name == "OPENAI" else anthropic.AsyncAnthropic
    base_url = harness.url + harness.gateway.variables[f"{name}_BASE_URL"]
    return kind(base_url=base_url, api_key=harness.gateway.environment[f"{name}_API_KEY"])


async def by_chat(harness, stream):
    async with sdk(harness, "OPENAI") as client:
        reply = await client.chat.completions.create(model="gpt-4o", messages=HI, stream=stream)
        if stream:  # This would fail on the usage chunk, which has no choices.
            return "".join([chunk.choices[0].delta.content or "" async for chunk in reply])
        return reply.choices[0].message.content


async def by_responses(harness, stream):
    async with sdk(harness, "OPENAI") as client:
        if not stream:
            return (await client.responses.create(model="gpt-4o", input="hi")).output_text
        async with client.responses.stream(model="gpt-4o", input="hi") as reply:
            return (await reply.get_final_response()).output_text


async def by_messages(harness, stream):
    request = {"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": HI}
    async with sdk(harness, "ANTHROPIC") as client:
        if not stream:
            return (await client.messages.create(**request)).content[0].text
        async with client.messages.stream(**request) as reply:
            return (await reply.get_final_message()).content[0].text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("ask", "cost"), [(by_chat, 350e-6), (by_responses, 350e-6), (by_messages, 450e-6)])
async def test_an_sdk_call_is_relayed_and_recorded(harness, provider, ask, cost, stream):
    provider.script = [Say("Héllo there.", [("lookup", {"id": "A1"})])]
    assert await ask(harness, stream) == "Héllo there."
    trace = await harness.finish()
    [call] = trace.model_calls
    assert (call.text, call.streamed, call.error) == ("Héllo there.", stream, None)
    assert [(each.name, each.args) for each in call.requested] == [("lookup", {"id": "A1"})]
    assert (trace.input_tokens, trace.output_tokens, trace.cost_usd) == (100, 10, pytest.approx(cost))
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEY}"


async def test_a_stream_is_not_buffered(harness, provider):
    seen = threading.Event()
    first, *rest = chat(Say("Hello."), STREAMED)
    provider.script = [Raw([first, lambda: seen.wait(20), *rest])]
    async with harness.session.post(harness.url + CHAT, json=STREAMED) as response:
        assert await asyncio.wait_for(response.content.readuntil(b"\n\n"), 10) == first.encode()
        seen.set()
        assert (await response.read()).endswith(b"[DONE]\n\n")


async def test_a_client_that_asks_for_usage_gets_it(harness):
    assert b"prompt_tokens" in (await harness.chat(stream=True, stream_options={"include_usage": True})).data


async def test_a_server_that_refuses_the_usage_option_still_works_at_unknown_cost(harness, provider):
    provider.script = lambda body: (
        error(422, message="stream_options?") if "stream_options" in body else "Hi."
    )
    assert (await harness.chat(stream=True)).status == 200
    trace = await harness.finish()
    assert (trace.ending, trace.cost_usd, trace.input_tokens) == ("completed", None, None)


async def test_anthropic_headers_and_the_query_pass(harness, provider):
    headers = {
        "x-api-key": "placeholder",
        "anthropic-version": "2023-06-01",
        "anthropic-beta": "b",
        "x-other": "1",
    }
    await harness.post(MESSAGES + "?beta=true", {"model": "m"}, headers=headers)
    [request] = provider.requests
    assert request.path == "/v1/messages?beta=true"
    assert [request.headers.get(name) for name in headers] == [KEY, "2023-06-01", "b", None]


@pytest.mark.parametrize(
    "echo",
    [
        error(400, message=f"Bad: {KEY}", headers={"x-request-id": KEY, "x-echo": KEY}),
        Say(f"It is {KEY}"),
        Raw(
            [
                f'data: {{"choices": [{{"delta": {{"content": "{KEY[:9]}',
                f'{KEY[9:]}"}}}}]}}\n\ndata: [DONE]\n\n',
            ]
        ),
    ],
)
async def test_an_echoed_key_goes_no_further(harness, provider, echo):
    provider.script = [echo]
    reply = await harness.chat()
    assert b"[redacted]" in reply.data
    assert KEY not in f"{reply.data} {reply.headers} {await harness.finish()}"


@pytest.mark.parametrize(
    "path", ["/openai/v1/files", "/openai/v1/fine_tuning/jobs", "/anthropic/v1/messages/batches", CHAT + "/x"]
)
async def test_only_inference_is_relayed(harness, provider, path):
    assert (await harness.post(path, {})).status == 403
    trace = await harness.finish()
    assert (provider.requests, trace.ending, trace.steps[0].status) == ([], "completed", 403)


async def test_a_redirect_is_not_followed(harness, provider):
    provider.script = [Raw(b"", 307, {"location": f"{provider.url}/elsewhere"})]
    await harness.chat()
    assert (len(provider.requests), (await harness.finish()).ending) == (1, "platform")


ADDED = {"type": "tool_addition", "tool": {"definition": {"type": "web_fetch_20260209"}}}


@pytest.mark.parametrize(
    ("path", "fields", "kind"),
    [
        (CHAT, {"web_search_options": {}}, "web_search"),
        (RESPONSES, {"tools": [{"type": "mcp"}]}, "mcp"),
        (RESPONSES, {"tools": [{"type": "web_search_preview"}]}, "web_search"),
        (RESPONSES, {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, "shell"),
        (RESPONSES, {"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}]}, "mcp"),
        (RESPONSES, {"tools": [{"type": "not_invented_yet"}]}, "not_invented_yet"),
        (RESPONSES, {"prompt": {"id": "p"}}, "prompt"),
        (MESSAGES, {"mcp_servers": [{"name": "s"}]}, "mcp"),
        (MESSAGES, {"tools": [{"type": "web_search_20250305"}]}, "web_search"),
        (MESSAGES, {"messages": [{"content": [ADDED]}]}, "web_fetch"),
    ],
)
async def test_hosted_tools_are_refused_unless_allowed(harness, provider, path, fields, kind):
    refused = await harness.post(path, {"model": "m"} | fields)
    assert (refused.status, provider.requests) == (403, [])
    assert f"'{kind}'" in (await harness.finish()).steps[0].error
    allowed = ProviderSettings(hosted_tools=(kind,))
    async with Harness(
        provider.environ, suite={"providers": {"openai": allowed, "anthropic": allowed}}
    ) as other:
        assert (await other.post(path, {"model": "m"} | fields)).status == 200


async def test_an_own_server_needs_no_key(provider):
    async with Harness({"OPENAI_BASE_URL": f"{provider.url}/v1/"}) as harness:
        assert await by_chat(harness, False) == "Hello."
    assert "authorization" not in provider.requests[0].headers


async def test_an_unknown_price_is_unknown_until_the_suite_gives_it(harness, provider):
    await harness.chat()
    await harness.chat(model="home-made")
    trace = await harness.finish()
    assert (trace.cost_usd, trace.input_tokens) == (None, 200)
    async with Harness(provider.environ, suite={"prices": {"home-made": Price(1, 2)}}) as priced:
        await priced.chat(model="home-made")
        assert (await priced.finish()).cost_usd == pytest.approx(120e-6)


async def test_a_long_trial_keeps_its_calls_but_not_every_request(harness, monkeypatch):
    monkeypatch.setattr(relayed_call, "KEPT_REQUESTS", 1500)
    for _ in range(2):
        await harness.chat("x" * 1000)
    first, second = (await harness.finish()).steps
    assert ("messages" in first.request, list(second.request), second.text) == (
        True,
        ["omitted_bytes"],
        "Hello.",
    )


async def test_a_passing_outage_is_retried_unseen(harness, provider):
    provider.script = [error(529), error(429, headers={"retry-after-ms": "150"}), "Hello."]
    assert (await harness.chat()).status == 200
    trace = await harness.finish(latency_ms=10_000)
    assert (trace.ending, len(trace.steps)) == ("completed", 1)
    assert trace.waited_ms >= 140
    assert trace.latency_ms == pytest.approx(10_000 - trace.waited_ms)


async def test_only_one_layer_retries(harness, provider):
    provider.script = [error(500)]
    with pytest.raises(openai.InternalServerError):
        await by_chat(harness, False)
    assert len(provider.requests) == 4


HALF = messages(Say("Hello there."), STREAMED)[:3]
OVERLOADED = events({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}, named=True)


@pytest.mark.parametrize(
    ("answer", "words", "cost"),
    [
        (error(500), "server_error", 0),
        (error(429, "rate_limit_error"), "rate_limit_error", 0),
        (error(429, "tokens", "Request too large for gpt-4o"), "too large", 0),
        (Raw("<html>", 404), "<html>", 0),
        (Raw("<html>"), "<html>", None),
        (Raw('{"con', cut=True), "No answer from", 0),
        (error(200), "server_error", None),
        (Raw(HALF), "cut_stream", None),
        (Raw([*HALF, "data: {"], cut=True), "cut_stream", None),
        (Raw(HALF + OVERLOADED), "overloaded_error", None),
    ],
)
@pytest.mark.parametrize("got_past", [False, True])
async def test_a_provider_fault_counts_unless_the_agent_got_past_it(
    harness, provider, answer, words, cost, got_past
):
    provider.script = [answer]
    with suppress(aiohttp.ClientPayloadError):
        await harness.post(MESSAGES, {"model": "claude-sonnet-4-6"})
    if got_past:
        provider.script = ["Hello."]
        await harness.chat()
    trace = await harness.finish()
    assert trace.ending == ("completed" if got_past else "platform")
    assert words in trace.steps[0].error
    assert trace.steps[0].cost_usd == cost
    assert harness.gateway.fatal is None


async def test_a_cut_reaches_the_agent_as_a_cut(harness, provider):
    provider.script = [Raw(HALF, cut=True)]
    with pytest.raises(aiohttp.ClientPayloadError):
        await harness.post(MESSAGES, STREAMED)
    assert (await harness.finish()).steps[0].text == "Hell"


async def test_a_bad_request_is_the_agents(harness, provider):
    provider.script = [error(400, "invalid_request_error")]
    assert (await harness.chat()).status == (await harness.post(CHAT, data=b"{")).status == 400
    trace = await harness.finish("crashed")
    assert (trace.ending, trace.cost_usd, len(provider.requests)) == ("crashed", 0, 1)


@pytest.mark.parametrize(("ending", "judged"), [("crashed", "platform"), ("timeout", "timeout")])
async def test_giving_up_on_a_held_call_is_not_the_agents_fault(harness, provider, ending, judged):
    provider.script = [error(429, headers={"retry-after": "60"})]
    call = asyncio.create_task(harness.chat())
    while not provider.requests or harness.recorder.clock.waited_ms < 500:
        await asyncio.sleep(0.05)
    await asyncio.sleep(0.1)
    call.cancel()
    trace = await harness.finish(ending)
    assert (trace.ending, trace.cost_usd) == (judged, 0)


async def test_a_call_cut_off_by_the_timeout_has_unknown_cost(harness, provider):
    provider.script = [Say(delay=2)]
    call = asyncio.create_task(harness.chat())
    while not provider.requests:
        await asyncio.sleep(0.01)
    call.cancel()
    trace = await harness.finish("timeout")
    assert (trace.ending, trace.cost_usd) == ("timeout", None)


@pytest.mark.parametrize(
    "answer",
    [
        error(401, "authentication_error"),
        error(402, "billing_error"),
        error(429, "insufficient_quota"),
        error(429, "rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
        error(400, "invalid_request_error", "Your credit balance is too low to access the API."),
    ],
)
async def test_a_bad_key_or_spent_quota_is_fatal(harness, provider, answer):
    provider.script = [answer]
    await harness.chat()
    trace = await harness.finish("crashed")
    assert (trace.ending, len(provider.requests)) == ("platform", 1)
    assert "OPENAI_API_KEY" in str(harness.gateway.fatal)


async def test_a_base_url_that_is_no_address_is_fatal():
    async with Harness({"OPENAI_BASE_URL": "nonsense"}) as harness:
        with pytest.raises(aiohttp.ClientError):
            await harness.chat()
        assert "OPENAI_BASE_URL" in str(harness.gateway.fatal)


@pytest.mark.parametrize("scheme", ["http://", ""])
async def test_a_proxy_is_used_and_its_password_goes_no_further(provider, scheme):
    asked = []

    async def refuse(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 407 Who is it\r\ncontent-length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        address = f"{scheme}me:open-sesame@127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        async with Harness(
            {"OPENAI_BASE_URL": "https://models.invalid/v1", "HTTPS_PROXY": address}
        ) as harness:
            told = f"{(await harness.chat()).data} {await harness.finish()}"
    assert asked[0].startswith(b"CONNECT models.invalid:443")
    assert "407" in told
    assert "open-sesame" not in told


async def test_a_key_in_the_base_url_goes_no_further():
    async def babble(reader, writer):
        await reader.readuntil(b"}")
        writer.write(b"This is not HTTP\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(babble, "127.0.0.1", 0) as server:
        address = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1?key=open-sesame"
        async with Harness({"OPENAI_BASE_URL": address}) as harness:
            told = f"{(await harness.chat()).data} {await harness.finish()}"
    assert "No answer from 127.0.0.1" in told
    assert "open-sesame" not in told


async def test_keys_take_turns_and_a_spent_one_is_dropped(provider):
    provider.script = ["Hi.", "Hi.", error(429, "insufficient_quota"), "Hi."]
    async with Harness(provider.environ | {"OPENAI_API_KEYS": "second-key-1"}) as harness:
        assert [(await harness.chat()).status for _ in range(4)] == [200] * 4
        assert harness.gateway.fatal is None
    used = [request.headers["authorization"].removeprefix("Bearer ") for request in provider.requests]
    assert used == [KEY, "second-key-1", KEY, "second-key-1", "second-key-1"]


async def test_token_counts_are_relayed_and_free(harness, provider):
    provider.script = [Raw({"input_tokens": 7})]
    assert json.loads((await harness.post(MESSAGES + "/count_tokens", {"model": "m"})).data) == {
        "input_tokens": 7
    }
    [call] = (await harness.finish()).steps
    assert (call.usage, call.cost_usd) == (Usage(), 0)
