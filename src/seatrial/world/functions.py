"""Call users' Python functions as mock tools."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from seatrial.core.base import Json
from seatrial.core.errors import InputError
from seatrial.core.tool_error import ToolError
from seatrial.files.code import load_object
from seatrial.files.functions import shown_name
from seatrial.world.data.types import from_json, readable, schema_hook
from seatrial.world.tables import Tables

WORLD = "world"
"""The parameter that receives the trial's tables. The agent never fills it."""


class ArgumentError(ToolError):
    """The agent's arguments do not fit the tool's parameters."""


class ToolFunction:
    """A user's function, with a JSON Schema derived from its signature."""

    def __init__(self, reference: str, folder: Path) -> None:
        self.reference = shown_name(reference)
        self._function = undecorated(load_object(reference, folder))
        try:
            parameters = _parameters_of(self._function)
            self.uses_world = parameters.pop(WORLD, None) is not None
            self._takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
            self._named = {name: each for name, each in parameters.items() if _is_named(each)}
            self._types = {name: _type_of(each, self._function) for name, each in self._named.items()}
            self.schema = self._derive_schema()
        except (TypeError, ValueError, NameError) as error:
            raise InputError(
                f"{shown_name(reference)} cannot be a tool: {error}. "
                "Write a function whose parameters are named, and typed as JSON data if at all."
            ) from None
        self.description = inspect.getdoc(self._function) or ""

    def accepts(self, name: str) -> bool:
        return name in self._named or (self._takes_any and not (self.uses_world and name == WORLD))

    async def call(self, args: dict[str, Json], world: Tables) -> object:
        if not self.uses_world:
            return await self._run(self._convert(args))
        with world.during_call():
            return await self._run(self._convert(args) | {WORLD: world})

    async def _run(self, keywords: dict[str, object]) -> object:
        if inspect.iscoroutinefunction(self._function):
            return await self._function(**keywords)
        result = await in_thread(partial(self._function, **keywords))
        return await result if inspect.isawaitable(result) else result

    def _convert(self, args: dict[str, Json]) -> dict[str, object]:
        """Return typed copies of the arguments, so that the function cannot change what the trace records."""
        for name, parameter in self._named.items():
            if parameter.default is parameter.empty and name not in args:
                raise ArgumentError(f"{name!r} is a required property")
        converted = {}
        for name, value in args.items():
            if not self.accepts(name):
                raise ArgumentError(f"there is no parameter {name!r}")
            try:
                converted[name] = from_json(value, self._types.get(name, Any), strict=False)
            except msgspec.ValidationError as error:
                raise ArgumentError(f"{name}: {error}") from None
        return converted

    def _derive_schema(self) -> dict[str, Json]:
        schemas, shared = msgspec.json.schema_components(list(self._types.values()), schema_hook=schema_hook)
        schema: dict[str, Json] = {
            "type": "object",
            "properties": dict(zip(self._types, schemas, strict=True)),
            "required": [name for name, each in self._named.items() if each.default is each.empty],
        }
        if not self._takes_any:
            schema["additionalProperties"] = False
        return schema | {"$defs": shared} if shared else schema


def undecorated(found: Any) -> Any:
    """Return the function of a framework's tool, such as LangChain's, where the tool is not one itself."""
    inner = getattr(found, "func", None) or getattr(found, "coroutine", None)
    return inner if hasattr(found, "description") and inspect.isfunction(inner) else found


def _parameters_of(function: Callable[..., object]) -> dict[str, inspect.Parameter]:
    parameters = dict(inspect.signature(function).parameters)
    for name, parameter in parameters.items():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise TypeError(f"{name!r} is positional only")
    return parameters


def _is_named(parameter: inspect.Parameter) -> bool:
    return parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)


def _type_of(parameter: inspect.Parameter, function: Callable[..., object]) -> Any:
    """Resolve one annotation alone, since that of `world` is often imported only for type checkers."""
    annotation = parameter.annotation
    if isinstance(annotation, str):
        annotation = eval(annotation, getattr(inspect.unwrap(function), "__globals__", {}))
    if annotation is parameter.empty:
        return Any
    return readable(annotation | None if parameter.default is None else annotation)


async def in_thread(work: Callable[[], object]) -> object:
    """Run on a thread of its own: a pool would fill with slow calls, and wait at exit for a hung one."""
    done: Future[object] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(work())
        except BaseException as error:
            # Passed on as they are, the likes of SystemExit and StopIteration would stop or hang the loop.
            ordinary = isinstance(error, Exception) and not isinstance(error, StopIteration)
            done.set_exception(error if ordinary else RuntimeError(repr(error)))

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(done)
