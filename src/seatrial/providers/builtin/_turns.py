"""Helpers for composing a request to an API whose turns must alternate, starting with the user's."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from seatrial.core.attachments import PDF
from seatrial.core.base import Json
from seatrial.core.trace import RequestedCall
from seatrial.providers.api import Body, requested_call, text_of
from seatrial.providers.decoding import mapping, objects, text

_OPENING = {"role": "user", "content": "(The conversation starts.)"}


def alternating(
    messages: Sequence[Body], parts_of: Callable[[Body], list[Body]]
) -> tuple[str, list[tuple[bool, list[Body]]]]:
    """Return the system prompt, and for each turn whether it is the model's, and its parts."""
    system: list[str] = []
    turns: list[tuple[bool, list[Body]]] = []
    for message in messages:
        is_models = message.get("role") == "assistant"
        if message.get("role") in ("system", "developer"):
            system.append(text_of(message.get("content")))
        elif turns and turns[-1][0] == is_models:
            turns[-1][1].extend(parts_of(message))
        elif parts := parts_of(message):
            turns.append((is_models, [*parts]))
    if not turns or turns[0][0]:
        turns.insert(0, (False, parts_of(_OPENING)))
    return "\n\n".join(filter(str.strip, system)), turns


def content_parts(message: Body, image: Callable[[str], Body]) -> Iterator[Body]:
    """Yield a message's texts as `{"text": ...}`, but for blank ones, which are refused, and its images and PDFs."""
    content = message.get("content")
    for part in [{"text": content}] if isinstance(content, str) else objects(content):
        if part.get("type") == "image_url":
            yield image(text(mapping(part.get("image_url")).get("url") or part.get("image_url")))
        elif url := pdf_in(part):
            yield image(url)
        elif "text" not in part:
            yield part
        elif text(part["text"]).strip():
            yield {"text": part["text"]}


def pdf_in(part: Body) -> str | None:
    """Return the `data:` URL of a `file` part that holds a PDF."""
    url = text(mapping(part.get("file")).get("file_data"))
    return url if part.get("type") == "file" and url.startswith(f"data:{PDF};") else None


def inline_data(url: str) -> tuple[str, str] | None:
    """Return the media type and base64 text of a `data:` URL."""
    media_type, is_data, data = url.removeprefix("data:").partition(";base64,")
    return (media_type, data) if is_data else None


def calls_in(message: Body) -> Iterator[RequestedCall]:
    for each in objects(message.get("tool_calls")):
        function = mapping(each.get("function"))
        yield requested_call(each.get("id"), function.get("name"), function.get("arguments"))


def with_options(body: Body, options: Mapping[str, Json], holder: str, moved: Mapping[str, str]) -> Body:
    """Add the user's options. Those in `moved` go into `holder` under the API's name, and a null removes a field."""
    settings = mapping(body.get(holder)) | mapping(options.get(holder))
    for name in (name for name in options if name in moved):
        settings[moved[name]] = options[name]
    if isinstance(settings.get("stopSequences"), str):
        settings["stopSequences"] = [settings["stopSequences"]]
    fields = body | {name: value for name, value in options.items() if name not in moved}
    fields[holder] = {name: value for name, value in settings.items() if value is not None}
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


SAMPLING = {
    "temperature": "temperature",
    "top_p": "topP",
    "topP": "topP",
    "stop": "stopSequences",
    "stop_sequences": "stopSequences",
    "stopSequences": "stopSequences",
}
"""Options that other APIs take at the top of a request, by their names within Google's and Bedrock's settings."""
