"""Define `DataInterface`, on which queries are declared and from which implementations derive.

This runs in production, so it imports nothing that only an evaluation needs.
"""

import functools
import inspect
import types
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, TypeAlias, TypeVar, get_args

import msgspec

from seatrial.core.base import Json
from seatrial.core.errors import did_you_mean
from seatrial.world.data.query import Query, QueryError, parameters_of
from seatrial.world.data.types import to_json

if TYPE_CHECKING:
    from seatrial.world.tables import Tables

_Value = TypeVar("_Value")
_Method = TypeVar("_Method", bound=Callable[..., Any])
_SCOPE_MARK = "set by the system"

Scope: TypeAlias = Annotated[_Value, _SCOPE_MARK]
"""Marks an attribute that says whose data is visible, as in `org: Scope[str]`."""


def query(declaration: _Method) -> _Method:
    """Declare a query. The docstring describes it to the model; the body is never run."""
    vars(declaration)["declares"] = Query(declaration, writes=False)
    return declaration


def action(declaration: _Method) -> _Method:
    """Declare a query that changes something, and so must never be tried out on live data."""
    vars(declaration)["declares"] = Query(declaration, writes=True)
    return declaration


class DataInterface:
    """The base class of data interfaces. Subclass it to declare queries, then once for each implementation.

    An implementation that lacks a query fails as it is defined; `abstract=True` marks a partial one.
    """

    queries: ClassVar[Mapping[str, Query]] = {}
    scope_types: ClassVar[Mapping[str, Any]] = {}
    interface: ClassVar[type["DataInterface"]]
    """The class that declares the queries."""
    version: ClassVar[int] = 1
    """The interface's version, set as `class Data(DataInterface, version=2)`. A snapshot must match it."""
    keys: ClassVar[Mapping[str, str]] = {}
    """The field that identifies a row in each snapshot table, where it is not `id`."""

    def __init_subclass__(cls, *, version: int | None = None, abstract: bool = False) -> None:
        super().__init_subclass__()
        declared = {name: each.declares for name, each in vars(cls).items() if hasattr(each, "declares")}
        parents = [each for each in reversed(cls.__bases__) if issubclass(each, DataInterface)]
        cls.queries = {name: each for parent in parents for name, each in parent.queries.items()} | declared
        cls.scope_types = {name: kind for parent in parents for name, kind in parent.scope_types.items()}
        cls.scope_types |= _declared_scope(cls)
        if version is not None:
            cls.version = version
        if declared:
            cls.interface = cls
        _check_names(cls)
        for name, each in cls.queries.items():
            method = getattr(cls, name)
            if not hasattr(method, "declares") and not hasattr(method, "implements"):
                setattr(cls, name, _guarded(each, method))
        if not declared and not abstract:
            _check_complete(cls)

    def __init__(self, *, now: datetime | None = None, **scope: Any) -> None:
        _check_complete(type(self))
        if scope.keys() != self.scope_types.keys():
            raise TypeError(
                f"{type(self).__name__} needs exactly this scope: {', '.join(self.scope_types) or 'none'}. "
                f"It was given: {', '.join(scope) or 'none'}."
            )
        for name, value in scope.items():
            try:
                vars(self)[name] = msgspec.convert(value, self.scope_types[name], strict=False)
            except msgspec.ValidationError as error:
                raise TypeError(f"{value!r} cannot be the scope's {name}: {error}") from None
        self._moment = now

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.scope_types:
            raise AttributeError(f"{name} is scope, which is set once: pass it to `super().__init__`.")
        super().__setattr__(name, value)

    @property
    def now(self) -> datetime:
        """The current time, or the frozen one. Implementations must read this, never the clock."""
        return self._moment or datetime.now(UTC)

    def aggregate(self) -> Mapping[str, Iterable[Any]] | Awaitable[Mapping[str, Iterable[Any]]]:
        """Return all rows that this scope may see, by table. Implement it on the live side, for snapshots."""
        raise NotImplementedError(f"{type(self).__name__} needs `aggregate`, which returns rows by table")

    @classmethod
    def tool_schemas(cls) -> list[dict[str, Json]]:
        """Return one dict for each query, in the form that the openai SDK takes as `tools=`."""
        return [{"type": "function", "function": deepcopy(each.as_tool())} for each in cls.queries.values()]

    def call(self, name: str, args: Mapping[str, Json]) -> Json:
        """Answer a model's tool call, in JSON. Raises `QueryError` for a bad one."""
        if name in self.queries and self.queries[name].is_async:
            raise TypeError(f"{name} is async: use `await data.acall(...)`.")
        return to_json(self._start(name, args))

    async def acall(self, name: str, args: Mapping[str, Json]) -> Json:
        """Answer a model's tool call as `call` does, whether the query is async or not."""
        result = self._start(name, args)
        return to_json(await result if inspect.isawaitable(result) else result)

    def _start(self, name: str, args: Mapping[str, Json]) -> Any:
        if name not in self.queries:
            raise QueryError(f"There is no query {name!r}.{did_you_mean(name, self.queries)}")
        if not isinstance(args, Mapping):
            raise QueryError(f"The arguments of {name} must be an object.")
        return getattr(self, name)(**args)

    @classmethod
    def stand_in(cls, tools: Any, error_type: type[Exception]) -> Self:
        """Create a trial's `task.data`, which sends each query to `tools`. They raise `error_type`."""
        made: Self = _make_proxy(cls, tools, error_type)
        return made


def _declared_scope(cls: type) -> dict[str, Any]:
    hints = inspect.get_annotations(cls)
    if any(isinstance(hint, str) and "Scope" in hint for hint in hints.values()):
        hints = inspect.get_annotations(cls, eval_str=True)
    return {name: hint for name, hint in hints.items() if _SCOPE_MARK in get_args(hint)[1:]}


def _check_names(cls: type[DataInterface]) -> None:
    for name in (*cls.queries, *cls.scope_types):
        if hasattr(DataInterface, name) or name in ("interface", "tables"):
            raise TypeError(f"{cls.__name__} cannot declare {name!r}, which every interface has. Rename it.")
    for each in cls.queries.values():
        for name in each.parameters.keys() & cls.scope_types.keys():
            raise TypeError(
                f"{cls.__name__}.{each.name} takes {name!r}, which is scope and not the agent's to choose. "
                f"Remove the parameter and read `self.{name}`."
            )


def _check_complete(cls: type[DataInterface]) -> None:
    if missing := [name for name in cls.queries if hasattr(getattr(cls, name), "declares")]:
        raise TypeError(f"{cls.__name__} does not implement {', '.join(missing)}.")


def _guarded(declared: Query, method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `method` in the declaration's checks, so that live and snapshot sides validate alike."""
    if list(parameters_of(method)) != list(declared.parameters):
        raise TypeError(
            f"{method.__qualname__} must take the declared parameters: {', '.join(declared.parameters)}."
        )
    if inspect.iscoroutinefunction(method) != declared.is_async:
        raise TypeError(f"{method.__qualname__} must be async if and only if its declaration is.")

    def start(self: DataInterface, args: tuple[Any, ...], named: dict[str, Any]) -> Any:
        return method(self, **declared.checked(declared.by_name(args, named), self.scope_types))

    def run(self: DataInterface, /, *args: Any, **named: Any) -> Any:
        return declared.result(start(self, args, named))

    async def arun(self: DataInterface, /, *args: Any, **named: Any) -> Any:
        return declared.result(await start(self, args, named))

    guard = functools.wraps(method)(arun if declared.is_async else run)
    vars(guard)["implements"] = declared
    return guard


class FromSnapshot(DataInterface, abstract=True):
    """The base of the implementation that answers from `self.tables`. An instance is created for each call."""

    def __init__(self, tables: "Tables", *, now: datetime, **scope: Any) -> None:
        super().__init__(now=now, **scope)
        self.tables = tables
        """The snapshot's tables, with this trial's changes."""


class _ToolProxy:
    """Sends queries as tool calls, unchecked: a scope attempt must reach the gateway to be recorded."""

    def __init__(self, interface: type[DataInterface], tools: Any, error_type: type[Exception]) -> None:
        self.interface, self.tools, self.error_type = interface, tools, error_type

    def call(self, name: str, args: Mapping[str, Any]) -> Json:
        with self._production_errors(name, args):
            return self.tools.call(name, _sendable(args))

    async def acall(self, name: str, args: Mapping[str, Any]) -> Json:
        with self._production_errors(name, args):
            return await self.tools.acall(name, _sendable(args))

    def method(self, declared: Query) -> Callable[..., Any]:
        def run(_: object, /, *args: Any, **named: Any) -> Any:
            return declared.result(self.call(declared.name, declared.by_name(args, named)))

        async def arun(_: object, /, *args: Any, **named: Any) -> Any:
            return declared.result(await self.acall(declared.name, declared.by_name(args, named)))

        method = arun if declared.is_async else run
        method.__name__, method.__doc__ = declared.name, declared.description
        # Agent frameworks build tools from a method's signature, which `__wrapped__` gives them.
        method.__annotations__ = declared.types
        vars(method).update(implements=declared, __wrapped__=declared.declaration)
        return method

    @contextmanager
    def _production_errors(self, name: str, args: Mapping[str, Any]) -> Iterator[None]:
        try:
            yield
        except self.error_type as error:
            if name in self.interface.queries and isinstance(args, Mapping):
                self.interface.queries[name].checked(args, self.interface.scope_types)
            raise QueryError(str(error)) from None


def _sendable(args: Mapping[str, Any]) -> Json:
    try:
        return to_json(args)
    except (ValueError, TypeError) as error:
        raise QueryError(f"Bad arguments: {error}") from None


def _make_proxy(interface: type[DataInterface], tools: Any, error_type: type[Exception]) -> Any:
    remote = _ToolProxy(interface, tools, error_type)
    members: dict[str, Any] = {name: remote.method(each) for name, each in interface.queries.items()}
    members |= {"call": remote.call, "acall": remote.acall, "_moment": None}
    made = types.new_class(f"Trial{interface.__name__}", (interface,), {}, lambda body: body.update(members))
    return object.__new__(made)
