"""Signatures by the Standard Webhooks convention, which GitLab uses and our alerts follow."""

import base64
import hmac

PREFIX = "whsec_"


def signing_key(secret: str) -> bytes:
    if not secret.startswith(PREFIX):
        return secret.encode()
    if key := base64.b64decode(secret.removeprefix(PREFIX), validate=True):
        return key
    raise ValueError("The key is empty.")


def signature(secret: str, message_id: str, timestamp: str, body: bytes) -> str:
    signed = hmac.digest(signing_key(secret), f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(signed).decode()}"
