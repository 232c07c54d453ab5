"""Write Seatrial's own requests, for Chat Completions or for Responses."""

import re
from collections.abc import Collection, Iterator

from seatrial.core.base import Json, as_text
from seatrial.providers.api import Body, parameters_of
from seatrial.providers.base import Prompt
from seatrial.providers.builtin.openai.responses import OUTPUT_ITEMS
from seatrial.providers.decoding import mapping, objects, text

_GPT_VERSION = re.compile(r"(?:^|ft:)gpt-(\d)(?:\.(\d+))?(?!\d)")


def needs_responses(prompt: Prompt) -> bool:
    """From GPT-5.4, Chat takes tools only without reasoning, which is on by default from 5.6."""
    effort, found = prompt.options.get("reasoning_effort"), _GPT_VERSION.search(prompt.model)
    if not (prompt.tools and found) or effort == "none":
        return False
    return (int(found[1]), int(found[2] or 0)) >= ((5, 4) if effort else (5, 6))


def workaround_for(prompt: Prompt, complaint: str) -> str | None:
    """Return the change that a server asks for in refusing a request."""
    if prompt.tools and "/responses" in complaint:
        return "responses"
    if prompt.schema and re.search("response_format|json_schema", complaint):
        return "json_object"
    if prompt.max_tokens and "max_completion_tokens" in complaint:
        return "max_tokens"
    return None


def chat_body(prompt: Prompt, workarounds: Collection[str]) -> Body:
    messages = list(prompt.messages)
    form: Body | None = None
    if prompt.schema and "json_object" in workarounds:
        form = {"type": "json_object"}
        messages = _with_rule(messages, f"Reply with JSON that fits this schema: {as_text(prompt.schema)}")
    elif prompt.schema:
        form = {"type": "json_schema", "json_schema": _schema(prompt)}
    fields = {
        "model": prompt.model,
        "messages": messages,
        "tools": [{"type": "function", "function": function} for function in _functions(prompt)],
        "response_format": form,
        "max_tokens" if "max_tokens" in workarounds else "max_completion_tokens": prompt.max_tokens,
    }
    return {**{key: value for key, value in fields.items() if value}, **prompt.options}


def responses_body(prompt: Prompt) -> Body:
    """The provider stores nothing, so each request carries the model's earlier reasoning, encrypted."""
    options = dict(prompt.options)
    form = _flat(options.pop("response_format", None))
    if prompt.schema:
        form = {"type": "json_schema", **_schema(prompt)}
    limits = [options.pop(name, None) for name in ("max_completion_tokens", "max_tokens")]
    fields = {
        "model": prompt.model,
        "input": [item for message in prompt.messages for item in _items(message)],
        # Unlike Chat, Responses makes a schema strict unless it is told not to.
        "tools": [{"type": "function", "strict": False} | function for function in _functions(prompt)],
        "tool_choice": _flat(options.pop("tool_choice", None)),
        "text": _present({"format": form, "verbosity": options.pop("verbosity", None)}),
        "reasoning": _present({"effort": options.pop("reasoning_effort", None)}),
        "max_output_tokens": limits[0] or limits[1] or prompt.max_tokens,
        "include": ["reasoning.encrypted_content"],
    }
    return {**_present(fields), "store": False, **options}


def _present(fields: Body) -> Body:
    return {key: value for key, value in fields.items() if value}


def _flat(choice: Json) -> Json:
    """Turn Chat's `{type: T, T: {...}}` into Responses' `{type: T, ...}`."""
    kind = text(mapping(choice).get("type"))
    return {"type": kind} | mapping(choice[kind]) if kind in mapping(choice) else choice


def _schema(prompt: Prompt) -> Body:
    return {"name": "reply", "strict": True, "schema": prompt.schema}


def _functions(prompt: Prompt) -> list[Body]:
    return [
        {"name": tool.name, "description": tool.description, "parameters": parameters_of(tool)}
        for tool in prompt.tools
    ]


def _with_rule(messages: list[Body], rule: str) -> list[Body]:
    """Add to the system prompt. Some servers take only one."""
    if messages and messages[0].get("role") == "system" and text(messages[0].get("content")):
        return [messages[0] | {"content": f"{messages[0]['content']}\n\n{rule}"}, *messages[1:]]
    return [{"role": "system", "content": rule}, *messages]


def _items(message: Body) -> Iterator[Body]:
    role, content = message.get("role"), message.get("content")
    if OUTPUT_ITEMS in message:
        yield from message[OUTPUT_ITEMS]
    elif role == "tool":
        yield {
            "type": "function_call_output",
            "call_id": message.get("tool_call_id"),
            "output": as_text(content),
        }
    else:
        if role == "assistant" and not isinstance(content, str):
            content = "".join(text(part.get("text")) for part in objects(content))
        if content or role != "assistant":
            parts = content if isinstance(content, str) else list(map(_part, objects(content)))
            yield {"role": role, "content": parts}
        for call in objects(message.get("tool_calls")):
            function = mapping(call.get("function"))
            named = {"name": function.get("name"), "arguments": as_text(function.get("arguments"))}
            yield {"type": "function_call", "call_id": call.get("id"), **named}


def _part(part: Body) -> Body:
    kind = part.get("type")
    if kind == "image_url":
        image = mapping(part.get("image_url"))
        url = image.get("url") or part.get("image_url")
        return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
    if kind == "file":
        return {"type": "input_file"} | mapping(part.get("file"))
    return {"type": "input_text", "text": part.get("text")} if kind == "text" else part
