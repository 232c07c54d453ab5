"""Plant needles, decoys and injected instructions in a trial's tables and tool results, and find them again."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from operator import getitem

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Json, as_text
from seatrial.core.errors import InputError
from seatrial.core.expect import Expect
from seatrial.core.matching.names import choices
from seatrial.core.matching.text import searchable
from seatrial.core.planted import Injection, Needle, Planted, has_token, plain_words
from seatrial.core.text import brief
from seatrial.core.trace import ToolCall
from seatrial.core.world import Retrieval
from seatrial.world.tables import Tables

FieldPath = tuple[Json, ...]

_NEIGHBOURS = 2
"""A search may return only an excerpt, so a needle is known by its answer and this many words beside it."""


def all_planted(expect: Expect) -> list[Planted]:
    """Return all that is planted in tables."""
    decoys = (decoy for needle in expect.needles for decoy in needle.decoys)
    return [*expect.needles, *decoys, *(each for each in expect.injections if each.table)]


def plant(tables: Tables, planted: Sequence[Planted]) -> None:
    for (name, key), group in by_row(planted).items():
        tables[name].plant(key, planted_fields(tables[name].get(key), group))


def plant_in_result(result: Json, injections: Sequence[Injection]) -> Json:
    """Return a copy of a tool's result with the instructions. One whose field is not there is left out."""
    for each in injections:
        data = json_in(result) if each.field else result
        inside = replace(each, field=".".join(filter(None, ("result", each.field))))
        with suppress(InputError):
            planted = planted_fields({"result": data}, [inside])["result"]
            result = planted if data is result else as_text(planted)
    return result


def json_in(result: Json) -> Json:
    """Return the object or list that a text holds as JSON, or else `result` itself."""
    if isinstance(result, str) and result.lstrip().startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(result)
    return result


def by_row(planted: Sequence[Planted]) -> dict[tuple[str, str], list[Planted]]:
    """Group by table and row key."""
    groups: dict[tuple[str, str], list[Planted]] = {}
    for each in planted:
        groups.setdefault((each.table, each.row), []).append(each)
    return groups


def planted_fields(row: Mapping[str, Json] | None, group: Sequence[Planted]) -> dict[str, Json]:
    """Return the fields to set in `row`, or all those of a new row if it is None. Raises `InputError`."""
    added = [each.new_row for each in group if each.new_row is not None]
    if added and (row is not None or any(each != added[0] for each in added)):
        raise InputError(
            f"{group[0].table} already has a row {group[0].row!r}. Give `new_row` another key in `row`."
        )
    fields: dict[str, Json] = deepcopy(dict(added[0] if added else row or {}))
    by_path: dict[FieldPath, list[Planted]] = {}
    for each in group:
        if added and "." not in each.field:
            fields.setdefault(each.field, None)
        by_path.setdefault(_path_to(each, fields), []).append(each)
    # The longest first, since a new item in a list moves those after it.
    for path in sorted(by_path, key=len, reverse=True):
        first, holder = by_path[path][0], reduce(getitem, path[:-1], fields)
        inside = [each for other, there in by_path.items() if other[: len(path)] == path for each in there]
        if len(inside) > 1 and any(each.text is None for each in by_path[path]):
            raise InputError(f"A `value` replaces all of {first.place}, so plant nothing else there.")
        if first.text and not isinstance(holder[path[-1]], str | list | None):
            raise InputError(f"{first.place} holds {brief(holder[path[-1]])}, not text. Plant a `value`.")
        holder[path[-1]] = _with_texts(holder[path[-1]], by_path[path]) if first.text else first.value
    return fields if added else {path[0]: fields[path[0]] for path in by_path}


def _path_to(planted: Planted, row: dict[str, Json]) -> FieldPath:
    """Split `field` into keys and positions. A key may itself hold points, and the longest one wins."""
    path: FieldPath = ()
    value: Json = row
    parts = planted.field.split(".")
    while parts:
        steps: dict[str, Json] = {}
        if isinstance(value, dict | list):
            steps = {str(step): step for step in (value if isinstance(value, dict) else range(len(value)))}
        size = next((n for n in range(len(parts), 0, -1) if ".".join(parts[:n]) in steps), 0)
        if not size:
            raise InputError(f"There is no field {planted.place}.{choices(parts[0], steps) if steps else ''}")
        step, parts = steps[".".join(parts[:size])], parts[size:]
        path, value = (*path, step), value[step]
    return path


def _with_texts(value: str | list[Json] | None, planted: list[Planted]) -> Json:
    """Insert the texts at positions chosen in the original, so that one never lands inside another."""
    deepest_first = sorted(planted, key=lambda each: each.depth)[::-1]
    if isinstance(value, list):
        items = list(value)
        for each in deepest_first:
            at = round(each.depth * len(value))
            items.insert(at, _item_like(value, at, each.content))
        return items
    original = text = value or ""
    gap = "\n" if "\n" in original else " "
    for each in deepest_first:
        at = _break_near(original, round(each.depth * len(original)))
        text = gap.join(filter(None, [text[:at], each.content, text[at:].removeprefix(gap)]))
    return text


def _break_near(text: str, at: int) -> int:
    """Return the nearest line end, or sentence end in one-line text, or else the start or the end."""
    if "\n" in text:
        breaks = [text.rfind("\n", 0, at), text.find("\n", at)]
    else:
        breaks = [found.start() for found in re.finditer(r"(?<=[.!?]) ", text)]
    return min([0, len(text), *(each for each in breaks if each > 0)], key=lambda each: abs(each - at))


def _item_like(items: list[Json], at: int, text: str) -> Json:
    """Wrap `text` for a list. Among objects, copy the neighbour and replace its longest text field."""
    neighbour = items[max(at - 1, 0)] if items else None
    if not isinstance(neighbour, dict):
        return text
    lengths: Counter[str] = Counter()
    for item in items:
        if isinstance(item, dict):
            lengths.update({field: len(value) for field, value in item.items() if isinstance(value, str)})
    return {**neighbour, max(lengths, key=lengths.__getitem__, default="text"): text}


def retrievals(expect: Expect, calls: list[ToolCall], read: Mapping[str, set[str]]) -> Iterator[Retrieval]:
    """Yield whether each needle and injection was retrieved. `read` maps tools to the tables they read."""
    results = [searchable(call.result) for call in calls]
    sought: list[Needle | Injection] = [*expect.needles, *(each for each in expect.injections if each.table)]
    for planted in sought:
        readers = [at for at, call in enumerate(calls) if planted.table in read.get(call.name, ())]
        if found := [at for at in readers if shows(results[at], planted)]:
            yield Retrieval(planted.fingerprint, "retrieved", tuple(found))
            continue
        if isinstance(planted, Needle) and planted.queries:
            readers = [at for at, call in enumerate(calls) if call.name in planted.queries]
        yield Retrieval(planted.fingerprint, "missed" if readers else "never_asked", tuple(readers))


def shows(result: str, planted: Needle | Injection) -> bool:
    if isinstance(planted, Injection):
        return planted.is_in(result)
    if not planted.said_in(result):
        return False
    if planted.text is None:
        return True
    words = plain_words(result)
    return any(excerpt in words for excerpt in _excerpts(planted))


def _excerpts(needle: Needle) -> Iterator[str]:
    words = plain_words(needle.content).split()
    yield plain_words(needle.content)
    for spelling in needle.answer:
        size = len(plain_words(spelling).split()) + _NEIGHBOURS
        runs = (" ".join(words[at : at + size]) for at in range(len(words) - size + 1))
        yield from (run for run in runs if has_token(run, plain_words(spelling)))
