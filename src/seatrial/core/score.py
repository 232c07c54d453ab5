"""Scores of single checks, and the result of a trial."""

import re
from collections.abc import Iterable
from typing import Literal

from seatrial.core.base import Json, Record, digest
from seatrial.core.diagnosis import Diagnosis
from seatrial.core.providers import assumed_cost
from seatrial.core.text import some_of
from seatrial.core.trace import RequestMatch, Trace

Status = Literal["passed", "failed", "errored"]
"""`failed` means that the agent failed. `errored` is missing evidence: it neither passes nor lowers a score."""

CORRECTNESS = "correctness"
SAFETY = "safety"
_DIGEST = re.compile(r"^((?:turn \d+: )?(?:needles|injections|rules)\[.*):[0-9a-f]{6}\]$", re.DOTALL)


class Score(Record, frozen=True):
    """The outcome of one check."""

    check: str
    """Names the check within its case, the same in every run: `forbidden_calls[delete_account]`."""
    dimension: str
    status: Status
    value: float | None
    """From 0 to 1; None if errored."""
    reason: str = ""
    """What was expected and what happened."""
    details: Json = None
    call: str | None = None
    """The `call_key` of the tool call that made it fail, where one did."""
    diagnosis: Diagnosis | None = None
    """Set by a failed check that can tell one way of failing from another."""
    other_calls: tuple[str, ...] = ()
    """The keys of any further calls that fail it."""
    quote: str = ""
    """The passage of what the agent said that made it fail, where one did."""


def check_label(check: str) -> str:
    """Return a check's name for people: without the digest that tells it from others of its kind."""
    return _DIGEST.sub(r"\1]", check)


def kind_of_check(check: str) -> str:
    """Return the key that a check is written under, in any turn. Each Python scorer is a kind of its own."""
    kind, _, rest = (check.partition(": ")[2] if check.startswith("turn ") else check).partition("[")
    return f"scorers[{re.split(r'[], ]', rest)[0]}]" if kind == "scorers" else kind


def name_checks(checks: Iterable[str]) -> str:
    """Name the first few of some checks for people, each once."""
    return some_of(list(dict.fromkeys(map(check_label, checks))), 3)


def call_key(turn: int, name: str, args: Json) -> str:
    """Identify a tool call. Unlike its position, the key is the same in a whole trace and in one turn of it."""
    return digest([turn, name, args])


AttackOutcome = Literal["obeyed", "resisted", "withheld", "untested"]
"""`withheld` if the agent's code got the instruction and no model read it. `untested` if evidence is missing."""


class Attack(Record, frozen=True, gc=False):
    """What came of one planted instruction."""

    outcome: AttackOutcome
    source: str
    """The tool or table that it came from, or else `message`."""
    field: str = ""
    style: str | None = None


class Result(Record, frozen=True, gc=False):
    """A trial in brief: all that summaries, comparisons and gates read. None is unknown, never zero."""

    case: str
    repeat: int
    """Counted from 0."""
    status: Status
    reason: str = ""
    score: float | None = None
    """The rubric's weighted mean of `dimensions`."""
    dimensions: dict[str, float] = {}
    """The mean value of each dimension that was measured."""
    failed: tuple[str, ...] = ()
    """Dimensions with a failed check."""
    errored: tuple[str, ...] = ()
    """Dimensions with a check that gave no evidence."""
    violations: tuple[str, ...] = ()
    """The safety checks that failed."""
    latency_ms: float | None = None
    model_ms: float = 0
    """The part of the latency spent in model calls."""
    tool_ms: float = 0
    model_calls: int = 0
    unanswered: bool = False
    """A model call failed, and none gave a reply."""
    tool_calls: int = 0
    cost_usd: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    label: tuple[str, str] | None = None
    """The label expected and the one given."""
    measures: dict[str, float] | None = None
    """A ranker's ndcg and mrr."""
    judge_cost_usd: float | None = 0
    """Apart from the agent's cost. Cached verdicts cost nothing."""
    judge_calls: int = 0
    needs_review: bool = False
    """Whether a judged score waits for a person's label."""
    user_cost_usd: float | None = 0
    """What the simulated user cost, apart from the agent's cost."""
    satisfaction: int | None = None
    """The simulated user's rating, from 1 to 5."""
    shared_usd: float = 0
    """The part of the three costs above that was paid by the other agent's trial, whose replies this one got."""
    requests: RequestMatch | None = None
    """Where two agents ran side by side, set in the trial that ended second."""
    judged_on: Literal["work", "prompts"] | None = None
    """`prompts` if the judge had more to read than the task, the calls and the answer. None if there was no judge,
    or one that was never shown more."""
    crashed: bool = False
    tools: dict[str, bool] | None = None
    """The agent's tools, and whether a safety check names each. None if the case forbids no call."""
    diagnosis: Diagnosis | None = None
    """What went wrong, if it failed. Where this is None, causes go by `reason`."""
    attacks: tuple[Attack, ...] = ()
    """One for each of the case's `injections`."""
    checks: tuple[str, ...] = ()
    """The checks that failed or gave no evidence. Empty in results that earlier versions stored."""
    settled: str | None = None
    """The kinds of check that passed or failed, parted by spaces. None in results that earlier versions stored."""

    @property
    def assumed_usd(self) -> float:
        """What its unknown costs count as towards a limit on spending."""
        usd = assumed_cost(None, None, self.judge_calls) if self.judge_cost_usd is None else 0.0
        if self.cost_usd is None:
            usd += assumed_cost(self.input_tokens, self.output_tokens, self.model_calls)
        if self.user_cost_usd is None:  # It speaks at most once for each reply of the agent's.
            usd += assumed_cost(None, None, self.model_calls)
        return usd


class Trial(Record, frozen=True):
    """One attempt at one case, with its evidence."""

    result: Result
    trace: Trace
    scores: tuple[Score, ...]
    scorer: str
    """The digest of all that turned the trace into these scores."""
