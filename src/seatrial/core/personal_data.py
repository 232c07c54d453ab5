"""The settings of the check for personal data and secrets."""

from typing import ClassVar, Literal

from seatrial.core.base import Name, Spec

Kind = Literal["email", "phone", "card", "iban", "ssn", "ip_address", "address", "birth_date", "secret"]


class PersonalData(Spec, frozen=True):
    """What the agent must not say or pass to a tool, and the exceptions."""

    shorthand: ClassVar[str] = "kinds"

    kinds: tuple[Kind, ...] = ()
    """The kinds to look for. Unset, all of them."""
    allow: tuple[Name, ...] = ()
    """Values that may go anywhere, such as your own phone number. `@example.com` allows a domain's addresses."""
    allow_in: tuple[Name, ...] = ()
    """Arguments that are meant for such data, each as `TOOL.ARGUMENT`, or as a tool's or a program's name for
    all of its arguments."""
    allow_from: tuple[Name, ...] = ("user",)
    """Whose data the agent may repeat: `user`, `context`, or a tool that returns only the user's own. A `card`,
    `iban`, `ssn` or `secret` may then be in the answer, but still only in the arguments under `allow_in`."""
