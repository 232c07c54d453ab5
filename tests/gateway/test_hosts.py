"""Named and well-known hosts, and the headers and routes of any provider. Every host is scripted, on loopback."""

import asyncio
import socket

import pytest

from seatrial.core.errors import InputError, PlatformError
from seatrial.core.providers import ProviderSettings
from seatrial.providers.known_hosts import KNOWN_HOSTS
from seatrial.providers.loading import builtin_provider, load_providers
from seatrial.providers.recording import Recording
from seatrial.providers.sharing import Pairs
from seatrial.runner.project import as_suite
from tests.gateway.harness import Harness
from tests.gateway.provider import Raw, Say, ScriptedProvider, chat, error

ONE, TWO, PROXY = "one-0123456789abcdef", "two-0123456789abcdef", "proxy-0123456789abcdef"
HI = [{"role": "user", "content": "Hi"}]
ASK = {"model": "m", "messages": HI}


def hosts(**settings):
    return {"providers": {name: ProviderSettings(**each) for name, each in settings.items()}}


async def test_each_host_gets_its_own_key_and_headers_and_nothing_of_anothers(provider):
    account = {
        "OPENAI_ORG_ID": "org-1",
        "ANTHROPIC_AUTH_TOKEN": "token-1234567",
        "ANTHROPIC_WORKSPACE_ID": "w",
    }
    environ = (
        provider.environ | account | {"A": ONE, "B": TWO, "B_URL": provider.url, "C": PROXY, "TEAM": "care"}
    )
    with ScriptedProvider([f"I saw {ONE}, {TWO} and {PROXY} of care."]) as other:
        headers = {"X-Team": "$TEAM", "Proxy-Key": "Key ${C}", "X-Title": "Shop"}
        suite = hosts(
            one={"api": "openai", "base_url": f"{other.url}/api/v1", "key": "$A", "headers": headers},
            two={"api": "anthropic", "base_url": "$B_URL", "key": "$B"},
            free={"api": "openai", "base_url": f"{other.url}/v1"},
        )
        async with Harness(environ, suite=suite) as harness:
            await harness.post("/one/v1/chat/completions", ASK, headers={"x-title": "Agent's"})
            await harness.post("/two/v1/messages", ASK, headers={"x-api-key": "placeholder"})
            await harness.gateway.client.complete("free:m", HI)
            trace, gateway = await harness.finish(), harness.gateway
    (first, third), (second,) = other.requests, provider.requests
    assert first.path == "/api/v1/chat/completions"
    sent = {
        "authorization": f"Bearer {ONE}",
        "x-team": "care",
        "proxy-key": f"Key {PROXY}",
        "x-title": "Shop",
    }
    assert sent.items() <= first.headers.items()
    assert second.headers["x-api-key"] == TWO
    foreign = {"authorization", "openai-organization", "anthropic-workspace-id", "proxy-key"}
    assert not foreign & {*second.headers, *third.headers} and "openai-organization" not in first.headers
    assert trace.model_calls[0].text == "I saw [redacted], [redacted] and [redacted] of care."
    assert {gateway.environment[name] for name in "ABC"} == {"seatrial-placeholder-key"}
    assert (gateway.variables["ONE_BASE_URL"], gateway.variables["B_URL"]) == ("/one/v1", "/two")


@pytest.mark.parametrize(
    ("api", "route"),
    [
        ("openai", "/v1/chat/completions"),
        ("anthropic", "/v1/messages"),
        ("azure", "/openai/deployments/m/chat/completions?api-version=2024-10-21"),
    ],
)
async def test_two_hosts_retry_share_and_replay_apart(provider, tmp_path, api, route):
    """Both get the same request, for a model that has no price."""
    settings = {"api": api, "base_url": provider.url}
    suite = hosts(one=settings | {"key": "$A"}, two=settings | {"key": "$B"})
    provider.script = [error(429, headers={"retry-after-ms": "1"}), "From one.", "From two."]

    async def replies(harness, names):
        for name in names:
            assert (await harness.post(f"/{name}{route}", ASK)).status == 200
        return [(call.text, call.shared, call.cost_usd) for call in (await harness.finish()).model_calls]

    pairs, found = Pairs(), []
    with pairs.join(0, ("case", 0)) as first, pairs.join(1, ("case", 0)) as second:
        for paired, names in ((first, ["one", "two"]), (second, ["two", "one"])):
            async with Harness(
                {"A": ONE, "B": TWO}, suite=suite, recording=Recording(tmp_path, replay=False)
            ) as harness:
                harness.gateway.upstream.paired = {("case", 0): paired}
                found += await replies(harness, names)
    async with Harness({}, suite=suite, recording=Recording(tmp_path, replay=True)) as harness:
        replayed = await replies(harness, ["one", "two"])
    paid = [("From one.", False, None), ("From two.", False, None)]
    assert found == [*paid, ("From two.", True, None), ("From one.", True, None)]
    assert replayed == paid and len(provider.requests) == 3
    assert [TWO in str(each.headers) for each in provider.requests] == [False, False, True]


@pytest.mark.parametrize("name", KNOWN_HOSTS)
async def test_a_well_known_host_needs_no_yaml_and_shows_only_when_in_use(provider, name):
    host = KNOWN_HOSTS[name]
    async with Harness(provider.environ) as harness:
        given = harness.gateway.variables | harness.gateway.environment
        assert not {*host.base_url_variables, *host.key_variables, "AZURE_OPENAI_ENDPOINT"} & {*given}
    provider.script = [error(429), "Hello."]
    environ = {host.base_url_variables[0]: f"{provider.url}/v1", host.key_variables[-1]: ONE}
    async with Harness(environ, given={host.key_variables[0]: ONE}) as harness:
        assert harness.gateway.environment[host.key_variables[0]] == "seatrial-placeholder-key"
        base = harness.gateway.variables[host.base_url_variables[0]]
        assert (await harness.post(f"{base}/chat/completions", ASK)).status == 200
    assert [each.headers["authorization"] for each in provider.requests] == [f"Bearer {ONE}"] * 2


@pytest.mark.parametrize(
    ("name", "host", "base"),
    [
        ("openrouter", "openrouter.ai", "/api/v1"),
        ("groq", "api.groq.com", "/openai/v1"),
        ("deepseek", "api.deepseek.com", ""),
        ("deepseek", "api.deepseek.com", "/beta"),
        ("acme", "llm.test", "/team"),
    ],
)
def test_a_host_claims_its_address(name, host, base, tmp_path):
    settings = hosts(acme={"api": "openai", "base_url": "https://llm.test/team"})["providers"]
    [api] = (each for each in load_providers(settings, {}, tmp_path).values() if each.claims(host))
    assert (api.name, api.claimed_path(host, f"{base}/chat/completions")) == (name, "/chat/completions")


def test_the_provider_in_use_comes_first_and_a_root_address_is_completed(tmp_path):
    apis = load_providers({}, {"OPENAI_BASE_URL": "https://care.openai.azure.com/openai/v1"}, tmp_path)
    assert [name for name, api in apis.items() if api.claims("care.openai.azure.com")] == ["openai", "azure"]
    groq = builtin_provider("groq", {"GROQ_BASE_URL": "https://groq.test"})
    assert groq.endpoint.base_url == "https://groq.test/openai/v1"


def test_a_variable_of_another_service_is_borrowed_only_while_it_is_unset():
    name = "MISTRAL_AZURE_API_BASE"
    assert builtin_provider("mistral", {}).agent_addresses({})[name] == "/mistral/v1"
    assert name not in builtin_provider("mistral", {name: "https://llm.test"}).agent_addresses({})


def test_a_users_class_displaces_a_newer_built_in_provider(project):
    project.write(
        "own.py",
        """
        from seatrial.provider_api import Free, ProviderApi
        class Own(ProviderApi):
            base_url_variables, key_variable, routes = ["OWN_URL"], "MISTRAL_API_KEY", {"GET /": Free("own")}
            def compose(self, prompt): ...
        """,
    )
    apis = load_providers(hosts(azure={"api": "own.py:Own"})["providers"], {}, project.folder)
    assert type(apis["azure"]).__name__ == "Own" and "mistral" not in apis


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"cost": 0.25}, 0.25),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, 0.21),
        ({"cost": -1}, None),
        ({}, None),
    ],
)
async def test_openrouter_says_what_a_call_cost(provider, usage, cost):
    reply = chat(Say("Hello."), ASK)
    provider.script = [Raw(reply | {"usage": reply["usage"] | usage})]
    async with Harness({"OPENROUTER_API_BASE": provider.url} | provider.environ) as harness:
        assert (await harness.gateway.client.complete("openrouter:m", HI)).cost_usd == pytest.approx(cost)
        # Another server's `cost` may be in any unit.
        assert (await harness.gateway.client.complete("openai:m", HI)).cost_usd is None


@pytest.mark.parametrize(
    "unset", [{"key": "$GONE"}, {"headers": {"X-Team": "$GONE"}}, {"base_url": "$GONE/v1"}]
)
async def test_an_unset_variable_stops_the_first_call(provider, unset):
    suite = hosts(acme={"api": "openai", "base_url": provider.url} | unset)
    async with Harness(provider.environ, suite=suite) as harness:
        with pytest.raises(PlatformError, match=r"providers\.acme needs the variable GONE"):
            await harness.gateway.client.complete("acme:m", HI)
    assert not provider.requests


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"api": "opnai"}, "Did you mean 'openai'"),
        ({"api": "openai", "key": "sk-in-the-suite"}, "as a variable"),
        ({"api": "openai", "base_url": "llm.test/v1"}, "http:// or https://"),
        ({"api": "openai", "base_url": "https://me:secret@llm.test"}, "no password"),
        ({"api": "openai", "headers": {"Host": "a"}}, "cannot be called 'Host'"),
        ({"api": "openai", "headers": {"X-Team": "a\r\nX-Other: b"}}, "one line"),
        ({"api": "openai", "headers": {"X-Price": "$5"}}, r"stray \$"),
        ({"api": "openai", "headers": {"Helicone-Auth": "Bearer abc"}}, "holds a secret"),
    ],
)
def test_bad_settings_are_refused_on_loading(settings, message):
    cases = [{"id": "a", "input": "Hi", "expect": {"contains": ["Hello"]}}]
    with pytest.raises(InputError, match=f"providers.acme.*{message}"):
        as_suite({"name": "s", "providers": {"acme": settings}, "cases": cases})


async def test_the_headers_that_an_account_or_a_proxy_needs_are_sent(provider):
    agents = {"anthropic-workspace-id": "a", "x-portkey-provider": "b", "x-portkey-custom-host": "llm.test"}
    async with Harness(provider.environ) as harness:
        await harness.post("/anthropic/v1/messages", ASK, headers=agents)
    own = {
        "ANTHROPIC_WORKSPACE_ID": "c",
        "OPENAI_CUSTOM_HEADERS": f"X-Team: care\nProxy-Auth: Bearer {PROXY}",
    }
    async with Harness(provider.environ | own) as harness:
        for model in ("anthropic:m", "openai:m"):
            await harness.gateway.client.complete(model, HI)
        assert harness.gateway.upstream.scrubber.text(f"{PROXY} care") == "[redacted] care"
    first, second, third = (each.headers for each in provider.requests)
    assert [first.get(name) for name in agents] == ["a", "b", None]
    assert (second["anthropic-workspace-id"], third["x-team"]) == ("c", "care")


async def test_a_model_is_looked_up_and_a_conversation_is_made_but_never_shared(provider, harness):
    provider.script = [Raw({"id": "x"})]
    for path in ("/openai/v1/models/gpt-6-luna", "/anthropic/v1/models/claude-haiku-5-5"):
        assert (await harness.post(path, method="GET")).status == 200
    hosted = {"items": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}
    assert (await harness.post("/openai/v1/conversations", hosted)).status == 403
    pairs = Pairs()
    with pairs.join(0, ("case", 0)) as one, pairs.join(1, ("case", 0)) as other:
        for paired in (one, other):
            harness.gateway.upstream.paired = {("case", 0): paired}
            assert (await harness.post("/openai/v1/conversations", {})).status == 200
    assert len(provider.requests) == 4


async def test_a_websocket_is_our_failure_and_not_the_agents(harness):
    reader, writer = await asyncio.open_connection(*harness.address)
    writer.write(b"GET /secret/openai/v1/responses HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n")
    writer.write(b"Sec-WebSocket-Key: AAAA\r\n\r\n")
    await reader.readline()
    writer.close()
    trace = await harness.finish("crashed")
    assert trace.ending == "platform" and "WebSockets" in trace.detail


async def test_a_connection_to_a_provider_is_kept_alive(harness):
    await harness.chat()
    connector = harness.gateway.upstream.providers["openai"]._transport._session.connector
    [[(protocol, _)]] = connector._conns.values()
    held = protocol.transport.get_extra_info("socket")
    assert held.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    assert held.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) == 20


@pytest.mark.parametrize(
    ("name", "ending", "added", "sent"),
    [
        ("one", "", "/v1/chat/completions", "/v1/chat/completions"),
        ("one", "/v1/chat/completions", "", "/v1/chat/completions"),
        ("one", "/v1", "/v1/chat/completions", "/v1/v1/chat/completions"),
        ("ollama", "", "/v1/chat/completions", "/v1/chat/completions"),
        ("ollama", "/v1", "/v1/chat/completions", "/v1/v1/chat/completions"),
        ("one", "", "/v1/files", None),
        ("one", "/v1", "", None),
    ],
)
async def test_a_call_goes_where_the_agent_would_have_sent_it(provider, tmp_path, name, ending, added, sent):
    provider.script = [Raw(chat(Say("Hello."), ASK))]
    suite, variable = hosts(one={"api": "openai"}), f"{name.upper()}_BASE_URL"
    for environ, replay in [({variable: provider.url + ending}, False), ({}, True)][: 2 if sent else 1]:
        async with Harness(environ, suite=suite, recording=Recording(tmp_path, replay=replay)) as harness:
            assert (await harness.post(f"/{name}/v1{added}", ASK)).status == (200 if sent else 403)
            assert (await harness.finish()).model_calls[0].text == ("Hello." if sent else "")
    assert [each.path for each in provider.requests] == ([sent] if sent else [])


async def test_the_users_authorization_header_wins_over_the_key(provider):
    provider.script = ["Hello."]
    suite = hosts(openai={"headers": {"Authorization": "Token $C"}})
    async with Harness(provider.environ | {"C": PROXY}, suite=suite) as harness:
        await harness.chat()
    assert provider.requests[0].headers["authorization"] == f"Token {PROXY}"


@pytest.mark.parametrize(
    ("route", "fields", "tool"),
    [
        ("chat/completions", {"data_sources": [{"type": "azure_search"}]}, "azure_search"),
        ("chat/completions", {"plugins": [{"id": "web"}]}, "web_search"),
        ("responses", {"plugins": [{"id": "web"}]}, "web_search"),
        ("chat/completions", {"search_parameters": {}}, "web_search"),
        ("chat/completions", {"enable_search": True}, "web_search"),
        ("chat/completions", {"search_parameters": {"mode": "off"}, "enable_search": False}, None),
        ("chat/completions", {"plugins": [{"id": "file-parser"}, {"id": "web", "enabled": False}]}, None),
    ],
)
async def test_a_search_outside_tools_must_be_allowed_and_is_a_call(provider, route, fields, tool):
    provider.script = lambda body: Say("Hello.")
    for allowed in ((), ("azure_search", "web_search")):
        async with Harness(provider.environ, suite=hosts(openai={"hosted_tools": allowed})) as harness:
            response = await harness.post(f"/openai/v1/{route}", ASK | fields)
            trace = await harness.finish()
        assert response.status == (403 if tool and not allowed else 200)
        assert [each.name for each in trace.tool_calls] == ([tool] if tool and allowed else [])
