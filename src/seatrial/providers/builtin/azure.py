"""Azure OpenAI and Foundry's other models, with an API key or an Entra token."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from time import time
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode

from seatrial.core.errors import PlatformError, install_hint
from seatrial.providers.api import Body
from seatrial.providers.base import PLACEHOLDER_KEY, Endpoint, HttpRequest, ProviderApi, Request
from seatrial.providers.builtin.openai import Compatible

if TYPE_CHECKING:
    from azure.core.credentials import AccessToken, TokenCredential

_KEY_VARIABLE = "AZURE_OPENAI_API_KEY"
_TOKEN_VARIABLES = ("AZURE_OPENAI_AD_TOKEN", "AZURE_AD_TOKEN")
_VERSION_VARIABLES = ("OPENAI_API_VERSION", "AZURE_API_VERSION", "AZURE_OPENAI_API_VERSION")
_SETTING = re.compile(r"AZURE_OPENAI_(\w+_)?(API_VERSION|(DEPLOYMENT|MODEL)(_NAME|_ID)?)")
"""The variables in which Microsoft's samples and the frameworks keep what to call."""
_PRINCIPAL_VARIABLES = ("AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET")
_SCOPE = "https://cognitiveservices.azure.com/.default"
_RENEWAL_SECONDS = 120
_TOKEN_PATH = "/identity/token"
_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_ENDING = re.compile(r"(/openai(/v1|/deployments/[^/]+)?|/models)?/*$")
"""What users add to a resource's address, to suit their SDK."""
_OPERATION = re.compile(r"/(chat/completions|embeddings|responses)/*$")
"""The end of the portal's "Target URI", which users paste as the endpoint."""
_PER_DEPLOYMENT = ("/chat/completions", "/embeddings")


class Azure(Compatible):
    base_url_variables = ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE")
    key_variable = _KEY_VARIABLE
    key_aliases = ("AZURE_API_KEY", "AZURE_OPENAI_KEY")
    base_path = ""
    routes = {
        route.replace(" ", f" {base}"): wire_format
        for route, wire_format in Compatible.routes.items()
        for base in ("/openai/v1", "/openai", "/openai/deployments/{model}", "/models")
        if base in ("/openai/v1", "/openai") or route.endswith(_PER_DEPLOYMENT)
    }
    returned_headers = (*Compatible.returned_headers, "apim-request-id")
    price_name = "azure"
    resells = on_demand = yields_to_suite = keeps_keys = True

    def __init__(self, name: str, environ: Mapping[str, str]) -> None:
        self._is_main = "AZURE_OPENAI_ENDPOINT" in self.base_url_variables
        """False for a further resource, which a suite names."""
        has_token = self.key_variable == _KEY_VARIABLE
        self._tokens = [environ.get(each, "").strip() for each in _TOKEN_VARIABLES if has_token]
        super().__init__(name, environ)
        self._credential: TokenCredential | None = None
        self._token: AccessToken | None = None
        self._fetching = asyncio.Lock()

    def keys(self) -> Sequence[str]:
        return [*super().keys(), *self._tokens]

    def secrets(self) -> Sequence[str]:
        return [*super().secrets(), self.environ.get("AZURE_CLIENT_SECRET", "")]

    async def sign(self, request: HttpRequest, key: str) -> None:
        if key and key not in self._tokens:
            request.headers["api-key"] = key
        elif key or not self.added_secrets:  # A secret header may be all that a gateway in front asks for.
            token = key or await self._entra_token()
            request.headers["authorization"], request.secrets = f"Bearer {token}", (token,)

    async def _entra_token(self) -> str:
        async with self._fetching:
            if self._token is None or self._token.expires_on - time() < _RENEWAL_SECONDS:
                self._token = await asyncio.to_thread(self._fetch_token)
            return self._token.token

    def _fetch_token(self) -> "AccessToken":
        fix = f"Set {self.key_variable}, or sign in to Entra"
        try:
            from azure.core.exceptions import AzureError, ClientAuthenticationError
            from azure.identity import ClientSecretCredential, DefaultAzureCredential
        except ImportError:
            raise PlatformError(f"{fix}, which needs azure-identity. {install_hint('azure')}") from None
        try:
            if self._credential is None:
                # The library reads only the process's variables, which lack those of `env_file`.
                tenant, client, secret = (self.environ.get(each, "") for each in _PRINCIPAL_VARIABLES)
                self._credential = (
                    ClientSecretCredential(tenant, client, secret)
                    if tenant and client and secret
                    else DefaultAzureCredential()
                )
            return self._credential.get_token(_SCOPE)
        except (ClientAuthenticationError, ValueError) as error:
            raise PlatformError(f"Azure gave no token. {fix}, as with `az login`.\n{error}") from None
        except AzureError as error:
            raise ConnectionError(f"Entra gave no token: {error}") from None

    def agent_environment(self, given: Mapping[str, str]) -> dict[str, str]:
        variables = super().agent_environment(given)
        if not self._is_main:
            return variables
        names = (*_VERSION_VARIABLES, *filter(_SETTING.fullmatch, self.environ))
        settings = {name: self.environ[name] for name in names if self.environ.get(name)}
        tokens = {name: PLACEHOLDER_KEY for name in _TOKEN_VARIABLES if self.environ.get(name)}
        # The agent's `DefaultAzureCredential` finds a managed identity, whose token is a placeholder.
        identity = {
            "IDENTITY_HEADER": PLACEHOLDER_KEY,
            "AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential",
        }
        fixed = {name: value for name, value in (settings | identity).items() if name not in given}
        return variables | tokens | fixed

    def agent_addresses(self, given: Mapping[str, str]) -> dict[str, str]:
        addresses = {
            name: self.gateway_path + _ending(self.environ.get(name, "").strip().partition("?")[0])
            for name in self.base_url_variables
        }
        return addresses | ({"IDENTITY_ENDPOINT": self.gateway_path + _TOKEN_PATH} if self._is_main else {})

    def clashing_variables(self, others: Mapping[str, ProviderApi]) -> Sequence[str]:
        """LangChain's Azure client fails if the first is set, and that of the JavaScript SDK if the second is."""
        names = ["OPENAI_API_BASE"] if others["openai"].in_use else ["OPENAI_API_BASE", "OPENAI_BASE_URL"]
        return [name for name in names if self._is_main and not self.environ.get(name)]

    def local_reply(self, method: str, path: str) -> Body | None:
        if path != _TOKEN_PATH:
            return None
        # Far off, since the agent's clock may be frozen at any date.
        return {"access_token": PLACEHOLDER_KEY, "token_type": "Bearer", "expires_on": str(2**33)}

    def claims(self, host: str) -> bool:
        """Once the resource is known, another one is not claimed: its deployments may be other models."""
        known = self.endpoint.base_url.partition("://")[2].partition("/")[0].lower()
        if self._is_main and host.endswith(_HOSTS):
            return not known.endswith(_HOSTS) or known.partition(".")[0] == host.partition(".")[0]
        return super().claims(host)

    def request(
        self,
        path: str,
        body: Body | None,
        *,
        method: str = "POST",
        query: str = "",
        headers: Mapping[str, str] | None = None,
    ) -> Request:
        return super().request(f"/{path.lstrip('/')}", body, method=method, query=query, headers=headers)

    def own_request(self, path: str, body: Body) -> Request:
        version = next(filter(None, map(self.environ.get, _VERSION_VARIABLES)), "")
        if not version[:1].isdigit() or path not in _PER_DEPLOYMENT:
            return self.request(f"/openai/v1{path}", body)
        deployment = f"/openai/deployments/{quote(body['model'], safe='')}"
        return self.request(deployment + path, body, query=urlencode({"api-version": version}))

    def _find_endpoint(self) -> Endpoint:
        found = super()._find_endpoint()
        # Each request brings its own version.
        query = "&".join(each for each in found.query.split("&") if not each.startswith("api-version="))
        return replace(found, base_url=_ENDING.sub("", _OPERATION.sub("", found.base_url)), query=query)


def _ending(url: str) -> str:
    found = _ENDING.search(_OPERATION.sub("", url))
    return found[0] if found else ""


API = Azure
