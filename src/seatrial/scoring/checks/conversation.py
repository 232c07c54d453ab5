"""Checks of a conversation as a whole: its length, and the simulated user's rating."""

from collections.abc import Iterator

from seatrial.core.case import Case
from seatrial.core.score import Score
from seatrial.core.trace import Trace
from seatrial.scoring.checks import Subject, scores
from seatrial.scoring.scores import decided, errored


def check_turn_count(case: Case, trace: Trace) -> Iterator[Score]:
    """Report a conversation that ended before its script did, or that reached `max_turns`."""
    conversation = trace.conversation
    scripted = sum(turn.user is not None for turn in case.turns) + 1
    if conversation and len(conversation.turns) < scripted:
        yield errored("turns", f"the trace has {len(conversation.turns)} of the {scripted} scripted turns")
    if conversation and conversation.cut_off:
        yield decided("max_turns", f"the user still had more to say after {len(conversation.turns)} turns")


@scores("min_satisfaction", after_turns=True)
def min_satisfaction(subject: Subject) -> Iterator[Score]:
    least, conversation = subject.expect.min_satisfaction, subject.trace.conversation
    assert least is not None
    if conversation is None or conversation.satisfaction is None:
        yield errored("min_satisfaction", "no simulated user rated this trial")
    else:
        rating = conversation.satisfaction
        failure = f"expected a satisfaction of {least} or more, got {rating}: {conversation.comment}"
        yield decided("min_satisfaction", None if rating >= least else failure)
