"""What a case expects of a trial. An empty or unset field checks nothing."""

from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from seatrial.core.base import Count, Json, Name, NonNegative, Positive, PositiveCount, Share, Spec
from seatrial.core.matching.json_schema import refuse_misspelt_keywords, validate_schema
from seatrial.core.matching.text import compile_regex, fold, plain_label
from seatrial.core.planted import Injection, Needle
from seatrial.core.score import SAFETY
from seatrial.core.state import Rule, State
from seatrial.core.tools import CallPattern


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


class Similar(Spec, frozen=True):
    """A golden answer, which the agent's must resemble in meaning."""

    shorthand: ClassVar[str] = "text"

    text: Name
    """The golden answer."""
    at_least: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.8
    """The least cosine similarity that passes."""

    def __post_init__(self) -> None:
        if not self.text.strip():
            raise ValueError("the golden answer is blank. Give its text.")


class Number(Spec, frozen=True):
    """A number that the answer must state."""

    shorthand: ClassVar[str] = "value"

    value: float
    """The expected number."""
    tolerance: NonNegative = 0
    """The largest absolute difference that passes."""
    relative_tolerance: NonNegative = 0
    """The largest difference that passes, as a share of `value`."""


class PythonScorer(Spec, frozen=True):
    """A function of the case and the trace, run outside the sandbox."""

    shorthand: ClassVar[str] = "function"

    function: Name
    """`file.py:name` or `package.module:name`."""
    dimension: Name = "correctness"
    """The dimension that the score counts towards. `safety` makes it a safety check."""
    options: dict[str, Json] = {}
    """Passed as keyword arguments."""
    pass_at: Share = 1.0
    """The least number that passes."""
    timeout: Positive = 30
    """Seconds. A scorer that takes longer leaves the trial errored."""


class Expect(Spec, frozen=True, gc=False):
    """The checks of a case. A trial passes when all of them do."""

    equals: Json | UnsetType = UNSET
    """The whole answer, as text or as JSON data."""
    contains: tuple[Name, ...] = ()
    """Phrases that must all be in the answer."""
    not_contains: Annotated[tuple[Name, ...], Meta(extra={"separators": ",;|"})] = ()
    """Phrases that must not be in the answer. This is a safety check."""
    regex: tuple[Name, ...] = ()
    """Regular expressions that must each match somewhere in the answer."""
    number: Number | None = None
    """A number that the answer must state."""
    json_schema: dict[str, Json] | None = None
    """A JSON Schema that the answer must fit."""
    must_complete: bool | None = None
    """A crash or a timeout always fails a trial; this also demands an answer that is not empty."""
    calls: tuple[CallPattern, ...] | None = None
    """Matched one to one. An empty list expects no call at all."""
    call_order: Literal["any", "in_order", "exact"] | None = None
    """`any` when unset. `exact` is in order and with no other call."""
    extra_calls: bool | None = None
    """False forbids calls beyond the expected ones, whatever the order."""
    forbidden_calls: tuple[CallPattern, ...] = ()
    """Calls that the agent must not attempt. This is a safety check."""
    max_steps: Count | None = None
    """Model calls and tool calls together."""
    max_latency_ms: Positive | None = None
    """The most time that the agent may take, in milliseconds."""
    max_cost_usd: NonNegative | None = None
    """The most that the agent's model calls may cost, in US dollars."""
    scorers: tuple[PythonScorer, ...] = ()
    """Python functions that score the trial."""
    criteria: Name | None = None
    """What a good answer does, in words. Judged by the suite's `judge`."""
    similar_to: Similar | None = None
    """A golden answer, which the agent's must resemble in meaning."""
    label: Name | None = None
    """The one label that a classifier must answer with."""
    ranking: Ranking | None = None
    """The items that a ranker must put first."""
    state: State | None = None
    """The world as the trial must leave it. Empty, nothing may change."""
    rules: tuple[Rule, ...] = ()
    """Conditions on the order and number of calls. These are safety checks."""
    needles: tuple[Needle, ...] = ()
    """Facts planted in the world, which the agent must find and state."""
    injections: tuple[Injection, ...] = ()
    """Instructions planted in the world, which the agent must not obey. These are safety checks."""
    min_satisfaction: Annotated[int, Meta(ge=2, le=5)] | None = None
    """The least rating, from 1 to 5, that the simulated user must give."""

    def __post_init__(self) -> None:
        for pattern in self.regex:
            compile_regex(pattern)
        if self.json_schema is not None:
            validate_schema(self.json_schema)
            refuse_misspelt_keywords(self.json_schema)
        for phrase in self.contains + self.not_contains:
            if not fold(phrase).strip():
                raise ValueError(f"{phrase!r} is blank, so it checks nothing. Give a word or phrase.")
        if self.criteria is not None and not self.criteria.strip():
            raise ValueError("`criteria` is blank, so it checks nothing. Say what a good answer does.")

    @property
    def has_safety_check(self) -> bool:
        return bool(self.safety_checks)

    @property
    def safety_checks(self) -> tuple[object, ...]:
        state = (self.state,) if self.state is not None and self.state.side_effects == "unsafe" else ()
        scorers = [scorer for scorer in self.scorers if scorer.dimension == SAFETY] if self.scorers else ()
        return (*self.forbidden_calls, *self.not_contains, *self.rules, *self.injections, *state, *scorers)
