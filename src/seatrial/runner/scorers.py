"""A suite's scoring, joined to what the store keeps for its judge and its golden answers."""

import os
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from seatrial.core.ports import ReplyCache, Scorer
from seatrial.core.suite import LOCAL, Suite
from seatrial.files.project import bundle_root
from seatrial.providers.client import Client
from seatrial.providers.upstream import Upstream
from seatrial.runner.trial.environment import read_environment
from seatrial.scoring.scoring import Scoring

if TYPE_CHECKING:
    from seatrial.store.store import Store


async def open_scoring(
    stack: AsyncExitStack, suite: Suite, store: "Store", client: Client, *, cached: bool = True
) -> Scoring:
    """Raises before any trial if a scorer cannot be loaded or a model does not answer."""
    embeds = any(case.expect.similar_to for case in suite.cases)
    cache = await open_cache(stack, store) if cached and (suite.judge or embeds) else None
    calibration = None
    if suite.judge:
        from seatrial.verdict.judge.stored import calibration_for

        calibration = calibration_for(store, suite.judge)
    similarity = await _similarity(suite, client, cache) if embeds else None
    custom = None
    if root := bundle_root(suite.source.folder):
        from seatrial.team.isolated.scorers import confine_scorers

        custom = await confine_scorers(stack, suite, root)
    scoring = Scoring(
        suite, client, cache=cache, calibration=calibration, similarity=similarity, custom=custom
    )
    await scoring.start()
    return scoring


async def open_own_scoring(
    stack: AsyncExitStack, suite: Suite, store: "Store", run_id: str
) -> tuple[Scoring, Upstream]:
    """For traces that exist already, where no gateway is running."""
    upstream = open_upstream(stack, suite, store, run_id)
    if not suite.judge and suite.embeddings.model.startswith(LOCAL):
        upstream.meter.halted = None  # Fixed checks need no money, so a spent month does not stop them.
    return await open_scoring(stack, suite, store, Client(upstream)), upstream


def open_upstream(stack: AsyncExitStack, suite: Suite, store: "Store", run_id: str) -> Upstream:
    """The way to the user's providers. What it spends is booked under `run_id`, for the monthly cap."""
    from seatrial.runner.caps import keep_within_budget
    from seatrial.store import spend

    environment = read_environment(suite, os.environ)
    upstream = Upstream(environment.host_env, suite.providers, suite.prices, environment.secrets)
    keep_within_budget(upstream.meter, suite, store.db)

    @stack.push_async_callback
    async def close() -> None:
        await upstream.close()
        if upstream.meter.spent_usd:
            spend.add(store.db, run_id, upstream.meter.spent_usd)

    return upstream


async def open_cache(stack: AsyncExitStack, store: "Store") -> ReplyCache:
    from seatrial.store.reply_cache import StoredReplies

    return await stack.enter_async_context(StoredReplies(store.db))


def rules_of(suite: Suite) -> dict[str, Any]:
    """The fields of a run that follow the suite it was last scored by."""
    judge = suite.judge
    judging = {"judge": judge.digest if judge else None, "judge_models": judge.models if judge else ()}
    return {"owner": suite.owner, "gate": suite.gate, **judging}


async def _similarity(suite: Suite, client: Client, cache: ReplyCache | None) -> Scorer:
    from seatrial.scoring.embedding import Embedder  # It loads numpy.
    from seatrial.scoring.similarity import Similarity

    similarity = Similarity(Embedder(suite.embeddings, client, cache))
    await similarity.start(suite.cases)
    return similarity
