import json
import os
import socket
import sys
import textwrap

import pytest
from hypothesis import settings

from seatrial.providers.known_hosts import KNOWN_HOSTS
from tests import warm
from tests.entailment import write_scripted_model
from tests.needs import PUBLIC_DATA, SANDBOXES, need

HOST_VARIABLES = {
    name for host in KNOWN_HOSTS.values() for name in host.base_url_variables + host.key_variables
}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

CLOUD_PREFIXES = ("AWS_", "GOOGLE_", "GEMINI_", "VERTEXAI_", "CLOUDSDK_", "CLOUD_ML_")
NO_CLOUD_LOGIN = {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "CLOUDSDK_CONFIG": os.devnull,
    "NO_GCE_CHECK": "true",
}


@pytest.fixture(scope="session")
def closed_port():
    """A loopback port that the tests hold and never listen on, so that every connection is refused."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(scope="session", autouse=True)
def entailment_model(tmp_path_factory):
    """The real one is a large download, so only tests/frameworks uses it."""
    folder = write_scripted_model(tmp_path_factory.mktemp("entailment"), contradicts=False)
    os.environ["SEATRIAL_ENTAILMENT_MODEL"] = folder
    return folder


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, tmp_path_factory, closed_port, entailment_model):
    """No test sees the developer's keys, providers or store."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "SEATRIAL_", *CLOUD_PREFIXES)) or name in HOST_VARIABLES:
            monkeypatch.delenv(name)
    for name, value in NO_CLOUD_LOGIN.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{closed_port}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{closed_port}")
    monkeypatch.setenv("SEATRIAL_ENTAILMENT_MODEL", entailment_model)
    monkeypatch.setenv("SEATRIAL_STORE", str(tmp_path_factory.mktemp("store")))


@pytest.fixture(scope="session")
def public_data():
    need("public data")
    return PUBLIC_DATA


class Project:
    """A user's folder, with the real command run inside it."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        """Write text, dedented, or any other data as JSON, which is YAML too."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            textwrap.dedent(content).lstrip("\n") if isinstance(content, str) else json.dumps(content)
        )
        return path

    def command(self, *args):
        return [sys.executable, "-m", "seatrial", *map(str, args)]

    def seatrial(self, *args, exit_code=None, env=None):
        done = warm.run(self.command(*args), self.folder, os.environ | (env or {}))
        assert exit_code in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *args, **options):
        done = self.seatrial(*args, "--json", **options)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def trials(self, run):
        lines = self.seatrial("show", run, "--trials", "--json", exit_code=0).stdout.splitlines()
        return [json.loads(line) for line in lines]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def needs_of(item):
    """Return the names in a test's `needs` markers, and the sandboxes that it is parametrized with."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    sandboxes = [parameters[key] for key in ("kind", "sandbox") if parameters.get(key) in SANDBOXES]
    return [name for marker in item.iter_markers("needs") for name in marker.args] + sandboxes


def pytest_itemcollected(item):
    """Let `-k needs-node` select the tests that are marked as needing node."""
    item.extra_keyword_matches.update(f"needs-{name}" for name in needs_of(item))


def pytest_runtest_setup(item):
    need(*needs_of(item))


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nA skipped test fails in CI.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
