"""Turn what a user wrote into a `Spec`, guided by its annotations, and say all that is wrong with it."""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from msgspec import inspect as types

from seatrial.core.base import Record
from seatrial.core.errors import InputError, Problem, did_you_mean
from seatrial.files.documents import Document, Place, read_document
from seatrial.files.json_text import parse_cell
from seatrial.files.scalars import NULLS, Cell, Untyped, plain, shown, to_boolean, to_number
from seatrial.files.text import MAX_PROBLEMS, capped

T = TypeVar("T")
Shaper = Callable[[Any], Any]

_JSON_START = re.compile(r"""\[\s*(?:["'“„{]|\]$)|\{\s*(?:["'“„]|\}$)|\[[-\d., ]+\]$""")
_BOUNDS = {
    "ge": (operator.ge, "at least"),
    "gt": (operator.gt, "more than"),
    "le": (operator.le, "at most"),
    "lt": (operator.lt, "less than"),
}


class Fault(NamedTuple):
    place: Place
    message: str

    def __str__(self) -> str:
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.place)
        return f"{where.removeprefix('.')}: {self.message}" if where else self.message


class Misfit(ValueError):
    """Several faults, each with its place in the value that was being shaped."""

    def __init__(self, faults: list[Fault]) -> None:
        super().__init__("\n".join(map(str, faults[:MAX_PROBLEMS])))
        self.faults = faults[: MAX_PROBLEMS + 1]


def faults_of(error: Exception, *outer: str | int) -> list[Fault]:
    if isinstance(error, Misfit):
        return [Fault((*outer, *place), message) for place, message in error.faults]
    return [Fault(outer, str(error))]


def locate(faults: Sequence[Fault], document: Document) -> list[Problem]:
    file = str(document.path) if document.path else None
    lines = document.lines([fault.place for fault in faults]) if faults else []
    return [Problem(str(fault), file, line) for fault, line in zip(faults, lines, strict=True)]


def read_spec(path: Path, kind: type[T]) -> T:
    """Read a YAML or JSON file as a `kind`. Raises `InputError` with each problem's line."""
    document = read_document(path)
    try:
        return shaper(kind)(document.data)
    except ValueError as error:
        raise capped(locate(faults_of(error), document)) from None


def shape(data: Any, kind: type[T], file: Path | None = None, line: int | None = None) -> T:
    """Make a `kind` of plain data, or of the row at `line` of `file`. Raises `InputError`."""
    try:
        return shaper(kind)(data)
    except ValueError as error:
        raise capped([Problem(str(fault), file and str(file), line) for fault in faults_of(error)]) from None


def shaper(kind: type[T]) -> Callable[[Any], T]:
    """The function that makes a `kind`. It raises a `ValueError` that `faults_of` takes apart."""
    return _shaper(kind)  # type: ignore[arg-type]


@cache
def _shaper(kind: Any) -> Shaper:
    return _compile(types.type_info(kind))


def written_fields(struct: types.StructType) -> list[types.Field]:
    """The fields that users write: a `Record` inside a `Spec` is ours to fill in."""
    return [
        field
        for field in struct.fields
        if not (isinstance(field.type, types.StructType) and issubclass(field.type.cls, Record))
    ]


def _compile(kind: types.Type) -> Shaper:
    match kind:
        case types.Metadata():
            return _compile(kind.type)
        case types.AnyType():
            return _free
        case types.StrType():
            return _text(kind)
        case types.IntType() | types.FloatType():
            return _number(kind)
        case types.LiteralType():
            return _choice(kind.values)
        case types.VarTupleType() | types.ListType():
            return _sequence(kind)
        case types.DictType():
            return _mapping(kind)
        case types.StructType():
            return _struct(kind)
        case types.UnionType():
            return _union(kind)
    return _SIMPLE[type(kind)]


def _expected(what: str, value: Any, fix: str = "") -> ValueError:
    return ValueError(f"Expected {what}, but found {'nothing' if _is_blank(value) else shown(value)}.{fix}")


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, Untyped) and not value)


def _unpacked(value: Any) -> Any:
    return parse_cell(value) if isinstance(value, Cell) and _JSON_START.match(value) else value


def _free(value: Any) -> Any:
    return plain(_unpacked(value))


def _text(kind: types.StrType) -> Shaper:
    shortest, longest, pattern = kind.min_length or 0, kind.max_length, kind.pattern

    def text(value: Any) -> str:
        if type(value) is not str:
            if not (isinstance(value, str) or type(value) is int) or _is_blank(value):
                raise _expected("text", value, "" if value is None else " Put it in quotes.")
            value = str(value)
        if len(value) < shortest:
            raise _expected("text" if shortest == 1 else f"{shortest} characters or more", value)
        if longest is not None and len(value) > longest:
            raise _expected(f"at most {longest} characters", value)
        if pattern and not re.search(pattern, value):
            raise _expected(f"text that matches {pattern}", value)
        return value

    return text


def _number(kind: types.IntType | types.FloatType) -> Shaper:
    whole = isinstance(kind, types.IntType)
    bounds = [(*rule, bound) for name, rule in _BOUNDS.items() if (bound := getattr(kind, name)) is not None]

    def number(value: Any) -> float:
        result = to_number(value) if isinstance(value, str) else value
        if isinstance(result, bool) or not isinstance(result, int | float) or not abs(result) < 1e300:
            raise _expected("a number", value)
        if whole and (result % 1 or abs(result) > 2**53):
            raise _expected(
                "a whole number of at most 15 digits" if abs(result) > 1e15 else "a whole number", value
            )
        for holds, words, bound in bounds:
            if not holds(result, bound):
                raise _expected(f"{words} {bound}", value)
        return int(result) if whole else float(result)

    return number


def _boolean(value: Any) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str | int | float):
        return to_boolean(value if isinstance(value, str) else str(value))
    raise _expected("true or false", value)


def _moment(value: Any) -> datetime:
    try:
        return datetime.fromisoformat(str(value) if isinstance(value, str | date) else "")
    except ValueError:
        raise _expected("a date such as 2024-01-31 or 2024-01-31T09:30:00Z", value) from None


_SIMPLE: dict[type, Shaper] = {
    types.BoolType: _boolean,
    types.DateTimeType: _moment,
    types.DateType: lambda value: _moment(value).date(),
}


def _choice(choices: Iterable[Any]) -> Shaper:
    by_spelling = {str(choice).lower(): choice for choice in choices}

    def choice(value: Any) -> Any:
        spelling = str(value).lower() if isinstance(value, str | int) else ""
        if spelling not in by_spelling:
            raise _expected(f"one of {', '.join(by_spelling)}", value, did_you_mean(spelling, by_spelling))
        return by_spelling[spelling]

    return choice


def _each(shape_one: Shaper, entries: Iterable[tuple[Any, Any]]) -> list[Any]:
    shaped, faults = [], []
    for step, value in entries:
        try:
            shaped.append(shape_one(value))
        except ValueError as error:
            faults += faults_of(error, step)
            if len(faults) > MAX_PROBLEMS:
                break
    if faults:
        raise Misfit(faults)
    return shaped


def _sequence(kind: types.VarTupleType | types.ListType) -> Shaper:
    item = _compile(kind.item_type)
    collect = list if isinstance(kind, types.ListType) else tuple
    shortest, longest = kind.min_length or 0, kind.max_length

    def sequence(value: Any) -> Any:
        if type(value) is not list:
            value = _unpacked(value)
            if not isinstance(value, list | tuple):
                if shortest > 1:
                    raise _expected("a list", value)
                return collect([item(value)])
        if len(value) < shortest or (longest is not None and len(value) > longest):
            raise _expected(f"{shortest} to {longest or 'any number of'} entries", value)
        return collect(_each(item, enumerate(value)))

    return sequence


def _mapping(kind: types.DictType) -> Shaper:
    key, entry = _compile(kind.key_type), _compile(kind.value_type)

    def mapping(value: Any) -> dict[Any, Any]:
        value = _unpacked(value)
        if not isinstance(value, dict):
            raise _expected("a mapping of names to values", value)
        keys = _each(key, zip(value, value, strict=True))
        return dict(zip(keys, _each(entry, value.items()), strict=True))

    return mapping


def _struct(kind: types.StructType) -> Shaper:
    cls = kind.cls
    shorthand = getattr(cls, "shorthand", None)
    required = {field.name: field.encode_name for field in kind.fields if field.required}
    fields: dict[str, tuple[str, Shaper, Any]] = {}

    def struct(value: Any) -> Any:
        if not fields:  # Compiled on first use, since a type may hold itself and most are never met.
            fields.update({each.encode_name: _field(each) for each in written_fields(kind)})
        if type(value) is not dict:
            if isinstance(value, cls):
                return value
            value = _as_fields(_unpacked(value), shorthand, fields)
        given, faults = {}, []
        for key, raw in value.items():
            try:
                name, shape_field, default = fields[key]
            except KeyError:
                if key != kind.tag_field and kind.forbid_unknown_fields and len(faults) <= MAX_PROBLEMS:
                    faults.append(Fault((key,), _unknown_key(str(key), kind)))
                continue
            try:
                shaped = shape_field(raw)
                # A default that is written out must not change the digest.
                if shaped != default:
                    given[name] = shaped
            except ValueError as error:
                if name in required or not _is_blank(raw):
                    faults += faults_of(error, key)
        if faults or not required.keys() <= given.keys():
            raise Misfit(
                faults + [Fault((), f"`{key}` is missing.") for key in required.values() if key not in value]
            )
        try:
            return cls(**given)
        except InputError as error:
            raise ValueError(str(error)) from None

    return struct


def _field(field: types.Field) -> tuple[str, Shaper, Any]:
    return field.name, _compile(field.type), field.default


def _as_fields(value: Any, shorthand: str | None, keys: Iterable[str]) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    if shorthand and not _is_blank(value):
        return {shorthand: value}
    raise _expected(f"a mapping with keys such as {', '.join(list(keys)[:3])}", value)


def _unknown_key(key: str, kind: types.StructType) -> str:
    fields = written_fields(kind)
    for field in fields:
        if isinstance(field.type, types.StructType) and key in field.type.cls.__struct_encode_fields__:
            return f"Unknown key {shown(key)}. Put it under `{field.encode_name}`."
    keys = [field.encode_name for field in fields]
    return f"Unknown key {shown(key)}.{did_you_mean(key.lower(), keys) or ' The keys are ' + ', '.join(keys) + '.'}"


def _union(kind: types.UnionType) -> Shaper:
    members = [each for each in kind.types if not isinstance(each, types.NoneType)]
    shapers = [_compile(member) for member in members]
    optional = kind.includes_none
    by_type = {raw: _best_member(members, raw) for raw in _PREFERENCES}
    tags = {each.tag: index for index, each in enumerate(members) if getattr(each, "tag", None) is not None}

    def union(value: Any) -> Any:
        if optional and (value is None or (type(value) is Untyped and value in NULLS)):
            return None
        if len(members) == 1:
            return shapers[0](value)
        if tags and isinstance(value, dict):
            tag_field = members[by_type[dict]].tag_field  # type: ignore[attr-defined]
            return shapers[tags[_choice(tags)(value.get(tag_field))]](value)
        meant = _free(value) if isinstance(value, Untyped) else value
        return shapers[by_type.get(type(meant), 0)](value)

    return union


_LISTS = (types.VarTupleType, types.ListType)
_TEXTS = (types.StrType, types.LiteralType, types.DateTimeType, types.DateType)
_PREFERENCES: dict[type, tuple[type, ...]] = {
    str: (*_TEXTS, types.StructType, *_LISTS),
    bool: (types.BoolType, *_TEXTS),
    int: (types.IntType, types.FloatType, *_TEXTS),
    float: (types.FloatType, types.IntType, *_TEXTS),
    list: _LISTS,
    tuple: _LISTS,
    dict: (types.StructType, types.DictType),
}


def _best_member(members: list[types.Type], raw: type) -> int:
    kinds = [type(member.type if isinstance(member, types.Metadata) else member) for member in members]
    return next((kinds.index(kind) for kind in _PREFERENCES[raw] if kind in kinds), 0)
