"""Send one prompt to one judge, and retry a few times until the reply is usable."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from seatrial.core.base import Json
from seatrial.core.errors import PlatformError
from seatrial.core.judge import Judge
from seatrial.core.judgement import Rejection
from seatrial.providers.api import CUT_STOPS
from seatrial.providers.call import Caller
from seatrial.providers.client import Client, Completion
from seatrial.scoring.judge.prompts import JudgePrompt
from seatrial.scoring.judge.replies import UnusableReplyError, as_first_worded

T = TypeVar("T")

_ATTEMPTS = 3
_KEPT_OF_A_BAD_REPLY = 2000
# Fixed words: a reason could carry the agent's text out of its fence.
_REMINDERS = {
    "cut": "Keep the reply short.",
    "malformed": "Reply with only the JSON object described, and quote the agent.",
    "invented_evidence": "Quote only short passages that stand, exactly, in the answer or the tool calls.",
}


class NoVerdictError(Exception):
    """A judge gave no usable reply. It says nothing about the agent."""


@dataclass
class JudgeCost:
    """A running count of judge calls and their cost. The cost is None once any call's is unknown."""

    calls: int = 0
    cost_usd: float | None = 0
    shared_usd: float = 0
    """The part that the other trial of a pair paid."""

    def add(self, cost_usd: float | None) -> None:
        self.calls += 1
        self.cost_usd = None if cost_usd is None or self.cost_usd is None else self.cost_usd + cost_usd


class _Deadline(Caller):
    """Starts the timeout when a request is sent, so that waiting for the rate limit does not count."""

    def __init__(self, timeout: asyncio.Timeout, seconds: float) -> None:
        self._timeout = timeout
        self._seconds = seconds

    @contextmanager
    def held(self) -> Iterator[None]:
        self._timeout.reschedule(None)
        yield

    def sending(self) -> None:
        self._timeout.reschedule(asyncio.get_running_loop().time() + self._seconds)


class JudgeClient:
    """Calls judge models with the suite's judge settings."""

    def __init__(self, judge: Judge, client: Client) -> None:
        self._judge = judge
        self._client = client
        self._options = {} if judge.temperature is None else {"temperature": judge.temperature}

    def identity(self, model: str) -> Json:
        """Return everything but the prompt that decides what `model` replies, for use in a cache key."""
        return [model, self._client.address(model), self._options, self._judge.version]

    async def ask(
        self,
        model: str,
        prompt: JudgePrompt,
        schema: dict[str, Json],
        read: Callable[[str], T],
        cost: JudgeCost,
        rejections: list[Rejection],
        trial: tuple[str, int] | None = None,
    ) -> T:
        """Return the first usable reply, as parsed by `read`. Raises `NoVerdictError`."""
        system, material = prompt
        if not isinstance(material, str) and (problem := self._client.why_not_composed(model, material)):
            raise NoVerdictError(f"the trial has attachments, and the provider of {model} {problem}")
        reminder = ""
        for _ in range(_ATTEMPTS):
            try:
                reply = await self._complete(
                    model, f"{system}\n\n{reminder}".strip(), material, schema, trial
                )
            except TimeoutError:
                cost.add(None)
                rejections.append(Rejection(model, "outage", f"no reply in {self._judge.timeout:g} s"))
                continue
            except PlatformError as error:  # The client has done its own retrying.
                rejections.append(Rejection(model, "outage", str(error)))
                break
            cost.add(reply.cost_usd)
            cost.shared_usd += reply.shared_usd
            try:
                return read(_whole_text(reply))
            except UnusableReplyError as error:
                rejections.append(Rejection(model, error.kind, str(error), reply.text[:_KEPT_OF_A_BAD_REPLY]))
                reminder = _REMINDERS.get(error.kind, "")
        raise NoVerdictError(f"the judge {model} gave no usable reply: {rejections[-1].reason}")

    async def _complete(
        self, model: str, system: str, material: Json, schema: dict[str, Json], trial: tuple[str, int] | None
    ) -> Completion:
        async with asyncio.timeout(None) as timeout:
            return await self._client.complete(
                model,
                [{"role": "system", "content": system}, {"role": "user", "content": material}],
                schema=schema,
                max_tokens=self._judge.max_tokens,
                options=self._options,
                caller=_Deadline(timeout, self._judge.timeout),
                trial=trial,
                formerly=as_first_worded,
            )


def _whole_text(reply: Completion) -> str:
    if reply.stop_reason in CUT_STOPS:
        raise UnusableReplyError("cut", "it was cut short; raise the judge's `max_tokens`")
    if not reply.whole:
        raise UnusableReplyError("refusal", f"it stopped with {reply.stop_reason!r}")
    return reply.text


async def together(pending: Sequence[Awaitable[T]]) -> list[T]:
    """`asyncio.gather`, without the cost of a task where there is only one."""
    return [await pending[0]] if len(pending) == 1 else await asyncio.gather(*pending)
