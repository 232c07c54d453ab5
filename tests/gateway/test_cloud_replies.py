"""Replies recorded from Gemini, Vertex and Bedrock, and made-up ones of other shapes, played through the gateway."""

import json
import re
from itertools import pairwise
from urllib.parse import urlsplit

import msgspec
import pytest
from botocore.eventstream import EventStreamBuffer
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.providers import Price, ProviderSettings
from seatrial.core.trace import Usage
from seatrial.providers.builtin.bedrock import Bedrock
from seatrial.providers.builtin.gemini import Gemini
from seatrial.providers.builtin.vertex import Vertex
from seatrial.providers.streams import StreamReader
from tests.gateway.clouds import (
    AWS_SESSION,
    CLAUDE,
    EVENT_STREAM,
    GEMINI,
    ON_BEDROCK,
    ScriptedCloud,
    chunk,
    converse,
    frame,
    generate_content,
    reply_to,
    sse,
)
from tests.gateway.harness import Harness
from tests.gateway.provider import Raw, Say
from tests.gateway.test_real_replies import content, recorded, request_body

BASES = {"gemini": "/gemini", "vertex": "/vertex/aiplatform.googleapis.com", "bedrock": "/bedrock"}
GENERATE = f"/gemini/v1beta/models/{GEMINI}:generateContent"
STREAM = f"/gemini/v1beta/models/{GEMINI}:streamGenerateContent"
MODEL = f"/bedrock/model/{ON_BEDROCK}"
ALLOWED = ProviderSettings(
    hosted_tools=("url_context", "cached_content", "nova_code_interpreter", "google_search", "code_execution")
)
PAY = Say("On it.", [("pay", {"usd": 5}), ("pay", {"usd": 7})])


@pytest.fixture(scope="module")
def cloud():
    with ScriptedCloud() as cloud:
        yield cloud


async def play(cloud, path, answer, body=None):
    """Return what the agent got, and the trace."""
    cloud.script, cloud.requests = [answer], []
    async with Harness(cloud.environ, suite={"providers": dict.fromkeys(BASES, ALLOWED)}) as harness:
        passed = await harness.post(path, body or {})
        return passed, await harness.finish()


async def test_every_recorded_reply_passes_intact_and_is_recorded(public_data, cloud, monkeypatch):
    monkeypatch.setattr("seatrial.providers.provider.ATTEMPTS", {})
    checked = 0
    for name, request, response, expected in recorded(public_data / "provider-replies"):
        if expected["provider"] not in BASES:
            continue
        body, url = content(response), urlsplit(re.sub(r"<\w+>", "x", request["uri"]))
        headers = {key.lower(): values[0] for key, values in response["headers"].items()}
        headers.pop("content-length", None)
        answer = Raw([body[at : at + 97] for at in range(0, len(body), 97)], expected["status"], headers)
        path = f"{BASES[expected['provider']]}{url.path}?{url.query}"
        if isinstance(request.get("body"), str):
            request["body"] = {"string": request["body"]}
        passed, trace = await play(cloud, path, answer, request_body(request, expected["streamed"]))
        [call] = trace.model_calls
        assert (passed.status, passed.data) == (expected["status"], body), name
        assert (call.api, call.streamed, trace.gaps) == (expected["api"], expected["streamed"], ()), name
        checked += 1
        if error := expected.get("error"):
            assert all(part in call.error for part in error.values() if part), name
            continue
        calls = [{"name": each.name, "arguments": each.args} for each in call.requested]
        assert (call.error, call.text, calls) == (None, expected["text"], expected["tool_calls"]), name
        assert call.stop_reason == expected["stop"], name
        tokens = expected["tokens"] and {kind: amount or 0 for kind, amount in expected["tokens"].items()}
        assert (call.usage and msgspec.structs.asdict(call.usage)) == tokens, name
        hosted = expected.get("server_tool_calls", [])
        assert all(
            each in [{"name": c.name, "arguments": c.args} for c in trace.tool_calls] for each in hosted
        )
        assert call.cost_usd > 0 if tokens and not hosted else call.cost_usd is None, name
    assert checked == 35


METRICS = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 30, "outputTokenCount": 4}}
COUNTED = {"x-amzn-bedrock-input-token-count": "30", "x-amzn-bedrock-output-token-count": "4"}
CALL = {"id": "c", "function": {"name": "pay", "arguments": '{"usd": 5}'}}
USE = {"toolUseId": "c", "name": "pay"}
INVOKED = {
    "llama": ({"generation": "Hi.", "stop_reason": "stop"}, [{"generation": "H"}, {"generation": "i."}]),
    "titan": ({"results": [{"outputText": "Hi."}]}, [{"outputText": "H"}, {"outputText": "i."}]),
    "mistral": ({"outputs": [{"text": "Hi."}]}, [{"outputs": [{"text": each}]} for each in ("H", "i.")]),
    "deepseek": ({"choices": [{"text": "Hi."}]}, [{"choices": [{"text": each}]} for each in ("H", "i.")]),
    "chat": (
        {"choices": [{"message": {"content": "Hi.", "tool_calls": [CALL]}, "stop_reason": "tool_calls"}]},
        [
            {"choices": [{"index": 0, "delta": {"content": "Hi."}}]},
            {"choices": [{"index": 0, "delta": {"tool_calls": [CALL]}, "finish_reason": "tool_calls"}]},
        ],
    ),
    "nova": (
        {"output": {"message": {"content": [{"text": "Hi."}, {"toolUse": USE | {"input": {"usd": 5}}}]}}},
        [
            {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "Hi."}}},
            {"contentBlockStart": {"contentBlockIndex": 1, "start": {"toolUse": USE}}},
            {"contentBlockDelta": {"contentBlockIndex": 1, "delta": {"toolUse": {"input": '{"usd": 5}'}}}},
            {"messageStop": {"stopReason": "tool_use"}},
        ],
    ),
}


def invoked(events):
    return Raw([*map(chunk, events[:-1]), chunk(events[-1] | METRICS)], headers=EVENT_STREAM)


@pytest.mark.parametrize("maker", INVOKED)
async def test_invoke_reads_the_common_bodies_with_bedrocks_own_counts(cloud, maker):
    whole, events = INVOKED[maker]
    for action, answer in (
        ("invoke", Raw(whole, headers=COUNTED)),
        ("invoke-with-response-stream", invoked(events)),
    ):
        _, trace = await play(cloud, f"/bedrock/model/us.amazon.nova-pro-v1:0/{action}", answer)
        [call] = trace.model_calls
        assert (call.text, call.error, call.usage, trace.gaps) == ("Hi.", None, Usage(input=30, output=4), ())
        assert [(each.name, each.args) for each in call.requested] == [("pay", {"usd": 5})] * (
            maker in ("chat", "nova")
        )
        assert call.cost_usd == pytest.approx((30 * 0.8 + 4 * 3.2) / 1e6)


def candidate(*parts, **fields):
    return {"content": {"parts": list(parts)}, "finishReason": "STOP", **fields}


def generated(*candidates, model=GEMINI, **usage):
    counts = {"promptTokenCount": 1000, "candidatesTokenCount": 100, **usage}
    return {"candidates": list(candidates), "usageMetadata": counts, "modelVersion": model}


def flipped(frames):
    return [frames[0], frames[1][:-6] + b"X" + frames[1][-5:], *frames[2:]]


FOREIGN = {"text": "", "tool_calls": [{"name": "pay", "parameters": {}}]}
PIECE = {"functionCall": {"name": "pay", "willContinue": True}}
UNREADABLE = {
    "another maker's body": (f"{MODEL}/invoke", Raw(FOREIGN, headers=COUNTED)),
    "another maker's stream": (
        f"{MODEL}/invoke-with-response-stream",
        invoked([{"generation": "a"}, FOREIGN]),
    ),
    "no Converse body": (
        f"{MODEL}/converse",
        Raw(FOREIGN | {"usage": {"inputTokens": 1, "outputTokens": 1}}),
    ),
    "a wrong checksum": (
        f"{MODEL}/converse-stream",
        Raw(flipped(converse(PAY, True).body), headers=EVENT_STREAM),
    ),
    "no frames": (f"{MODEL}/converse-stream", Raw(sse(FOREIGN), headers=EVENT_STREAM)),
    "no Gemini body": (GENERATE, Raw(generated() | FOREIGN)),
    "no list of parts": (GENERATE, Raw(generated(candidate() | {"content": FOREIGN}))),
    "a second candidate": (GENERATE, Raw(generated(candidate({"text": "a"}), candidate(PIECE, index=1)))),
    "streamed arguments": (f"{STREAM}?alt=sse", Raw(sse(generated(candidate(PIECE))))),
    "a garbled event": (
        f"{STREAM}?alt=sse",
        Raw(['data: {"functionCall": {"n\r\n\r\n', *sse(generated(candidate()))]),
    ),
}


@pytest.mark.parametrize("shape", UNREADABLE)
async def test_a_reply_that_cannot_be_read_leaves_its_calls_unknown(cloud, shape):
    path, answer = UNREADABLE[shape]
    _, trace = await play(cloud, path, answer)
    assert [gap.subject for gap in trace.gaps] == ["transcript"]
    if shape not in (
        "a second candidate",
        "streamed arguments",
        "a garbled event",
    ):  # Their counts are read as usual.
        assert trace.model_calls[0].cost_usd is None


@pytest.mark.parametrize(
    ("path", "answer", "error"),
    [
        (f"{STREAM}?alt=sse", Raw(generate_content(PAY, GEMINI, True).body[:-1]), "cut_stream"),
        (f"{MODEL}/converse-stream", Raw(converse(PAY, True).body[:-2], headers=EVENT_STREAM), "cut_stream"),
        (
            f"{MODEL}/converse-stream",
            Raw([b"".join(converse(PAY, True).body)[:300]], headers=EVENT_STREAM),
            "cut_",
        ),
        (
            f"{MODEL}/converse-stream",
            Raw([frame("throttlingException", {"message": "Slow down."}, "exception")], headers=EVENT_STREAM),
            "ThrottlingException: Slow down.",
        ),
    ],
)
async def test_a_broken_stream_errors_the_trial_at_an_unknown_cost(cloud, path, answer, error):
    _, trace = await play(cloud, path, answer)
    assert (trace.ending, trace.model_calls[0].cost_usd) == ("platform", None)
    assert error in trace.model_calls[0].error


async def test_a_stream_without_sse_is_one_array(cloud):
    chunks = [json.loads(each[5:]) for each in generate_content(PAY, GEMINI, True).body]
    _, trace = await play(cloud, STREAM, Raw(json.dumps(chunks)))
    assert [(call.text, len(call.requested), call.usage.output) for call in trace.model_calls] == [
        ("On it.", 2, 10)
    ]


async def test_hosted_tools_are_calls_in_the_trace_and_are_priced(cloud):
    code = [{"executableCode": {"code": "1/0"}}, {"codeExecutionResult": {"outcome": "OUTCOME_FAILED"}}]
    searched = candidate(*code, {"text": "Noon."}, groundingMetadata={"webSearchQueries": ["tide", "moon"]})
    for model, fee in (("gemini-3.5-flash", 2 * 0.014), ("gemini-2.5-pro", 0.035)):
        _, plain = await play(cloud, GENERATE, Raw(generated(candidate({"text": "Noon."}), model=model)))
        _, trace = await play(cloud, GENERATE, Raw(generated(searched, model=model)))
        assert [(call.name, bool(call.error)) for call in trace.tool_calls] == [
            ("code_execution", True),
            ("google_search", False),
        ]
        assert trace.model_calls[0].cost_usd - plain.model_calls[0].cost_usd == pytest.approx(fee)


async def test_the_price_follows_the_tier_and_the_whole_model_id(cloud):
    async def cost(path, answer, body=None):
        return (await play(cloud, path, answer, body))[1].model_calls[0].cost_usd

    claude, body = "anthropic.claude-sonnet-4-5-20250929-v1:0", {"anthropic_version": "bedrock-2023-05-31"}
    assert await cost(f"/bedrock/model/global.{claude}/invoke", "Hi.", body) == pytest.approx(450e-6)
    assert await cost(f"/bedrock/model/eu.{claude}/invoke", "Hi.", body) == pytest.approx(495e-6)
    priority = converse(Say("Hi."), False).body | {"serviceTier": {"type": "priority"}}
    assert await cost(f"{MODEL}/converse", Raw(priority)) is None
    own = {"prices": {ON_BEDROCK: Price(input=10, output=100, hosted_tools={"priority_tier": 0})}}
    async with Harness(cloud.environ, suite=own) as harness:
        await harness.post(f"{MODEL}/converse", {})
        assert (await harness.finish()).cost_usd == pytest.approx(2000e-6)
    usual, flex = [
        await cost(GENERATE, Raw(generated(candidate({"text": "a"}), trafficType=tier)))
        for tier in ("ON_DEMAND", "ON_DEMAND_FLEX")
    ]
    assert flex == pytest.approx(usual / 2)


@pytest.mark.parametrize("action", ["converse-stream", "invoke-with-response-stream"])
async def test_a_secret_in_a_frame_is_redacted_and_the_checksums_still_hold(cloud, action):
    said = {"type": "content_block_delta", "delta": {"text": f"Your token is {AWS_SESSION}."}}
    leak = frame("contentBlockDelta", said) if action == "converse-stream" else chunk(said)
    frames = reply_to(Say("Hi."), f"/model/m/{action}", {}).body
    passed, trace = await play(
        cloud, f"{MODEL}/{action}", Raw([*frames[:2], leak, *frames[2:]], headers=EVENT_STREAM)
    )
    buffer = EventStreamBuffer()
    buffer.add_data(passed.data)
    assert len(list(buffer)) == len(frames) + 1
    assert "Your token is [redacted]." in trace.model_calls[0].text


FORMATS = list(dict.fromkeys(each for api in (Gemini, Vertex, Bedrock) for each in api.routes.values()))
STREAMED = [
    (Gemini, f"/v1/models/{GEMINI}:streamGenerateContent"),
    (Vertex, f"/v1/projects/p/locations/l/publishers/anthropic/models/{CLAUDE}:streamRawPredict"),
    (Bedrock, "/model/m/converse-stream"),
    (Bedrock, "/model/m/invoke-with-response-stream"),
]


@given(st.sampled_from(STREAMED), st.lists(st.integers(0, 3000), max_size=12))
def test_a_stream_reads_the_same_however_it_is_split(route, cuts):
    api, path = route
    chunks = reply_to(PAY, path, {"stream": True}).body
    whole = b"".join(each.encode() if isinstance(each, str) else each for each in chunks)
    reader = StreamReader(api("any", {}).request(path, {}).format, bytes, hide_usage=False)
    ends = [0, *sorted(cuts), len(whole)]
    passed = b"".join(reader.feed(whole[start:end]) for start, end in pairwise(ends))
    rest, reply = reader.end(cut=False)
    assert (passed + rest, reply.error, reply.text) == (whole, None, "On it.")
    assert ([(call.name, call.args) for call in reply.requested], reply.usage) == (
        PAY.calls,
        Usage(100, output=10),
    )


WORDS = (
    "candidates content parts text functionCall functionResponse response name args finishReason usageMetadata "
    "promptTokenCount groundingMetadata webSearchQueries groundingChunks toolCall executableCode contents tools "
    "output message toolUse toolResult input usage inputTokens outputTokens serviceTier type contentBlockDelta "
    "contentBlockStart delta start messageStop choices results generation messages toolConfig systemTool error "
    "status predictions embeddings statistics token_count"
)
KEYS = st.sampled_from(WORDS.split())
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 9) | KEYS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=25,
)


@given(st.dictionaries(KEYS, JSON, max_size=5))
def test_no_body_makes_a_reader_raise(body):
    for wire_format in FORMATS:
        stream = wire_format.stream()
        stream.add(body)
        replies = [
            wire_format.read_whole(200, json.dumps(body).encode()),
            wire_format.read_stream(stream, False),
        ]
        assert all(isinstance(reply.text, str) for reply in replies)
        assert all(isinstance(call_id, str) for call_id, _ in wire_format.tool_results(body))
        assert all(isinstance(kind, str) for kind in wire_format.hosted_tools(body))
