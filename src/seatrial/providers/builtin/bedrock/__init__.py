"""Amazon Bedrock's Converse and InvokeModel, streamed or not."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from urllib.parse import quote

from seatrial.core.trace import Usage
from seatrial.providers.api import Body, Reply
from seatrial.providers.base import (
    NOT_RELAYED,
    PLACEHOLDER_KEY,
    Endpoint,
    HttpRequest,
    Prompt,
    ProviderApi,
    Request,
    ToolNames,
)
from seatrial.providers.builtin.bedrock import signing
from seatrial.providers.builtin.bedrock.converse import (
    ERROR_HEADER,
    TIER_HEADER,
    BedrockFormat,
    Converse,
    converse_request,
)
from seatrial.providers.builtin.bedrock.invoke import COUNT_HEADERS, Embeddings, Invoke
from seatrial.providers.builtin.openai.chat import CHAT
from seatrial.providers.decoding import mapping, number, text
from seatrial.providers.retry import Cause

_TOKEN_VARIABLE = "AWS_BEARER_TOKEN_BEDROCK"
_ROLE_VARIABLES = (
    "AWS_ROLE_ARN",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)
_DEFAULT_REGION = "us-east-1"
_REGION = r"[a-z]{2,4}(?:-[a-z]+)+-\d+"
_HOST = re.compile(rf"bedrock-runtime(?:-fips)?\.({_REGION})\.(?:amazonaws\.com(?:\.cn)?|api\.aws)")
_SCOPE = re.compile(rf"/\d{{8}}/({_REGION})/bedrock/aws4_request")
_REGION_NOTE = "seatrial-region"
"""Among a request's headers until it is signed: the region that the agent signed for."""
_OPTION_HEADERS = (
    "x-amzn-bedrock-guardrailidentifier",
    "x-amzn-bedrock-guardrailversion",
    "x-amzn-bedrock-performanceconfig-latency",
    "x-amzn-bedrock-projectidentifier",
    "x-amzn-bedrock-trace",
    TIER_HEADER,
)
_CAUSES = {
    "UnrecognizedClientException": Cause.KEY,
    "InvalidSignatureException": Cause.KEY,
    "IncompleteSignatureException": Cause.KEY,
    "ExpiredTokenException": Cause.KEY,
    "ServiceQuotaExceededException": Cause.RATE,
    "ModelErrorException": Cause.OUTAGE,
    "ModelStreamErrorException": Cause.OUTAGE,
    "ValidationException": Cause.REQUEST,
}


class _TokenCount(BedrockFormat):
    generates = False

    def read(self, body: Body) -> Reply:
        return Reply(usage=Usage())


_CLAUDE = {each: Invoke("bedrock-anthropic", streamed=each) for each in (False, True)}
_EMBEDDINGS = Embeddings("bedrock-embeddings")


class Bedrock(ProviderApi):
    base_url_variables = (
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        "ANTHROPIC_BEDROCK_BASE_URL",
        "AWS_BEDROCK_RUNTIME_ENDPOINT",
    )
    key_variable = _TOKEN_VARIABLE
    default_url = f"https://bedrock-runtime.{_DEFAULT_REGION}.amazonaws.com"
    routes = {
        "POST /model/{model}/converse": Converse("bedrock-converse"),
        "POST /model/{model}/converse-stream": Converse("bedrock-converse", streamed=True),
        "POST /model/{model}/invoke": Invoke("bedrock-invoke"),
        "POST /model/{model}/invoke-with-response-stream": Invoke("bedrock-invoke", streamed=True),
        "POST /model/{model}/count-tokens": _TokenCount("bedrock-token-count"),
        "POST /openai/v1/chat/completions": CHAT,
    }
    passed_headers = ("authorization", "x-amzn-bedrock-accept", *_OPTION_HEADERS)
    returned_headers = (
        ERROR_HEADER,
        TIER_HEADER,
        *COUNT_HEADERS,
        "x-amzn-requestid",
        "x-amzn-bedrock-content-type",
        "x-amz-retry-after",
    )
    tool_names = ToolNames(r"[A-Za-z0-9_-]{1,64}", "at most 64 letters, digits, _ and -")
    limits_cached_tokens = False
    composes_images = composes_pdfs = on_demand = yields_to_suite = resells = True
    price_name = "aws"

    def __init__(self, name: str, environ: Mapping[str, str]) -> None:
        self._has_own_server = bool(signing.first(environ, tuple(self.base_url_variables)))
        super().__init__(name, environ)
        signs = signing.KEY_VARIABLES + signing.PROFILE_VARIABLES + signing.REGION_VARIABLES + _ROLE_VARIABLES
        self.in_use = self.in_use or bool(signing.first(environ, signs) or signing.settings_files(environ))
        self._signer = signing.Signer(environ, optional=self._has_own_server)
        if not any(self.endpoint.keys):
            self.key_variable = signing.KEY_VARIABLES[0]  # What a user is told to check.

    @cached_property
    def _region(self) -> str:
        region = signing.configured_region(self.environ)
        return region if re.fullmatch(_REGION, region) else ""

    def secrets(self) -> Sequence[str]:
        return [*super().secrets(), *(self.environ.get(name, "").strip() for name in signing.KEY_VARIABLES)]

    def request(
        self,
        path: str,
        body: Body | None,
        *,
        method: str = "POST",
        query: str = "",
        headers: Mapping[str, str] | None = None,
    ) -> Request:
        """Of the agent's signature only its region is kept. SDKs escape a model's id in different ways."""
        kept = dict(headers or {})
        if scope := _SCOPE.search(kept.pop("authorization", "")):
            kept[_REGION_NOTE] = scope[1]
        request = super().request(path, body, method=method, headers=kept)
        if request.format is not NOT_RELAYED and path.startswith("/model/"):
            request.path = _path_of(request.model, path.rpartition("/")[2])
        if isinstance(request.format, Invoke):
            if "anthropic_version" in (body or {}):
                request.format = _CLAUDE[request.format.streamed]
            elif "embed" in request.model and not request.format.streamed:
                request.format = _EMBEDDINGS
        return request

    def variant(self, request: Request) -> Body:
        return {name: request.headers[name] for name in _OPTION_HEADERS if name in request.headers}

    async def sign(self, request: HttpRequest, key: str) -> None:
        """The call goes to the agent's region, unless the user's variable gives an address."""
        assert request.call
        endpoint, asked = self.endpoint, request.headers.pop(_REGION_NOTE, "")
        fixed = (
            re.search(rf"bedrock-runtime[\w-]*\.({_REGION})\.", endpoint.base_url)
            if self._has_own_server
            else None
        )
        named = fixed or _HOST.fullmatch(request.call.host)
        region = (named[1] if named else asked) or self._region or _DEFAULT_REGION
        if not self._has_own_server:
            domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
            endpoint = replace(endpoint, base_url=f"https://bedrock-runtime.{region}.{domain}")
        request.url = endpoint.url(request.call.path)
        await (super().sign(request, key) if key else self._signer.sign(request, region))

    def agent_environment(self, given: Mapping[str, str]) -> dict[str, str]:
        """An SDK makes no client without a region. Some read only the first variable, and some the second."""
        region = signing.first(given, signing.REGION_VARIABLES) or self._region
        regions = dict.fromkeys(signing.REGION_VARIABLES[:2], region) if region and "$" not in region else {}
        return {
            **dict.fromkeys(signing.KEY_VARIABLES[:2], PLACEHOLDER_KEY),
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_DEFAULT_REGION": self._region or _DEFAULT_REGION,
            **regions,
        }

    def withheld_variables(self, given: Mapping[str, str]) -> Sequence[str]:
        """botocore sends no bearer token over HTTP, and fails on a profile whose file it cannot see."""
        has_file = given.keys() & {"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"}
        return (_TOKEN_VARIABLE, *(() if has_file else signing.PROFILE_VARIABLES))

    def claims(self, host: str) -> bool:
        return bool(_HOST.fullmatch(host)) or super().claims(host)

    def classify(self, status: int, error: Body, headers: Mapping[str, str]) -> Cause:
        kind, message = text(error.get("type")), text(error.get("message"))
        if status == 403 and message.startswith(("Authentication failed", "Invalid API Key", "Bearer Token")):
            return Cause.KEY
        return _CAUSES.get(kind) or super().classify(status, error, headers)

    def retry_after(self, error: Body, headers: Mapping[str, str]) -> float | None:
        milliseconds = number(headers.get("x-amz-retry-after"))
        return super().retry_after(error, headers) if milliseconds is None else milliseconds / 1000

    def compose(self, prompt: Prompt) -> Request:
        return self.request(_path_of(prompt.model, "converse"), converse_request(prompt))

    def compose_embeddings(self, model: str, texts: Sequence[str]) -> Request | None:
        if "cohere.embed" in model:
            return self.request(_path_of(model, "invoke"), {"texts": list(texts), "input_type": "clustering"})
        if "titan-embed" in model:
            return self.request(_path_of(model, "invoke"), {"inputText": "".join(texts)})
        return None

    def embeds_at_once(self, model: str) -> int:
        return 96 if "cohere.embed" in model else 1

    def read_embeddings(self, body: Body) -> list[list[float]]:
        listed = (
            mapping(body.get("embeddings")).get("float") or body.get("embeddings") or [body.get("embedding")]
        )
        return [each for each in listed if isinstance(each, list)]

    def _find_endpoint(self) -> Endpoint:
        found = super()._find_endpoint()
        # With no key, the credentials are looked for when they are first needed.
        return found if self._has_own_server or any(found.keys) else replace(found, problem="")


def _path_of(model: str, action: str) -> str:
    return f"/model/{quote(model, safe='')}/{action}"


API = Bedrock
