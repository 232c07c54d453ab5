import pytest

from tests.automation.helper import SECRETS, Background, Receiver, Remote
from tests.labels.conftest import desk  # noqa: F401
from tests.postgres import postgres_server, postgres_url  # noqa: F401
from tests.runner.conftest import suite  # noqa: F401
from tests.runner.test_budget import paying, provider  # noqa: F401
from tests.server.serving import serve  # noqa: F401
from tests.services import redis_server, redis_url, s3_server, s3_url  # noqa: F401
from tests.workers.fleet import fleet  # noqa: F401


@pytest.fixture
def receiver(own_settings, monkeypatch):
    """Stands in for GitHub, GitLab, Slack and a team's own endpoint, with the variables that lead there."""
    with Receiver() as server:
        places = {"HOOK_URL": f"{server.url}/alerts", "SLACK_URL": f"{server.url}/slack/very-secret-path"}
        for name, value in (
            SECRETS | places | {"no_proxy": "*", "SEATRIAL_URL": f"{server.url}/site"}
        ).items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def background(fleet, receiver, project):  # noqa: F811
    return Background(fleet.store, project)


@pytest.fixture
def remote(tmp_path_factory, receiver):
    return Remote(tmp_path_factory.mktemp("remote"), receiver)
