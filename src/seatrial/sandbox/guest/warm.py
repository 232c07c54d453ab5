"""Start-up work that libraries put off until first use, done once here and not in every trial."""

from __future__ import annotations

import sys
from importlib import import_module


def warm_up(agent: object) -> None:
    if getattr(getattr(agent, "__code__", None), "co_flags", 0) & 0x80:
        import_module("asyncio")


def try_import(name: str) -> None:
    try:
        import_module(name)
    except Exception:
        sys.modules.pop(name, None)  # The trial meets the same error, if it needs the module at all.
