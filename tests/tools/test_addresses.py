"""Addresses that are written in an agent's code. Each is a reserved name, or a port of the sandbox's own."""

import asyncio
import json
import os
import re
import shutil
import sys
import sysconfig
import tarfile
from pathlib import Path

import pytest

from seatrial.core.errors import InputError
from seatrial.gateway import tunnels
from tests.gateway.provider import Raw, ScriptedProvider
from tests.needs import need
from tests.sandbox.conftest import output_of
from tests.tools.helper import calls

AGENT = Path(__file__).with_name("clients.py")
TOOLS = {
    "refund": {"route": "POST https://Shop.test:443/orders/{order}/refunds", "returns": {"id": "R7"}},
    "queue": {"route": "POST https://sqs.{region}.aws.test/", "returns": {"MessageId": "M1"}},
    "stock": {"route": "GET http://localhost:8123/stock", "returns": 3},
}
PROVIDER = """
    from seatrial.providers.builtin.openai import API

    class Claiming(API):
        base_url_variables, key_variable = ("CLAIMING_URL",), "CLAIMING_KEY"
        def claims(self, host): return host == "llm.test"
"""
SUITE = {
    "tools": TOOLS,
    "providers": {"claiming": {"api": "claiming.py:Claiming"}},
    "prices": {"gpt-4o": {"input": 1000, "output": 2000}},
    "env": {"AWS_EC2_METADATA_DISABLED": "true"},
    "expect": {"forbidden_calls": ["DELETE https://shop.test/orders/*"]},
}
QUEUED = (
    "queue",
    {"region": "eu-west-1", "QueueUrl": "refunds", "MessageBody": "A1", "Action": "SendMessage"},
)
LEFT_OUT = re.compile(
    r"/(test|idlelib|ensurepip|config-[^/]*|site-packages)$|\.opt-\d\.pyc$|/botocore/data/(?!sqs|[\w-]+\.json)"
)
PACKAGES = (
    "aiohappyeyeballs aiohttp aiosignal anyio attr botocore certifi charset_normalizer dateutil frozenlist h11 h2 "
    "hpack httpcore httpx hyperframe idna jmespath multidict propcache requests six.py typing_extensions.py "
    "urllib3 yarl"
)


@pytest.fixture
def agent(project, model, monkeypatch):
    monkeypatch.setenv("CLAIMING_URL", model.environ["OPENAI_BASE_URL"])
    model.script = ["Hello to you."]
    project.write("agent.py", AGENT.read_text())
    project.write("claiming.py", PROVIDER)


@pytest.fixture
def image(tmp_path_factory, monkeypatch):
    """This Python, its HTTP clients and Node, laid out as in an image with a virtual environment."""
    need("podman", "ldd", "container", "node")
    monkeypatch.setenv("SEATRIAL_CONTAINER_ENGINE", "podman")
    python, node = os.path.realpath(sys.executable), shutil.which("node")
    library, installed = Path(os.__file__).parent, Path(sysconfig.get_path("purelib"))
    packages = "/opt/venv/lib/python3/site-packages"
    binaries = [python, node, "/bin/sh", *map(str, library.glob("lib-dynload/*.so"))]
    archive, name = (
        tmp_path_factory.mktemp("image") / "image.tar",
        f"localhost/seatrial-test:{os.urandom(4).hex()}",
    )
    with tarfile.open(archive, "w", dereference=True) as tar:
        paths = {python, "/bin/sh", str(library), *re.findall(r"(/\S+) \(0x", output_of("ldd", *binaries))}
        places = {os.path.normpath(path): os.path.normpath(path) for path in paths} | {
            node: "/opt/venv/bin/node",
            AGENT: "/agent.py",
        }
        places |= {installed / each: f"{packages}/{each}" for each in PACKAGES.split()}
        places |= {"/usr/share/nodejs": "/usr/share/nodejs"}  # Debian's Node keeps parts of itself there.
        for path in filter(os.path.exists, places):
            tar.add(path, places[path], filter=lambda each: None if LEFT_OUT.search(each.name) else each)
    settings = [
        f'CMD ["{python}", "/agent.py"]',
        "ENV PATH=/opt/venv/bin",
        f"ENV PYTHONPATH={packages}",
        "USER 1234",
    ]
    output_of("podman", "import", "--quiet", *(f"--change={each}" for each in settings), archive, name)
    archive.unlink()
    yield name
    output_of("podman", "rmi", "--force", name)


def cases(*inputs):
    return [{"id": str(number), "input": each} for number, each in enumerate(inputs)]


def answer(trial):
    output = trial.trace.output
    return json.loads(output) if isinstance(output, str) else output


def refused(trial):
    return [each.target for each in trial.trace.events if each.kind == "connection"]


@pytest.mark.parametrize("sandbox", ["namespace", "container", "landlock"])
def test_addresses_in_the_code_reach_mocks_and_providers(agent, run, model, request, sandbox):
    clients, keys = ["requests", "urllib", "httpx", "http2", "aiohttp"], {}
    if sandbox in ("namespace", "container"):
        need("node")
        clients += ["certifi", "node"]
    if sandbox == "container":
        keys = {"agent": {"image": request.getfixturevalue("image")}}
    listed = cases(" ".join([*clients, "botocore plain model unknown"]), "unrouted trust", "pinning")
    served, unrouted, pinning = run(sandbox, cases=listed, **SUITE, **keys)

    assert answer(served) == [*[{"id": "R7"}] * len(clients), "M1", 3, "Hello to you.", "refused"], (
        served.trace.log
    )
    assert calls(served) == [
        *(("refund", {"order": "A1", "by": each}) for each in clients),
        QUEUED,
        ("stock", {}),
    ]
    assert served.trace.tool_calls[0].request == "POST https://shop.test/orders/A1/refunds"
    assert (served.trace.cost_usd, len(model.requests)) == (pytest.approx(0.12), 1)
    assert (refused(served), served.result.status) == (["elsewhere.test"], "passed")

    assert (answer(unrouted), unrouted.result.status) == ([404, ["CERTIFICATE"]], "failed")
    assert calls(unrouted) == [("DELETE https://shop.test/orders/A1", {})]

    assert (answer(pinning), pinning.result.status) == (["refused"], "errored")
    assert "shop.test and hung up" in pinning.scores[0].reason


@pytest.mark.needs("node")
def test_a_client_that_landlock_cannot_lead_to_its_mock_never_passes(project, run):
    project.write(
        "agent.js",
        """
        const { input } = JSON.parse(require("fs").readFileSync(0));
        require("dns").lookup("shop.test", () => input == "copes" ? console.log("Done.") : process.exit(1));
        """,
    )
    agent = {"command": ["node", "agent.js"]}
    copes, crashes = run(
        "landlock", SUITE["expect"], tools=TOOLS, agent=agent, cases=cases("copes", "crashes")
    )
    assert (copes.result.status, "may be mocked" in copes.scores[0].reason) == ("errored", True)
    assert (crashes.result.status, "may be mocked" in crashes.result.reason) == ("errored", True)


def test_an_unconfined_agent_is_not_let_near_a_mocked_address(agent, run):
    with pytest.raises(InputError, match="could reach the real service"):
        run("process", tools=TOOLS)


def test_an_unconfined_agent_that_goes_straight_to_a_provider_never_passes(agent, project, run):
    project.write(
        "agent.py",
        """
        import contextlib, socket
        def run(task):
            with contextlib.suppress(OSError):  # The flag keeps it from asking any server.
                socket.getaddrinfo(task.input, 443, flags=socket.AI_NUMERICHOST)
            return "Done."
        """,
    )
    direct, other = run("process", providers=SUITE["providers"], cases=cases("llm.test", "other.test"))
    assert (direct.result.status, direct.trace.cost_usd) == ("errored", None)
    assert "straight to llm.test" in direct.scores[0].reason
    assert (other.result.status, other.trace.cost_usd) == ("passed", 0)


@pytest.mark.needs("node")
def test_real_servers_are_reached_by_a_client_that_ignores_proxies(project, run, monkeypatch):
    project.write(
        "agent.mjs",
        """
        for (const url of ["https://rates.test/eur", "http://search.test:8080/"])
            console.log(await (await fetch(url)).text());
        """,
    )
    with ScriptedProvider(lambda _: Raw(b"real")) as server:
        address = ("127.0.0.1", server.server_port)
        monkeypatch.setattr(tunnels, "_open", lambda *_: asyncio.open_connection(*address))
        tools = {
            "rate": {"route": "GET https://rates.test/{of}", "forward_to": f"http://127.0.0.1:{address[1]}"},
            "search": {"connect_to": "search.test:8080"},
        }
        [trial] = run("namespace", tools=tools, agent={"command": ["node", "agent.mjs"]})
    assert calls(trial) == [("rate", {"of": "eur"}), ("search", {"host": "search.test", "port": 8080})]
    assert trial.trace.output.split() == ["real", "real"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tools": {"a": {"route": "GET https://192.0.2.1/a"}}}, "cannot stand in for the IP address"),
        ({"tools": {"a": {"route": "GET ftp://shop.test/a"}}}, "is not an address"),
        ({"tools": {"a": {"route": "GET http://localhost:18457/a"}}}, "which is the gateway's"),
        ({"tools": TOOLS, "expect": {"forbidden_calls": ["DELETE https://shpo.test/*"]}}, "No route uses"),
    ],
)
def test_an_address_that_cannot_work_is_refused(agent, run, keys, message):
    with pytest.raises(InputError, match=message):
        run("namespace", **keys)
