"""Read a trajectory in the Agent Trajectory Interchange Format (ATIF), with its continuations and sub-agents."""

import re
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Count, Json, Record
from seatrial.core.trace import (
    Conversation,
    ModelCall,
    RequestedCall,
    SpokenTurn,
    Step,
    ToolCall,
    Trace,
    Usage,
    unread_call,
)
from seatrial.files.json_text import parse_json
from seatrial.files.project import lies_in
from seatrial.files.text import input_error, read_text
from seatrial.providers.decoding import parse_if_json

Cost = Annotated[float, msgspec.Meta(ge=0, le=sys.float_info.max)]

_FIGURES = ("cost_usd", "prompt_tokens", "completion_tokens")
_CALL_IN_TEXT = re.compile(
    r'"(commands|keystrokes|tool_calls?)"\s*:|<(keystrokes|tool_call|invoke|function=)'
)
_COMMAND_BLOCK = re.compile(r"```\w*(bash|sh|shell|command)\b")
_WRITE_CALLS = "Have the agent write its calls under `tool_calls`."
_KEEP_TOGETHER = "Keep all of a trajectory's files in its folder, and import the first."


class _Part(Record, frozen=True):
    text: str | None = None


class _Call(Record, frozen=True):
    tool_call_id: str
    function_name: str
    arguments: Json = None


class _Reference(Record, frozen=True):
    trajectory_id: str | None = None
    trajectory_path: str | None = None


class _Result(Record, frozen=True):
    source_call_id: str | None = None
    content: str | list[_Part] | None = None
    subagent_trajectory_ref: list[_Reference] | None = None


class _Observation(Record, frozen=True):
    results: list[_Result]


class _Metrics(Record, frozen=True):
    prompt_tokens: Count | None = None
    """With the cached tokens."""
    completion_tokens: Count | None = None
    cached_tokens: Count | None = None
    cost_usd: Cost | None = None


class _Totals(Record, frozen=True, rename=lambda name: f"total_{name}"):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    cost_usd: Cost | None = None


class _Step(Record, frozen=True, forbid_unknown_fields=True):
    """An unknown key is refused, as the format asks, because it could hold calls."""

    step_id: int
    source: Literal["system", "user", "agent"]
    message: str | list[_Part]
    timestamp: str | None = None
    model_name: str | None = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    metrics: _Metrics | None = None
    is_copied_context: bool | None = None
    llm_call_count: Count | None = None
    reasoning_effort: Json = None
    reasoning_content: Json = None
    extra: Json = None


class _Agent(Record, frozen=True):
    name: str
    model_name: str | None = None


class _Trajectory(Record, frozen=True):
    schema_version: str
    agent: _Agent
    steps: list[_Step]
    trajectory_id: str | None = None
    final_metrics: _Totals | None = None
    continued_trajectory_ref: str | None = None
    subagent_trajectories: list["_Trajectory"] | None = None


def is_trajectory(data: Json) -> bool:
    return isinstance(data, dict) and str(data.get("schema_version")).startswith("ATIF")


def read_trajectories(paths: Sequence[Path]) -> tuple[Trace, str | None]:
    """Read the trajectories of one trial, in order. Also returns why the trace has no end, if it has none."""
    reader = _Reader()
    totals = [reader.add_with_continuations(path) for path in paths]
    cost, tokens_in, tokens_out = (_sum(each) for each in zip(*totals, strict=True))
    turns = tuple(turn for turn in reader.turns if turn.answered)
    times = reader.times
    trace = Trace(
        output=turns[-1].reply if turns else None,
        steps=tuple(reader.steps),
        latency_ms=(max(times) - min(times)).total_seconds() * 1000 if len(times) > 1 else None,
        cost_usd=cost,
        input_tokens=None if tokens_in is None else int(tokens_in),
        output_tokens=None if tokens_out is None else int(tokens_out),
        conversation=Conversation(turns) if len(turns) > 1 else None,
        gaps=tuple(unread_call(*sign) for sign in reader.unread[:1]),
    )
    return trace, reader.cut_short


def _sum(figures: Sequence[float | None]) -> float | None:
    return None if None in figures else sum(filter(None, figures))


class _Reader:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.turns: list[SpokenTurn] = []
        self.times: list[datetime] = []
        self.unread: list[tuple[str, str]] = []
        """Each sign of a call that cannot be read, with its fix."""
        self.cut_short: str | None = None
        self._metrics: list[_Metrics] = []
        """Of each model call. A file that is missing adds an empty one."""
        self._files: set[Path] = set()

    def add_with_continuations(self, path: Path, *, delegated: bool = False) -> list[float | None]:
        """Add a file and those that continue it. Returns their cost, input tokens and output tokens."""
        first, totals = len(self._metrics), list[_Totals]()
        following: Path | None = path
        while following:
            path, trajectory = following, self._load(following)
            if not (totals or delegated) and any(step.is_copied_context for step in trajectory.steps):
                self.unread.append((f"{path.name} continues an earlier trajectory", _KEEP_TOGETHER))
            self._add(trajectory, path, delegated)
            totals.append(trajectory.final_metrics or _Totals())
            name = trajectory.continued_trajectory_ref
            following = self._find(name, path) if name else None
            if name and not following:
                totals.append(_Totals())
                if not delegated:
                    self.cut_short = f"{path.name} goes on in {name}, which is missing. {_KEEP_TOGETHER}"
        return [_total(name, self._metrics[first:], totals) for name in _FIGURES]

    def _load(self, path: Path) -> _Trajectory:
        self._files.add(path.resolve())
        try:
            trajectory = msgspec.convert(parse_json(read_text(path), path), _Trajectory, strict=False)
        except msgspec.ValidationError as error:
            raise input_error(path, None, f"This is not an ATIF trajectory: {error}.") from None
        if not trajectory.schema_version.startswith("ATIF-v1."):
            raise input_error(path, None, f"Seatrial reads ATIF-v1, and not {trajectory.schema_version!r}.")
        return trajectory

    def _find(self, name: str, referrer: Path) -> Path | None:
        """Find a file that another names. Only the referrer's own folder is read."""
        path = referrer.parent / name
        if "\0" not in name and lies_in(referrer.parent.resolve(), path) and path.is_file():
            if path.resolve() not in self._files:
                return path
            raise input_error(referrer, None, f"This names {name}, which is already part of the trajectory.")
        self.unread.append((f"{referrer.name} names {name}, which is missing", _KEEP_TOGETHER))
        self._metrics.append(_Metrics())
        return None

    def _add(self, trajectory: _Trajectory, path: Path, delegated: bool) -> None:
        embedded = list(trajectory.subagent_trajectories or ())
        ids = {each.trajectory_id for each in embedded} - {None}
        inputs: list[Json] = []
        first = len(self.steps)
        for step in trajectory.steps:
            if step.is_copied_context:
                continue
            self.times += _moment(step.timestamp)
            text = _text(step.message)
            if step.source == "agent" or step.tool_calls:
                is_last = step is trajectory.steps[-1]
                self._add_action(step, trajectory.agent, inputs, is_last=is_last, delegated=delegated)
                inputs = []
            else:
                inputs.append({"role": step.source, "content": text})
            if not delegated:
                self._add_to_turns(step.source, text)
            for reference in _references(step):
                if reference.trajectory_id in ids:
                    for each in [each for each in embedded if each.trajectory_id == reference.trajectory_id]:
                        embedded.remove(each)
                        self._add(each, path, delegated=True)
                elif file := self._find(reference.trajectory_path or "a sub-agent's trajectory", path):
                    self.add_with_continuations(file, delegated=True)
        for each in embedded:
            self._add(each, path, delegated=True)
        if delegated:
            name = trajectory.agent.name
            self.steps[first:] = [replace(each, agents=(name, *each.agents)) for each in self.steps[first:]]

    def _add_to_turns(self, source: str, text: str) -> None:
        if source == "user" and (not self.turns or self.turns[-1].answered):
            self.turns.append(SpokenTurn(text, len(self.steps), answered=False))
        elif source == "agent":
            turn = self.turns.pop() if self.turns else SpokenTurn("")
            self.turns.append(replace(turn, reply=text or turn.reply or "", answered=True))

    def _add_action(
        self, step: _Step, agent: _Agent, inputs: list[Json], *, is_last: bool, delegated: bool
    ) -> None:
        text, turn = _text(step.message), self.steps[-1].turn + 1 if self.steps else 0
        results = step.observation.results if step.observation else []
        calls = step.tool_calls or (_terminus_calls(text) if agent.name.startswith("terminus") else None)
        if calls is None:
            calls = []
            acted = any(each.content is not None for each in results)
            if acted or _CALL_IN_TEXT.search(text) or (not is_last and _COMMAND_BLOCK.search(text)):
                self.unread.append((f"step {step.step_id} seems to act through its text", _WRITE_CALLS))
        by_call = {each.source_call_id: each for each in results}
        if by_call.keys() - {None, *(call.tool_call_id for call in calls)}:
            self.unread.append((f"step {step.step_id} has a result that answers no call", _WRITE_CALLS))
        if step.llm_call_count != 0:
            self._metrics.append(metrics := step.metrics or _Metrics())
            requested = (
                RequestedCall(call.tool_call_id, call.function_name, call.arguments) for call in calls
            )
            self.steps.append(
                ModelCall(
                    turn,
                    model=step.model_name or agent.model_name or "",
                    request={"messages": inputs},
                    text=text,
                    requested=tuple(requested),
                    usage=_usage(metrics),
                    cost_usd=metrics.cost_usd,
                    maybe_shown=not delegated,
                )
            )
        for call in calls:
            # A batch of commands shares one result, which names no call.
            result = by_call.get(call.tool_call_id) or by_call.get(None)
            content = None if not result or result.content is None else parse_if_json(_text(result.content))
            self.steps.append(
                ToolCall(turn, call.function_name, call.arguments, result=content, served=False)
            )


def _total(name: str, metrics: list[_Metrics], totals: list[_Totals]) -> float | None:
    """Choose a figure for a chain of files. Each file's total may or may not include those before it."""
    steps = [getattr(each, name) for each in metrics]
    stated = [getattr(each, name) for each in totals]
    at_least = sum(filter(None, steps)) * (1 - 1e-6)
    for figure in (stated[-1], _sum(stated)):
        if figure and figure >= at_least:
            return float(figure)
    # A server that does not count reports zeros.
    return _sum(steps) or None


def _usage(metrics: _Metrics) -> Usage | None:
    if not metrics.prompt_tokens or metrics.completion_tokens is None:
        return None
    cached = min(metrics.cached_tokens or 0, metrics.prompt_tokens)
    return Usage(input=metrics.prompt_tokens - cached, cache_read=cached, output=metrics.completion_tokens)


def _terminus_calls(text: str) -> list[_Call] | None:
    """Read the commands in a reply of Terminus, under the names that it gives them when it lists its calls."""
    match parse_if_json(text):
        case {"commands": list(commands)} as reply if all(isinstance(each, dict) for each in commands):
            ending = [_Call("", "mark_task_complete", {})] if reply.get("task_complete") is True else []
            return [*(_Call("", "bash_command", each) for each in commands), *ending]
    return None


def _references(step: _Step) -> Iterator[_Reference]:
    for result in step.observation.results if step.observation else ():
        yield from result.subagent_trajectory_ref or ()


def _text(content: str | list[_Part]) -> str:
    return content if isinstance(content, str) else "".join(part.text or "" for part in content)


def _moment(timestamp: str | None) -> list[datetime]:
    try:
        moment = datetime.fromisoformat(timestamp or "")
    except ValueError:
        return []
    return [moment if moment.tzinfo else moment.replace(tzinfo=UTC)]
