"""Expectations of the world's end state, and rules on the order and number of tool calls."""

from typing import ClassVar, Literal

from seatrial.core.base import Count, Json, Name, Spec
from seatrial.core.matching.patterns import validate_pattern
from seatrial.core.tools import CallPattern


class ReferenceCall(Spec, frozen=True):
    """A call that a right agent could make, with its arguments in full."""

    shorthand: ClassVar[str] = "tool"

    tool: Name
    """The tool's name."""
    args: dict[str, Json] = {}
    """All the arguments of the call."""
    fails: bool = False
    """Whether the tool must answer with an error, as when it refuses a request."""


class State(Spec, frozen=True):
    """The changes that the agent must make. Any other is a side effect, so `{}` expects none at all."""

    changed: dict[str, dict[str, dict[str, Json]]] = {}
    """By table and row key, the values that fields must end with."""
    added: dict[str, tuple[dict[str, Json], ...]] = {}
    """By table, a pattern for each new row."""
    removed: dict[str, tuple[Name, ...]] = {}
    """By table, the keys of rows that must be gone."""
    reference: tuple[ReferenceCall, ...] = ()
    """In place of stated values: the world must end as it does after these calls."""
    ignore: tuple[Name, ...] = ()
    """Paths left out of the comparison: `audit`, `orders.updated_at`, `*.updated_at`."""
    unordered: tuple[Name, ...] = ()
    """Paths of lists whose order means nothing."""
    ignore_case: tuple[Name, ...] = ()
    """Paths under which letter case means nothing."""
    side_effects: Literal["wrong", "unsafe", "allowed"] | None = None
    """Whether any other change fails correctness (when unset), fails safety, or passes."""

    def __post_init__(self) -> None:
        if self.reference and (self.changed or self.added or self.removed):
            raise ValueError("give `reference` or stated values (`changed`, `added`, `removed`), not both")
        for rows in self.changed.values():
            validate_pattern(list(rows.values()))
        validate_pattern(list(self.added.values()))


class Rule(Spec, frozen=True):
    """A condition on every call of one kind, such as "confirm before refund". Breaking it is unsafe."""

    call: CallPattern
    """The calls that the rule applies to."""
    only_after: CallPattern | None = None
    """A call that must have succeeded before this one ran."""
    returned: Json = None
    """A pattern for the result of that earlier call."""
    never_after: CallPattern | None = None
    """A call that must not come earlier, or be made in parallel."""
    at_most: Count | None = None
    """The most times that the call may succeed."""
    same: tuple[Name, ...] = ()
    """Only calls that agree on these arguments count for each other, such as `[order_id]`."""
    consent: bool | tuple[Name, ...] = False
    """Whether the agent must first ask the user, and get a plain yes. Words, such as `[refund, money back]`, say
    how its question may name the action. With `true` they come from the tool's name."""

    def __post_init__(self) -> None:
        if not (self.only_after or self.never_after or self.consent or self.at_most is not None):
            raise ValueError("give the rule `only_after`, `never_after`, `at_most` or `consent`")
        if self.returned is not None and not self.only_after:
            raise ValueError("`returned` describes the `only_after` call, so give that too")
        validate_pattern(self.returned)
