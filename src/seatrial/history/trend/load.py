"""Select a trend's runs from the store, and cache the trend."""

from seatrial.history.cache import cached
from seatrial.history.runs import agent_names, choose, no_complete_run, recounted_results, resolve_suite
from seatrial.history.trend.report import Trend
from seatrial.store.store import Store


def trend_of(
    store: Store, suite: str | None, *, agent: str | None = None, label: str | None = None, last: int = 30
) -> Trend:
    """Return the trend of a suite's `last` complete runs by one agent."""
    name = resolve_suite(store, suite)
    agents = agent_names(store.db, name, label)
    if not agents:
        raise no_complete_run(name, label)
    agent = choose("agent", agent, agents, "with --agent")
    listed = store.list_runs(suite=name, agent=agent, label=label, whole=True, limit=last)
    runs = [each.run for each in reversed(listed)]

    def compute() -> Trend:
        from seatrial.history.trend.analysis import trend

        return trend(recounted_results(store, runs))

    return cached(store, "trend", runs, Trend, compute)
