"""Faults injected into tool calls."""

from typing import Literal

from seatrial.core.base import Name, Positive, Share, Spec

FaultKind = Literal["error", "rate_limit", "delay", "malformed"]


class Faults(Spec, frozen=True):
    """The share of tool calls that meet each kind of fault. The same seed gives the same faults."""

    error: Share = 0
    """The share of calls that are not made: the agent is told that the service is unavailable."""
    rate_limit: Share = 0
    """The share of calls that are rate-limited. The tool then refuses every call for `retry_after` seconds."""
    delay: Share = 0
    """The share of calls that are answered `delay_seconds` late."""
    malformed: Share = 0
    """The share of calls that are made, but whose result is cut short."""
    retry_after: Positive = 1
    """How long an injected rate limit lasts, in seconds."""
    delay_seconds: Positive = 1
    """How long an injected delay lasts, in seconds."""
    tools: tuple[Name, ...] = ()
    """The tools whose calls may meet a fault. Unset, every tool."""
    seed: int = 0
    """Change it to inject faults into different calls."""
    fixed: dict[str, tuple[FaultKind | Literal["none"], ...]] = {}
    """By tool, what its first calls meet in every trial, such as `{lookup: [none, error]}`."""

    def __post_init__(self) -> None:
        if (total := sum(self.shares.values())) > 1 + 1e-9:
            raise ValueError(f"the shares of faults add up to {total:g}; keep them to 1 in all")
        if not (total or self.fixed) and (
            self.tools or self.seed or self.delay_seconds != 1 or self.retry_after != 1
        ):
            raise ValueError("no call would meet a fault. Give a share, such as `error: 0.1`")

    @property
    def shares(self) -> dict[FaultKind, float]:
        return {
            "error": self.error,
            "rate_limit": self.rate_limit,
            "delay": self.delay,
            "malformed": self.malformed,
        }
