"""Two gateways whose trials are a pair, against a scripted model that never gives one reply twice."""

import asyncio
import threading
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count
from time import perf_counter

import aiohttp
import pytest

from seatrial.core.trace import Trace
from seatrial.providers.sharing import Pairs
from tests.gateway.harness import Harness
from tests.gateway.provider import Raw, Say, ScriptedProvider, chat, error

CHAT = "/openai/v1/chat/completions"
STREAM = {"model": "gpt-4o", "messages": [], "stream": True, "stream_options": {"include_usage": True}}


@pytest.fixture(autouse=True)
def numbered_replies(provider):
    numbers = count()
    provider.script = lambda _: f"reply {next(numbers)}"


@asynccontextmanager
async def pair(*environs, case="case"):
    async with AsyncExitStack() as stack:
        pairs, sides = Pairs(), []
        for side, environ in enumerate((environs * 2)[:2]):
            harness = await stack.enter_async_context(Harness(environ, secrets=["hunter2-hunter2"]))
            harness.begin(case)
            harness.paired = stack.enter_context(pairs.join(side, (case, 0)))
            harness.gateway.upstream.paired[case, 0] = harness.paired
            sides.append(harness)
        assert not pairs.awaited
        yield sides


async def asked(provider, times):
    while len(provider.requests) < times:
        await asyncio.sleep(0.005)


def held_stream(release, cut=False):
    first, *rest = chat(Say("a long reply"), STREAM)
    return Raw([first, lambda: release.wait(20), *([] if cut else rest)], cut=cut)


def match(candidate, baseline):
    scrubber = candidate.gateway.upstream.scrubber
    assert candidate.paired.match_requests(scrubber, Trace()) is None
    return baseline.paired.match_requests(scrubber, Trace())


async def test_either_side_may_ask_first_and_the_call_is_paid_once(provider):
    async with pair(provider.environ) as (one, other):
        for first, second, text in ((one, other, "a"), (other, one, "b")):
            assert (await first.chat(text)).data == (await second.chat(text)).data
        traces = [await each.finish() for each in (one, other)]
        assert [[call.shared for call in each.steps] for each in traces] == [[False, True], [True, False]]
        spent = sum(each.gateway.upstream.meter.spent_usd for each in (one, other))
        assert traces[0].cost_usd == traces[1].cost_usd == pytest.approx(spent) and spent > 0
        assert len(provider.requests) == 2 and match(one, other).same


async def test_five_samples_of_one_prompt_stay_five(provider):
    async with pair(provider.environ) as sides:
        replies = await asyncio.gather(*(side.chat() for side in sides for _ in range(5)))
        ours, theirs = ({each.data for each in part} for part in (replies[:5], replies[5:]))
        assert ours == theirs and len(ours) == len(provider.requests) == 5


async def test_another_repeat_shares_nothing(provider):
    async with pair(provider.environ) as (one, other):
        other.begin(repeat=1)
        assert (await one.chat()).data != (await other.chat()).data


@pytest.mark.parametrize(
    ("path", "fields", "headers", "place"),
    [
        (CHAT, {"temperature": 0}, {}, "temperature"),
        (CHAT + "?api-version=2", {}, {}, "query"),
        (CHAT, {}, {"openai-beta": "x"}, "openai-beta"),
        (CHAT, {}, {"accept": "text/plain"}, "accept"),
        ("/openai/v1/responses", {}, {}, "route"),
        (CHAT, {}, {"user-agent": "newer"}, None),
    ],
)
async def test_all_that_could_change_a_reply_must_be_the_same(provider, path, fields, headers, place):
    async with pair(provider.environ) as (candidate, baseline):
        await baseline.post(CHAT, {"model": "gpt-4o", "messages": []})
        await candidate.post(path, {"messages": [], "model": "gpt-4o"} | fields, headers=headers)
        difference = match(candidate, baseline).difference
        assert (len(provider.requests), difference and difference.path) == (2 if place else 1, place)


async def test_another_server_shares_nothing(provider):
    with ScriptedProvider() as second:
        async with pair(provider.environ, second.environ) as sides:
            assert len({(await each.chat()).data for each in sides}) == 2
            assert match(*sides).difference.path == "base_url_or_key"


@pytest.mark.parametrize("case", ["case", "held-out:ab"])
async def test_a_difference_shows_no_secret_and_no_held_out_case(provider, case):
    async with pair(provider.environ, case=case) as (candidate, baseline):
        await baseline.chat("old hunter2-hunter2")
        await candidate.chat("new")
        found = match(candidate, baseline)
    words = "messages[0].content was 'old [redacted]' and is now 'new'" if case == "case" else None
    assert (found.same, found.difference and found.difference.in_words) == (False, words)


async def test_a_follower_streams_while_the_leader_does_and_outlives_it(provider):
    provider.script = [held_stream(release := threading.Event())]
    async with pair(provider.environ) as (one, other):
        leading = await one.session.post(one.url + CHAT, json=STREAM)
        following = await other.session.post(other.url + CHAT, json=STREAM)
        start = await following.content.readuntil(b"\n\n")
        assert start == await leading.content.readuntil(b"\n\n")
        await one.finish("timeout")
        one.paired.end()
        release.set()
        whole = start + await following.content.read()
        (call,) = (await other.finish()).steps
    assert whole.decode() == "".join(chat(Say("a long reply"), STREAM))
    # The leader never learned the cost, so the follower's trial accounts for it.
    assert (call.text, call.shared, len(provider.requests)) == ("a long reply", False, 1)


async def test_a_follower_waits_as_long_as_the_model_took(provider):
    provider.script = [Say("slow", delay=0.3)]
    async with pair(provider.environ) as (one, other):
        await one.chat()
        started = perf_counter()
        await other.chat()
        assert perf_counter() - started > 0.29
        trace = await other.finish()
    assert trace.steps[0].shared and trace.steps[0].duration_ms > 290 and trace.waited_ms == 0


@pytest.mark.parametrize("failure", [error(403), Raw(chat(Say("cut"), STREAM)[:1], cut=True)])
async def test_a_failed_call_is_not_shared_and_its_retry_is(provider, failure):
    provider.script = [failure, "second", "third"]
    async with pair(provider.environ) as (one, other):
        await asyncio.gather(one.post(CHAT, STREAM), return_exceptions=True)
        assert (await one.post(CHAT, STREAM)).data == (await other.post(CHAT, STREAM)).data
        trace = await other.finish()
        assert (trace.ending, trace.steps[0].text, len(provider.requests)) == ("completed", "second", 2)
        assert match(one, other).same


@pytest.mark.parametrize(("status", "shared"), [(403, False), (500, True)])
async def test_a_waiting_follower_gets_past_a_failure(provider, status, shared):
    release = threading.Event()
    provider.script = lambda _: "fine" if provider.requests[1:] else release.wait(20) and error(status)
    async with pair(provider.environ) as (one, other):
        leading = asyncio.create_task(one.chat())
        await asked(provider, 1)
        following = asyncio.create_task(other.chat())
        while not other.recorder.steps:
            await asyncio.sleep(0.005)
        release.set()
        await asyncio.gather(leading, following)
        trace = await other.finish()
    assert (trace.ending, trace.steps[0].text, trace.steps[0].shared) == ("completed", "fine", shared)
    assert len(provider.requests) == 2


async def test_a_stream_cut_under_both_is_no_failure_of_either_agent(provider):
    provider.script = [held_stream(release := threading.Event(), cut=True)]
    async with pair(provider.environ) as sides:
        responses = [await each.session.post(each.url + CHAT, json=STREAM) for each in sides]
        release.set()
        for side, response in zip(sides, responses, strict=True):
            with pytest.raises(aiohttp.ClientPayloadError):
                await response.read()
            assert (await side.finish("crashed")).ending == "platform"


async def test_a_refused_request_is_refused_for_both(provider):
    provider.script = [error(400, "invalid_request_error"), "a second chance"]
    async with pair(provider.environ) as sides:
        assert [(await each.chat()).status for each in sides] == [400, 400]


async def test_a_call_is_cancelled_once_neither_trial_can_use_it(provider):
    provider.script = [held_stream(release := threading.Event())]
    async with pair(provider.environ) as (one, other):
        await one.session.post(one.url + CHAT, json=STREAM)
        (task,) = one.paired._under_way
        await one.finish("timeout")
        assert not task.done()
        other.paired.end()
        await asyncio.wait([task], timeout=5)
        release.set()
        assert task.cancelled()


async def test_both_trials_see_the_judges_cache_as_the_first_found_it(provider):
    async with pair(provider.environ) as sides:
        one, other = (each.gateway.client for each in sides)
        assert one.agree(("case", 0), "key", None) is None
        assert other.agree(("case", 0), "key", b"from another repeat") is None
        assert other.agree(("case", 1), "key", b"from another repeat") == b"from another repeat"


@pytest.mark.parametrize(("order", "calls"), [("ab", 1), ("ba", 2)])
async def test_the_order_of_a_schemas_properties_counts(provider, order, calls):
    def asking(names):
        schema = {"properties": {name: {"type": "string"} for name in names}}
        return {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}}

    async with pair(provider.environ, provider.environ) as sides:
        for side, names in zip(sides, ("ab", order), strict=True):
            await side.post(CHAT, {"model": "gpt-4o", "messages": []} | asking(names))
    assert len(provider.requests) == calls
