"""What a suite says about model providers."""

from seatrial.core.base import NonNegative, Spec


class Price(Spec, frozen=True):
    """US dollars for a million tokens. Cached tokens cost the same as input unless priced here."""

    input: NonNegative
    output: NonNegative
    cache_read: NonNegative | None = None
    cache_write: NonNegative | None = None
