import asyncio
import os
from contextlib import suppress

import aiohttp
import pytest

from seatrial.core.errors import InputError, PlatformError
from seatrial.providers.recording import Recording
from tests.gateway.harness import Harness
from tests.gateway.provider import KEY, Say

# Port 0 accepts no connection.


@pytest.fixture
def recorder(provider, tmp_path):
    provider.script = lambda _: Say(f"Reply {len(provider.requests)}", [("own", {})], delay=0.03)
    return Harness(provider.environ, recording=Recording(tmp_path, replay=False))


@pytest.fixture
def player(tmp_path):
    return Harness(dict(os.environ), recording=Recording(tmp_path, replay=True))


async def trial(harness, repeat):
    harness.begin("../a case", repeat)
    replies = [await harness.chat(), await harness.chat(), await harness.chat(stream=True)]
    return [reply.data for reply in replies], await harness.finish()


async def test_a_replay_gives_each_repeat_its_own_replies(recorder, player, tmp_path):
    async with recorder:
        recorded = [await trial(recorder, repeat) for repeat in (0, 1)]
    async with player:
        replayed = [await trial(player, repeat) for repeat in (1, 0)][::-1]
    assert len({reply for replies, _ in replayed for reply in replies}) == 6
    for (replies, trace), (again, second) in zip(recorded, replayed, strict=True):
        assert again == replies
        assert (second.ending, second.cost_usd, second.input_tokens) == ("completed", trace.cost_usd, 300)
        assert [call.requested for call in second.model_calls] == [
            call.requested for call in trace.model_calls
        ]
        assert second.latency_ms >= 90
    assert [KEY in tape.read_text() for tape in tmp_path.iterdir()] == [False, False]


@pytest.mark.parametrize(
    ("repeat", "requests", "words"),
    [
        (0, [{"content": "ho"}], "messages[0].content was 'hi' and is now 'ho'"),
        (0, [{"temperature": 0}], "temperature was absent and is now 0"),
        (0, [{}, {}], "no further model call"),
        (1, [{}], "no further model call"),
    ],
)
async def test_another_request_is_never_answered(recorder, player, repeat, requests, words):
    async with recorder:
        await recorder.chat()
        await recorder.finish()
    async with player:
        player.begin(repeat=repeat)
        for fields in requests:
            with suppress(aiohttp.ClientError):
                await player.chat(**fields)
        trace = await player.finish()
    assert (trace.ending, trace.model_calls[-1].text) == ("platform", "")
    assert words in trace.detail


async def test_a_key_in_a_request_is_not_recorded_and_still_matches(recorder, player, tmp_path):
    content = "The token is ghp_" + "madeup01" * 5
    for harness in (recorder, player):
        async with harness:
            await harness.chat(content=content)
            assert (await harness.finish()).ending == "completed"
    assert ["madeup" in tape.read_text() for tape in tmp_path.iterdir()] == [False]


async def test_a_trial_that_was_too_slow_is_too_slow_in_replay(recorder, player):
    async with recorder:
        await recorder.chat()
        await recorder.finish()
    async with player:
        await player.chat()
        assert (await player.finish(latency_ms=119_990)).ending == "timeout"


async def test_a_call_that_was_never_answered_is_not_answered_in_replay(recorder, player, provider):
    provider.script = [Say(delay=5)]
    for harness in (recorder, player):
        async with harness:
            call = asyncio.create_task(harness.chat())
            while not provider.requests:
                await asyncio.sleep(0.01)
            assert not (await asyncio.wait([call], timeout=0.2))[0]
            call.cancel()
            trace = await harness.finish("timeout")
        assert (trace.ending, trace.cost_usd, len(trace.steps)) == ("timeout", None, 1)


async def test_a_damaged_tape_is_named(recorder, player, tmp_path):
    async with recorder:
        await recorder.chat()
        await recorder.finish()
    [tape] = tmp_path.iterdir()
    tape.write_text(tape.read_text()[:50])
    async with player:
        with pytest.raises(aiohttp.ClientError):
            await player.chat()
        assert tape.name in (await player.finish()).detail


async def test_our_own_calls_are_replayed(recorder, player):
    async def ask(harness):
        return (await harness.gateway.client.complete("openai:m", [{"role": "user", "content": "hi"}])).text

    async with recorder, player:
        assert [await ask(recorder), await ask(recorder)] == ["Reply 1", "Reply 2"]
        assert [await ask(player), await ask(player)] == ["Reply 1", "Reply 2"]
        with pytest.raises(PlatformError, match="no reply"):
            await ask(player)


def test_a_missing_recording_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="--record"):
        Recording(tmp_path / "none", replay=True)
