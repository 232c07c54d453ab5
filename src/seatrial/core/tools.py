"""Mock tools as a suite declares them."""

from seatrial.core.base import Json, Name, Spec


class Response(Spec, frozen=True):
    """What a tool gives back when its arguments match."""

    args: dict[str, Json] = {}
    returns: Json = None
    error: Name | None = None


class Tool(Spec, frozen=True):
    """A mock tool. It answers from the first matching `responses` entry, else `function` or `returns`."""

    description: str = ""
    parameters: dict[str, Json] | None = None
    """A JSON Schema for the arguments. Unset, any arguments are accepted."""
    returns: Json = None
    responses: tuple[Response, ...] = ()
    function: Name | None = None
    """`file.py:function` or `package.module:function`, called outside the sandbox with the arguments."""

    def __post_init__(self) -> None:
        if self.function and self.returns is not None:
            raise ValueError("give a tool `returns` or `function`, not both")
