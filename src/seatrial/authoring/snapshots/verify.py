"""Check that live data and a snapshot give the same answers to generated queries."""

import asyncio
import math
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import timedelta
from pathlib import Path

from seatrial.authoring.snapshots.capture import open_live
from seatrial.core.base import Json, Record, as_text
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.matching.patterns import same
from seatrial.core.tool_error import ToolError
from seatrial.files.code import load_object
from seatrial.world.data.backend import SnapshotBackend, open_backend
from seatrial.world.data.interface import DataInterface
from seatrial.world.data.query import QueryError
from seatrial.world.data.snapshot import Snapshot
from seatrial.world.tables import Tables

_EXAMPLES = 3
_REFUSED = "(arguments refused)"
_SAMPLED_ROWS = 200
_AWKWARD = ("", "%", "_", "'", "no-such-value")


class Disagreement(Record, frozen=True, omit_defaults=False):
    """A call that the live data and the snapshot answered differently."""

    args: dict[str, Json]
    at: str
    """Where the answers first differ, such as `$[2].subject`."""
    live: Json
    snapshot: Json


class QueryCheck(Record, frozen=True, omit_defaults=False):
    """The result of verifying one query."""

    query: str
    calls: int
    with_data: int
    """Calls to which both sides gave the same non-empty answer. Two empty answers prove little."""
    disagreements: int
    examples: list[Disagreement]


class ArgumentGenerator:
    """Generate seeded arguments for a query from its schema and the values in a snapshot.

    Most random arguments find nothing, so columns whose values have found data are preferred.
    """

    def __init__(self, snapshot: Snapshot, seed: int) -> None:
        self._random = random.Random(seed)
        self._moment = snapshot.moment
        self._columns: dict[str, defaultdict[str, list[Json]]] = {
            "string": defaultdict(list),
            "number": defaultdict(list),
        }
        for table, rows in snapshot.tables.items():
            for row in self._random.sample(rows, min(len(rows), _SAMPLED_ROWS)):
                for column, value in _leaves(table, row):
                    self._columns["string" if isinstance(value, str) else "number"][column].append(value)
        self._columns_with_data: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self._used: dict[tuple[str, str], str] = {}
        self._query = ""

    def make(self, query: str, schema: Json) -> dict[str, Json]:
        self._query, self._used = query, {}
        return dict(self._value("", schema))

    def found_data(self) -> None:
        """Record that the last arguments found data."""
        for parameter, column in self._used.items():
            self._columns_with_data[parameter].append(column)

    def _value(self, name: str, schema: Json) -> Json:
        pick = self._random.choice
        if "enum" in schema:
            return pick(schema["enum"])
        if "anyOf" in schema:
            return self._value(name, pick(schema["anyOf"]))
        match schema.get("type", "string"):
            case "object":
                return {
                    field: self._value(field, each)
                    for field, each in schema.get("properties", {}).items()
                    if field in schema.get("required", ()) or self._random.random() < 0.6
                }
            case "array":
                length = schema.get("minItems", 0) + self._random.randrange(3)
                items = schema.get("prefixItems") or [schema.get("items", {})] * length
                return [self._value(name, each) for each in items]
            case "integer":
                return math.floor(self._number(name, schema))
            case "number":
                return self._number(name, schema)
            case "string":
                return self._text(name, schema)
            case "boolean":
                return pick((True, False))
        return None

    def _number(self, name: str, schema: Json) -> float:
        low, high = schema.get("minimum", 0), schema.get("maximum", 1000)
        stored = self._stored("number", name)
        if (
            stored is not None
            and low <= stored <= schema.get("maximum", stored)
            and self._random.random() < 0.5
        ):
            return float(stored) if isinstance(stored, float) else stored
        near = min(high, low + self._random.randrange(10))
        return self._random.choice((low, high, near, near, self._random.uniform(low, high)))

    def _text(self, name: str, schema: Json) -> str:
        if schema.get("format") in ("date", "date-time"):
            when = self._moment + timedelta(
                days=self._random.choice((1, 30, 400)) * self._random.uniform(-1, 0.3)
            )
            return (when.date() if schema["format"] == "date" else when).isoformat()
        stored, luck = self._stored("string", name), self._random.random()
        if stored is None or luck < 0.05:
            return self._random.choice(_AWKWARD)
        words = re.findall(r"\w+", stored[:5000])
        if words and (len(stored) > 100 or luck < 0.25):
            start = self._random.randrange(len(words))
            stored = " ".join(words[start : start + self._random.choice((1, 1, 2))])
        return str(stored.swapcase() if luck > 0.92 else stored)

    def _stored(self, kind: str, name: str) -> Json:
        columns = self._columns[kind]
        stem = name.removesuffix("_id")[:-1]
        preferred = [each for each in self._columns_with_data[self._query, name] if each in columns]
        preferred = preferred or [each for each in columns if stem in each and name[-2:] in each]
        choices = preferred if preferred and self._random.random() < 0.7 else list(columns)
        if not choices:
            return None
        self._used[self._query, name] = column = self._random.choice(choices)
        return self._random.choice(columns[column])


def verify_file(
    path: Path, live: str, interface: str, *, settings: Mapping[str, str], calls: int = 100, seed: int = 0
) -> list[QueryCheck]:
    """Verify a snapshot file, loading both implementations by name."""
    frozen = open_backend(path, load_object(interface, Path.cwd()))
    opened = open_live(load_object(live, Path.cwd()), frozen.snapshot.scope, settings, frozen.snapshot.moment)
    return verify(opened, frozen, calls=calls, seed=seed)


def verify(
    live: DataInterface, frozen: SnapshotBackend, *, calls: int = 100, seed: int = 0
) -> list[QueryCheck]:
    """Try up to `calls` different arguments on each query. Actions are never called."""
    snapshot = frozen.snapshot
    if snapshot.pseudonyms:
        raise InputError("A snapshot with pseudonyms cannot equal live data. Verify one captured without.")
    if odd := live.queries.keys() ^ frozen.implementation.queries.keys():
        raise InputError(
            f"The two sides implement different interfaces: only one has {', '.join(sorted(odd))}."
        )
    arguments = ArgumentGenerator(snapshot, seed)

    async def check_all() -> list[QueryCheck]:
        tables = Tables.of(snapshot.tables, snapshot.keys, snapshot.moment)
        names = [name for name, each in live.queries.items() if not each.writes]
        return [await _check(name, live, frozen, tables, arguments, calls) for name in names]

    return asyncio.run(check_all())


async def _check(
    name: str,
    live: DataInterface,
    frozen: SnapshotBackend,
    tables: Tables,
    arguments: ArgumentGenerator,
    calls: int,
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


def _snapshot_answer(frozen: SnapshotBackend, tables: Tables, name: str, args: Json) -> Json:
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


def _leaves(column: str, value: Json) -> Iterator[tuple[str, Json]]:
    if isinstance(value, dict):
        for field, each in value.items():
            yield from _leaves(f"{column}.{field}", each)
    elif isinstance(value, list):
        for each in value:
            yield from _leaves(column, each)
    elif value not in (None, "") and not isinstance(value, bool):
        yield column, value
