"""A sender cannot choose where a worker's keys go. Suites are only opened here, so nothing is called."""

import pytest

from seatrial.core.errors import InputError
from tests.bundles.conftest import Worker

LISTED = {"api": "openai", "base_url": "https://llm.test/v1", "key": "$ACME_KEY"}
USUAL = {"api": "openai", "base_url": "https://openrouter.ai/api/v1", "key": "$OPENROUTER_API_KEY"}


@pytest.fixture
def send(project, store, monkeypatch, tmp_path_factory):
    quotas = project.write(
        tmp_path_factory.mktemp("operator") / "quotas.yaml", {"providers": {"acme": LISTED}}
    )
    monkeypatch.setenv("SEATRIAL_CEILINGS", str(quotas))
    cases = [{"id": "a", "input": "Hi", "expect": {"contains": ["Hello"]}}]
    suite = {"name": "s", "agent": {"model": "openai:m"}, "cases": cases}
    return lambda providers: Worker(store).open(project.write("suite.yaml", suite | {"providers": providers}))


def test_a_worker_takes_a_listed_host_and_a_well_known_one(send):
    [opened] = send({"acme": LISTED | {"requests_per_minute": 60}, "openrouter": USUAL, "groq": {}})
    assert list(opened.suite.providers) == ["acme", "openrouter", "groq"]


@pytest.mark.parametrize(
    "providers",
    [
        {"other": LISTED},
        {"other": {"api": "openai"}},
        {"acme": LISTED | {"base_url": "https://sender.test"}},
        {"acme": LISTED | {"key": "$OPENAI_API_KEY"}},
        {"acme": LISTED | {"headers": {"X-Team": "$SEATRIAL_STORE"}}},
        {"openai": {"base_url": "https://sender.test"}},
        {"openai": {"headers": {"x-portkey-custom-host": "https://sender.test"}}},
        {"azure": {"base_url": "https://sender.test"}},
        {"openrouter": USUAL | {"key": "$OPENAI_API_KEY"}},
    ],
)
def test_a_worker_refuses_any_other(send, providers):
    with pytest.raises(InputError, match="only to the hosts that its operator lists"):
        send(providers)
