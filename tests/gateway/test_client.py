import time

import pytest

from seatrial.core.errors import InputError, PlatformError
from seatrial.core.ports import ToolSchema
from seatrial.providers.base import Prompt
from seatrial.providers.loading import builtin_provider
from tests.gateway.provider import KEY, Raw, Say, error

HI = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hi"}]
SCHEMA = {"type": "object", "properties": {}}


@pytest.fixture
def client(harness):
    return harness.gateway.client


async def test_nothing_is_sent_that_was_not_set(client, provider):
    reply = await client.complete("openai:gpt-4o", HI)
    assert provider.requests[0].body == {"model": "gpt-4o", "messages": HI}
    assert (reply.text, reply.whole, reply.cost_usd) == ("Hello.", True, pytest.approx(350e-6))


async def test_a_schema_and_options_reach_openai(client, provider):
    provider.script = [Say("{", stop="length")]
    reply = await client.complete("openai:m", HI, schema=SCHEMA, options={"temperature": 0})
    body = provider.requests[0].body
    assert (body["response_format"]["json_schema"]["schema"], body["temperature"]) == (SCHEMA, 0)
    assert (reply.whole, reply.cost_usd) == (False, None)


async def test_anthropic_gets_the_key_in_its_own_header(client, provider):
    assert (await client.complete("anthropic:m", HI)).text == "Hello."
    assert provider.requests[0].headers["x-api-key"] == KEY


def test_a_tool_loop_is_put_in_anthropics_form():
    ids = ["a", "b"]
    results = [{"role": "tool", "tool_call_id": id, "content": "ok"} for id in ids]
    calls = [{"id": id, "function": {"name": "t", "arguments": {"n": n}}} for n, id in enumerate(ids, 1)]
    asked = {"role": "assistant", "content": "", "tool_calls": calls}
    prompt = Prompt("m", [*HI, asked, *results], [ToolSchema("t", "A tool.", {})], SCHEMA)
    request = builtin_provider("anthropic", {}).compose(prompt)
    uses = [{"type": "tool_use", "id": id, "name": "t", "input": {"n": n}} for n, id in enumerate(ids, 1)]
    assert request.body == {
        "model": "m",
        "system": "Be brief.",
        "max_tokens": 4096,
        "tools": [{"name": "t", "description": "A tool.", "input_schema": SCHEMA}],
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "hi"}]},
            {"role": "assistant", "content": uses},
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": id, "content": "ok"} for id in ids],
            },
        ],
    }


async def test_embeddings_come_in_the_order_of_the_texts(client, provider):
    rows = [{"index": 1, "embedding": [2.0]}, {"index": 0, "embedding": [1.0]}]
    provider.script = [Raw({"data": rows, "usage": {"prompt_tokens": 1000}})]
    reply = await client.embed("openai:text-embedding-3-small", ["a", "b"])
    assert (reply.vectors, reply.cost_usd) == ([[1.0], [2.0]], pytest.approx(20e-6))
    with pytest.raises(PlatformError, match="2 embeddings for 3"):
        await client.embed("openai:m", ["a", "b", "c"])


async def test_failures_are_raised(client, provider):
    provider.script = [error(503)]
    with pytest.raises(PlatformError, match="503"):
        await client.complete("openai:m", HI)
    with pytest.raises(InputError, match="openai:MODEL"):
        await client.complete("gpt-4o", HI)


def test_a_hosted_provider_needs_a_key():
    assert "ANTHROPIC_API_KEY" in builtin_provider("anthropic", {}).endpoint.problem
    assert not builtin_provider("anthropic", {"ANTHROPIC_AUTH_TOKEN": "t"}).endpoint.problem


async def test_the_meter_counts_every_call_and_can_halt_them(harness, client, provider):
    meter, readings = harness.gateway.upstream.meter, []
    meter.on_spend = lambda: readings.append(meter.spent_usd)
    await harness.chat()
    await client.complete("openai:gpt-4o", HI)
    await client.complete("openai:home-made", HI)
    assert (readings, meter.unpriced) == (pytest.approx([350e-6, 700e-6, 700e-6]), "home-made")
    meter.halted = PlatformError("Over budget.")
    with pytest.raises(PlatformError, match="Over budget"):
        await client.complete("openai:gpt-4o", HI)
    assert (len(provider.requests), harness.gateway.fatal) == (3, meter.halted)


async def test_a_stall_of_the_harness_is_billed_to_no_running_trial(harness):
    with harness.gateway.upstream.meter.stall():
        time.sleep(0.05)
    assert (await harness.finish(latency_ms=1000)).latency_ms <= 950
    harness.begin()
    assert (await harness.finish(latency_ms=1000)).latency_ms == 1000
