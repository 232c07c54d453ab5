import pytest

import seatrial
from seatrial.store.store import open_store
from tests.gateway.provider import ScriptedProvider


@pytest.fixture
def model(monkeypatch):
    """A scripted stand-in for both providers."""
    with ScriptedProvider() as provider:
        for name, value in provider.environ.items():
            monkeypatch.setenv(name, value)
        yield provider


@pytest.fixture
def run(project):
    """Runs a suite of these keys, by default on `agent.py:run` and one case, and gives its trials by case."""

    def run(sandbox=None, expect=None, **keys):
        suite = {"name": "tools", "agent": "agent.py:run", "project": ".", "sandbox": sandbox}
        suite |= {"expect": expect or {"forbidden_calls": ["nothing"]}, "cases": [{"id": "a", "input": "A1"}]}
        evaluation = seatrial.run(project.write("suite.yaml", suite | keys))
        with open_store() as store:
            return sorted(store.trials(evaluation.run.id), key=lambda trial: trial.result.case)

    return run
