"""A suite's scoring, joined to what the store keeps for its judge."""

from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from seatrial.core.suite import Suite
from seatrial.scoring.scoring import Scoring
from seatrial.wire.client import Client

if TYPE_CHECKING:
    from seatrial.store.store import Store


async def open_scoring(
    stack: AsyncExitStack, suite: Suite, store: "Store", client: Client, *, cached: bool = True
) -> Scoring:
    """Raises before any trial if a scorer cannot be loaded or a judge does not answer."""
    cache = None
    if suite.judge and cached:
        from seatrial.store.verdict_cache import StoredVerdicts

        cache = await stack.enter_async_context(StoredVerdicts(store.db))
    scoring = Scoring(suite, client, cache=cache)
    await scoring.start()
    return scoring


def rules_of(suite: Suite) -> dict[str, Any]:
    """The fields of a run that follow the suite it was last scored by."""
    judge = suite.judge
    judging = {"judge": judge.digest if judge else None, "judge_models": judge.models if judge else ()}
    return {"owner": suite.owner, "gate": suite.gate, **judging}
