"""Replies recorded from Azure and from compatible hosts, played through the gateway. Google's and Bedrock's
are in test_cloud_replies.py.
"""

from urllib.parse import urlsplit

import msgspec
import pytest

from seatrial.providers import provider as calling
from seatrial.providers.known_hosts import KNOWN_HOSTS
from tests.gateway.harness import Harness
from tests.gateway.provider import KEY, Raw
from tests.gateway.test_real_replies import content, recorded


def route_and_environ(name, uri, server):
    url = urlsplit(uri.replace("<", "").replace(">", ""))
    if name == "azure":
        return f"/azure{url.path}?{url.query}", {"AZURE_OPENAI_ENDPOINT": server, "AZURE_OPENAI_API_KEY": KEY}
    host = KNOWN_HOSTS[name]
    environ = {host.base_url_variables[0]: server + host.base_path, host.key_variables[0]: KEY}
    return f"/{name}{host.base_path}/chat/completions", environ


def check_recorded(call, expected):
    assert (call.api, call.status, call.streamed) == (
        expected["api"],
        expected["status"],
        expected["streamed"],
    )
    if error := expected.get("error"):
        assert error["message"] in call.error and str(error["type"]) in call.error
    else:
        assert (call.error, call.text, call.stop_reason) == (None, expected["text"], expected["stop"])
        assert [{"name": each.name, "arguments": each.args} for each in call.requested] == expected[
            "tool_calls"
        ]
    if tokens := expected.get("tokens"):
        assert msgspec.structs.asdict(call.usage) == tokens | {"reasoning": tokens["reasoning"] or 0}
        assert call.raw_usage == expected["usage"]
        if "cost" in expected["usage"]:
            assert call.cost_usd == pytest.approx(expected["usage"]["cost"])
    if not (error or tokens):
        assert (call.usage, call.cost_usd) == (None, None)
    elif not error and expected["provider"] not in ("ollama", "vllm"):
        assert call.cost_usd > 0


async def test_every_reply_passes_intact_and_is_recorded(public_data, provider, monkeypatch):
    monkeypatch.setattr(calling, "ATTEMPTS", {})  # A recorded 429 would come again after every wait.
    checked = 0
    for name, request, response, expected in recorded(public_data / "provider-replies"):
        if expected["provider"] != "azure" and expected["provider"] not in KNOWN_HOSTS:
            continue
        body = content(response)
        headers = {key.lower(): values[0] for key, values in response["headers"].items()}
        headers.pop("content-length", None)
        chunks = [body[start : start + 997] for start in range(0, len(body), 997)]
        provider.script = [Raw(chunks, response["status"]["code"], headers)]
        path, environ = route_and_environ(expected["provider"], request["uri"], provider.url)
        asked = {"model": "asked-for", "stream": expected["streamed"]}
        if expected["streamed"]:  # Otherwise the gateway asks for the usage, and withholds it.
            asked["stream_options"] = {"include_usage": True}
        async with Harness(environ) as harness:
            passed = await harness.post(path, asked)
            trace = await harness.finish()
        assert (passed.status, passed.data) == (expected["status"], body), name
        try:
            check_recorded(*trace.model_calls, expected)
        except (AssertionError, TypeError) as error:
            error.add_note(name)
            raise
        checked += 1
    assert checked == 26
