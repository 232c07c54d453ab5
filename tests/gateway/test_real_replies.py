"""Replies recorded from the hosted APIs, and made-up ones of the same shapes, played through the gateway."""

import json
from urllib.parse import urlsplit

import pytest
import yaml

from seatrial.core.providers import ProviderSettings
from tests.gateway.harness import Harness
from tests.gateway.provider import Raw, events

ALLOWED = ProviderSettings(hosted_tools=("web_search",))


def recorded(folder):
    for name, entry in json.loads((folder / "expected.json").read_text()).items():
        cassette = yaml.load((folder / name).read_text(), yaml.CSafeLoader)
        interactions = cassette.get("interactions") or cassette["http_interactions"]
        for interaction, expected in zip(interactions, entry["replies"], strict=True):
            yield name, interaction["request"], interaction["response"], expected


def content(message):
    if "parsed_body" in message:
        return json.dumps(message["parsed_body"]).encode()
    body = message["body"]["string"]
    return body.encode() if isinstance(body, str) else body


def request_body(request, streamed):
    try:
        return json.loads(content(request))
    except ValueError:  # The oversized requests were shortened when they were recorded.
        return {"model": "m", "stream": streamed}


def as_expected(call):
    seen = {"api": call.api, "status": call.status, "streamed": call.streamed}
    if call.error:
        return seen
    return seen | {
        "text": call.text,
        "tool_calls": [{"name": each.name, "arguments": each.args} for each in call.requested],
        "stop": call.stop_reason,
        "input_tokens": call.usage.input if call.api == "anthropic-messages" else call.usage.total_input,
        "output_tokens": call.usage.total_output,
    }


async def test_every_reply_passes_intact_and_is_recorded(public_data, provider):
    checked = 0
    for name, request, response, expected in recorded(public_data / "wire-replies"):
        body = content(response)
        headers = {key.lower(): values[0] for key, values in response["headers"].items()}
        chunks = [body[start : start + 997] for start in range(0, len(body), 997)]
        provider.script = [Raw(chunks, response["status"]["code"], headers)]
        url = urlsplit(request["uri"])
        path = f"/{url.hostname.split('.')[1]}{url.path}?{url.query}"
        suite = {"providers": {"openai": ALLOWED, "anthropic": ALLOWED}}
        async with Harness(provider.environ, suite=suite) as harness:
            passed = await harness.post(path, request_body(request, expected["streamed"]))
            [call] = (await harness.finish()).model_calls
        assert (passed.status, passed.data) == (expected["status"], body), name
        for label in filter(None, (expected.pop("error_type", None), expected.pop("error_code", None))):
            assert label in call.error, name
        assert as_expected(call) == expected, name
        assert call.error or call.cost_usd > 0, name
        checked += 1
    assert checked == 169


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


THINKS_AND_SEARCHES = events(
    {"type": "message_start", "message": {"model": "claude-sonnet-4-5", "usage": {"input_tokens": 9}}},
    {"type": "ping"},
    *block(0, {"type": "thinking"}, {"type": "thinking_delta", "thinking": "Tides vary."}),
    *block(1, {"type": "server_tool_use", "name": "web_search"}, {"partial_json": '{"query": "tide"}'}),
    *block(2, {"type": "web_search_tool_result", "content": [{"title": "Tide table"}]}),
    *block(3, {"type": "text", "text": ""}, {"text": "At "}, {"citation": {"title": "T"}}, {"text": "noon."}),
    *block(4, {"type": "tool_use", "name": "note"}, {"partial_json": '{"hour"'}, {"partial_json": ": 12}"}),
    {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use"},
        "usage": {"input_tokens": 70, "output_tokens": 20, "server_tool_use": {"web_search_requests": 1}},
    },
    {"type": "message_stop"},
    named=True,
)
REASONS_AND_SEARCHES = {
    "model": "gpt-5",
    "status": "completed",
    "output": [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Tides vary."}]},
        {"type": "web_search_call", "action": {"sources": [{"url": f"page-{n}"} for n in range(2000)]}},
        {"type": "message", "content": [{"type": "output_text", "text": "At noon."}]},
        {"type": "function_call", "call_id": "c", "name": "note", "arguments": '{"hour": 12}'},
    ],
    "usage": {
        "input_tokens": 70,
        "input_tokens_details": {"cached_tokens": 30},
        "output_tokens": 20,
        "output_tokens_details": {"reasoning_tokens": 15},
    },
}


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        (
            "/anthropic/v1/messages",
            "".join(THINKS_AND_SEARCHES),
            {"api": "anthropic-messages", "streamed": True, "stop": "tool_use"},
        ),
        (
            "/openai/v1/responses",
            json.dumps(REASONS_AND_SEARCHES),
            {"api": "openai-responses", "streamed": False, "stop": "completed"},
        ),
    ],
    ids=["messages", "responses"],
)
async def test_a_made_up_reply_with_reasoning_and_a_search_is_recorded(provider, path, body, expected):
    kind = "text/event-stream" if expected["streamed"] else "application/json"
    provider.script = [Raw([body.encode()], 200, {"content-type": kind})]
    async with Harness(
        provider.environ, suite={"providers": {"openai": ALLOWED, "anthropic": ALLOWED}}
    ) as harness:
        passed = await harness.post(path, {"model": "m", "stream": expected["streamed"]})
        trace = await harness.finish()
    [call] = trace.model_calls
    assert [(each.name, each.args) for each in trace.tool_calls] == [
        ("web_search", {"query": "tide"} if expected["streamed"] else {}),
        ("note", {"hour": 12}),
    ]
    assert passed.data == body.encode()
    assert as_expected(call) == expected | {
        "status": 200,
        "text": "At noon.",
        "tool_calls": [{"name": "note", "arguments": {"hour": 12}}],
        "input_tokens": 70,
        "output_tokens": 20,
    }
    assert call.cost_usd > 0.01  # A search costs a cent, and these tokens far less.


@pytest.mark.parametrize(("status", "is_doubted"), [("completed", False), ("failed", True)])
async def test_a_hosted_call_alone_is_recorded(provider, status, is_doubted):
    search = {"type": "web_search_call", "status": status, "action": {"type": "search", "query": "tide"}}
    body = json.dumps(REASONS_AND_SEARCHES | {"output": [search]})
    provider.script = [Raw([body.encode()], 200, {"content-type": "application/json"})]
    async with Harness(provider.environ, suite={"providers": {"openai": ALLOWED}}) as harness:
        await harness.post("/openai/v1/responses", {"model": "m"})
        [call] = (await harness.finish()).tool_calls
    assert (call.name, call.args, bool(call.doubt)) == ("web_search", {"query": "tide"}, is_doubted)
