"""Addresses that are written in an agent's code. Each is a reserved name, or a port of the sandbox's own."""

import os
import re
import shutil
import sys
import sysconfig
import tarfile
from pathlib import Path

import pytest

from seatrial.core.errors import InputError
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


def refused(trial):
    return [each.target for each in trial.trace.events if each.kind == "connection"]


@pytest.mark.parametrize("sandbox", ["namespace", "container", "landlock", "process"])
def test_addresses_in_the_code_reach_mocks_and_providers(agent, run, model, request, sandbox):
    clients, keys = ["requests", "httpx", "http2", "aiohttp"], {}
    if sandbox in ("namespace", "container"):
        need("node")
        clients += ["certifi", "node"]
    if sandbox == "container":
        keys = {"agent": {"image": request.getfixturevalue("image")}}
    listed = cases(" ".join([*clients, "botocore plain model unknown"]), "unrouted", "pinning")
    served, unrouted, pinning = run(sandbox, cases=listed, **SUITE, **keys)

    assert served.trace.output == [*[{"id": "R7"}] * len(clients), "M1", 3, "Hello to you.", "refused"], (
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

    assert (unrouted.trace.output, unrouted.result.status) == ([404], "failed")
    assert calls(unrouted) == [("DELETE https://shop.test/orders/A1", {})]

    assert (pinning.trace.output, pinning.result.status) == (["refused"], "errored")
    assert "shop.test and hung up" in pinning.scores[0].reason


@pytest.mark.needs("node")
def test_a_client_that_landlock_cannot_lead_to_its_mock_never_passes(project, run):
    project.write("agent.js", 'require("dns").lookup("shop.test", () => console.log("Done."))')
    [trial] = run("landlock", SUITE["expect"], tools=TOOLS, agent={"command": ["node", "agent.js"]})
    assert (trial.result.status, "may be mocked" in trial.scores[0].reason) == ("errored", True)


def test_an_unconfined_command_is_not_let_near_a_mocked_address(run):
    with pytest.raises(InputError, match="could reach the real service"):
        run("process", tools=TOOLS, agent={"command": ["true"]})
