import pytest

from seatrial.providers import retry
from tests.gateway.bench import Bench
from tests.gateway.provider import ScriptedProvider


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_BACKOFF_SECONDS", 0.001)


@pytest.fixture
def provider():
    with ScriptedProvider() as provider:
        yield provider


@pytest.fixture
async def bench(provider):
    async with Bench(provider.environ, secrets=["hunter2-hunter2"]) as bench:
        yield bench
