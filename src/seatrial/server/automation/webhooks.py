"""Post JSON, and sign it by the Standard Webhooks convention, which GitLab uses and our alerts follow."""

import base64
import hmac
from collections.abc import Mapping
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from seatrial.core.errors import PlatformError

PREFIX = "whsec_"
SECONDS = 20


class Refused(PlatformError):
    def __init__(self, receiver: str, status: int) -> None:
        super().__init__(f"{receiver} answered {status}.")
        self.status = status


class _NoRedirects(HTTPRedirectHandler):
    """Refuses redirects, which would turn the POST into a GET whose response looks like a delivery."""

    def redirect_request(self, *_: object) -> None:
        return None


def post_json(receiver: str, url: str, body: bytes, headers: Mapping[str, str] = {}) -> None:
    """Send one POST. Errors name `receiver` and never the URL, which may be a secret."""
    headers = {"Content-Type": "application/json", "User-Agent": "seatrial", **headers}
    try:
        build_opener(_NoRedirects).open(Request(url, body, headers), timeout=SECONDS).close()
    except HTTPError as error:
        error.close()
        raise Refused(receiver, error.code) from None
    except (OSError, HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, URLError) else type(error).__name__
        raise PlatformError(f"{receiver} could not be reached ({cause}).") from None


def signing_key(secret: str) -> bytes:
    """Return a secret's key bytes. Raises `ValueError` if a `whsec_` secret is empty or not base64."""
    if not secret.startswith(PREFIX):
        return secret.encode()
    if key := base64.b64decode(secret.removeprefix(PREFIX), validate=True):
        return key
    raise ValueError("The key is empty.")


def signature(secret: str, message_id: str, timestamp: str, body: bytes) -> str:
    signed = hmac.digest(signing_key(secret), f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(signed).decode()}"
