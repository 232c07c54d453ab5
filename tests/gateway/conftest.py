import pytest

from seatrial.providers import retry
from tests.gateway.harness import Harness
from tests.gateway.provider import ScriptedProvider


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_BACKOFF_SECONDS", 0.001)


@pytest.fixture
def provider():
    with ScriptedProvider() as provider:
        yield provider


@pytest.fixture
async def harness(provider):
    async with Harness(provider.environ, secrets=["hunter2-hunter2"]) as harness:
        yield harness
