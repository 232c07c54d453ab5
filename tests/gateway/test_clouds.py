"""Gemini, Vertex and Bedrock: credentials, addresses, failures, and the requests that Seatrial composes.

Every call goes to a scripted server. Where a test is about a real address, it signs a request and sends nothing.
"""

import asyncio
import json
import subprocess
import sys

import pytest

from seatrial.core.errors import InputError, PlatformError
from seatrial.core.ports import ToolSchema
from seatrial.core.suite import Suite
from seatrial.core.tools import Tool
from seatrial.gateway.gateway import Gateway
from seatrial.providers.base import PLACEHOLDER_KEY, HttpRequest, Prompt
from seatrial.providers.client import strict_object
from seatrial.providers.loading import builtin_provider
from seatrial.providers.recording import Recording
from seatrial.providers.sharing import Pairs
from seatrial.suites.rules import model_tools_problem
from tests.gateway.clouds import (
    AWS_ID,
    AWS_SECRET,
    AWS_SESSION,
    BEDROCK_KEY,
    CLAUDE,
    GEMINI,
    GEMINI_KEY,
    ON_BEDROCK,
    SECRETS,
    VERTEX_TOKEN,
    ScriptedCloud,
    check_with_vendors_types,
    signed_region,
)
from tests.gateway.harness import Harness
from tests.gateway.provider import Raw, Say

VERTEX = "/vertex/aiplatform.googleapis.com"
PLACE = "/v1/projects/seatrial-placeholder-project/locations/global"
GENERATE = f"/gemini/v1/models/{GEMINI}:generateContent"
ON_VERTEX = f"{VERTEX}{PLACE}/publishers/google/models/{GEMINI}:generateContent"
CONVERSE = f"/bedrock/model/{ON_BEDROCK}/converse"
STREAMS = [
    f"/gemini/v1/models/{GEMINI}:streamGenerateContent?alt=sse",
    f"{VERTEX}{PLACE}/publishers/anthropic/models/{CLAUDE}:streamRawPredict",
    f"{CONVERSE}-stream",
    f"/bedrock/model/{ON_BEDROCK}/invoke-with-response-stream",
]
MODELS = [f"gemini:{GEMINI}", f"vertex:{GEMINI}", f"vertex:{CLAUDE}", f"bedrock:{ON_BEDROCK}"]


@pytest.fixture
def cloud():
    with ScriptedCloud() as cloud:
        yield cloud


def agents_signature(region, signature="0"):
    scope = f"{PLACEHOLDER_KEY}/20270102/{region}/bedrock/aws4_request"
    return {
        "authorization": f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature={signature}"
    }


def without(environ, *starts):
    return {name: value for name, value in environ.items() if not name.startswith(starts)}


async def status_of(environ, path, body=None, **options):
    async with Harness(environ) as harness:
        return (await harness.post(path, body or {}, **options)).status


async def test_bedrock_signs_afresh_for_the_agents_region_and_any_model_id(cloud):
    arn = "arn%3Aaws%3Abedrock%3Aus-west-2%3A123456789012%3Aapplication-inference-profile%2Fab12"
    assert await status_of(cloud.bedrock, CONVERSE) == 200
    for model in (arn, arn.replace("%3A", ":")):
        path = f"/bedrock/model/{model}/converse"
        assert await status_of(cloud.bedrock, path, headers=agents_signature("us-west-2")) == 200
    assert [signed_region(each) for each in cloud.requests] == ["eu-west-1", "us-west-2", "us-west-2"]
    assert cloud.requests[1].path == cloud.requests[2].path == f"/model/{arn}/converse"
    assert "seatrial" not in json.dumps(cloud.requests[1].headers)


async def test_bedrock_takes_a_profile_or_a_bearer_key(cloud, tmp_path):
    (config := tmp_path / "config").write_text(
        f"[profile ci]\nregion = ap-south-1\naws_access_key_id = {AWS_ID}\n"
        f"aws_secret_access_key = {AWS_SECRET}\naws_session_token = {AWS_SESSION}\n"
    )
    address = {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": cloud.url}
    cloud.script = [f"You signed with {AWS_SESSION}."]
    async with Harness(address | {"AWS_PROFILE": "ci", "AWS_CONFIG_FILE": str(config)}) as harness:
        assert b"You signed with [redacted]." in (await harness.post(CONVERSE, {})).data
        assert harness.gateway.environment["AWS_REGION"] == signed_region(cloud.requests[0]) == "ap-south-1"
    assert await status_of(address | {"AWS_BEARER_TOKEN_BEDROCK": BEDROCK_KEY}, CONVERSE) == 200


async def test_vertex_signs_in_once_and_fills_in_the_project(cloud, tmp_path):
    cloud.service_account(file := tmp_path / "key.json")
    cloud.script = [f"You sent {VERTEX_TOKEN}."]
    environ = {"GOOGLE_VERTEX_BASE_URL": f"{cloud.url}/v1", "GOOGLE_APPLICATION_CREDENTIALS": str(file)}
    async with Harness(environ) as harness:
        answers = await asyncio.gather(*(harness.post(ON_VERTEX, {}) for _ in range(3)))
        assert harness.recorder.clock.waited_ms > 0
    assert all(b"You sent [redacted]." in each.data for each in answers)
    assert cloud.sign_ins == 1
    assert cloud.requests[0].path.startswith("/v1/projects/of-the-key/locations/global/publishers/")


async def test_the_agents_key_is_replaced_wherever_it_puts_it(cloud):
    assert await status_of(cloud.gemini, f"{GENERATE}?key=mine", headers={"x-goog-api-key": "mine"}) == 200
    assert await status_of(cloud.gemini, "/gemini/v1beta/openai/chat/completions", {"model": GEMINI}) == 200
    express = {"GOOGLE_VERTEX_BASE_URL": cloud.url, "GOOGLE_API_KEY": GEMINI_KEY}
    assert await status_of(express, ON_VERTEX) == 200
    assert cloud.requests[-1].path == f"/v1/publishers/google/models/{GEMINI}:generateContent"


async def signed(name, environ, path, host="", headers=None):
    api = builtin_provider(name, environ)
    call = api.request(path, {}, headers=headers)
    call.host = host
    await api.sign(
        request := HttpRequest("POST", api.endpoint.url(path), dict(call.headers), b"{}", call),
        api.endpoint.keys[0],
    )
    return request


async def test_with_no_base_url_the_host_follows_the_region(cloud):
    bedrock, path = without(cloud.bedrock, "AWS_ENDPOINT"), "/model/m/converse"
    for region, options in {
        "eu-west-1": {"headers": agents_signature("shop.test#")},
        "us-gov-west-1": {"headers": agents_signature("us-gov-west-1")},
        "ca-central-1": {"host": "bedrock-runtime.ca-central-1.amazonaws.com"},
    }.items():
        request = await signed("bedrock", bedrock, path, **options)
        assert request.url == f"https://bedrock-runtime.{region}.amazonaws.com{path}"
        assert f"/{region}/bedrock/" in request.headers["Authorization"]
    for location, host in {
        "us-east5": "us-east5-aiplatform.googleapis.com",
        "eu": "aiplatform.eu.rep.googleapis.com",
        "global": "aiplatform.googleapis.com",
        "shop.test": "aiplatform.googleapis.com",
    }.items():
        path = f"/v1/projects/own/locations/{location}/publishers/google/models/m:generateContent"
        request = await signed("vertex", without(cloud.vertex, "GOOGLE_VERTEX"), path)
        assert request.url == f"https://{host}{path}"


@pytest.mark.parametrize(
    ("name", "host", "path"),
    [
        ("gemini", "generativelanguage.googleapis.com", f"/v1beta/models/{GEMINI}:generateContent"),
        ("vertex", "us-east5-aiplatform.googleapis.com", STREAMS[1].removeprefix(VERTEX)),
        ("vertex", "aiplatform.eu.rep.googleapis.com", ON_VERTEX.removeprefix(VERTEX)),
        ("bedrock", "bedrock-runtime.eu-west-1.amazonaws.com", "/model/m/converse"),
    ],
)
def test_each_provider_claims_its_public_hosts(name, host, path):
    api = builtin_provider(name, {})
    assert api.claims(host) and api.request(api.claimed_path(host, path), {}).format.name
    assert not any(map(api.claims, (f"{host}.shop.test", "storage.googleapis.com", "s3.amazonaws.com")))


async def test_missing_credentials_say_what_to_set(cloud, tmp_path, monkeypatch):
    with pytest.raises(PlatformError, match=r"no AWS credentials .* AWS_PROFILE"):
        await signed("bedrock", {}, "/model/m/converse")
    with pytest.raises(PlatformError, match=r"(?s)AWS_PROFILE.*\(gone\) could not be found"):
        await signed("bedrock", {"AWS_PROFILE": "gone"}, "/model/m/converse")
    path = ON_VERTEX.removeprefix(VERTEX)
    with pytest.raises(PlatformError, match=r"(?s)gcloud auth.*gone\.json"):
        await signed("vertex", {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "gone.json")}, path)
    with pytest.raises(PlatformError, match="Set GOOGLE_CLOUD_PROJECT"):
        await signed("vertex", {"CLOUDSDK_AUTH_ACCESS_TOKEN": VERTEX_TOKEN}, path)
    monkeypatch.setitem(sys.modules, "botocore.auth", None)
    with pytest.raises(PlatformError, match=r"seatrial\[bedrock\]"):
        await signed("bedrock", cloud.bedrock, "/model/m/converse")


def google(status, name, *details):
    return Raw(
        {"error": {"code": status, "status": name, "message": "No.", "details": list(details)}}, status
    )


def aws(status, name, message="No."):
    return Raw(
        {"message": message},
        status,
        {"x-amzn-errortype": f"{name}:http://internal", "x-amz-retry-after": "1"},
    )


@pytest.mark.parametrize(
    ("path", "failure", "outcome"),
    [
        (GENERATE, google(429, "RESOURCE_EXHAUSTED", {"retryDelay": "0.001s"}), "retried"),
        (GENERATE, google(503, "UNAVAILABLE"), "retried"),
        (GENERATE, google(429, "RESOURCE_EXHAUSTED", {"retryDelay": "900s"}), "errored"),
        (
            GENERATE,
            google(429, "RESOURCE_EXHAUSTED", {"violations": [{"quotaId": "RequestsPerDay"}]}),
            "stopped",
        ),
        (GENERATE, google(400, "INVALID_ARGUMENT", {"reason": "API_KEY_INVALID"}), "stopped"),
        (GENERATE, google(400, "FAILED_PRECONDITION"), "errored"),
        (GENERATE, google(400, "INVALID_ARGUMENT"), "the agent's"),
        (ON_VERTEX, google(401, "UNAUTHENTICATED"), "stopped"),
        (ON_VERTEX, google(403, "PERMISSION_DENIED"), "errored"),
        (CONVERSE, aws(429, "ThrottlingException"), "retried"),
        (CONVERSE, aws(400, "ServiceQuotaExceededException"), "retried"),
        (CONVERSE, aws(424, "ModelErrorException"), "retried"),
        (CONVERSE, aws(403, "ExpiredTokenException"), "stopped"),
        (CONVERSE, aws(403, "AccessDeniedException"), "errored"),
        (CONVERSE, aws(400, "ValidationException"), "the agent's"),
    ],
)
async def test_a_failure_is_retried_or_blamed_as_its_cause_requires(cloud, path, failure, outcome):
    cloud.script = [failure, "Hello."]
    async with Harness(cloud.environ) as harness:
        answer = await harness.post(path, {})
        trace = await harness.finish()
        seen = "errored" if trace.ending == "platform" else "retried" if answer.ok else "the agent's"
        assert ("stopped" if harness.gateway.fatal else seen) == outcome


async def test_a_wrong_signing_secret_stops_the_run(cloud):
    async with Harness(cloud.bedrock | {"AWS_SECRET_ACCESS_KEY": "another/Secret+1a2b3c"}) as harness:
        await harness.post(CONVERSE, {})
        assert "InvalidSignatureException" in str(harness.gateway.fatal)
        assert "Check AWS_ACCESS_KEY_ID" in str(harness.gateway.fatal)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/gemini/v1beta/cachedContents", {}),
        (f"/gemini/v1beta/models/{GEMINI}:batchGenerateContent", {}),
        (f"{VERTEX}{PLACE}/tuningJobs", {}),
        ("/bedrock/async-invoke", {}),
        (GENERATE, {"tools": [{"functionDeclarations": [], "googleSearch": {}}]}),
        (GENERATE, {"tools": {"url_context": {}}}),
        (GENERATE, {"cachedContent": "cachedContents/c"}),
        (STREAMS[1], {"tools": [{"type": "web_search_20250305"}]}),
        (CONVERSE, {"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}}),
        (CONVERSE, {"additionalModelRequestFields": {"tools": [{"type": "web_fetch_20250910"}]}}),
        (STREAMS[3], {"anthropic_version": "1", "mcp_servers": [{}]}),
    ],
)
async def test_only_inference_without_hosted_tools_is_relayed(cloud, path, body):
    assert (await status_of(cloud.environ, path, body), cloud.requests) == (403, [])


async def test_a_recording_replays_without_credentials_in_another_region(cloud, tmp_path):
    async def play(environ, replay, region):
        async with Harness(environ, recording=Recording(tmp_path, replay=replay)) as harness:
            headers = agents_signature(region)
            answers = [await harness.post(path, {"stream": True}, headers=headers) for path in STREAMS]
            calls = (await harness.finish()).model_calls
            assert "AWS_ACCESS_KEY_ID" in harness.gateway.environment
        return [(each.data, each.content_type) for each in answers], [
            (c.requested, c.cost_usd) for c in calls
        ]

    cloud.script = [Say("On it.", [("pay", {"usd": 5})])]
    recorded = await play(cloud.environ, False, "eu-west-1")
    assert all(requested and cost for requested, cost in recorded[1])
    addresses = {name: cloud.url for name in cloud.environ if "URL" in name}
    assert await play(addresses, True, "us-east-1") == recorded
    assert len(cloud.requests) == len(STREAMS)
    assert not [each for each in SECRETS for file in tmp_path.iterdir() if each in file.read_text()]


async def test_two_agents_share_replies_though_their_signatures_differ(cloud):
    pairs, answers = Pairs(), []
    async with Harness(cloud.environ) as one, Harness(cloud.environ) as other:
        with pairs.join(0, ("case", 0)) as first, pairs.join(1, ("case", 0)) as second:
            for side, (harness, paired) in enumerate(((one, first), (other, second))):
                harness.gateway.upstream.paired["case", 0] = paired
                headers = agents_signature("eu-west-1", side)
                answers.append(
                    [(await harness.post(path, {"stream": True}, headers=headers)).data for path in STREAMS]
                )
    assert answers[0] == answers[1]
    assert len(cloud.requests) == len(STREAMS)


def variables(environ, given=None, **suite):
    gateway = Gateway(Suite(name="s", cases=(), **suite), environ, given=given or {})
    return gateway.given | gateway.environment | gateway.variables


def test_the_agent_gets_variables_only_for_the_clouds_in_use(cloud):
    def named(environ):
        return {name.partition("_")[0] for name in variables(environ)} & {"AWS", "GEMINI", "GOOGLE"}

    assert (named({}), named(cloud.bedrock), named(cloud.vertex)) == (set(), {"AWS"}, {"GOOGLE"})
    assert not set(variables(cloud.environ).values()) & set(SECRETS)


def test_a_suite_keeps_cloud_variables_that_it_uses_for_something_else(cloud):
    own = {"AWS_ACCESS_KEY_ID": "for-storage", "AWS_REGION": "sa-east-1", "GOOGLE_API_KEY": "for-maps"}
    found = variables(cloud.environ, own | {"AWS_PROFILE": "ci", "GEMINI_API_KEY": GEMINI_KEY})
    assert own.items() <= found.items() and "AWS_PROFILE" not in found
    assert (found["AWS_DEFAULT_REGION"], found["GEMINI_API_KEY"]) == ("sa-east-1", PLACEHOLDER_KEY)
    mocked = {"ask": Tool(route="POST $GOOGLE_GEMINI_BASE_URL/ask", returns="a")}
    assert not variables(cloud.environ, tools=mocked)["GOOGLE_GEMINI_BASE_URL"].startswith("/gemini")


@pytest.mark.parametrize(
    ("model", "taken", "refused"),
    [
        (MODELS[0], "shop.orders:find", "2fa"),
        (MODELS[1], "a" * 128, "a" * 129),
        (MODELS[2], "2fa", "shop.find"),
        (MODELS[3], "a" * 64, "a" * 65),
    ],
)
def test_each_api_has_its_own_rule_for_tool_names(model, taken, refused):
    suite = Suite(name="s", cases=(), tools={name: Tool(returns="") for name in (taken, refused)})
    assert f"refuses the tool name '{refused}'" in model_tools_problem(suite, model)


PIXEL = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}
EARLIER_CALL = {"id": "call_1", "type": "function", "function": {"name": "find", "arguments": '{"id": 1}'}}
HISTORY = [
    {"role": "system", "content": "Be brief."},
    {"role": "assistant", "content": "How can I help?"},
    {"role": "user", "content": [{"type": "text", "text": "Is this mine?"}, PIXEL]},
    {"role": "assistant", "content": "", "tool_calls": [EARLIER_CALL]},
    {"role": "tool", "tool_call_id": "call_1", "content": ""},
    {"role": "user", "content": "Well?"},
]
FIND = ToolSchema(
    "find", "", {"properties": {"id": {"$ref": "#/$defs/id"}}, "$defs": {"id": {"type": "integer"}}}
)


@pytest.mark.parametrize("model", MODELS)
def test_the_vendors_types_accept_what_is_composed(cloud, model):
    provider, _, name = model.partition(":")
    api, schema = builtin_provider(provider, cloud.environ), strict_object({"ok": {"type": "boolean"}})
    sampling = {} if name == CLAUDE else {"temperature": 0, "top_p": 0.5, "stop": "END"}
    for prompt in (
        Prompt(name, HISTORY[-1:]),
        Prompt(name, HISTORY, [FIND, ToolSchema("ping", "Pings.", {})], schema, 50, sampling),
    ):
        request = api.compose(prompt)
        check_with_vendors_types(request.path, request.body)
    sent = json.dumps(request.body)
    assert all(
        part in sent for part in ("Be brief.", "How can I help?", "iVBORw0KGgo=", "$defs", "boolean", "50")
    )
    assert ('"temperature": 0' in sent) == bool(sampling)
    with pytest.raises((AssertionError, ValueError, KeyError)):
        turns = "contents" if "contents" in request.body else "messages"
        check_with_vendors_types(request.path, request.body | {turns: [{"role": "user", "content": 5}]})


@pytest.mark.parametrize(
    ("model", "reply", "calls"),
    [
        (
            "gemini:gemini-embedding-001",
            {"embeddings": [{"values": [1.0]}] * 2, "usageMetadata": {"promptTokenCount": 6}},
            1,
        ),
        (
            "vertex:gemini-embedding-2",
            {"embedding": {"values": [1.0]}, "usageMetadata": {"promptTokenCount": 3}},
            2,
        ),
        (
            "vertex:text-embedding-005",
            {"predictions": [{"embeddings": {"values": [1.0], "statistics": {"token_count": 3}}}] * 2},
            1,
        ),
        ("bedrock:amazon.titan-embed-text-v2:0", {"embedding": [1.0], "inputTextTokenCount": 3}, 2),
        ("bedrock:cohere.embed-v4:0", {"embeddings": {"float": [[1.0]] * 2}}, 1),
    ],
)
async def test_embeddings(cloud, model, reply, calls):
    cloud.script = [Raw(reply, headers={"x-amzn-bedrock-input-token-count": "6"})]
    async with Harness(cloud.environ) as harness:
        harness.gateway.client.embedding_request(model, [])
        found = await harness.gateway.client.embed(model, ["tide", "moon"])
        with pytest.raises(InputError, match="gives no embeddings"):
            harness.gateway.client.embedding_request(f"bedrock:{ON_BEDROCK}", [])
    assert (found.vectors, found.usage.input, len(cloud.requests)) == ([[1.0], [1.0]], 6, calls)
    assert b"moon" in cloud.requests[-1].raw


@pytest.mark.parametrize(
    "model", ["gemini:gemini-embedding-001", "vertex:gemini-embedding-2", "vertex:text-embedding-005"]
)
def test_an_embedding_request_is_the_one_that_googles_sdk_sends(cloud, model):
    from google import genai
    from google.oauth2.credentials import Credentials

    provider, _, name = model.partition(":")
    cloud.script = [Raw({})]
    on_vertex = {"project": "p", "location": "europe-west4", "credentials": Credentials(VERTEX_TOKEN)}
    login = {"api_key": GEMINI_KEY} if provider == "gemini" else on_vertex
    with genai.Client(vertexai=provider == "vertex", http_options={"base_url": cloud.url}, **login) as client:
        client.models.embed_content(model=name, contents="tide")
    [sent], composed = (
        cloud.requests,
        builtin_provider(provider, cloud.environ).compose_embeddings(name, ["tide"]),
    )
    assert composed.path.partition("/models/")[2] == sent.path.partition("/models/")[2]
    assert composed.body == json.loads(sent.raw.replace(b', "role": "user"', b""))  # The role is optional.


def test_no_vendors_library_is_loaded_until_a_call_is_signed(cloud):
    code = (
        "import os, sys; from seatrial.core.suite import Suite; from seatrial.gateway.gateway import Gateway;"
        "Gateway(Suite(name='s', cases=()), os.environ); print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], env=cloud.environ, text=True).split())
    assert "seatrial.providers.builtin.bedrock" in loaded and not loaded & {"botocore", "google.auth"}
