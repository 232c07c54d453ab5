"""Gemini and Claude on Google Cloud's Vertex AI."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from urllib.parse import quote

from seatrial.core.errors import PlatformError
from seatrial.providers.api import Body, Free
from seatrial.providers.base import (
    PLACEHOLDER_KEY,
    Endpoint,
    HttpRequest,
    Prompt,
    Request,
    ToolNames,
    is_placeholder,
)
from seatrial.providers.builtin.anthropic import Anthropic, Messages
from seatrial.providers.builtin.gemini.composing import content_request
from seatrial.providers.builtin.gemini.google import (
    EMBEDDINGS,
    GEMINI_URL,
    VERTEX_SWITCHES,
    GoogleApi,
    model_routes,
)
from seatrial.providers.builtin.openai.chat import CHAT
from seatrial.providers.builtin.vertex.login import FILE_VARIABLE, Login, has_gcloud_login

_PROJECTS = ("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID", "VERTEXAI_PROJECT")
_LOCATIONS = ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION", "VERTEXAI_LOCATION")
_SWITCHES = (*VERTEX_SWITCHES, "CLAUDE_CODE_USE_VERTEX")
_EXPRESS_KEYS = ("GOOGLE_VERTEX_API_KEY", "GOOGLE_API_KEY")
_ANY_PROJECT = "seatrial-placeholder-project"
"""Stands for the user's project until a request is signed, so that a recording plays on any account."""
_PLACE = "/{version}/projects/{project}/locations/{location}"
_PRICED_BY_REGION = re.compile(r"claude-(?!3|(opus|sonnet)-4(-1)?(@|$))")
"""Claude from Sonnet 4.5 on. The price list has only the global endpoint's prices."""
_REGIONAL_FACTOR = 1.1
_PATH = re.compile(r"/([^/]+)(?:/projects/([^/]+)/locations/([^/]+))?(/.*)")
_HOST = re.compile(r"([a-z0-9-]+-)?aiplatform(\.(us|eu)\.rep)?\.googleapis\.com")
_TOKEN_HOST, _TOKEN_PATH = "oauth2.googleapis.com", "/token"
_PLACEHOLDER_LOGIN = os.path.join(os.path.dirname(__file__), "placeholder_login.json")
_CLAUDE = f"POST {_PLACE}/publishers/anthropic/models"
_MESSAGES = Messages("vertex-anthropic")


class Vertex(GoogleApi):
    base_url_variables = ("GOOGLE_VERTEX_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL")
    key_variable = "CLOUDSDK_AUTH_ACCESS_TOKEN"
    default_url = "https://aiplatform.googleapis.com"
    # Unless its base URL ends so, Python's google-genai leaves the whole path out of a request.
    base_path = "/aiplatform.googleapis.com"
    routes = {
        **model_routes(f"{_PLACE}/publishers/google/models/{{model}}", retriever="retrieval"),
        f"{_CLAUDE}/count-tokens:rawPredict": Free("vertex-token-count"),
        f"{_CLAUDE}/{{model}}:rawPredict": _MESSAGES,
        f"{_CLAUDE}/{{model}}:streamRawPredict": _MESSAGES,
        **model_routes("/{version}/publishers/google/models/{model}", retriever="retrieval"),
        **model_routes(f"{_PLACE}/endpoints/{{model}}", retriever="retrieval"),
        f"POST {_PLACE}/publishers/google/models/{{model}}:predict": EMBEDDINGS,
        "POST /{version}/publishers/google/models/{model}:predict": EMBEDDINGS,
        f"POST {_PLACE}/endpoints/openapi/chat/completions": CHAT,
    }
    passed_headers = ("anthropic-beta", "x-vertex-ai-llm-request-type", "x-vertex-ai-llm-shared-request-type")

    def __init__(self, name: str, environ: Mapping[str, str]) -> None:
        self._has_own_server = any(environ.get(each, "").strip() for each in self.base_url_variables)
        super().__init__(name, environ)
        is_set_up = self._first((*_PROJECTS, *_LOCATIONS, *_SWITCHES, FILE_VARIABLE))
        self.in_use = self.in_use or bool(is_set_up) or has_gcloud_login(environ)
        self._login = Login(environ, optional=self._has_own_server)
        if not any(self.endpoint.keys):
            self.key_variable = FILE_VARIABLE  # What a user is told to check.

    def secrets(self) -> Sequence[str]:
        return [*super().secrets(), self._first(_EXPRESS_KEYS)]

    def price_factor(self, request: Request) -> float:
        found = _PATH.fullmatch(request.path)
        location = (found and found[3]) or self._first(_LOCATIONS) or "global"
        return _REGIONAL_FACTOR if location != "global" and _PRICED_BY_REGION.match(request.model) else 1

    async def sign(self, request: HttpRequest, key: str) -> None:
        """Also fill in the user's project, and choose the host for the location."""
        assert request.call
        found = _PATH.fullmatch(request.call.path)
        assert found
        version, project, location, rest = found.groups()
        if project in (None, _ANY_PROJECT):
            project = self._first(_PROJECTS)
        location = location or self._first(_LOCATIONS) or "global"
        if not (project or key) and (express := self._first(_EXPRESS_KEYS)):
            request.headers["x-goog-api-key"] = express
        else:
            await (super().sign(request, key) if key else self._login.sign(request))
            if not (project := project or self._login.project) and not self._has_own_server:
                raise PlatformError(f"Set {_PROJECTS[0]} to the project in which to call Vertex.")
        place = f"/projects/{quote(project, safe='%:')}/locations/{quote(location)}" if project else ""
        endpoint = self.endpoint
        if project and not self._has_own_server:
            endpoint = replace(endpoint, base_url=f"https://{_host_for(location)}")
        request.url = endpoint.url(f"/{version}{place}{rest}", request.call.query)

    def agent_environment(self, given: Mapping[str, str]) -> dict[str, str]:
        """The agent's SDK finds a login with a placeholder for a token, and the user's location."""
        settings = {name: self.environ[name] for name in (*_LOCATIONS, *_SWITCHES) if self.environ.get(name)}
        variables = settings | dict.fromkeys(_PROJECTS, _ANY_PROJECT)
        variables |= {FILE_VARIABLE: _PLACEHOLDER_LOGIN, "NO_GCE_CHECK": "true"}
        return variables | {name: PLACEHOLDER_KEY for name in _EXPRESS_KEYS[:1] if self.environ.get(name)}

    def agent_addresses(self, given: Mapping[str, str]) -> dict[str, str]:
        addresses = super().agent_addresses(given) | {"ANTHROPIC_VERTEX_BASE_URL": f"{self.gateway_path}/v1"}
        if self._is_switched_to_vertex(given):
            addresses[GEMINI_URL] = self.gateway_path
        return addresses

    def local_reply(self, method: str, path: str) -> Body | None:
        """Answer an SDK that renews its token, as most do before their first call."""
        if (method, path) != ("POST", _TOKEN_PATH):
            return None
        return {"access_token": PLACEHOLDER_KEY, "token_type": "Bearer", "expires_in": 24 * 3600}

    def claims(self, host: str) -> bool:
        is_sign_in = host == _TOKEN_HOST and self.in_use
        return is_sign_in or bool(_HOST.fullmatch(host)) or super().claims(host)

    def claimed_path(self, host: str, path: str) -> str | None:
        if host == _TOKEN_HOST:
            return path if path == _TOKEN_PATH else None
        return path if _HOST.fullmatch(host) else super().claimed_path(host, path)

    @classmethod
    def tool_names_for(cls, model: str) -> ToolNames | None:
        return Anthropic.tool_names if model.startswith("claude") else cls.tool_names

    def compose(self, prompt: Prompt) -> Request:
        if not prompt.model.startswith("claude"):
            path = self._path_of("google", prompt.model, _LOCATIONS)
            return self.request(f"{path}:generateContent", content_request(prompt))
        body = (Anthropic("anthropic", {}).compose(prompt).body or {}) | {
            "anthropic_version": "vertex-2023-10-16"
        }
        del body["model"]
        path = self._path_of("anthropic", prompt.model, ("CLOUD_ML_REGION", *_LOCATIONS))
        return self.request(f"{path}:rawPredict", body)

    def compose_embeddings(self, model: str, texts: Sequence[str]) -> Request:
        path = self._path_of("google", model, _LOCATIONS)
        if model.startswith("gemini"):
            return self.request(
                f"{path}:embedContent", {"content": {"parts": [{"text": each} for each in texts]}}
            )
        return self.request(f"{path}:predict", {"instances": [{"content": each} for each in texts]})

    def embeds_at_once(self, model: str) -> int:
        """The older models take 250 texts, but only 20,000 tokens in all."""
        return 1 if model.startswith("gemini") else 8

    def _path_of(self, publisher: str, model: str, locations: Sequence[str]) -> str:
        place = f"/v1/projects/{_ANY_PROJECT}/locations/{quote(self._first(locations) or 'global', safe='')}"
        return f"{place}/publishers/{publisher}/models/{quote(model, safe='@')}"

    def _first(self, variables: Iterable[str]) -> str:
        values = (self.environ.get(name, "").strip() for name in variables)
        return next((value for value in values if value and not is_placeholder(value)), "")

    def _find_endpoint(self) -> Endpoint:
        found = super()._find_endpoint()
        # With no key, the credentials are looked for when they are first needed.
        return found if self._has_own_server or any(found.keys) else replace(found, problem="")


def _host_for(location: str) -> str:
    if location in ("us", "eu"):
        return f"aiplatform.{location}.rep.googleapis.com"
    is_region = re.fullmatch(r"[a-z]+(-[a-z]+)+\d+", location)
    return f"{location}-aiplatform.googleapis.com" if is_region else "aiplatform.googleapis.com"


API = Vertex
