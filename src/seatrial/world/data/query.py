"""Describe declared queries in JSON Schema, and convert their arguments and results."""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any, get_type_hints

import msgspec

from seatrial.core.base import Json, digest
from seatrial.core.errors import did_you_mean
from seatrial.world.data.types import from_json, readable, schema_of


class QueryError(ValueError):
    """Raised when a query is rejected. The message is meant for the agent."""


class ScopeError(QueryError):
    """Raised when a query's caller tries to choose whose data it sees."""


class Query:
    """One declared query."""

    def __init__(self, declaration: Callable[..., Any], *, writes: bool) -> None:
        self.declaration = declaration
        self.name = declaration.__name__
        self.description = inspect.getdoc(declaration) or ""
        self.writes = writes
        self.is_async = inspect.iscoroutinefunction(declaration)
        self.parameters = parameters_of(declaration)
        self._check_declaration()

    def _check_declaration(self) -> None:
        where = self.declaration.__qualname__
        if not self.description:
            raise TypeError(f"{where} needs a docstring: it is the description that the model reads.")
        for name, parameter in self.parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"{where} cannot take {parameter}. Give each parameter a name of its own.")
            if parameter.annotation is parameter.empty:
                raise TypeError(f"{where} needs a type for {name!r}, such as `{name}: str`.")
        if "return" not in self.declaration.__annotations__:
            raise TypeError(f"{where} needs a return type, such as `-> list[Email]`.")

    @cached_property
    def types(self) -> dict[str, Any]:
        """The type of each parameter and of `return`. Resolved lazily, so a type may be defined later."""
        return get_type_hints(self.declaration, include_extras=True)

    @cached_property
    def _readable(self) -> dict[str, Any]:
        return {name: readable(kind) for name, kind in self.types.items()}

    @cached_property
    def schema(self) -> dict[str, Json]:
        fields: list[Any] = [
            (name, self._readable[name]) + (() if each.default is each.empty else (each.default,))
            for name, each in self.parameters.items()
        ]
        schema = schema_of(msgspec.defstruct(self.name, fields, kw_only=True, forbid_unknown_fields=True))
        del schema["title"]
        return schema

    @cached_property
    def fingerprint(self) -> dict[str, str]:
        """Digests of the parameter and result types, by which a snapshot detects that they changed."""
        return {
            "parameters": digest(shape_of(self.schema)),
            "result": digest(shape_of(schema_of(self._readable["return"]))),
        }

    def as_tool(self) -> dict[str, Json]:
        return {"name": self.name, "description": self.description, "parameters": self.schema}

    def by_name(self, args: tuple[Any, ...], named: Mapping[str, Any]) -> dict[str, Any]:
        given = dict(zip(self.parameters, args, strict=False))
        if len(args) > len(given) or given.keys() & named.keys():
            raise QueryError(f"{self.name} got too many arguments. It takes: {', '.join(self.parameters)}.")
        return given | dict(named)

    def checked(self, given: Mapping[str, Any], scope_names: Collection[str]) -> dict[str, Any]:
        """Return every argument as its declared type, with defaults filled in. Raises `QueryError`."""
        for name in given:
            if name in scope_names:
                raise ScopeError(f"{self.name} cannot be given {name!r}: the system sets it.")
        for name in given:
            if name not in self.parameters:
                raise QueryError(f"{self.name} takes no {name!r}.{did_you_mean(name, self.parameters)}")
        return {name: self._argument(name, given) for name in self.parameters}

    def _argument(self, name: str, given: Mapping[str, Any]) -> Any:
        if name not in given:
            default = self.parameters[name].default
            if default is inspect.Parameter.empty:
                raise QueryError(f"{self.name} needs {name!r}.")
            return default
        value = given[name]
        if isinstance(value, float) and value.is_integer():
            value = int(value)  # JSON Schema counts 5.0 as an integer, and models write it
        try:
            return from_json(value, self._readable[name])
        except (ValueError, TypeError) as error:
            raise QueryError(f"{self.name} got a bad {name!r}: {error}") from None

    def result(self, value: object) -> Any:
        """Convert `value` to the declared return type, dropping fields that the type does not declare."""
        try:
            return from_json(value, self._readable["return"])
        except (ValueError, TypeError) as error:
            raise TypeError(f"The result of {self.name} is not of its declared type: {error}") from None


def parameters_of(method: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return dict(list(inspect.signature(method).parameters.items())[1:])


def shape_of(schema: Json) -> Json:
    """Reduce a schema to its structure, dropping descriptions, defaults and bounds."""
    if not isinstance(schema, dict):
        return schema
    shape = {key: schema[key] for key in ("type", "format", "enum") if key in schema}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            shape[key] = shape_of(schema[key])
    for key in ("anyOf", "prefixItems"):
        if key in schema:
            shape[key] = [shape_of(each) for each in schema[key]]
    if "properties" in schema:
        shape["properties"] = {name: shape_of(each) for name, each in schema["properties"].items()}
    return shape
