"""Read what an agent put in its model requests: system prompts, messages, retrieved documents and images."""

import re
from collections.abc import Iterator, Sequence

from seatrial.core.attachments import PDF
from seatrial.core.base import Json, as_text
from seatrial.core.trace import ModelCall
from seatrial.providers.decoding import mapping, text

_MOST_IMAGES = 100
_NOT_A_PROMPT = re.compile(r"embed|token-count|moderation|-models$")
SYSTEM_FIELDS = ("system", "instructions", "systemInstruction", "system_instruction")
MESSAGE_FIELDS = ("messages", "input", "contents", "prompt", "documents")
_RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output")
_MODELS_OWN = re.compile(r"reasoning|compaction|(redacted_)?thinking|\w*tool_use|\w+_call|item_reference")
_MODELS_OWN_KEYS = {"functionCall", "function_call", "toolUse", "reasoningContent", "cachePoint", "thought"}
_ATTACHMENTS = ("image", "input_image", "image_url", "file", "input_file", "input_audio", "document", "blob")
_ATTACHMENT_KEYS = ("inlineData", "inline_data", "fileData", "file_data", "image", "document", "video")
_IMAGE_URL = re.compile(r"data:image/(png|jpeg|gif|webp);base64,|https?://")


class Attachments:
    """Collects a trial's images and PDFs, and leaves a numbered mark where each stood."""

    def __init__(self) -> None:
        self.images: dict[str, int] = {}
        """The number of each, by its URL."""
        self.missing = ""
        """Why something that the agent's model was given cannot be shown to a judge."""

    def marked(self, value: Json, *, only_images: bool = False) -> Json:
        """Return `value` with a mark in place of each image or other attachment."""
        if isinstance(value, list | tuple):
            return [self.marked(each, only_images=only_images) for each in value]
        if isinstance(value, str) and value.startswith("data:image/") and _IMAGE_URL.match(value):
            return self._image(value)
        if not isinstance(value, dict):
            return value
        if (url := _url_of(value)) and _IMAGE_URL.match(url):
            return self._image(url)
        if url and url.startswith(f"data:{PDF};base64,") and not only_images:
            return self._image(url)
        if url is None or only_images:
            return {key: self.marked(each, only_images=only_images) for key, each in value.items()}
        self.missing = (
            "the agent's model was given an attachment that a judge cannot be shown. Send text, a PDF as data, "
            "or a PNG, JPEG, GIF or WebP image as data or a URL, or else give this case fixed checks and no judge"
        )
        return "[an attachment]"

    def _image(self, url: str) -> str:
        number = self.images.setdefault(url, len(self.images) + 1)
        if number > _MOST_IMAGES:
            self.missing = f"the trial has more than {_MOST_IMAGES} images, which is too many for a judge"
        return f"[{kind_of_url(url)} {number}]"


def kind_of_url(url: str) -> str:
    return "document" if url.startswith(f"data:{PDF};") else "image"


def _url_of(part: dict[str, Json]) -> str | None:
    """Return an image part's URL, "" for an attachment of another kind, or None for what is no attachment."""
    kind = part.get("type")
    if kind in ("image_url", "input_image", "computer_screenshot"):
        return text(mapping(part.get("image_url")).get("url") or part.get("image_url"))
    if kind in ("file", "input_file", "input_audio"):
        held = mapping(part.get(kind)) or part
        return (
            text(held.get("file_data"))
            if held.keys() & {"file_id", "file_data", "file_url", "data"}
            else None
        )
    inner = next((part[key] for key in _ATTACHMENT_KEYS if isinstance(part.get(key), dict)), None)
    holder = part if kind in _ATTACHMENTS else inner or {}
    source = mapping(holder.get("source")) or holder
    if source.get("type") in ("url", "file"):
        return text(source.get("url")) if kind == "image" else ""
    media: Json = next(
        (source[key] for key in ("media_type", "mimeType", "mime_type") if key in source), None
    )
    if "bytes" in source and "format" in holder:
        media = PDF if holder["format"] == "pdf" else f"image/{holder['format']}"
        return f"data:{media};base64,{source['bytes']}"
    if media is None or source.get("type") == "text":
        return "" if "s3Location" in source else None
    if data := text(source.get("data") or source.get("content")):
        return f"data:{media};base64,{data}"
    return "" if source.keys() & {"fileUri", "file_uri"} else None


def prompted(calls: Sequence[ModelCall], attachments: Attachments) -> list[tuple[str, str]]:
    """Return the role and text of all that the agent gave its models, each text once."""
    found: dict[str, str] = {}
    earlier: dict[str, list[Json]] = {}
    for call in calls:
        if _NOT_A_PROMPT.search(call.api):
            continue
        request = call.request if isinstance(call.request, dict) else {"messages": call.request}
        if "omitted_bytes" in request:
            attachments.missing = (
                "the agent's model requests were too large to keep, so no judge can read them"
            )
        for field in (*SYSTEM_FIELDS, *MESSAGE_FIELDS):
            value = request.get(field)
            items = value if isinstance(value, list) else [value]
            # Each request repeats the history, which need be read only once.
            before, earlier[field] = earlier.get(field, []), items
            new = items[len(before) :] if items[: len(before)] == before else items
            for role, said in texts_in(attachments.marked(new), "user"):
                # Google's SDK gives a system instruction the role `user`.
                found.setdefault(said, "system" if field in SYSTEM_FIELDS else role)
    return [(role, said) for said, role in found.items()]


def texts_in(value: Json, role: str) -> Iterator[tuple[str, str]]:
    """Yield the role and text of each part of some messages, leaving out a model's calls and reasoning."""
    if isinstance(value, list | tuple):
        for each in value:
            yield from texts_in(each, role)
    elif not isinstance(value, dict):
        if value is not None and (said := as_text(value)).strip():
            yield role, said
    elif "role" in value:
        yield from texts_in(value.get("content", value.get("parts")), text(value["role"]))
    elif (kind := text(value.get("type"))) in _RESULTS:
        yield from texts_in(value.get("content", value.get("output")), "tool")
    elif isinstance(value.get("text"), str) and not value.get("thought"):
        yield from texts_in(value["text"], role)
    elif "parts" in value or kind == "text":
        yield from texts_in(value.get("parts", value.get("content")), role)
    elif not (_MODELS_OWN.fullmatch(kind) or value.keys() & _MODELS_OWN_KEYS):
        yield role, as_text(value)
