"""Mock tools as a suite declares them, and patterns for calls to them."""

from typing import ClassVar

from seatrial.core.base import Json, Name, Spec
from seatrial.core.matching import validate_pattern


class CallPattern(Spec, frozen=True):
    """A tool call, by name and optionally by arguments."""

    shorthand: ClassVar[str] = "tool"

    tool: Name
    args: dict[str, Json] = {}
    """The listed arguments must match; others may be present."""

    def __post_init__(self) -> None:
        validate_pattern(self.args)


class Response(Spec, frozen=True):
    """What a tool gives back when its arguments match."""

    args: dict[str, Json] = {}
    """The listed arguments must match; others may be present."""
    returns: Json = None
    error: Name | None = None
    """Told to the agent in place of a result."""

    def __post_init__(self) -> None:
        validate_pattern(self.args)
        if self.error and self.returns is not None:
            raise ValueError("give a response `returns` or `error`, not both")


class Tool(Spec, frozen=True):
    """A mock tool. It answers from the first matching `responses` entry, else `function` or `returns`."""

    description: str = ""
    parameters: dict[str, Json] | None = None
    """A JSON Schema for the arguments. Unset, the signature of `function`, or else any arguments."""
    returns: Json = None
    responses: tuple[Response, ...] = ()
    function: Name | None = None
    """`file.py:function` or `package.module:function`, called outside the sandbox with the arguments."""

    def __post_init__(self) -> None:
        if self.function and self.returns is not None:
            raise ValueError("give a tool `returns` or `function`, not both")
