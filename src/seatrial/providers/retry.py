"""Classify a failed call, and work out how long to wait before a retry."""

import random
import re
from collections.abc import Mapping
from enum import Enum, auto
from time import time

from seatrial.core.base import as_text
from seatrial.providers.api import Body
from seatrial.providers.decoding import mapping, number, text

FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 8.0

# These apply to every provider, since a proxy passes on the errors of whichever one is behind it.
_SPENT = {
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_usage_limit_exceeded",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "api_key_spend_limit_exceeded",
    "billing_not_active",
    "billing_hard_limit_reached",
    "billing_error",
    "enforced_spend_limit_reached",
    "contract_spend_limit_reached",
}
# These come as a plain 400, so only the words tell them from a bad request.
_SPENT_WORDS = ("your credit balance is too low", "you have reached your specified")
_BAD_KEY = {"invalid_api_key", "authentication_error", "API_KEY_INVALID", "UNAUTHENTICATED"}
# Matched at the start, since the rest of a message may quote the agent's request.
_BAD_KEY_WORDS = re.compile(
    r"(the |your )?(api[ _-]?key (is )?(not valid|invalid|expired|not found)"
    r"|(invalid|incorrect|missing|expired) (x-)?api[ _-]?key|please pass a valid api key)"
)
_BAD_REQUEST = {"invalid_request_error", "invalid_prompt", "context_length_exceeded", "tool_use_failed"}


class Cause(Enum):
    """Why a call failed. Only `REQUEST` counts against the agent."""

    REQUEST = auto()
    """The caller's own request is wrong."""
    KEY = auto()
    """The key is bad or its quota is spent."""
    RATE = auto()
    """A rate limit. Calls with this key and model pause, and are retried."""
    OUTAGE = auto()
    """A passing failure of the provider, which is retried."""
    LASTING = auto()
    """A failure of the provider or the account that a retry would meet again."""


def cause_of(status: int, error: Body) -> Cause:
    labels = {
        text(error.get("type")),
        text(error.get("code")),
        text(error.get("status")),
        text(mapping(error.get("details")).get("error_code")),
    }
    message = text(error.get("message")).lower()
    if status in (401, 402) or labels & _SPENT or message.startswith(_SPENT_WORDS):
        return Cause.KEY
    if status in (400, 403) and (labels & _BAD_KEY or _BAD_KEY_WORDS.match(message)):
        return Cause.KEY
    if status == 429:
        return Cause.LASTING if message.startswith("request too large") else Cause.RATE
    if status >= 500 or status in (408, 409):
        return Cause.OUTAGE
    if status < 300:
        return Cause.REQUEST if labels & _BAD_REQUEST or error.get("code") == 400 else Cause.OUTAGE
    # A redirect, or a 404 that is no API's error, means that the base URL is wrong.
    if status < 400 or status in (403, 407) or (status in (404, 405) and "unreadable_reply" in labels):
        return Cause.LASTING
    return Cause.REQUEST


def describe(error: Body) -> str:
    labels = dict.fromkeys(as_text(error.get(key)) for key in ("type", "code") if error.get(key))
    return ": ".join([*labels, as_text(error.get("message"))])[:1000]


def backoff(failures: int, asked: float | None) -> float:
    """Return the seconds to wait: exponential with jitter, and never less than the provider asks."""
    doubling = min(FIRST_BACKOFF_SECONDS * 2.0 ** (failures - 1), _LONGEST_BACKOFF_SECONDS)
    if asked and failures == 1:
        doubling = 0
    return max((asked or 0) * random.uniform(1, 1.2), doubling * random.uniform(0.5, 1))


def retry_after(headers: Mapping[str, str]) -> float | None:
    milliseconds = number(headers.get("retry-after-ms"))
    # Azure may send zero here, and the real wait in seconds.
    if milliseconds or (milliseconds == 0 and "retry-after" not in headers):
        return milliseconds / 1000
    if (seconds := number(after := headers.get("retry-after"))) is not None or not after:
        return seconds
    from email.utils import parsedate_to_datetime

    try:
        return max(parsedate_to_datetime(after).timestamp() - time(), 0)
    except ValueError:
        return None
