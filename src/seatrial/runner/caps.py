"""Keeps a command that calls models outside a run, such as `rescore`, within the suite's budget."""

from seatrial.core.errors import RunStopped
from seatrial.core.suite import Suite
from seatrial.store import spend
from seatrial.store.database import Database
from seatrial.wire.meter import Meter


def keep_within_budget(meter: Meter, suite: Suite, db: Database) -> None:
    """The command may spend as much as one run, and no more than is left of the month."""
    budget = suite.budget
    key, cap = ("run_usd", budget.run_usd) if budget.run_usd else ("approval_usd", budget.approval_usd)
    earlier = spend.this_month(db) if budget.monthly_usd else 0

    def over() -> str | None:
        month = earlier + meter.spent_usd
        if meter.unpriced and (budget.run_usd or budget.monthly_usd):
            return (
                f"The cost of a call to {meter.unpriced!r} is unknown, so the budget cannot be kept. "
                "Add it to `prices`."
            )
        if budget.monthly_usd and month >= budget.monthly_usd:
            return f"Runs have spent ${month:,.2f} this month, and budget.monthly_usd is ${budget.monthly_usd:g}."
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
