"""Build a suite's scoring, with the store's reply cache and judge calibration."""

import asyncio
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from seatrial.core.ports import ReplyCache, Scorer
from seatrial.core.suite import Suite
from seatrial.providers.client import Client
from seatrial.runner.project import ProjectSource
from seatrial.scoring.scoring import CHECKS_VERSION, Scoring

if TYPE_CHECKING:
    from seatrial.store.store import Store


async def open_scoring(
    stack: AsyncExitStack,
    project: ProjectSource,
    suite: Suite,
    store: "Store",
    client: Client,
    *,
    cached: bool = True,
) -> Scoring:
    """Raises before any trial if a scorer cannot be loaded or a model does not answer."""
    embeds = any(case.expect.similar_to for case in suite.cases)
    cache = await open_cache(stack, store) if cached and (suite.judge or embeds) else None
    calibration = None
    if suite.judge:
        from seatrial.verdict.judge.stored import calibration_for

        calibration = calibration_for(store, suite.judge)
    similarity = await _similarity(suite, client, cache) if embeds else None
    custom = await project.build_scorers(stack, suite)
    if suite.world and suite.world.database:
        from seatrial.runner.trial.database_scorers import DatabaseScorers

        custom = DatabaseScorers(custom, suite, suite.world.database)
    scoring = Scoring(
        suite, client, cache=cache, calibration=calibration, similarity=similarity, custom=custom
    )
    await scoring.start()
    return scoring


async def open_cache(stack: AsyncExitStack, store: "Store") -> ReplyCache:
    from seatrial.store.reply_cache import StoredReplies

    return await stack.enter_async_context(StoredReplies(store.db))


def scoring_fields(suite: Suite) -> dict[str, Any]:
    """Return the fields of a run that come from the suite that last scored it."""
    judge = suite.judge
    judging = {"judge": judge.digest if judge else None, "judge_models": judge.models if judge else ()}
    return {
        "owner": suite.owner,
        "gate": suite.gate,
        "indirect_code": suite.source.indirect | suite.source.added_queries,
        "checks_version": CHECKS_VERSION,
        **judging,
    }


async def _similarity(suite: Suite, client: Client, cache: ReplyCache | None) -> Scorer:
    from seatrial.scoring.embedding import Embedder  # It loads numpy.
    from seatrial.scoring.entailment import load_entailment
    from seatrial.scoring.similarity import Similarity

    similarity = Similarity(
        Embedder(suite.embeddings, client, cache), await asyncio.to_thread(load_entailment)
    )
    await similarity.start(suite.cases)
    return similarity
