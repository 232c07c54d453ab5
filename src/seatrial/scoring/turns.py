"""Checks of a conversation: those of each turn, and the simulated user's."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from seatrial.core.case import Case
from seatrial.core.expect import Expect
from seatrial.core.score import Score
from seatrial.core.trace import Trace
from seatrial.scoring.scores import decided, errored

Checks = Callable[[Expect, Trace], Iterable[Score]]


def check_turns(case: Case, trace: Trace, checks: Checks) -> Iterator[Score]:
    """A turn that never happened is missing evidence, so none of its checks passes."""
    parts = [part for _, part in trace.by_turn()]
    for number, turn in enumerate(case.script, 1):
        happened = number <= len(parts)
        for score in checks(turn.expect, parts[number - 1] if happened else Trace()):
            check = f"turn {number}: {score.check}"
            if happened:
                yield replace(score, check=check, reason=score.reason and f"turn {number}: {score.reason}")
            else:
                yield errored(check, f"the trace has no turn {number}", score.dimension)


def check_course(case: Case, trace: Trace) -> Iterator[Score]:
    conversation = trace.conversation
    scripted = sum(turn.user is not None for turn in case.turns) + 1
    if conversation and len(conversation.turns) < scripted:
        yield errored("turns", f"the trace has {len(conversation.turns)} of the {scripted} scripted turns")
    if conversation and conversation.cut_off:
        yield decided("max_turns", f"the user still had more to say after {len(conversation.turns)} turns")
    if (least := case.expect.min_satisfaction) is None:
        return
    if conversation is None or conversation.satisfaction is None:
        yield errored("min_satisfaction", "no simulated user rated this trial")
    else:
        fault = f"expected a satisfaction of {least} or more, got {conversation.satisfaction}: {conversation.comment}"
        yield decided("min_satisfaction", None if conversation.satisfaction >= least else fault)
