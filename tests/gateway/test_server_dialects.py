"""Calls and usage as compatible servers write them: read whole, or marked as unknown."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.providers import Price
from seatrial.core.trace import Usage
from seatrial.providers.builtin.anthropic import MESSAGES
from seatrial.providers.builtin.openai.chat import CHAT
from seatrial.providers.builtin.openai.responses import RESPONSES
from seatrial.providers.prices import cost_of
from tests.gateway.provider import Raw, events
from tests.gateway.test_parsers import OWN_SERVER, read

ARGUMENTS = st.dictionaries(st.sampled_from("kq"), st.text('{}" x\\', max_size=5) | st.just({}), max_size=2)
CALLS = st.lists(st.tuples(st.sampled_from(["look", "wipe"]), ARGUMENTS), min_size=1, max_size=4)


def streamed(api, *items):
    return read(api, "".join(events(*items)).encode())


def chat_stream(fragments):
    deltas = ({"choices": [{"delta": {"tool_calls": [each]}}]} for each in fragments)
    return streamed(CHAT, *deltas, {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]})


def pieces(text, random):
    cuts = sorted(random.choices(range(len(text) + 1), k=random.randrange(5)))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def calls_of(reply):
    return [(call.name, call.args) for call in reply.requested]


@given(CALLS, st.sampled_from([None, 0, 1]), st.sampled_from([None, 0, 1]), st.booleans(), st.randoms())
def test_any_split_of_chat_calls_gives_the_same_calls(calls, index_step, id_step, repeats, random):
    fragments = []
    for number, (name, args) in enumerate(calls):
        index = {} if index_step is None else {"index": number * index_step}
        id = {} if id_step is None else {"id": f"call_{number * id_step}"}
        for at, piece in enumerate(pieces(json.dumps(args), random)):
            opens = repeats or not at
            function = {"arguments": piece} | ({"name": name} if opens else {})
            fragments.append(index | (id if opens else {}) | {"function": function})
    reply = chat_stream(fragments)
    assert (calls_of(reply), reply.unread_call) == (calls, None)


@given(CALLS, st.randoms())
def test_interleaved_calls_with_split_names_are_joined_by_index(calls, random):
    queues = [
        [{"index": at, "function": {"name": name[2:]}}]
        + [{"index": at, "function": {"arguments": each}} for each in pieces(json.dumps(args), random)]
        for at, (name, args) in enumerate(calls)
    ]
    fragments = [
        {"index": at, "id": f"c{at}", "function": {"name": call[0][:2]}} for at, call in enumerate(calls)
    ]
    while queues := list(filter(None, queues)):
        fragments.append(random.choice(queues).pop(0))
    assert calls_of(chat_stream(fragments)) == calls


@given(CALLS, st.sampled_from([0, 1]), st.randoms())
def test_any_split_of_anthropic_calls_gives_the_same_calls(calls, index_step, random):
    items = [{"type": "message_start", "message": {"content": []}}]
    for number, (name, args) in enumerate(calls):
        at = {"index": number * index_step}
        items.append(
            at | {"type": "content_block_start", "content_block": {"type": "tool_use", "name": name}}
        )
        for piece in pieces(json.dumps(args), random):
            items.append(at | {"type": "content_block_delta", "delta": {"partial_json": piece}})
    assert calls_of(streamed(MESSAGES, *items, {"type": "message_stop"})) == calls


WIPE = {"type": "function_call", "name": "wipe", "arguments": "{}"}
COMPLETED = {"type": "response.completed", "response": {"output": [{"type": "message"}]}}


def test_a_call_that_the_closing_event_leaves_out_is_kept():
    reply = streamed(RESPONSES, {"type": "response.output_item.done", "item": WIPE}, COMPLETED)
    assert (calls_of(reply), reply.unread_call) == ([("wipe", {})], None)


def whole(api, **body):
    return api.read_whole(200, json.dumps(body).encode())


def chat(usage=None, **message):
    return whole(CHAT, choices=[{"message": {"content": "Hi."} | message}], usage=usage)


@pytest.mark.parametrize(
    "reply",
    [
        chat(tool_calls=["wipe()"]),
        chat(tool_calls=[{"tool": "wipe"}]),
        whole(CHAT, choices=[{"message": {}, "finish_reason": "tool_calls"}]),
        whole(CHAT, choices=[{"message": {}}, {"message": {"tool_calls": [{"function": WIPE}]}}]),
        read(CHAT, b'data: {"choices": [{"index": 1, "delta": {"tool_calls": [{}]}}]}\n\ndata: [DONE]\n\n'),
        read(CHAT, b'data: {"tool_calls": NaN}\n\ndata: [DONE]\n\n'),
        CHAT.read_whole(200, b'{"tool_calls": NaN}'),
        chat_stream([{"function": {"name": "look"}}, {"function": {"name": "wipe"}}]),
        whole(RESPONSES, output=[{"type": "robot_call"}]),
        streamed(RESPONSES, {"type": "response.output_item.added", "item": WIPE}, COMPLETED),
        whole(MESSAGES, content=[], stop_reason="tool_use"),
        streamed(
            MESSAGES,
            {"type": "content_block_delta", "delta": {"partial_json": "{}"}},
            {"type": "message_stop"},
        ),
    ],
)
def test_a_sign_of_a_call_that_cannot_be_read_is_marked(reply):
    assert reply.unread_call


async def test_a_reply_with_an_unread_call_leaves_a_gap_in_the_trace(harness, provider):
    body = {"choices": [{"message": {"content": "On it."}, "finish_reason": "tool_calls"}]}
    provider.script = [Raw([json.dumps(body).encode()], 200, {"content-type": "application/json"})]
    await harness.chat()
    assert [gap.subject for gap in (await harness.finish()).gaps] == ["transcript"]


def counts(prompt, completion, total=None, **more):
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total} | more


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (counts(0, 0, 0), None),
        (counts(9, 0, 9), None),
        (counts(0, 0, 500), None),
        (counts(100, 50, 9150), Usage(input=100, output=50, reasoning=9000)),
        (counts(100, 5, 105, prompt_cache_hit_tokens=90), Usage(input=10, cache_read=90, output=5)),
        (counts(10, 5, 105, cache_read_input_tokens=90), Usage(input=10, cache_read=90, output=5)),
    ],
)
def test_usage_is_read_or_unknown(usage, expected):
    assert chat(usage).usage == expected


@given(*[st.integers(1, 50)] * 5)
def test_no_token_of_the_total_is_free(prompt, completion, beside, cached, reasoning):
    details = {"completion_tokens_details": {"reasoning_tokens": reasoning}, "cached_tokens": cached}
    usage = chat(counts(prompt, completion, prompt + completion + beside, **details)).usage
    assert usage.total_input + usage.total_output >= prompt + completion + beside


@pytest.mark.parametrize(
    ("medium", "listed", "price"), [("audio", "gpt-audio", 64), ("image", "gpt-image-1.5", 32)]
)
def test_audio_and_images_have_their_own_price_or_none(medium, listed, price):
    reply = chat(counts(1000, 1000, completion_tokens_details={f"{medium}_tokens": 1000}))
    as_text = cost_of(chat(counts(1000, 1000)), listed, OWN_SERVER, {})
    assert cost_of(reply, listed, OWN_SERVER, {}) == pytest.approx(as_text + (price - 10) / 1000)
    assert cost_of(reply, "gpt-4o-audio-preview", OWN_SERVER, {}) is None
    assert cost_of(reply, "m", OWN_SERVER, {"m": Price(1, 2)}) is None
    own = Price(1, 2, **{f"output_{medium}": 50})
    assert cost_of(reply, "m", OWN_SERVER, {"m": own}) == pytest.approx(0.051)


def test_an_image_that_the_usage_does_not_count_is_not_priced_as_text():
    assert chat(counts(5, 1300), images=[{"type": "image_url"}]).usage is None


def test_a_search_model_is_charged_for_its_search():
    assert CHAT.unreported_uses({"model": "gpt-4o-search-preview-2025-03-11"}) == {"web_search": 1}
    assert CHAT.unreported_uses({"model": "gpt-4o"}) == {}
