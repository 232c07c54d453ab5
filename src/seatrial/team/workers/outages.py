"""Detect outages of PostgreSQL and the object store, and retry through them."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import ParamSpec, TypeVar

import psycopg
import sqlalchemy as sa
from obstore.exceptions import GenericError

from seatrial.core.errors import PlatformError

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger("seatrial.worker")

_RETRY_SECONDS = 600
_QUIET_SECONDS = 15
_quiet_until: dict[str, float] = {}

# A worker that is cut off in a transaction holds its run's lock, so both ends must give up on a silent peer.
_CLIENT = {
    "connect_timeout": "5",
    "keepalives_idle": "4",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
_SERVER = {
    "tcp_keepalives_idle": "4",
    "tcp_keepalives_interval": "2",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "10000",
    "idle_in_transaction_session_timeout": "20000",
}


def with_timeouts(database: str) -> str:
    """Return the database URL with keepalive and timeout settings. Those already in the URL take precedence."""
    url = sa.make_url(database)
    options = " ".join(f"-c{name}={value}" for name, value in _SERVER.items())
    url = url.set(drivername="postgresql", query={**_CLIENT, "options": options, **url.query})
    base, _, query = url.render_as_string(hide_password=False).rpartition("?")
    return f"{base}?{query.replace('+', '%20')}"  # libpq does not read + as a space.


def is_outage(error: BaseException) -> bool:
    """Return whether the error comes from an unreachable service, so that a retry may succeed."""
    cause = error.__cause__
    if isinstance(cause, sa.exc.DBAPIError):
        return cause.connection_invalidated or isinstance(cause, sa.exc.OperationalError)
    return isinstance(cause, psycopg.OperationalError | GenericError)


def warn_unreachable(service: str, cause: BaseException | None) -> None:
    """Log an outage at most once in a while for each service, since every job meets the same one."""
    if time.monotonic() >= _quiet_until.get(service, 0):
        _quiet_until[service] = time.monotonic() + _QUIET_SECONDS
        log.warning("Cannot reach %s: %s", service, str(cause).partition("\n")[0])


async def retry_in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run blocking `work` in a thread, with the retries of `retry_during_outage`."""
    return await retry_during_outage(lambda: asyncio.to_thread(work, *args, **kwargs))


async def retry_during_outage(work: Callable[[], Awaitable[T]]) -> T:
    """Retry `work` for up to ten minutes while the store is unreachable. It must be idempotent."""
    give_up_at = time.monotonic() + _RETRY_SECONDS
    while True:
        try:
            return await work()
        except PlatformError as error:
            if not is_outage(error) or time.monotonic() > give_up_at:
                raise
            warn_unreachable("the store", error.__cause__)
            await asyncio.sleep(1)
