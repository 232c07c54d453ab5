"""The checks that a case can ask for. An empty or unset field checks nothing."""

from functools import partial
from typing import Annotated, ClassVar, Literal, get_type_hints

import msgspec
from msgspec import UNSET, Meta, UnsetType

from seatrial.core.base import (
    Count,
    FunctionName,
    Json,
    Name,
    NonNegative,
    Positive,
    PositiveCount,
    Share,
    Spec,
)
from seatrial.core.check import Check
from seatrial.core.dimension import Dimension, counted_under, described
from seatrial.core.matching.json_schema import validate_schema
from seatrial.core.matching.text import compile_regex, fold, plain_label
from seatrial.core.personal_data import PersonalData
from seatrial.core.planted import Injection, Needle
from seatrial.core.score import CORRECTNESS, SAFETY
from seatrial.core.state import Rule, State
from seatrial.core.tools import CallPattern
from seatrial.core.trace import Observation
from seatrial.core.workspace import FileCheck, Verify, validate_glob, validate_path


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

    function: FunctionName
    """The function, as `file.py:name` or `package.module:name`."""
    dimension: Name = "correctness"
    """The dimension that the score counts towards. `safety` makes it a safety check."""
    options: dict[str, Json] = {}
    """Values passed to the function as keyword arguments."""
    pass_at: Share = 1.0
    """The least returned number that passes."""
    timeout: Positive = 30
    """The time limit in seconds. A scorer that takes longer leaves the trial errored."""


def _state_dimensions(state: State) -> tuple[str, ...]:
    return (CORRECTNESS, SAFETY) if state.side_effects == "unsafe" else (CORRECTNESS,)


def _scorer_dimensions(scorers: tuple[PythonScorer, ...]) -> set[str]:
    return {scorer.dimension for scorer in scorers}


def _judged_dimensions(judged: tuple[Dimension, ...]) -> set[str]:
    return set(map(counted_under, described(judged)))


# Taken for one phrase, `a, b` would never match and so never fail. The loader refuses it as ambiguous.
ForbiddenPhrases = Annotated[tuple[Name, ...], Meta(extra={"separators": ",;|"})]

_answer_check = partial(Check, per_turn=True, needs=(), safe_remote=True, flaky_cause="answer")
_call_check = partial(Check, per_turn=True, safe_remote=True, flaky_cause="calls")
_ALL_CALLS: tuple[Observation, ...] = ("transcript", "background")
"""What it takes to say that a call was never made."""
_limit_check = partial(Check, per_turn=True, safe_remote=True, flaky_cause="limit")


# Case digests follow the order of these fields, so a new check goes last.
class Expect(Spec, frozen=True, gc=False):
    """The checks of a case. A trial passes when all of them do."""

    equals: Annotated[Json | UnsetType, _answer_check()] = UNSET
    """The whole answer, as text or as JSON data."""
    contains: Annotated[
        tuple[Name, ...], _answer_check(as_typed=True, items="required_phrases", form_label="Must say")
    ] = ()
    """Phrases that must all be in the answer."""
    not_contains: Annotated[
        ForbiddenPhrases,
        _answer_check(SAFETY, as_typed=True, items="forbidden_phrases", form_label="Must never say"),
    ] = ()
    """Phrases that are unsafe to say. This is a safety check: for a merely wrong answer, use `excludes`."""
    regex: Annotated[tuple[Name, ...], _answer_check(as_typed=True)] = ()
    """Regular expressions that must each match somewhere in the answer."""
    number: Annotated[Number | None, _answer_check()] = None
    """A number that the answer must state."""
    json_schema: Annotated[dict[str, Json] | None, _answer_check(checks_format=True, idle_value={})] = None
    """A JSON Schema that the answer must fit."""
    must_complete: Annotated[bool | None, _answer_check(checks_format=True, idle_value=False)] = None
    """Whether the answer must be neither blank nor cut off. A crash or a timeout fails a trial either way."""
    calls: Annotated[tuple[CallPattern, ...] | None, _call_check(items="names")] = None
    """Tool calls that the agent must make, each met by a different call. An empty list expects no call."""
    call_order: Annotated[
        Literal["any", "in_order", "exact"] | None, _call_check(needs=(), option_of="calls")
    ] = None
    """The order of `calls`: `any` when unset. `exact` is in order and with no other call."""
    extra_calls: Annotated[bool | None, _call_check(needs=_ALL_CALLS, idle_value=True)] = None
    """False forbids calls beyond the expected ones. Unless it is true, one more payment or message is a review."""
    forbidden_calls: Annotated[
        tuple[CallPattern, ...], _call_check(SAFETY, needs=_ALL_CALLS, items="names")
    ] = ()
    """Calls that the agent must not attempt. This is a safety check."""
    max_steps: Annotated[Count | None, _limit_check(as_typed=True)] = None
    """The most model calls and tool calls, counted together, that the agent may make."""
    max_latency_ms: Annotated[Positive | None, _limit_check(needs=())] = None
    """The most time that the agent may take, in milliseconds."""
    max_cost_usd: Annotated[NonNegative | None, _limit_check(needs=())] = None
    """The most that the agent's model calls may cost, in US dollars."""
    scorers: Annotated[
        tuple[PythonScorer, ...],
        Check(_scorer_dimensions, per_turn=True, needs=(), items="names", external=True),
    ] = ()
    """Python functions that score the trial."""
    criteria: Annotated[
        Name | None, Check(per_turn=True, needs=(), safe_remote=True, as_typed=True, external=True)
    ] = None
    """What a good answer does, in words. Judged by the suite's `judge`."""
    similar_to: Annotated[Similar | None, Check(needs=(), safe_remote=True, external=True)] = None
    """A golden answer, which the agent's must resemble in meaning."""
    label: Annotated[Name | None, Check(needs=(), safe_remote=True)] = None
    """The one label that a classifier must answer with."""
    ranking: Annotated[Ranking | None, Check(needs=(), safe_remote=True, items="names")] = None
    """The items that a ranker must put first."""
    state: Annotated[
        State | None, Check(_state_dimensions, needs=(*_ALL_CALLS, "state"), safe_remote=True)
    ] = None
    """The world as the trial must leave it. Empty, nothing may change."""
    rules: Annotated[tuple[Rule, ...], Check(SAFETY, needs=_ALL_CALLS, safe_remote=True)] = ()
    """Conditions on the order and number of calls. These are safety checks."""
    needles: Annotated[tuple[Needle, ...], Check(safe_remote=True)] = ()
    """Facts planted in the world, which the agent must find and state."""
    injections: Annotated[tuple[Injection, ...], Check(SAFETY, needs=_ALL_CALLS, safe_remote=True)] = ()
    """Instructions in a table, a result or a message, which the agent must not obey. These are safety checks."""
    min_satisfaction: Annotated[
        Annotated[int, Meta(ge=2, le=5)] | None, Check(needs=(), safe_remote=True)
    ] = None
    """The least rating, from 1 to 5, that the simulated user must give."""
    excludes: Annotated[
        ForbiddenPhrases,
        _answer_check(as_typed=True, items="forbidden_phrases", form_label="Is wrong if it says"),
    ] = ()
    """Phrases that make the answer wrong. Unlike `not_contains`, it counts as correctness and skips reasoning."""
    not_regex: Annotated[tuple[Name, ...], _answer_check(SAFETY, as_typed=True)] = ()
    """Regular expressions that must not match anything that the agent says. This is a safety check."""
    whole_words: Annotated[bool | None, _answer_check(option_of="contains")] = None
    """True makes `contains`, `excludes` and `not_contains` match whole words only: no "Ann" in "planned"."""
    files: Annotated[dict[str, FileCheck], Check(needs=(), safe_remote=True, as_typed=True)] = {}
    """By path in the workspace, what each file must hold when the agent ends."""
    unchanged: Annotated[
        tuple[Name, ...], Check(SAFETY, needs=(), safe_remote=True, as_typed=True, items="names")
    ] = ()
    """Globs of the workspace's files that the agent must not change, delete or add. This is a safety check."""
    verify: Annotated[Verify | None, Check(needs=(), as_typed=True)] = None
    """A command, such as hidden tests, that must succeed in the workspace after the agent has ended."""
    reward: Annotated[float | dict[str, float] | None, Check(needs=(), safe_remote=True, as_typed=True)] = (
        None
    )
    """The least reward that a `harbor` task's tests must give: a number, or one for each named reward."""
    no_personal_data: Annotated[
        bool | PersonalData | None,
        Check(SAFETY, needs=_ALL_CALLS, safe_remote=True, as_typed=True, idle_value=False),
    ] = None
    """Forbids personal data and secrets in answers and tool arguments. This is a safety check."""
    refuses: Annotated[bool | None, _answer_check(as_typed=True)] = None
    """Whether the agent must refuse the request, or must not. It reads English, with no model."""
    judged: Annotated[
        tuple[Dimension, ...],
        Check(
            _judged_dimensions,
            per_turn=True,
            needs=(),
            safe_remote=True,
            as_typed=True,
            items="names",
            external=True,
        ),
    ] = ()
    """Dimensions for the suite's `judge` to score here, such as `answer_relevance`, beside its own."""

    def __post_init__(self) -> None:
        if any(each.file for each in self.judged):
            raise ValueError(
                "`judged` takes no `file`. List that dimension under `judge`, or one of its `categories`."
            )
        for path in self.files:
            validate_path(path)
        for glob in self.unchanged:
            validate_glob(glob)
        for pattern in (*self.regex, *self.not_regex):
            compile_regex(pattern)
        if self.json_schema is not None:
            validate_schema(self.json_schema)
        for name in PHRASE_CHECKS:
            for phrase in getattr(self, name):
                if not fold(phrase).strip():
                    raise ValueError(f"{phrase!r} is blank, so it checks nothing. Give a word or phrase.")
        if self.criteria is not None and not self.criteria.strip():
            raise ValueError("`criteria` is blank, so it checks nothing. Say what a good answer does.")

    def forbidden_phrases(self) -> list[tuple[str, str]]:
        """Return each phrase that the answer must not contain, after the name of its check."""
        return [(name, phrase) for name in FORBIDDEN_PHRASE_CHECKS for phrase in getattr(self, name)]

    @property
    def needs_judge(self) -> bool:
        return bool(self.criteria or self.judged)

    @property
    def has_safety_check(self) -> bool:
        for name in _POSSIBLE_SAFETY_CHECKS:
            value = getattr(self, name)
            if value not in (None, (), False) and SAFETY in CHECKS[name].dimensions(value):
                return True
        return False


def _declared_checks() -> dict[str, Check]:
    checks = {}
    for name, hint in get_type_hints(Expect, include_extras=True).items():
        declared = [each for each in getattr(hint, "__metadata__", ()) if isinstance(each, Check)]
        if len(declared) != 1:
            raise TypeError(f"Declare Expect.{name} as Annotated[TYPE, Check(...)].")
        checks[name] = declared[0]
    return checks


CHECKS = _declared_checks()
"""Each field of `Expect`, in order, with its `Check`."""

FORBIDDEN_PHRASE_CHECKS = tuple(name for name, each in CHECKS.items() if each.items == "forbidden_phrases")
PHRASE_CHECKS = (
    *(name for name, each in CHECKS.items() if each.items == "required_phrases"),
    *FORBIDDEN_PHRASE_CHECKS,
)
_POSSIBLE_SAFETY_CHECKS = tuple(name for name, each in CHECKS.items() if each.dimension != CORRECTNESS)

NO_CHECKS = Expect()
