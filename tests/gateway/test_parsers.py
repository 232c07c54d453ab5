import json
from random import Random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.providers import Price
from seatrial.core.trace import Usage
from seatrial.providers.api import Reply
from seatrial.providers.builtin.anthropic import MESSAGES
from seatrial.providers.builtin.openai.chat import CHAT
from seatrial.providers.builtin.openai.responses import RESPONSES
from seatrial.providers.loading import builtin_provider
from seatrial.providers.prices import cost_of
from seatrial.providers.streams import StreamReader
from tests.gateway import provider
from tests.gateway.provider import Say, events

FORMS = st.sampled_from(
    [(CHAT, provider.chat), (RESPONSES, provider.responses), (MESSAGES, provider.messages)]
)
OWN_SERVER = builtin_provider("anthropic", {"ANTHROPIC_BASE_URL": "http://models.invalid"})
STREAMED = {"model": "m", "stream": True, "stream_options": {"include_usage": True}}
CALLS = st.tuples(
    st.sampled_from("ab"), st.dictionaries(st.text(max_size=4), st.text(max_size=9), max_size=2)
)
SAYINGS = st.builds(Say, st.text(max_size=30), st.lists(CALLS, max_size=3))
JUNK = [None, True, -1, 1.5, 10**30, "", "x", [], [None], [[]], [{}], {}, {"type": []}]


def relay(api, content, sizes, hide_usage=False):
    reader, passed, at = StreamReader(api, bytes, hide_usage), b"", 0
    while at < len(content):
        for size in sizes:
            passed += reader.feed(content[at : at + size])
            at += size
    rest, reply = reader.end(cut=False)
    return passed + rest, reply


def read(api, content, sizes=(1 << 20,)):
    passed, reply = relay(api, content, sizes)
    assert passed == content
    return reply


@given(FORMS, SAYINGS, st.sampled_from(["\n", "\r\n", "\r"]), st.lists(st.integers(1, 90), min_size=1))
def test_a_stream_reads_the_same_however_it_is_split(form, say, newline, sizes):
    api, write = form
    content = ": keep-alive\n\n".join(write(say, STREAMED)).replace("\n", newline).encode()
    reply = read(api, content, sizes)
    assert (reply.text, reply.error, reply.usage) == (say.text, None, Usage(input=100, output=10))
    assert [(call.name, call.args) for call in reply.requested] == say.calls


@given(SAYINGS, st.sampled_from(["\n", "\r\n", "\r"]), st.lists(st.integers(1, 900), min_size=1))
def test_only_the_usage_event_is_withheld_however_a_stream_is_split(say, newline, sizes):
    counting = {"choices": [{"delta": {"content": 'data: "usage": {'}}], "usage": {"prompt_tokens": 1}}
    *kept, usage, done = [*events(counting), *provider.chat(say, STREAMED)]
    passed, reply = relay(CHAT, "".join([*kept, usage, done]).replace("\n", newline).encode(), sizes, True)
    assert passed == "".join([*kept, done]).replace("\n", newline).encode()
    assert reply.usage == Usage(input=100, output=10)


def test_a_long_stream_keeps_what_comes_beside_its_text():
    def text(content, **beside):
        return {"choices": [{"delta": {"content": content}} | beside]}

    call = {"content": "c", "tool_calls": [{"function": {"name": "t"}}]}
    items = [
        text("a") | {"model": "m"},
        *[text("b")] * 5000,
        text("x", index=1),
        {"choices": [{"delta": call}]},
    ]
    items += [text("d") | {"error": {"type": "late"}}, text("e", finish_reason="length")]
    reply = read(CHAT, "".join(events(*items)).encode(), [999])
    assert (reply.model, reply.text, reply.stop_reason) == ("m", f"a{'b' * 5000}cde", "length")
    assert ([call.name for call in reply.requested], reply.error) == (["t"], {"type": "late"})


@given(FORMS, SAYINGS, st.floats(0, 1))
def test_a_stream_that_stops_early_is_cut_and_has_no_usage(form, say, share):
    api, write = form
    content = "".join(write(say, STREAMED)[: -3 if api is CHAT else -1]).encode()
    reply = read(api, content[: int(len(content) * share)])
    assert (reply.error["type"], reply.usage) == ("cut_stream", None)
    assert say.text.startswith(reply.text)


def spoiled(value, random):
    if random.random() < 0.06:
        return random.choice(JUNK)
    if isinstance(value, dict):
        return {key: spoiled(item, random) for key, item in value.items()}
    return [spoiled(item, random) for item in value] if isinstance(value, list) else value


@given(FORMS, SAYINGS, st.integers().map(Random))
def test_replies_of_the_wrong_shape_still_make_a_sound_record(form, say, random):
    api, write = form
    items = [json.loads(event.partition("data: ")[2]) for event in write(say, STREAMED) if "{" in event]
    for _ in range(10):
        whole = json.dumps(spoiled(write(say, {"model": "m"}), random)).encode()
        stream = "".join(events(*(spoiled(item, random) for item in items))).encode()
        for reply in (api.read_whole(200, whole), read(api, stream)):
            assert msgspec.json.decode(msgspec.json.encode(reply), type=Reply) == reply
            assert min(msgspec.structs.astuple(reply.usage or Usage())) >= 0


def test_chat_calls_without_an_index_stay_apart_and_bad_arguments_stay_text():
    calls = [
        {"id": id, "function": {"name": "t", "arguments": args}} for id, args in (("a", ""), ("b", "{x"))
    ]
    content = "".join(events(*({"choices": [{"delta": {"tool_calls": [call]}}]} for call in calls)))
    assert [call.args for call in read(CHAT, content.encode()).requested] == [{}, "{x"]


def test_usage_buckets_do_not_overlap():
    expected = Usage(input=50, cache_read=30, cache_write=20, output=6, reasoning=4)
    cache, thought = {"cached_tokens": 30, "cache_write_tokens": 20}, {"reasoning_tokens": 4}
    for api, read_key, written_key in ((CHAT, "prompt", "completion"), (RESPONSES, "input", "output")):
        usage = {f"{read_key}_tokens": 100, f"{read_key}_tokens_details": cache}
        usage |= {f"{written_key}_tokens": 10, f"{written_key}_tokens_details": thought}
        assert api.read({"usage": usage}).usage == expected
    usage = {"input_tokens": 50, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 20}
    usage |= {"output_tokens": 10, "output_tokens_details": {"thinking_tokens": 4}}
    reply = MESSAGES.read({"usage": usage})
    assert reply.usage == expected
    assert cost_of(reply, "m", OWN_SERVER, {"m": Price(1, 2, cache_read=0.1)}) == pytest.approx(93e-6)
