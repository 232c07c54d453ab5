"""Seeded arguments for a query, made from its schema and the values in a snapshot."""

import math
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

from seatrial.core.base import Json
from seatrial.world.data.snapshot import Snapshot

_SAMPLED_ROWS = 200
_AWKWARD = ("", "%", "_", "'", "no-such-value")


class Arguments:
    """Learns which columns make a query answer, since most random arguments find nothing."""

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
        self._fruitful: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self._used: dict[tuple[str, str], str] = {}
        self._query = ""

    def make(self, query: str, schema: Json) -> dict[str, Json]:
        self._query, self._used = query, {}
        return dict(self._value("", schema))

    def found_data(self) -> None:
        """The arguments made last were answered with something."""
        for parameter, column in self._used.items():
            self._fruitful[parameter].append(column)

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
        preferred = [each for each in self._fruitful[self._query, name] if each in columns]
        preferred = preferred or [each for each in columns if stem in each and name[-2:] in each]
        choices = preferred if preferred and self._random.random() < 0.7 else list(columns)
        if not choices:
            return None
        self._used[self._query, name] = column = self._random.choice(choices)
        return self._random.choice(columns[column])


def _leaves(column: str, value: Json) -> Iterator[tuple[str, Json]]:
    if isinstance(value, dict):
        for field, each in value.items():
            yield from _leaves(f"{column}.{field}", each)
    elif isinstance(value, list):
        for each in value:
            yield from _leaves(column, each)
    elif value not in (None, "") and not isinstance(value, bool):
        yield column, value
