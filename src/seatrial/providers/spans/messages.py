"""Read a span's input and output messages, under current and older GenAI attribute names."""

import re

from seatrial.core.base import Json, as_text
from seatrial.core.trace import RequestedCall
from seatrial.providers.api import Body, requested_call
from seatrial.providers.decoding import decode, mapping, objects, parse_if_json
from seatrial.providers.genai import genai_message, text_message
from seatrial.providers.spans.otlp import Attributes, Span

_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_NUMBERED = re.compile(r"(\d{1,9})\.(.+)")


def input_messages(span: Span) -> list[Body]:
    events = [
        {"role": found[1]} | _decoded(attributes)
        for name, attributes in span.events
        if (found := _MESSAGE_EVENT.fullmatch(name))
    ]
    return _messages(span, "gen_ai.input.messages", "gen_ai.prompt", "user") or list(
        map(genai_message, events)
    )


def output_messages(span: Span) -> list[Body]:
    choices = [_decoded(attributes) for name, attributes in span.events if name == "gen_ai.choice"]
    messages = (_choice(each) for each in choices)
    return _messages(span, "gen_ai.output.messages", "gen_ai.completion", "assistant") or list(messages)


def parts_of(messages: list[Body], kind: str) -> list[Body]:
    return [part for message in messages for part in message["parts"] if part.get("type") == kind]


def text_in(messages: list[Body]) -> str | None:
    """Join the text of the messages. Returns None if it was not recorded."""
    texts = [part.get("content") for part in parts_of(messages, "text")]
    return None if not messages or None in texts else "".join(map(as_text, texts))


def since_question(messages: list[Body]) -> list[Body]:
    """Return the messages after the user's last text."""
    asked = (at for at, each in enumerate(messages, 1) if each["role"] == "user" and text_in([each]))
    return messages[max(asked, default=0) :]


def calls_in(messages: list[Body]) -> list[RequestedCall]:
    """Return the requested tool calls. A part that may be a call, and cannot be read, has no name."""
    parts = (part for message in messages for part in message["parts"])
    return [
        requested_call(as_text(part.get("id")), part.get("name"), part.get("arguments"))
        for part in parts
        if part.get("type") == "tool_call" or not part.get("type")
    ]


def stop_reasons(span: Span) -> list[str]:
    """Return why the model stopped, from wherever the span says it."""
    stated = span.get("gen_ai.response.finish_reasons", "gen_ai.completion.0.finish_reason")
    reasons = stated if isinstance(stated, list) else [stated]
    reasons = [*reasons, *(message.get("finish_reason") for message in output_messages(span))]
    return [as_text(each) for each in reasons if each]


def tool_arguments(span: Span) -> Json:
    return parse_if_json(span.get("gen_ai.tool.call.arguments", "tool_arguments"))


def _messages(span: Span, name: str, old_name: str, role: str) -> list[Body]:
    holders = [span.attributes, *(attributes for _, attributes in span.events)]
    value = next((each[key] for each in holders for key in (name, old_name) if each.get(key)), None)
    if value is None:
        return [
            genai_message({"role": role} | _with_calls(each)) for each in _numbered(span.attributes, old_name)
        ]
    if isinstance(value, str):
        if not re.match(r"\s*(\[\s*[{\]]|\{)", value):
            return [text_message(role, value)]
        try:
            value = decode(value.encode())
        except ValueError:
            raise ValueError(
                f"The messages of span {span.name!r} are not whole JSON. If they were cut short, "
                "raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT."
            ) from None
    if isinstance(value, dict):
        value = value.get("messages") or value.get("choices") or [value]
    return [_choice({"role": role} | each) for each in objects(value)]


def _choice(choice: Body) -> Body:
    message = choice.get("message", choice)
    if not isinstance(message, dict):
        message = {"content": message}
    reason = {"finish_reason": choice.get("finish_reason") or choice.get("stop_reason")}
    return genai_message({"tool_calls": choice.get("tool_calls")} | message) | reason


def _decoded(attributes: Attributes) -> Body:
    """Return the fields of a message that was recorded as a span event."""
    body = mapping(parse_if_json(attributes.get("gen_ai.event.content"))) or attributes
    return body | {key: parse_if_json(body[key]) for key in ("message", "tool_calls") if key in body}


def _numbered(attributes: Attributes, prefix: str) -> list[Attributes]:
    """Rebuild a list that was flattened to attribute names such as `gen_ai.prompt.0.role`."""
    entries: dict[int, Attributes] = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}.") and (found := _NUMBERED.fullmatch(key, len(prefix) + 1)):
            entries.setdefault(int(found[1]), {})[found[2].removeprefix("function.")] = value
    return [entries[number] for number in sorted(entries)]


def _with_calls(message: Attributes) -> Body:
    calls = _numbered(message, "tool_calls")
    if "function_call.name" in message:
        calls.append({key: message.get(f"function_call.{key}") for key in ("name", "arguments")})
    return message | {"tool_calls": calls}
