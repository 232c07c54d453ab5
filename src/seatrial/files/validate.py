"""Convert users' data into typed `Spec` structs, guided by their annotations, and report every error."""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import cache, lru_cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from msgspec import inspect as types

from seatrial.core.base import Record
from seatrial.core.errors import Problem, did_you_mean
from seatrial.files.documents import Document, read_document
from seatrial.files.functions import is_function, reference_to
from seatrial.files.json_text import parse_cell
from seatrial.files.scalars import (
    NULLS,
    Cell,
    DecimalCommaCell,
    Untyped,
    plain,
    require_one_phrase,
    serial_date,
    shown,
    to_boolean,
    to_number,
)
from seatrial.files.text import MAX_PROBLEMS, Place, capped

T = TypeVar("T")

_JSON_START = re.compile(r"""\[\s*(?:["'“„{]|\]$)|\{\s*(?:["'“„]|\}$)|\[[-\d., ]+\]$""")
Validator = Callable[[Any], Any]
_DAYS = ("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_BOUNDS = {
    "ge": (operator.ge, "at least"),
    "gt": (operator.gt, "more than"),
    "le": (operator.le, "at most"),
    "lt": (operator.lt, "less than"),
}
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


class FieldError(NamedTuple):
    """A problem with one value, and the path of keys and indexes that leads to it."""

    place: Place
    message: str

    def __str__(self) -> str:
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.place)
        return f"{where.removeprefix('.')}: {self.message}" if where else self.message


class ValidationError(ValueError):
    """Raised with all the field errors of one value."""

    def __init__(self, errors: list[FieldError]) -> None:
        super().__init__("\n".join(map(str, errors[:MAX_PROBLEMS])))
        self.errors = errors[: MAX_PROBLEMS + 1]


class LeftBlank(ValueError):
    """Raised for a blank number or list, which must not fall back to the default."""


def field_errors(error: Exception, *outer: str | int) -> list[FieldError]:
    """Return the field errors in `error`, with `outer` prepended to each path."""
    if isinstance(error, ValidationError):
        return [FieldError((*outer, *place), message) for place, message in error.errors]
    return [FieldError(outer, str(error))]


def locate(errors: Sequence[FieldError], document: Document) -> list[Problem]:
    """Turn field errors into problems that name the file and the line."""
    file = str(document.path) if document.path else None
    lines = document.lines([each.place for each in errors]) if errors else []
    return [Problem(str(each), file, line) for each, line in zip(errors, lines, strict=True)]


def expected(what: str, value: Any, fix: str = "") -> ValueError:
    """Build an "Expected ..., but found ..." error."""
    return ValueError(f"Expected {what}, but found {'nothing' if is_blank(value) else shown(value)}.{fix}")


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, Untyped) and not value)


def read_spec(path: Path, kind: type[T]) -> T:
    """Read a YAML or JSON file as a `kind`. Raises `InputError` with each problem's line."""
    document = read_document(path)
    try:
        return validator(kind)(document.data)
    except ValueError as error:
        raise capped(locate(field_errors(error), document)) from None


def validate(data: Any, kind: type[T], file: Path | None = None, line: int | None = None) -> T:
    """Convert plain data, or the row at `line` of `file`, to `kind`. Raises `InputError`."""
    try:
        return validator(kind)(data)
    except ValueError as error:
        raise capped(
            [Problem(str(each), str(file) if file else None, line) for each in field_errors(error)]
        ) from None


def validator(kind: type[T]) -> Callable[[Any], T]:
    """Return the function that converts data to `kind`. Pass its `ValueError` to `field_errors`."""
    return _cached_validator(kind)  # type: ignore[arg-type]


@cache
def _cached_validator(kind: Any) -> Validator:
    return _compile(types.type_info(kind))


def written_fields(struct: types.StructType) -> list[types.Field]:
    """Return the fields that users write. Seatrial itself fills in a `Record` inside a `Spec`."""
    return [
        field
        for field in struct.fields
        if not (isinstance(field.type, types.StructType) and issubclass(field.type.cls, Record))
    ]


def _not_an_object(value: Any) -> Any:
    if isinstance(value, str | Path | int | float | list | dict | None):
        return value
    raise expected(
        "a function", value, " Give one that uses this object, such as `def run(task)` for an agent."
    )


def _compile(kind: types.Type) -> Validator:
    match kind:
        case types.Metadata(extra={"choices_or_class": names}):
            choice = choice_of(names)
            return lambda value: str(value) if isinstance(value, str) and ":" in value else choice(value)
        case types.Metadata(extra={"function": True}):
            name = _compile(kind.type)
            return lambda value: reference_to(value) if is_function(value) else name(_not_an_object(value))
        case types.Metadata():
            separators = (kind.extra or {}).get("separators")
            return _unambiguous(_compile(kind.type), separators) if separators else _compile(kind.type)
        case types.AnyType():
            return _json_value
        case types.VarTupleType() | types.ListType():
            return _sequence(kind)
        case types.DictType():
            return _mapping(kind)
        case types.StructType():
            return _struct(kind)
        case types.UnionType():
            return _union(kind)
    return _scalar(kind)


def _scalar(kind: types.Type) -> Validator:
    match kind:
        case types.StrType():
            return _text(kind)
        case types.IntType() | types.FloatType():
            return _number(kind)
        case types.LiteralType():
            return choice_of(kind.values)
        case types.BoolType():
            return _boolean
        case types.DateTimeType():
            return _datetime
        case types.DateType():
            return lambda value: _datetime(value).date()
    raise TypeError(f"No value can be read as {kind}.")


def _unambiguous(validate_list: Validator, separators: str) -> Validator:
    """Reject text that could be several phrases: read as one, forbidden words would never match."""

    def sequence(value: Any) -> Any:
        value = _unpacked(value)
        if isinstance(value, str):
            require_one_phrase(value.strip(), f"{separators}\n")
        return validate_list(value)

    return sequence


def _unpacked(value: Any) -> Any:
    return parse_cell(value) if isinstance(value, Cell) and _JSON_START.match(value) else value


def _json_value(value: Any) -> Any:
    data = plain(_unpacked(value))
    # Beside 0,5 the point in 1.200 may part thousands, so `to_number` refuses it.
    return to_number(value) if type(value) is DecimalCommaCell and type(data) is float else data


def _each(validate_one: Validator, entries: Iterable[tuple[Any, Any]]) -> list[Any]:
    converted, errors = [], []
    for step, value in entries:
        try:
            converted.append(validate_one(value))
        except ValueError as error:
            errors += field_errors(error, step)
            if len(errors) > MAX_PROBLEMS:
                break
    if errors:
        raise ValidationError(errors)
    return converted


def _sequence(kind: types.VarTupleType | types.ListType) -> Validator:
    item = _compile(kind.item_type)
    is_texts = isinstance(kind.item_type, types.StrType)
    collect: Validator = list if isinstance(kind, types.ListType) else _shared_tuple if is_texts else tuple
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
    """Intern a tuple of strings, since many cases have the same tags and phrases."""
    return _first_equal(tuple(texts))


@lru_cache(maxsize=1024)
def _first_equal(texts: tuple[str, ...]) -> tuple[str, ...]:
    return texts


def _mapping(kind: types.DictType) -> Validator:
    key, entry = _compile(kind.key_type), _compile(kind.value_type)

    def mapping(value: Any) -> dict[Any, Any]:
        value = _unpacked(value)
        if not isinstance(value, dict):
            raise expected("a mapping of names to values", value)
        keys = _each(key, zip(value, value, strict=True))
        return dict(zip(keys, _each(entry, value.items()), strict=True))

    return mapping


def _struct(kind: types.StructType) -> Validator:
    cls = kind.cls
    required = {field.name: field.encode_name for field in kind.fields if field.required}
    needed = required.keys()
    fields: dict[str, tuple[str, Validator, Any]] = {}

    def struct(value: Any) -> Any:
        if not fields:  # Compiled on first use, since a type may hold itself and most are never met.
            fields.update({each.encode_name: _field(each) for each in written_fields(kind)})
        if type(value) is not dict:
            if isinstance(value, cls):
                return value
            value = _as_fields(_unpacked(value), getattr(cls, "shorthand", None), fields)
        given = {}
        errors: list[FieldError] = []
        for key, raw in value.items():
            if key not in fields:
                errors += _unknown_key(key, kind) if len(errors) <= MAX_PROBLEMS else ()
                continue
            name, validate_field, default = fields[key]
            try:
                # A default that is written out must not change the digest.
                if (converted := validate_field(raw)) != default:
                    given[name] = converted
            except ValueError as error:
                if name in required or not _may_be_unset(raw, error):
                    errors += field_errors(error, key)
        if errors or not needed <= given.keys():
            missing = [
                FieldError((), f"`{key}` is missing.") for key in required.values() if key not in value
            ]
            raise ValidationError(errors + missing)
        return cls(**given)

    return struct


def _may_be_unset(raw: Any, error: ValueError) -> bool:
    """Return whether a blank value keeps its default. A blank limit or list would silently check nothing."""
    return raw is None or (is_blank(raw) and not isinstance(error, LeftBlank))


def _field(field: types.Field) -> tuple[str, Validator, Any]:
    return field.name, _compile(field.type), field.default


def _as_fields(value: Any, shorthand: str | None, keys: Iterable[str]) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    if "function" in keys and is_function(value):
        return {"function": value}
    if shorthand and not is_blank(value):
        return {shorthand: value}
    raise expected(f"a mapping with keys such as {', '.join(list(keys)[:3])}", value)


def _unknown_key(key: Any, kind: types.StructType) -> list[FieldError]:
    if key == kind.tag_field or not kind.forbid_unknown_fields:
        return []
    fields = written_fields(kind)
    keys = [field.encode_name for field in fields]
    homes = (
        f" Put it under `{field.encode_name}`."
        for field in fields
        if isinstance(field.type, types.StructType) and key in field.type.cls.__struct_encode_fields__
    )
    # The key that is most like `not_contains` is its opposite.
    meant = "excludes" if key in ("not_contains", "not_regex") and "excludes" in keys else str(key).lower()
    lists = (
        f" Or write `{field.encode_name}: [{{{key}: ...}}]`."
        for field in fields
        if isinstance(field.type, _LISTS)
        and isinstance(field.type.item_type, types.StructType)
        and key in field.type.item_type.cls.__struct_encode_fields__
    )
    fix = next(homes, "") or did_you_mean(meant, keys) or f" The keys are {', '.join(keys)}.{next(lists, '')}"
    return [FieldError((key,), f"Unknown key {shown(key)}.{fix}")]


def _union(kind: types.UnionType) -> Validator:
    members = [each for each in kind.types if not isinstance(each, types.NoneType)]
    validators = [_compile(member) for member in members]
    optional = kind.includes_none
    nulls = NULLS - {""} if isinstance(members[0], (types.IntType, types.FloatType, *_LISTS)) else NULLS
    by_type = {raw: _best_member(members, raw) for raw in _PREFERENCES}
    tags = {tag: index for index, each in enumerate(members) if (tag := getattr(each, "tag", None))}

    def union(value: Any) -> Any:
        if optional and (value is None or (type(value) is Untyped and value in nulls)):
            return None
        if len(members) == 1:
            return validators[0](value)
        if tags and isinstance(value, dict):
            tag_field = members[by_type[dict]].tag_field  # type: ignore[attr-defined]
            return validators[tags[choice_of(tags)(value.get(tag_field))]](value)
        meant = _json_value(value) if isinstance(value, Untyped) else value
        return validators[by_type.get(type(meant), 0)](value)

    return union


def _best_member(members: list[types.Type], raw: type) -> int:
    kinds = [type(member.type if isinstance(member, types.Metadata) else member) for member in members]
    return next((kinds.index(kind) for kind in _PREFERENCES[raw] if kind in kinds), 0)


def _text(kind: types.StrType) -> Validator:
    shortest, longest, pattern = kind.min_length or 0, kind.max_length, kind.pattern

    def text(value: Any) -> str:
        if type(value) is not str:
            if not (isinstance(value, str | Path) or type(value) is int) or is_blank(value):
                raise expected("text", value, "" if value is None else " Put it in quotes.")
            value = str(value)
        if len(value) < shortest:
            raise expected("text" if shortest == 1 else f"{shortest} characters or more", value)
        if longest is not None and len(value) > longest:
            raise expected(f"at most {longest} characters", value)
        if pattern and not re.search(pattern, value):
            raise expected(f"text that matches {pattern}", value)
        return value  # type: ignore[no-any-return]

    return text


def _number(kind: types.IntType | types.FloatType) -> Validator:
    whole = isinstance(kind, types.IntType)
    bounds = [(*rule, bound) for name, rule in _BOUNDS.items() if (bound := getattr(kind, name)) is not None]

    def number(value: Any) -> float:
        if value == "":
            raise LeftBlank("Expected a number, but found nothing. Give one, or remove the key.")
        result = to_number(value) if isinstance(value, str) else value
        if isinstance(result, bool) or not isinstance(result, int | float) or not abs(result) < 1e300:
            raise expected("a number", value)
        if whole and (result % 1 or abs(result) > 2**53):
            raise expected(
                "a whole number of at most 15 digits" if abs(result) > 1e15 else "a whole number", value
            )
        for holds, words, bound in bounds:
            if not holds(result, bound):
                raise expected(f"{words} {bound}", value)
        return int(result) if whole else float(result)

    return number


def _boolean(value: Any) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str | int | float):
        return to_boolean(value if isinstance(value, str) else str(value))
    raise expected("true or false", value)


def _datetime(value: Any) -> datetime:
    text = str(value) if isinstance(value, str | date | int | float) else ""
    if serial := serial_date(text):
        return serial
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    parsed = set()
    for day, clock in product(_DAYS, ("", " %H:%M", " %H:%M:%S")):
        with suppress(ValueError):
            parsed.add(datetime.strptime(text, day + clock))
    if len(parsed) != 1:
        doubt = " The day and the month could be either way round." if parsed else ""
        raise expected("a date such as 2024-01-31 or 2024-01-31T09:30:00Z", value, doubt)
    return parsed.pop()


def choice_of(choices: Iterable[Any]) -> Validator:
    """Return a validator that accepts one of `choices`, in any letter case."""
    by_spelling = {str(choice).lower(): choice for choice in choices}

    def choice(value: Any) -> Any:
        spelling = str(value).lower() if isinstance(value, str | int) else ""
        if spelling not in by_spelling:
            raise expected(f"one of {', '.join(by_spelling)}", value, did_you_mean(spelling, by_spelling))
        return by_spelling[spelling]

    return choice
