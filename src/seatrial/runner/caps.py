"""The caps that every spender shares, and the budget of a command outside a run, such as `rescore`."""

from collections.abc import Iterable

from seatrial.core.errors import RunStopped
from seatrial.core.suite import Budget, Suite
from seatrial.providers.upstream import Meter
from seatrial.store import spend
from seatrial.store.database import Database


def why_unpriced(meters: Iterable[Meter], capped: bool) -> str | None:
    if capped and (model := next((each.unpriced for each in meters if each.unpriced), None)):
        return (
            f"The cost of a call to {model!r} is unknown, so the budget cannot be kept. Add it to `prices`."
        )
    return None


def why_month_is_over(budget: Budget, spent_usd: float) -> str | None:
    if budget.monthly_usd and spent_usd >= budget.monthly_usd:
        return f"Runs have spent ${spent_usd:,.2f} this month, and budget.monthly_usd is ${budget.monthly_usd:g}."
    return None


def keep_within_budget(meter: Meter, suite: Suite, db: Database) -> None:
    """The command may spend as much as one run, and no more than is left of the month."""
    budget = suite.budget
    key, cap = ("run_usd", budget.run_usd) if budget.run_usd else ("approval_usd", budget.approval_usd)
    earlier = spend.this_month(db) if budget.monthly_usd else 0

    def over() -> str | None:
        unpriced = why_unpriced([meter], bool(budget.run_usd or budget.monthly_usd))
        if reason := unpriced or why_month_is_over(budget, earlier + meter.spent_usd):
            return reason
        if meter.spent_usd and meter.spent_usd >= cap:
            return (
                f"This command has spent ${meter.spent_usd:,.2f}, and budget.{key} is ${cap:g}. Raise that."
            )
        return None

    def check() -> None:
        if reason := over():
            meter.halted = RunStopped(reason)

    meter.on_spend = check
    check()
