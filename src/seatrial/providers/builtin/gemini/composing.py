"""Write Seatrial's own prompts as `generateContent` requests."""

from seatrial.core.base import as_text
from seatrial.providers.api import Body, parameters_of
from seatrial.providers.base import Prompt
from seatrial.providers.builtin._turns import (
    SAMPLING,
    alternating,
    calls_in,
    content_parts,
    inline_data,
    with_options,
)
from seatrial.providers.builtin.gemini.content import is_made_up
from seatrial.providers.decoding import mapping, objects, text

_SETTINGS = SAMPLING | {
    "max_tokens": "maxOutputTokens",
    "maxOutputTokens": "maxOutputTokens",
    "top_k": "topK",
    "topK": "topK",
    "seed": "seed",
    "thinkingConfig": "thinkingConfig",
}
_NO_SIGNATURE = "skip_thought_signature_validator"
"""What Google takes in place of a signature, for a call that its model did not make."""


def content_request(prompt: Prompt) -> Body:
    names: dict[str, str] = {}
    system, turns = alternating(prompt.messages, lambda message: _parts(message, names))
    functions = [
        {"name": tool.name, "description": tool.description, "parametersJsonSchema": parameters_of(tool)}
        for tool in prompt.tools
    ]
    body: Body = {
        "systemInstruction": system and {"parts": [{"text": system}]},
        "contents": [
            {"role": "model" if is_models else "user", "parts": parts} for is_models, parts in turns
        ],
        "tools": functions and [{"functionDeclarations": functions}],
        "generationConfig": {
            "maxOutputTokens": prompt.max_tokens,
            "responseMimeType": "application/json" if prompt.schema else None,
            "responseJsonSchema": prompt.schema,
        },
    }
    return with_options(body, prompt.options, "generationConfig", _SETTINGS)


def _parts(message: Body, names: dict[str, str]) -> list[Body]:
    """`names` collects the tool of each call id so far, since a result names its tool."""
    if message.get("role") == "tool":
        call_id = text(message.get("tool_call_id"))
        named = _naming(call_id, names.get(call_id) or text(message.get("name")) or call_id)
        return [{"functionResponse": named | {"response": {"output": as_text(message.get("content"))}}}]
    calls = list(calls_in(message))
    names.update((call.id, call.name) for call in calls)
    return objects(message.get("parts")) or [
        *content_parts(message, _image),
        *(
            {
                "functionCall": _naming(call.id, call.name) | {"args": mapping(call.args)},
                "thoughtSignature": _NO_SIGNATURE,
            }
            for call in calls
        ),
    ]


def _naming(call_id: str, name: str) -> Body:
    return {"name": name} if is_made_up(call_id, name) or not call_id else {"id": call_id, "name": name}


def _image(url: str) -> Body:
    if inline := inline_data(url):
        return {"inlineData": {"mimeType": inline[0], "data": inline[1]}}
    ending = url.partition("?")[0].rpartition(".")[2].lower()
    kind = ending if ending in ("png", "gif", "webp") else "jpeg"
    return {"fileData": {"mimeType": f"image/{kind}", "fileUri": url}}
