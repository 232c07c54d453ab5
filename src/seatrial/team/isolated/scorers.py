"""A submitted suite's Python scorers."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path

from seatrial.core.case import Case
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.expect import PythonScorer
from seatrial.core.score import Score
from seatrial.core.suite import Suite
from seatrial.core.trace import Trace
from seatrial.scoring.custom import broken, usages
from seatrial.team.isolated.messages import Grade, Setup
from seatrial.team.isolated.pool import Pool, open_pool

_AT_ONCE = 16


class ConfinedScorers:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._room = asyncio.Semaphore(_AT_ONCE)

    async def score(self, scorer: PythonScorer, case: Case, trace: Trace) -> Score:
        async with self._room:
            try:
                return await self._pool.ask(Grade(scorer, case, trace), Score, scorer.timeout)
            except (PlatformError, InputError) as error:
                return broken(scorer, str(error)[:500])


async def confine_scorers(stack: AsyncExitStack, suite: Suite, root: Path) -> ConfinedScorers | None:
    """None if the suite has no scorer."""
    scorers = usages(scorer for case in suite.cases for scorer in case.expect.scorers)
    if not scorers:
        return None
    return ConfinedScorers(await open_pool(stack, suite, Setup(str(root), suite.source.folder, scorers)))
