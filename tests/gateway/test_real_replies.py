"""Replies recorded from the hosted APIs, played through the gateway."""

import json
from urllib.parse import urlsplit

import yaml

from seatrial.core.providers import Providers, ProviderSettings
from tests.gateway.harness import Harness
from tests.gateway.provider import Raw

ALLOWED = ProviderSettings(hosted_tools=("web_search",))


def recorded(folder):
    for name, entry in json.loads((folder / "expected.json").read_text()).items():
        cassette = yaml.load((folder / name).read_text(), yaml.CSafeLoader)
        interactions = cassette.get("interactions") or cassette["http_interactions"]
        for interaction, expected in zip(interactions, entry["replies"], strict=True):
            yield name, interaction["request"], interaction["response"], expected


def content(message):
    if "parsed_body" in message:
        return json.dumps(message["parsed_body"]).encode()
    body = message["body"]["string"]
    return body.encode() if isinstance(body, str) else body


def request_body(request, streamed):
    try:
        return json.loads(content(request))
    except ValueError:  # The oversized requests were shortened when they were recorded.
        return {"model": "m", "stream": streamed}


def as_expected(call):
    seen = {"api": call.api, "status": call.status, "streamed": call.streamed}
    if call.error:
        return seen
    return seen | {
        "text": call.text,
        "tool_calls": [{"name": each.name, "arguments": each.args} for each in call.requested],
        "stop": call.stop_reason,
        "input_tokens": call.usage.input if call.api == "anthropic-messages" else call.usage.total_input,
        "output_tokens": call.usage.total_output,
    }


async def test_every_reply_passes_intact_and_is_recorded(public_data, provider):
    checked = 0
    for name, request, response, expected in recorded(public_data / "wire-replies"):
        body = content(response)
        headers = {key.lower(): values[0] for key, values in response["headers"].items()}
        chunks = [body[start : start + 997] for start in range(0, len(body), 997)]
        provider.script = [Raw(chunks, response["status"]["code"], headers)]
        url = urlsplit(request["uri"])
        path = f"/{url.hostname.split('.')[1]}{url.path}?{url.query}"
        suite = {"providers": Providers(ALLOWED, ALLOWED)}
        async with Harness(provider.environ, suite=suite) as harness:
            passed = await harness.post(path, request_body(request, expected["streamed"]))
            [call] = (await harness.finish()).model_calls
        assert (passed.status, passed.data) == (expected["status"], body), name
        for label in filter(None, (expected.pop("error_type", None), expected.pop("error_code", None))):
            assert label in call.error, name
        assert as_expected(call) == expected, name
        assert call.error or call.cost_usd > 0, name
        checked += 1
    assert checked == 169
