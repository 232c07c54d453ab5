import json

import pytest

from tests.gateway.provider import Say


async def ask(harness, provider, *calls, history=()):
    """Have the model ask for `calls`, and give their ids."""
    provider.script = [Say("Text.", calls)]
    message = json.loads((await harness.chat(messages=list(history))).data)["choices"][0]["message"]
    return [call["id"] for call in message.get("tool_calls", ())]


def result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


async def calls_of(harness):
    return [(call.turn, call.name, call.args, call.served) for call in (await harness.finish()).tool_calls]


async def test_served_calls_share_the_turn_of_their_reply_and_are_not_doubled(harness, provider):
    await ask(harness, provider, ("echo", {"n": 1}), ("echo", {"n": 1}), ("echo", {"n": 2}))
    for args in ({"n": 1}, {"n": 2, "default": True}, {"n": 1}, {"n": 3}):
        await harness.post("/tools/echo", args)
    assert [(turn, served) for turn, _, _, served in await calls_of(harness)] == [(0, True)] * 3 + [(1, True)]


async def test_equal_arguments_pair_first(harness, provider):
    await ask(harness, provider, ("echo", {"to": "a"}), ("echo", {"to": "b"}))
    await harness.post("/tools/echo", {"to": "b"})
    assert await calls_of(harness) == [(0, "echo", {"to": "a"}, False), (0, "echo", {"to": "b"}, True)]


async def test_a_call_outside_the_models_asking_is_another_call(harness, provider):
    await harness.post("/tools/echo", {})
    [call_id] = await ask(harness, provider, ("echo", {}))
    await ask(harness, provider, history=[result(call_id, "mine")])
    await harness.post("/tools/echo", {})
    assert await calls_of(harness) == [(0, "echo", {}, True), (1, "echo", {}, False), (3, "echo", {}, True)]


async def test_a_call_with_no_result_shown_has_none(harness, provider):
    await ask(harness, provider, ("own", {}))
    [call] = (await harness.finish()).tool_calls
    assert (call.served, call.declared, call.result) == (False, False, None)


@pytest.mark.parametrize(
    ("path", "id_in", "showing"),
    [
        (
            "/openai/v1/chat/completions",
            lambda reply: reply["choices"][0]["message"]["tool_calls"][0]["id"],
            lambda id: {"messages": [result(id, "42")]},
        ),
        (
            "/openai/v1/responses",
            lambda reply: reply["output"][0]["call_id"],
            lambda id: {"input": [{"type": "function_call_output", "call_id": id, "output": "42"}]},
        ),
        (
            "/anthropic/v1/messages",
            lambda reply: reply["content"][0]["id"],
            lambda id: {
                "messages": [{"content": [{"type": "tool_result", "tool_use_id": id, "content": "42"}]}]
            },
        ),
    ],
)
async def test_the_agents_own_call_appears_once_with_its_result(harness, provider, path, id_in, showing):
    provider.script = [Say(calls=[("own", {"n": 1})]), "Done."]
    call_id = id_in(json.loads((await harness.post(path, {"model": "m"})).data))
    for _ in range(2):
        await harness.post(path, {"model": "m"} | showing(call_id))
    [call] = (await harness.finish()).tool_calls
    assert (call.turn, call.name, call.args, call.result, call.served) == (0, "own", {"n": 1}, "42", False)
