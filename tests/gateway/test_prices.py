import pytest

from seatrial.core.providers import Price, ProviderSettings
from seatrial.providers.builtin.anthropic import MESSAGES
from seatrial.providers.builtin.openai.chat import CHAT
from seatrial.providers.builtin.openai.responses import RESPONSES
from seatrial.providers.loading import builtin_provider
from seatrial.providers.prices import cost_of
from seatrial.runner.budget import why_unpriced
from tests.gateway.harness import Harness
from tests.gateway.provider import Raw

OWN_SERVER = builtin_provider("anthropic", {"ANTHROPIC_BASE_URL": "http://models.invalid"})
NO_TOKENS = {"input_tokens": 0, "output_tokens": 0}
SEARCHED = MESSAGES.read({"usage": NO_TOKENS | {"server_tool_use": {"web_search_requests": 3}}})


@pytest.mark.parametrize(
    ("model", "location", "cost"),
    [
        ("claude-sonnet-4-5@20250929", "global", 3.0),
        ("claude-sonnet-4-5@20250929", "us-east5", 3.3),
        ("claude-sonnet-4-6", "eu", 3.3),
        ("claude-sonnet-4@20250514", "us-east5", 3.0),
    ],
)
def test_newer_claude_models_cost_a_tenth_more_in_a_region_of_vertex(model, location, cost):
    vertex = builtin_provider("vertex", {})
    request = vertex.request(
        f"/v1/projects/p/locations/{location}/publishers/anthropic/models/{model}:rawPredict", {}
    )
    reply = MESSAGES.read({"usage": {"input_tokens": 1000, "output_tokens": 0}})
    assert cost_of(reply, model, vertex, {}, vertex.price_factor(request)) == pytest.approx(cost / 1000)
    assert cost_of(reply, model, vertex, {model: Price(2, 2)}, vertex.price_factor(request)) == 0.002


def test_the_bill_has_more_than_plain_tokens():
    def cost(**more):
        usage = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 1000} | more
        return cost_of(MESSAGES.read({"usage": usage}), "claude-sonnet-4-6", OWN_SERVER, {})

    compaction = {"type": "compaction", "input_tokens": 1000, "output_tokens": 0}
    assert cost() == pytest.approx(0.00375)
    assert cost(cache_creation={"ephemeral_1h_input_tokens": 1000}) == pytest.approx(0.006)
    assert cost(server_tool_use={"web_search_requests": 1}) == pytest.approx(0.01375)
    assert cost(iterations=[compaction]) == pytest.approx(0.00675)


def test_an_own_price_does_not_make_searches_free():
    def cost(model, **hosted_tools):
        return cost_of(SEARCHED, model, OWN_SERVER, {model: Price(1, 2, hosted_tools=hosted_tools)})

    assert cost("claude-sonnet-4-6") == pytest.approx(0.03)
    assert cost("claude-sonnet-4-6", web_search=0.1) == pytest.approx(0.3)
    assert cost("home-made") is None
    assert cost("home-made", web_search=0) == 0


def test_an_own_price_does_not_make_long_caching_cheap():
    written = {"cache_creation_input_tokens": 300, "cache_creation": {"ephemeral_1h_input_tokens": 100}}
    reply = MESSAGES.read({"usage": NO_TOKENS | written})
    assert cost_of(reply, "m", OWN_SERVER, {"m": Price(4, 9, cache_write=5)}) == pytest.approx(1800e-6)


def test_a_price_for_one_provider_comes_first_and_holds_only_there():
    reply = CHAT.read({"model": "m-1", "usage": {"prompt_tokens": 10**6, "completion_tokens": 0}})
    prices = {"azure:m": Price(7, 0), "m-1": Price(2, 0)}
    costs = [cost_of(reply, "m", builtin_provider(name, {}), prices) for name in ("azure", "openai")]
    assert costs == [7, 2]


async def test_a_model_without_usage_has_a_cost_only_if_it_is_free(provider):
    async def embed(price):
        provider.script = [Raw({"embeddings": [{"values": [0.5]}]})]
        async with Harness(
            {"GOOGLE_GEMINI_BASE_URL": provider.url}, suite={"prices": {"e": price}}
        ) as harness:
            await harness.post("/gemini/v1beta/models/e:batchEmbedContents", {"requests": []})
            trace = await harness.finish()
            return trace.cost_usd, why_unpriced([harness.gateway.upstream.meter], capped=True)

    cost, advice = await embed(Price(0.15, 0))
    assert cost is None and "It reported no usage" in advice
    assert await embed(Price(0, 0)) == (0, None)


def responded(*items):
    return RESPONSES.read({"usage": NO_TOKENS, "output": list(items)})


RAN_CODE = {"type": "server_tool_use", "name": "bash_code_execution"}


@pytest.mark.parametrize(
    ("model", "reply", "tool"),
    [
        ("gpt-4o", responded({"type": "code_interpreter_call"}), "code_interpreter"),
        ("gpt-4o", responded({"type": "image_generation_call"}), "image_generation"),
        (
            "gpt-4o",
            responded({"type": "shell_call", "environment": {"type": "container_reference"}}),
            "shell",
        ),
        ("gpt-3.5-turbo", responded({"type": "web_search_call"}), "web_search"),
        ("claude-sonnet-4-6", MESSAGES.read({"usage": NO_TOKENS, "content": [RAN_CODE]}), "code_execution"),
    ],
)
def test_a_hosted_tool_that_the_list_does_not_price_is_unknown_until_the_suite_does(model, reply, tool):
    assert cost_of(reply, model, OWN_SERVER, {}) is None
    assert cost_of(reply, model, OWN_SERVER, {model: Price(1, 2, hosted_tools={tool: 0.03})}) == 0.03


def test_the_list_prices_file_searches_and_the_agents_own_shell_is_free():
    reply = responded({"type": "file_search_call"}, {"type": "file_search_call"}, {"type": "shell_call"})
    assert cost_of(reply, "gpt-4o", OWN_SERVER, {}) == pytest.approx(0.005)


def test_audio_is_not_priced_as_text():
    usage = {
        "prompt_tokens": 0,
        "completion_tokens": 1000,
        "completion_tokens_details": {"audio_tokens": 1000},
    }
    assert cost_of(CHAT.read({"usage": usage}), "gpt-audio", OWN_SERVER, {}) == pytest.approx(0.064)


async def test_a_chat_search_is_billed_though_its_reply_does_not_count_it(provider):
    suite = {"providers": {"openai": ProviderSettings(hosted_tools=("web_search",))}}
    async with Harness(provider.environ, suite=suite) as harness:
        await harness.chat(web_search_options={})
        assert (await harness.finish()).cost_usd == pytest.approx(0.01035)
