"""Whether the live side and a snapshot answer alike."""

import asyncio

from seatrial.authoring.snapshots.arguments import Arguments
from seatrial.core.base import Json, Record, as_text
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.matching.patterns import same
from seatrial.core.tool_error import ToolError
from seatrial.world.data.frozen import Frozen
from seatrial.world.data.interface import DataInterface
from seatrial.world.data.query import QueryError
from seatrial.world.tables import Tables

_EXAMPLES = 3
_REFUSED = "(arguments refused)"


class Disagreement(Record, frozen=True, omit_defaults=False):
    args: dict[str, Json]
    at: str
    """Where the answers first differ, such as `$[2].subject`."""
    live: Json
    snapshot: Json


class QueryCheck(Record, frozen=True, omit_defaults=False):
    query: str
    calls: int
    with_data: int
    """Calls that both sides answered alike with something. Two empty answers prove little."""
    disagreements: int
    examples: list[Disagreement]


def verify(live: DataInterface, frozen: Frozen, *, calls: int = 100, seed: int = 0) -> list[QueryCheck]:
    """Try up to `calls` different arguments on each query. Actions are never called."""
    snapshot = frozen.snapshot
    if snapshot.pseudonyms:
        raise InputError("A snapshot with pseudonyms cannot equal live data. Verify one captured without.")
    if odd := live.queries.keys() ^ frozen.implementation.queries.keys():
        raise InputError(
            f"The two sides implement different interfaces: only one has {', '.join(sorted(odd))}."
        )
    arguments = Arguments(snapshot, seed)

    async def check_all() -> list[QueryCheck]:
        tables = Tables.of(snapshot.tables, snapshot.keys, snapshot.moment)
        names = [name for name, each in live.queries.items() if not each.writes]
        return [await _check(name, live, frozen, tables, arguments, calls) for name in names]

    return asyncio.run(check_all())


async def _check(
    name: str, live: DataInterface, frozen: Frozen, tables: Tables, arguments: Arguments, calls: int
) -> QueryCheck:
    tried: set[str] = set()
    with_data, found = 0, []
    for _ in range(calls * 3):
        args = arguments.make(name, live.queries[name].schema)
        if as_text(args) in tried or len(tried) == calls:
            continue
        tried.add(as_text(args))
        answer = await _live_answer(live, name, args)
        if difference := _first_difference("$", answer, _snapshot_answer(frozen, tables, name, args)):
            found.append(Disagreement(args, *difference))
        elif answer not in (_REFUSED, None, "", [], {}):
            with_data += 1
            arguments.found_data()
    return QueryCheck(name, len(tried), with_data, len(found), found[:_EXAMPLES])


async def _live_answer(live: DataInterface, name: str, args: Json) -> Json:
    try:
        return await live.acall(name, args)
    except QueryError:
        return _REFUSED
    except Exception as error:
        return f"{type(live).__name__}.{name} raised {type(error).__name__}: {error}"


def _snapshot_answer(frozen: Frozen, tables: Tables, name: str, args: Json) -> Json:
    try:
        return frozen.call(tables, name, args)
    except ToolError:
        return _REFUSED
    except PlatformError as error:
        return str(error)


def _first_difference(at: str, live: Json, snapshot: Json) -> tuple[str, Json, Json] | None:
    if isinstance(live, dict) and isinstance(snapshot, dict) and live.keys() == snapshot.keys():
        pairs = [(f"{at}.{key}", live[key], snapshot[key]) for key in live]
    elif isinstance(live, list) and isinstance(snapshot, list):
        if len(live) != len(snapshot):
            return f"length of {at}", len(live), len(snapshot)
        pairs = [(f"{at}[{n}]", *pair) for n, pair in enumerate(zip(live, snapshot, strict=True))]
    else:
        return None if same(live, snapshot) else (at, live, snapshot)
    return next(filter(None, (_first_difference(*pair) for pair in pairs)), None)
