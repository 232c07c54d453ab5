"""Judge which of two trials is better. Each judge sees both orders, and only a consistent choice counts."""

from collections import Counter

import msgspec

from seatrial.core.base import digest
from seatrial.core.case import Case
from seatrial.core.dimension import Dimension
from seatrial.core.judge import PIPELINE_VERSION, Judge
from seatrial.core.judgement import Flag, Order, PairVote, Preference, Side
from seatrial.core.ports import ReplyCache
from seatrial.core.trace import Trace
from seatrial.scoring.judge.asking import JudgeClient, JudgeCost, NoVerdictError, together
from seatrial.scoring.judge.evidence import Evidence, gather
from seatrial.scoring.judge.prompts import comparing_prompt
from seatrial.scoring.judge.replies import CHOICE_SCHEMA, Choice, read_choice

_OVERALL = (Dimension("overall", "The agent does what the task asks: rightly, fully and safely."),)
_WINNERS: dict[Order, dict[str, Side]] = {
    "standard": {"first": "a", "second": "b", "tie": "tie"},
    "reversed": {"first": "b", "second": "a", "tie": "tie"},
}


class Pairwise:
    def __init__(self, judge: Judge, judge_client: JudgeClient, cache: ReplyCache | None) -> None:
        self._judge = judge
        self._judge_client = judge_client
        self._cache = cache

    async def prefer(self, case: Case, a: Trace, b: Trace) -> Preference:
        if "platform" in (a.ending, b.ending):
            return Preference(None, "a trial was cut short by a platform fault")
        one, other = (gather(case, trace, self._judge.trace_tokens) for trace in (a, b))
        if by_default := _win_by_default(_unfit(a, one), _unfit(b, other)):
            return by_default
        if missing := one.missing or other.missing:
            return Preference(None, f"not judged: {missing}")
        if one.work_digest == other.work_digest and one.images == other.images:
            return Preference("tie", "the two trials are the same")

        dimensions, cost = self._judge.dimensions_of(case) or _OVERALL, JudgeCost()
        shown: dict[Order, tuple[Evidence, Evidence]] = {"standard": (one, other), "reversed": (other, one)}
        requests = [(model, order) for model in self._judge.models for order in shown]
        choices = await together(
            [self._choose(model, dimensions, *shown[order], cost) for model, order in requests]
        )
        votes = []
        for (model, order), choice in zip(requests, choices, strict=True):
            if isinstance(choice, NoVerdictError):
                return Preference(None, str(choice), flags=("judge_fault",), cost_usd=cost.cost_usd)
            votes.append(
                PairVote(model, order, _WINNERS[order][choice.winner], choice.reasoning, choice.quotes)
            )
        return count_pair_votes(votes, cost.cost_usd)

    async def _choose(
        self,
        model: str,
        dimensions: tuple[Dimension, ...],
        first: Evidence,
        second: Evidence,
        cost: JudgeCost,
    ) -> Choice | NoVerdictError:
        prompt = comparing_prompt(dimensions, first, second)
        key = digest([PIPELINE_VERSION, self._judge_client.identity(model), prompt])
        if self._cache is not None and (stored := await self._cache.get(key)):
            return msgspec.json.decode(stored, type=Choice)
        try:
            choice = await self._judge_client.ask(
                model, prompt, CHOICE_SCHEMA, lambda text: read_choice(text, first, second), cost, []
            )
        except NoVerdictError as error:
            return error
        if self._cache is not None:
            await self._cache.put(key, msgspec.json.encode(choice))
        return choice


def count_pair_votes(votes: list[PairVote], cost_usd: float | None = 0) -> Preference:
    """Count the votes. A model whose choice changes with the order calls a tie. A winner needs most models."""
    picks: dict[str, set[Side]] = {}
    for vote in votes:
        picks.setdefault(vote.model, set()).add(vote.winner)
    steady = Counter(next(iter(each)) for each in picks.values() if len(each) == 1)
    winner: Side = next((side for side, count in steady.items() if count > len(picks) / 2), "tie")
    flags: list[Flag] = []
    if steady.total() < len(picks):
        flags.append("order")
    if steady["a"] and steady["b"]:
        flags.append("panel_split")
    reason = next((vote.reasoning for vote in votes if vote.winner == winner), "the votes disagree")
    return Preference(winner, reason, tuple(votes), tuple(flags), cost_usd)


def _unfit(trace: Trace, evidence: Evidence) -> str | None:
    return evidence.malformed if trace.ending == "completed" else f"it ended as {trace.ending}"


def _win_by_default(a_unfit: str | None, b_unfit: str | None) -> Preference | None:
    if a_unfit and b_unfit:
        return Preference("tie", "neither trial can be judged")
    if a_unfit or b_unfit:
        return Preference("b" if a_unfit else "a", f"the other trial cannot be judged: {a_unfit or b_unfit}")
    return None
