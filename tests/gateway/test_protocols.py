"""TLS, HTTP/2 and name lookups at the gateway."""

import asyncio
import socket
import ssl

import httpx
import pytest
from cryptography import x509
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial.gateway.authority import Authority
from seatrial.gateway.names import answer_query
from tests.gateway.harness import Harness
from tests.gateway.provider import ScriptedProvider

CHAT = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello."}], "stream": True}
QUESTION = b"id\1\0\0\1\0\0\0\0\0\0\4Shop\4test\0"


def client_of(harness, scheme, version, authority=None):
    trust = ssl.create_default_context(cadata=(authority or harness.gateway.hosts.authority).certificate)
    trust.verify_flags |= ssl.VERIFY_X509_STRICT
    versions = {"http1": version == "HTTP/1.1", "http2": version == "HTTP/2"}
    url = harness.url.replace("http", scheme)
    return httpx.AsyncClient(base_url=url, verify=trust, trust_env=False, timeout=60, **versions)


@pytest.mark.parametrize(
    ("scheme", "version"), [("https", "HTTP/1.1"), ("https", "HTTP/2"), ("http", "HTTP/2")]
)
async def test_large_concurrent_and_streamed_calls_are_answered_and_recorded(scheme, version):
    # The last is larger than a socket's buffer.
    bodies = [*({"n": number} for number in range(10)), {"text": "x" * 5_000_000}]
    with ScriptedProvider(["Hello to you."]) as model:
        async with Harness(model.environ) as harness, client_of(harness, scheme, version) as client:
            replies = await asyncio.gather(*(client.post("/tools/echo", json=body) for body in bodies))
            streamed = await client.post("/openai/v1/chat/completions", json=CHAT)
            trace = await harness.finish()
    assert [reply.json()["result"] for reply in replies] == bodies
    assert (streamed.http_version, streamed.text.split()[-1]) == (version, "[DONE]")
    assert (len(trace.tool_calls), trace.model_calls[0].text, trace.gaps) == (11, "Hello to you.", ())


async def test_another_runs_authority_vouches_for_nothing():
    async with Harness({}) as harness, client_of(harness, "https", "HTTP/1.1", Authority()) as client:
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            await client.post("/tools/echo", json={})


def test_each_authoritys_certificate_is_well_formed():
    for _ in range(300):  # Its numbers are random, and so vary in length.
        certificate = x509.load_pem_x509_certificate(Authority().certificate.encode())
        certificate.verify_directly_issued_by(certificate)
        assert certificate.extensions.get_extension_for_class(x509.BasicConstraints).value.ca


def test_a_served_name_has_only_an_ipv4_address_and_another_is_reported():
    served = {"shop.test": "127.0.53.1"}.get
    (ipv4, _), (ipv6, refused) = (
        answer_query(QUESTION + kind, served) for kind in (b"\0\1\0\1", b"\0\34\0\1")
    )
    assert (ipv4[:2], ipv4[7], socket.inet_ntoa(ipv4[-4:]), ipv6[7], refused) == (
        b"id",
        1,
        "127.0.53.1",
        0,
        "",
    )
    assert answer_query(QUESTION + b"\0\1\0\1", {}.get)[1] == "shop.test"


@settings(derandomize=True, deadline=None)
@given(st.integers(0, len(QUESTION)), st.binary(max_size=40))
def test_any_query_gets_a_reply_to_itself_or_none(kept, rest):
    query = QUESTION[:kept] + rest
    reply, refused = answer_query(query, {}.get)
    assert reply[:2] == query[:2] if reply else not refused
