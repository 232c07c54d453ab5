"""What is known about a check, declared once on its field of `Expect`.

The function that scores the check is in `scoring/checks/`, which the suite loader may not import.
"""

from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple

from msgspec import UNSET

from seatrial.core.score import CORRECTNESS
from seatrial.core.trace import Observation


class Check(NamedTuple):
    """The properties of one check. Each default is the cautious choice."""

    dimension: str | Callable[[Any], Collection[str]] = CORRECTNESS
    """The dimension that its scores count under, or a function from its value to their dimensions."""
    per_turn: bool = False
    """Whether it may check a single turn of a conversation."""
    needs: tuple[Observation, ...] = ("transcript",)
    """What must have been observed, beyond the answer, before it can pass. See `Trace.gaps`."""
    safe_remote: bool = False
    """Whether an untrusted user may set it. Never true for a value that can name code, a file or a server."""
    flaky_cause: Literal["answer", "calls", "limit", "unknown"] = "unknown"
    """The cause that `seatrial flaky` reports when it fails intermittently."""
    as_typed: bool = False
    """Whether its value holds no free-form data, so that the loader need not infer types inside it."""
    items: Literal["names", "required_phrases", "forbidden_phrases"] | None = None
    """What its list holds. This decides how a table's cell is split, and how phrases are linted."""
    form_label: str = ""
    """For a list of phrases, the label of its box in the case editor."""
    checks_format: bool = False
    """Whether a failure means that the answer is malformed, and so not worth a judge's time."""
    idle_value: Any = UNSET
    """A value that does not count as giving a case something to check."""
    option_of: str | None = None
    """The check that it only configures. An option has no scorer of its own."""
    external: bool = False
    """Whether a model or a user's function scores it. `Scoring` calls those, after the built-in checks."""

    def dimensions(self, value: Any) -> Collection[str]:
        """Return the dimensions that the check counts under when it is set to `value`."""
        return (self.dimension,) if isinstance(self.dimension, str) else self.dimension(value)
