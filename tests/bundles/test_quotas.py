import pytest

from seatrial.core.errors import InputError, PlatformError
from tests.bundles.helper import write_suite

FREE = {"input": 0, "output": 0}


@pytest.fixture
def quotas(project, monkeypatch):
    return lambda **keys: monkeypatch.setenv("SEATRIAL_CEILINGS", str(project.write("ceilings.yaml", keys)))


def test_a_suite_cannot_price_a_model_below_what_the_workers_pay(project, worker, quotas):
    with pytest.raises(InputError, match=r"prices.gpt-4o.input is 0, and workers pay 2.5\. Raise it"):
        worker.open(write_suite(project, prices={"gpt-4o": FREE}))
    with pytest.raises(InputError, match=r"prices.gpt-4o.cache_read is 0,"):
        worker.open(write_suite(project, prices={"gpt-4o": {"input": 2.5, "output": 10, "cache_read": 0}}))
    assert worker.open(write_suite(project, prices={"gpt-4o": {"input": 2.5, "output": 10}, "own": FREE}))

    quotas(prices={"gpt-4o": FREE, "own": {"input": 1, "output": 2}})
    assert worker.open(write_suite(project, prices={"gpt-4o": FREE}))[0].suite.prices["own"].output == 2
    with pytest.raises(InputError, match=r"prices.azure:own.output is 0, and workers pay 2"):
        worker.open(write_suite(project, prices={"azure:own": FREE}))
    with pytest.raises(InputError, match=r"prices.openai:gpt-4o-mini.input is 0, and workers pay 0.15"):
        worker.open(write_suite(project, prices={"openai:gpt-4o-mini": FREE}))
    with pytest.raises(InputError, match=r"prices.own.output is 0, and workers pay 2"):
        worker.open(write_suite(project, prices={"own": FREE}))


def test_the_operators_monthly_cap_holds_whatever_the_suite_says(project, worker, quotas):
    quotas(monthly_usd=10)
    for budget, cap in [({}, 10), ({"monthly_usd": 500}, 10), ({"monthly_usd": 3}, 3)]:
        assert worker.open(write_suite(project, budget=budget))[0].suite.budget.monthly_usd == cap
    with pytest.raises(InputError, match=r"cannot check prices.an-alias"):
        worker.open(write_suite(project, prices={"an-alias": FREE}))


def test_limits_have_ceilings_that_only_the_operator_raises(project, worker, quotas):
    greedy = write_suite(project, limits={"memory_mb": 100_000})
    with pytest.raises(InputError, match=r"limits.memory_mb is 100000, and workers allow 8192"):
        worker.open(greedy)
    quotas(limits={"memory_mb": 100_000})
    assert worker.open(greedy)[0].suite.limits.memory_mb == 100_000
    quotas(monthly=10)
    with pytest.raises(PlatformError, match=r"operator must mend.*monthly"):
        worker.open(greedy)
