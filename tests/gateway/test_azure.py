"""Azure, with its real SDKs. The model and the source of Entra tokens are scripted, on loopback."""

import time

import pytest

from seatrial.core.errors import PlatformError
from seatrial.providers.loading import builtin_provider
from seatrial.providers.retry import retry_after
from tests.gateway import refunds
from tests.gateway.harness import Harness
from tests.gateway.provider import Raw, Say, ScriptedProvider, chat

KEY, TOKEN = "azure-0123456789abcdef", "entra-0123456789abcdef"
CHAT = "/azure/openai/deployments/care/chat/completions?api-version=2024-10-21"
AGENT = """
    import json
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider
    from openai import AzureOpenAI
    from shop import issue_refund

    tokens = get_bearer_token_provider(DefaultAzureCredential(), "https://cognitiveservices.azure.com/.default")
    by_key, by_token = AzureOpenAI(), AzureOpenAI(azure_ad_token_provider=tokens)
    TOOLS = [{"type": "function", "function": {"name": "issue_refund", "parameters": {"type": "object"}}}]

    def answer(question):
        client, messages = by_token if "Where" in question else by_key, [{"role": "user", "content": question}]
        while True:
            message = client.chat.completions.create(model="care", messages=messages, tools=TOOLS).choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message)
            for call in message.tool_calls:
                result = issue_refund(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
"""


def deployment(script):
    """A deployment's name says nothing of its model, which only the reply gives."""
    return lambda body: Raw(chat(script(body), body | {"model": "gpt-6.1-terra"}))


def test_an_azure_agent_is_blocked_priced_and_replayed_without_a_key(project, provider):
    provider.script = deployment(refunds.script)
    env = {"AZURE_OPENAI_ENDPOINT": f"{provider.url}/", "AZURE_OPENAI_API_KEY": KEY}
    each, suite = refunds.call_cost(1, 5), {"env": {"OPENAI_API_VERSION": "2024-10-21"}}
    refunds.check(project, AGENT, env, [each, 2 * each], [KEY], ["--record", "tape"], suite)
    assert {(each.path, each.headers["api-key"]) for each in provider.requests} == {(CHAT[6:], KEY)}
    assert not any("authorization" in each.headers for each in provider.requests)
    assert not any(KEY in file.read_text() for file in (project.folder / "tape").iterdir())
    refunds.check(project, AGENT, {}, [each, 2 * each], [KEY], ["--replay", "tape"], suite)
    assert len(provider.requests) == 3


@pytest.fixture
def entra(monkeypatch):
    """The only credential that the library may try is a managed identity, served here."""
    with ScriptedProvider() as source:
        monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential")
        monkeypatch.setenv("IDENTITY_ENDPOINT", f"{source.url}/token")
        monkeypatch.setenv("IDENTITY_HEADER", "scripted")
        yield source


async def test_without_a_key_one_entra_token_signs_every_call_and_is_redacted(provider, entra):
    entra.script = [Raw({"access_token": TOKEN, "expires_on": str(int(time.time()) + 3600)})]
    provider.script = deployment(lambda body: Say(f"You sent {TOKEN}"))
    async with Harness({"AZURE_OPENAI_ENDPOINT": provider.url}) as harness:
        replies = [await harness.post(CHAT, {"messages": []}) for _ in range(2)]
        trace = await harness.finish()
    assert [each.headers["authorization"] for each in provider.requests] == [f"Bearer {TOKEN}"] * 2
    assert len(entra.requests) == 1 and "cognitiveservices.azure.com" in entra.requests[0].path
    assert trace.model_calls[0].text == "You sent [redacted]" and TOKEN.encode() not in replies[0].data


async def test_no_credential_stops_the_run_and_names_the_fix(provider, entra):
    entra.script = [Raw({"statusCode": 400, "message": "No identity."}, 400)]
    async with Harness({"AZURE_OPENAI_ENDPOINT": provider.url}) as harness:
        with pytest.raises(PlatformError, match="Set AZURE_OPENAI_API_KEY, or sign in"):
            await harness.gateway.client.complete("azure:care", [{"role": "user", "content": "Hi"}])
        assert harness.gateway.fatal and not provider.requests


@pytest.mark.parametrize("ending", ["", "/", "/openai", "/openai/v1/", "/openai/deployments/care"])
async def test_the_agent_gets_the_endpoint_in_the_shape_that_the_user_wrote(provider, ending):
    environ = {"AZURE_OPENAI_ENDPOINT": f"{provider.url}/team{ending}", "AZURE_OPENAI_AD_TOKEN": TOKEN}
    async with Harness(environ) as harness:
        assert harness.gateway.variables["AZURE_OPENAI_ENDPOINT"] == f"/azure{ending}"
        assert (await harness.post("/azure//openai/v1/responses", {"model": "care"})).status == 200
        assert (await harness.post("/azure/openai/files", {})).status == 403
    [sent] = provider.requests
    assert (sent.path, sent.headers["authorization"]) == ("/team/openai/v1/responses", f"Bearer {TOKEN}")


async def test_the_portals_target_uri_serves_as_the_endpoint(provider):
    target = f"{provider.url}/openai/deployments/care/chat/completions?api-version=2025-01-01-preview"
    async with Harness({"AZURE_OPENAI_ENDPOINT": target, "AZURE_OPENAI_AD_TOKEN": TOKEN}) as harness:
        base = harness.gateway.variables["AZURE_OPENAI_ENDPOINT"]
        assert (await harness.post(f"{base}/chat/completions", {"model": "care"})).status == 200
    assert [sent.path for sent in provider.requests] == ["/openai/deployments/care/chat/completions"]


async def test_langchains_azure_client_works_with_the_agents_variables(provider, monkeypatch):
    from langchain_openai import AzureChatOpenAI

    environ = {
        "AZURE_OPENAI_ENDPOINT": provider.url,
        "AZURE_API_KEY": KEY,
        "OPENAI_API_VERSION": "2024-10-21",
    }
    provider.script = deployment(lambda body: Say("Hello."))
    async with Harness(environ) as harness:
        assert "OPENAI_BASE_URL" not in harness.gateway.variables  # JavaScript's Azure client would take it.
        addresses = {name: harness.url + path for name, path in harness.gateway.variables.items()}
        for name, value in (addresses | harness.gateway.environment).items():
            monkeypatch.setenv(name, value)
        assert (await AzureChatOpenAI(azure_deployment="care").ainvoke("Hi")).content == "Hello."


def test_azure_claims_its_own_resource_only():
    api = builtin_provider("azure", {"AZURE_OPENAI_ENDPOINT": "https://care.openai.azure.com/"})
    assert api.claims("care.services.ai.azure.com") and not api.claims("sales.openai.azure.com")
    assert api.claimed_path("care.openai.azure.com", "/openai/v1/responses") == "/openai/v1/responses"
    assert builtin_provider("azure", {}).claims("sales.openai.azure.com")  # For a replay, which sets nothing.


def test_a_wait_of_no_milliseconds_gives_way_to_the_one_in_seconds():
    assert retry_after({"retry-after": "1", "retry-after-ms": "0"}) == 1


async def test_a_deployment_that_is_named_after_another_model_costs_what_was_served(provider):
    body = {"model": "gpt-4o-mini", "output": [], "usage": {"input_tokens": 10**4, "output_tokens": 0}}
    provider.script = [Raw(body, headers={"x-ms-served-model": "gpt-4o-2024-08-06"})]
    async with Harness({"AZURE_OPENAI_ENDPOINT": provider.url, "AZURE_OPENAI_KEY": KEY}) as harness:
        await harness.post("/azure/openai/v1/responses", {"model": "gpt-4o-mini"})
        [call] = (await harness.finish()).model_calls
    assert (call.model, call.cost_usd) == ("gpt-4o-2024-08-06", pytest.approx(0.025))
    assert provider.requests[0].headers["api-key"] == KEY


def test_the_agent_gets_the_variables_that_say_what_to_call_and_no_others():
    names = ("API_VERSION", "DEPLOYMENT", "CHAT_DEPLOYMENT_NAME", "MODEL", "KEY", "MODEL_KEY", "PASSWORD")
    api = builtin_provider("azure", {f"AZURE_OPENAI_{each}": "mine" for each in names})
    given = api.agent_environment({"AZURE_OPENAI_MODEL": "the suite's"})
    assert {name for name, value in given.items() if value == "mine"} == {
        f"AZURE_OPENAI_{each}" for each in names[:3]
    }
