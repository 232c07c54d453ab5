"""The two jobs that a run is made of."""

from procrastinate import JobContext, RetryStrategy

from seatrial.core.errors import PlatformError
from seatrial.team.workers import coordinator, run_queue
from seatrial.team.workers.app import app
from seatrial.team.workers.order import Stop
from seatrial.team.workers.outages import log, patiently
from seatrial.team.workers.slots import Slots

_MOST_ATTEMPTS = 20
_AGAIN = RetryStrategy(wait=2)


@app.task(name="batch", pass_context=True, retry=_AGAIN)
async def make_batch(context: JobContext, batch: int) -> None:
    slots: Slots = context.additional_context["slots"]
    db = slots.store.db
    try:
        if (taken := await patiently(run_queue.take, db, batch)) is None:
            return
        ticket = taken.ticket
        if context.job.attempts >= _MOST_ATTEMPTS:
            await patiently(run_queue.stop, db, ticket.key, _giving_up("a batch of its trials"))
        else:
            if context.job.attempts:
                log.info("Run %s: taking up batch %d again.", ticket.run_id, batch)
                await slots.live.report(ticket.team, ticket.run_id, batch_retries=1)
            try:
                await slots.make(taken)
            except Exception:
                await slots.live.report(ticket.team, ticket.run_id, batch_errors=1)
                raise
    finally:
        slots.fed(batch)
    await patiently(run_queue.finish, db, taken)


@app.task(name="advance", pass_context=True, retry=_AGAIN)
async def advance(context: JobContext, ticket: int) -> None:
    slots: Slots = context.additional_context["slots"]
    why = _giving_up("planning or gating it") if context.job.attempts >= _MOST_ATTEMPTS else None
    if ended := await patiently(coordinator.advance, slots.store, ticket, why):
        log.info("Run %s has ended.", ended.run_id)
        await slots.live.report(ended.team, ended.run_id)


def _giving_up(what: str) -> Stop:
    return Stop.of(PlatformError(f"Workers failed {_MOST_ATTEMPTS} times at {what}. Their logs say why."))
