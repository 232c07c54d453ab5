"""Google's Gemini API."""

from collections.abc import Mapping, Sequence
from urllib.parse import quote

from seatrial.providers.api import Free
from seatrial.providers.base import HttpRequest, Prompt, Request, is_placeholder
from seatrial.providers.builtin.gemini.composing import content_request
from seatrial.providers.builtin.gemini.google import GEMINI_URL, GoogleApi, model_routes
from seatrial.providers.builtin.openai import OpenAI

_VERSION = "/v1beta"
_GENERAL_KEY = "GOOGLE_API_KEY"
_COMPATIBLE = f"{_VERSION}/openai"


class Gemini(GoogleApi):
    base_url_variables = (GEMINI_URL, "GEMINI_API_BASE")
    key_variable = "GEMINI_API_KEY"
    key_aliases = ("GOOGLE_GENERATIVE_AI_API_KEY", _GENERAL_KEY)
    default_url = "https://generativelanguage.googleapis.com"
    keeps_keys = True
    routes = {
        **model_routes("/{version}/models/{model}", retriever="file_search"),
        **{
            f"POST {_COMPATIBLE}{path}": OpenAI.routes[f"POST {path}"]
            for path in ("/chat/completions", "/embeddings")
        },
        "GET /{version}/models": Free("gemini-models"),
        "GET /{version}/models/{model}": Free("gemini-models"),
    }

    async def sign(self, request: HttpRequest, key: str) -> None:
        if request.call and request.call.path.startswith(_COMPATIBLE):
            await super().sign(request, key)
        elif key:
            request.headers["x-goog-api-key"] = key

    def secrets(self) -> Sequence[str]:
        return [*super().secrets(), *(self.environ.get(name, "").strip() for name in self.key_aliases)]

    def agent_environment(self, given: Mapping[str, str]) -> dict[str, str]:
        variables = super().agent_environment(given)
        if _GENERAL_KEY in given and not is_placeholder(given[_GENERAL_KEY]):
            del variables[_GENERAL_KEY]  # Google's other services read it too.
        return variables

    def agent_addresses(self, given: Mapping[str, str]) -> dict[str, str]:
        addresses = super().agent_addresses(given) | {"GEMINI_API_BASE": self.gateway_path + _VERSION}
        if self._is_switched_to_vertex(given):
            del addresses[GEMINI_URL]
        return addresses

    def compose(self, prompt: Prompt) -> Request:
        return self.request(f"{_path_of(prompt.model)}:generateContent", content_request(prompt))

    def compose_embeddings(self, model: str, texts: Sequence[str]) -> Request:
        name = f"models/{model.removeprefix('models/')}"
        requests = [{"model": name, "content": {"parts": [{"text": each}]}} for each in texts]
        return self.request(f"{_path_of(model)}:batchEmbedContents", {"requests": requests})

    def embeds_at_once(self, model: str) -> int:
        return 100


def _path_of(model: str) -> str:
    return f"{_VERSION}/models/{quote(model.removeprefix('models/'), safe='')}"


API = Gemini
