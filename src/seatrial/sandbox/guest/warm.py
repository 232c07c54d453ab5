"""Start-up work that libraries put off until first use, done once here and not in every trial."""

from __future__ import annotations

import os
import re
import sys
from importlib import import_module

_SDKS = ("openai", "anthropic")
_HTTP_CLIENTS = ("httpx", "httpx2")
_DUMP_REPLIES = ("langchain_openai", "langchain_anthropic", "pydantic_ai")
_IS_COROUTINE = 0x80


def warm_up(agent: object) -> None:
    code = getattr(agent, "__code__", None)
    if code and code.co_flags & _IS_COROUTINE:
        import_module("asyncio")
    for name in _imported_later(code.co_filename) if code else ():
        try_import(name)
    if "ssl" in sys.modules and any(name in sys.modules for name in _HTTP_CLIENTS):
        from seatrial.sandbox.guest.certificates import read_on_first_use

        read_on_first_use()
    if loaded := [name for name in _SDKS if name in sys.modules]:
        from seatrial.sandbox.guest.rehearsal import rehearse

        dump = any(name in sys.modules for name in _DUMP_REPLIES)
        rehearse(loaded, dump, beta="anthropic" in loaded and _uses_beta())
    if "pydantic" in sys.modules:
        from seatrial.sandbox.guest.first_uses import go_through

        go_through()


def try_import(name: str) -> None:
    try:
        import_module(name)
    except Exception:
        return  # The trial meets the same error, if it needs the module at all.


def _imported_later(file: str) -> list[str]:
    """The model SDKs that the agent's file imports inside a function."""
    text = _source(file)
    named = [name for name in _SDKS if name.encode() in text]
    return [name for name in named if re.search(rf"(?m)^\s+(import|from) {name}\b".encode(), text)]


def _uses_beta() -> bool:
    modules = [vars(module) for module in list(sys.modules.values()) if type(module) is type(sys)]
    files = (module.get("__file__") or "" for module in modules)
    own = (file for file in files if file.startswith(os.getcwd()) and "-packages/" not in file)
    return "pydantic_ai" in sys.modules or any(b".beta.messages" in _source(file) for file in own)


def _source(file: str) -> bytes:
    try:
        with open(file, "rb") as source:
            return source.read()
    except OSError:
        return b""
