"""Trigger agent frameworks' lazy set-up. None of it runs a hook or a callback of the agent's."""

import sys
from contextlib import suppress
from importlib import import_module


def warm_up_frameworks() -> None:
    for framework, step in FIRST_USES.items():
        if framework in sys.modules:
            with suppress(Exception):  # With another version, trials are slower and no less right.
                step()


def load_langchain_tracers() -> None:
    for name in (
        "tracers.run_collector",
        "tracers.context",
        "tracers.stdout",
        "messages.block_translators.langchain_v0",
    ):
        import_module(f"langchain_core.{name}")


def look_up_a_price() -> None:
    prices = import_module("genai_prices")
    usage = prices.Usage(input_tokens=1)
    prices.calc_price(usage, "gpt-4o", provider_id="openai")
    import_module("pydantic_ai._genai_prices").lookup_context_window(
        "gpt-4o", provider_api_url="http://127.0.0.1"
    )


def build_mcp_validators() -> None:
    check = import_module("mcp_types.methods").validate_server_result
    listing = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    results = {
        "server/discover": listing | {"supportedVersions": [], "capabilities": {}},
        "tools/list": listing | {"tools": []},
        "tools/call": {"resultType": "complete", "content": []},
    }
    for method, result in results.items():
        check(method, "2026-07-28", result)


FIRST_USES = {
    "langchain_core": load_langchain_tracers,
    "pydantic_ai": look_up_a_price,
    "mcp.client": build_mcp_validators,
}
