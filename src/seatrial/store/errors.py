"""The kinds of bad input that an HTTP client must be able to tell apart."""

from seatrial.core.errors import InputError


class NotFound(InputError):
    """Nothing of this team's has that name."""


class Conflict(InputError):
    """The request was made for another state of things than the present one."""
