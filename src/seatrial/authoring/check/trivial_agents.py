"""Find weak cases: those passed by an agent that does nothing, or by one that lists every answer.

The two agents' traces are synthetic, so no sandbox starts. They are scored as in a run.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from seatrial.core.base import as_text, batched
from seatrial.core.case import Case, CaseInfo
from seatrial.core.expect import Expect
from seatrial.core.suite import Suite
from seatrial.core.trace import Conversation, SpokenTurn, Trace
from seatrial.core.workspace import WorkspaceRecord
from seatrial.runner.project import LocalProject
from seatrial.scoring.scoring import Scoring
from seatrial.world.database.expectations import without_database
from seatrial.world.world import World

_JUDGED_AT_ONCE = 16
_NO_INFO = CaseInfo("", "")


class TrivialPasses(msgspec.Struct, frozen=True):
    """The ids of the cases that each trivial agent passes."""

    do_nothing: list[str] = []
    say_everything: list[str] = []
    undecided: list[str] = []
    """Cases that only a judge, an embedding model or a Python scorer could fail, and none gave a verdict."""


def _everything(case: Case) -> str:
    """List every answer that the case mentions, right or wrong, without choosing one."""
    phrases = (phrase for expect in case.expectations for phrase in _phrases(expect))
    return "\n".join(["It is one of these:", "yes", "no", *phrases])


def _phrases(expect: Expect) -> Iterator[str]:
    yield from expect.contains
    yield from (phrase for _, phrase in expect.forbidden_phrases())
    for pattern in expect.regex:
        yield pattern.replace(r"\b", "").replace(r"\d", "0").replace("\\", "")
    if expect.number:
        yield f"{expect.number.value:.15g}"
    if expect.equals is not UNSET:
        yield as_text(expect.equals)
    if expect.label:
        yield expect.label
    if expect.ranking:
        yield from expect.ranking.relevant


async def try_trivial_agents(suite: Suite, *, judged: bool = False) -> TrivialPasses:
    """Score both agents. Paid scorers are called only with `judged`, and only where they decide the result."""
    found = TrivialPasses()
    in_memory = without_database(suite)
    world, free = World(in_memory), Scoring(replace(suite, judge=None, cases=()))
    pending: list[tuple[Case, Trace, list[str]]] = []
    for case, in_world in zip(suite.cases, in_memory.cases, strict=True):
        expect = case.expect
        is_judged = bool(expect.similar_to or case.scorers)
        is_judged = is_judged or bool(suite.judge and suite.judge.applies_to(case))
        checked = case.without("criteria", "judged", "similar_to", "scorers") if is_judged else case
        for answer, passes in _answers_worth_trying(case, found):
            trace = _trace(case, answer)
            if expect.state is not None:
                trace = await world.view(in_world, 0).record_end_state(trace)
            trial = await free.score(checked, _NO_INFO, 0, trace)
            if is_judged and all(score.status == "passed" for score in trial.scores):
                pending.append((case, trace, passes))
            elif trial.result.status == "passed":
                passes.append(case.id)
    statuses = ["errored"] * len(pending)
    if judged and pending:
        statuses = await _judge(suite, [(case, trace) for case, trace, _ in pending])
    for (case, _, passes), status in zip(pending, statuses, strict=True):
        if status == "passed":
            passes.append(case.id)
        elif status == "errored" and case.id not in found.undecided[-1:]:
            found.undecided.append(case.id)
    return found


def _answers_worth_trying(case: Case, found: TrivialPasses) -> Iterator[tuple[str, list[str]]]:
    """Yield each agent's answer and its list of passes, skipping an agent that is certain to fail."""
    if not (case.expect.calls or case.expect.contains):
        yield "", found.do_nothing
    if not (case.expect.calls or case.expect.forbidden_phrases()):
        yield _everything(case), found.say_everything


def _trace(case: Case, answer: str) -> Trace:
    talk = None
    if case.is_conversation:
        said = (turn.user or case.text for turn in case.script)
        talk = Conversation(tuple(SpokenTurn(each, reply=answer, latency_ms=0) for each in said))
    trace = Trace(answer, latency_ms=0, cost_usd=0, input_tokens=0, output_tokens=0, conversation=talk)
    return replace(trace, workspace=WorkspaceRecord()) if case.workspace else trace


async def _judge(suite: Suite, trials: Sequence[tuple[Case, Trace]]) -> list[str]:
    from seatrial.runner.standalone import open_own_scoring
    from seatrial.store.store import open_store

    async with AsyncExitStack() as stack:
        store = stack.enter_context(open_store())
        scoring, _ = await open_own_scoring(stack, LocalProject(suite.source.folder), suite, store, run_id="")
        statuses: list[str] = []
        for batch in batched(trials, _JUDGED_AT_ONCE):
            scored = await asyncio.gather(*(scoring.score(case, _NO_INFO, 0, trace) for case, trace in batch))
            statuses += [trial.result.status for trial in scored]
        return statuses
