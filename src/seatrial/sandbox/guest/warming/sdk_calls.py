"""Make a dummy call through each model SDK, so that it finishes its imports and builds its schemas.

The call holds no case data and reaches no network: its socket is one end of a pair.
"""

import asyncio
import json
import logging
import os
import socket
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from operator import attrgetter
from typing import Any

_MESSAGES = [
    {"role": "system", "content": ""},
    {"role": "user", "content": ""},
    {"role": "assistant", "tool_calls": [{"id": "", "type": "function", "function": {"name": ""}}]},
    {"role": "tool", "tool_call_id": "", "content": ""},
]
_CHAT_CALL = {"id": "", "index": 0, "type": "function", "function": {"name": "", "arguments": "{}"}}
_CHAT_MESSAGE = {"role": "assistant", "content": "", "tool_calls": [_CHAT_CALL]}
_CHAT_REQUEST = {"messages": _MESSAGES, "tools": [{"type": "function", "function": {"parameters": {}}}]}
_CHAT_REPLY = {
    "choices": [{"index": 0, "finish_reason": "stop", "message": _CHAT_MESSAGE, "delta": _CHAT_MESSAGE}],
    "usage": {"prompt_tokens": 0, "prompt_tokens_details": {}, "completion_tokens_details": {}},
}
_ITEMS = [
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ""}]},
    {"type": "function_call", "call_id": "", "name": "", "arguments": "{}"},
]
_RESPONSES_REQUEST = {
    "input": [*_MESSAGES[:2], *_ITEMS, {"type": "function_call_output", "call_id": "", "output": ""}],
    "tools": [{"type": "function", "name": "", "parameters": {}}],
    "tool_choice": "auto",
}
_RESPONSES_REPLY = {
    "output": _ITEMS,
    "tools": _RESPONSES_REQUEST["tools"],
    "tool_choice": "auto",
    "usage": {"input_tokens_details": {}, "output_tokens_details": {}},
}
_MESSAGES_REQUEST = {"max_tokens": 1, "messages": _MESSAGES[1:2], "tools": [{"input_schema": {}}]}
_MESSAGES_REPLY = {
    "content": [{"type": "text", "text": ""}, {"type": "tool_use", "id": "", "name": "", "input": {}}],
    "usage": {},
}
APIS: dict[str, list[tuple[str, dict[str, Any], dict[str, Any]]]] = {
    "openai.chat": [
        ("chat.completions.create", _CHAT_REQUEST, _CHAT_REPLY),
        ("chat.completions.create", _CHAT_REQUEST | {"stream": True}, _CHAT_REPLY),
    ],
    "openai.responses": [("responses.create", _RESPONSES_REQUEST, _RESPONSES_REPLY)],
    "anthropic.messages": [("messages.create", _MESSAGES_REQUEST, _MESSAGES_REPLY)],
    "anthropic.beta": [
        ("beta.messages.create", _MESSAGES_REQUEST, _MESSAGES_REPLY),
        ("beta.messages.parse", _MESSAGES_REQUEST, _MESSAGES_REPLY),
    ],
}
"""For each, the calls to make: a method, its arguments and its reply."""
_CALLS_UNTIL_SPECIALISED = 8
"""Python rewrites a function's bytecode after so many calls, which every fork would otherwise do again."""
_CLIENTS = {"openai": "OpenAI", "anthropic": "Anthropic"}
_SETTINGS = {"api_key": "none", "base_url": "http://127.0.0.1:0", "max_retries": 0, "timeout": 5}


def warm_up_sdks(apis: list[str], dump: bool) -> None:
    """With `dump`, whole replies are turned into dicts too, as frameworks do. That takes long."""
    quiet_below = logging.root.manager.disable
    logging.disable()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for api in apis:
            # Another version of the SDK may refuse the call. Its trials are then slower, and no less right.
            with suppress(Exception):
                call_through(api, dump)
    logging.disable(quiet_below)


def call_through(api: str, dump: bool = False) -> None:
    sdk = sys.modules[api.partition(".")[0]]
    client_name = _CLIENTS[sdk.__name__]
    with getattr(sdk, client_name)(**_SETTINGS) as client:
        for method, request, reply in APIS[api] + APIS[api][:1] * _CALLS_UNTIL_SPECIALISED:
            with _answering(reply, streamed="stream" in request):
                answer = _unwrapped(client, method, sdk)(model="", **request)
                for part in answer if "stream" in request else [answer]:
                    for each in [part, *_sent_back(part)] if dump else _sent_back(part):
                        each.model_dump()

    async def call_async(method: str, request: dict[str, Any], reply: dict[str, Any]) -> None:
        async with getattr(sdk, f"Async{client_name}")(**_SETTINGS) as client:
            with _answering(reply, streamed=False):
                await _unwrapped(client, method, sdk)(model="", **request)

    loop = asyncio.new_event_loop()  # `asyncio.run` would leave the agent's `get_event_loop` broken.
    try:
        loop.run_until_complete(call_async(*APIS[api][0]))
    finally:
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.run_until_complete(loop.shutdown_default_executor())
        loop.close()


def _sent_back(reply: Any) -> list[Any]:
    """What a tool loop puts in its next request. The first dump of each kind builds a schema."""
    if not hasattr(reply, "choices"):
        return list(reply.output if hasattr(reply, "output") else reply.content)
    choice = reply.choices[0]
    message = choice.delta if "delta" in type(choice).model_fields else choice.message
    return [message, *message.tool_calls]


def _unwrapped(client: Any, name: str, sdk: Any) -> Any:
    """Raises if the agent has wrapped the method, since its wrapper would count or trace this call."""
    method = attrgetter(name)(client)
    is_plain = type(method).__name__ == "method"
    if not is_plain or not method.__code__.co_filename.startswith(os.path.dirname(sdk.__file__)):
        raise LookupError(name)
    return method


@contextmanager
def _answering(reply: dict[str, Any], streamed: bool) -> Iterator[None]:
    body = f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n" if streamed else json.dumps(reply)
    kind = "text/event-stream" if streamed else "application/json"
    head = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\nConnection: close"

    def connect(client: socket.socket, address: object) -> None:
        near, far = map(stack.enter_context, socket.socketpair())
        far.sendall(f"{head}\r\n\r\n{body}".encode())
        near.setblocking(client.gettimeout() is None)
        os.dup2(near.fileno(), client.fileno(), inheritable=False)

    as_if_tcp = {"setsockopt": lambda *_: None, "getpeername": lambda _: ("127.0.0.1", 0)}
    with ExitStack() as stack:
        for name, stand_in in {"connect": connect, **as_if_tcp}.items():
            if name in vars(socket.socket):
                stack.callback(setattr, socket.socket, name, vars(socket.socket)[name])
            else:
                stack.callback(delattr, socket.socket, name)
            setattr(socket.socket, name, stand_in)
        yield
