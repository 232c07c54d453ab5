import asyncio

from seatrial.store.reply_cache import StoredReplies
from seatrial.store.store import open_store


async def test_replies_outlast_the_run_and_stay_with_their_team(store):
    async with StoredReplies(store.db) as cache:
        assert await cache.get("0") is None
        for number in range(700):
            await cache.put(str(number), b"old")
        assert await cache.get("0") == b"old"
    async with StoredReplies(store.db) as cache:
        await cache.put("1", b"new\0")
    async with StoredReplies(store.db) as cache:
        found = await asyncio.gather(*(cache.get(str(number)) for number in range(701)))
    assert found == [b"old", b"new\0", *[b"old"] * 698, None]
    with open_store(team="other") as other:
        assert await StoredReplies(other.db).get("0") is None
