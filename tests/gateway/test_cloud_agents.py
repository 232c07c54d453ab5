"""Whole runs on Gemini, Vertex and Bedrock, with the vendors' SDKs unedited. The models are scripted, on loopback."""

import json

import pytest

from tests.gateway import refunds
from tests.gateway.clouds import (
    CLAUDE,
    GEMINI,
    ON_BEDROCK,
    SECRETS,
    ScriptedCloud,
    check_with_vendors_types,
    costs,
    refund_script,
)
from tests.gateway.provider import Say
from tests.gateway.test_third_party import fitting

pytestmark = pytest.mark.needs("namespace")  # An SDK that missed the gateway must reach nothing.

GENAI = f"""
    from google import genai
    from shop import issue_refund

    client = genai.Client()

    def answer(question):
        chat = client.chats.create(model="{GEMINI}", config={{"tools": [issue_refund]}})
        if "Where" in question:
            return chat.send_message(question).text
        return "".join(each.text or "" for each in chat.send_message_stream(question))
"""
BOTO = f"""
    import json
    import boto3
    from shop import issue_refund

    client, MODEL = boto3.client("bedrock-runtime"), "{ON_BEDROCK}"
    TOOLS = {{"tools": [{{"toolSpec": {{"name": "issue_refund", "inputSchema": {{"json": {{"type": "object"}}}}}}}}]}}
    TRIAGE = json.dumps({{"anthropic_version": "bedrock-2023-05-31", "messages": []}})

    def answer(question):
        whole = json.load(client.invoke_model(modelId=MODEL, body=TRIAGE)["body"])
        chunks = client.invoke_model_with_response_stream(modelId=MODEL, body=TRIAGE)["body"]
        deltas = [json.loads(each["chunk"]["bytes"]).get("delta", {{}}) for each in chunks]
        assert whole["content"][0]["text"] == "".join(each.get("text", "") for each in deltas) == "Done."
        messages = [{{"role": "user", "content": [{{"text": question}}]}}]
        message = client.converse(modelId=MODEL, messages=messages, toolConfig=TOOLS)["output"]["message"]
        if not (use := message["content"][0].get("toolUse")):
            return message["content"][0]["text"]
        result = {{"toolUseId": use["toolUseId"], "content": [{{"text": issue_refund(**use["input"])}}]}}
        messages += [message, {{"role": "user", "content": [{{"toolResult": result}}]}}]
        events = client.converse_stream(modelId=MODEL, messages=messages, toolConfig=TOOLS)["stream"]
        return "".join(each["contentBlockDelta"]["delta"]["text"] for each in events if "contentBlockDelta" in each)
"""


@pytest.fixture
def cloud():
    with ScriptedCloud(refund_script) as cloud:
        yield cloud


def actions(cloud):
    return {each.path.rpartition("/")[2].rpartition(":")[2] for each in cloud.requests}


def test_google_genai_on_gemini(project, cloud):
    refunds.check(project, GENAI, cloud.gemini, costs("google", GEMINI), SECRETS)
    assert actions(cloud) == {"generateContent", "streamGenerateContent?alt=sse"}


def test_google_genai_on_vertex_cannot_read_the_key_file_beside_it(project, cloud):
    key = cloud.service_account(file := project.folder / "ci.json")
    env = cloud.gemini | {"GOOGLE_VERTEX_BASE_URL": cloud.url, "GOOGLE_APPLICATION_CREDENTIALS": str(file)}
    reads = """
    try:
        assert not open("ci.json").read()
    except OSError:
        pass
    """
    secrets = [*SECRETS, key.splitlines()[1]]
    suite = {"env": {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_CLOUD_LOCATION": "europe-west4"}}
    for variables, option in ((env, "--record"), ({}, "--replay")):
        refunds.check(
            project, GENAI + reads, variables, costs("google", GEMINI), secrets, [option, "tape"], suite
        )
    assert (cloud.sign_ins, len(cloud.requests)) == (1, 3)
    assert all("/projects/of-the-key/" in each.path for each in cloud.requests)


def test_boto3_on_all_four_routes_with_credentials_from_env_file_and_then_replayed(project, cloud):
    project.write(".env", "".join(f"{name}={value}\n" for name, value in cloud.bedrock.items()))
    expected = costs("aws", ON_BEDROCK, calls=(3, 4))
    refunds.check(project, BOTO, {}, expected, SECRETS, ["--record", "tape"], {"env_file": ".env"})
    assert actions(cloud) == {"invoke", "invoke-with-response-stream", "converse", "converse-stream"}
    recorded = "".join(file.read_text() for file in (project.folder / "tape").iterdir())
    assert "Refund sent" in recorded and not [each for each in SECRETS if each in recorded]
    refunds.check(project, BOTO, {}, expected, SECRETS, ["--replay", "tape"])
    assert len(cloud.requests) == 7


def in_any_role(body):
    """Fill in the schema that a request asks for. Without one, call the tool once, and then answer."""
    schema = (
        body.get("generationConfig", {}).get("responseJsonSchema")
        or body.get("output_config", {}).get("format", {}).get("schema")
        or (
            "outputConfig" in body
            and json.loads(body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"])
        )
    )
    if schema:
        return json.dumps(fitting(schema))
    said = json.dumps(body)
    return Say(calls=[("look_up", {"id": 7})]) if '"look_up"' in said and "Shipped." not in said else "Hello."


@pytest.mark.parametrize(
    "model", [f"gemini:{GEMINI}", f"vertex:{GEMINI}", f"vertex:{CLAUDE}", f"bedrock:{ON_BEDROCK}"]
)
def test_each_serves_as_model_agent_simulated_user_and_judge(project, cloud, model):
    cloud.script = in_any_role
    case = {
        "id": "a",
        "input": "Hi",
        "simulated_user": {"model": model, "goal": "Ask about order 7.", "max_turns": 2},
        "expect": {"calls": [{"tool": "look_up", "args": {"id": 7}}], "criteria": "Is polite."},
    }
    tools = {"look_up": {"returns": "Shipped."}}
    project.write("suite.yaml", {"name": "s", "tools": tools, "judge": {"models": [model]}, "cases": [case]})
    run = project.json("run", "suite.yaml", "--agent", model, env=cloud.environ)
    [trial] = project.trials(run["run"])
    assert trial["status"] == "passed" and all(
        trial[f"{whose}cost_usd"] for whose in ("", "user_", "judge_")
    ), trial
    sent = [json.dumps(each.body) for each in cloud.requests]
    assert all(
        any(part in each for each in sent) for part in ("Shipped.", "Ask about order 7.", "Is polite.")
    )
    for each in cloud.requests:
        check_with_vendors_types(each.path, each.body)
