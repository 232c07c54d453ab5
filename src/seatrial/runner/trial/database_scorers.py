"""Keep a scorer that queries the real database from judging what the agent did to its own copy."""

from seatrial.core.case import Case
from seatrial.core.expect import PythonScorer
from seatrial.core.score import Score
from seatrial.core.suite import Suite
from seatrial.core.trace import Trace
from seatrial.core.world import DatabaseSource
from seatrial.scoring.custom import PythonScorers, broken
from seatrial.suites.databases import scorers_that_query


class DatabaseScorers:
    """Such a scorer is still called if no row changed, as it may run a reference query."""

    def __init__(self, scorers: PythonScorers, suite: Suite, database: DatabaseSource) -> None:
        self._scorers = scorers
        self._querying = scorers_that_query(suite, database)
        self._other_tables = set(suite.world.tables if suite.world else ())

    async def score(self, scorer: PythonScorer, case: Case, trace: Trace) -> Score:
        changes = trace.world.changes if trace.world and scorer.function in self._querying else ()
        if table := next((each.table for each in changes if each.table not in self._other_tables), None):
            return broken(
                scorer,
                f"queries the real database, so it cannot see that the agent changed {table} in its copy. "
                "Check that with `state`, or read `trace.world.changes`",
            )
        return await self._scorers.score(scorer, case, trace)
