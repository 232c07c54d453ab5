"""Choose and run the warm-up steps for the libraries that the agent has loaded."""

from __future__ import annotations

import re
import sys
from importlib import import_module

from seatrial.sandbox.guest.modules import own_files

_SDKS = ("openai", "anthropic")
_HTTP_CLIENTS = ("httpx", "httpx2")
_FRAMEWORKS = ("agents", "langchain_openai", "langchain_anthropic", "pydantic_ai")
_IS_COROUTINE = 0x80


def warm_up(agent: object) -> None:
    code = getattr(agent, "__code__", None)
    if code and code.co_flags & _IS_COROUTINE:
        import_module("asyncio")
    for name in _imported_later(code.co_filename) if code else ():
        try_import(name)
    if "ssl" in sys.modules and any(name in sys.modules for name in _HTTP_CLIENTS):
        from seatrial.sandbox.guest.warming.certificates import read_on_first_use

        read_on_first_use()
    if any(name in sys.modules for name in _SDKS):
        from seatrial.sandbox.guest.warming.sdk_calls import warm_up_sdks

        has_framework = any(name in sys.modules for name in _FRAMEWORKS)
        warm_up_sdks(_apis_in_use(has_framework), dump=has_framework)
    if "pydantic" in sys.modules:
        from seatrial.sandbox.guest.warming.first_uses import warm_up_frameworks

        warm_up_frameworks()


def try_import(name: str) -> None:
    try:
        import_module(name)
    except Exception:
        return  # The trial meets the same error, if it needs the module at all.


def _imported_later(file: str) -> list[str]:
    """The model SDKs that the agent's file imports inside a function, or with `lazy import`."""
    text = _source(file)
    named = [name for name in _SDKS if name.encode() in text]
    return [name for name in named if re.search(rf"(?m)^(lazy)?\s+(import|from) {name}\b".encode(), text)]


def _apis_in_use(has_framework: bool) -> list[str]:
    """List the APIs to warm up. Each SDK's second API is slow, so is left out where it seems unused."""
    own = b"".join(map(_source, own_files().values()))
    uses = {
        "openai.chat": True,
        "openai.responses": has_framework or b".responses" in own or b"chat.completions" not in own,
        "anthropic.messages": True,
        "anthropic.beta": b".beta.messages" in own or "pydantic_ai" in sys.modules,
    }
    return [api for api, used in uses.items() if used and api.partition(".")[0] in sys.modules]


def _source(file: str) -> bytes:
    try:
        with open(file, "rb") as source:
            return source.read()
    except OSError:
        return b""
