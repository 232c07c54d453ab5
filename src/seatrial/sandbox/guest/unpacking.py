"""Load an agent that was given as a Python object, and rebuild the parts of it that were not copied."""

from __future__ import annotations

import inspect
import pickle
import sys
from functools import lru_cache, reduce
from importlib import import_module

from seatrial.sandbox.guest import tool_client

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def unpack(packed: dict[str, Any]) -> Any:
    sys.path += (path for path in packed["paths"] if path not in sys.path)
    if packed["watched"]:
        import_module("seatrial.sandbox.guest.watching").parameters.update(packed["watched"])
    return pickle.loads(packed["pickle"])


def imported(module: str, name: str = "") -> Any:
    return reduce(getattr, filter(None, name.split(".")), import_module(module))


def cached(function: Any, settings: dict[str, Any]) -> Any:
    return lru_cache(**settings)(function)


def client(kind: Any, settings: dict[str, Any]) -> Any:
    """Make an SDK's client anew, so that it reads the sandbox's address and placeholder key."""
    return kind(**settings)


def tool_caller(tool: str, name: str, doc: str | None, signature: inspect.Signature, is_async: bool) -> Any:
    """Return a function that looks like a mock tool's, and calls that tool."""

    def arguments(args: Any, keywords: Any) -> dict[str, Any]:
        given = signature.bind(*args, **keywords).arguments
        for each in signature.parameters.values():
            if each.kind is each.VAR_KEYWORD:
                given.update(given.pop(each.name, {}))
        return given

    def call(*args: Any, **keywords: Any) -> Any:
        return tool_client.call(tool, arguments(args, keywords))

    async def acall(*args: Any, **keywords: Any) -> Any:
        return await tool_client.acall(tool, arguments(args, keywords))

    caller: Any = acall if is_async else call
    hints = {key: each.annotation for key, each in signature.parameters.items()}
    caller.__annotations__ = {key: each for key, each in hints.items() if each is not signature.empty}
    caller.__name__ = caller.__qualname__ = name
    caller.__doc__, caller.__signature__ = doc, signature
    return caller
