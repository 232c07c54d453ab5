"""What the Gemini API and Vertex have in common: errors, embeddings and the form of an address."""

import re
from collections.abc import Mapping
from dataclasses import replace

from seatrial.core.trace import Usage
from seatrial.providers.api import Body, Free, Reply, WireFormat
from seatrial.providers.base import Endpoint, ProviderApi, Request, ToolNames
from seatrial.providers.builtin.gemini.content import GenerateContent, google_error
from seatrial.providers.decoding import count, mapping, number, objects, text
from seatrial.providers.retry import Cause

GEMINI_URL = "GOOGLE_GEMINI_BASE_URL"
VERTEX_SWITCHES = ("GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI")


class _Embeddings(WireFormat):
    generates = False

    def error_of(self, body: Body) -> Body | None:
        return google_error(body)

    def read(self, body: Body) -> Reply:
        raw = body.get("usageMetadata")
        tokens = count(mapping(raw).get("promptTokenCount"))
        if not tokens:
            raw = [mapping(each.get("statistics")).get("token_count") for each in _embeddings(body)]
            tokens = sum(int(each) for each in raw if isinstance(each, int | float) and 0 < each < 2**40)
        return Reply(usage=Usage(input=tokens), raw_usage=raw) if tokens else Reply()


def _embeddings(body: Body) -> list[Body]:
    predicted = [each.get("embeddings") for each in objects(body.get("predictions"))]
    return objects(body.get("embeddings")) or objects([body.get("embedding"), *predicted])


EMBEDDINGS = _Embeddings("gemini-embeddings")
TOKEN_COUNT = Free("gemini-token-count")


def model_routes(start: str, retriever: str) -> dict[str, WireFormat]:
    """Return the routes for the model at the path `start`."""
    return {
        f"POST {start}:generateContent": GenerateContent(streamed=False, retriever=retriever),
        f"POST {start}:streamGenerateContent": GenerateContent(streamed=True, retriever=retriever),
        f"POST {start}:embedContent": EMBEDDINGS,
        f"POST {start}:batchEmbedContents": EMBEDDINGS,
        f"POST {start}:countTokens": TOKEN_COUNT,
    }


class GoogleApi(ProviderApi):
    composes_images = composes_pdfs = on_demand = yields_to_suite = resells = True
    price_name = "google"
    tool_names = ToolNames(
        r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}",
        "at most 128 letters, digits and _ . : -, starting with a letter or _",
    )

    def request(
        self,
        path: str,
        body: Body | None,
        *,
        method: str = "POST",
        query: str = "",
        headers: Mapping[str, str] | None = None,
    ) -> Request:
        """Of the query only `alt=sse` is kept. The rest can hold the agent's key, or change the reply's form."""
        query = "alt=sse" if "alt=sse" in query else ""
        return super().request(path, body, method=method, query=query, headers=headers)

    def read_embeddings(self, body: Body) -> list[list[float]]:
        return [each["values"] for each in _embeddings(body) if isinstance(each.get("values"), list)]

    def classify(self, status: int, error: Body, headers: Mapping[str, str]) -> Cause:
        details = objects(error.get("details"))
        quotas = [text(each.get("quotaId")) for part in details for each in objects(part.get("violations"))]
        if any(text(part.get("reason")).startswith("API_KEY_") for part in details):
            return Cause.KEY
        if status == 429 and any("PerDay" in quota for quota in quotas):
            return Cause.KEY
        if error.get("status") == "FAILED_PRECONDITION":  # Billing is off, or the region is not served.
            return Cause.LASTING
        return Cause.OUTAGE if status == 499 else super().classify(status, error, headers)

    def retry_after(self, error: Body, headers: Mapping[str, str]) -> float | None:
        for part in objects(error.get("details")):
            if seconds := number(text(part.get("retryDelay")).removesuffix("s")):
                return seconds
        return super().retry_after(error, headers)

    def _is_switched_to_vertex(self, given: Mapping[str, str]) -> bool:
        """Python's google-genai then calls Vertex, but still takes the address from `GEMINI_URL`."""
        switches = (self.environ.get(name) or given.get(name) for name in VERTEX_SWITCHES)
        return next(filter(None, switches), "").lower() in ("true", "1")

    def _find_endpoint(self) -> Endpoint:
        """Some SDKs want the API's version in the base URL. Here each request brings its own."""
        found = super()._find_endpoint()
        return replace(found, base_url=re.sub(r"/v1(alpha|beta)?1?$", "", found.base_url))
