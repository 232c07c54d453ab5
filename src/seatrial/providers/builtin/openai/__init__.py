"""OpenAI, and servers that are compatible with it."""

from collections.abc import Sequence

from seatrial.core.trace import Usage
from seatrial.providers.api import Body, Free, Reply, WireFormat, parameters_of
from seatrial.providers.base import HttpRequest, Prompt, ProviderApi, Request
from seatrial.providers.builtin.openai.chat import CHAT
from seatrial.providers.builtin.openai.responses import RESPONSES
from seatrial.providers.decoding import count, mapping, objects, text

_ACCOUNT_HEADERS = {"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project"}
_BETA_HEADERS = ("openai-beta", "anthropic-beta")  # Compatible servers in front of Claude read the second.


class _Embeddings(WireFormat):
    generates = False

    def read(self, body: Body) -> Reply:
        raw = body.get("usage")
        tokens = count(mapping(raw).get("prompt_tokens"))
        usage = Usage(input=tokens) if tokens else None
        return Reply(text(body.get("model")), usage=usage, raw_usage=raw)


class OpenAI(ProviderApi):
    base_url_variables = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
    key_variable = "OPENAI_API_KEY"
    default_url = "https://api.openai.com/v1"
    base_path = "/v1"
    routes = {
        "POST /chat/completions": CHAT,
        "POST /responses": RESPONSES,
        "POST /responses/compact": RESPONSES,
        "POST /responses/input_tokens": Free("openai-token-count"),
        "POST /embeddings": _Embeddings("openai-embeddings"),
        "POST /moderations": Free("openai-moderations"),
        "GET /models": Free("openai-models"),
    }
    # Otherwise the Agents SDK calls a fixed address that the sandbox cannot reach.
    agent_variables = {"OPENAI_AGENTS_DISABLE_TRACING": "1"}
    passed_headers = (*_BETA_HEADERS, "anthropic-version")
    composes_images = True
    price_name = "openai"

    async def sign(self, request: HttpRequest, key: str) -> None:
        await super().sign(request, key)
        for variable, header in _ACCOUNT_HEADERS.items():
            if value := self.environ.get(variable):
                request.headers[header] = value

    def variant(self, request: Request) -> Body:
        return {name: request.headers[name] for name in _BETA_HEADERS if name in request.headers}

    def compose(self, prompt: Prompt) -> Request:
        functions = [
            {"name": tool.name, "description": tool.description, "parameters": parameters_of(tool)}
            for tool in prompt.tools
        ]
        schema = {"name": "reply", "strict": True, "schema": prompt.schema}
        fields = {
            "model": prompt.model,
            "messages": list(prompt.messages),
            "tools": [{"type": "function", "function": function} for function in functions],
            "response_format": prompt.schema and {"type": "json_schema", "json_schema": schema},
            "max_completion_tokens": prompt.max_tokens,
        }
        body = {key: value for key, value in fields.items() if value}
        return self.request("/chat/completions", {**body, **prompt.options})

    def compose_embeddings(self, model: str, texts: Sequence[str]) -> Request:
        return self.request("/embeddings", {"model": model, "input": list(texts), "encoding_format": "float"})

    def read_embeddings(self, body: Body) -> list[list[float]]:
        rows = sorted(objects(body.get("data")), key=lambda row: count(row.get("index")))
        return [row["embedding"] for row in rows if isinstance(row.get("embedding"), list)]


API = OpenAI
