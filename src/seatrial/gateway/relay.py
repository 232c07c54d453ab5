"""Relays an agent's model calls to the provider, and records them."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from seatrial.core.errors import PlatformError
from seatrial.gateway.http import MAX_BODY, Exchange
from seatrial.gateway.recorder import TrialRecorder
from seatrial.gateway.relayed_call import RelayedCall
from seatrial.providers.api import EMBEDDINGS, Api, undated
from seatrial.providers.call import Answer, Request, refusal
from seatrial.providers.chat import CHAT
from seatrial.providers.decoding import decode_or_text
from seatrial.providers.messages import MESSAGES
from seatrial.providers.provider import Provider
from seatrial.providers.responses import RESPONSES

BASE_PATHS = {"openai": "/openai/v1", "anthropic": "/anthropic"}

# Nothing else may be done with the user's key: no files, batches, fine-tuning or administration.
_APIS = {
    "POST /openai/v1/chat/completions": CHAT,
    "POST /openai/v1/responses": RESPONSES,
    "POST /openai/v1/responses/compact": RESPONSES,
    "POST /openai/v1/responses/input_tokens": Api("openai-token-count", free=True),
    "POST /openai/v1/embeddings": EMBEDDINGS,
    "POST /openai/v1/moderations": Api("openai-moderations", free=True),
    "GET /openai/v1/models": Api("openai-models", free=True),
    "POST /anthropic/v1/messages": MESSAGES,
    "POST /anthropic/v1/messages/count_tokens": Api("anthropic-token-count", free=True),
    "GET /anthropic/v1/models": Api("anthropic-models", free=True),
}
_NOT_RELAYED = Api("")
_PASSED_HEADERS = ("accept", "user-agent", "anthropic-version", "anthropic-beta", "openai-beta", "x-api-key")

Source = Callable[[Provider, RelayedCall], Awaitable[Answer]]
"""Where answers come from: the provider, or a recording."""


async def live(provider: Provider, call: RelayedCall) -> Answer:
    return await provider.call(call.request, call)


class Relay:
    """The route to one provider."""

    def __init__(self, name: str, provider: Provider, source: Source) -> None:
        self._name = name
        self._provider = provider
        self._source = source

    async def __call__(self, exchange: Exchange, recorder: TrialRecorder) -> None:
        body = decode_or_text(exchange.body) if exchange.method != "GET" else None
        request = Request(
            provider=self._name,
            api=_APIS.get(f"{exchange.method} {exchange.path}", _NOT_RELAYED),
            path=exchange.path.removeprefix(BASE_PATHS[self._name]),
            body=body if isinstance(body, dict) else None,
            query=exchange.query,
            headers={name: exchange.headers[name] for name in _PASSED_HEADERS if name in exchange.headers},
        )
        call = RelayedCall(exchange, recorder, request)
        try:
            refused = self._refusal(exchange, request)
            answer = refused or await self._source(self._provider, call)
            call.record(answer, ours=refused is not None)
        except PlatformError as error:
            call.step = replace(call.step, error=str(error))
            raise
        finally:
            call.close()
        if not answer.streamed:
            # We have retried as far as is wise, so the SDK must not multiply the attempts.
            headers = (
                {**answer.headers, "x-should-retry": "false"} if answer.status >= 400 else answer.headers
            )
            await exchange.send(answer.status, answer.body, headers)
        elif not answer.cut:
            await exchange.end_stream()
        if self._provider.fatal and answer.reply.error:
            raise PlatformError(str(self._provider.fatal))

    def _refusal(self, exchange: Exchange, request: Request) -> Answer | None:
        if request.api is _NOT_RELAYED:
            message = f"Seatrial relays only inference, not {exchange.method} {request.path[:200]}."
            return refusal(request, 403, "permission_error", message)
        if exchange.too_large:
            return refusal(
                request, 413, "request_too_large", f"The request is larger than {MAX_BODY >> 20} MB."
            )
        if request.body is None and exchange.method != "GET":
            return refusal(request, 400, "invalid_request_error", "The request must be a JSON object.")
        allowed = self._provider.settings.hosted_tools
        for tool in request.api.hosted_tools(request.body or {}):
            if tool not in allowed and tool not in map(undated, allowed):
                message = (
                    f"The provider would run {tool[:200]!r} outside the sandbox. To allow that, "
                    f"list it under providers.{self._name}.hosted_tools in the suite."
                )
                return refusal(request, 403, "permission_error", message)
        return None
