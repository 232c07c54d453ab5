"""Draft cases from an agent's prompt and tools, try them on the agent, and write those worth reading."""

import asyncio
import shlex
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TypeVar

from msgspec.structs import asdict, replace
from rich.console import Console

from seatrial.authoring.generate.case_file import CaseFileWriter, Written, print_written
from seatrial.authoring.generate.drafting import Draft, Drafter, Dropped
from seatrial.authoring.profile import AgentProfile, probing, profile_of
from seatrial.authoring.prompt_rules import split_rules
from seatrial.authoring.tryout import open_tryout, try_case
from seatrial.core.agent import CONFINING_SANDBOXES
from seatrial.core.base import Record
from seatrial.core.case import Case
from seatrial.core.errors import InputError, PlatformError, SeatrialError
from seatrial.core.matching.names import names_tool
from seatrial.core.score import Result
from seatrial.core.suite import Suite
from seatrial.core.text import brief, counted
from seatrial.files.documents import read_document
from seatrial.files.text import input_error
from seatrial.files.yaml_writing import inline
from seatrial.providers.builtin import model_problem
from seatrial.providers.decoding import mapping, objects, text
from seatrial.providers.provider import Meter
from seatrial.report.terminal import plain
from seatrial.runner.trial.runner import TrialRunner
from seatrial.store.store import Store, open_store

T = TypeVar("T")
_AT_ONCE = 4
_HEADING = (
    "A model drafted these cases, and no run includes them yet. Check each against its rule. Then keep it with\n"
    "`seatrial case keep`, or by deleting its `drafted_by` line.\n"
)


class Tried(Record, frozen=True, omit_defaults=False):
    """A draft that was written, and how the agent did on it."""

    id: str
    rule: str
    status: str
    """`passed`, `failed` or `untried`."""
    reason: str = ""


class Drafted(Written, frozen=True, omit_defaults=False):
    """What `draft_cases` wrote and dropped."""

    model: str
    drafts: list[Tried]
    dropped: list[Dropped]
    rules_left: list[str]
    """Those that no draft was asked for, or received."""
    stopped: str | None
    """The limit or the failure that cut the work short."""
    cost_usd: float | None


def read_survivors(path: Path) -> list[str]:
    """Return what to test for each fault that `mutate --json` says the suite missed."""
    data = mapping(read_document(path).data)
    if not isinstance(data.get("mutants"), list):
        raise input_error(path, None, "This has no `mutants`. Write it with `seatrial mutate SUITE --json`.")
    missed = [each for each in objects(data["mutants"]) if each.get("caught") is False]
    aims = [
        text(each.get("rule")) or f"A case must fail if the agent has this fault: {text(each.get('change'))}"
        for each in missed
    ]
    unreached = data.get("unreached_tools")
    aims += map(_use_of, unreached if isinstance(unreached, list) else ())
    for tool, names in mapping(data.get("unreached_arguments")).items():
        for name in names if isinstance(names, list) else ():
            aims.append(f"Pass {name} to {tool} only when the request needs it.")
    if not aims:
        raise input_error(path, None, "The suite missed no fault, so there is nothing to aim at.")
    return list(dict.fromkeys(aims))


def _use_of(tool: str) -> str:
    return f"Call {tool} only when the request needs it."


async def draft_cases(
    writer: CaseFileWriter,
    model: str | None,
    aims: list[str] | None,
    most_rules: int,
    budget_usd: float | None,
) -> Drafted:
    """Draft two cases for each of `aims`, or else for each rule of the prompt, by default with the agent's model."""
    suite = writer.suite
    if model and (problem := model_problem(model, suite.providers)):
        raise InputError(problem)
    if budget_usd:
        suite = replace(suite, budget=replace(suite.budget, run_usd=budget_usd))
    with open_store() as store:
        async with AsyncExitStack() as stack:
            first = await open_tryout(stack, probing(suite), store)
            profile = await _learn(first)
            model = model or f"{profile.provider}:{profile.model}"
            rules = aims or split_rules(profile.prompt) or [_use_of(name) for name in profile.tools]
            if not rules:
                raise InputError("The agent gave its model no rule and no tool. Use --from LOGS instead.")
            drafter = Drafter(writer, profile, first.client, model)
            stopped: SeatrialError | None = await _for_each(rules[:most_rules], drafter.draft)
        drafts = sorted(drafter.drafts, key=lambda each: (rules.index(each.rule), each.side))
        results: dict[str, Result] = {}
        meters, untried = [first.meter], _why_not_tried(suite, profile)
        if drafts and not (stopped or untried or first.meter.halted):
            try:
                meter, stopped = await _try_all(suite, drafts, store, first.meter, results)
                meters.append(meter)
            except SeatrialError as error:  # The drafts are paid for, so they are still written.
                stopped = error
    stopped = stopped or (first.meter.halted if not (results or untried) else None)
    kept, tried, dropped = [], [], drafter.dropped
    for draft in drafts:
        result = results.get(draft.case.id)
        if result and result.status == "errored" and not stopped:
            dropped.append(Dropped(draft.rule, draft.side, f"It could not be scored: {result.reason}"))
            continue
        kept.append(draft.written)
        if result and result.status != "errored":
            tried.append(Tried(draft.case.id, draft.rule, result.status, result.reason))
        else:
            tried.append(Tried(draft.case.id, draft.rule, "untried", untried or "The work was cut short."))
    if not kept:
        reasons = (f"{brief(each.rule)}, {each.side}: {each.reason}" for each in dropped[:6])
        raise stopped or InputError(f"No draft of {model} was usable. Try another with --model.", *reasons)
    written = writer.write(kept, _HEADING + "".join(f"\n{each.id}: {inline(each.rule)}" for each in tried))
    reached = {each.rule for each in tried} | {each.rule for each in dropped}
    return Drafted(
        **asdict(written),
        model=model,
        drafts=tried,
        dropped=dropped,
        rules_left=[rule for rule in rules if rule not in reached],
        stopped=str(stopped) if stopped else None,
        cost_usd=None if any(each.unpriced for each in meters) else sum(each.spent_usd for each in meters),
    )


async def _learn(runner: TrialRunner) -> AgentProfile:
    traces = [(await try_case(runner, case)).trace for case in runner.suite.cases]
    profile = profile_of(traces)
    if not profile.model:
        why = f" Its trial ended with: {traces[0].detail}" if traces[0].detail else ""
        raise InputError(
            "The agent was not seen to call a model, so its prompt and tools are unknown. Put a case that "
            f"reaches its model first in the suite, or use --from LOGS.{why}"
        )
    return profile


async def _try_all(
    suite: Suite, drafts: list[Draft], store: Store, earlier: Meter, results: dict[str, Result]
) -> tuple[Meter, PlatformError | None]:
    """Fill in `results`. The agent is started again, since the functions to watch follow from the cases."""
    # A judge that the whole suite shares would cost money, and say nothing of these drafts.
    cases = tuple(replace(each.case, expect=replace(each.case.expect, criteria=None)) for each in drafts)
    async with AsyncExitStack() as stack:
        runner = await open_tryout(stack, replace(suite, cases=cases, judge=None), store, earlier.counted_usd)

        async def attempt(case: Case) -> None:
            results[case.id] = (await try_case(runner, case)).result

        return runner.meter, await _for_each(cases, attempt)


def _why_not_tried(suite: Suite, profile: AgentProfile) -> str:
    """Nobody has read the drafts yet, so none may lead the agent to act on anything real."""
    if suite.agent and suite.agent.url:
        return "The agent is a running service, whose tools are real."
    for name, tool in suite.tools.items():
        if tool.is_real and not (tool.safe_to_call or suite.recorded_services):
            return f"{name} reaches a real server."
    if suite.sandbox not in CONFINING_SANDBOXES:
        for name in profile.tools:
            if not any(names_tool(name, each) for each in suite.tools):
                return f"The agent is not confined, and {name} has no mock."
    return ""


async def _for_each(items: Iterable[T], work: Callable[[T], Awaitable[None]]) -> PlatformError | None:
    """Return the limit or the provider's failure that left some undone. Work under way is finished first."""
    waiting = deque(items)

    async def worker() -> None:
        try:
            while waiting:
                await work(waiting.popleft())
        finally:
            waiting.clear()

    ends = await asyncio.gather(*(worker() for _ in range(_AT_ONCE)), return_exceptions=True)
    for error in (each for each in ends if each and not isinstance(each, PlatformError)):
        raise error
    return next((each for each in ends if isinstance(each, PlatformError)), None)


def print_drafted(console: Console, done: Drafted, suite_file: Path) -> None:
    def say(line: str, style: str = "") -> None:
        console.print(plain(line, style), soft_wrap=True)

    for rule in dict.fromkeys([*(each.rule for each in done.drafts), *(each.rule for each in done.dropped)]):
        say(rule, "bold")
        for draft in (each for each in done.drafts if each.rule == rule):
            say(
                f"  {draft.id}: {draft.status}. {draft.reason}".rstrip(),
                "" if draft.status == "passed" else "yellow",
            )
        for dropped in (each for each in done.dropped if each.rule == rule):
            say(f"  Dropped the case {dropped.side} it. {dropped.reason}", "yellow")
    if done.stopped:
        say(f"Stopped early: {done.stopped}", "yellow")
    if done.rules_left:
        say(
            f"No drafts for {counted(len(done.rules_left), 'rule')}.{'' if done.stopped else ' Raise --max-rules.'}"
        )
    if any(each.status == "failed" for each in done.drafts):
        say("Where the agent failed a draft, either of the two may be wrong.")
    print_written(console, done)
    cost = "" if done.cost_usd is None else f" This cost ${done.cost_usd:,.4f}."
    say(f"{done.model} drafted them, so no run includes them until you have read and kept them.{cost}")
    say(f"Next: seatrial case keep {shlex.quote(str(suite_file))} CASE...")
