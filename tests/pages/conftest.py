import pytest

from tests.gateway.provider import ScriptedProvider
from tests.pages.browser import browser, page  # noqa: F401
from tests.scoring.scripted_judge import Court
from tests.server.serving import serve  # noqa: F401


@pytest.fixture
def judge(monkeypatch):
    """Scripts the model `openai:one` for the commands that the test runs."""
    court = Court({})
    with ScriptedProvider(court.answer) as provider:
        for name, value in provider.environ.items():
            monkeypatch.setenv(name, value)
        yield lambda reply: court.script.update(one=reply)
