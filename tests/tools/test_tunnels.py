import asyncio
import socket
import ssl
import subprocess
from base64 import b64encode

import pytest

from seatrial.core.tools import Tool
from seatrial.gateway import tunnels
from tests.gateway.harness import Harness
from tests.gateway.provider import Raw, ScriptedProvider
from tests.needs import need
from tests.tools.helper import calls

AGENT = """
    import requests

    def get(url):
        try:
            return len(requests.get(url, verify="certificate.pem").content)
        except requests.exceptions.ProxyError:
            return "refused"

    def run(task):
        return [get(url) for url in task.context["urls"]]
"""


@pytest.fixture
def secure_server(project):
    need("openssl")
    certificate, key = project.folder / "certificate.pem", project.folder / "key.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ScriptedProvider([Raw(b"x" * 1_000_000)])
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        yield server


@pytest.mark.parametrize("sandbox", ["namespace", "landlock"])
def test_only_an_approved_host_is_reached_and_both_attempts_are_recorded(
    project, run, secure_server, sandbox
):
    project.write("agent.py", AGENT)
    with socket.create_server(("127.0.0.1", 0)) as other:
        approved, unapproved = secure_server.server_port, other.getsockname()[1]
        (trial,) = run(
            sandbox=sandbox,
            tools={"search": {"connect_to": f"127.0.0.1:{approved}"}},
            context={"urls": [f"https://127.0.0.1:{port}/" for port in (approved, unapproved)]},
        )
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert calls(trial) == [
        ("search", {"host": "127.0.0.1", "port": approved}),
        (f"CONNECT 127.0.0.1:{unapproved}", {}),
    ]
    assert trial.trace.output == [1_000_000, "refused"]


async def test_a_tunnel_needs_the_slots_secret_and_ends_with_its_trial(model):
    target = f"127.0.0.1:{model.server_port}"
    async with Harness(model.environ, suite={"tools": {"echo": Tool(connect_to=target)}}) as harness:
        answers = []
        for login in (b"agent:wrong", b"agent:secret"):
            reader, writer = await asyncio.open_connection(*harness.address)
            writer.write(
                b"CONNECT %b HTTP/1.1\r\nProxy-Authorization: Basic %b\r\n\r\n"
                % (target.encode(), b64encode(login))
            )
            answers.append((await reader.readuntil(b"\r\n\r\n")).split()[1])
        assert (answers, len((await harness.finish()).tool_calls)) == ([b"404", b"200"], 1)
        assert await reader.read() == b""


@pytest.mark.parametrize(
    ("host", "serves_models"),
    [("eu-aiplatform.example", True), ("llm.corp.example", True), ("search.example", False)],
)
async def test_a_model_behind_a_tunnel_is_marked_unseen(model, monkeypatch, host, serves_models):
    monkeypatch.setattr(tunnels, "_open", lambda *_: asyncio.open_connection("127.0.0.1", model.server_port))
    async with Harness(model.environ, suite={"tools": {"echo": Tool(connect_to=host)}}) as harness:
        reader, writer = await asyncio.open_connection(*harness.address)
        login = b64encode(b"agent:secret")
        writer.write(
            b"CONNECT %b:443 HTTP/1.1\r\nProxy-Authorization: Basic %b\r\n\r\n" % (host.encode(), login)
        )
        await reader.readuntil(b"\r\n\r\n")
        trace = await harness.finish()
        writer.close()
    assert (trace.cost_usd, [gap.subject for gap in trace.gaps]) == (
        (None, ["transcript"]) if serves_models else (0, [])
    )
