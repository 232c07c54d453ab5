"""Run users' Python scorers on other threads, so that one that hangs cannot stop a run."""

import asyncio
import copy
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.expect import PythonScorer
from seatrial.core.score import Score
from seatrial.core.trace import Trace
from seatrial.files.code import load_object
from seatrial.files.functions import shown_name
from seatrial.scoring.scores import errored

# A thread cannot be killed, and each one left spinning slows the whole run.
_MAX_HUNG_CALLS = 4


class PythonScorers(Protocol):
    async def score(self, scorer: PythonScorer, case: Case, trace: Trace) -> Score: ...


def usages(scorers: Iterable[PythonScorer]) -> tuple[PythonScorer, ...]:
    """Return one scorer for each distinct function and set of option names."""
    return tuple({(scorer.function, *scorer.options): scorer for scorer in scorers}.values())


class CustomScorers:
    """Loads and calls Python scorers in this process."""

    def __init__(self, scorers: Iterable[PythonScorer], folder: Path) -> None:
        self._functions: dict[str, Callable[..., Any]] = {}
        self._hung: dict[str, list[threading.Thread]] = {}
        for scorer in usages(scorers):
            if scorer.function not in self._functions:
                self._functions[scorer.function] = load_object(scorer.function, folder)
            _check_signature(scorer, self._functions[scorer.function])

    async def score(self, scorer: PythonScorer, case: Case, trace: Trace) -> Score:
        hung = self._hung.setdefault(scorer.function, [])
        if sum(thread.is_alive() for thread in hung) >= _MAX_HUNG_CALLS:
            return broken(scorer, "was not called, because its earlier calls still hang")
        outcome: Future[Score] = Future()
        outcome.set_running_or_notify_cancel()
        thread = threading.Thread(
            target=lambda: outcome.set_result(self.call(scorer, case, trace, shared=True)), daemon=True
        )
        thread.start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(outcome), scorer.timeout)
        except TimeoutError:
            hung.append(thread)
            return broken(scorer, f"gave no answer in {scorer.timeout:g} s")

    def call(self, scorer: PythonScorer, case: Case, trace: Trace, *, shared: bool = False) -> Score:
        try:
            options = scorer.options
            if shared:  # Copies, so that a scorer cannot alter the evidence that is stored, or a later trial.
                case, trace, options = copy.deepcopy((case, trace, options))
            returned = self._functions[scorer.function](case, trace, **options)
            if inspect.isawaitable(returned):
                with _loop_lock:
                    loop = _scorer_loop()
                returned = asyncio.run_coroutine_threadsafe(_awaited(returned, scorer.timeout), loop).result()
            return _read(scorer, returned)
        except BaseException as error:
            return broken(scorer, f"raised {type(error).__name__}: {error}"[:500])


_loop_lock = threading.Lock()


@cache
def _scorer_loop() -> asyncio.AbstractEventLoop:
    """One loop for all async scorers, since a client that they share is bound to its first loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


async def _awaited(pending: Awaitable[Any], seconds: float) -> Any:
    try:
        # A little longer than the caller waits: this only frees the thread.
        async with asyncio.timeout(seconds + 0.1):
            return await pending
    except SystemExit as error:  # It would stop the shared loop.
        raise RuntimeError(f"exit({error.code})") from None


def _check_signature(scorer: PythonScorer, function: Any) -> None:
    try:
        inspect.signature(function).bind(None, None, **scorer.options)
    except (TypeError, ValueError) as error:
        arguments = ", ".join(["case", "trace", *(f"{name}=..." for name in scorer.options)])
        raise InputError(
            f"The scorer {shown_name(scorer.function)} must take ({arguments}): {error}."
        ) from None


def _check_name(scorer: PythonScorer) -> str:
    options = "".join(f", {name}={value}" for name, value in sorted(scorer.options.items()))
    return f"scorers[{shown_name(scorer.function)}{options}]"


def broken(scorer: PythonScorer, what_happened: str) -> Score:
    """Return the errored score of a scorer that gave no usable answer."""
    return errored(
        _check_name(scorer), f"the scorer {shown_name(scorer.function)} {what_happened}", scorer.dimension
    )


def _value_and_reason(returned: Any) -> tuple[Any, str]:
    match returned:
        case tuple((value, str(reason))):
            return value, reason
        case {"value": value, **rest} if rest.keys() <= {"reason"}:
            return value, str(rest.get("reason", ""))
    return returned, ""


def _read(scorer: PythonScorer, returned: Any) -> Score:
    value, reason = _value_and_reason(returned)
    if getattr(value, "shape", None) == ():  # A NumPy scalar, whose bool is not Python's.
        value = value.item()
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        wanted = "True, False, a number from 0 to 1, or a pair of one of those and a reason"
        return broken(scorer, f"returned {returned!r:.120}, not {wanted}")
    check, share = _check_name(scorer), float(value)
    if value is not False and share >= scorer.pass_at:
        return Score(check, scorer.dimension, "passed", share, reason)
    shortfall = "False" if value is False else f"{share:g}, and {scorer.pass_at:g} is needed"
    return Score(
        check, scorer.dimension, "failed", share, reason or f"{shown_name(scorer.function)} gave {shortfall}"
    )
