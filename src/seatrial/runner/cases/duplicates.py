"""Find the cases of a suite that ask nearly the same thing."""

from contextlib import AsyncExitStack

from seatrial.core.similarity import NearDuplicate
from seatrial.core.suite import Suite
from seatrial.runner.scorers import open_cache, open_upstream
from seatrial.scoring.embedding import Embedder
from seatrial.scoring.similarity import near_duplicates
from seatrial.store.store import Store
from seatrial.wire.client import Client


async def find_duplicates(store: Store, suite: Suite, at_least: float) -> list[NearDuplicate]:
    async with AsyncExitStack() as stack:
        client = Client(open_upstream(stack, suite, store, run_id=""))
        embedder = Embedder(suite.embeddings, client, await open_cache(stack, store))
        return await near_duplicates(embedder, suite.cases, at_least)
