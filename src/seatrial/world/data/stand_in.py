"""The implementation that an agent holds in a trial: each query becomes a tool call."""

import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from seatrial.core.base import Json
from seatrial.world.data.interface import DataInterface
from seatrial.world.data.query import Query, QueryError
from seatrial.world.data.values import to_json


class _Remote:
    """Sends arguments unchecked: a scope attempt must reach the gateway, to be recorded there."""

    def __init__(self, interface: type[DataInterface], tools: Any, refusal: type[Exception]) -> None:
        self.interface, self.tools, self.refusal = interface, tools, refusal

    def call(self, name: str, args: Mapping[str, Any]) -> Json:
        with self._refusing_as_in_production(name, args):
            return self.tools.call(name, _sendable(args))

    async def acall(self, name: str, args: Mapping[str, Any]) -> Json:
        with self._refusing_as_in_production(name, args):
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
    def _refusing_as_in_production(self, name: str, args: Mapping[str, Any]) -> Iterator[None]:
        try:
            yield
        except self.refusal as error:
            if name in self.interface.queries and isinstance(args, Mapping):
                self.interface.queries[name].checked(args, self.interface.scope_types)
            raise QueryError(str(error)) from None


def _sendable(args: Mapping[str, Any]) -> Json:
    try:
        return to_json(args)
    except (ValueError, TypeError) as error:
        raise QueryError(f"Bad arguments: {error}") from None


def stand_in(interface: type[DataInterface], tools: Any, refusal: type[Exception]) -> Any:
    remote = _Remote(interface, tools, refusal)
    members: dict[str, Any] = {name: remote.method(each) for name, each in interface.queries.items()}
    members |= {"call": remote.call, "acall": remote.acall, "_moment": None}
    made = types.new_class(f"Trial{interface.__name__}", (interface,), {}, lambda body: body.update(members))
    return object.__new__(made)
