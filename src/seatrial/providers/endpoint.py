"""Where a provider is, and the user's keys for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

BASE_URL_VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
}
_HOSTED = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_ACCOUNT_HEADERS = {"openai": {"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project"}}


@dataclass(frozen=True, slots=True, repr=False)
class Endpoint:
    name: str
    base_url: str
    query: str
    keys: tuple[str, ...]
    """One empty key stands for a server of the user's own that needs none."""
    token: str
    """The key, if any, that must go as a bearer token."""
    headers: Mapping[str, str]
    problem: str
    """Why no call can be made; empty if one can."""

    def url(self, path: str, query: str) -> str:
        joined = "&".join(filter(None, (self.query, query)))
        return f"{self.base_url}{path}?{joined}" if joined else self.base_url + path

    def signed(self, headers: Mapping[str, str], key: str) -> dict[str, str]:
        """`headers` with the real key, which for Anthropic goes in the header that the caller chose."""
        signed = {"content-type": "application/json", **headers, **self.headers}
        chose_api_key = signed.pop("x-api-key", None) is not None
        if key and self.name == "anthropic" and chose_api_key and key != self.token:
            signed["x-api-key"] = key
        elif key:
            signed["authorization"] = f"Bearer {key}"
        return signed


def find_endpoint(name: str, environ: Mapping[str, str]) -> Endpoint:
    key_variable = f"{name.upper()}_API_KEY"
    token = environ.get("ANTHROPIC_AUTH_TOKEN", "").strip() if name == "anthropic" else ""
    listed = [environ.get(key_variable, ""), *environ.get(f"{key_variable}S", "").split(","), token]
    keys = tuple(dict.fromkeys(filter(None, map(str.strip, listed))))
    variable = next((each for each in BASE_URL_VARIABLES[name] if environ.get(each, "").strip()), None)
    base_url, _, query = (environ[variable].strip() if variable else _HOSTED[name]).partition("?")
    problem = ""
    if not _is_web_address(base_url):
        problem = f"{variable} must be an http:// or https:// address, with no password in it."
    elif not keys and not variable:
        problem = f"Set {key_variable} to call {name}, or {BASE_URL_VARIABLES[name][0]} for your own server."
    elif not all(key.isascii() and key.isprintable() for key in keys):
        problem = f"{key_variable} holds a character that no key has. Copy the key again."
    headers = {
        header: environ[each] for each, header in _ACCOUNT_HEADERS.get(name, {}).items() if environ.get(each)
    }
    return Endpoint(name, base_url.rstrip("/"), query, keys or ("",), token, headers, problem)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return (
            parts.scheme in ("http", "https")
            and bool(parts.hostname)
            and not parts.password
            and parts.port != -1
        )
    except ValueError:
        return False
