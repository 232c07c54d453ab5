"""Turn what a user wrote into a `Spec`, guided by its annotations, and say all that is wrong with it."""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from msgspec import inspect as types

from seatrial.core.base import Record
from seatrial.core.errors import Problem, did_you_mean
from seatrial.files.documents import read_document
from seatrial.files.json_text import parse_cell
from seatrial.files.misfits import Fault, ValidationError, expected, faults_of, is_blank, locate
from seatrial.files.scalars import (
    NULLS,
    Cell,
    DecimalCommaCell,
    Untyped,
    plain,
    require_one_phrase,
    shown,
    to_number,
)
from seatrial.files.simple_values import LeftBlank, Shaper, choice_of, simple_shaper
from seatrial.files.text import MAX_PROBLEMS, capped

T = TypeVar("T")

_JSON_START = re.compile(r"""\[\s*(?:["'“„{]|\]$)|\{\s*(?:["'“„]|\}$)|\[[-\d., ]+\]$""")


def read_spec(path: Path, kind: type[T]) -> T:
    """Read a YAML or JSON file as a `kind`. Raises `InputError` with each problem's line."""
    document = read_document(path)
    try:
        return validator(kind)(document.data)
    except ValueError as error:
        raise capped(locate(faults_of(error), document)) from None


def validate(data: Any, kind: type[T], file: Path | None = None, line: int | None = None) -> T:
    """Make a `kind` of plain data, or of the row at `line` of `file`. Raises `InputError`."""
    try:
        return validator(kind)(data)
    except ValueError as error:
        raise capped(
            [Problem(str(fault), str(file) if file else None, line) for fault in faults_of(error)]
        ) from None


def validator(kind: type[T]) -> Callable[[Any], T]:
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
        case types.Metadata(extra={"choices_or_class": names}):
            choice = choice_of(names)
            return lambda value: str(value) if isinstance(value, str) and ":" in value else choice(value)
        case types.Metadata():
            separators = (kind.extra or {}).get("separators")
            return _unambiguous(_compile(kind.type), separators) if separators else _compile(kind.type)
        case types.AnyType():
            return _free
        case types.VarTupleType() | types.ListType():
            return _sequence(kind)
        case types.DictType():
            return _mapping(kind)
        case types.StructType():
            return _struct(kind)
        case types.UnionType():
            return _union(kind)
    return simple_shaper(kind)


def _unambiguous(shape_list: Shaper, separators: str) -> Shaper:
    """Taken for one phrase, a list of forbidden words would never match, and so never fail."""

    def sequence(value: Any) -> Any:
        value = _unpacked(value)
        if isinstance(value, str):
            require_one_phrase(value.strip(), f"{separators}\n")
        return shape_list(value)

    return sequence


def _unpacked(value: Any) -> Any:
    return parse_cell(value) if isinstance(value, Cell) and _JSON_START.match(value) else value


def _free(value: Any) -> Any:
    data = plain(_unpacked(value))
    # Beside 0,5 the point in 1.200 may part thousands, so `to_number` refuses it.
    return to_number(value) if type(value) is DecimalCommaCell and type(data) is float else data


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
        raise ValidationError(faults)
    return shaped


def _sequence(kind: types.VarTupleType | types.ListType) -> Shaper:
    item = _compile(kind.item_type)
    is_texts = isinstance(kind.item_type, types.StrType)
    collect: Shaper = list if isinstance(kind, types.ListType) else _shared_tuple if is_texts else tuple
    shortest, longest = kind.min_length or 0, kind.max_length

    def sequence(value: Any) -> Any:
        if type(value) is not list:
            if type(value) is Untyped and not value:
                raise LeftBlank("Expected a list, but found nothing. Give its entries, or remove the key.")
            value = _unpacked(value)
            if not isinstance(value, list | tuple):
                if shortest > 1:
                    raise expected("a list", value)
                return collect([item(value)])
        if len(value) < shortest or (longest is not None and len(value) > longest):
            raise expected(f"{shortest} to {longest or 'any number of'} entries", value)
        return collect(_each(item, enumerate(value)))

    return sequence


def _shared_tuple(texts: list[str]) -> tuple[str, ...]:
    """Tags and phrases recur in case after case, and one copy serves them all."""
    return _first_equal(tuple(texts))


@lru_cache(maxsize=1024)
def _first_equal(texts: tuple[str, ...]) -> tuple[str, ...]:
    return texts


def _mapping(kind: types.DictType) -> Shaper:
    key, entry = _compile(kind.key_type), _compile(kind.value_type)

    def mapping(value: Any) -> dict[Any, Any]:
        value = _unpacked(value)
        if not isinstance(value, dict):
            raise expected("a mapping of names to values", value)
        keys = _each(key, zip(value, value, strict=True))
        return dict(zip(keys, _each(entry, value.items()), strict=True))

    return mapping


def _struct(kind: types.StructType) -> Shaper:
    cls = kind.cls
    required = {field.name: field.encode_name for field in kind.fields if field.required}
    needed = required.keys()
    fields: dict[str, tuple[str, Shaper, Any]] = {}

    def struct(value: Any) -> Any:
        if not fields:  # Compiled on first use, since a type may hold itself and most are never met.
            fields.update({each.encode_name: _field(each) for each in written_fields(kind)})
        if type(value) is not dict:
            if isinstance(value, cls):
                return value
            value = _as_fields(_unpacked(value), getattr(cls, "shorthand", None), fields)
        given = {}
        faults: list[Fault] = []
        for key, raw in value.items():
            if key not in fields:
                faults += _unknown_key(key, kind) if len(faults) <= MAX_PROBLEMS else ()
                continue
            name, shape_field, default = fields[key]
            try:
                # A default that is written out must not change the digest.
                if (shaped := shape_field(raw)) != default:
                    given[name] = shaped
            except ValueError as error:
                if name in required or not _may_be_unset(raw, error):
                    faults += faults_of(error, key)
        if faults or not needed <= given.keys():
            missing = [Fault((), f"`{key}` is missing.") for key in required.values() if key not in value]
            raise ValidationError(faults + missing)
        return cls(**given)

    return struct


def _may_be_unset(raw: Any, error: ValueError) -> bool:
    """A key with no value keeps its default, but a blank limit or list would silently check nothing."""
    return raw is None or (is_blank(raw) and not isinstance(error, LeftBlank))


def _field(field: types.Field) -> tuple[str, Shaper, Any]:
    return field.name, _compile(field.type), field.default


def _as_fields(value: Any, shorthand: str | None, keys: Iterable[str]) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    if shorthand and not is_blank(value):
        return {shorthand: value}
    raise expected(f"a mapping with keys such as {', '.join(list(keys)[:3])}", value)


def _unknown_key(key: Any, kind: types.StructType) -> list[Fault]:
    if key == kind.tag_field or not kind.forbid_unknown_fields:
        return []
    fields = written_fields(kind)
    keys = [field.encode_name for field in fields]
    homes = (
        f" Put it under `{field.encode_name}`."
        for field in fields
        if isinstance(field.type, types.StructType) and key in field.type.cls.__struct_encode_fields__
    )
    fix = next(homes, "") or did_you_mean(str(key).lower(), keys) or f" The keys are {', '.join(keys)}."
    return [Fault((key,), f"Unknown key {shown(key)}.{fix}")]


def _union(kind: types.UnionType) -> Shaper:
    members = [each for each in kind.types if not isinstance(each, types.NoneType)]
    shapers = [_compile(member) for member in members]
    optional = kind.includes_none
    nulls = NULLS - {""} if isinstance(members[0], (types.IntType, types.FloatType, *_LISTS)) else NULLS
    by_type = {raw: _best_member(members, raw) for raw in _PREFERENCES}
    tags = {tag: index for index, each in enumerate(members) if (tag := getattr(each, "tag", None))}

    def union(value: Any) -> Any:
        if optional and (value is None or (type(value) is Untyped and value in nulls)):
            return None
        if len(members) == 1:
            return shapers[0](value)
        if tags and isinstance(value, dict):
            tag_field = members[by_type[dict]].tag_field  # type: ignore[attr-defined]
            return shapers[tags[choice_of(tags)(value.get(tag_field))]](value)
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
