"""The types needed to write a model provider, which a suite names as `providers: {NAME: {api: ...}}`."""

from seatrial.core.ports import ToolSchema
from seatrial.core.trace import RequestedCall, Usage
from seatrial.providers.api import Free, Reply, Stream, WireFormat
from seatrial.providers.base import HttpRequest, Prompt, ProviderApi, Request
from seatrial.providers.retry import Cause

__all__ = [
    "Cause",
    "Free",
    "HttpRequest",
    "Prompt",
    "ProviderApi",
    "Reply",
    "Request",
    "RequestedCall",
    "Stream",
    "ToolSchema",
    "Usage",
    "WireFormat",
]
