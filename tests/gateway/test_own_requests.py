"""The requests of judges, simulated users and model agents, checked against the vendors' own types."""

import json
import typing
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from types import UnionType

import pytest
import typing_extensions
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from openai.types import EmbeddingCreateParams
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

import seatrial
from seatrial.core.errors import InputError
from seatrial.providers.recording import Recording
from seatrial.scoring.judge import prompts, replies
from seatrial.store.store import open_store
from tests.gateway.harness import Harness
from tests.gateway.provider import KEY, Raw, Say, error, responses

TYPES = {
    "/chat/completions": CompletionCreateParamsNonStreaming,
    "/responses": ResponseCreateParamsNonStreaming,
    "/messages": MessageCreateParamsNonStreaming,
    "/embeddings": EmbeddingCreateParams,
}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
HI = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
LOOK_UP = Say(calls=[("lookup", {"id": "A1"})])
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}


@cache
def hints(kind):
    return typing_extensions.get_type_hints(kind, include_extras=True)


def fits(value, kind):
    """Stricter than pydantic, which ignores unknown keys and reads an `Iterable` only on demand."""
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return fits(value, args[0])
    if origin in (typing.Union, UnionType):
        return any(fits(value, each) for each in args)
    if origin is typing.Literal:
        return value in args
    if typing_extensions.is_typeddict(kind):
        fields = hints(kind)
        required = {name for name, each in fields.items() if typing.get_origin(each) is typing.Required}
        if not isinstance(value, dict) or not required <= {*value} <= {*fields}:
            return False
        return all(fits(each, fields[name]) for name, each in value.items())
    if origin in (list, Iterable, Sequence):
        return isinstance(value, list) and all(fits(each, args[0]) for each in value)
    if origin in (dict, Mapping):
        return isinstance(value, dict) and all(fits(each, args[1]) for each in value.values())
    return isinstance(value, (int, float) if kind is float else kind)


def routes_of_valid(requests):
    routes = [
        next(each for each in TYPES if request.path.partition("?")[0].endswith(each)) for request in requests
    ]
    for route, request in zip(routes, requests, strict=True):
        assert fits(request.body, TYPES[route]), request
    return routes


def test_the_check_refuses_a_wrong_request():
    good = {"model": "m", "messages": HI}
    wrong = [
        {"model": "m"},
        good | {"max_output_tokens": 1},
        good | {"messages": [{"role": "tool", "content": ""}]},
    ]
    assert [fits(each, TYPES["/chat/completions"]) for each in (good, *wrong)] == [True, False, False, False]


@pytest.fixture
def environ(provider, monkeypatch):
    azure = {"AZURE_OPENAI_ENDPOINT": provider.url, "AZURE_OPENAI_API_KEY": KEY}
    for name, value in (found := provider.environ | azure | {"DEEPSEEK_API_BASE": provider.url}).items():
        monkeypatch.setenv(name, value)
    return found


@pytest.mark.parametrize("version", [{}, {"OPENAI_API_VERSION": "2024-10-21"}])
async def test_the_requests_of_judges_and_for_embeddings(provider, environ, version):
    vectors = Raw({"data": [{"index": 0, "embedding": [1.0]}]})
    provider.script = lambda body: vectors if "input" in body else "{}"
    pictured = [HI[0], {"role": "user", "content": [{"type": "text", "text": "Look."}, IMAGE]}]
    async with Harness(environ | version) as harness:
        for model in (
            "openai:gpt-6-luna",
            "anthropic:claude-haiku-5-5",
            "deepseek:deepseek-flash",
            "azure:care",
        ):
            for messages, schema in ((pictured, replies.marks_schema(["tone"])), (HI, replies.CHOICE_SCHEMA)):
                await harness.gateway.client.complete(model, messages, schema=schema, max_tokens=9)
        for model in ("openai:e", "azure:care"):
            await harness.gateway.client.embed(model, ["Hi"])
    assert len(routes_of_valid(provider.requests)) == 10
    assert '"reasoning"' not in json.dumps([each.body for each in provider.requests])
    path = (
        "/openai/deployments/care/embeddings?api-version=2024-10-21" if version else "/openai/v1/embeddings"
    )
    assert provider.requests[-1].path == path


def run(model, options=None, tool="lookup", **case):
    tools = {tool: {"description": "Find an order.", "returns": {"status": "delivered"}}}
    cases = [{"id": "a", "input": "Where is A1?", "expect": {"contains": ["Done"]}} | case]
    agent = {"model": model, "system": "Be brief.", "options": options or {}}
    return seatrial.run({"name": "s", "agent": agent, "tools": tools, "cases": cases}, no_baseline=True)


@pytest.fixture
def trial_of(environ, project, monkeypatch):
    monkeypatch.chdir(project.folder)

    def only_trial(*args, **keys):
        run_id = run(*args, **keys).run.id
        with open_store() as store:
            [trial] = store.trials(run_id)
        return trial

    return only_trial


def converse(body):
    if "satisfaction" in json.dumps(body):
        return json.dumps({"message": "", "comment": "Found.", "satisfaction": 5})
    if "delivered" in json.dumps(body):
        return "Done."
    if "input" not in body:
        return LOOK_UP
    reply = responses(LOOK_UP, body)
    return Raw(reply | {"output": [THOUGHT, *reply["output"]]})


@pytest.mark.parametrize(
    ("model", "options", "route"),
    [
        ("openai:gpt-5.4", {}, "/chat/completions"),
        ("openai:gpt-6-luna", {"reasoning_effort": "none"}, "/chat/completions"),
        ("openai:gpt-5.4", {"reasoning_effort": "low", "max_completion_tokens": 99}, "/responses"),
        (
            "openai:gpt-6-astra",
            {"tool_choice": {"type": "function", "function": {"name": "lookup"}}},
            "/responses",
        ),
        ("azure:gpt-6.2-sol", {}, "/responses"),
        ("azure:gpt-35-turbo", {}, "/chat/completions"),
        ("anthropic:claude-sonnet-5-6", {}, "/messages"),
    ],
)
def test_a_model_agents_requests(provider, trial_of, model, options, route):
    provider.script = converse
    history = [HI[1], {"role": "assistant", "content": "Hello."}, {"role": "user", "content": "Where is A1?"}]
    trial = trial_of(model, options, input=history)
    assert (trial.result.status, routes_of_valid(provider.requests)) == ("passed", [route] * 2)
    if route == "/responses":
        assert THOUGHT in provider.requests[1].body["input"] and provider.requests[1].body["store"] is False


@pytest.mark.parametrize("model", ["openai:m", "azure:care", "anthropic:m"])
def test_a_simulated_users_requests(provider, trial_of, model):
    provider.script = converse
    trial = trial_of("openai:gpt-6-luna", simulated_user={"model": model, "goal": "Find A1."})
    assert (trial.result.satisfaction, len(routes_of_valid(provider.requests))) == (5, 3)


def test_a_deployment_that_refuses_tools_in_chat_gets_them_in_responses(provider, trial_of):
    refusal = error(400, "invalid_request_error", "To use function tools, use /v1/responses.")
    provider.script = lambda body: refusal if "messages" in body else converse(body)
    assert trial_of("azure:care").result.status == "passed"
    assert routes_of_valid(provider.requests) == ["/chat/completions", "/responses", "/responses"]


@pytest.mark.parametrize(
    ("model", "options", "say", "ending", "status"),
    [
        (
            "anthropic:m",
            {},
            Say(calls=LOOK_UP.calls, stop="schema_enforcement_failed"),
            "platform",
            "errored",
        ),
        ("anthropic:m", {}, Say("Done.", stop="max_tokens"), "platform", "errored"),
        ("anthropic:m", {"max_tokens": 9}, Say(calls=LOOK_UP.calls, stop="max_tokens"), "limit", "failed"),
        ("openai:m", {}, Say(stop="length"), "limit", "failed"),
        ("openai:m", {"max_tokens": 2}, Say("Done", stop="length"), "completed", "passed"),
    ],
)
def test_a_cut_reply_says_so_and_its_calls_are_not_run(
    provider, trial_of, model, options, say, ending, status
):
    provider.script = [say]
    trial = trial_of(model, options)
    assert (trial.trace.ending, trial.result.status, len(provider.requests)) == (ending, status, 1)
    assert say.stop in trial.trace.detail and not any(call.served for call in trial.trace.tool_calls)


@pytest.mark.parametrize(
    ("model", "name"), [("openai:m", "a.b"), ("azure:m", "a" * 65), ("anthropic:m", "a b")]
)
def test_a_tool_name_that_the_api_refuses_is_refused_first(provider, trial_of, model, name):
    with pytest.raises(InputError, match=f"refuses the tool name '{name}'"):
        trial_of(model, tool=name)
    assert not provider.requests


async def test_a_server_that_refuses_a_schema_or_a_limit_is_asked_in_the_older_form(provider, harness):
    def older(body):
        if "max_completion_tokens" in body:
            return Raw({"object": "error", "message": {"detail": [{"loc": ["max_completion_tokens"]}]}}, 422)
        if body["response_format"]["type"] == "json_schema":
            return error(400, "invalid_request_error", "This response_format type is unavailable now")
        return "{}"

    provider.script = older
    for _ in range(2):
        await harness.gateway.client.complete("openai:m", HI, schema=replies.CHOICE_SCHEMA, max_tokens=9)
    assert len(routes_of_valid(provider.requests)) == 4  # The second call needs no second try.
    last = provider.requests[-1].body
    assert last["max_tokens"] == 9 and '"winner"' in last["messages"][0]["content"]


async def test_a_recording_of_the_judges_first_wording_still_replays(provider, tmp_path):
    def asking(field):
        schema = json.loads(json.dumps(replies.marks_schema(["tone"])).replace("explanation", field))
        return [{"role": "system", "content": prompts._SCORING.replace("explanation", field)}, HI[1]], schema

    for field, replay in (("reasoning", False), ("explanation", True)):
        async with Harness(provider.environ, recording=Recording(tmp_path, replay=replay)) as harness:
            messages, schema = asking(field)
            complete = harness.gateway.client.complete
            reply = await complete("openai:m", messages, schema=schema, formerly=replies.as_first_worded)
    assert (reply.text, len(provider.requests)) == ("Hello.", 1)
