"""Multi-turn cases: scripted turns and the simulated user."""

from typing import ClassVar

from seatrial.core.base import Name, PositiveCount, Spec, given
from seatrial.core.expect import CHECKS, NO_CHECKS, Expect
from seatrial.core.providers import check_model_name

DEFAULT_MAX_TURNS = 10


class Turn(Spec, frozen=True):
    """One message of the user's, and what is expected of the agent before the next."""

    shorthand: ClassVar[str] = "user"

    user: Name | None = None
    """The user's message. Unset in the first entry, it is the case's `input`. Unset later, it is simulated."""
    expect: Expect = NO_CHECKS
    """Checks of this turn's reply and calls alone."""

    def __post_init__(self) -> None:
        for name in given(self.expect):
            if not CHECKS[name].per_turn:
                raise ValueError(
                    f"`{name}` reads the whole conversation. Move it to the case's own `expect`."
                )


class SimulatedUser(Spec, frozen=True):
    """A model that plays the user. The agent is told nothing that is written here."""

    goal: Name | None = None
    """What the user wants, with any facts that they can give when asked."""
    persona: Name | None = None
    """Who the user is, and how they write."""
    model: Name | None = None
    """The model that plays the user, as `PROVIDER:MODEL`."""
    max_turns: PositiveCount | None = None
    """The most turns, 10 when unset. A trial fails if the user then still has more to say."""

    def __post_init__(self) -> None:
        if self.model:
            check_model_name(self.model)
