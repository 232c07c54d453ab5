"""Translate what OpenInference, OpenLLMetry, Vercel's AI SDK and Google's ADK write to the GenAI conventions."""

import ast
import re
from contextlib import suppress

import msgspec

from seatrial.core.base import Json, as_text
from seatrial.providers.decoding import decode, mapping, parse_if_json
from seatrial.providers.spans.payloads import messages_in

_ARGUMENTS, _RESULT = "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"
_OPENINFERENCE = {
    "TOOL": (
        "execute_tool",
        {"tool.name": "gen_ai.tool.name", "input.value": _ARGUMENTS, "output.value": _RESULT},
    ),
    "LLM": (
        "chat",
        {
            "llm.model_name": "gen_ai.request.model",
            "llm.system": "gen_ai.system",
            "llm.finish_reason": "gen_ai.response.finish_reasons",
            "llm.cost.total": "gen_ai.usage.cost",
            "llm.token_count.prompt": "gen_ai.usage.input_tokens",
            "llm.token_count.completion": "gen_ai.usage.output_tokens",
            "llm.token_count.prompt_details.cache_read": "gen_ai.usage.cache_read.input_tokens",
            "llm.token_count.prompt_details.cache_write": "gen_ai.usage.cache_write.input_tokens",
            "llm.token_count.completion_details.reasoning": "gen_ai.usage.reasoning.output_tokens",
        },
    ),
}
_OPENINFERENCE_MESSAGE = re.compile(r"llm\.(input|output)_messages\.(\d+)\.message\.(.+)")
_OPENLLMETRY_TOOL = {
    "traceloop.entity.name": "gen_ai.tool.name",
    "traceloop.entity.input": _ARGUMENTS,
    "traceloop.entity.output": _RESULT,
}
_VERCEL_TOOL = {
    "ai.toolCall.name": "gen_ai.tool.name",
    "ai.toolCall.id": "gen_ai.tool.call.id",
    "ai.toolCall.args": _ARGUMENTS,
    "ai.toolCall.result": _RESULT,
}
_ADK = "gcp.vertex.agent."
_ADK_TOOL = {f"{_ADK}tool_call_args": _ARGUMENTS, f"{_ADK}tool_response": _RESULT}
_LONGEST_LITERAL = 1_000_000


def translated(attributes: dict[str, Json]) -> dict[str, Json]:
    """Add GenAI attributes for a span's other ones. Those that it has already are kept."""
    if dialect := _OPENINFERENCE.get(as_text(attributes.get("openinference.span.kind")).upper()):
        operation, names = dialect
        added = {"gen_ai.operation.name": operation} | _renamed(attributes, names) | _messages(attributes)
        return added | attributes
    if attributes.get("traceloop.span.kind") == "tool":
        return _unwrapped(_renamed(attributes, _OPENLLMETRY_TOOL) | attributes)
    if "ai.prompt.messages" in attributes:
        return _vercel_messages(attributes) | attributes
    if f"{_ADK}llm_request" in attributes:
        return _from_adk(attributes)
    return _renamed(attributes, _VERCEL_TOOL) | attributes if "ai.toolCall.name" in attributes else attributes


def exchange(request: Json, reply: Json) -> dict[str, Json]:
    """Return the attributes for a request and a reply that are in any framework's form."""
    return {
        "gen_ai.input.messages": messages_in(request, "user"),
        "gen_ai.output.messages": messages_in(reply, "assistant"),
    }


def stated_exchange(attributes: dict[str, Json]) -> dict[str, Json]:
    """Return the attributes for the input and output of an OpenInference or OpenLLMetry agent, if it has an output."""
    kind = as_text(attributes.get("openinference.span.kind") or attributes.get("traceloop.span.kind")).lower()
    asked, said = (
        attributes.get(f"{each}.value", attributes.get(f"traceloop.entity.{each}"))
        for each in ("input", "output")
    )
    return exchange(asked, said) if kind in ("agent", "chain", "workflow") and said is not None else {}


def _vercel_messages(attributes: dict[str, Json]) -> dict[str, Json]:
    said = attributes.get("ai.response.text", attributes.get("ai.response.object"))
    calls = parse_if_json(attributes.get("ai.response.toolCalls"))
    reply = {"role": "assistant", "content": said, "tool_calls": calls}
    return exchange(attributes["ai.prompt.messages"], reply if said is not None or calls else None)


def _from_adk(attributes: dict[str, Json]) -> dict[str, Json]:
    """ADK writes `{}` where content is switched off, and one more span that sums up parallel calls."""
    if as_text(attributes.get("gen_ai.tool.name")).startswith("(merged"):
        return {}
    if "gen_ai.tool.name" in attributes:
        recorded = attributes.get(f"{_ADK}tool_response") != "{}"
        return _renamed(attributes, _ADK_TOOL) | attributes if recorded else attributes
    request, reply = (
        mapping(parse_if_json(attributes.get(f"{_ADK}llm_{each}"))) for each in ("request", "response")
    )
    return exchange(request.get("contents"), reply.get("content")) | attributes


def _renamed(attributes: dict[str, Json], names: dict[str, str]) -> dict[str, Json]:
    return {ours: attributes[theirs] for theirs, ours in names.items() if theirs in attributes}


def _messages(attributes: dict[str, Json]) -> dict[str, Json]:
    """Give OpenInference's messages the numbered names, such as `gen_ai.prompt.0.role`."""
    found: dict[str, Json] = {}
    for key, value in attributes.items():
        if match := _OPENINFERENCE_MESSAGE.fullmatch(key):
            message = f"gen_ai.{'prompt' if match[1] == 'input' else 'completion'}.{match[2]}"
            if not match[3].endswith(".message_content.text"):
                field = match[3].replace(".tool_call.", ".").replace("function_call_", "function_call.")
                found[f"{message}.{field.removesuffix('_json')}"] = value
            elif (
                f"{key.removesuffix(match[3])}content" not in attributes
            ):  # The text may also be there whole.
                found[f"{message}.content"] = found.get(f"{message}.content", "") + as_text(value)
    return found


def _unwrapped(attributes: dict[str, Json]) -> dict[str, Json]:
    """Take a tool's own arguments and result out of OpenLLMetry's record of the callback or function."""
    given = mapping(parse_if_json(attributes.get(_ARGUMENTS)))
    if "input_str" in given and "kwargs" in given:
        inputs = given.get("inputs")
        attributes[_ARGUMENTS] = (
            inputs if isinstance(inputs, dict) else python_literal(as_text(given["input_str"]))
        )
        attributes.setdefault("gen_ai.tool.call.id", mapping(given["kwargs"]).get("tool_call_id"))
    elif given.keys() == {"args", "kwargs"}:
        # Positional arguments have no names, so they stay a list, which no check takes for named ones.
        attributes[_ARGUMENTS] = [given["args"], given["kwargs"]] if given["args"] else given["kwargs"]
    returned = mapping(parse_if_json(attributes.get(_RESULT)))
    if returned.keys() == {"output", "kwargs"}:
        output = returned["output"]
        is_message = mapping(output).get("type") == "constructor"
        attributes[_RESULT] = mapping(output.get("kwargs")).get("content") if is_message else output
    return attributes


def python_literal(text: str) -> Json:
    """Read the `str()` of a Python dictionary. Any other text is unchanged."""
    if text.startswith("{") and len(text) < _LONGEST_LITERAL:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return decode(msgspec.json.encode(ast.literal_eval(text)))
    return text
