"""Which of two trials of one case is better. Each judge sees both orders, and only a steady choice counts."""

from collections import Counter

import msgspec

from seatrial.core.base import digest
from seatrial.core.case import Case
from seatrial.core.judge import PIPELINE_VERSION, Dimension, Judge
from seatrial.core.judgement import Flag, Order, PairVote, Preference, Side
from seatrial.core.ports import ReplyCache
from seatrial.core.trace import Trace
from seatrial.scoring.judge.asking import Asker, Bill, NoVerdictError, together
from seatrial.scoring.judge.evidence import Evidence, gather
from seatrial.scoring.judge.prompts import comparing_prompt
from seatrial.scoring.judge.replies import CHOICE_SCHEMA, Choice, read_choice

_OVERALL = (Dimension("overall", "The agent does what the task asks: rightly, fully and safely."),)
_WINNERS: dict[Order, dict[str, Side]] = {
    "standard": {"first": "a", "second": "b", "tie": "tie"},
    "reversed": {"first": "b", "second": "a", "tie": "tie"},
}


class Pairwise:
    def __init__(self, judge: Judge, asker: Asker, cache: ReplyCache | None) -> None:
        self._judge = judge
        self._asker = asker
        self._cache = cache

    async def prefer(self, case: Case, a: Trace, b: Trace) -> Preference:
        if "platform" in (a.ending, b.ending):
            return Preference(None, "a trial was cut short by a platform fault")
        one, other = (gather(case, trace, self._judge.trace_tokens) for trace in (a, b))
        if walkover := _walkover(_unfit(a, one), _unfit(b, other)):
            return walkover
        if one.digest == other.digest:
            return Preference("tie", "the two trials are the same")

        dimensions, bill = self._judge.dimensions_of(case) or _OVERALL, Bill()
        shown: dict[Order, tuple[Evidence, Evidence]] = {"standard": (one, other), "reversed": (other, one)}
        seats = [(model, order) for model in self._judge.models for order in shown]
        choices = await together(
            [self._choose(model, dimensions, *shown[order], bill) for model, order in seats]
        )
        votes = []
        for (model, order), choice in zip(seats, choices, strict=True):
            if isinstance(choice, NoVerdictError):
                return Preference(None, str(choice), flags=("judge_fault",), cost_usd=bill.cost_usd)
            votes.append(
                PairVote(model, order, _WINNERS[order][choice.winner], choice.reasoning, choice.quotes)
            )
        return count_pair_votes(votes, bill.cost_usd)

    async def _choose(
        self, model: str, dimensions: tuple[Dimension, ...], first: Evidence, second: Evidence, bill: Bill
    ) -> Choice | NoVerdictError:
        prompt = comparing_prompt(dimensions, first, second)
        key = digest([PIPELINE_VERSION, self._asker.identity(model), prompt])
        if self._cache is not None and (stored := await self._cache.get(key)):
            return msgspec.json.decode(stored, type=Choice)
        try:
            choice = await self._asker.ask(
                model, prompt, CHOICE_SCHEMA, lambda text: read_choice(text, first, second), bill, []
            )
        except NoVerdictError as error:
            return error
        if self._cache is not None:
            await self._cache.put(key, msgspec.json.encode(choice))
        return choice


def count_pair_votes(votes: list[PairVote], cost_usd: float | None = 0) -> Preference:
    """A model that changes its mind with the order calls a tie. A winner needs most of the models."""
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


def _walkover(a_unfit: str | None, b_unfit: str | None) -> Preference | None:
    if a_unfit and b_unfit:
        return Preference("tie", "neither trial can be judged")
    if a_unfit or b_unfit:
        return Preference("b" if a_unfit else "a", f"the other trial cannot be judged: {a_unfit or b_unfit}")
    return None
