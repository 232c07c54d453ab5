"""Learn what the agent reads in each case: by running it, or else from what the suite declares."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from typing import NamedTuple

from msgspec.structs import replace

from seatrial.analysis.attacks import task_done
from seatrial.authoring.profile import profile_of
from seatrial.authoring.tryout import open_tryout, try_case
from seatrial.core.base import Json, as_text, batched
from seatrial.core.case import Case
from seatrial.core.errors import PlatformError
from seatrial.core.planted import has_token
from seatrial.core.ports import ToolSchema
from seatrial.core.score import Trial
from seatrial.core.suite import Suite
from seatrial.core.tools import Signature, Tool
from seatrial.core.trace import ToolCall, Trace
from seatrial.runner.trial.runner import TrialRunner
from seatrial.store.store import Store
from seatrial.world.database.expectations import without_database
from seatrial.world.view import View
from seatrial.world.world import World

_AT_ONCE = 8


class Observed(NamedTuple):
    """A case as it goes with no attack."""

    case: Case
    trace: Trace
    done: bool | None
    """Whether the agent did the task. None if that is unknown."""
    mocks: Mapping[str, ToolSchema]
    """The tools that Seatrial answers."""
    offered: Mapping[str, ToolSchema]
    """The tools that the agent's model knows, or else the mocks."""
    recorded_as: Mapping[str, str]
    """The suite's name for each tool that a framework has renamed."""
    declared: Sequence[Mapping[str, Tool | ToolSchema]]
    """What the loader and the world check a call pattern against."""


class Tryouts:
    """Boots the agent for each set of cases in turn. All their trials keep to one budget."""

    def __init__(self, suite: Suite, store: Store) -> None:
        self._suite, self._store = suite, store
        self._used_usd = 0.0
        self.trials = 0

    async def open(self, stack: AsyncExitStack, cases: Sequence[Case]) -> TrialRunner:
        suite = replace(self._suite, cases=tuple(map(_unjudged, cases)), judge=None)
        return await open_tryout(stack, suite, self._store, self._used_usd)

    async def run(self, runner: TrialRunner) -> list[Trial]:
        """Try each of the runner's cases once. Raises `RunStopped` if the budget may have cut one short."""
        trials: list[Trial] = []
        for batch in batched(runner.suite.cases, _AT_ONCE):
            ends = await asyncio.gather(*(try_case(runner, case) for case in batch), return_exceptions=True)
            for end in (*ends, *filter(None, [runner.meter.halted])):
                if isinstance(end, BaseException):
                    raise end
                trials.append(end)
        self._used_usd += runner.meter.counted_usd
        self.trials += len(trials)
        return trials


def _unjudged(case: Case) -> Case:
    return case.without("criteria", "judged", "similar_to")


async def observe(tryouts: Tryouts, runner: TrialRunner, cases: Sequence[Case]) -> list[Observed]:
    """Run each case once. Raises `PlatformError` if the agent completes none."""
    trials = await tryouts.run(runner)
    signatures = runner.sandbox.signatures
    rest = without_database(runner.suite)
    world = World(rest)
    world.adopt(signatures)
    found = [
        _observed(rest, case, world.view(in_world, None), trial.trace, task_done(trial.result), signatures)
        for case, in_world, trial in zip(cases, rest.cases, trials, strict=True)
        if trial.trace.ending in ("completed", "limit") and not trial.result.unanswered
    ]
    if not found:
        raise PlatformError(trials[0].result.reason or "none of its model calls was answered")
    return found


async def infer(suite: Suite, cases: Sequence[Case]) -> list[Observed]:
    """Guess each case's calls from its checks and its input, and have the mocks answer them."""
    rest = without_database(replace(suite, cases=tuple(cases)))
    world, found = World(rest), []
    for case, in_world in zip(cases, rest.cases, strict=True):
        view, tools, calls = world.view(in_world, None), suite.tools_of(case), []
        for name, args in _likely_calls(case, tools):
            tool = tools.get(name, Tool())
            result = tool.returns
            if not (tool.is_real or tool.safe_to_call):
                with suppress(PlatformError):  # The arguments are a pattern, which a mock may choke on.
                    reply = await view.call(name, args)
                    result = tool.returns if reply.error else reply.result
            calls.append(ToolCall(0, name, args, result=result))
        found.append(_observed(suite, case, view, Trace(steps=tuple(calls)), None, {}))
    return found


def _likely_calls(case: Case, tools: Mapping[str, Tool]) -> Iterator[tuple[str, dict[str, Json]]]:
    forbidden = {call.tool for call in case.expect.forbidden_calls}
    for name, tool in tools.items():
        for args in (each.args for each in tool.responses if each.args and name not in forbidden):
            if all(has_token(case.text, as_text(value)) for value in args.values()):
                yield name, args
    for expect in case.expectations:
        yield from ((call.tool, call.args) for call in expect.calls or ())
        yield from ((call.tool, call.args) for call in (expect.state.reference if expect.state else ()))


def _observed(
    suite: Suite, case: Case, view: View, trace: Trace, done: bool | None, signatures: Mapping[str, Signature]
) -> Observed:
    tools, schemas = suite.tools_of(case), {each.name: each for each in view.schemas}
    mocks = {name: each for name, each in schemas.items() if not tools.get(name, Tool()).is_real}
    renamed = {other: name for name, signature in signatures.items() for other in signature.other_names}
    return Observed(case, trace, done, mocks, profile_of([trace]).tools or mocks, renamed, (tools, schemas))
