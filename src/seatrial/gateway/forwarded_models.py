"""Recognise a model call among the requests that `forward_to` sent to a real server, and record it as one."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from msgspec.structs import replace

from seatrial.core.trace import Gap
from seatrial.gateway.http import Exchange
from seatrial.gateway.recorder import TrialRecorder
from seatrial.gateway.relay import RelayedCall
from seatrial.providers.api import Body, Reply, WireFormat
from seatrial.providers.base import NOT_RELAYED, Request
from seatrial.providers.call import Answer
from seatrial.providers.decoding import decode_or_text, mapping, objects, text
from seatrial.providers.provider import Provider

_UNKNOWN = WireFormat("unknown")
_MODEL_PATH = re.compile(
    r"/chat/completions$|:(stream)?(generateContent|rawPredict)$|/model/.+/(converse|invoke)[\w-]*$",
    re.IGNORECASE,
)
_MODEL_REPLY = re.compile(
    rb'(?<!\\)"(?:(?:prompt|completion|input|output|generated)(?:text)?_?token(?:s|count)|(?:prompt_)?eval_count'
    rb'|tokens_predicted)"\s*:\s*\d|(?<!\\)"(?:finish_?reason|tool_?calls|tool_?use|function_?call|generated_text)"\s*:',
    re.IGNORECASE,
)
_SETTINGS = re.compile(
    r"(max|num)_?(new|output|completion)?_?tokens\w*|top_?p|(generation|inference)_?config"
)


def note_model_call(
    tool: str, url: str, exchange: Exchange, answer: Answer, sent_at_ms: float, recorder: TrialRecorder
) -> None:
    """Add a model call to the trace if a forwarded request was one. If it cannot be read, record that gap."""
    body, path = mapping(decode_or_text(exchange.body)), urlsplit(url).path.rstrip("/")
    if exchange.method != "POST" or answer.status >= 300:
        return
    if not (_MODEL_PATH.search(path) or _asks_a_model(body) or _MODEL_REPLY.search(answer.body)):
        return
    providers = recorder.upstream.providers
    if known := _read_as_known(providers, path, body, answer):
        provider, request, answer.reply = known
    else:
        provider = next(iter(providers.values()))
        request = Request(provider.api, _UNKNOWN, text(body.get("model")) or tool, path, body, "", {})
        reason = (
            f"The tool {tool!r} forwards to what looks like a model, in a format that Seatrial cannot read, so its "
            "cost and the tool calls that it asked for are unknown. Reach it as a provider in place of "
            "`forward_to`, as with `providers: {NAME: {api: file.py:Class}}`."
        )
        recorder.observe(Gap("transcript", reason))
    provider.charge(request, answer)
    call = RelayedCall(exchange, recorder, request)
    call.step = replace(call.step, forwarded=True)
    try:
        call.record(answer, ours=True)
    finally:
        call.sent_at_ms = sent_at_ms
        call.close()


def _asks_a_model(body: Body) -> bool:
    """Whether there is both a prompt and a model or its settings. A chat log or a car's `model` alone is not."""
    turns = objects(body.get("messages")) or objects(body.get("contents"))
    has_prompt = any("role" in each or "parts" in each for each in turns) or "prompt" in body
    settings = [*body, *mapping(body.get("parameters")), *mapping(body.get("options"))]
    if any(_SETTINGS.fullmatch(key.lower()) for key in settings):
        return has_prompt or bool(body.keys() & {"model", "input", "inputs", "message"})
    return has_prompt and bool(body.keys() & {"model", "tools", "temperature"})


def _read_as_known(
    providers: Mapping[str, Provider], path: str, body: Body, answer: Answer
) -> tuple[Provider, Request, Reply] | None:
    for provider, request, by_path in _readings(providers, path, body):
        reply = _read(request.format, answer)
        if reply.error is None and (reply.text or reply.requested or (by_path and reply.usage)):
            return provider, request, reply
    return None


def _readings(
    providers: Mapping[str, Provider], path: str, body: Body
) -> Iterator[tuple[Provider, Request, bool]]:
    """Yield the request in each format whose route ends the path, and then in every other format."""
    for start in re.finditer("/", path):
        for provider in providers.values():
            if (request := provider.api.request(path[start.start() :], body)).format is not NOT_RELAYED:
                yield provider, request, True
    # A reseller's prices hold only at its own routes.
    for provider in (each for each in providers.values() if not each.api.resells):
        for each in provider.api.routes.values():
            if each.generates:
                yield (
                    provider,
                    Request(provider.api, each, text(body.get("model")), path, body, "", {}),
                    False,
                )


def _read(wire_format: WireFormat, answer: Answer) -> Reply:
    if wire_format.stream_type not in answer.headers.get("content-type", ""):
        return wire_format.read_whole(answer.status, answer.body)
    stream = wire_format.stream()
    stream.feed(answer.body)
    return wire_format.read_stream(stream, cut=False)
