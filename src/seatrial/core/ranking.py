"""What a case expects of a ranker."""

from typing import Annotated, ClassVar

import msgspec

from seatrial.core.base import Name, NonNegative, PositiveCount, Spec
from seatrial.core.text import fold_spacing


def plain_label(text: str) -> str:
    """A label or an item without differences of case, spacing, quotes or a closing full stop."""
    return fold_spacing(text).removesuffix(".").strip("\"'`")


class Ranking(Spec, frozen=True):
    """The items that belong at the top of the list that the agent returns."""

    shorthand: ClassVar[str] = "relevant"

    relevant: tuple[Name, ...] | dict[str, NonNegative]
    """The items, best first, or each with its gain. Any other item gains nothing."""
    k: PositiveCount | None = None
    """Only the first k items count."""
    min_ndcg: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0
    """The least NDCG that passes. Unset, the order must be ideal."""

    def __post_init__(self) -> None:
        if len(self.gains) < len(self.relevant):
            raise ValueError("An item is listed twice, ignoring case. List each item once.")
        if not any(self.gains.values()):
            raise ValueError("No item is relevant, so this checks nothing. Give one with a gain above 0.")

    @property
    def gains(self) -> dict[str, float]:
        if isinstance(self.relevant, dict):
            return {plain_label(item): gain for item, gain in self.relevant.items()}
        return {plain_label(item): len(self.relevant) - place for place, item in enumerate(self.relevant)}
