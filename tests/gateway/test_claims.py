"""Which hosts a provider claims. No test here opens a connection."""

import pytest

from seatrial.providers.loading import builtin_provider


@pytest.mark.parametrize(
    ("name", "host", "path", "route"),
    [
        ("openai", "api.openai.com", "/v1/chat/completions", "/chat/completions"),
        ("openai", "llm.test", "/team/v2/responses", "/responses"),
        ("openai", "llm.test", "/team/v20/responses", None),
        ("openai", "api.openai.com", "/team/v2/responses", None),
        ("anthropic", "api.anthropic.com", "/v1/messages", "/v1/messages"),
    ],
)
def test_a_provider_claims_its_default_host_and_its_configured_one(name, host, path, route):
    api = builtin_provider(name, {"OPENAI_BASE_URL": "https://LLM.test:8443/team/v2/"})
    assert api.claims(host)
    assert api.claimed_path(host, path) == route


@pytest.mark.parametrize("host", ["api.openai.com.shop.test", "openai.com", "xapi.openai.com", ""])
def test_a_like_name_is_not_claimed(host):
    assert not builtin_provider("openai", {"OPENAI_BASE_URL": "http://["}).claims(host)
