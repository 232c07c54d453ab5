"""Base classes and constrained types for what users write (`Spec`) and what Seatrial records (`Record`)."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec
from msgspec import NODEFAULT, Struct
from msgspec.structs import astuple, fields

T = TypeVar("T")

Json: TypeAlias = Any
"""Text, a number, a boolean, null, or lists and objects of those."""

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Positive = Annotated[float, msgspec.Meta(gt=0)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
Count = Annotated[int, msgspec.Meta(ge=0)]
PositiveCount = Annotated[int, msgspec.Meta(ge=1)]
Name = Annotated[str, msgspec.Meta(min_length=1)]
FunctionName = Annotated[str, msgspec.Meta(min_length=1, extra={"function": True})]
"""`file.py:name` or `package.module:name`. From Python, the function itself may be given."""


class Spec(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Something a user writes. Defaults are left out of its digest, so a new field changes none.

    A subclass that sets the class variable `shorthand` to a field's name may be written as that
    field's value alone. A `ValueError` from `__post_init__` is shown with its file and line.
    """


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """Something Seatrial measured or derived."""


_canonical = msgspec.json.Encoder(order="deterministic")


def digest(value: object) -> str:
    """Return a fingerprint of the content of `value`, whatever the order of its keys."""
    return digest_bytes(_canonical.encode(value))


def digest_bytes(content: bytes) -> str:
    """Return a short SHA-256 fingerprint of `content`."""
    return hashlib.sha256(content).hexdigest()[:24]


def as_text(value: Json) -> str:
    """Return text unchanged, None as empty text, and other data as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else msgspec.json.encode(value).decode()


def leaves(value: Json) -> Iterator[Json]:
    """Yield each value in the data that is no list or object, in order. Keys are left out."""
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from leaves(each)
    else:
        yield value


def with_texts(value: Json, edit: Callable[[str], str]) -> Json:
    """Return a copy of the data with each text edited. Keys stay as they are."""
    if isinstance(value, dict):
        return {key: with_texts(each, edit) for key, each in value.items()}
    if isinstance(value, list):
        return [with_texts(each, edit) for each in value]
    return edit(value) if isinstance(value, str) else value


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yield lists of up to `size` items, like `itertools.batched`, which needs Python 3.12."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


@cache
def _defaults(kind: type[Struct]) -> tuple[Any, ...]:
    return tuple(
        each.default if each.default_factory is NODEFAULT else each.default_factory() for each in fields(kind)
    )


def given(spec: Struct) -> dict[str, Any]:
    """Return the fields of `spec` that differ from their defaults."""
    return {
        name: value
        for name, value, default in zip(
            spec.__struct_fields__, astuple(spec), _defaults(type(spec)), strict=True
        )
        if value is not default and value != default
    }
