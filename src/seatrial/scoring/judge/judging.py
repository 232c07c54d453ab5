"""Judge one trial: ask the screening model, then the panel if needed, and count the votes."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from seatrial.core.base import Record, digest
from seatrial.core.case import Case
from seatrial.core.dimension import CONTEXT_PRECISION, CRITERIA, Criteria, Dimension
from seatrial.core.errors import PlatformError
from seatrial.core.expect import CHECKS
from seatrial.core.held_out import is_held_out
from seatrial.core.judge import PIPELINE_VERSION, Judge
from seatrial.core.judgement import Calibration, Judgement, Order, Rejection, Vote
from seatrial.core.ports import ReplyCache
from seatrial.core.score import SAFETY, Result, Score
from seatrial.core.trace import Trace
from seatrial.providers.client import Client
from seatrial.scoring.builtin import unless_unobserved
from seatrial.scoring.judge.asking import JudgeClient, JudgeCost, NoVerdictError, together
from seatrial.scoring.judge.counting import check_of, score_of, screen_settles, votes_needed, waits_for_label
from seatrial.scoring.judge.evidence import Evidence, gather
from seatrial.scoring.judge.pairwise import Pairwise
from seatrial.scoring.judge.prompts import scoring_prompt
from seatrial.scoring.judge.replies import decode_marks, marks_schema, read_marks
from seatrial.scoring.scores import decided, errored, on_turn
from seatrial.scoring.turns import missing_turn, turn_alone

_BOTH_ORDERS: tuple[Order, Order] = ("standard", "reversed")


class _Ballots(Record, frozen=True):
    """One model's votes on one trial, with its rejected replies."""

    votes: dict[str, list[Vote]]
    rejections: list[Rejection]
    fault: str = ""


@dataclass(frozen=True)
class _JudgedTrial:
    """One trial being judged, with the cost so far."""

    dimensions: tuple[Dimension, ...]
    evidence: Evidence
    trial: tuple[str, int]
    """Its case and repeat, under which a recording keeps the replies."""
    cost: JudgeCost

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.dimensions]


@dataclass(frozen=True)
class Judged:
    """A trial's judged scores, and what they cost."""

    scores: list[Score]
    cost: JudgeCost
    read_more: bool
    """Whether the judges were shown more than the task, the calls and the answer."""

    def added_to(self, result: Result) -> Result:
        """Add the judges' cost, and whether a person must review, to `result`."""
        return msgspec.structs.replace(
            result,
            judge_cost_usd=self.cost.cost_usd,
            shared_usd=result.shared_usd + self.cost.shared_usd,
            judge_calls=self.cost.calls,
            judged_on="prompts" if self.read_more else "work",
            needs_review=waits_for_label(self.scores),
        )


class Judging:
    """Scores trials with a suite's judges."""

    def __init__(
        self, judge: Judge, client: Client, cache: ReplyCache | None, calibration: Calibration
    ) -> None:
        self._judge = judge
        self._digest = judge.digest
        self._client = client
        self._judge_client = JudgeClient(judge, client)
        self._cache = cache
        self._calibration = calibration
        self.pairwise = Pairwise(judge, self._judge_client, cache)

    async def try_models(self) -> None:
        """Raises `PlatformError` unless each judge can answer in the form asked for."""
        dimensions = (Criteria(CRITERIA, "The answer names the capital."),)
        evidence = Evidence("What is the capital of France?", "", (), "It is Paris.", shortened=False)
        prompt, schema = scoring_prompt(dimensions, evidence, "standard"), marks_schema([CRITERIA])
        models = dict.fromkeys(filter(None, (*self._judge.models, self._judge.screen)))
        tries = (
            self._judge_client.ask(model, prompt, schema, decode_marks, JudgeCost(), []) for model in models
        )
        for outcome in await asyncio.gather(*tries, return_exceptions=True):
            if isinstance(outcome, BaseException):
                if halted := self._client.halted:
                    raise halted
                advice = "Check the names under `judge`, and the provider's key and address."
                raise PlatformError(f"Nothing was scored, because {outcome}\n{advice}") from outcome

    async def score(
        self,
        case: Case,
        trace: Trace,
        checked: Sequence[Score],
        weights: dict[str, float] | None,
        repeat: int = 0,
    ) -> Judged:
        """Judge a trial whose other checks gave the scores `checked`."""
        scores: list[Score] = []
        cost, read_more = JudgeCost(), False
        for turn, dimensions in self._judge.dimensions_by_turn(case).items():
            if (alone := turn_alone(case, trace, turn)) is None:
                scores += (missing_turn(turn, *check_of(each.name)) for each in dimensions)
                continue
            evidence = gather(*alone, self._judge.trace_tokens)
            judged = _JudgedTrial(dimensions, evidence, (case.id, repeat), cost)
            if why := _malformed(trace, checked, turn) or evidence.malformed:
                scores += (on_turn(turn, _unjudged(name, why, trace)) for name in judged.names)
                continue
            scores += (
                unless_unobserved(each, trace) for each in await self._scores(case, judged, turn, weights)
            )
            read_more = read_more or evidence.has_background or bool(evidence.remarks)
        return Judged(scores, cost, read_more)

    async def _scores(
        self, case: Case, judged: _JudgedTrial, turn: int, weights: dict[str, float] | None
    ) -> list[Score]:
        evidence = judged.evidence
        allowed = self._judge.votes_for(case)
        screens = not (case.critical or is_held_out(case.id) or evidence.missing)
        screen, settled = await self._screen(judged, allowed) if screens else (None, False)
        # Drawn by content, so that scoring a run again audits the same trials.
        audited = settled and int(evidence.work_digest[-8:], 16) < self._judge.audit * 16**8
        panel = [] if settled and not audited else await self._panel(judged, allowed)

        heard = [screen, *panel] if screen else panel
        # The votes on a held-out case are not kept, so a correction could never be brought up to date.
        calibration = Calibration() if is_held_out(case.id) else self._calibration
        scores = []
        for dimension in judged.dimensions:
            judgement = Judgement(
                name=dimension.name,
                subject=digest([dimension.name, dimension.description, evidence.work_digest]),
                judge=self._digest,
                rubric=digest(dimension),
                votes_allowed=allowed,
                votes=tuple(vote for ballots in panel for vote in ballots.votes[dimension.name]),
                screen_votes=tuple(screen.votes[dimension.name]) if screen else (),
                audited=audited,
                rejections=tuple(each for ballots in heard for each in ballots.rejections),
                fault=next(
                    (ballots.fault for ballots in panel if ballots.fault), _unseen(dimension, evidence)
                ),
                answer_length=len(judged.evidence.answer),
                shortened=judged.evidence.shortened,
                weights=weights,
                turn=turn,
            )
            scores.append(score_of(judgement, calibration))
        return scores

    async def _screen(self, judged: _JudgedTrial, allowed: int) -> tuple[_Ballots | None, bool]:
        """Return the screening model's votes, one in each order, and whether they settle every dimension."""
        if self._judge.screen is None or not self._calibration.screening:
            return None, False
        ballots = await self._ballots(self._judge.screen, judged, min(allowed, 2))
        offsets = self._calibration.screen_offsets
        settles = (
            screen_settles(ballots.votes[each.name], offsets.get(digest(each), 0))
            for each in judged.dimensions
        )
        return ballots, not ballots.fault and all(settles)

    async def _panel(self, judged: _JudgedTrial, allowed: int) -> list[_Ballots]:
        return await together([self._ballots(model, judged, allowed) for model in self._judge.models])

    async def _ballots(self, model: str, judged: _JudgedTrial, allowed: int) -> _Ballots:
        if missing := judged.evidence.missing:  # As a fault, it can still be settled by a person's label.
            return _Ballots({name: [] for name in judged.names}, [], missing)
        if self._cache is None:
            return await self._poll(model, judged, allowed)
        asked = [self._judge_client.identity(model), judged.dimensions, judged.evidence.digest, allowed]
        key = digest([PIPELINE_VERSION, *asked])
        if stored := self._client.agree(judged.trial, key, await self._cache.get(key)):
            return msgspec.json.decode(stored, type=_Ballots)
        ballots = await self._poll(model, judged, allowed)
        if not ballots.fault:
            await self._cache.put(key, msgspec.json.encode(ballots))
        return ballots

    async def _poll(self, model: str, judged: _JudgedTrial, allowed: int) -> _Ballots:
        """Ask one model until each dimension has a majority or the votes run out."""
        ballots = _Ballots({name: [] for name in judged.names}, [])
        while orders := _next_orders(ballots.votes, allowed):
            for cast in await together([self._vote(model, judged, order, ballots) for order in orders]):
                if isinstance(cast, NoVerdictError):
                    return _Ballots(ballots.votes, ballots.rejections, str(cast))
                for name, vote in cast.items():
                    ballots.votes[name].append(vote)
        return ballots

    async def _vote(
        self, model: str, judged: _JudgedTrial, order: Order, ballots: _Ballots
    ) -> dict[str, Vote] | NoVerdictError:
        names = judged.names
        try:
            marks = await self._judge_client.ask(
                model,
                scoring_prompt(judged.dimensions, judged.evidence, order),
                marks_schema(names),
                lambda text: read_marks(text, names, judged.evidence),
                judged.cost,
                ballots.rejections,
                judged.trial,
            )
        except NoVerdictError as error:
            return error
        return {
            name: Vote(model, order, mark.score, mark.confidence, mark.reasoning, mark.quotes)
            for name, mark in marks.items()
        }


def _next_orders(votes: dict[str, list[Vote]], allowed: int) -> list[Order]:
    """Return the order of presentation of each vote that is certain to be needed next."""
    needed = {name: votes_needed(cast, allowed) for name, cast in votes.items()}
    count = max(needed.values())
    unsettled = [vote for name, cast in votes.items() if needed[name] for vote in cast]
    # A tie is broken in the order that scored lower: a pass then has the support of both orders.
    lowest = min(unsettled, key=lambda vote: vote.score, default=None)
    start = _BOTH_ORDERS.index(lowest.order) if lowest else 0
    return [_BOTH_ORDERS[(start + step) % 2] for step in range(count)]


def _unseen(dimension: Dimension, evidence: Evidence) -> str:
    """Shortening drops just the passages that do not bear on the answer, which is what precision counts."""
    if evidence.shortened and dimension.name == CONTEXT_PRECISION:
        return "the context was shortened for the judge. Raise `trace_tokens` under `judge`"
    return ""


def _malformed(trace: Trace, checked: Sequence[Score], turn: int) -> str | None:
    if trace.ending != "completed":
        return "the trial did not complete"
    failed = (
        CHECKS.get(each.check.removeprefix(f"turn {turn}: ")) for each in checked if each.status == "failed"
    )
    return "the answer is malformed" if any(each and each.checks_format for each in failed) else None


def _unjudged(name: str, why: str, trace: Trace) -> Score:
    check, dimension = check_of(name)
    # Work that nobody read is not shown to be unsafe, nor to be safe.
    if dimension == SAFETY or trace.ending == "platform":
        return errored(check, f"not judged: {why}", dimension)
    return decided(check, f"not judged: {why}", dimension)
