"""OpenAI, and servers that are compatible with it."""

from collections.abc import Iterable, Mapping, Sequence

from seatrial.core.trace import Usage
from seatrial.providers.api import Body, Free, Reply, WireFormat
from seatrial.providers.base import (
    NOT_RELAYED,
    PROXY_HEADERS,
    SERVED_MODEL_HEADER,
    Prompt,
    ProviderApi,
    Request,
    ToolNames,
)
from seatrial.providers.builtin.openai.chat import CHAT
from seatrial.providers.builtin.openai.composing import (
    chat_body,
    needs_responses,
    responses_body,
    workaround_for,
)
from seatrial.providers.builtin.openai.responses import RESPONSES
from seatrial.providers.decoding import count, mapping, objects, text

_CHAT = "/chat/completions"
_ACCOUNT_HEADERS = {"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project"}
_BETA_HEADERS = ("openai-beta", "anthropic-beta")  # Compatible servers in front of Claude read the second.


class _Embeddings(WireFormat):
    generates = False

    def read(self, body: Body) -> Reply:
        raw = body.get("usage")
        tokens = count(mapping(raw).get("prompt_tokens"))
        usage = Usage(input=tokens) if tokens else None
        return Reply(text(body.get("model")), usage=usage, raw_usage=raw)


class _NewConversation(Free):
    shareable = False  # Two agents would then add to one conversation.

    def hosted_tools(self, request: Body) -> Iterable[str]:
        return RESPONSES.hosted_tools({"input": request.get("items")})


class Compatible(ProviderApi):
    """OpenAI's API, without its address or account."""

    base_path = "/v1"
    routes: Mapping[str, WireFormat] = {
        "POST /chat/completions": CHAT,
        "POST /responses": RESPONSES,
        "POST /responses/compact": RESPONSES,
        "POST /responses/input_tokens": Free("openai-token-count"),
        "POST /conversations": _NewConversation("openai-conversations"),
        "POST /embeddings": _Embeddings("openai-embeddings"),
        "POST /moderations": Free("openai-moderations"),
        "GET /models": Free("openai-models"),
        "GET /models/{model}": Free("openai-models"),
    }
    passed_headers = (*_BETA_HEADERS, "anthropic-version", *PROXY_HEADERS)
    returned_headers: Sequence[str] = (SERVED_MODEL_HEADER,)
    composes_images = composes_pdfs = True
    tool_names = ToolNames(r"[a-zA-Z0-9_-]{1,64}", "at most 64 letters, digits, - and _")
    workarounds: frozenset[str] = frozenset()
    """Those that the host is known to need."""

    def request(
        self,
        path: str,
        body: Body | None,
        *,
        method: str = "POST",
        query: str = "",
        headers: Mapping[str, str] | None = None,
    ) -> Request:
        """The user's address may lack a `/v1` that the agent adds, or be the whole address of Chat.

        Either way the path is sent as the agent wrote it, so an address that is wrong still fails.
        """
        found = super().request(path, body, method=method, query=query, headers=headers)
        if found.format is NOT_RELAYED:
            # A replay may have no address.
            is_whole = not path and (self.endpoint.problem or self.endpoint.base_url.endswith(_CHAT))
            route = _CHAT if is_whole else path.removeprefix("/v1")
            found = super().request(route, body, method=method, query=query, headers=headers)
            found.path = path
        return found

    def variant(self, request: Request) -> Body:
        return {name: request.headers[name] for name in _BETA_HEADERS if name in request.headers}

    def own_request(self, path: str, body: Body) -> Request:
        """Return a request of Seatrial's own, given its path at OpenAI."""
        return self.request(path, body)

    def compose(self, prompt: Prompt) -> Request:
        if "responses" in prompt.workarounds or needs_responses(prompt):
            return self.own_request("/responses", responses_body(prompt))
        return self.own_request(_CHAT, chat_body(prompt, prompt.workarounds | self.workarounds))

    def workaround(self, prompt: Prompt, complaint: str) -> str | None:
        return workaround_for(prompt, complaint)

    def reported_cost(self, reply: Reply) -> float | None:
        """OpenRouter routes one model to hosts with different prices, and says what it charged."""
        usage = mapping(reply.raw_usage)
        if "cost" not in usage or not (self.price_name == "openrouter" or self.claims("openrouter.ai")):
            return None
        costs = [usage["cost"]]
        if usage.get("is_byok"):  # The model's own host bills the user, and `cost` is only the fee.
            costs.append(mapping(usage.get("cost_details")).get("upstream_inference_cost"))
        return float(sum(costs)) if all(type(each) in (int, float) and each >= 0 for each in costs) else None

    def compose_embeddings(self, model: str, texts: Sequence[str]) -> Request:
        body = {"model": model, "input": list(texts), "encoding_format": "float"}
        return self.own_request("/embeddings", body)

    def read_embeddings(self, body: Body) -> list[list[float]]:
        rows = sorted(objects(body.get("data")), key=lambda row: count(row.get("index")))
        return [row["embedding"] for row in rows if isinstance(row.get("embedding"), list)]


class OpenAI(Compatible):
    base_url_variables = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
    key_variable = "OPENAI_API_KEY"
    default_url = "https://api.openai.com/v1"
    # Otherwise the Agents SDK calls a fixed address that the sandbox cannot reach.
    agent_variables = {"OPENAI_AGENTS_DISABLE_TRACING": "1"}
    price_name = "openai"

    def __init__(self, name: str, environ: Mapping[str, str]) -> None:
        super().__init__(name, environ)
        self.add_headers_from("OPENAI_CUSTOM_HEADERS", _ACCOUNT_HEADERS)


API = OpenAI
