"""Cache the replies of judges and embedding models, so that the same request is paid for once."""

import asyncio
from datetime import UTC, datetime
from typing import Self

import sqlalchemy as sa

from seatrial.core.base import batched
from seatrial.store.database import Database
from seatrial.store.schema import cached_replies

_WRITE_DELAY_SECONDS = 0.05
_KEYS_A_QUERY = 500

_lookup = sa.select(cached_replies.c.digest, cached_replies.c.body).where(
    cached_replies.c.team == sa.bindparam("team"),
    cached_replies.c.digest.in_(sa.bindparam("keys", expanding=True)),
)


class StoredReplies:
    """A `ReplyCache` that groups its reads and writes, and keeps both off the event loop.

    Use it with `async with`, which writes the last replies. A kill loses at most a moment's worth.
    """

    def __init__(self, db: Database) -> None:
        self._db = db
        self._wanted: set[str] = set()
        self._reading: asyncio.Task[dict[str, bytes]] | None = None
        self._unwritten: dict[str, bytes] = {}
        self._writing: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._writing:
            await self._writing

    async def get(self, key: str) -> bytes | None:
        if key in self._unwritten:
            return self._unwritten[key]
        self._wanted.add(key)
        self._reading = self._reading or asyncio.create_task(self._read_wanted())
        return (await asyncio.shield(self._reading)).get(key)

    async def put(self, key: str, value: bytes) -> None:
        self._unwritten[key] = value
        # After a failed write the task is kept, so that leaving the block raises its error.
        self._writing = self._writing or asyncio.create_task(self._write_all())

    async def _read_wanted(self) -> dict[str, bytes]:
        keys, self._wanted, self._reading = list(self._wanted), set(), None
        return await asyncio.to_thread(self._read, keys)

    async def _write_all(self) -> None:
        while self._unwritten:
            await asyncio.sleep(_WRITE_DELAY_SECONDS)
            group = dict(self._unwritten)
            await asyncio.to_thread(self._write, group)
            self._unwritten = dict(self._unwritten.items() - group.items())
        self._writing = None

    def _read(self, keys: list[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        with self._db.read() as connection:
            for some in batched(keys, _KEYS_A_QUERY):
                values = {"team": self._db.team, "keys": some}
                found |= {row.digest: row.body for row in connection.execute(_lookup, values)}
        return found

    def _write(self, group: dict[str, bytes]) -> None:
        shared = {"team": self._db.team, "made_at": datetime.now(UTC)}
        # In key order, so that two writers cannot deadlock.
        rows = [shared | {"digest": key, "body": group[key]} for key in sorted(group)]
        with self._db.write() as connection:
            connection.execute(self._db.upsert(cached_replies), rows)
